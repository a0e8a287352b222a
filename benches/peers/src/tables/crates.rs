//! The Rust peers, each with its fastest hash: sbbf-rs with xxh3-64, fastbloom with foldhash.

use foldhash::fast::FixedState;
use rayon::prelude::*;
use sbbf_rs_safe::Filter as Sbbf;
use xxhash_rust::xxh3::xxh3_64;

use super::{Call, Peer, answer_each, repeat_into};
use crate::keys::{Batch, with_slice};

type Fastbloom = fastbloom::BloomFilter<FixedState>;
type AtomicFastbloom = fastbloom::AtomicBloomFilter<FixedState>;

pub fn sbbf(capacity: usize, rate: f64) -> Sbbf {
    /// What eight 32-bit words per block need for 1%. The crate does no sizing of its own.
    const BITS_PER_KEY: f64 = 10.53;
    assert_eq!(rate, 0.01, "sbbf-rs is sized for one rate only");
    Sbbf::new(1, (capacity as f64 * BITS_PER_KEY) as usize)
}

pub fn fastbloom(capacity: usize, rate: f64) -> Fastbloom {
    fastbloom::BloomFilter::with_false_pos(rate)
        .hasher(FixedState::default())
        .expected_items(capacity)
}

pub fn atomic_fastbloom(capacity: usize, rate: f64) -> AtomicFastbloom {
    fastbloom::AtomicBloomFilter::with_false_pos(rate)
        .hasher(FixedState::default())
        .expected_items(capacity)
}

trait Xxh3 {
    fn xxh3(self) -> u64;
}

impl Xxh3 for u64 {
    #[inline(always)]
    fn xxh3(self) -> u64 {
        xxh3_64(&self.to_le_bytes())
    }
}

impl Xxh3 for &[u8] {
    #[inline(always)]
    fn xxh3(self) -> u64 {
        xxh3_64(self)
    }
}

impl Peer for Sbbf {
    fn bits(&mut self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    fn repeat_bits(&mut self, tile: &[u8]) {
        repeat_into(self.as_bytes_mut(), tile);
    }

    fn insert(&mut self, _: Call, keys: Batch<'_>) {
        with_slice!(keys, |keys| keys.iter().for_each(|key| _ = self.insert_hash(key.xxh3())));
    }

    fn query(&self, _: Call, keys: Batch<'_>, found: &mut [bool]) {
        with_slice!(keys, |keys| answer_each(keys, found, |key| self.contains_hash(key.xxh3())));
    }
}

/// The two fastbloom types have the same methods and no common trait.
macro_rules! fastbloom_peer {
    ($type:ident, |$filter:ident, $call:pat_param, $keys:ident| $insert:expr) => {
        impl Peer for fastbloom::$type<FixedState> {
            fn bits(&mut self) -> Vec<u8> {
                self.iter().flat_map(u64::to_ne_bytes).collect()
            }

            fn repeat_bits(&mut self, tile: &[u8]) {
                let mut words = vec![0u64; self.as_slice().len()];
                repeat_into(bytemuck::cast_slice_mut(&mut words), tile);
                *self = fastbloom::$type::from_vec(words)
                    .hasher(FixedState::default())
                    .hashes(self.num_hashes());
            }

            fn insert(&mut self, $call: Call, keys: Batch<'_>) {
                let $filter = self;
                with_slice!(keys, |$keys| $insert);
            }

            fn query(&self, _: Call, keys: Batch<'_>, found: &mut [bool]) {
                with_slice!(keys, |keys| answer_each(keys, found, |key| self.contains(&key)));
            }
        }
    };
}

fastbloom_peer!(BloomFilter, |filter, _, keys| filter.insert_all(keys));
fastbloom_peer!(AtomicBloomFilter, |filter, call, keys| match call {
    Call::Parallel => keys.par_chunks(16 << 10).for_each(|keys| filter.insert_all(keys)),
    _ => filter.insert_all(keys),
});
