//! Digests that wait for their table, sorted by the part of it that they will fall in.
//!
//! A key's page is the low half of its digest as a fraction of the table. So the top bits of that
//! half sort digests by range before the size of the table is known, and any part of the table can
//! later be built from a few ranges alone.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

use positioned_io::{ReadAt, WriteAt};

use super::buckets::Buckets;
use super::partition::{Partition, Word, set_within};
use super::threads::{cores, lock};
use crate::block::Block;
use crate::error::{Error, Result};
use crate::hash::KeyHasher;
use crate::key::{Keys, SharedShape};
use crate::layout::{Layout, PAGE_BLOCKS};
use crate::probe::Prober;

/// Few enough that the ends of a thread's buckets stay in the cache. A table of more than this many
/// times the memory takes several passes over each.
pub(crate) const RANGES: usize = 128;

/// What one thread's buckets take at most. A full one is then a write of 32 KiB.
const LANE_BYTES: usize = 4 << 20;

/// Up to this many distinct digests of a range are kept as a set, in which repeats take no room.
const FEW_DIGESTS: usize = 512;

/// The count is read from this many digests, for a standard error of 0.55%.
const SAMPLE_DIGESTS: usize = 32 << 10;

type Bits = [Word; 2];

pub(crate) struct Spool {
    partition: Partition,
    /// With none, every digest stays in memory.
    folder: Option<PathBuf>,
    lane_bytes: usize,
    /// How many more bytes of full buckets may stay in memory.
    spare_memory: AtomicUsize,
    /// The lanes that no call is using. They keep their buffered digests.
    lanes: Mutex<Vec<Lane>>,
    files: Mutex<Vec<Arc<File>>>,
    ranges: Vec<Mutex<Kept>>,
    pub(crate) shape: SharedShape,
}

/// What one thread writes with. Each has a file, since writers of one file wait for each other.
struct Lane {
    thread: ThreadId,
    buckets: Buckets,
    /// Its file, the number of that among the spool's, and its length.
    file: Option<(File, u32, u64)>,
}

/// The full buckets of one range.
#[derive(Default)]
struct Kept {
    few: foldhash::HashSet<Bits>,
    in_memory: Vec<Box<[Word]>>,
    on_disk: Vec<Place>,
    digests: u64,
}

#[derive(Clone, Copy)]
struct Place {
    file: u32,
    words: u32,
    offset: u64,
}

/// About how many distinct digests there are, and the most that there can be.
pub(crate) struct Count {
    pub(crate) estimate: u64,
    pub(crate) most: u64,
}

/// Gives a lane back even if a key panics, since it holds the digests of earlier calls.
struct Lease<'a>(&'a Mutex<Vec<Lane>>, Option<Lane>);

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        lock(self.0).extend(self.1.take());
    }
}

impl Spool {
    pub(crate) fn new(hasher: KeyHasher, folder: Option<PathBuf>, memory_bytes: usize) -> Self {
        let page_per_range =
            Layout { blocks: RANGES as u64 * PAGE_BLOCKS, blocks_per_key: 2, paged: true };
        let mut spool = Self {
            partition: Partition::new(Prober { hasher, layout: page_per_range }, RANGES as u64),
            folder,
            lane_bytes: 0,
            spare_memory: AtomicUsize::new(0),
            lanes: Mutex::default(),
            files: Mutex::default(),
            ranges: (0..RANGES).map(|_| Mutex::default()).collect(),
            shape: SharedShape::default(),
        };
        spool.limit_memory(memory_bytes);
        spool
    }

    /// From now on it keeps `bytes` of full buckets in memory, and as much for its threads' buckets.
    pub(crate) fn limit_memory(&mut self, bytes: usize) {
        (self.spare_memory, self.lane_bytes) = (bytes.into(), LANE_BYTES.min(bytes / cores()));
    }

    pub(crate) fn hasher(&self) -> &KeyHasher {
        &self.partition.prober.hasher
    }

    /// A bucket that cannot be written stays in memory, so that a failure loses no key.
    pub(crate) fn insert(&self, keys: impl Keys) -> Result<()> {
        let (mut lease, mut outcome) = (self.lease(), Ok(()));
        let Lane { buckets, file, .. } = lease.1.as_mut().expect("a lease has a lane");
        self.shape.add(buckets.fill(&self.partition, keys, |range, words| {
            if let Err(error) = self.keep(range, words, file) {
                lock(&self.ranges[range]).in_memory.push(words.into());
                outcome = Err(error);
            }
        }));
        outcome.map_err(self.error())
    }

