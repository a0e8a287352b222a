//! Who can read and write a saved file, and what other writers leave behind.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};

use crate::harness::{BINARY, Ran, Sandbox};

const ACL: &str = "system.posix_acl_access";

fn mode(sandbox: &Sandbox, name: &str) -> u32 {
    sandbox.path(name).metadata().unwrap().mode() & 0o7777
}

fn set_mode(sandbox: &Sandbox, name: &str, mode: u32) {
    fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_new_secret_is_for_its_owner_alone() {
    let sandbox = Sandbox::new();
    let run =
        |line| sandbox.shell(&format!("umask 022; echo a | bloomline {line} >/dev/null")).ok();
    for line in [
        "build -o plain",
        "build -o was-plain",
        "build -o was-plain --hash siphash",
        "build -o secret -n 9 --hash siphash",
        "build -o shard --like secret",
        "merge -o merged secret shard",
        "dedup --state state --hash siphash",
    ] {
        run(line);
    }
    let modes =
        ["plain", "was-plain", "secret", "shard", "merged", "state"].map(|it| mode(&sandbox, it));
    assert_eq!(modes, [0o644, 0o600, 0o600, 0o600, 0o600, 0o600]);
    set_mode(&sandbox, "secret", 0o644);
    run("add secret");
    assert_eq!(mode(&sandbox, "secret"), 0o644);
}

/// The owner and `user` may read and write, and nobody else may.
fn acl_for(user: u32) -> Vec<u8> {
    let entries =
        [(1, 6, u32::MAX), (2, 6, user), (4, 0, u32::MAX), (16, 6, u32::MAX), (32, 0, u32::MAX)];
    let entry = |(tag, rights, id): (u8, u8, u32)| [[tag, 0, rights, 0], id.to_le_bytes()].concat();
    [2, 0, 0, 0].into_iter().chain(entries.into_iter().flat_map(entry)).collect()
}

#[test]
fn a_save_keeps_the_acl_and_gains_none() {
    let sandbox = Sandbox::new();
    for name in ["with", "without"] {
        sandbox.run(&format!("build -o {name} -n 9"), "a\n").ok();
    }
    xattr::set(sandbox.path("with"), ACL, &acl_for(1234)).unwrap();
    xattr::set(sandbox.path(""), "system.posix_acl_default", &acl_for(4321)).unwrap();
    for (name, acl) in [("with", Some(acl_for(1234))), ("without", None)] {
        let before = mode(&sandbox, name);
        sandbox.run(&format!("add {name}"), "b\n").ok();
        assert_eq!(
            (xattr::get(sandbox.path(name), ACL).unwrap(), mode(&sandbox, name)),
            (acl, before)
        );
    }
}

#[test]
fn the_next_writer_removes_what_a_killed_one_left() {
    let sandbox = Sandbox::new();
    sandbox.run("build -o f -n 9", "a\n").ok();
    let whole = sandbox.read("f");
    for (name, content) in [
        ("f.lock", &b""[..]),
        (".f.x7KqP2", &whole[..100]),
        (".f.0aZbbb", b""),
        (".f.backup", &whole),
        (".f.myNote", b"mine"),
        (".g.x7KqP2", &whole),
    ] {
        sandbox.write(name, content);
    }
    sandbox.run("add f", "b\n").ok();
    assert_eq!(sandbox.files(), [".f.backup", ".f.myNote", ".g.x7KqP2", "f"]);
}

const OWNER: u32 = 61_001;
const COLLEAGUE: u32 = 61_002;
const TEAM: u32 = 61_000;

/// A folder that anyone may write, with the command and a filter `f` of the owner and the team.
fn shared_folder(filter_mode: u32) -> Sandbox {
    let sandbox = Sandbox::new();
    set_mode(&sandbox, "", 0o777);
    // By another process, or a child that this one forks could hold the copy open for writing.
    sandbox.shell(&format!("cp '{BINARY}' bloomline")).ok();
    sandbox.run("build -o f -n 9", "a\n").ok();
    chown(sandbox.path("f"), Some(OWNER), Some(TEAM)).unwrap();
    set_mode(&sandbox, "f", filter_mode);
    sandbox
}

fn add_as(sandbox: &Sandbox, user: u32, group: u32) -> Ran {
    sandbox.shell(&format!(
        "echo {user} | setpriv --reuid {user} --regid {user} --groups {group} ./bloomline add f"
    ))
}

#[test]
#[ignore = "needs root"]
fn another_user_keeps_the_group_and_mode_or_is_refused() {
    let sandbox = shared_folder(0o660);
    add_as(&sandbox, COLLEAGUE, TEAM).ok();
    assert_eq!((sandbox.path("f").metadata().unwrap().gid(), mode(&sandbox, "f")), (TEAM, 0o660));
    add_as(&sandbox, OWNER, TEAM).ok();

    let before = sandbox.read("f");
    set_mode(&sandbox, "f", 0o666);
    add_as(&sandbox, COLLEAGUE, COLLEAGUE).exits(2, &["group could not be kept"]);
    xattr::set(sandbox.path("f"), ACL, &acl_for(COLLEAGUE)).unwrap();
    add_as(&sandbox, COLLEAGUE, TEAM).exits(2, &["owner could no longer read"]);
    assert_eq!(sandbox.read("f"), before);
}

#[test]
#[ignore = "needs root"]
fn a_lock_file_left_by_another_user_is_taken_over() {
    let sandbox = shared_folder(0o660);
    for lock_mode in [0o644, 0o600] {
        sandbox.write("f.lock", "");
        set_mode(&sandbox, "f.lock", lock_mode);
        add_as(&sandbox, OWNER, TEAM).ok();
        assert_eq!(sandbox.files(), ["bloomline", "f"]);
    }
}
