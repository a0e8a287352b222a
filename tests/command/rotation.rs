//! Files that change under a live run, and the recipes that change them.

use std::io::{BufReader, Write};
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::docs::code_blocks;
use crate::harness::{BINARY, Sandbox, lines, wait_until};
use crate::live::{Live, next_line};
use crate::repeats::{metric, rows};

fn text(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.path(name)).unwrap_or_default()
}

#[test]
fn a_renamed_or_truncated_file_starts_again_under_its_header() {
    let sandbox = Sandbox::new();
    let mut run = Live::start(&sandbox, "dedup --csv id --dropped d --state s --metrics m.prom");
    wait_until(|| sandbox.path("s").exists());
    assert_eq!(sandbox.info("s")["keys"], 0);
    run.exchange("id,n\n1,1\n1,2\n", "id,n\n");
    wait_until(|| text(&sandbox, "d") == "id,n\n1,2\n");
    std::fs::rename(sandbox.path("d"), sandbox.path("d.1")).unwrap();
    wait_until(|| sandbox.path("d").exists());
    run.send("1,3\n");
    wait_until(|| text(&sandbox, "d") == "id,n\n1,3\n");
    sandbox.write("d", "");
    run.send("1,4\n");
    wait_until(|| {
        text(&sandbox, "d") == "id,n\n1,4\n" && metric(&sandbox, "records_dropped_total") == 3.0
    });
}

#[test]
fn query_takes_up_a_new_filter_unless_it_is_damaged_or_of_other_kinds() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f", "a\n").ok();
    let mut run = Live::start(&sandbox, "query f --metrics m.prom");
    let mut messages = BufReader::new(run.child.stderr.take().unwrap());
    run.exchange("b\na\n", "a\n");
    sandbox.run("build -o f -i", "B\nc\n").ok();
    wait_until(|| metric(&sandbox, "keys") == 2.0);
    run.exchange("a\nb\n", "b\n");
    let mut damaged = sandbox.read("f");
    damaged[130] ^= 1;
    sandbox.write("f", damaged);
    assert!(next_line(&mut messages).contains("checksum"));
    run.exchange("a\nc\n", "c\n");
    sandbox.run("build -o f --int", "1\n").ok();
    assert!(next_line(&mut messages).contains("other kinds"));
    run.exchange("1\nc\n", "c\n");
    drop(run.child.stdin.take());
    assert!(run.child.wait().unwrap().success());
    assert_eq!(
        (next_line(&mut messages), metric(&sandbox, "records_printed_total")),
        (String::new(), 4.0)
    );
}

fn recipe(sandbox: &Sandbox, language: &str) -> String {
    let folder = sandbox.path("").display().to_string();
    let recipe = code_blocks(Path::new("docs/operations.md"), language)
        .replace("/usr/local/bin/bloomline", BINARY);
    ["/var/log/bloomline/", "/var/lib/bloomline/"]
        .iter()
        .fold(recipe, |recipe, path| recipe.replace(path, &folder))
}

#[test]
#[ignore = "needs logrotate"]
fn the_logrotate_recipe_loses_no_record_and_no_count() {
    let sandbox = Sandbox::new();
    sandbox.write("conf", recipe(&sandbox, "logrotate"));
    let mut run = Live::start(
        &sandbox,
        "dedup --dropped dropped.log --repeats repeats.jsonl --checkpoint 50ms",
    );
    run.exchange("a\n", "a\n");
    let mut sent = 0;
    for _ in 0..3 {
        wait_until(|| {
            run.send("a\n");
            sent += 1;
            ["dropped.log", "repeats.jsonl"].iter().all(|name| !text(&sandbox, name).is_empty())
        });
        sandbox.shell("logrotate --force --state status conf").ok();
    }
    drop(run.child.stdin.take());
    assert!(run.child.wait().unwrap().success());
    let dropped = sandbox
        .shell("zcat -f repeats.jsonl* > all; ls *.gz | wc -l; zcat -f dropped.log* | wc -l");
    assert_eq!(dropped.ok(), format!("4\n{sent}\n"));
    assert_eq!(
        rows(&sandbox, "all").iter().map(|row| row["count"].as_u64().unwrap()).sum::<u64>(),
        sent
    );
}

/// Ends a daemon that a failed test would leave running.
struct Daemon(std::process::Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().unwrap();
    }
}

#[test]
#[ignore = "needs syslog-ng"]
fn the_syslog_ng_recipe_passes_a_burst_once_across_a_restart() {
    const BURST: u64 = 200_000;
    let sandbox = Sandbox::new();
    let (socket, folder) = (sandbox.path("socket"), sandbox.path("").display().to_string());
    let source = format!("@version: 3.38\nsource s_src {{ unix-stream(\"{folder}socket\"); }};\n");
    sandbox.write("conf", source + &recipe(&sandbox, "syslog-ng"));
    for keys in [BURST, 2 * BURST] {
        let files = ["cfgfile=conf", "persist-file=persist", "pidfile=pid", "control=control"];
        let files = files.map(|it| format!("--{}", it.replace('=', &format!("={folder}"))));
        let daemon =
            Command::new("syslog-ng").args(["--foreground", "--no-caps"]).args(files).spawn();
        let mut daemon = daemon.map(Daemon).unwrap();
        let connect = || std::os::unix::net::UnixStream::connect(&socket);
        wait_until(|| connect().is_ok());
        let frames: String =
            (0..keys).map(|key| format!("<14>Jan  2 08:00:00 app[{keys}]: {key}\n")).collect();
        connect().unwrap().write_all(frames.as_bytes()).unwrap();
        wait_until(|| text(&sandbox, "unique.log").ends_with(&format!("\t{}\n", keys - 1)));
        kill_process(Pid::from_child(&daemon.0), Signal::TERM).unwrap();
        daemon.0.wait().unwrap();
        wait_until(|| {
            sandbox.info("syslog.state")["keys"] == keys
                && !sandbox.path("syslog.state.lock").exists()
        });
    }
    assert!(sandbox.shell("cut -f 4 unique.log").ok() == lines(0..2 * BURST));
}
