use std::collections::{HashMap, HashSet};

use crate::harness::{Sandbox, lines};

/// A seeded stream of numbers below `range`.
pub fn random(count: u64, range: u64) -> impl Iterator<Item = u64> {
    (0..count).map(move |index| xxhash_rust::xxh3::xxh3_64(&index.to_le_bytes()) % range)
}

#[test]
fn it_equals_an_exact_oracle_through_growth_and_restarts_at_any_thread_count() {
    let stream: Vec<u64> = random(400_000, 250_000).collect();
    let mut seen = HashSet::new();
    let (first, repeats): (Vec<u64>, Vec<u64>) = stream.iter().partition(|&&key| seen.insert(key));
    for (threads, count) in [(1, ""), (2, " -n 1000"), (9, " -n 1M")] {
        let sandbox = Sandbox::new();
        let arguments = format!("dedup -p 1e-12 --state s --dropped d -j {threads}{count}");
        let output: String = stream
            .chunks(150_000)
            .map(|part| sandbox.run(&arguments, lines(part.iter().copied())).ok())
            .collect();
        assert!(output == lines(first.iter().copied()));
        assert!(sandbox.read("d") == lines(repeats.iter().copied()).as_bytes());
        assert_eq!(sandbox.info("s")["keys"], first.len());
    }
}

#[test]
fn a_window_on_record_time_equals_an_exact_oracle_through_restarts() {
    const WINDOW: u64 = 100;
    let records: Vec<(u64, u64)> = random(120_000, 9_000)
        .zip(0..)
        .map(|(key, index)| (key, 1_700_000_000 + index / 100))
        .collect();
    let line = |&(key, time): &(u64, u64)| format!("{{\"id\":{key},\"t\":{time}}}\n");
    let (mut emitted_at, quarter) = (HashMap::new(), |time: u64| time * 4 / WINDOW);
    let passes = |&&(key, time): &&(u64, u64)| {
        let is_repeat =
            emitted_at.get(&key).is_some_and(|&last| quarter(time) - quarter(last) <= 4);
        !is_repeat && emitted_at.insert(key, time).is_none_or(|last| time - last > WINDOW)
    };
    let expected: String = records.iter().filter(passes).map(line).collect();
    for threads in [1, 5] {
        let sandbox = Sandbox::new();
        let arguments = format!(
            "dedup -p 1e-12 --json id --window {WINDOW}s --time-field t --state s -j {threads}"
        );
        let output: String = records
            .chunks(50_001)
            .map(|part| sandbox.run(&arguments, part.iter().map(line).collect::<String>()).ok())
            .collect();
        assert!(output == expected);
    }
}

#[test]
fn times_are_read_in_every_documented_form() {
    let sandbox = Sandbox::new();
    let same_hour = [
        "1700000000",
        "1700000000.5",
        "1700000000000",
        "1700000000000000",
        "1700000000000000000",
        "2023-11-14T22:13:20Z",
        "2023-11-15t03:43:20.25+05:30",
        "2023-11-14 22:13:20",
    ];
    let rows: String = same_hour.iter().map(|time| format!("a,{time}\n")).collect();
    let options = "dedup --csv k --window 1h --time-field t";
    let output = sandbox
        .run(options, format!("k,t\n{rows}a,soon\na,2023-11-15T00:00:00Z\n"))
        .exits(0, &["1 record passed with no readable time"]);
    assert_eq!(output, "k,t\na,1700000000\na,soon\na,2023-11-15T00:00:00Z\n");
    for unreadable in ["Nov 14", "20270102", "20270102080000"] {
        sandbox.run(options, format!("k,t\na,{unreadable}\n")).exits(2, &["RFC 3339"]);
    }
}

