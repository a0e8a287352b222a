use bloomline::BloomFilter;

use crate::harness::{Sandbox, lines};

#[test]
fn with_no_count_the_capacity_fits_the_distinct_keys() {
    let sandbox = Sandbox::new();
    for distinct in [1, 10, 1_000, 32_769, 300_000] {
        let keys = lines((0..distinct).chain(0..distinct / 2));
        sandbox.run("build -o f", &keys).ok();
        let info = sandbox.info("f");
        let capacity = info["capacity"].as_u64().unwrap();
        assert!(
            capacity >= distinct && capacity * 100 <= distinct * 115,
            "{capacity} for {distinct}"
        );
        assert!(info["current_rate"].as_f64().unwrap() <= 1e-6);
        assert_eq!(sandbox.run("query f", &keys).ok(), keys);
    }
    assert_eq!(sandbox.files(), ["f"]);
}

#[test]
fn the_file_is_the_same_at_any_thread_count_and_simd_level() {
    let sandbox = Sandbox::new();
    let key =
        |n: usize| (0..n % 301).map(move |at| 0x80 | (n * 31 + at * n / 301) as u8).chain([b'\n']);
    sandbox.write("keys", (0..40_000).flat_map(key).collect::<Vec<u8>>());
    for count in ["", " -n 40K"] {
        sandbox.run(&format!("build -o first keys -j 1{count}"), "").ok();
        for (level, threads) in bloomline::SimdLevel::supported().zip([2, 3, 16]) {
            let mut command = sandbox.command(&format!("build -o other keys -j {threads}{count}"));
            assert!(command.env("BLOOMLINE_SIMD", level.name()).status().unwrap().success());
            assert!(sandbox.read("first") == sandbox.read("other"), "{level}");
        }
    }
}

#[test]
fn a_count_takes_that_many_keys_and_refuses_far_more() {
    let sandbox = Sandbox::new();
    for count in [1, 2, 10, 100, 1_000] {
        sandbox.run(&format!("build -o f -n {count}"), lines((0..count).chain(0..count))).ok();
    }
    let before = sandbox.read("f");
    for keys in [1_500, 100_000] {
        let refusal = sandbox.run("build -o f -n 1000", lines(0..keys));
        let advice = refusal.stderr().trim_end().rsplit(' ').next().unwrap().to_owned();
        refusal.exits(3, &["over capacity", "-n "]);
        sandbox.run("add f", lines(0..keys)).exits(3, &["-n "]);
        assert_eq!(sandbox.read("f"), before);
        sandbox.run(&format!("build -o advised -n {advice}"), lines(0..keys)).ok();
    }
}

#[test]
fn bad_parameters_are_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    for rate in ["0", "1", "2", "-1", "NaN", "1e-16"] {
        sandbox.run(&format!("build -o f -p {rate}"), "a\n").exits(2, &["rate"]);
        sandbox.run(&format!("dedup -p {rate}"), "a\n").exits(2, &["rate"]);
    }
    sandbox.run("build -o f -n 2e12", "a\n").exits(2, &["needs 7.9 TB", "free"]);
    sandbox.run("dedup -n 2e12", "a\n").exits(2, &["needs", "available"]);
    sandbox.run("build -o f -n 1.5", "a\n").exits(2, &["whole count"]);
    sandbox.run("build -o f -j 0", "a\n").exits(2, &["--threads"]);
    sandbox.run("build -o f --hash md5", "a\n").exits(2, &["xxh3"]);
    sandbox.run("build -o f -f 0", "a\n").exits(2, &["from 1"]);
    sandbox.run("build -o missing/f", "a\n").exits(2, &["missing/f"]);
    assert!(sandbox.files().is_empty());

    sandbox.run("build -o f -p 0.99", "a\nb\nc\n").ok();
    assert_eq!(sandbox.run("query f -c", "a\nb\nc\n").ok(), "3\n");
    sandbox.run("build -o f", "").ok();
    assert_eq!(sandbox.run("query f", "a\n").exits(1, &[]), "");
}

#[test]
fn plan_allocates_nothing() {
    let sandbox = Sandbox::new();
    let plan = |arguments: &str| {
        serde_json::from_str::<serde_json::Value>(
            &sandbox.run(&format!("plan --json {arguments}"), "").ok(),
        )
        .unwrap()
    };
    assert!(plan("-n 1e10 -p 1e-10")["bytes"].as_u64().unwrap() >= 60_000_000_000);
    let by_memory = plan("-n 1B --memory 2GB");
    assert_eq!(by_memory["bytes"], 1_999_998_976);
    assert!((5e-4..1e-3).contains(&by_memory["rate"].as_f64().unwrap()));
    sandbox.run("plan -n 18446744073709551615", "").exits(2, &["limit"]);
}

