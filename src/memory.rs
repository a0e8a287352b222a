//! Aligned storage for blocks: on the heap, on huge pages, or mapped from a file.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use memmap2::{MmapMut, MmapOptions};

use crate::block::{AtomicBlock, BLOCK_BYTES, Block, StoredBlock};
use crate::error::{Error, Result};

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// From here up, clearing one huge page costs less than faulting in small ones.
const MAP_FROM_BYTES: usize = HUGE_PAGE_BYTES / 2;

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
    /// Fails only if the system refuses the memory.
    pub(crate) fn zeroed(count: u64) -> Result<Self> {
        let needed = count.saturating_mul(BLOCK_BYTES as u64);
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
    ///
    /// # Safety
    ///
    /// The file must not change in place while the blocks are read.
    pub(crate) unsafe fn mapped(file: &File, start: usize, bytes: usize) -> io::Result<Self> {
        // SAFETY: the caller's promise is the one that a map needs.
        let map =
            unsafe { MmapOptions::new().len(start + bytes).no_reserve_swap().map_copy(file)? };
        Ok(Self::in_map(map, start, bytes))
    }

    /// As a view has them, so that one compiled query serves both.
    #[inline(always)]
    pub(crate) fn as_stored(&self) -> &[StoredBlock] {
        bytemuck::cast_slice(self)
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