#[test]
fn a_number_is_a_time_only_in_a_plausible_or_named_unit() {
    let sandbox = Sandbox::new();
    let options = "dedup -f 1 --window 1h --time-field 2";
    for [first, later] in [["134400000000000000", "134400180000000000"], ["46000.25", "46000.5"]] {
        let input = format!("a\t{first}\na\t{later}\n");
        assert_eq!(sandbox.run(options, &input).exits(2, &[first, "--time-format"]), input);
    }
    for (unit, hour) in [
        ("unix", 3_600u64),
        ("unix-ms", 3_600_000),
        ("unix-us", 3_600_000_000),
        ("unix-ns", 3_600_000_000_000),
    ] {
        let ran = sandbox.run(
            &format!("{options} --time-format {unit}"),
            format!("a\t0\na\t{hour}\na\t{}\n", 2 * hour),
        );
        assert_eq!(ran.ok(), format!("a\t0\na\t{}\n", 2 * hour));
    }
}

#[test]
fn a_date_alone_serves_only_a_window_of_four_days() {
    let sandbox = Sandbox::new();
    let (first, second) = ("2015-10-18,01:00:00,disk\n", "2015-10-18,23:00:00,disk\n");
    let run = |window, input: &str| {
        sandbox.run(&format!("dedup -d , -f 3 --time-field 1 --window {window}"), input)
    };
    let both = [first, second].concat();
    assert_eq!(run("1m", &both).exits(2, &["2015-10-18", "four days"]), both);
    assert_eq!(run("4d", &both).ok(), first);
    run("10s", "2015-10-18T01:00+02:00,x,disk\n").exits(2, &["no seconds"]);
}

#[test]
fn a_wrong_clock_lets_few_repeats_through() {
    const RECORDS: u64 = 200_000;
    type IsOff = fn(u64) -> bool;
    let three_in_a_row: IsOff = |index| index % 2_000 < 3;
    let a_fifth: [IsOff; 2] = [|index| index % 5 == 0, |index| index % 5_000 < 1_000];
    for (is_off, offset) in [
        (three_in_a_row, 3_600),
        (a_fifth[0], 3_600),
        (a_fifth[1], 3_600),
        (a_fifth[0], -3_600),
        (a_fifth[0], 900),
    ] {
        // Each record comes again 5,000 records, or 100 seconds, after its first copy.
        let record = |id: u64| {
            format!("{id}\t{}\n", 1_700_000_000 + id as i64 / 25 + offset * i64::from(is_off(id)))
        };
        let input: String = (0..RECORDS)
            .flat_map(|id| [Some(id), id.checked_sub(2_500)])
            .flatten()
            .map(record)
            .collect();
        let output = Sandbox::new()
            .run("dedup -f 1 --time-field 2 --window 10m --quiet -p 1e-12", input)
            .ok();
        assert_eq!(output.lines().collect::<HashSet<_>>().len() as u64, RECORDS);
        let repeats = output.lines().count() as u64 - RECORDS;
        assert!(repeats < RECORDS / 100, "{repeats} at an offset of {offset}");
    }
}

#[test]
fn nan_is_null() {
    let input = "{\"id\":NaN,\"n\":1}\n{\"id\":NaN,\"n\":2}\n";
    for flags in ["--json id", "--json id --int"] {
        let ran = Sandbox::new().run(&format!("dedup {flags}"), input);
        assert_eq!(ran.exits(0, &["2 of 2 records had no key\n"]), input);
    }
}

#[test]
fn records_are_bytes_and_those_with_no_key_pass() {
    let sandbox = Sandbox::new();
    let keyless = "{\"a\":1}\n{\"a\":2}\n{\"id\":null}\noops\n{\"id\":1}\n";
    assert_eq!(
        sandbox.run("dedup --json id", keyless).exits(0, &["4 of 5 records had no key"]),
        keyless
    );
    assert_eq!(
        sandbox.run("dedup -f 1 -f 2 -d ,", "a,x\nb,x\nx,a\na,x,z\n").ok(),
        "a,x\nb,x\nx,a\n"
    );
    assert_eq!(sandbox.run("dedup", b"\xff\n\xfe\n\xff\n").0.stdout, b"\xff\n\xfe\n");
    assert_eq!(sandbox.run("dedup", "a\r\na").ok(), "a\r\n");
    assert_eq!(sandbox.run("dedup", "\na\n\n").ok(), "\na\n");
    assert_eq!(sandbox.run("dedup -z", "a\nb\0a\0a\nb").ok(), "a\nb\0a\0");
    assert_eq!(sandbox.run("dedup -i --trim", "A \n a\n").ok(), "A \n");
    let long = "x".repeat(20_000_000);
    assert!(
        sandbox.run("dedup", format!("{long}a\n{long}b\n{long}a\n")).ok()
            == format!("{long}a\n{long}b\n")
    );
}

