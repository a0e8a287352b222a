//! Logs as servers write them, with no other program in front.

use crate::harness::Sandbox;

fn times(flags: &str, lines: &[&str]) -> Vec<String> {
    let words: Vec<_> = flags.split(' ').map(|word| word.replace('_', " ")).collect();
    let sandbox = Sandbox::new();
    sandbox.write("log", lines.join("\n"));
    let output = sandbox.command("keys log").args(words).output().unwrap();
    let shown = crate::harness::Ran(output).ok();
    shown.lines().map(|line| line.split('\t').next().unwrap().into()).collect()
}

#[test]
fn every_spelling_of_a_time_is_its_instant() {
    let lines = [
        "a 7 2015-05-17T10:05:03Z 2016-01-01T00:00:00Z",
        "2015-05-17 12:05:03,000 +0200 INFO",
        "\x1b[32m2015-05-17 04:35:03.0-05:30",
        "2015/05/17 10:05:03 [error]",
        "192.0.2.1 - - [17/May/2015:03:05:03 -0700] \"GET /\"",
        "[Sun May 17 10:05:03 2015] [notice]",
        "<13>May 17 10:05:03 web-1 sshd[1]:",
    ];
    assert_eq!(times("--log-time", &lines), ["2015-05-17T10:05:03Z"; 7]);
    for (flags, line) in [
        ("-w -f 1 --time-field 4-5", lines[4]),
        ("-d , -f 3 --time-field 1-2", "2015-05-17,10:05:03,x"),
        ("--logfmt m --time-field ts", "ts=\"2015-05-17 10:05:03 UTC\" m=x"),
        ("--regex (?<t>\\d+)_(.*) --time-field t", "1431857103 x"),
        ("--log-time --time-format unix", "type=7 msg=audit(1431857103.243:24287)"),
        ("--log-time --time-format %d.%m.%y_%I:%M:%S_%p", "pid 7, 17.05.15 10:05:03 AM: x"),
        ("--json m --time-field t --time-format %Y%m%d%H%M%S", "{\"m\":1,\"t\":20150517100503}"),
    ] {
        assert_eq!(times(flags, &[line]), ["2015-05-17T10:05:03Z"], "{flags}");
    }
}

#[test]
fn syslog_crosses_new_year_and_the_29th_of_february() {
    let passing = |year: &str, stamps: &[&str]| {
        let lines: String = stamps.iter().map(|stamp| format!("{stamp} host a: x\n")).collect();
        let input = format!("{year}-01-05T00:00:00Z sets the year\n{lines}");
        let output = Sandbox::new().run("dedup --mask time --log-time --window 5m", input).ok();
        output.lines().skip(1).map(|line| line[..6].to_owned()).collect::<Vec<_>>()
    };
    let (eve, leap) =
        (["Dec 31 23:59:00", "Jan  1 00:01:00"], ["Feb 29 00:01:00", "Feb 29 23:59:00"]);
    for year in ["2024", "2025"] {
        let stamps = [&eve[..], &["Feb 28 23:59:00"], &leap, &["Mar  1 00:01:00"]].concat();
        assert_eq!(passing(year, &stamps), ["Dec 31", "Feb 28", "Feb 29"]);
        assert_eq!(passing(year, &["Mar  1 00:01:00", leap[0]]), ["Mar  1", "Feb 29"]);
    }
    assert_eq!(passing("2024", &["Feb 28 23:59:00", "Mar  1 00:01:00"]).len(), 2);
    assert_eq!(passing("2025", &["Feb 28 23:59:00", "Mar  1 00:01:00"]).len(), 1);
}

#[test]
fn all_fields_count_in_any_order_and_to_the_last_digit() {
    let sandbox = Sandbox::new();
    let kept = "{\"t\":1,\"id\":123456789012345678901234567890,\"e\":{\"at\":1}}\n{\"t\":1,\"id\":123456789012345678901234567891,\"e\":{}}\n";
    let again = "{\"e\":{\"at\":2},\"id\":123456789012345678901234567890,\"t\":2}\n";
    assert_eq!(
        sandbox.run("dedup --json . --except t --except e.at", [kept, again].concat()).ok(),
        kept
    );
    sandbox
        .run("build -o f --csv . --except t --comment //", "// by, ann\nt,a,b\n1,x,\n2,\"y\",z\n")
        .ok();
    let found =
        sandbox.run("query f --csv . --except T --null NA", "B;A;T\nNA;x;9\nz;y;9\ny;z;9\n").ok();
    assert_eq!(found, "B;A;T\nNA;x;9\nz;y;9\n");
    let prose = "x beat y a=1 t=1\ny beat x a=1 t=1\nno pair\nno pair\n";
    let ran =
        sandbox.run("dedup --logfmt . --except t --quiet", [prose, "x beat y t=2 a=1\n"].concat());
    assert_eq!(ran.ok(), prose);
}

