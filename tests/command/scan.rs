//! `scan` as a command: grep's flags, several inputs and filters, and what it refuses.

use crate::harness::{Sandbox, gzip};

fn with_feed() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("build --tokens -o f -n 100", "192.0.2.0/24\nbad.example\n").ok();
    std::fs::create_dir(sandbox.path("logs")).unwrap();
    sandbox.write("logs/a", "ok\r\n192.0.2.1 to www.bad.example\r\n");
    sandbox.write("logs/b.gz", gzip("bad.example\nok\n"));
    sandbox.write("logs/c", "");
    sandbox
}

#[test]
fn it_has_the_flags_and_exit_codes_of_grep() {
    let sandbox = with_feed();
    for (flags, expected) in [
        ("logs/a", "192.0.2.1 to www.bad.example\r\n"),
        ("logs/a -nH", "logs/a:2:192.0.2.1 to www.bad.example\r\n"),
        ("logs/a -o", "192.0.2.1\nbad.example\n"),
        ("logs/a -c", "1\n"),
        ("logs -v", "logs/a:ok\r\nlogs/b.gz:ok\n"),
        ("logs -on --no-filename", "2:192.0.2.1\n2:bad.example\n1:bad.example\n"),
        ("logs -c", "logs/a:1\nlogs/b.gz:1\nlogs/c:0\n"),
        ("logs/a logs/a -l", "logs/a\nlogs/a\n"),
        ("logs -q", ""),
    ] {
        assert_eq!(sandbox.run(&format!("scan f {flags}"), "").ok(), expected, "{flags}");
    }
    assert_eq!(sandbox.run("scan f logs/c", "").exits(1, &[]), "");
    let coloured = sandbox.run("scan f --color=always", "\x1b[2J bad.example\n").ok();
    assert_eq!(coloured, "\\u{1b}[2J \x1b[1m\x1b[31mbad.example\x1b[0m\n");
}

#[test]
fn an_unreadable_file_is_reported_and_the_rest_are_scanned() {
    let sandbox = with_feed();
    let whole = gzip((0..200_000).map(|it| format!("line {it}\n")).collect::<String>());
    sandbox.write("logs/a1.gz", &whole[..whole.len() / 2]);
    for threads in [1, 4] {
        let ran = sandbox.run(&format!("scan f -l nowhere logs -j {threads}"), "");
        assert_eq!(ran.exits(2, &["nowhere", "a1.gz"]), "logs/a\nlogs/b.gz\n");
    }
    sandbox.run("scan f -q nowhere logs", "").exits(0, &["nowhere"]);
    sandbox.run("scan f nowhere", "bad.example\n").exits(2, &["nowhere"]);
}

#[test]
fn key_flags_limit_it_to_some_fields_and_line_numbers_count_lines() {
    let sandbox = with_feed();
    let json = "{\"a\": \"bad.example\"}\n{\"b\": [\"x\", {\"c\": \"bad\\u002eexample\"}]}\n";
    assert_eq!(sandbox.run("scan f --quiet -no --json b", json).ok(), "2:bad.example\n");
    assert_eq!(sandbox.run("scan f -c --json a --json b", json).ok(), "2\n");
    sandbox.run("scan f --json a", "{\"a\": 1}\nbad.example\n").exits(2, &["line 2"]);

    let csv = "note,host\n\"two\nlines\",ok.example\nbad.example,ok.example\nx,bad.example\n";
    assert_eq!(sandbox.run("scan f --csv host", csv).ok(), "note,host\nx,bad.example\n");
    assert_eq!(sandbox.run("scan f --csv host -n", csv).ok(), "5:x,bad.example\n");
    let row =
        r#"{"file":"stdin","line":1,"token":"192.0.2.1","filter":"f","record":"\"� 192.0.2.1"}"#;
    assert_eq!(sandbox.run("scan f --jsonl", b"\"\xff 192.0.2.1\r\n").ok().trim_end(), row);
}

