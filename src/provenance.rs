//! The files that a filter came from, so that a change in one of them is noticed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use positioned_io::ReadAt;

use crate::bulk::lock;
use crate::error::{Error, Result};

/// The checksum of a file's header, which covers its body, and so stands for all that it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Revision(u64);

impl Revision {
    const OFFSET: u64 = 120;

    /// `None` if the file is shorter than a header.
    pub(crate) fn of(file: &File) -> Option<Self> {
        let mut bytes = [0; 8];
        file.read_exact_at(Self::OFFSET, &mut bytes).ok()?;
        Some(Self(u64::from_le_bytes(bytes)))
    }
}

type Revisions = BTreeSet<(PathBuf, Revision)>;

#[derive(Debug, Default)]
pub(crate) struct Provenance {
    /// The revisions whose keys the filter has taken in. A shared filter and its snapshots
    /// share the set, so that saving one after another is no conflict.
    known: Option<Arc<Mutex<Revisions>>>,
    mapped: Option<Arc<MappedFile>>,
}

#[derive(Debug)]
struct MappedFile {
    file: File,
    origin: String,
    stamp: Stamp,
}

/// What tells a file that was written in place. Its change time would also tell a safe rename.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Stamp(u64, SystemTime, Option<Revision>);

impl Stamp {
    pub(crate) fn of(file: &File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        Ok(Self(metadata.len(), metadata.modified()?, Revision::of(file)))
    }
}

impl Provenance {
    pub(crate) fn of_file(path: PathBuf, revision: Revision) -> Self {
        Self { known: Some(Arc::new(Mutex::new([(path, revision)].into()))), mapped: None }
    }

    pub(crate) fn mapped_from(self, file: File, origin: &str, stamp: Stamp) -> Self {
        Self { mapped: Some(Arc::new(MappedFile { file, origin: origin.into(), stamp })), ..self }
    }

    /// That of a copy in memory, which may go on to take other keys than its original.
    pub(crate) fn for_copy(&self) -> Self {
        let mut copy = Self::default();
        copy.absorb(self);
        copy
    }

    /// That of a copy whose unchanged pages are still those of the file.
    pub(crate) fn for_same_map(&self) -> Self {
        Self { mapped: self.mapped.clone(), ..self.for_copy() }
    }

    pub(crate) fn for_snapshot(&self) -> Self {
        Self { known: self.known.clone(), mapped: None }
    }

    /// Notes that the filter has been combined with another.
    pub(crate) fn absorb(&mut self, other: &Self) {
        let Some(theirs) = other.known.as_deref().map(|known| lock(known).clone()) else { return };
        let ours = self.known.get_or_insert_default();
        // Its snapshots have not taken in those keys.
        if Arc::strong_count(ours) > 1 {
            let copy = lock(ours).clone();
            *ours = Arc::new(Mutex::new(copy));
        }
        lock(ours).extend(theirs);
    }

    /// Notes that a filter which came from a file already has the keys of `other`.
    pub(crate) fn note(&self, other: &Self) {
        if let (Some(ours), Some(theirs)) = (&self.known, &other.known) {
            lock(ours).append(&mut lock(theirs));
        }
    }

    /// Runs `save`, unless the filter came from `target` and that now holds a revision which it has
    /// not taken in. `name` is the file as the caller knows it.
    pub(crate) fn guard_save<T>(
        &self,
        target: &Path,
        name: &Path,
        save: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let revision_now = || Some((target.to_owned(), Revision::of(&File::open(target).ok()?)?));
        let known = self.known.as_deref().map(lock);
        let Some(mut known) = known.filter(|known| known.iter().any(|(path, _)| path == target))
        else {
            return save();
        };
        if revision_now().is_some_and(|revision| !known.contains(&revision)) {
            return Err(Error::Mismatch(format!(
                "{}: the file has changed since this filter was loaded from it, and saving would lose those keys; load it again, merge the two, and save that",
                name.display()
            )));
        }
        let saved = save()?;
        known.retain(|(path, _)| path != target);
        known.extend(revision_now());
        Ok(saved)
    }

    #[inline(always)]
    pub(crate) fn check_map(&self) -> Result<()> {
        self.mapped.as_deref().map_or(Ok(()), MappedFile::check)
    }
}

impl MappedFile {
    fn check(&self) -> Result<()> {
        if Stamp::of(&self.file).map_err(Error::io(&self.origin))? == self.stamp {
            return Ok(());
        }
        Err(Error::damaged(
            &self.origin,
            "the file was touched or changed in place while it was mapped; open it again, and replace it with `mv` or a save rather than `cp`",
        ))
    }
}