#[test]
fn numbers_in_objects_are_never_rounded_together() {
    let distinct = [
        "[1]",
        "[1.0]",
        "[1.00]",
        "[\"1\"]",
        "[9007199254740992]",
        "[9007199254740993]",
        "[0.1]",
        "[0.10000000000000001]",
        "{\"a\":1,\"b\":2}",
    ];
    let records: String = distinct.iter().map(|value| format!("{{\"k\":{value}}}\n")).collect();
    assert_eq!(
        Sandbox::new()
            .run("dedup --json k", format!("{records}{{\"k\": {{\"b\": 2, \"a\": 1}}}}\n"))
            .ok(),
        records
    );
}

#[test]
fn at_the_memory_limit_it_passes_what_it_cannot_learn() {
    let ran = Sandbox::new()
        .run("dedup --max-memory 100KB", lines((0..100_000).chain(0..100).chain(99_999..100_000)));
    assert_eq!(ran.stderr().lines().count(), 1);
    assert!(ran.exits(3, &["memory limit"]) == lines((0..100_000).chain(99_999..100_000)));
}

#[test]
fn a_state_resumes_only_whole_and_with_its_own_settings() {
    let sandbox = Sandbox::new();
    let record = "{\"a\":1,\"b\":2}\n";
    assert_eq!(sandbox.run("dedup --state s --json a --window 1h", record).ok(), record);
    assert_eq!(sandbox.info("s")["key_rule"], "json 'a'");
    let saved = sandbox.read("s");
    for (options, difference) in [
        ("--json b --window 1h", "key rule"),
        ("--json a", "window"),
        ("--json a --window 1h -i", "normalisation"),
        ("--json a --window 1h -p 0.1", "rate"),
    ] {
        assert_eq!(
            sandbox.run(&format!("dedup --state s {options}"), record).exits(2, &[difference]),
            ""
        );
    }
    assert_eq!(sandbox.run("dedup --state s --json a --window 60m", record).ok(), "");
    assert_eq!(sandbox.read("s"), saved);
    sandbox.write("s", &saved[..saved.len() / 2]);
    sandbox.run("dedup --state s --json a --window 1h", record).exits(2, &["damaged"]);
}

/// States store these texts, so a change to one would lock users out of theirs.
#[test]
fn key_rules_are_stored_as_fixed_text() {
    let cases = [
        ("", "1\n", "line"),
        (" --int -z", "1\0", "line as integer, NUL-terminated"),
        (" --csv it's --csv b", "it's,b\n1,2\n", "csv 'it''s' 'b'"),
        (
            " -f 2,1 --window 1h --time-field 3 --time-format unix",
            "a\tb\t5\n",
            r"fields '2' '1' by '\t', time '3'",
        ),
    ];
    for (options, input, rule) in cases {
        let sandbox = Sandbox::new();
        sandbox.run(&format!("dedup --state s{options}"), input).ok();
        assert_eq!(sandbox.info("s")["key_rule"], rule);
    }
}

#[test]
fn records_in_no_order_of_time_all_pass_and_are_reported() {
    let log: String = (0..5_000u64)
        .map(|id| format!("{id}\t{}\n", 1_700_000_000 + id * 7_919 % 5_000 * 3_600))
        .collect();
    let sandbox = Sandbox::new();
    let output = sandbox
        .run("dedup -f 1 --time-field 2 --window 1m", &log)
        .exits(0, &["bloomline: 49", "too late"]);
    assert_eq!(output, log);
}
