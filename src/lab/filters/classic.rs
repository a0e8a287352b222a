//! The textbook filter: k bits anywhere in a table of m.

use std::fmt;

use super::pipeline::{Cursor, Geometry, Pipelined, has_bit, set_bit};
use super::{Filter, Specimen};
use crate::block::Block;
use crate::error::{Error, Result};
use crate::lab::hashes::mix;
use crate::lab::{Hash, model};
use crate::simd::Lanes;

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
pub struct ClassicFilter {
    positions: Positions,
    filter: Pipelined<Positions>,
}

impl ClassicFilter {
    /// An empty filter of exactly `bits` bits, of which each key sets `probes`.
    pub fn new(bits: u64, probes: u32, scheme: Scheme, hash: Hash) -> Result<Self> {
        if probes == 0 || bits < u64::from(probes).max(2) {
            return Err(Error::InvalidParameter(format!(
                "a classic filter needs at least 2 bits, and from 1 probe to one per bit, \
                 not {bits} bits and {probes} probes"
            )));
        }
        let positions = Positions { scheme, probes };
        Ok(Self { positions, filter: Pipelined::new(positions, bits, hash)? })
    }

    /// The rate with n distinct `keys` by the classic formula, (1 - e^(-kn/m))^k.
    pub fn expected_rate(&self, keys: u64) -> f64 {
        model::classic(self.bits() as f64 / keys as f64, self.positions.probes)
    }
}

impl Filter for ClassicFilter {
    fn insert_batch(&mut self, keys: &[&[u8]]) {
        self.filter.insert_batch(keys);
    }

    fn contains_batch(&self, keys: &[&[u8]], found: &mut [bool]) {
        self.filter.contains_batch(keys, found);
    }

    fn bits(&self) -> u64 {
        self.filter.bits()
    }
}

impl Specimen for ClassicFilter {
    fn table(&mut self) -> &mut [Block] {
        self.filter.table()
    }
}

impl fmt::Debug for ClassicFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClassicFilter")
            .field("bits", &self.bits())
            .field("probes", &self.positions.probes)
            .field("scheme", &self.positions.scheme)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
struct Positions {
    scheme: Scheme,
    probes: u32,
}

/// The cursor carries the stride g(i+1) - g(i), so that a step needs no division. It is h2, and
/// under the enhanced scheme h2 + 2i + 1.
impl Geometry for Positions {
    #[inline(always)]
    fn steps(self) -> u32 {
        self.probes
    }

    #[inline(always)]
    fn start(self, (h1, h2): (u64, u64), bits: u64) -> Cursor {
        let stride = match self.scheme {
            Scheme::Independent => 0,
            Scheme::Double => h2 % bits,
            Scheme::Enhanced => add_modulo(h2 % bits, 1, bits),
        };
        Cursor { bit: h1 % bits, rest: [stride, 0] }
    }

    #[inline(always)]
    fn advance(self, cursor: Cursor, step: u32, bits: u64, rehash: impl Fn(u64) -> u64) -> Cursor {
        let [stride, _] = cursor.rest;
        let bit = add_modulo(cursor.bit, stride, bits);
        match self.scheme {
            // xxh3 XORs its seed into a short key, so near seeds would confuse near keys.
            Scheme::Independent => Cursor { bit: rehash(mix(step.into())) % bits, ..cursor },
            Scheme::Double => Cursor { bit, ..cursor },
            Scheme::Enhanced => Cursor { bit, rest: [add_modulo(stride, 2, bits), 0] },
        }
    }

    #[inline(always)]
    fn set(self, _: impl Lanes, line: &mut Block, cursor: Cursor) {
        set_bit(line, cursor.bit);
    }

    #[inline(always)]
    fn holds(self, _: impl Lanes, line: &Block, cursor: Cursor) -> bool {
        has_bit(line, cursor.bit)
    }
}

/// For a sum below twice the modulus.
#[inline(always)]
fn add_modulo(a: u64, b: u64, modulus: u64) -> u64 {
    (a + b).min((a + b).wrapping_sub(modulus))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn incremental_positions_are_those_of_the_formulas() {
        for (scheme, squares) in [(Scheme::Double, 0), (Scheme::Enhanced, 1)] {
            for (bits, probes) in [(2, 2), (13, 13), (1_000, 30), (4_099, 7)] {
                for key in (0..50u8).map(|byte| [byte]) {
                    let mut filter = ClassicFilter::new(bits, probes, scheme, Hash::Xxh3).unwrap();
                    filter.insert(&key);
                    let table = filter.table();
                    let set = (0..bits).filter(|&bit| has_bit(&table[bit as usize / 512], bit));
                    let (h1, h2) = Hash::Xxh3.halves(&key, 0);
                    let g = |i| u128::from(h1) + i * u128::from(h2) + squares * i * i;
                    let formula = (0..probes.into()).map(|i| (g(i) % u128::from(bits)) as u64);
                    assert_eq!(BTreeSet::from_iter(set), BTreeSet::from_iter(formula));
                }
            }
        }
    }
}
