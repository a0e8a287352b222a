//! The rsyslog recipe as the manual prints it, under the real daemon with its default queue.

use std::collections::HashSet;
use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};

use crate::docs::code_blocks;
use crate::harness::{BINARY, Sandbox, wait_until};

const BURST: usize = 1_000_000;

struct Daemon<'a> {
    sandbox: &'a Sandbox,
    process: Child,
}

impl<'a> Daemon<'a> {
    /// After the recipe, a second action notes in `handed.log` each message that it has been given.
    fn start(sandbox: &'a Sandbox) -> Self {
        let folder = sandbox.path("").display().to_string();
        let recipe = code_blocks(Path::new("docs/pipelines.md"), "rsyslog")
            .replace("/var/log/", &folder)
            .replace("/var/spool/rsyslog/", &folder)
            .replace("/usr/local/bin/bloomline", BINARY);
        let configuration = format!(
            r#"global(parser.escapeControlCharactersOnReceive="off")
module(load="imtcp")
input(type="imtcp" address="127.0.0.1" port="0" listenPortFileName="{folder}port")
if $programname != "app" then stop
{recipe}
template(name="message" type="string" string="%msg%\n")
action(type="omfile" template="message" file="{folder}handed.log")
"#
        );
        sandbox.write("conf", configuration);
        sandbox.write("port", "");
        let arguments = ["-n", "-f", &format!("{folder}conf"), "-i", "NONE"];
        Self { sandbox, process: Command::new("rsyslogd").args(arguments).spawn().unwrap() }
    }

    fn connect(&self) -> TcpStream {
        let port =
            || String::from_utf8(self.sandbox.read("port")).unwrap().trim().parse::<u16>().ok();
        let connect = || TcpStream::connect(("127.0.0.1", port()?)).ok();
        wait_until(|| connect().is_some());
        connect().unwrap()
    }

    fn wait_for_messages(&self, count: usize) {
        wait_until(|| text(self.sandbox, "handed.log").matches('\n').count() >= count);
    }

    /// Signals the daemon, and with `whole_service` every process under it too, as systemd does.
    fn stop(mut self, whole_service: bool) {
        let mut processes = vec![self.process.id()];
        if whole_service {
            processes.extend(descendants(self.process.id()));
            assert!(processes.len() > 1);
        }
        for process in processes {
            kill_process(Pid::from_raw(process as i32).unwrap(), Signal::TERM).unwrap();
        }
        self.process.wait().unwrap();
    }
}

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        self.process.kill().unwrap();
    }
}

fn descendants(parent: u32) -> Vec<u32> {
    let child = |entry: std::fs::DirEntry| {
        let status = std::fs::read_to_string(entry.path().join("status")).ok()?;
        status.contains(&format!("\nPPid:\t{parent}\n")).then_some(())?;
        entry.file_name().to_str()?.parse().ok()
    };
    let children = std::fs::read_dir("/proc").unwrap().flatten().filter_map(child);
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

fn text(sandbox: &Sandbox, name: &str) -> String {
    std::fs::read_to_string(sandbox.path(name)).unwrap_or_default()
}

fn messages(sandbox: &Sandbox) -> Vec<String> {
    let message = |line: &str| Some(line.split_once("\tapp\t")?.1.trim().to_owned());
    text(sandbox, "unique.log").lines().filter_map(message).collect()
}

fn frames(messages: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    messages.into_iter().map(|text| format!("<14>Jan  2 08:00:00 web-1 app: {text}\n")).collect()
}

#[test]
#[ignore = "needs rsyslogd"]
fn repeats_are_dropped_across_a_restart_and_a_tab_is_part_of_the_key() {
    let sandbox = Sandbox::new();
    for (last, total) in [("c\tx", 4), ("c\ty", 8)] {
        let daemon = Daemon::start(&sandbox);
        daemon.connect().write_all(frames(["a", "b", "a", last]).as_bytes()).unwrap();
        daemon.wait_for_messages(total);
        daemon.stop(false);
    }
    assert_eq!(messages(&sandbox), ["a", "b", "c#009x", "c#009y"]);
}

#[test]
#[ignore = "needs rsyslogd"]
fn a_burst_arrives_whole_also_when_the_state_cannot_be_opened() {
    for is_damaged in [false, true] {
        let sandbox = Sandbox::new();
        if is_damaged {
            sandbox.write("dedup.state", "not a state");
        }
        let daemon = Daemon::start(&sandbox);
        daemon.connect().write_all(frames(0..BURST).as_bytes()).unwrap();
        daemon.wait_for_messages(BURST);
        daemon.stop(false);
        let messages = messages(&sandbox);
        assert_eq!((messages.len(), messages.iter().collect::<HashSet<_>>().len()), (BURST, BURST));
        assert!(is_damaged || sandbox.info("dedup.state")["keys"] == BURST);
    }
}

#[test]
#[ignore = "needs rsyslogd"]
fn all_that_was_handed_over_arrives_when_the_service_is_stopped_in_mid_burst() {
    let sandbox = Sandbox::new();
    let daemon = Daemon::start(&sandbox);
    let mut connection = daemon.connect();
    let sender = std::thread::spawn(move || {
        (0..).try_for_each(|part| {
            connection.write_all(frames(part * 1_000..(part + 1) * 1_000).as_bytes())
        })
    });
    daemon.wait_for_messages(BURST / 4);
    daemon.stop(true);
    assert!(sender.join().unwrap().is_err());
    let arrived: HashSet<String> = messages(&sandbox).into_iter().collect();
    let handed = text(&sandbox, "handed.log");
    assert_eq!(handed.lines().filter(|line| !arrived.contains(line.trim())).count(), 0);
    assert_eq!(sandbox.info("dedup.state")["keys"], arrived.len());
}
