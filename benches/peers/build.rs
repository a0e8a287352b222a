//! Compiles the C++ contender for this very CPU.

fn main() {
    println!("cargo::rerun-if-changed=native");
    println!("cargo::rerun-if-env-changed=BOOST_INCLUDE");
    // Linting links nothing, so it should not need Boost.
    let Ok(boost) = std::env::var("BOOST_INCLUDE") else {
        return println!("cargo::warning=to link, set BOOST_INCLUDE or build with benches/run");
    };
    cc::Build::new()
        .cpp(true)
        .std("c++20")
        .opt_level(3)
        .flag("-march=native")
        .define("NDEBUG", None)
        .flags(["-isystem", &boost])
        .file("native/boost.cpp")
        .compile("native");
}
