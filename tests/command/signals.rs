//! What a signal does to records on their way, and to the state.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Sandbox, lines, wait_until};
use crate::live::Live;

fn send(live: &Live, signal: Signal) {
    kill_process(Pid::from_child(&live.child), signal).unwrap();
}

#[test]
fn sigterm_saves_and_sigint_does_not() {
    let sandbox = Sandbox::new();
    let mut live = Live::start(&sandbox, "dedup --state s");
    live.exchange("a\n", "a\n");
    sandbox.run("dedup --state s", "a\n").exits(2, &["another writer"]);
    assert!(live.signal(Signal::TERM).success());

    let mut live = Live::start(&sandbox, "dedup --state s");
    live.exchange("a\nb\n", "b\n");
    assert_eq!(live.signal(Signal::INT).signal(), Some(Signal::INT.as_raw()));
    assert_eq!(sandbox.run("dedup --state s", "a\nb\n").ok(), "b\n");
}

#[test]
fn records_left_in_the_pipe_are_not_saved_as_seen() {
    let sandbox = Sandbox::new();
    let mut live = Live::start(&sandbox, "dedup --state s --checkpoint 0s");
    live.send("a\n");
    wait_until(|| rustix::io::ioctl_fionread(live.output.get_ref()).unwrap() > 0);
    assert_eq!(live.signal(Signal::TERM).signal(), Some(Signal::TERM.as_raw()));
    assert!(sandbox.files() == ["s"] && sandbox.info("s")["keys"] == 0);
}

#[test]
fn a_writer_that_goes_on_after_the_signal_loses_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f", "other\n").ok();
    for (arguments, signal) in [
        ("dedup --state s", Signal::TERM),
        ("dedup --state t", Signal::HUP),
        ("query f -v", Signal::TERM),
    ] {
        let mut live = Live::start(&sandbox, arguments);
        live.exchange("a\n", "a\n");
        send(&live, signal);
        for line in ["b\n", "c\n"] {
            std::thread::sleep(Duration::from_millis(400));
            live.exchange(line, line);
        }
        assert!(live.child.wait().unwrap().success(), "{arguments}");
    }
    assert_eq!([sandbox.info("s")["keys"].clone(), sandbox.info("t")["keys"].clone()], [3, 3]);
}

#[test]
fn lines_that_were_held_back_come_out_when_the_writer_falls_quiet() {
    let sandbox = Sandbox::new();
    let mut live = Live::start(&sandbox, "dedup --csv k");
    live.exchange("k,v\n1,\"stray\n2,x\n3,unfinis", "k,v\n");
    send(&live, Signal::TERM);
    let mut rest = String::new();
    live.output.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "1,\"stray\n2,x\n3,unfinis\n");
}

#[test]
fn a_writer_that_never_stops_is_left_with_the_state_saved() {
    let sandbox = Sandbox::new();
    let script =
        "bloomline dedup --state s > out < <(for n in {1..600}; do echo $n; sleep 0.1; done) &
        until [ -s out ]; do sleep 0.01; done; kill $!; wait $!";
    sandbox.shell(script).exits(128 + Signal::TERM.as_raw(), &[]);
    let printed = sandbox.read("out").iter().filter(|&&byte| byte == b'\n').count();
    assert!(printed > 10 && sandbox.info("s")["keys"] == printed);
}

#[test]
fn a_signal_that_we_were_started_to_ignore_stays_ignored() {
    let script = "trap '' HUP; bloomline dedup > out < <(echo a; sleep 3; echo b) &
        until [ -s out ]; do sleep 0.01; done; kill -HUP $!; wait $!; cat out";
    assert_eq!(Sandbox::new().shell(script).ok(), "a\nb\n");
}

#[test]
fn sigterm_on_slow_files_saves_what_was_printed_and_does_not_claim_success() {
    let sandbox = Sandbox::new();
    let keys = lines(0..1_000_000);
    sandbox.write("keys", &keys);
    let mut live = Live::start(&sandbox, "dedup -p 1e-15 --state s keys");
    wait_until(|| rustix::io::ioctl_fionread(live.output.get_ref()).unwrap() > 0);
    send(&live, Signal::TERM);
    std::thread::sleep(Duration::from_millis(600));
    let mut printed = String::new();
    live.output.read_to_string(&mut printed).unwrap();
    assert_eq!(live.child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    assert!(printed.len() < keys.len());
    assert!(printed + &sandbox.run("dedup --state s keys", "").ok() == keys);
}

#[test]
fn sigterm_ends_a_run_whose_dropped_file_blocks() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", "same\n".repeat(1_000_000));
    sandbox.shell("mkfifo dropped").ok();
    let live = Live::start(&sandbox, "dedup --state s --dropped dropped keys");
    let unread = std::fs::File::open(sandbox.path("dropped")).unwrap();
    wait_until(|| rustix::io::ioctl_fionread(&unread).unwrap() > 0);
    assert_eq!(live.signal(Signal::TERM).signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(sandbox.info("s")["keys"], 0);
}
