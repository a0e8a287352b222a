//! Who may read and write a file that we save.

pub(super) use platform::{let_anyone_read, open_replacement};

/// What a replacement does about a secret key in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Secret {
    None,
    /// The old file held one too, so its owner has chosen who may read it.
    AsBefore,
    New,
}

#[cfg(unix)]
mod platform {
    use std::fs::{self, File, Metadata, Permissions};
    use std::io::{self, ErrorKind};
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt as _, PermissionsExt, fchown};
    use std::path::Path;

    use atomic_write_file::AtomicWriteFile;
    use atomic_write_file::unix::OpenOptionsExt as _;
    use xattr::FileExt;

    use super::Secret;

    const ACL: &str = "system.posix_acl_access";
    const OWNER_ONLY: u32 = 0o600;
    const GROUP_READS: u32 = 0o040;
    const ANYONE_READS: u32 = 0o004;

    /// A temporary file with the access of `target`, if that exists. A new secret is for its owner
    /// alone, unless the old file was already closed to strangers.
    pub(in crate::file) fn open_replacement(
        target: &Path,
        secret: Secret,
    ) -> io::Result<AtomicWriteFile> {
        let old = match fs::metadata(target) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            found => Some(found?),
        };
        let mode = if old.is_some() || secret != Secret::None { OWNER_ONLY } else { 0o666 };
        let file = AtomicWriteFile::options()
            .preserve_mode(false)
            .preserve_owner(false)
            .mode(mode)
            .open(target)?;
        if let Some(old) = old {
            let exposes_secret = secret == Secret::New && old.mode() & ANYONE_READS != 0;
            copy_access(target, &old, &file, exposes_secret)?;
        }
        Ok(file)
    }

    fn copy_access(path: &Path, old: &Metadata, new: &File, owner_only: bool) -> io::Result<()> {
        let refuse = |what: &str| {
            let reason = format!("it was not replaced, because {what}; save it as its owner");
            Err(io::Error::new(ErrorKind::PermissionDenied, reason))
        };
        // Only root can give a file away, and only to a group of one's own. The result is checked.
        let _ = fchown(new, Some(old.uid()), Some(old.gid()))
            .or_else(|_| fchown(new, None, Some(old.gid())));
        if owner_only {
            return Ok(());
        }
        let (owners, acl) = (new.metadata()?, xattr::get(path, ACL).ok().flatten());
        if owners.gid() != old.gid() {
            return refuse("its group could not be kept");
        }
        let readers = ANYONE_READS | if acl.is_none() { GROUP_READS } else { 0 };
        if owners.uid() != old.uid() && old.mode() & readers == 0 {
            return refuse("its owner could no longer read it");
        }
        // Labels and users' notes are kept where the system allows; the ACL must be.
        for name in xattr::list(path).into_iter().flatten() {
            if let Ok(Some(value)) = xattr::get(path, &name) {
                let _ = new.set_xattr(name, &value);
            }
        }
        if acl.is_none() {
            // It may have inherited the folder's default.
            let _ = new.remove_xattr(ACL);
        }
        if new.get_xattr(ACL).ok().flatten() != acl {
            return refuse("its ACL could not be kept");
        }
        if new.metadata()?.mode() == old.mode() {
            return Ok(());
        }
        new.set_permissions(old.permissions())
    }

    /// A failure is ignored, since a file system with no modes lets anyone read already.
    pub(in crate::file) fn let_anyone_read(file: &File) {
        if let Ok(metadata) = file.metadata() {
            let _ = file.set_permissions(Permissions::from_mode(metadata.mode() | 0o444));
        }
    }
}

/// Here a new file has the access that its folder gives.
#[cfg(not(unix))]
mod platform {
    use atomic_write_file::AtomicWriteFile;

    pub(in crate::file) fn open_replacement(
        target: &std::path::Path,
        _: super::Secret,
    ) -> std::io::Result<AtomicWriteFile> {
        AtomicWriteFile::open(target)
    }

    pub(in crate::file) fn let_anyone_read(_: &std::fs::File) {}
}
