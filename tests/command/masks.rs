//! Masks against their written definitions.

use bloomline::BloomFilter;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use regex::Regex;

use crate::harness::{Sandbox, gzip};

const CLOCK: &str = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+|,\d{3})?";
const ZONE: &str = r"(Z\b| ?(UTC|GMT|[+-]([01]\d|2[0-3]):?[0-5]\d)\b)?";
const MONTH: &str = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)";

/// Each mask as a pattern. The pieces below keep apart, so what stands beside a match is no concern.
fn definitions() -> Vec<(&'static str, Regex)> {
    let syslog = format!(r"{MONTH} ( ?[1-9]|[0-2]\d|3[01]) {CLOCK}");
    let time = format!(
        r"\d{{4}}(-(0\d|1[0-2])-|/(0\d|1[0-2])/)\d\d[T ]{CLOCK}{ZONE}|\d\d/{MONTH}/\d{{4}}:{CLOCK}{ZONE}|Sun {syslog}( \d{{4}}\b)?|{syslog}"
    );
    let octet = r"(25[0-5]|2[0-4]\d|[01]?\d?\d)";
    [
        ("time", time),
        ("uuid", r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b".into()),
        ("ip", format!(r"(::ffff:)?{octet}(\.{octet}){{3}}\b|(?i)([0-9a-f]{{1,4}}:){{7}}[0-9a-f]{{1,4}}\b|([0-9a-f]{{1,4}}:)*[0-9a-f]{{0,4}}::[0-9a-f]{{1,4}}\b")),
        ("hex", r"(?i)0x[0-9a-f]+\b|[0-9a-f]{8,}\b".into()),
        ("num", r"[0-9]+".into()),
    ]
    .map(|(name, pattern)| (name, Regex::new(&format!("^(?:{pattern})")).unwrap()))
    .into()
}

fn masked(line: &str, kinds: &[&str], definitions: &[(&str, Regex)]) -> String {
    let (mut out, mut at) = (String::new(), 0);
    while let Some(next) = line[at..].chars().next() {
        let is_inside = line[..at].ends_with(|it: char| it.is_ascii_alphanumeric());
        let found = definitions
            .iter()
            .filter(|(name, _)| kinds.contains(name) && (*name == "num" || !is_inside))
            .find_map(|(name, regex)| {
                Some((
                    *name,
                    regex
                        .find(&line[at..])
                        .filter(|it| it.as_str().contains(|it: char| it.is_ascii_digit()))?
                        .len(),
                ))
            });
        match found {
            Some(("hex", _)) if kinds.contains(&"num") => out += "<num>",
            Some((name, _)) => out += &format!("<{name}>"),
            None => out.push(next),
        }
        at += found.map_or(next.len_utf8(), |(_, length)| length);
    }
    out
}

#[test]
fn each_set_of_masks_agrees_with_the_regex_crate() {
    let piece = prop_oneof![
        r"20[0-9]{2}(-0[1-9]-|/1[0-2]/)[12][0-8][T ][01][0-9]:[0-5][0-9]:[0-5][0-9](\.[0-9]{1,12}|,[0-9]{3})?(Z|\+0[0-9]:30| -0[0-9]00| UTC)?",
        r"[12][0-9]/(May|Dec|Foo)/20[0-9]{2}:10:05:03( \+0000)?",
        r"(Sun )?(Dec|Jan|Xyz) ( 4|04|4|31) 04:47:44(\.[0-9]{3})?( 2005)?",
        r"[0-9a-fA-F]{7}[0-9](-[0-9a-f]{4}){3}-[0-9a-f]{11,13}",
        r"[a-f]{8}(-[a-f]{4}){3}-[a-f]{11}7",
        r"[12]?[0-9]{1,2}(\.[12]?[0-9]{1,2}){2,3}(:[0-9]{2,5})?",
        r"(::ffff:10\.0\.0\.|::|fe80::|2001:db8::|abc:d::|(1[a-f]:){7})[1-9][0-9]?",
        r"(0x)?[0-9a-f]{5,10}g?",
        r"(accede|defaced|deadbeef|v|é|sshd|std::fs|0x|10:00:00|[0-9]{1,20}|a1b)",
    ];
    let line = proptest::collection::vec((piece, r"( x |=|\] |; |\(|\|)"), 0..8);
    let (mut runner, definitions) = (TestRunner::deterministic(), definitions());
    let lines: Vec<String> = (0..1_500)
        .map(|_| {
            line.new_tree(&mut runner).unwrap().current().into_iter().map(|(a, b)| a + &b).collect()
        })
        .collect();
    for kinds in ["time", "ip", "uuid", "hex", "num", "time,hex", "time,ip,uuid,hex,num"] {
        let shown =
            Sandbox::new().run(&format!("keys --mask {kinds}"), lines.join("\n") + "\n").ok();
        for (line, shown) in lines.iter().zip(shown.lines()) {
            assert_eq!(
                shown,
                masked(line, &kinds.split(',').collect::<Vec<_>>(), &definitions),
                "{kinds}: {line}"
            );
        }
        assert_eq!(shown.lines().count(), lines.len());
    }
}

#[test]
fn a_part_of_something_longer_is_not_masked() {
    for (text, shown) in [
        ("1.2.3.4.5 v1.2.3.4 1.2.3.456", "1.2.3.4.5 v1.2.3.4 1.2.3.456"),
        (
            "to 1.2.3.4. [::1]:80 IPv6:fe80::1%eth0 src:2001:db8::1.443",
            "to <ip>. [<ip>]:80 IPv6:<ip>%eth0 src:<ip>.443",
        ),
        (
            "00:1a:2b:3c:4d:5e 1:2:3:4:5:6:7:8:9:a:b Foo1::bar",
            "00:1a:2b:3c:4d:5e 1:2:3:4:5:6:7:8:9:a:b Foo1::bar",
        ),
        ("2024-01-02 10:00:00,200,/a 2024-01-02 10:00:00 -1500", "<time>,200,/a <time> -1500"),
        ("2024-01-02 10:00:00-11:00:00 2024-13-02 10:00:00", "<time>-11:00:00 2024-13-02 10:00:00"),
    ] {
        assert_eq!(Sandbox::new().run("keys --mask ip,time", text).ok(), format!("{shown}\n"));
    }
}

#[test]
fn a_masked_part_equals_no_literal_text_and_names_are_spared() {
    let sandbox = Sandbox::new();
    let lines = [&b"a 1\na <num>\na 0\na \na \xfc\na \xff\xfc\na \xff2\n"[..], b"a 77\n"].concat();
    let shown = "a <num>\na \\<num>\na <num>\na \na \\xfc\na \\xff\\xfc\na \\xff<num>\na <num>\n";
    assert_eq!(sandbox.run("keys --mask num", &lines).ok(), shown);
    assert_eq!(sandbox.run("dedup --mask num", &lines).ok().lines().count(), 6);
    let records =
        "{\"c1\":\"a\",\"c2\":\"b 5\",\"n\":[1.5]}\n{\"c1\":\"b 5\",\"c2\":\"a\",\"n\":[1.5]}\n";
    let again = "{\"n\":[7],\"c2\":\"b 6\",\"c1\":\"a\"}\n";
    assert_eq!(sandbox.run("dedup --json . --mask num", [records, again].concat()).ok(), records);
}

#[test]
fn a_filter_and_a_state_remember_their_masks() {
    let (sandbox, masks) = (Sandbox::new(), r"--mask num --mask-regex u=\w+ --mask-regex ^x*");
    sandbox.run(&format!("build -o f -n 9 -i {masks}"), "U 1 u=ada\n").ok();
    sandbox.run("build -o g --like f", "v 2\n").ok();
    sandbox.write("g.gz", gzip(sandbox.read("g")));
    sandbox.run("merge -o all f g.gz", "").ok();
    assert_eq!(sandbox.run("query all", "u 22 u=bo\nv 3\nw 3\n").ok(), "u 22 u=bo\nv 3\n");
    assert!(BloomFilter::load(sandbox.path("all")).unwrap().contains("u 5 u=cy"));
    sandbox.run("query f --mask ip", "").exits(2, &["other masks (num,/"]);
    sandbox.run("build -o plain -n 9 -i", "a\n").ok();
    sandbox.run("merge -o all f plain", "").exits(2, &["masks"]);
    for at in [128, 300, 4_095] {
        let mut damaged = sandbox.read("f");
        damaged[at] ^= 1;
        assert!(BloomFilter::from_bytes(&damaged).unwrap_err().to_string().contains("checksum"));
    }
    sandbox.run(&format!("dedup --state s {masks}"), "a 1\n").ok();
    assert_eq!(sandbox.run(&format!("dedup --state s {masks}"), "a 2\nb\n").ok(), "b\n");
    sandbox.run("dedup --state s --mask num", "").exits(2, &["masking num,/"]);
}
