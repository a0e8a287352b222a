//! Talking to a run while it goes on.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdout};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::Sandbox;

/// A run whose input stays open.
pub struct Live {
    pub child: Child,
    pub output: BufReader<ChildStdout>,
}

impl Live {
    pub fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        let mut child = sandbox.command(arguments).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Sends `text`, and asserts that `line` is the next to come out, with no more input.
    #[track_caller]
    pub fn exchange(&mut self, text: &str, line: &str) {
        self.send(text);
        assert_eq!(next_line(&mut self.output), line);
    }

    pub fn signal(mut self, signal: Signal) -> std::process::ExitStatus {
        let _open = self.child.stdin.take();
        kill_process(Pid::from_child(&self.child), signal).unwrap();
        self.child.wait().unwrap()
    }
}

/// Fails if no line comes in half a minute.
#[track_caller]
pub fn next_line(stream: &mut BufReader<impl Read + AsFd>) -> String {
    let mut watched = [PollFd::new(stream.get_ref(), PollFlags::IN)];
    let patience = Timespec { tv_sec: 30, tv_nsec: 0 };
    assert!(!stream.buffer().is_empty() || poll(&mut watched, Some(&patience)).unwrap() == 1);
    let mut line = String::new();
    stream.read_line(&mut line).unwrap();
    line
}