#[test]
fn an_array_gives_a_key_for_each_element() {
    let (sandbox, trail) =
        (Sandbox::new(), "{\"Records\":[{\"eventID\":\"a\"},{\"eventID\":\"b\"}]}");
    sandbox.run("build -o f -n 9 --json Records[].eventID", trail).ok();
    sandbox.run("add f --json [].eventID", "[{\"eventID\":\"c\"}]").ok();
    assert_eq!(sandbox.run("query f", "a\nb\nc\nd\n").ok(), "a\nb\nc\n");
    assert_eq!(sandbox.run("query f -c --json Records[].eventID", trail).ok(), "1\n");
    assert_eq!(sandbox.run("keys --json Records[].eventID", trail).ok(), "a\nb\n");
}

#[test]
fn a_rule_that_cannot_work_says_why() {
    let sandbox = Sandbox::new();
    for (flags, input, cause) in [
        ("dedup --regex (a", "", "unclosed group"),
        ("dedup --regex ^b", "a\n", "no record matches '^b'; the first is \"a\""),
        ("dedup --json . --except tz", "{\"ts\":1}\n", "\"tz\"; the fields seen are ts"),
        ("dedup --logfmt . --except tz", "ts=1 a=2\n", "\"tz\"; the fields seen are ts, a"),
        ("dedup --csv . --except tz", "ts,a\n", "no column \"tz\"; the header has ts, a"),
        ("dedup --json a --except b", "", "`--json .`"),
        ("dedup --json a[]", "", "whole records"),
        ("build -o f --json a[] --json b[]", "", "different arrays"),
        ("build -o f --json R[].di", "{\"R\":[{\"id\":1}]}\n", "the fields seen are R[].id"),
        ("build -o f --logfmt a", "a=\"x\n", "line 1: a quoted value is never closed"),
        ("dedup -f 2-,1", "", "comes last"),
        ("dedup --mask number", "", "choose time"),
        ("dedup --log-time --window 1h", "a\n", "no record has a time"),
        ("dedup --log-time --window 1h --time-format %H:%M", "", "no month and day"),
    ] {
        sandbox.run(flags, input).exits(2, &[cause]);
    }
    let ran = sandbox.run("dedup --logfmt msg --logfmt err --allow-missing", "msg=a\nmsg=a\n");
    assert_eq!(ran.exits(0, &["no record has the field \"err\""]), "msg=a\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_record_on_a_quiet_pipe_comes_out_and_its_late_lines_pass() {
    use std::io::{Read, Write};

    let sandbox = Sandbox::new();
    let mut child = sandbox.command("dedup --quiet --record-start ^S").spawn().unwrap();
    let (mut input, mut output) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let mut exchange = |written: &str, expected: &str| {
        input.write_all(written.as_bytes()).unwrap();
        let mut read = vec![0; expected.len()];
        output.read_exact(&mut read).unwrap();
        assert_eq!(read, expected.as_bytes());
    };
    exchange("S 1\n at a\n", "S 1\n at a\n");
    exchange(" at b\n at b\n", " at b\n at b\n");
    exchange("S 1\n at a\nS 2\n at", "S 2\n");
    exchange(" c\n", " at c\n");
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn all_columns_are_found_under_a_title_and_no_row_is_taken_for_the_header() {
    let sandbox = Sandbox::new();
    for table in [",price\n0,5\n1,6\n", "email,\na@x,note\nb@x,\n", "a,b\n\n1,2\n", "a\n1\n2\n"] {
        assert_eq!(sandbox.run("dedup --csv .", table).ok(), table);
    }
    for title in ["Sales, January\n\n", "Sales,January,\n,,\n", "Sales\n", "Sales,,\n"] {
        let shown = sandbox.run("keys --csv .", format!("{title}a,b,c\n1,2,3\n")).ok();
        assert_eq!(shown, "{\"a\":\"1\",\"b\":\"2\",\"c\":\"3\"}\n");
    }
}

#[test]
fn records_that_a_rule_cannot_tell_apart_pass() {
    let sandbox = Sandbox::new();
    for (flags, records) in [
        ("--json . --except t", &b"{\"t\":1}\n{\"t\":2}\n"[..]),
        ("--json . --except r[].t", b"{\"r\":[{\"a\":1},{\"t\":2}]}\n"),
        ("--regex (\\S+)", b"/caf\xe9/a\n/caf\xe8/b\n"),
        (
            "--mask time --log-time --window 5m --state s",
            b"2025-02-28T23:59:00Z a\nFeb 29 12:00:00 b\nMar  1 00:01:00 a\n",
        ),
    ] {
        assert_eq!(
            sandbox.run(&format!("dedup --quiet {flags}"), records).ok(),
            String::from_utf8_lossy(records)
        );
    }
}
