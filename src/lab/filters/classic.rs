//! The textbook filter: k bits anywhere in a table of m.

use std::fmt;

use super::blocked::Scattered;
use super::engine::{Rig, Rigged};
use super::{Filter, Specimen};
use crate::block::{BLOCK_BYTES, Block};
use crate::error::{Error, Result};
use crate::key::{Digest, Keys, Kind, keys_from_fn};
use crate::lab::hashes::mix;
use crate::lab::{Hash, model};
use crate::layout::{Entries, Walk};
use crate::simd::{Backend, Lanes};

/// How a classic filter gets its k positions g(0), g(1), ... from a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// The key is hashed k times, with k seeds.
    Independent,
    /// g(i) = h1 + i h2 mod m.
    Double,
    /// g(i) = h1 + i h2 + i² mod m.
    Enhanced,
}

/// An unblocked Bloom filter of m bits and k probes.
///
/// ```
/// use bloomline::lab::{ClassicFilter, Filter, Hash, Scheme};
///
/// let mut filter = ClassicFilter::new(10_000, 7, Scheme::Enhanced, Hash::Xxh3)?;
/// filter.insert(b"alice");
/// assert!(filter.contains(b"alice") && !filter.contains(b"bob"));
/// assert!(filter.expected_rate(1_000) < 0.01);
/// # Ok::<(), bloomline::Error>(())
/// ```
pub struct ClassicFilter(Rigged<Positions, OneBit>);

impl ClassicFilter {
    /// An empty filter of exactly `bits` bits, of which each key sets `probes`.
    pub fn new(bits: u64, probes: u32, scheme: Scheme, hash: Hash) -> Result<Self> {
        if probes == 0 || bits < u64::from(probes).max(2) {
            return Err(Error::InvalidParameter(format!(
                "a classic filter needs at least 2 bits, and from 1 probe to one per bit, \
                 not {bits} bits and {probes} probes"
            )));
        }
        let rig = Rig::new(bits, hash, Backend::preferred()?.level())?;
        Ok(Self(Rigged { rig, walk: Positions { scheme, probes, bits }, bits: OneBit }))
    }

    /// The rate with n distinct `keys` by the classic formula, (1 - e^(-kn/m))^k.
    pub fn expected_rate(&self, keys: u64) -> f64 {
        model::classic(self.bits() as f64 / keys as f64, self.0.walk.probes)
    }
}

impl Filter for ClassicFilter {
    fn insert_batch(&mut self, keys: &[&[u8]]) {
        let (positions, hash) = (self.0.walk, &self.0.rig.hash.clone());
        match positions.scheme {
            Scheme::Independent => {
                self.0.rig.insert(Rehashed { positions, keys, hash }, OneBit, indices(keys))
            }
            _ => self.0.insert_batch(keys),
        }
    }

    fn contains_batch(&self, keys: &[&[u8]], found: &mut [bool]) {
        let (positions, hash) = (self.0.walk, &self.0.rig.hash);
        match positions.scheme {
            Scheme::Independent => self.0.rig.contains(
                Rehashed { positions, keys, hash },
                OneBit,
                indices(keys),
                found,
            ),
            _ => self.0.contains_batch(keys, found),
        }
    }

    fn bits(&self) -> u64 {
        self.0.walk.bits
    }
}

impl Specimen for ClassicFilter {
    fn table(&mut self) -> Option<&mut [Block]> {
        self.0.table()
    }
}

impl fmt::Debug for ClassicFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClassicFilter")
            .field("bits", &self.bits())
            .field("probes", &self.0.walk.probes)
            .field("scheme", &self.0.walk.scheme)
            .finish_non_exhaustive()
    }
}

/// The pattern is the index of a bit in the table.
#[derive(Clone, Copy)]
struct OneBit;

impl Scattered for OneBit {
    #[inline(always)]
    fn for_each_bit(self, pattern: u64, mut visit: impl FnMut(u64)) {
        visit(pattern);
    }
}

#[inline(always)]
fn entries_at<L: Lanes>(lanes: L, bits: L::Vector) -> Entries {
    Entries::new(lanes, lanes.shr(bits, (8 * BLOCK_BYTES).ilog2()), bits)
}

#[inline(always)]
fn map_lanes<L: Lanes>(lanes: L, vector: L::Vector, map: impl Fn(u64) -> u64) -> L::Vector {
    let mut words = lanes.store(vector);
    for word in &mut words {
        *word = map(*word);
    }
    lanes.load(words)
}

