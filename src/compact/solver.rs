//! Solving the equations of one shard, in the cache.

use crate::block::{Block, WORDS};
use crate::error::{Error, Result};
use crate::layout::{BAND_SLOTS, Equation, Plane, STRIPE_SLOTS};
use crate::simd::{Backend, Kernel, Lanes};

/// The mean keys of a shard. More need more spare slots each, and fewer more offsets.
pub(super) const SHARD_KEYS: u64 = 2048;

/// By the last, a shard has over half as many slots again as keys.
const ATTEMPTS: u64 = 48;

/// So that the slots of the last attempt fit in 31 bits.
const MOST_KEYS: u64 = 1 << 30;

/// The low and the high half of a digest.
pub(super) type Halves = [u64; 2];

/// The slots of a shard at an attempt to solve it, counted from 0.
pub(super) fn slots_for(keys: u64, bits: u32, attempt: u64) -> u64 {
    // In 1,024ths of the keys. Short fingerprints leave less room beside the offsets, and pay for
    // it in attempts. A shard that is far too large fails in more places.
    let first =
        33 - 22 / u64::from(bits) + 10 * u64::from((keys / (2 * SHARD_KEYS) * 2 + 1).ilog2());
    let spare = first + attempt + attempt * attempt / 4;
    (keys + keys * spare / 1024 + 1 + attempt).max(BAND_SLOTS)
}

/// Neighbouring shards that have been solved. They start with a stripe, and once whole, end with one.
#[derive(Default)]
pub(super) struct Solved {
    pub(super) stripes: Vec<Block>,
    /// The slots of each shard.
    pub(super) sizes: Vec<u32>,
    slots: u64,
    pub(super) keys: u64,
}

/// The scratch of one worker.
pub(super) struct Solver {
    backend: Backend,
    bits: u32,
    /// The equations that have yet to find a slot.
    pending: Vec<Equation>,
    /// For each slot, the coefficients and the fingerprint of the equation that starts there, or zeros.
    pivots: Vec<[u64; 2]>,
    distinct: foldhash::HashSet<u128>,
}

impl Solver {
    pub(super) fn new(backend: Backend, bits: u32) -> Self {
        Self {
            backend,
            bits,
            pending: Vec::new(),
            pivots: Vec::new(),
            distinct: Default::default(),
        }
    }

    /// Adds the shard of some `digests`. The last takes up what is left of its stripe.
    pub(super) fn solve(
        &mut self,
        digests: &mut Vec<Halves>,
        is_last: bool,
        solved: &mut Solved,
    ) -> Result<()> {
        // Equal digests give dependent equations, so only a shard that fails can have any.
        let (count, mut tried) = (digests.len(), 0);
        if self.attempt(digests, 0, is_last, solved, &mut tried) {
            return Ok(());
        }
        self.drop_repeats(digests);
        let first = if digests.len() < count { 0 } else { 1 };
        tried *= first;
        let mut attempts =
            (first..ATTEMPTS).map(|it| self.attempt(digests, it, is_last, solved, &mut tried));
        attempts.find(|&succeeds| succeeds).map(drop).ok_or_else(unsolvable)
    }

    #[inline(never)]
    pub(super) fn drop_repeats(&mut self, digests: &mut Vec<Halves>) {
        self.distinct.clear();
        digests.retain(|&digest| self.distinct.insert(bytemuck::cast(digest)));
    }

    /// Raises `slots` above those of the attempt before, and returns whether the shard could then be solved.
    fn attempt(
        &mut self,
        digests: &[Halves],
        attempt: u64,
        is_last: bool,
        solved: &mut Solved,
        slots: &mut u64,
    ) -> bool {
        let (keys, first_slot) = (digests.len() as u64, solved.slots);
        let end = first_slot + slots_for(keys, self.bits, attempt).max(*slots + 1);
        let end = end.next_multiple_of(if is_last { STRIPE_SLOTS } else { 1 });
        *slots = end - first_slot;
        if keys > MOST_KEYS || !self.backend.run(Eliminate { solver: self, digests, slots: *slots })
        {
            return false;
        }
        let blocks = end.div_ceil(STRIPE_SLOTS) * u64::from(self.bits);
        solved.stripes.resize(blocks as usize, Block::default());
        let words = bytemuck::cast_slice_mut(&mut solved.stripes);
        self.backend.run(Substitute { solver: self, first_slot, words });
        solved.sizes.push(*slots as u32);
        (solved.slots, solved.keys) = (end, solved.keys + keys);
        true
    }
}

pub(super) fn unsolvable() -> Error {
    Error::InvalidParameter(
        "no compact filter holds these keys, whose digests are too much alike; choose another seed, or siphash for keys that an adversary chooses".into(),
    )
}

/// Gaussian elimination. It succeeds if the equations are independent, which their order does not
/// change, and neither does it change which slots get a pivot.
struct Eliminate<'a> {
    solver: &'a mut Solver,
    digests: &'a [Halves],
    slots: u64,
}

