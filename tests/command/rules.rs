//! The key flags against plain oracles, however the input is cut into reads.

use std::collections::BTreeMap;

use bloomline::ingest::{Fields, Rule};
use bloomline::{Digest, Structured};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use regex::Regex;
use serde_json::{Value, json};

use crate::ingest::{digest, ingest_by, read_sizes, text};

/// The key of some parts, of which the empty and those in `nulls` are absent.
fn key_of(parts: Vec<Option<&str>>, rule: &Rule) -> Option<Digest> {
    let is_there = |part: &&str| !part.is_empty() && !rule.nulls.iter().any(|null| null == part);
    let parts: Vec<_> = parts.into_iter().map(|part| part.filter(is_there)).collect();
    let has_key = if rule.allow_missing {
        parts.iter().any(Option::is_some)
    } else {
        parts.iter().all(Option::is_some)
    };
    has_key.then(|| {
        if let [Some(only)] = parts[..] { digest(only) } else { digest(Structured(&parts)) }
    })
}

fn with_options(fields: Fields, [allow_missing, has_null, has_comment]: [bool; 3]) -> Rule {
    let mut rule = Rule::new(fields);
    rule.allow_missing = allow_missing;
    rule.nulls.extend(has_null.then(|| "-".into()));
    rule.comments.extend(has_comment.then(|| "#".into()));
    rule
}

fn keys(
    lines: &[String],
    rule: &Rule,
    (sizes, threads): (Vec<usize>, usize),
) -> Vec<Option<Digest>> {
    let input: String = lines.iter().map(|line| format!("{line}\n")).collect();
    ingest_by(input.as_bytes(), rule.clone(), sizes, threads).keys
}

fn expected(
    lines: &[String],
    rule: &Rule,
    parts: impl Fn(&str) -> Vec<Option<&str>>,
) -> Vec<Option<Digest>> {
    let is_comment = |line: &str| rule.comments.iter().any(|start| line.starts_with(start));
    lines.iter().map(|line| key_of(parts(line), rule).filter(|_| !is_comment(line))).collect()
}

fn reads() -> impl Strategy<Value = (Vec<usize>, usize)> {
    (read_sizes(), 1..5usize)
}

const PIECES: &[&str] = &["a", "é", "7", "-", "#", " ", "  ", "\t", ",", "="];

fn values() -> impl Strategy<Value = Value> {
    let scalars = prop_oneof![
        Just(json!(null)),
        any::<u64>().prop_map(Value::from),
        text(&["a", "\"", "é", "\n"], 3).prop_map(Value::from)
    ];
    scalars.prop_recursive(3, 20, 4, |inner| {
        let members =
            vec((proptest::sample::select(&["a", "b", "ab", "t"][..]), inner.clone()), 0..4);
        prop_oneof![vec(inner, 0..3).prop_map(Value::from), members.prop_map(Value::from_iter)]
    })
}