#[derive(Clone, Copy)]
struct Positions {
    scheme: Scheme,
    probes: u32,
    bits: u64,
}

impl Positions {
    /// For a sum below twice the table's bits.
    #[inline(always)]
    fn add<L: Lanes>(self, lanes: L, a: L::Vector, b: L::Vector) -> L::Vector {
        map_lanes(lanes, lanes.add(a, b), |sum| sum.min(sum.wrapping_sub(self.bits)))
    }
}

/// A position is g(i) and the stride g(i+1) - g(i), so that a step needs no division. The stride is
/// h2, and under the enhanced scheme h2 + 2i + 1.
impl Walk for Positions {
    type Position<L: Lanes> = (L::Vector, L::Vector);

    #[inline(always)]
    fn steps(self) -> u32 {
        self.probes
    }

    #[inline(always)]
    fn start<L: Lanes>(self, lanes: L, h1: L::Vector, h2: L::Vector) -> Self::Position<L> {
        let growth = lanes.splat((self.scheme == Scheme::Enhanced).into());
        let stride = self.add(lanes, map_lanes(lanes, h2, |half| half % self.bits), growth);
        (map_lanes(lanes, h1, |half| half % self.bits), stride)
    }

    #[inline(always)]
    fn entries<L: Lanes>(self, lanes: L, (bits, _): &Self::Position<L>) -> Entries {
        entries_at(lanes, *bits)
    }

    #[inline(always)]
    fn advance<L: Lanes>(self, lanes: L, (bits, stride): &mut Self::Position<L>, _: u32) {
        *bits = self.add(lanes, *bits, *stride);
        if self.scheme == Scheme::Enhanced {
            *stride = self.add(lanes, *stride, lanes.splat(2));
        }
    }
}

/// The walk that hashes a key anew at each step. It is given [`indices`] in the place of digests.
#[derive(Clone, Copy)]
struct Rehashed<'a> {
    positions: Positions,
    keys: &'a [&'a [u8]],
    hash: &'a Hash,
}

fn indices(keys: &[&[u8]]) -> impl Keys {
    keys_from_fn(keys.len(), |index| Some(Digest::new(Kind::Text, index as u128)))
}

impl Walk for Rehashed<'_> {
    /// The indices of the keys, and the step.
    type Position<L: Lanes> = (L::Vector, u32);

    #[inline(always)]
    fn steps(self) -> u32 {
        self.positions.probes
    }

    #[inline(always)]
    fn start<L: Lanes>(self, _: L, indices: L::Vector, _: L::Vector) -> Self::Position<L> {
        (indices, 0)
    }

    #[inline(always)]
    fn entries<L: Lanes>(self, lanes: L, &(indices, step): &Self::Position<L>) -> Entries {
        // xxh3 XORs its seed into a short key, so near seeds would confuse near keys.
        let seed = mix(step.into());
        let bit = |index| self.hash.halves(self.keys[index as usize], seed).0 % self.positions.bits;
        entries_at(lanes, map_lanes(lanes, indices, bit))
    }

    #[inline(always)]
    fn advance<L: Lanes>(self, _: L, position: &mut Self::Position<L>, step: u32) {
        position.1 = step;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::lab::filters::engine::Bits;

    #[test]
    fn incremental_positions_are_those_of_the_formulas() {
        for (scheme, squares) in [(Scheme::Double, 0), (Scheme::Enhanced, 1)] {
            for (bits, probes) in [(2, 2), (13, 13), (1_000, 30), (4_099, 7)] {
                for key in (0..50u8).map(|byte| [byte]) {
                    let mut filter = ClassicFilter::new(bits, probes, scheme, Hash::Xxh3).unwrap();
                    filter.insert(&key);
                    let table = filter.table().unwrap();
                    let set =
                        (0..bits).filter(|&bit| OneBit.holds(&table[bit as usize / 512], bit));
                    let (h1, h2) = Hash::Xxh3.halves(&key, 0);
                    let g = |i| u128::from(h1) + i * u128::from(h2) + squares * i * i;
                    let formula = (0..probes.into()).map(|i| (g(i) % u128::from(bits)) as u64);
                    assert_eq!(BTreeSet::from_iter(set), BTreeSet::from_iter(formula));
                }
            }
        }
    }
}
