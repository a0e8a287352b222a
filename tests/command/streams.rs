//! Live pipes, signals and failing devices.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::dedup::random;
use crate::harness::{Sandbox, lines, wait_until};

/// A run whose input stays open.
struct Live {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Live {
    fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        let mut child = sandbox.command(arguments).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Sends `text`, and asserts that `line` is the next to come out, with no more input.
    #[track_caller]
    fn exchange(&mut self, text: &str, line: &str) {
        self.send(text);
        let mut watched =
            [rustix::event::PollFd::new(self.output.get_ref(), rustix::event::PollFlags::IN)];
        let patience = rustix::event::Timespec { tv_sec: 30, tv_nsec: 0 };
        assert!(
            !self.output.buffer().is_empty()
                || rustix::event::poll(&mut watched, Some(&patience)).unwrap() == 1
        );
        let mut received = String::new();
        self.output.read_line(&mut received).unwrap();
        assert_eq!(received, line);
    }

    fn signal(mut self, signal: Signal) -> std::process::ExitStatus {
        let _open = self.child.stdin.take();
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.child.wait().unwrap()
    }
}

#[test]
fn a_short_line_on_a_quiet_pipe_comes_out() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f", "(\n").ok();
    for (arguments, text, line) in
        [("dedup", "\n", "\n"), ("query f", "(\n", "(\n"), ("dedup --csv k", "k,v\n", "k,v\n")]
    {
        let mut live = Live::start(&sandbox, arguments);
        live.exchange(text, line);
        live.signal(Signal::KILL);
    }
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
    assert!(sandbox.files().is_empty());
}

#[test]
fn a_timer_saves_and_an_idle_stream_writes_nothing() {
    use std::os::unix::fs::MetadataExt;

    let sandbox = Sandbox::new();
    let mut live = Live::start(&sandbox, "dedup --state s --checkpoint 10ms --window 200ms");
    live.exchange("a\n", "a\n");
    wait_until(|| sandbox.path("s").exists());
    // Held open, so that a new file cannot reuse its inode.
    let saved = std::fs::File::open(sandbox.path("s")).unwrap();
    std::thread::sleep(Duration::from_millis(400));
    assert_eq!(saved.metadata().unwrap().nlink(), 1);
    live.exchange("a\n", "a\n");
    wait_until(|| saved.metadata().unwrap().nlink() == 0);
    live.signal(Signal::KILL);
}

#[test]
fn the_state_never_runs_ahead_of_failed_output() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", lines(0..1_000_000));
    sandbox
        .shell("bloomline dedup --state s --checkpoint 0s keys > /dev/full")
        .exits(2, &["stdout", "No space"]);
    sandbox
        .shell("bloomline dedup --state s keys keys --dropped /dev/full > /dev/null")
        .exits(2, &["/dev/full", "No space"]);
    assert_eq!(
        sandbox
            .shell("set -o pipefail; bloomline dedup --state s --checkpoint 0s keys | head -1")
            .ok(),
        "0\n"
    );
    sandbox.shell("touch other; bloomline dedup --state s keys 1< other").exits(2, &["stdout"]);
    sandbox.shell("bloomline dedup keys >> keys").exits(2, &["also an input"]);
    assert!(sandbox.run("dedup --state s -p 1e-15 keys", "").ok() == lines(0..1_000_000));
}

#[test]
fn appending_after_a_cut_write_starts_a_new_line_under_the_same_header() {
    let sandbox = Sandbox::new();
    let script = r"run() { printf 'k,v\na,1\n%b' $1 | bloomline dedup --csv k --state s >> out; }
        run ''; printf 'b,' >> out; run 'b,2\n'; cat out";
    assert_eq!(sandbox.shell(script).ok(), "k,v\na,1\nb,\nb,2\n");
}

#[test]
fn a_hundred_kills_lose_no_key() {
    let sandbox = Sandbox::new();
    let keys: Vec<u64> = random(120_000, 80_000).collect();
    sandbox.write("keys", lines(keys.iter().copied()));
    let distinct: HashSet<String> = keys.iter().map(u64::to_string).collect();
    let run = |output: &str| {
        let output = std::fs::File::create(sandbox.path(output)).unwrap();
        sandbox
            .command("dedup -p 1e-12 --state s --checkpoint 0s keys")
            .stdout(output)
            .spawn()
            .unwrap()
    };
    let started = Instant::now();
    assert!(run("whole").wait().unwrap().success());
    let whole_run = started.elapsed();
    for moment in random(100, 1_000) {
        std::fs::remove_file(sandbox.path("s")).unwrap();
        let mut killed = run("before");
        std::thread::sleep(whole_run * moment as u32 / 1_000);
        killed.kill().unwrap();
        killed.wait().unwrap();
        assert!(run("after").wait().unwrap().success());
        let outputs =
            ["before", "after"].map(|name| String::from_utf8(sandbox.read(name)).unwrap());
        let whole_lines: HashSet<&str> = outputs
            .iter()
            .flat_map(|text| text.split_inclusive('\n'))
            .filter_map(|line| line.strip_suffix('\n'))
            .collect();
        assert_eq!(whole_lines.len(), distinct.len());
    }
}

#[test]
fn a_kill_or_a_full_disk_during_a_save_leaves_the_old_filter() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f -n 2M", "old\n").ok();
    let before = sandbox.read("f");
    // Past the limit on file size a write fails, or if the signal is left on, kills.
    sandbox
        .shell("trap '' XFSZ; ulimit -f 1000; echo new | bloomline add f")
        .exits(2, &["f: File too large"]);
    assert_eq!(sandbox.files(), ["f"]);
    sandbox
        .shell("ulimit -c 0 -f 1000; echo new | bloomline add f")
        .exits(128 + Signal::XFSZ.as_raw(), &[]);
    assert!(sandbox.read("f") == before);
    sandbox.run("add f", "new\n").ok();
    assert_eq!(sandbox.run("query f -c", "old\nnew\n").ok(), "2\n");
}

#[test]
fn a_symbolic_link_is_written_through_and_no_temporary_folder_is_needed() {
    let sandbox = Sandbox::new();
    let script = "mkdir real; ln -s real/f link; seq 5000000 | TMPDIR=/missing bloomline build -o link; test -L link; ls real";
    assert_eq!(sandbox.shell(script).ok(), "f\n");
    assert_eq!(sandbox.shell("seq 5000000 | bloomline query real/f -c").ok(), "5000000\n");
}