fn reversed(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            members.iter().rev().map(|(name, it)| (name.clone(), reversed(it))).collect()
        }
        Value::Array(items) => items.iter().map(reversed).collect(),
        scalar => scalar.clone(),
    }
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn numbered_fields_are_those_of_a_naive_splitter(lines in vec(text(PIECES, 12), 1..12), options in any::<[bool; 3]>(), reads in reads()) {
        let mut rule = with_options(Fields::Delimited { numbers: vec![2, 1], delimiter: b",".into() }, options);
        rule.rest_from = Some(3);
        let by_commas = expected(&lines, &rule, |line| vec![line.split(',').nth(1), line.split(',').next(), line.splitn(3, ',').nth(2)]);
        prop_assert_eq!(keys(&lines, &rule, reads.clone()), by_commas);
        rule.fields = Fields::Words(vec![2]);
        let rest = Regex::new(r"^\s*\S+\s+\S+\s+(\S.*)").unwrap();
        let by_blanks = expected(&lines, &rule, |line| vec![line.split_whitespace().nth(1), rest.captures(line).map(|it| it.get(1).unwrap().as_str())]);
        prop_assert_eq!(keys(&lines, &rule, reads), by_blanks);
    }

    #[test]
    fn groups_are_those_of_the_regex_crate(
        lines in vec(text(PIECES, 12), 1..12),
        pattern in proptest::sample::select(&[r"\w+$", r"^(\S+) .*(\d)", r"(a)|(é+)=?(-)?"][..]),
        options in any::<[bool; 3]>(),
        reads in reads(),
    ) {
        let (rule, regex) = (with_options(Fields::Regex(pattern.parse().unwrap()), options), Regex::new(pattern).unwrap());
        let groups = expected(&lines, &rule, |line| match regex.captures(line) {
            Some(found) => found.iter().skip(usize::from(found.len() > 1)).map(|it| it.map(|it| it.as_str())).collect(),
            None => vec![None],
        });
        prop_assert_eq!(keys(&lines, &rule, reads), groups);
    }

    #[test]
    fn logfmt_values_are_those_that_were_written(
        records in vec(proptest::collection::btree_map("[abt]", text(&["x", "-", " ", "a=", "\"", "\\", "\n"], 4), 1..4), 1..10),
        options in any::<[bool; 3]>(),
        reads in reads(),
    ) {
        let pair = |(name, value): (&String, &String)| match value.contains([' ', '"', '\n']) {
            true => format!("{name}={} ", json!(value)),
            false => format!("{name}={value} "),
        };
        let lines: Vec<String> = records.iter().map(|pairs| pairs.iter().rev().map(pair).collect()).collect();
        let mut rule = with_options(Fields::Logfmt(vec!["a".into(), "b".into()]), options);
        let named = records.iter().map(|pairs| key_of(["a", "b"].map(|it| pairs.get(it).map(String::as_str)).into(), &rule));
        prop_assert_eq!(keys(&lines, &rule, reads.clone()), named.collect::<Vec<_>>());
        (rule.fields, rule.except) = (Fields::Logfmt(vec![".".into()]), vec!["t".into()]);
        let all = records.iter().map(|pairs| {
            let kept: BTreeMap<_, _> = pairs.iter().filter(|&(name, value)| name != "t" && !rule.nulls.contains(value)).collect();
            (!kept.is_empty()).then(|| digest(Structured(kept)))
        });
        prop_assert_eq!(keys(&lines, &rule, reads), all.collect::<Vec<_>>());
    }

    #[test]
    fn all_members_but_some_are_the_record_without_them(records in vec((values(), values(), values()), 1..8), reads in reads()) {
        let records: Vec<_> = records.into_iter().map(|(a, b, t)| json!({"t": t, "a": a, "b": b, "n": 1})).collect();
        let without = |record: &Value| {
            let mut record = reversed(record);
            record.as_object_mut().unwrap().remove("t");
            record["a"].as_object_mut().map(|inner| inner.remove("b"));
            // A value that is no array is its own one element.
            record["b"].as_object_mut().map(|inner| inner.remove("t"));
            record["b"].as_array_mut().into_iter().flatten().for_each(|item| _ = item.as_object_mut().map(|it| it.remove("t")));
            json!({"k": record}).to_string()
        };
        let mut rule = Rule::new(Fields::Json(vec![".".into()]));
        rule.except = ["t", "a.b", "b[].t"].map(String::from).into();
        let (whole, cut): (Vec<_>, Vec<_>) = records.iter().map(|it| (it.to_string(), without(it))).unzip();
        prop_assert_eq!(keys(&whole, &rule, reads.clone()), keys(&cut, &Rule::new(Fields::Json(vec!["k".into()])), reads));
    }

    #[test]
    fn elements_are_those_of_serde_json(records in vec(vec(vec(prop::option::of("[a-c]"), 0..3), 0..3), 1..8), reads in reads()) {
        let item = |(index, ids): (usize, &Vec<Option<String>>)| json!({"n": index, "ids": ids});
        let input: String = records.iter().map(|items| format!("{}\n", json!({"r": Value::from_iter(items.iter().enumerate().map(item)), "h": "x"}))).collect();
        let rule = Rule::new(Fields::Json(["r[].ids[]", "h", "r[].n"].map(String::from).into()));
        let items = records.iter().flat_map(|items| items.iter().enumerate());
        let each = items.flat_map(|(index, ids)| ids.iter().flatten().map(move |id| Some(digest((id, "x", index.to_string())))));
        prop_assert_eq!(ingest_by(input.as_bytes(), rule, reads.0, reads.1).elements, each.collect::<Vec<_>>());
    }

    #[test]
    fn records_of_several_lines_run_to_the_next_start(
        lines in vec(text(&["S", "a", "#", " "], 3), 1..30),
        ending in proptest::sample::select(&["\n", "\r\n"][..]),
        reads in reads(),
    ) {
        let mut rule = with_options(Fields::Line, [false, false, true]);
        rule.record_start = Some("^S".parse().unwrap());
        let mut records: Vec<String> = Vec::new();
        for line in &lines {
            match records.last_mut().filter(|open| open.starts_with('S') && !line.starts_with(['S', '#'])) {
                Some(open) => *open += &format!("{line}\n"),
                None => records.push(format!("{line}\n")),
            }
        }
        let seen = ingest_by(records.concat().replace('\n', ending).as_bytes(), rule, reads.0, reads.1);
        let keys = records.iter().map(|it| it.starts_with('S').then(|| digest(it.trim_end_matches('\n'))));
        prop_assert_eq!(seen.keys, keys.collect::<Vec<_>>());
        prop_assert_eq!(seen.records, records.iter().map(|it| it.replace('\n', ending).into_bytes()).collect::<Vec<_>>());
    }
}
