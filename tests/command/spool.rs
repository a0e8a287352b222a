//! Builds that do not hold their filter in memory.

use std::io::Write;

use crate::harness::{Sandbox, lines, wait_until};

#[test]
fn a_build_under_a_memory_limit_has_the_same_bytes() {
    let sandbox = Sandbox::new();
    sandbox.write("keys", lines(0..700_000));
    for size in ["-n 9M", "-n 12M -p 0.01", "-p 1e-9"] {
        sandbox.run(&format!("build -o whole {size} keys"), "").ok();
        sandbox.run(&format!("build -o limited {size} --max-memory 32MB keys"), "").ok();
        assert!(sandbox.read("whole") == sandbox.read("limited"), "{size}");
    }
    sandbox.run("build -o f --max-memory 1MB keys", "").exits(2, &["32 MB"]);
}

#[test]
fn a_filter_larger_than_the_memory_is_built_and_asked() {
    let script = "seq 1000 > keys; ulimit -d 120000
        bloomline build -j 2 -o f -n 50M --max-memory 64MB keys
        bloomline query -j 2 f -c keys";
    assert_eq!(Sandbox::new().shell(script).ok(), "1000\n");
}

#[test]
fn a_failed_write_or_a_kill_leaves_the_old_file_and_no_spool() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f", "old\n").ok();
    let (old, build) = (sandbox.read("f"), "build -o f -n 9M --max-memory 32MB");
    // The first limit is met by the spool, and the second by the filter.
    for kibibytes in [1_000, 30_000] {
        let script = format!("trap '' XFSZ; ulimit -f {kibibytes}; seq 900000 | bloomline {build}");
        sandbox.shell(&script).exits(2, &["too large"]);
        assert_eq!((sandbox.files(), &sandbox.read("f")), (vec!["f".into()], &old));
    }
    let mut child = sandbox.command(build).spawn().unwrap();
    child.stdin.as_ref().unwrap().write_all(lines(0..900_000).as_bytes()).unwrap();
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flatten();
    let is_spool = |path: std::path::PathBuf| path.to_string_lossy().ends_with("(deleted)");
    wait_until(|| descriptors().any(|entry| entry.path().read_link().is_ok_and(is_spool)));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(sandbox.read("f"), old);
    assert!(sandbox.files().iter().all(|name| name == "f" || sandbox.read(name).len() < 100));
}
