//! Compiles the C++ contenders for this very CPU.

fn main() {
    println!("cargo::rerun-if-changed=native");
    println!("cargo::rerun-if-env-changed=BOOST_INCLUDE");
    let boost = std::env::var("BOOST_INCLUDE")
        .expect("BOOST_INCLUDE must name the folder that holds boost/bloom.hpp");
    cc::Build::new()
        .cpp(true)
        .std("c++20")
        .opt_level(3)
        .flag("-march=native")
        .define("NDEBUG", None)
        .flags(["-isystem", &boost])
        .files(["native/boost.cpp", "native/floor.cpp"])
        .compile("native");
}
