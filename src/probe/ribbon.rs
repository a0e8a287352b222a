//! Asking a compact filter. Each plane is a step of the pipeline, so an absent key costs two blocks.

use super::pipeline::Places;
use super::prober::Asks;
use super::query::{self, Lookup};
use crate::block::{Block, StoredBlock, WORDS};
use crate::hash::{KeyHasher, Seen};
use crate::key::{Digest, Keys};
use crate::layout::{BAND_SLOTS, Equation, Plane, Ribbon, Walk};
use crate::simd::{Kernel, Lanes, prefetch};

/// The lowest bit of each byte.
const BYTE_ONES: u64 = u64::MAX / 0xFF;

/// The table of a compact filter.
#[derive(Clone, Copy)]
pub(crate) struct Solution<'a> {
    hasher: &'a KeyHasher,
    ribbon: Ribbon,
    table: &'a [u8],
}

impl<'a> Solution<'a> {
    #[inline(always)]
    pub(crate) fn new(hasher: &'a KeyHasher, ribbon: Ribbon, blocks: &'a [StoredBlock]) -> Self {
        assert_eq!(blocks.len() as u64, ribbon.blocks());
        Self { hasher, ribbon, table: blocks.as_flattened() }
    }

    /// The slots that `coefficients` pick in the run at `word`. A narrow run has the words of others
    /// after its own.
    #[inline(always)]
    #[allow(unsafe_code)]
    fn pick<L: Lanes>(&self, lanes: L, word: u64, coefficients: u64) -> L::Vector {
        let run = 8 * word as usize..8 * (word as usize + WORDS);
        debug_assert!(run.end <= self.table.len());
        // SAFETY: `word` is the start of a run of an equation, and `Ribbon` keeps those within the
        // stripes whatever the offsets are. A block of offsets follows, and `new` checked the length.
        let run = unsafe { self.table.get_unchecked(run) };
        lanes.and(bytemuck::pod_read_unaligned(run), lanes.splat(coefficients))
    }
}

impl Asks for Solution<'_> {
    #[inline(always)]
    fn hasher(&self) -> &KeyHasher {
        self.hasher
    }

    #[inline]
    fn holds_digest(&self, digest: Digest) -> bool {
        self.hasher.backend.run(HoldsOne(self, digest.low, digest.high))
    }

    #[inline(always)]
    fn hold_batch(&self, keys: impl Keys, found: &mut [bool]) -> Seen {
        let source = self.hasher.source::<_, false>(keys, true);
        query::contains(self.hasher.backend, *self, *self, source, found)
    }
}

/// One plane of the equations of eight keys.
#[derive(Clone, Copy)]
pub(crate) struct Runs {
    words: [[u64; WORDS]; 2],
    coefficients: [[u64; WORDS]; 2],
    /// Each fingerprint, from the first bit of the plane.
    expected: [u64; WORDS],
    width: u32,
}

impl Places for Runs {
    #[inline(always)]
    fn prefetch(&self, table: *const Block) {
        let words = table.cast::<u64>();
        for &word in self.words.as_flattened() {
            prefetch(words.wrapping_add(word as usize));
        }
        if self.width < WORDS as u32 {
            for &word in &self.words[1] {
                prefetch(words.wrapping_add(word as usize + WORDS - 1));
            }
        }
    }
}

impl Walk<Runs> for Solution<'_> {
    type Position<L: Lanes> = (Equation<L::Vector>, Plane);

    #[inline(always)]
    fn start<L: Lanes>(self, lanes: L, low: L::Vector, high: L::Vector) -> Self::Position<L> {
        (self.ribbon.equations(lanes, self.table, low, high), Plane::new(self.ribbon.bits, 0))
    }

    #[inline(always)]
    fn entries<L: Lanes>(self, lanes: L, &(equations, plane): &Self::Position<L>) -> Runs {
        let (Equation { slot, coefficients, fingerprint }, top) =
            (equations, lanes.splat(BAND_SLOTS - 1));
        let shift = lanes.and(slot, top);
        Runs {
            words: [
                lanes.store(plane.runs_at(lanes, slot)),
                lanes.store(plane.runs_at(lanes, lanes.add(slot, top))),
            ],
            coefficients: [
                lanes.store(lanes.shl_each(coefficients, shift)),
                lanes.store(lanes.shr_each(lanes.shr(coefficients, 1), lanes.xor(shift, top))),
            ],
            expected: lanes.store(lanes.shr(fingerprint, plane.first_bit)),
            width: plane.width,
        }
    }

    #[inline(always)]
    fn steps(self) -> u32 {
        Plane::count(self.ribbon.bits)
    }

    #[inline(always)]
    fn advance<L: Lanes>(self, _: L, position: &mut Self::Position<L>, step: u32) {
        position.1 = Plane::new(self.ribbon.bits, step);
    }
}

