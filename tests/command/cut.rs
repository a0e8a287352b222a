//! Logs that are read while their writer is in the middle of a record.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::harness::Sandbox;

#[test]
fn a_cut_record_is_printed_but_does_not_claim_its_key() {
    let sandbox = Sandbox::new();
    let run = |input| sandbox.run("dedup --csv id --state s", input).ok();
    assert_eq!(run("id,amount\n7,1"), "id,amount\n7,1\n");
    assert_eq!(run("id,amount\n7,1000\n"), "id,amount\n7,1000\n");
    assert_eq!(run("id,amount\n7,1000\n"), "id,amount\n");
}

const NOTES: &[&str] = &["1000", "é", "a,b", "say \"hi\"", "two\nlines", "x\n12,y,z\nend", "\r\n"];

/// The flags, the header, and each record.
fn log(format: usize, records: &[(u8, &str)], ending: &str) -> (&'static str, String, Vec<String>) {
    let render = |&(id, note): &(u8, &str)| match format {
        0 => format!("{id},\"{}\",99{ending}", note.replace('"', "\"\"")),
        1 => format!("{}\t{id}\t99{ending}", note.escape_debug()),
        _ => format!("{}{ending}", serde_json::json!({"id": id, "note": note})),
    };
    let header = if format == 0 { format!("id,note,amount{ending}") } else { String::new() };
    (["--csv id", "-f 2", "--json id"][format], header, records.iter().map(render).collect())
}

proptest! {
    #![proptest_config(Config { cases: 4, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 20, ..Config::default() })]

    #[test]
    fn a_log_cut_at_any_byte_and_then_read_whole_loses_no_key(
        records in vec((proptest::sample::select(&[1u8, 2, 12, 121][..]), proptest::sample::select(NOTES)), 4..7),
        ending in proptest::sample::select(&["\n", "\r\n"][..]),
    ) {
        for format in 0..3 {
            let (flags, header, texts) = log(format, &records, ending);
            let whole = header + &texts.concat();
            for cut in 0..=whole.len() {
                let sandbox = Sandbox::new();
                let run = |input: &[u8]| {
                    sandbox.write("log", input);
                    let output = std::fs::File::options().create(true).append(true).open(sandbox.path("out"));
                    let mut command = sandbox.command(&format!("dedup --state s -j 1 {flags} log"));
                    command.stdout(output.unwrap()).output().unwrap().status.success()
                };
                // A cut inside the first record can leave no field to find, which is an error.
                run(&whole.as_bytes()[..cut]);
                prop_assert!(run(whole.as_bytes()), "{whole:?} cut at {cut}");
                // A record that is cut between its CR and LF is whole.
                let lines = |text: &str| format!("\n{text}").replace("\r\n", "\n");
                let output = lines(&String::from_utf8_lossy(&sandbox.read("out")));
                for (id, _) in &records {
                    let mut own = records.iter().zip(&texts).filter(|((other, _), _)| other == id);
                    prop_assert!(own.any(|(_, text)| output.contains(&lines(text))), "{id} of {whole:?} cut at {cut}");
                }
            }
        }
    }
}

#[test]
fn a_line_inside_a_cut_cell_does_not_claim_a_key() {
    let sandbox = Sandbox::new();
    let whole = "id,note\n1,\"x\n2,y\nand\nmore\"\n2,real\n";
    let run = |input: &str| sandbox.run("dedup --csv id --state s --quiet", input).ok();
    assert_eq!(run(&whole[..17]), whole[..17]);
    assert_eq!(run(whole), whole);
}

#[test]
fn rows_are_not_appended_under_another_header() {
    let sandbox = Sandbox::new();
    let append = |input: &str, to: &str| {
        sandbox.shell(&format!("printf '{input}' | bloomline dedup --csv id --state s {to}"))
    };
    append(r"id,amount\n1,5\n1,6\n", "--dropped d >> out").ok();
    append(r"amount,id\n7,2\n", ">> out").exits(2, &["amount, id", "id, amount"]);
    append(r"amount,id\n7,1\n", "--dropped d").exits(2, &["amount, id", "id, amount"]);
    append(r"ID,Amount\n2,7\n", ">> out").ok();
    assert_eq!(sandbox.read("out"), b"id,amount\n1,5\n2,7\n");
    assert_eq!(sandbox.read("d"), b"id,amount\n1,6\n");
    sandbox.write("other", "user,amount\n1,5\n");
    append(r"id,amount\n3,5\n", ">> other").exits(2, &["user, amount"]);
}
