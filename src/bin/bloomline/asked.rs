//! A filter that `query` or `scan` asks: mapped at first, and copied once the run is worth it.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bloomline::{
    AnyFilter, Error, Estimate, Filter, Header, Keys, MappedFilter, Result, check_available_memory,
};

/// Asking a map for a key verifies a piece of this size, so with as many keys as pieces, loading costs no more.
const BYTES_PER_KEY: u64 = 2 << 20;

/// A run that lasts may outlive its file, as when that is overwritten, which a copy survives.
const LASTING: Duration = Duration::from_secs(1);

pub struct Asked {
    mapped: MappedFilter,
    /// On huge pages, which answer faster. It holds `None` if there is no room for one.
    copy: OnceLock<Option<AnyFilter>>,
    keys: AtomicU64,
    /// When to make the copy at the latest; never, for a run of a few given keys.
    copy_at: Option<Instant>,
}

impl Asked {
    pub fn open(path: &Path, is_brief: bool) -> Result<Self> {
        let asked = Self {
            mapped: map(path)?,
            copy: OnceLock::new(),
            keys: AtomicU64::new(0),
            copy_at: (!is_brief).then(|| Instant::now() + LASTING),
        };
        asked.copy_if_due(0)?;
        Ok(asked)
    }

    /// Makes the copy now, or with no room for one, verifies the map.
    pub fn settle(&self) -> Result<()> {
        match self.copy_if_due(usize::MAX / 2)? {
            Some(_) => Ok(()),
            None => self.mapped.verify().map(drop),
        }
    }

    pub fn estimate(&self) -> Result<Estimate> {
        self.mapped.verify().map(|view| view.estimate())
    }

    /// The copy, if there is one or `more_keys` make it worthwhile.
    pub fn copy_if_due(&self, more_keys: usize) -> Result<Option<&AnyFilter>> {
        static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
        if let Some(copy) = self.copy.get() {
            return Ok(copy.as_ref());
        }
        let keys = self.keys.fetch_add(more_keys as u64, Relaxed) + more_keys as u64;
        let bytes = self.header().spec.bytes();
        if self.copy_at.is_none_or(|at| keys < bytes / BYTES_PER_KEY && Instant::now() < at) {
            return Ok(None);
        }
        let _turn = ONE_AT_A_TIME.lock();
        if self.copy.get().is_none() {
            let copy = match check_available_memory(bytes).and_then(|()| self.mapped.load_any()) {
                Err(Error::OutOfMemory { .. }) => None,
                loaded => Some(loaded?),
            };
            self.copy.get_or_init(|| copy);
        }
        Ok(self.copy.get().and_then(Option::as_ref))
    }
}

impl Filter for Asked {
    fn header(&self) -> Header {
        self.mapped.header()
    }

    fn ask(&self, keys: impl Keys, found: &mut [bool]) -> Result<()> {
        if let Some(copy) = self.copy_if_due(keys.size())? {
            return copy.ask(keys, found);
        }
        self.mapped.check_file()?;
        let outcome = self.mapped.contains_batch(keys, found);
        self.mapped.check_file().and(outcome)
    }
}

/// Maps a filter. Call `check_file` before using any answer from it.
#[allow(unsafe_code)]
pub fn map(path: &Path) -> Result<MappedFilter> {
    // SAFETY: we cannot stop a program that rewrites the file. But blocks are only tested, and a
    // compact filter's offsets are clamped to its table after they are read. So the worst outcomes
    // are SIGBUS, and answers that the check discards.
    unsafe { MappedFilter::open(path) }
}
