//! How much memory the machine, the container or our control group allows.

use std::fs::read_to_string;
use std::path::Path;

use crate::error::{Error, Result};

/// Smaller tables are not worth asking the system how much memory is free.
const CHECK_FROM_BYTES: u64 = 64 << 20;

/// The memory of the container, or of the machine if there is none, in bytes.
pub(crate) struct SystemMemory {
    pub(crate) total: u64,
    pub(crate) available: u64,
}

impl SystemMemory {
    /// `None` where the system does not tell.
    pub(crate) fn read() -> Option<Self> {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let mut memory =
            Self { total: system.total_memory(), available: system.available_memory() };
        if memory.total == 0 {
            return None;
        }
        if let Some(container) = system.cgroup_limits() {
            memory.total = memory.total.min(container.total_memory);
            // Its own `free_memory` counts the page cache as used.
            memory.available =
                memory.available.min(container.total_memory.saturating_sub(container.rss));
        }
        let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
        if let Some(limit) = least_limit(&groups, Path::new("/sys/fs/cgroup")) {
            memory =
                Self { total: memory.total.min(limit), available: memory.available.min(limit) };
        }
        Some(memory)
    }
}

/// The least limit on the control groups listed in `groups` and those above them, as systemd's
/// `MemoryMax=` sets. `sysinfo` reads only the root group, which is ours only in a container.
fn least_limit(groups: &str, mounts: &Path) -> Option<u64> {
    let limit_of_line = |line: &str| {
        let (controllers, own) = line.split_once(':')?.1.split_once(":/")?;
        let file = match controllers {
            "" => "memory.max",
            version_1 if version_1.split(',').any(|it| it == "memory") => "memory.limit_in_bytes",
            _ => return None,
        };
        let limit_of_group = |group| {
            read_to_string(mounts.join(controllers).join(group).join(file))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        Path::new(own).ancestors().filter_map(limit_of_group).min()
    };
    groups.lines().filter_map(limit_of_line).min()
}

/// Fails with [`Error::OutOfMemory`] if the machine, the container or our control group seems to
/// have less than `needed` bytes free.
///
/// That is a guess, so no constructor goes by it. But most systems grant more memory than they have,
/// and kill the process that uses it: ask first where a refusal is better than that risk.
pub fn check_available_memory(needed: u64) -> Result<()> {
    match (needed >= CHECK_FROM_BYTES).then(SystemMemory::read).flatten() {
        Some(memory) if needed > memory.available => {
            Err(Error::OutOfMemory { needed, available: Some(memory.available) })
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_on_our_own_group_and_above_it_count_in_both_versions() {
        let mounts = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/jobs/memory.limit_in_bytes", "3000"),
            ("memory/jobs/ours/memory.limit_in_bytes", "2000"),
            ("slice/memory.max", "5000"),
            ("slice/ours/memory.max", "max"),
        ] {
            let path = mounts.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{limit}\n")).unwrap();
        }
        let limit = |groups| least_limit(groups, mounts.path());
        assert_eq!(limit("5:cpu:/slice\n4:memory:/jobs/ours\n0::/\n"), Some(2000));
        assert_eq!(limit("4:memory:/jobs/other\n"), Some(3000));
        assert_eq!(limit("0::/slice/ours\n"), Some(5000));
        assert_eq!(limit("5:cpu:/slice\n0::/\n"), None);
    }
}