    /// The calling thread's last lane if it is idle, since its core has that in the cache.
    fn lease(&self) -> Lease<'_> {
        let (thread, mut lanes) = (std::thread::current().id(), lock(&self.lanes));
        let own = lanes.iter().position(|lane| lane.thread == thread);
        let lane = match own.or((lanes.len() >= cores()).then_some(0)) {
            Some(idle) => Lane { thread, ..lanes.swap_remove(idle) },
            None => {
                Lane { thread, buckets: Buckets::new(&self.partition, self.lane_bytes), file: None }
            }
        };
        Lease(&self.lanes, Some(lane))
    }

    #[cold]
    #[inline(never)]
    fn keep(
        &self,
        range: usize,
        words: &[Word],
        file: &mut Option<(File, u32, u64)>,
    ) -> io::Result<()> {
        let mut kept = lock(&self.ranges[range]);
        kept.digests += words.len() as u64 / 2;
        let mut digests = words.as_chunks::<2>().0;
        while kept.few.len() < FEW_DIGESTS {
            let Some(&digest) = digests.split_off_first() else { return Ok(()) };
            kept.few.insert(digest);
        }
        let (words, bytes) = (digests.as_flattened(), size_of_val(digests));
        let is_affordable =
            || self.spare_memory.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(bytes)).is_ok();
        let Some(folder) = self.folder.as_ref().filter(|_| !is_affordable()) else {
            kept.in_memory.push(words.into());
            return Ok(());
        };
        drop(kept);
        let (file, number, length) = match file {
            Some(open) => open,
            none => {
                let (file, mut files) = (tempfile::tempfile_in(folder)?, lock(&self.files));
                files.push(Arc::new(file.try_clone()?));
                none.insert((file, files.len() as u32 - 1, 0))
            }
        };
        // By offset, so that a write that fails halfway does not shift every later digest.
        file.write_all_at(*length, words.as_flattened())?;
        let place = Place { file: *number, words: words.len() as u32, offset: *length };
        lock(&self.ranges[range]).on_disk.push(place);
        *length += bytes as u64;
        Ok(())
    }

    /// Once inserts have ended, moves what waits in the buckets to its range.
    pub(crate) fn close(&mut self) {
        for Lane { buckets, .. } in std::mem::take(&mut *lock(&self.lanes)) {
            for (range, kept) in self.ranges.iter().enumerate() {
                let (mut kept, waiting) = (lock(kept), buckets.waiting(range));
                kept.digests += waiting.len() as u64 / 2;
                kept.in_memory.push(waiting.into());
            }
        }
    }

    /// Goes by how far into their span the least distinct digests reach, so it depends on the set of
    /// keys alone. It is exact for fewer than the sample.
    pub(crate) fn count(&self) -> Result<Count> {
        let mut least: Vec<u128> = Vec::new();
        let mut bound = u128::MAX;
        let trim = |least: &mut Vec<u128>| {
            least.sort_unstable();
            least.dedup();
            least.truncate(SAMPLE_DIGESTS);
            least.get(SAMPLE_DIGESTS - 1).copied()
        };
        for range in 0..RANGES {
            self.read(range, |words| {
                let ordered = |&[low, high]: &Bits| {
                    u128::from(u64::from_le_bytes(low)) << 64 | u128::from(u64::from_le_bytes(high))
                };
                least.extend(
                    words.as_chunks().0.iter().map(ordered).filter(|&digest| digest < bound),
                );
                if least.len() >= 2 * SAMPLE_DIGESTS {
                    bound = trim(&mut least).unwrap_or(bound);
                }
            })?;
            if let Some(last) = (least.len() >= SAMPLE_DIGESTS).then(|| trim(&mut least)).flatten()
            {
                let estimate =
                    ((SAMPLE_DIGESTS - 1) as f64 / (last as f64 / u128::MAX as f64)) as u64;
                return Ok(Count {
                    estimate,
                    most: self.ranges.iter().map(|kept| lock(kept).digests).sum(),
                });
            }
        }
        trim(&mut least);
        Ok(Count { estimate: least.len() as u64, most: least.len() as u64 })
    }

    /// Sets the bits of every digest in `blocks`, which are those of a table from `first_block`.
    pub(crate) fn replay(
        &self,
        layout: Layout,
        first_block: u64,
        blocks: &mut [Block],
    ) -> Result<()> {
        let prober = Prober { hasher: *self.hasher(), layout };
        ranges_of(layout, first_block..first_block + blocks.len() as u64).try_for_each(|range| {
            self.read(range, |words| set_within(&prober, first_block, blocks, words))
        })
    }

    pub(crate) fn read(&self, range: usize, mut visit: impl FnMut(&[Word])) -> Result<()> {
        // Neighbouring parts of the table share a range, but seldom want it at the same time.
        let (kept, files) = (lock(&self.ranges[range]), lock(&self.files).clone());
        let mut buffer: Vec<Word> = kept.few.iter().flatten().copied().collect();
        visit(&buffer);
        kept.in_memory.iter().for_each(|words| visit(words));
        for &Place { file, words, offset } in &kept.on_disk {
            buffer.resize(words as usize, Word::default());
            files[file as usize]
                .read_exact_at(offset, buffer.as_flattened_mut())
                .map_err(self.error())?;
            visit(&buffer);
        }
        Ok(())
    }

    /// What messages call its files.
    pub(crate) fn origin(&self) -> String {
        format!("a temporary file in {}", self.folder.clone().unwrap_or_default().display())
    }

    fn error(&self) -> impl FnOnce(io::Error) -> Error {
        |source| Error::Io { origin: self.origin(), source }
    }

    pub(crate) fn temporary_file(&self) -> Result<File> {
        tempfile::tempfile_in(self.folder.clone().unwrap_or_default()).map_err(self.error())
    }
}

/// The ranges whose digests may have an entry in `blocks`, which start and end with a page.
fn ranges_of(layout: Layout, blocks: Range<u64>) -> Range<usize> {
    if layout.places_per_key() > 1 {
        return 0..RANGES;
    }
    let (start, end) = (blocks.start * RANGES as u64, blocks.end * RANGES as u64);
    (start / layout.blocks) as usize..end.div_ceil(layout.blocks) as usize
}
