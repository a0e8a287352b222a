//! Aligned storage for blocks: on the heap, on huge pages, or mapped from a file.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use memmap2::{MmapMut, MmapOptions};

use crate::block::{AtomicBlock, BLOCK_BYTES, Block};
use crate::error::{Error, Result};

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// From here up, clearing one huge page costs less than faulting in small ones.
const MAP_FROM_BYTES: usize = HUGE_PAGE_BYTES / 2;

/// Smaller tables are not worth asking the system how much memory is free.
const CHECK_FROM_BYTES: u64 = 64 << 20;

/// Blocks that one owner may write.
pub(crate) struct Blocks {
    blocks: NonNull<[Block]>,
    _owner: Owner,
}

/// Keeps the allocation alive. Moving it does not move the blocks.
#[expect(dead_code, reason = "held only to be dropped")]
enum Owner {
    Heap(Vec<Block>),
    Map(MmapMut),
}

// SAFETY: `Blocks` owns its allocation and lends it out by the ordinary borrowing rules.
unsafe impl Send for Blocks {}
// SAFETY: as above; shared access is read-only, or atomic through `SharedBlocks`.
unsafe impl Sync for Blocks {}

impl Blocks {
    /// Refuses a table that does not fit now, since overcommit would only fail later, by a kill.
    pub(crate) fn zeroed(count: u64) -> Result<Self> {
        let needed = count.saturating_mul(BLOCK_BYTES as u64);
        check_available(needed)?;
        let refused = || Error::OutOfMemory { needed, available: None };
        let bytes = isize::try_from(needed).map_err(|_| refused())? as usize;
        if bytes < MAP_FROM_BYTES {
            let mut heap = bytemuck::try_zeroed_vec(count as usize).map_err(|()| refused())?;
            return Ok(Self {
                blocks: NonNull::from(heap.as_mut_slice()),
                _owner: Owner::Heap(heap),
            });
        }
        // One page to spare, so that the blocks can start on a huge page.
        let map = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES)
            .map_err(|_| refused())?;
        let start = map.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
        // Only advice: without huge pages the filter is slower and no less right. A short tail is
        // left to small pages.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(
            memmap2::Advice::HugePage,
            start,
            (bytes + MAP_FROM_BYTES) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
        );
        Ok(Self::in_map(map, start, bytes))
    }

    /// Maps `bytes` of `file` from `start`. Writes go to private pages and never reach the file.
    pub(crate) fn mapped(file: &File, start: usize, bytes: usize) -> io::Result<Self> {
        // SAFETY: we only ever replace filter files by rename, which leaves a mapped inode as it
        // is. That no other program changes it in place is a documented condition of mapping.
        let map =
            unsafe { MmapOptions::new().len(start + bytes).no_reserve_swap().map_copy(file)? };
        Ok(Self::in_map(map, start, bytes))
    }

    fn in_map(mut map: MmapMut, start: usize, bytes: usize) -> Self {
        let blocks: &mut [Block] = bytemuck::cast_slice_mut(&mut map[start..start + bytes]);
        Self { blocks: NonNull::from(blocks), _owner: Owner::Map(map) }
    }
}

impl Deref for Blocks {
    type Target = [Block];

    #[inline(always)]
    fn deref(&self) -> &[Block] {
        // SAFETY: the owner keeps the blocks alive, and `&self` rules out a writer.
        unsafe { self.blocks.as_ref() }
    }
}

impl DerefMut for Blocks {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Block] {
        // SAFETY: the owner keeps the blocks alive, and `&mut self` rules out any other access.
        unsafe { self.blocks.as_mut() }
    }
}

/// Blocks that many threads may write. It lends them out only as atomics.
pub(crate) struct SharedBlocks(Blocks);

impl SharedBlocks {
    pub(crate) fn new(blocks: Blocks) -> Self {
        Self(blocks)
    }

    pub(crate) fn into_exclusive(self) -> Blocks {
        self.0
    }
}

impl Deref for SharedBlocks {
    type Target = [AtomicBlock];

    #[inline(always)]
    fn deref(&self) -> &[AtomicBlock] {
        // SAFETY: both block types have one size and alignment, the pointer allows writes, and
        // no plain reference to the blocks can exist while this wrapper holds them.
        unsafe { &*(self.0.blocks.as_ptr() as *const [AtomicBlock]) }
    }
}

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
        if let Some(limit) = own_group_limit() {
            memory =
                Self { total: memory.total.min(limit), available: memory.available.min(limit) };
        }
        Some(memory)
    }
}

/// The least limit on this process's control group and those above it, as systemd's `MemoryMax=`
/// sets. `sysinfo` reads only the root group, which is the right one only in a container.
fn own_group_limit() -> Option<u64> {
    let groups = std::fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = std::path::Path::new(groups.lines().find_map(|line| line.strip_prefix("0::/"))?);
    let limit = |group| {
        std::fs::read_to_string(
            std::path::Path::new("/sys/fs/cgroup").join(group).join("memory.max"),
        )
        .ok()?
        .trim()
        .parse()
        .ok()
    };
    own.ancestors().filter_map(limit).min()
}

pub(crate) fn check_available(needed: u64) -> Result<()> {
    match (needed >= CHECK_FROM_BYTES).then(SystemMemory::read).flatten() {
        Some(memory) if needed > memory.available => {
            Err(Error::OutOfMemory { needed, available: Some(memory.available) })
        }
        _ => Ok(()),
    }
}