impl Kernel for Eliminate<'_> {
    type Output = bool;

    /// The plain way takes one equation, and XORs it with the pivot at its first slot until it finds
    /// an empty one. Here each pass takes one such step for every equation, so that the steps
    /// overlap. An equation always takes the slot and the sum goes on, so that none of them branches.
    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        let Self { solver: Solver { pending, pivots, .. }, digests, slots } = self;
        pivots.clear();
        pivots.resize(slots as usize, [0; 2]);
        pending.resize(digests.len().next_multiple_of(WORDS), Equation::default());
        for (equations, digests) in
            pending.as_chunks_mut::<WORDS>().0.iter_mut().zip(digests.chunks(WORDS))
        {
            let (mut low, mut high) = ([0; WORDS], [0; WORDS]);
            match digests.first_chunk::<WORDS>() {
                Some(all) => (0..WORDS).for_each(|lane| [low[lane], high[lane]] = all[lane]),
                None => (0..digests.len()).for_each(|lane| [low[lane], high[lane]] = digests[lane]),
            }
            let Equation { slot, coefficients, fingerprint } =
                Equation::in_shards(lanes, lanes.splat(slots), lanes.load(low), lanes.load(high));
            let [slot, coefficients, fingerprint] =
                [slot, coefficients, fingerprint].map(|it| lanes.store(it));
            for (lane, equation) in equations.iter_mut().enumerate() {
                *equation = Equation {
                    slot: slot[lane],
                    coefficients: coefficients[lane],
                    fingerprint: fingerprint[lane],
                };
            }
        }
        // No more independent equations than a band has slots can step past any one place.
        let (mut pending, pivots, mut steps_left) =
            (&mut pending[..digests.len()], &mut pivots[..], (BAND_SLOTS + 1) * slots);
        while !pending.is_empty() {
            let Some(left) = steps_left.checked_sub(pending.len() as u64) else { return false };
            let mut kept = 0;
            for index in 0..pending.len() {
                let Equation { slot, coefficients, fingerprint } = pending[index];
                let before =
                    std::mem::replace(&mut pivots[slot as usize], [coefficients, fingerprint]);
                let sum = coefficients ^ before[0];
                if sum == 0 {
                    return false;
                }
                let zeros = sum.trailing_zeros();
                pending[kept] = Equation {
                    slot: slot + u64::from(zeros),
                    coefficients: sum >> zeros,
                    fingerprint: fingerprint ^ before[1],
                };
                kept += (before[0] & 1) as usize;
            }
            (pending, steps_left) = (&mut pending[..kept], left);
        }
        true
    }
}

/// Back substitution, from the last slot to the first. A slot with no pivot is zero.
struct Substitute<'a> {
    solver: &'a Solver,
    first_slot: u64,
    words: &'a mut [u64],
}

impl Kernel for Substitute<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        /// Each slot waits for the one after it, and this many planes fill the wait.
        const PLANES: usize = 3;
        let Self { solver: &Solver { bits, ref pivots, .. }, first_slot, words } = self;
        let (columns, one) = (lanes.load([0, 1, 2, 3, 4, 5, 6, 7]), lanes.splat(1));
        for first_plane in (0..Plane::count(bits)).step_by(PLANES) {
            // For each bit of the fingerprints, the 64 slots from the one that was solved last.
            let (mut bands, mut end) = ([lanes.splat(0); PLANES], first_slot + pivots.len() as u64);
            while end > first_slot {
                let start = ((end - 1) / BAND_SLOTS * BAND_SLOTS).max(first_slot);
                for &[coefficients, fingerprint] in
                    pivots[(start - first_slot) as usize..(end - first_slot) as usize].iter().rev()
                {
                    let others = lanes.splat(coefficients >> 1);
                    let mut wanted = lanes.shr_each(
                        lanes.splat(fingerprint >> (first_plane * WORDS as u32)),
                        columns,
                    );
                    for band in &mut bands {
                        let before = lanes.or(lanes.shl(*band, 1), lanes.and(wanted, one));
                        *band = lanes.xor(before, lanes.parity(lanes.and(*band, others)));
                        wanted = lanes.shr(wanted, WORDS as u32);
                    }
                }
                for (plane, band) in Plane::all(bits).skip(first_plane as usize).zip(bands) {
                    let run = &mut words[plane.run_of(start) as usize..][..plane.width as usize];
                    for (word, column) in run.iter_mut().zip(lanes.store(band)) {
                        *word |= column << (start % BAND_SLOTS);
                    }
                }
                end = start;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_that_share_their_first_slot_are_refused() {
        let mut digests =
            (0..3_000u64).map(|it| [0, it.wrapping_mul(0x9E37_79B9_7F4A_7C15)]).collect();
        let mut solver = Solver::new(crate::Hashing::default().hasher().unwrap().backend, 20);
        let error = solver.solve(&mut digests, true, &mut Solved::default()).unwrap_err();
        assert!(error.to_string().contains("another seed"));
    }
}
