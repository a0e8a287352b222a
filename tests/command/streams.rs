//! Live pipes, kills and failing devices.

use std::collections::HashSet;
use std::io::{BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::dedup::random;
use crate::harness::{Sandbox, lines, wait_until};
use crate::live::{Live, next_line};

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
fn pipes_that_do_not_block_are_waited_for() {
    let sandbox = Sandbox::new();
    let ((stdin, mut writer), (mut reader, stdout)) =
        (std::io::pipe().unwrap(), std::io::pipe().unwrap());
    rustix::io::ioctl_fionbio(&stdin, true).unwrap();
    rustix::io::ioctl_fionbio(&stdout, true).unwrap();
    let mut child = sandbox.command("dedup -p 1e-15").stdin(stdin).stdout(stdout).spawn().unwrap();
    let (input, mut output) = (lines(0..100_000), String::new());
    std::thread::sleep(Duration::from_millis(200));
    writer.write_all(input.as_bytes()).unwrap();
    drop(writer);
    std::thread::sleep(Duration::from_millis(200));
    reader.read_to_string(&mut output).unwrap();
    assert!(child.wait().unwrap().success() && output == input);
}

#[test]
fn a_live_stream_says_what_is_amiss_without_waiting_for_its_end() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f", "a\n").ok();
    let timed = "dedup -f 1 --time-field 2 --window 1m";
    let cases = [
        ("dedup --json idd", "{\"id\":1}\n", "the fields seen are id"),
        ("query f --json idd", "{\"id\":1}\n", "the fields seen are id"),
        ("query f --json id", "{\"id\":1}\n{\"id\n", "line 2: not one JSON value"),
        ("dedup --json id", "{\"id\":null}\n", "no record so far has a value"),
        ("dedup --csv idd", "id,name\n", "the header has id, name"),
        ("dedup --csv id", "id,name\n1,\"a\n2,b\n", "line 2: a quote opens"),
        (timed, "a\t1700000000\nb\tsoon\n", "line 2: \"soon\" is not"),
        (timed, "a\t1700009000\nb\t1700009000\nc\t1700009000\nd\t1700000001\n", "\"1700000001\""),
    ];
    let runs = cases.map(|(arguments, input, words)| {
        let mut live = Live::start(&sandbox, arguments);
        live.send(input);
        (live, words)
    });
    for (mut live, words) in runs {
        let message = next_line(&mut BufReader::new(live.child.stderr.take().unwrap()));
        assert!(message.contains(words), "{message:?} lacks {words:?}");
        live.signal(Signal::KILL);
    }
}

#[test]
fn a_live_stream_goes_on_when_its_state_or_dropped_file_fails() {
    let sandbox = Sandbox::new();
    let mut live = Live::start(&sandbox, "dedup --state s --checkpoint 0s");
    let mut messages = BufReader::new(live.child.stderr.take().unwrap());
    live.exchange("a\n", "a\n");
    wait_until(|| sandbox.info("s")["keys"] == 1);
    sandbox.write("s", "in the way");
    live.exchange("b\n", "b\n");
    assert!(next_line(&mut messages).contains("will be saved once it can be"));
    live.exchange("a\nc\n", "c\n");
    std::fs::remove_file(sandbox.path("s")).unwrap();
    assert!(live.child.wait().unwrap().success() && sandbox.info("s")["keys"] == 3);

    let mut live = Live::start(&sandbox, "dedup --state s --dropped /dev/full");
    live.exchange("a\n", "a\n");
    live.exchange("d\n", "d\n");
    assert!(live.child.wait().unwrap().code() == Some(2) && sandbox.info("s")["keys"] == 3);
}

#[test]
fn records_left_in_a_socket_are_not_saved_as_seen() {
    let (sandbox, (mut ours, theirs)) = (Sandbox::new(), UnixStream::pair().unwrap());
    sandbox.write("keys", "a\n");
    let mut child =
        sandbox.command("dedup --state s keys").stdout(OwnedFd::from(theirs)).spawn().unwrap();
    wait_until(|| rustix::io::ioctl_fionread(&ours).unwrap() > 0);
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(sandbox.info("s")["keys"], 0);
    ours.read_exact(&mut [0; 2]).unwrap();
    assert!(child.wait().unwrap().success() && sandbox.info("s")["keys"] == 1);
}

#[test]
fn a_timer_saves_and_an_idle_stream_writes_nothing() {
    use std::os::unix::fs::MetadataExt;

    let sandbox = Sandbox::new();
    let mut live = Live::start(&sandbox, "dedup --state s --checkpoint 10ms --window 200ms");
    live.exchange("a\n", "a\n");
    wait_until(|| sandbox.info("s")["keys"] == 1);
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
    sandbox.shell("bloomline dedup --state s keys >&-").exits(2, &["stdout is closed"]);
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
