use crate::harness::{Sandbox, lines};

#[test]
fn it_has_the_habits_of_grep() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f", "a\n\n-b\n").ok();
    sandbox.write("one", "a\r\nx\n");
    let input = "x\n\n-b\na";
    assert_eq!(sandbox.run("query f", input).ok(), "-b\na\n");
    assert_eq!(sandbox.run("query f -v", input).ok(), "x\n\n");
    assert_eq!(sandbox.run("query f one - one", input).ok(), "a\r\n-b\na\na\r\n");
    assert_eq!(sandbox.run("query f -c one -", input).ok(), "3\n");
    assert_eq!(sandbox.run("query f -m 1", input).ok(), "-b\n");
    assert_eq!(sandbox.run("query f -q", input).ok(), "");
    assert_eq!(sandbox.run("query f -e x -e -b -e a", "").ok(), "-b\na\n");
    assert_eq!(sandbox.run("query f -c", "x\n").exits(1, &[]), "0\n");
    assert_eq!(sandbox.run("query f -q -v", "a\n").exits(1, &[]), "");
    assert_eq!(sandbox.run("query f one nowhere", "").exits(2, &["nowhere"]), "");
}

#[test]
fn output_keeps_the_order_of_the_input_at_any_thread_count() {
    let sandbox = Sandbox::new();
    let thirds = lines((0..600_000).step_by(3));
    sandbox.run("build -o f -p 1e-12", &thirds).ok();
    sandbox.write("all", lines(0..600_000));
    for threads in [1, 2, 7, 64] {
        assert!(sandbox.run(&format!("query f all -j {threads}"), "").ok() == thirds);
    }
}

#[test]
fn stats_go_to_stderr() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f --stats", "a\n").exits(0, &["capacity", "current rate"]);
    let ran = sandbox.run("query f --stats=json", "a\nb\n");
    let stats: serde_json::Value = serde_json::from_str(&ran.stderr()).unwrap();
    assert_eq!(
        (&stats["read"], &stats["selected"], ran.stdout().as_str()),
        (&2.into(), &1.into(), "a\n")
    );
}

#[test]
fn help_and_completions_name_the_flags() {
    let sandbox = Sandbox::new();
    for subcommand in ["build", "add", "query", "merge", "info", "plan", "dedup"] {
        assert!(
            sandbox
                .run(&format!("{subcommand} --help"), "")
                .ok()
                .contains(&format!("  bloomline {subcommand} "))
        );
    }
    for shell in ["bash", "zsh", "fish"] {
        assert!(sandbox.run(&format!("completions {shell}"), "").ok().contains("time-field"));
    }
}

#[test]
fn an_array_matches_if_any_element_does() {
    let sandbox = Sandbox::new();
    let matching = "{\"k\":\"7\"}\n{\"k\":[\"7\"]}\n{\"k\":[1,null,[\"\\u0037\"]]}\n";
    let others = "{\"k\":[\"8\",9]}\n";
    for flags in ["", " --int"] {
        sandbox.run(&format!("build -o f{flags}"), "7\n").ok();
        assert_eq!(sandbox.run("query f --json k", [matching, others].concat()).ok(), matching);
        assert_eq!(sandbox.run("query f --json k -v", [matching, others].concat()).ok(), others);
        sandbox.run("query f --json k", "{\"k\":1}\n{\"k\":[{\"a\":7}]}\n").exits(2, &["line 2"]);
    }
}

#[test]
fn a_record_that_was_not_judged_never_looks_clean() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f", "bad\n").ok();
    let (clean, hit, cut) = ("{\"k\":\"ok\"}\n", "{\"k\":\"bad\"}\n", "{\"k\":\"bad\",\n");
    let run = |flags: &str, records: &[&str]| {
        sandbox.run(&format!("query f --json k{flags}"), records.concat())
    };
    run("", &[clean, cut]).exits(2, &["line 2", "--skip-malformed"]);
    assert_eq!(run("", &[cut, hit]).exits(2, &["line 1"]), hit);
    run(" -c", &["[\n", "{\"k\":\"bad\"},\n", hit, "]\n"]).exits(2, &["line 1"]);
    run(" -c", &[clean, "[{\"k\":\"bad\"}]\n"]).exits(2, &["line 2", "array"]);
    run(" -q -v", &[hit, cut]).exits(2, &["line 2"]);
    run(" --skip-malformed", &[clean, cut]).exits(1, &["1 malformed"]);
    run(" --skip-malformed", &[cut]).exits(2, &["line 1"]);
    run(" -q", &[cut, hit]).exits(0, &[]);
    assert_eq!(run(" -m 1", &[hit, cut]).exits(0, &[]), hit);
}

#[test]
fn a_compound_key_is_found_whether_it_was_stored_as_text_or_as_fields() {
    let sandbox = Sandbox::new();
    let (key, line) = (("cafe\u{301}", "x"), "cafe\u{301}\tx\n");
    sandbox.run("build -o fields -f 1,2", line).ok();
    let mut filter = bloomline::BloomFilter::load(sandbox.path("fields")).unwrap();
    let mut found = [false; 100];
    filter.contains_batch([key; 100], &mut found);
    assert!(filter.contains(key) && found == [true; 100] && !filter.contains(("cafe\u{301}", "y")));

    filter.clear();
    filter.insert(key);
    filter.save(sandbox.path("text")).unwrap();
    assert_eq!(sandbox.run("query text -f 1,2 -c", line.repeat(100)).ok(), "100\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_mapped_filter_that_is_overwritten_is_an_error_and_denies_no_member() {
    let sandbox = Sandbox::new();
    let keys: Vec<String> = (0..1_800).map(|n| format!("{n:01000}")).collect();
    sandbox.run("build -o live -n 2K", keys.join("\n")).ok();
    sandbox.run("build -o new -n 2K", "other\n").ok();
    // It waits for us to read the answers to its first keys before it asks for the last.
    let child = sandbox.command(&format!("query live -e {}", keys.join(" -e "))).spawn().unwrap();
    let output = child.stdout.as_ref().unwrap();
    crate::harness::wait_until(|| rustix::io::ioctl_fionread(output).unwrap() > 0);
    sandbox.write("live", sandbox.read("new"));
    crate::harness::Ran(child.wait_with_output().unwrap()).exits(2, &["changed in place"]);
}

#[test]
fn damage_fails_the_keys_that_fall_in_it_and_info() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f -n 3M", crate::harness::lines(0..40)).ok();
    let mut file = sandbox.read("f");
    file[4_096..][..2 << 20].fill(0);
    sandbox.write("f", file);
    let codes: Vec<_> =
        (0..40).map(|key| sandbox.run(&format!("query f -e {key}"), "").0.status.code()).collect();
    assert!(codes.contains(&Some(0)) && codes.contains(&Some(2)) && !codes.contains(&Some(1)));
    sandbox.run("query f", crate::harness::lines(0..40)).exits(2, &["f: ", "checksum"]);
    sandbox.run("info f", "").exits(2, &["f: ", "checksum"]);
}