impl Lookup<Runs> for Solution<'_> {
    #[inline(always)]
    fn blocks(&self) -> *const [Block] {
        std::ptr::slice_from_raw_parts(self.table.as_ptr().cast(), self.ribbon.blocks() as usize)
    }

    #[inline(always)]
    fn passes(&self, lanes: impl Lanes, runs: &Runs) -> u8 {
        let (Runs { words: [first, second], coefficients: [ours, theirs], .. }, mut picked) =
            (runs, [lanes.splat(0); WORDS]);
        for lane in 0..WORDS {
            picked[lane] = lanes.xor(
                self.pick(lanes, first[lane], ours[lane]),
                self.pick(lanes, second[lane], theirs[lane]),
            );
        }
        let lane_numbers = lanes.load([0, 1, 2, 3, 4, 5, 6, 7]);
        let bits = lanes
            .shl_each(lanes.and(parities(lanes, picked), lanes.splat(BYTE_ONES)), lane_numbers);
        // Byte k is what the table gives for key k.
        let bytes = lanes.store(bits).into_iter().fold(0, |all, lane| all | lane);
        let given = lanes.shr_each(lanes.splat(bytes), lanes.shl(lane_numbers, 3));
        lanes.below(lanes.shl(lanes.xor(given, lanes.load(runs.expected)), 64 - runs.width), 1)
    }
}

/// In each lane, the lowest bit of byte k is the parity of that lane of vector k. Each fold halves
/// the width of the words, and so lets two vectors share one.
#[inline(always)]
fn parities<L: Lanes>(lanes: L, [a, b, c, d, e, f, g, h]: [L::Vector; WORDS]) -> L::Vector {
    let (ae, bf) = (fold::<32, L>(lanes, a, e), fold::<32, L>(lanes, b, f));
    let (cg, dh) = (fold::<32, L>(lanes, c, g), fold::<32, L>(lanes, d, h));
    let bytes = fold::<8, L>(lanes, fold::<16, L>(lanes, ae, cg), fold::<16, L>(lanes, bf, dh));
    let nibbles = lanes.xor(bytes, lanes.shr(bytes, 4));
    let pairs = lanes.xor(nibbles, lanes.shr(nibbles, 2));
    lanes.xor(pairs, lanes.shr(pairs, 1))
}

/// In each field of twice `HALF` bits, the XOR of its halves: that of `a` below, and of `b` above.
#[inline(always)]
fn fold<const HALF: u32, L: Lanes>(lanes: L, a: L::Vector, b: L::Vector) -> L::Vector {
    let low_halves = u64::MAX / ((1 << HALF) + 1);
    let low = lanes.and(lanes.xor(a, lanes.shr(a, HALF)), lanes.splat(low_halves));
    lanes.or(low, lanes.and(lanes.xor(b, lanes.shl(b, HALF)), lanes.splat(!low_halves)))
}

/// Asks for one digest, a plane at a time.
struct HoldsOne<'a>(&'a Solution<'a>, u64, u64);

impl Kernel for HoldsOne<'_> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        let Self(solution @ &Solution { ribbon, table, .. }, low, high) = self;
        let equation = ribbon.equation(table, low, high);
        for plane in Plane::all(ribbon.bits) {
            let [(first, ours), (second, theirs)] = plane.runs_of(equation);
            let picked =
                lanes.xor(solution.pick(lanes, first, ours), solution.pick(lanes, second, theirs));
            let zeros = lanes.below(lanes.parity(picked), 1);
            if (!zeros ^ (equation.fingerprint >> plane.first_bit) as u8).trailing_zeros()
                < plane.width
            {
                return false;
            }
        }
        true
    }
}
