//! The commands in the docs, as they stand there.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::harness::{BINARY, Sandbox, wait_until};

fn code_blocks(page: &Path, language: &str) -> String {
    let text = std::fs::read_to_string(page).unwrap();
    text.split(&format!("```{language}\n"))
        .skip(1)
        .map(|block| block.split_once("```").unwrap().0)
        .collect()
}

#[test]
fn the_shell_blocks_of_each_page_run_in_an_empty_folder() {
    let pages = std::fs::read_dir("docs")
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain(["README.md".into()]);
    let mut pages_run = 0;
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let script = code_blocks(&page, "sh");
        pages_run += usize::from(!script.is_empty());
        // `tail -F` never ends by itself.
        let ran = Sandbox::new().shell(&format!("tail() {{ timeout 1 tail \"$@\"; }}\n{script}"));
        assert!(ran.0.status.success(), "{}: {}", page.display(), ran.stderr());
    }
    assert!(pages_run >= 3);
}

#[test]
#[ignore = "needs rsyslogd"]
fn the_rsyslog_recipe_drops_repeats_across_a_restart() {
    let sandbox = Sandbox::new();
    let folder = sandbox.path("").display().to_string();
    let recipe = code_blocks(Path::new("docs/pipelines.md"), "rsyslog");
    let recipe = recipe
        .replace("/var/log/", &folder)
        .replace("/var/spool/rsyslog/", &folder)
        .replace("/usr/local/bin/bloomline", BINARY);
    sandbox.write(
        "conf",
        format!("module(load=\"imuxsock\" SysSock.Name=\"{folder}socket\")\n{recipe}"),
    );
    let messages = || {
        let log = std::fs::read_to_string(sandbox.path("unique.log")).unwrap_or_default();
        log.lines()
            .filter_map(|line| Some(line.split_once("\tapp\t")?.1.trim().to_owned()))
            .collect::<Vec<_>>()
    };
    for last in ["c", "d"] {
        let mut daemon = Command::new("rsyslogd")
            .args(["-n", "-f", &format!("{folder}conf"), "-i", "NONE"])
            .spawn()
            .unwrap();
        let socket = std::os::unix::net::UnixDatagram::unbound().unwrap();
        socket.set_write_timeout(Some(Duration::from_secs(30))).unwrap();
        wait_until(|| socket.connect(sandbox.path("socket")).is_ok());
        for message in ["a", "b", "a", last] {
            socket.send(format!("<14>app: {message}").as_bytes()).unwrap();
        }
        wait_until(|| messages().last().is_some_and(|message| message == last));
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&daemon),
            rustix::process::Signal::TERM,
        )
        .unwrap();
        daemon.wait().unwrap();
    }
    assert_eq!(messages(), ["a", "b", "c", "d"]);
}
