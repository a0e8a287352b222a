use crate::harness::{Sandbox, lines};

#[test]
fn it_has_the_habits_of_grep() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f", "a\n\n-b\n").ok();
    sandbox.write("one", "a\r\nx\n");
    let input = "x\n\n-b\na";
    assert_eq!(sandbox.run("query f", input).ok(), "-b\na\n");
    assert_eq!(sandbox.run("query f -v", input).ok(), "x\n\n");
    assert_eq!(sandbox.run("query f one - one", input).ok(), "a\r\n-b\na\na\r\n");
    assert_eq!(sandbox.run("query f -c one -", input).ok(), "3\n");
    assert_eq!(sandbox.run("query f -m 1", input).ok(), "-b\n");
    assert_eq!(sandbox.run("query f -q", input).ok(), "");
    assert_eq!(sandbox.run("query f -e x -e -b -e a", "").ok(), "-b\na\n");
    assert_eq!(sandbox.run("query f -c", "x\n").exits(1, &[]), "0\n");
    assert_eq!(sandbox.run("query f -q -v", "a\n").exits(1, &[]), "");
    assert_eq!(sandbox.run("query f one nowhere", "").exits(2, &["nowhere"]), "");
    sandbox.run("query f .", "").exits(2, &["directory"]);
}

#[test]
fn output_keeps_the_order_of_the_input_at_any_thread_count() {
    let sandbox = Sandbox::new();
    let thirds = lines((0..600_000).step_by(3));
    sandbox.run("build -o f -p 1e-12", &thirds).ok();
    sandbox.write("all", lines(0..600_000));
    for threads in [1, 2, 7, 64] {
        assert!(sandbox.run(&format!("query f all -j {threads}"), "").ok() == thirds);
    }
}

#[test]
fn stats_go_to_stderr() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f --stats", "a\n").exits(0, &["capacity", "current rate"]);
    let ran = sandbox.run("query f --stats=json", "a\nb\n");
    let stats: serde_json::Value = serde_json::from_str(&ran.stderr()).unwrap();
    assert_eq!(
        (&stats["read"], &stats["selected"], ran.stdout().as_str()),
        (&2.into(), &1.into(), "a\n")
    );
}

#[test]
fn help_and_completions_name_the_flags() {
    let sandbox = Sandbox::new();
    for subcommand in ["build", "add", "query", "merge", "info", "plan", "dedup"] {
        assert!(
            sandbox
                .run(&format!("{subcommand} --help"), "")
                .ok()
                .contains(&format!("  bloomline {subcommand} "))
        );
    }
    for shell in ["bash", "zsh", "fish"] {
        assert!(sandbox.run(&format!("completions {shell}"), "").ok().contains("time-field"));
    }
}