#[test]
fn filters_of_tokens_are_added_to_and_merged() {
    let sandbox = with_feed();
    sandbox.run("add f", "req-1\n").ok();
    sandbox.run("build -o g --like f", "2001:db8::/32\n").ok();
    sandbox.run("merge -o all f g", "").ok();
    let log = "192.0.2.1\nreq-1\n2001:db8::5\nbad.example\n";
    assert_eq!(sandbox.run("scan all", log).ok(), log);
    assert_eq!(sandbox.run("scan f --filter g", log).ok(), log);
    sandbox
        .run("add f", "10.0.0.1-10.255.255.254\n".to_owned() + &crate::harness::lines(0..500))
        .exits(3, &["-n"]);

    sandbox.run("build -o keys -n 100 -p 1e-12", "a\n").ok();
    sandbox.run("scan keys", log).exits(2, &["build --tokens"]);
    sandbox.run("query f", log).exits(2, &["bloomline scan f"]);
    sandbox.run("merge -o all f keys", "").exits(2, &["tokens"]);
    sandbox.run("scan f -i", log).exits(2, &["built without -i"]);
    sandbox.run("build --tokens -i -o f", "Req-1\n").ok();
    assert_eq!(sandbox.run("scan f -o", "a REQ-1\n").ok(), "REQ-1\n");
}

#[test]
#[cfg(target_os = "linux")]
fn a_live_scan_takes_up_each_filter_that_is_replaced() {
    let sandbox = with_feed();
    sandbox.run("build --tokens -o g", "").ok();
    let mut run = crate::live::Live::start(&sandbox, "scan f --filter g --metrics m.prom");
    run.exchange("req-1\nbad.example\n", "bad.example\n");
    sandbox.run("build --tokens --compact -o g", "req-1\nreq-2\n").ok();
    crate::harness::wait_until(|| crate::repeats::metric(&sandbox, "keys") == 4.0);
    run.exchange("ok\nreq-1\n", "req-1\n");
}

#[test]
fn a_compact_filter_is_asked_beside_an_ordinary_one_and_takes_no_keys() {
    let sandbox = Sandbox::new();
    sandbox.run("build --compact --int -o base", crate::harness::lines(0..5_000)).ok();
    sandbox.run("build -n 100 -o today", "").ok();
    assert_eq!(sandbox.run("query today --filter base", "007\n5000\n").ok(), "007\n");
    sandbox.run("add today --int", "5000\n").ok();
    assert_eq!(sandbox.run("query base --filter today -v", "7\n5000\n5001\n").ok(), "5001\n");
    assert_eq!(sandbox.run("query base -e 4999", "").ok(), "4999\n");
    let info = sandbox.info("base");
    assert_eq!((&info["estimated_keys"], &info["fingerprint_bits"]), (&5_000.into(), &20.into()));

    sandbox.run("build -o text", "7\n").ok();
    sandbox.run("query base --filter text", "7\n").exits(2, &["other kinds"]);
    let before = sandbox.read("base");
    for arguments in ["add base", "merge -o base base base", "build -o other --like base"] {
        sandbox.run(arguments, "1\n").exits(2, &["base is compact", "ask both"]);
    }
    assert!(sandbox.read("base") == before);
}

#[test]
fn every_simd_level_builds_the_same_compact_filter() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", crate::harness::lines(0..20_000));
    sandbox.run("build --compact -p 1e-15 -o f keys", "").ok();
    for level in bloomline::SimdLevel::supported() {
        let mut build = sandbox.command("build --compact -p 1e-15 -o g keys");
        assert!(build.env("BLOOMLINE_SIMD", level.name()).status().unwrap().success());
        assert!(sandbox.read("f") == sandbox.read("g"), "{level}");
    }
}

#[test]
fn the_manual_page_has_every_subcommand() {
    let page = Sandbox::new().run("man", "").ok();
    for part in [".TH bloomline", ".SH \"BLOOMLINE SCAN\"", r"\-\-blocks\-per\-key", "tail \\-F"] {
        assert!(page.contains(part), "{part}");
    }
}
