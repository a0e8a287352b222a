//! Memory, processor time and threads: bounded, and refused with an error rather than an abort.

use std::process::Stdio;

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::harness::{Sandbox, lines};
use crate::live::Live;

fn kilobytes(process: u32, figure: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.split_once(figure)?.1.split_whitespace().next()?.parse().ok()
}

/// The exit code, and the most megabytes that the run was seen to hold.
fn watch(sandbox: &Sandbox, arguments: &str) -> (Option<i32>, u64) {
    let mut child = sandbox.command(arguments).stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    loop {
        peak = peak.max(kilobytes(child.id(), "VmHWM:").unwrap_or(0));
        if let Some(status) = child.try_wait().unwrap() {
            assert!(peak > 0);
            return (status.code(), peak / 1_000);
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

#[test]
fn short_records_take_little_memory_however_many_there_are() {
    let sandbox = Sandbox::new();
    sandbox.write("blank", "\n".repeat(15_000_000));
    let (code, peak) = watch(&sandbox, "dedup -j 64 -f 1,2,3,4,5,6,7,8 blank");
    assert!(code == Some(0) && peak < 200, "{peak} MB");
    sandbox.write("returns", "a\r".repeat(30_000_000));
    let (code, peak) = watch(&sandbox, "dedup -j 2 returns");
    assert!(code == Some(0) && peak < 50, "{peak} MB");
}

#[test]
fn a_huge_key_is_an_error_and_never_an_abort() {
    let sandbox = Sandbox::new();
    let array = |items| format!("{{\"k\":[{}1]}}\n", "1,".repeat(items));
    sandbox.write("huge", array(25_000_000));
    let (code, peak) = watch(&sandbox, "build -o f --json k huge");
    assert!(code == Some(2) && peak < 120, "{peak} MB");
    sandbox.run("build -o f --json k huge", "").exits(2, &["line 1", "16 MiB"]);
    sandbox.write("large", array(8_000_000));
    let capped = sandbox.shell("ulimit -d 100000; bloomline build -j 2 -o f --json k large");
    capped.exits(2, &["line 1", "not enough memory"]);
    sandbox.run("build -o f --json k large", "").ok();
}

#[test]
fn the_fields_seen_are_listed_in_linear_time() {
    let sandbox = Sandbox::new();
    let members: Vec<String> = (0..200_000).map(|n| format!("\"m{n}\":1")).collect();
    sandbox.write("wide", format!("{{\"{}\":{{{}}}}}\n", "n".repeat(2 << 20), members.join(",")));
    sandbox
        .shell("ulimit -t 5; bloomline dedup --json id wide >/dev/null")
        .exits(2, &["no record has"]);
}

#[test]
fn a_run_of_stray_quotes_takes_linear_time() {
    let sandbox = Sandbox::new();
    sandbox.write("strays", format!("a,b,c\n{}", "x\",y,\"z\n".repeat(300_000)));
    let script = "ulimit -t 10; bloomline dedup --quiet --csv a strays | cmp - strays";
    sandbox.shell(script).ok();
}

#[test]
fn after_a_refused_allocation_dedup_learns_again() {
    let sandbox = Sandbox::new();
    let mut live = Live::start(&sandbox, "dedup -f 2 -n 50M -j 1");
    live.exchange("no key\n", "no key\n");
    let process = Some(Pid::from_child(&live.child));
    let current = Some(1_024 * kilobytes(live.child.id(), "VmData:").unwrap() + (100 << 20));
    let old = prlimit(process, Resource::Data, Rlimit { current, maximum: None }).unwrap();
    live.exchange("1\ta\n", "1\ta\n");
    live.exchange("2\ta\n", "2\ta\n");
    prlimit(process, Resource::Data, old).unwrap();
    live.exchange("3\ta\n", "3\ta\n");
    live.exchange("4\ta\n5\tb\n", "5\tb\n");
    live.signal(Signal::KILL);
}

#[test]
fn refused_threads_are_an_error_and_never_a_panic() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", lines(0..10));
    sandbox.run("build -o small keys", "").ok();
    sandbox.run("build -o large -n 3M keys", "").ok();
    // No thread can have a stack this large.
    let run = |line| sandbox.shell(&format!("RUST_MIN_STACK={} bloomline {line}", 1u64 << 60));
    for line in ["query small keys", "build -o f keys", "dedup keys", "info large"] {
        run(line).exits(2, &["thread"]);
    }
    assert_eq!(run("query large -e 1").ok(), "1\n");
}

#[test]
fn a_few_keys_are_asked_of_a_filter_larger_than_the_memory_limit() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f -n 40M", lines(0..10)).ok();
    let limited = |line| sandbox.shell(&format!("ulimit -d 100000; {line}")).ok();
    assert_eq!(limited("bloomline query f -e 7 -e 70"), "7\n");
    assert_eq!(limited("seq 5 100000 | bloomline query -j 2 f"), lines(5..10));
}