#[test]
fn other_files_are_never_overwritten() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", "a\n");
    sandbox.run("build -o f keys", "").ok();
    for arguments in ["build -o keys", "add keys", "merge -o keys f", "dedup --state keys"] {
        sandbox.run(arguments, "b\n").exits(2, &["keys: not a Bloomline"]);
    }
    sandbox.run("build -o keys keys", "").exits(2, &["also an input"]);
    sandbox.run("dedup keys --dropped keys", "").exits(2, &["is an input"]);
    sandbox.run("dedup keys --dropped f", "").exits(2, &["a filter"]);
    sandbox.run("add f f", "").exits(2, &["a Bloomline file"]);
    assert_eq!(sandbox.read("keys"), b"a\n");
    assert_eq!(sandbox.run("query f keys", "").ok(), "a\n");
}

#[test]
fn two_writers_at_once_both_add_their_keys() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f -n 400K", "").ok();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let sandbox = &sandbox;
            scope.spawn(move || {
                sandbox.run("add f", lines(writer * 100_000..(writer + 1) * 100_000)).ok()
            });
        }
    });
    assert_eq!(sandbox.run("query f -c", lines(0..400_000)).ok(), "400000\n");
    assert_eq!(sandbox.files(), ["f"]);
}

#[test]
fn keys_are_those_of_the_library() {
    let sandbox = Sandbox::new();
    let built = |arguments: &str, input: &str| {
        sandbox.run(&format!("build -o f {arguments}"), input).ok();
        BloomFilter::load(sandbox.path("f")).unwrap()
    };
    let integers = built(
        "--int",
        "5\n -1\n+007\n18446744073709551614\n-9223372036854775808\n340282366920938463463374607431768211455\n",
    );
    assert!(integers.contains(5u8) && integers.contains(-1i8) && integers.contains(7));
    assert!(
        integers.contains(u64::MAX - 1)
            && integers.contains(i64::MIN)
            && integers.contains(u128::MAX)
    );
    assert!(!integers.contains(u64::MAX) && !integers.contains("5"));

    let pairs = built("-f 1,2 -d ,", "a,x\nab,c\n");
    assert!(pairs.contains((b"a", b"x")) && pairs.contains(("ab", "c")));
    assert!(!pairs.contains(("x", "a")) && !pairs.contains(("a", "bc")));

    let objects = built(
        "--json k",
        r#"{"k": {"b": 2, "a": 1}}
{"k": [1.5, "é", null, true]}"#,
    );
    assert!(
        objects.contains(bloomline::Structured(std::collections::BTreeMap::from([
            ("a", 1),
            ("b", 2)
        ])))
    );
    assert!(objects.contains((1.5, "e\u{301}", None::<u8>, true)));
}

#[test]
fn kinds_and_normalisation_never_miss_silently() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o text -n 10", "1\n").ok();
    sandbox.run("build -o ints -n 10 --int", "").ok();
    sandbox.run("add ints", "1\n").ok();
    sandbox.run("build -o pairs -n 10 -f 1,2", "1\t2\n").ok();
    assert_eq!(sandbox.run("query ints", "01\n2\n").ok(), "01\n");
    sandbox.run("add ints", "x\n").exits(2, &["line 1", "\"x\" is not an integer"]);
    sandbox.run("add text --int", "2\n").exits(2, &["holds text keys"]);
    sandbox.run("query text -f 1,2", "1\t2\n").exits(2, &["holds text keys"]);
    sandbox.run("query pairs", "1\t2\n").exits(2, &["holds structured keys"]);
    sandbox.run("query pairs --json a", "{\"a\":1}\n").exits(2, &["holds structured keys"]);
    sandbox.run("query text -i", "1\n").exits(2, &["without -i"]);
    sandbox.run("merge -o f text ints", "").exits(2, &["integer", "text"]);
    sandbox.run("build -o f --json a", "{\"a\":1}\n{\"a\":[1]}\n").exits(2, &["mix"]);

    let mut mixed = BloomFilter::load(sandbox.path("text")).unwrap();
    mixed.insert(1);
    mixed.save(sandbox.path("mixed")).unwrap();
    sandbox.run("query mixed", "1\n").exits(2, &["text and integer"]);

    sandbox.run("build -o folded -i --trim --nfc", " CAFÉ \n").ok();
    assert_eq!(sandbox.run("query folded -c", "cafe\u{301}\ncafe\n").ok(), "1\n");
}

#[test]
fn damaged_filters_are_refused_by_every_subcommand() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f -n 100", "a\n").ok();
    let whole = sandbox.read("f");
    let mut flipped = whole.clone();
    flipped[200] ^= 1;
    for damaged in [&flipped, &whole[..whole.len() - 1]] {
        sandbox.write("bad", damaged);
        for arguments in ["query bad", "query bad -e a", "info bad", "add bad", "merge -o f f bad"]
        {
            sandbox.run(arguments, "a\n").exits(2, &["bad: the file is damaged"]);
        }
        assert_eq!((sandbox.read("bad").as_slice(), &sandbox.read("f")), (damaged, &whole));
    }
}
