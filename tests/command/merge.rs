use crate::harness::{Sandbox, gzip, lines, zstd};

#[test]
fn merged_shards_have_the_bits_of_one_build() {
    let sandbox = Sandbox::new();
    for hash in ["xxh3", "murmur3", "siphash"] {
        sandbox.run(&format!("build -o whole -n 3M --hash {hash}"), lines(0..30_000)).ok();
        for shard in 0..3 {
            sandbox
                .run(
                    &format!("build -o {shard} --like whole"),
                    lines(shard * 10_000..(shard + 1) * 10_000),
                )
                .ok();
        }
        sandbox.run("merge -o 0 0 1 2", "").ok();
        assert!(sandbox.read("0") == sandbox.read("whole"), "{hash}");
    }
    assert_eq!(sandbox.info("whole")["seed"], "secret");
}

#[test]
fn an_intersection_keeps_the_common_keys() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o a -n 1K", lines(0..600)).ok();
    sandbox.run("build -o b -n 1K", lines(500..1_100)).ok();
    sandbox.run("merge -o both --intersect a b", "").ok();
    assert_eq!(sandbox.run("query both", lines(0..1_100)).ok(), lines(500..600));
}

#[test]
fn an_overfull_merge_is_refused_but_a_repeated_shard_is_not() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o a -n 1000", lines(0..600)).ok();
    sandbox.run("build -o b -n 1000", lines(600..1_200)).ok();
    sandbox.run("merge -o f a b", "").exits(3, &["over capacity", "-n "]);
    assert_eq!(sandbox.files(), ["a", "b"]);
    sandbox.run("merge -o f a a", "").ok();
    assert!(sandbox.info("f")["estimated_keys"].as_u64().unwrap().abs_diff(600) < 20);
}

#[test]
fn unlike_shards_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o a -n 1000", "a\n").ok();
    let before = sandbox.read("a");
    for (options, difference) in [
        ("-n 1000 --seed 0x10", "seed"),
        ("-n 2000", "size"),
        ("-n 1000 --hash murmur3", "hash"),
        ("-n 1000 -i", "normalisation"),
    ] {
        sandbox.run(&format!("build -o b {options}"), "b\n").ok();
        sandbox
            .run("merge -o a a b", "")
            .exits(2, &[&format!("differ in {difference}"), "--like a"]);
        assert_eq!(sandbox.read("a"), before);
    }
}

#[test]
fn shards_may_be_compressed_or_come_through_a_pipe() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o whole -n 3M", lines(0..400)).ok();
    let [a, b, c, d] = [0, 100, 200, 300].map(|start| {
        sandbox.run("build -o shard --like whole", lines(start..start + 100)).ok();
        sandbox.read("shard")
    });
    sandbox.write("a", gzip(&a));
    sandbox.write("b", zstd(b));
    sandbox.write("c", c);
    sandbox.run("merge -o all a b c -", &d).ok();
    assert!(sandbox.read("all") == sandbox.read("whole"));
    sandbox.run("merge -o all a -", &d[..d.len() - 1]).exits(2, &["stdin", "cut short"]);
    sandbox.run("merge -o all a -", gzip("text\n")).exits(2, &["stdin: not a Bloomline filter"]);
    sandbox.run("build -o numbers --int -n 3M", "1\n").ok();
    sandbox.run("merge -o all --intersect a -", sandbox.read("numbers")).exits(2, &["integer"]);
    assert!(sandbox.read("all") == sandbox.read("whole"));
}
