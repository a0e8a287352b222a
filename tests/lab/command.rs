//! `bloomline lab`, driven as a user would.

use std::fs;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

const QUICK: &str = "--hash xxh3 --layout engine -p 1e-2 --probes 20K --memory 1MB";

/// A folder with one file: a head, and then 300 distinct records, twice over.
fn folder_with(name: &str, head: &str, record: fn(u32) -> String) -> TempDir {
    let folder = TempDir::new().unwrap();
    let records: String = (0..600).map(|id| record(id % 300) + "\n").collect();
    fs::write(folder.path().join(name), head.to_owned() + &records).unwrap();
    folder
}

fn bloomline(folder: &TempDir, line: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bloomline"));
    command.current_dir(folder).args(shlex::split(line).unwrap()).output().unwrap()
}

fn lab(folder: &TempDir, line: &str) -> String {
    let output = bloomline(folder, &format!("lab {QUICK} {line}"));
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn json(folder: &TempDir, line: &str) -> Value {
    serde_json::from_str(&lab(folder, line)).unwrap()
}

#[test]
fn the_recommended_command_builds_a_filter_of_the_same_keys() {
    let folder = folder_with("users.csv", "id,e mail\n", |id| format!("{id},U{id}@example.com"));
    let text = lab(&folder, "--csv 'e mail' -i users.csv");
    assert!(text.contains("users.csv: 300 distinct keys") && text.contains("300 repeated"));
    let build = text.lines().last().unwrap().trim().strip_prefix("bloomline ").unwrap();
    assert!(bloomline(&folder, &format!("{build} users.csv")).status.success(), "{build}");
    assert!(bloomline(&folder, "query FILTER -e u7@example.com").status.success());
}

#[test]
fn each_choice_builds_the_filter_that_it_names() {
    let folder = folder_with("keys", "", |id| id.to_string());
    let report = json(&folder, "keys --layout paged,compact -p 1e-4 --json");
    for choice in ["fastest", "smallest", "recommendation"].map(|name| &report[name]) {
        let [flags, summary] =
            ["build_flags", "summary"].map(|name| choice[name].as_str().unwrap());
        assert!(bloomline(&folder, &format!("build -o f keys {flags}")).status.success());
        let info: Value =
            serde_json::from_slice(&bloomline(&folder, "info f --json").stdout).unwrap();
        let name = if info["compact"] == true {
            "compact".into()
        } else {
            format!("engine c={}", info["blocks_per_key"])
        };
        assert!(summary.starts_with(&name) && info["rate"] == 1e-4, "{summary}: {info}");
    }
}

#[test]
fn json_selects_the_output_alone_and_the_key_with_a_path() {
    let folder = folder_with("log", "", |id| format!(r#"{{"id": {id}, "user": {}}}"#, id / 2));
    for (line, distinct) in
        [("log --json", 300), ("--json log", 300), ("--json user log --json", 150)]
    {
        assert_eq!(json(&folder, line)["key_sets"][0]["distinct"], distinct, "{line}");
    }
    assert!(lab(&folder, "--json user log").contains("log: 150 distinct keys"));
}

#[test]
fn with_no_file_it_uses_the_built_in_keys() {
    let report = json(&TempDir::new().unwrap(), "--json");
    let names = report["key_sets"].as_array().unwrap().iter().map(|keys| &keys["name"]);
    assert!(names.eq(["integers", "uuids", "urls", "prefixed"].iter()));
    assert_eq!(report["hashes"][0]["flaws"], Value::Array(Vec::new()));
}

#[cfg(unix)]
#[test]
fn the_page_fetches_nothing_and_keeps_a_file_name_as_text() {
    let folder = folder_with("<script>.txt", "", |id| format!("<script>alert({id})</script>"));
    lab(&folder, "'<script>.txt' --html report.html");
    let page = fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert!(page.contains("&lt;script&gt;.txt") && page.contains("&lt;script&gt;alert(150)"));
    assert!(page.contains("<svg"));
    assert!(["<script", "src=", "href=", "url("].iter().all(|fetch| !page.contains(fetch)));
}

#[test]
fn the_page_never_replaces_a_filter_or_a_state() {
    let folder = folder_with("keys", "", |id| id.to_string());
    for (writer, name) in [("build keys -o", "filter"), ("dedup keys --state", "state")] {
        assert!(bloomline(&folder, &format!("{writer} {name}")).status.success());
        let before = fs::read(folder.path().join(name)).unwrap();
        let output = bloomline(&folder, &format!("lab {QUICK} keys --html {name}"));
        assert_eq!(output.status.code(), Some(2));
        assert!(fs::read(folder.path().join(name)).unwrap() == before);
    }
}

#[test]
fn mistakes_exit_2_and_say_what_to_do() {
    let folder = folder_with("keys", "", |id| format!("{id}\t{}", id % 5));
    for (line, message) in [
        ("keys --hash md5", "choose from xxh3, murmur3"),
        ("keys --layout cuckoo", "choose from classic-independent"),
        ("keys -p 0", "must be at least 1e-15"),
        ("keys -f 2", "at least 100 distinct keys and found 5"),
        ("keys --html keys", "keys is also an input"),
        ("keys --html no/report.html", "no/report.html: "),
        ("keys --json id -f 1", "give only one of"),
        ("--csv id", "--csv needs a FILE"),
        ("missing", "missing: "),
    ] {
        let output = bloomline(&folder, &format!("lab {QUICK} {line}"));
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(message), "{line}: {said}");
    }
}
