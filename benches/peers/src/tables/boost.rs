//! Boost.Bloom, through `native/boost.cpp`.

use std::ffi::c_void;
use std::ptr::NonNull;

use super::{Call, Peer, repeat_into};
use crate::keys::{Batch, TextView};

type Handle = NonNull<c_void>;

unsafe extern "C" {
    safe fn boost_new(
        huge_pages: bool,
        layout: BoostLayout,
        capacity: usize,
        rate: f64,
    ) -> Option<Handle>;
    fn boost_free(filter: Handle);
    fn boost_bytes(filter: Handle, length: &mut usize) -> *mut u8;
    fn boost_insert_integers(filter: Handle, keys: *const u64, count: usize);
    fn boost_insert_text(filter: Handle, keys: *const TextView, count: usize);
    fn boost_query_integers(filter: Handle, keys: *const u64, count: usize, found: *mut bool);
    fn boost_query_text(filter: Handle, keys: *const TextView, count: usize, found: *mut bool);
}

/// `filter<Key, blocks, fast_multiblock{word_bits}<words>>`.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct BoostLayout {
    pub blocks: u32,
    pub words: u32,
    pub word_bits: u32,
}

pub struct Boost(Handle);

impl Boost {
    pub fn new(layout: BoostLayout, huge_pages: bool, capacity: usize, rate: f64) -> Self {
        let filter = boost_new(huge_pages, layout, capacity, rate);
        Self(filter.expect("the layout is one that boost.cpp compiles"))
    }

    fn bytes(&mut self) -> &mut [u8] {
        let mut length = 0;
        // SAFETY: the filter owns that many initialised bytes, and `&mut self` holds it still.
        unsafe {
            let start = boost_bytes(self.0, &mut length);
            std::slice::from_raw_parts_mut(start, length)
        }
    }

    fn insert_with<K>(
        &mut self,
        insert: unsafe extern "C" fn(Handle, *const K, usize),
        call: Call,
        keys: &[K],
    ) {
        for keys in keys.chunks(batch_size(call)) {
            // SAFETY: the filter is alive and ours to write, and the count is the slice's.
            unsafe { insert(self.0, keys.as_ptr(), keys.len()) }
        }
    }

    fn query_with<K>(
        &self,
        query: unsafe extern "C" fn(Handle, *const K, usize, *mut bool),
        call: Call,
        keys: &[K],
        found: &mut [bool],
    ) {
        assert_eq!(keys.len(), found.len());
        for (keys, found) in keys.chunks(batch_size(call)).zip(found.chunks_mut(batch_size(call))) {
            // SAFETY: the filter is alive, and both slices have the length given.
            unsafe { query(self.0, keys.as_ptr(), keys.len(), found.as_mut_ptr()) }
        }
    }
}

fn batch_size(call: Call) -> usize {
    if let Call::Batches(size) = call { size } else { usize::MAX }
}

impl Peer for Boost {
    fn bits(&mut self) -> Vec<u8> {
        self.bytes().to_vec()
    }

    fn repeat_bits(&mut self, tile: &[u8]) {
        repeat_into(self.bytes(), tile);
    }

    fn insert(&mut self, call: Call, keys: Batch<'_>) {
        match keys {
            Batch::Integers(keys) => self.insert_with(boost_insert_integers, call, keys),
            Batch::Text(_, keys) => self.insert_with(boost_insert_text, call, keys),
        }
    }

    fn query(&self, call: Call, keys: Batch<'_>, found: &mut [bool]) {
        match keys {
            Batch::Integers(keys) => self.query_with(boost_query_integers, call, keys, found),
            Batch::Text(_, keys) => self.query_with(boost_query_text, call, keys, found),
        }
    }
}

impl Drop for Boost {
    fn drop(&mut self) {
        // SAFETY: the handle came from `boost_new` and is not used again.
        unsafe { boost_free(self.0) }
    }
}
