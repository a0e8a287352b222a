//! `--repeats` against exact counts, and the other flags of a run that raises alerts.

use std::collections::HashMap;

use serde_json::Value;

use crate::harness::{Sandbox, lines};

pub fn rows(sandbox: &Sandbox, name: &str) -> Vec<Value> {
    let text = String::from_utf8(sandbox.read(name)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The sum of the counts of each record.
fn counts(sandbox: &Sandbox) -> HashMap<Option<String>, u64> {
    let mut counts = HashMap::new();
    for row in rows(sandbox, "r") {
        *counts.entry(row["record"].as_str().map(String::from)).or_default() +=
            row["count"].as_u64().unwrap();
    }
    counts
}

pub fn metric(sandbox: &Sandbox, name: &str) -> f64 {
    let text = String::from_utf8(sandbox.read("m.prom")).unwrap();
    let line = text.lines().find(|line| line.starts_with(&format!("bloomline_{name}{{")));
    line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn counts_and_metrics_are_exact_across_a_restart() {
    let (sandbox, mut expected) = (Sandbox::new(), HashMap::new());
    for run in 0..2u64 {
        let keys =
            (0..200_000).map(|n| if n % 3 == 0 { n * n % 7 } else { 100 + n + run * 190_000 });
        let passed =
            sandbox.run("dedup --state s --repeats r --metrics m.prom", lines(keys.clone())).ok();
        keys.for_each(|key| *expected.entry(Some(key.to_string())).or_insert(0u64) += 1);
        let printed = passed.lines().count() as f64;
        let figures =
            ["records_read_total", "records_printed_total", "records_dropped_total", "keys"];
        assert_eq!(
            figures.map(|it| metric(&sandbox, it)),
            [2e5, printed, 2e5 - printed, expected.len() as f64]
        );
        assert!(metric(&sandbox, "last_save_timestamp_seconds") > 1.7e9);
    }
    expected.retain(|_, count| std::mem::replace(count, *count - 1) > 1);
    assert_eq!(counts(&sandbox), expected);
}

#[test]
fn among_a_million_quiet_keys_the_loud_keep_their_rows_and_the_sum_holds() {
    let sandbox = Sandbox::new();
    // One is loud from the start, and one only once the table has been full.
    let loud =
        |n: u64| n.is_multiple_of(100).then_some(u64::from(n > 600_000 && n.is_multiple_of(200)));
    let keys = (0..1_000_000).flat_map(|n| [n + 2, n + 2].into_iter().chain(loud(n)));
    sandbox.run("dedup --repeats r", lines(keys)).ok();
    let counts = counts(&sandbox);
    assert_eq!(counts.values().sum::<u64>(), 1_000_000 + 10_000 - 2);
    assert_eq!(["0", "1"].map(|it| counts[&Some(it.into())]), [8_000, 1_998]);
    assert!(counts[&None] > 800_000 && rows(&sandbox, "r")[0]["record"] == "0");
}

#[cfg(target_os = "linux")]
#[test]
fn long_records_are_cut_and_take_bounded_memory() {
    let sandbox = Sandbox::new();
    let script = "for n in $(seq 6000); do printf '%s %20000s\\n' $n x $n x; done > log
        ulimit -d 110000; bloomline dedup -j 1 --repeats r log | wc -l";
    assert_eq!(sandbox.shell(script).ok(), "6000\n");
    assert_eq!(counts(&sandbox).values().sum::<u64>(), 6_000);
    assert_eq!(rows(&sandbox, "r")[0]["truncated"], true);
}

#[test]
fn rows_come_each_window_with_record_times_and_text_stays_text() {
    let sandbox = Sandbox::new();
    let line = |minute: u8| {
        [format!("2024-01-02T10:{minute:02}:00Z \"}}\\\x1b").as_bytes(), b"\xff\r\n"].concat()
    };
    sandbox
        .run(
            "dedup --mask time --log-time --window 10m --repeats r",
            [0, 1, 2, 30, 31].map(line).concat(),
        )
        .ok();
    let row = |count: u8, first: u8, last: u8| {
        let [start, end] = [first, last].map(|minute| format!("2024-01-02T10:{minute:02}:00.000Z"));
        let record = format!("2024-01-02T10:{first:02}:00Z \"}}\\\x1b\u{fffd}");
        serde_json::json!({"count": count, "first": start, "last": end, "record": record})
    };
    assert_eq!(rows(&sandbox, "r"), [row(2, 1, 2), row(1, 31, 31)]);
}

#[test]
fn a_sliding_window_alerts_only_after_a_quiet_spell() {
    let (sandbox, day) =
        (Sandbox::new(), |day: u64| format!("{} a\n", 1_700_000_000 + day * 86_400));
    let flags = "dedup -w -f 2 --time-field 1 --window 30d --state s";
    let run = |more: &str, days: &[u64]| {
        sandbox.run(&format!("{flags}{more}"), days.iter().map(|&it| day(it)).collect::<String>())
    };
    assert_eq!(run(" --sliding", &[0, 20, 40, 60]).ok(), day(0));
    assert_eq!(run(" --sliding", &[80, 120, 140]).ok(), day(120));
    run("", &[150]).exits(2, &["sliding"]);
}

#[test]
fn keyless_drop_spares_what_could_not_be_judged() {
    let (sandbox, passing) = (Sandbox::new(), "{\"u\":1}\n{\"u\":\n{\"u\":\n");
    let flags = "dedup --json u --keyless drop --quiet --repeats r --dropped d --metrics m.prom";
    assert_eq!(sandbox.run(flags, format!("{{\"health\":1}}\n\n{passing}")).ok(), passing);
    assert_eq!(
        (counts(&sandbox), sandbox.read("d")),
        ([(None, 2)].into(), b"{\"health\":1}\n\n".into())
    );
    assert_eq!(
        ["keyless", "malformed"].map(|it| metric(&sandbox, &format!("records_{it}_total"))),
        [2.0; 2]
    );
    assert_eq!(
        sandbox.run("dedup --record-start ^S --keyless drop --quiet", " late\nS\n").ok(),
        " late\nS\n"
    );
    let timeless = "{\"u\":1}\n{\"u\":2,\"t\":1700000000}\n";
    let ran = sandbox.run(
        "dedup --json u --time-field t --window 1h --keyless drop --quiet",
        format!("{{}}\n{timeless}"),
    );
    assert_eq!(ran.ok(), timeless);
}

#[test]
fn a_side_file_never_replaces_another_file_of_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "a\n");
    sandbox.run("build -o f log", "").ok();
    for flags in [
        "dedup --repeats log",
        "dedup --metrics f",
        "dedup --repeats x --dropped x",
        "dedup --state x --metrics x",
        "query f --metrics log",
    ] {
        sandbox.run(&format!("{flags} log"), "").exits(2, &["choose another"]);
    }
    sandbox.run("dedup --metrics no/such log", "").exits(2, &["no/such"]);
    assert_eq!(
        (sandbox.files(), sandbox.read("log")),
        (vec!["f".into(), "log".into()], b"a\n".into())
    );
}

#[test]
fn query_asks_a_state_with_its_masks_and_leaves_it_unchanged() {
    let sandbox = Sandbox::new();
    sandbox.run("dedup --json u --state s", "{\"user\":1}\n").exits(2, &["no record has"]);
    sandbox
        .run(
            r"dedup --json m -i --mask num --mask-regex é\S --window 1h --state s",
            "{\"m\":\"A 1 éx\"}\n",
        )
        .ok();
    let before = sandbox.read("s");
    assert_eq!(sandbox.run("query s", "b\na 22 éy\nb\n").ok(), "a 22 éy\n");
    sandbox.run("query s --int", "1\n").exits(2, &["integer"]);
    assert!(sandbox.read("s") == before && sandbox.files() == ["s"]);
}

#[test]
fn query_needs_the_fields_of_a_state_but_not_its_last_time() {
    let sandbox = Sandbox::new();
    let records = "{\"u\":1,\"ip\":2,\"t\":1800000000}\n{\"u\":3,\"ip\":4,\"t\":1000000000}\n";
    sandbox
        .run("dedup --json u --json ip --time-field t --window 1h --state s --quiet", records)
        .ok();
    assert_eq!(sandbox.run("query s --json u --json ip", records).ok(), records);
    for fields in ["--json ip --json u", "-f 1-3"] {
        sandbox
            .run(&format!("query s {fields}"), records)
            .exits(2, &["json 'u' 'ip'", "in that order"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn side_files_follow_links_and_share_stderr() {
    let script = "echo kept > log; ln -s real.prom m.prom; ln -s log link
        printf 'a\\na\\n' | bloomline dedup --repeats link --metrics m.prom 2>> log > /dev/null
        bloomline dedup --dropped log --metrics . < /dev/null 2> /dev/null || test -L m.prom
        cut -c -10 log; grep -c ^bloomline_keys real.prom";
    assert_eq!(Sandbox::new().shell(script).ok(), "kept\n{\"count\":1\n1\n");
}
