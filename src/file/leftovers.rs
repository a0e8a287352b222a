//! Removing the temporary files of writers that were killed.

use std::fs::{self, DirEntry, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use crate::file::format::MAGIC;

/// With no sign of a kill the search stops here, or each save into a huge folder would list it all.
const ENTRIES_ON_SPEC: usize = 1_000;

/// Call it while holding the lock on `target`, so that no temporary file is in use. A file that
/// cannot be removed only wastes space, so nothing here fails.
pub(super) fn remove(target: &Path, was_killed: bool) {
    let (Some(Ok(entries)), Some(name)) = (target.parent().map(fs::read_dir), target.file_name())
    else {
        return;
    };
    let prefix = [b".", name.as_encoded_bytes(), b"."].concat();
    entries
        .flatten()
        .take(if was_killed { usize::MAX } else { ENTRIES_ON_SPEC })
        .filter(|entry| has_temporary_name(entry, &prefix) && is_ours(entry))
        .for_each(|entry| _ = fs::remove_file(entry.path()));
}

/// `.NAME.` and six random letters and digits. A person's `.NAME.backup` or `.NAME.270102` lacks the
/// capital after the first place that nearly all random ones have.
fn has_temporary_name(entry: &DirEntry, prefix: &[u8]) -> bool {
    entry.file_name().as_encoded_bytes().strip_prefix(prefix).is_some_and(|suffix| {
        suffix.len() == 6
            && suffix.iter().all(u8::is_ascii_alphanumeric)
            && suffix[1..].iter().any(u8::is_ascii_uppercase)
    })
}

/// Whether it starts as our files do, as far as it goes. One that we may not read holds a secret.
fn is_ours(entry: &DirEntry) -> bool {
    let mut start = Vec::new();
    entry.file_type().is_ok_and(|kind| kind.is_file())
        && match File::open(entry.path())
            .and_then(|file| file.take(MAGIC.len() as u64).read_to_end(&mut start))
        {
            Ok(_) => MAGIC.starts_with(&start),
            Err(error) => error.kind() == ErrorKind::PermissionDenied,
        }
}
