//! Growth: a chain of filters, each opened when the last is full, under one budget of rate.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::filter::BloomFilter;
use crate::hash::{Digests, Hashing, KeyHasher};
use crate::key::{Digest, Keys, Parts, window};
use crate::layout::{Header, Plan};
use crate::machine::check_available_memory;

/// Keys are judged in runs whose digests stay in L2 while each stage sees them.
pub(super) const RUN_KEYS: usize = 4096;

/// The capacity of a first stage when no count is known.
const FIRST_CAPACITY: u64 = 4096;

/// Every stage costs each new key a probe, so small chains grow by this factor...
const FAST_GROWTH: u64 = 16;

/// ...until a stage has this capacity (about 13 MB). From then on the capacity only doubles, which
/// keeps memory within about twice what the keys need.
const FAST_GROWTH_UNTIL: u64 = 2 << 20;

/// A stage takes this part of the rate that is left, so the sum never reaches the budget.
const STAGE_SHARE: f64 = 1.0 / 8.0;

/// The part for a first stage whose count was given, since it will likely stay alone.
const EXPECTED_STAGE_SHARE: f64 = 7.0 / 8.0;

/// A stage smaller than this is not worth its probe when memory runs out.
const MIN_CAPACITY: u64 = 256;

/// Holds [`MIN_CAPACITY`] keys at any rate, so a limit on one stage never goes below it.
const MIN_STAGE_BYTES: u64 = 4096;

/// Bounds what a saved state can ask for. Stages that double reach the largest filter within 32.
pub(super) const MAX_STAGES: usize = 64;

/// The memory that growth may take.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    /// For all new stages together.
    pub(super) spare_bytes: u64,
    /// For any one of them.
    pub(super) stage_bytes: u64,
    /// Whether a stage must also fit in the memory that seems to be free.
    pub(super) asks_system: bool,
}

impl Allowance {
    pub(super) const UNLIMITED: Self =
        Self { spare_bytes: u64::MAX, stage_bytes: u64::MAX, asks_system: false };
}

#[derive(Clone, Debug)]
pub(super) struct Stage {
    /// Shared with screens once it no longer changes.
    pub(super) filter: Arc<BloomFilter>,
    pub(super) count: u64,
}

impl Stage {
    fn room(&self) -> u64 {
        self.filter.header.capacity.saturating_sub(self.count)
    }

    /// The rate that the model gives for its count, which spares a pass over the bits.
    fn rate(&self) -> f64 {
        self.filter.header.expected_rate(self.count)
    }
}

/// The filters of stages that take no more keys.
pub(super) type Closed = Vec<Arc<BloomFilter>>;

/// The keys of a batch that no filter has claimed yet, in their order.
#[derive(Debug, Default)]
pub(super) struct Pending {
    pub(super) digests: Digests,
    /// The filters that are known not to hold them.
    pub(super) asked: Closed,
    answers: Vec<bool>,
}

impl Pending {
    pub(super) fn mark(&self, answers: &mut [bool], answer: bool) {
        self.digests.positions().iter().for_each(|&position| answers[position as usize] = answer);
    }

    pub(super) fn len(&self) -> usize {
        self.digests.len()
    }

    /// Drops the keys that `filter` holds.
    pub(super) fn drop_known(&mut self, filter: &Arc<BloomFilter>) {
        if self.len() == 0 || self.asked.iter().any(|asked| Arc::ptr_eq(asked, filter)) {
            return;
        }
        self.answers.resize(self.len(), false);
        filter.contains_batch(self.digests.first(self.len()), &mut self.answers);
        if self.answers.contains(&true) {
            self.digests.remove(filter.hasher().backend, &self.answers);
        }
    }

    /// Inserts as many keys as `stage` has room for, and marks the new ones in `new`.
    fn insert_into(&mut self, stage: &mut Stage, new: &mut [bool]) {
        let taken = stage.room().min(self.len() as u64) as usize;
        self.answers.resize(taken, false);
        if taken == 0 {
            return;
        }
        Arc::make_mut(&mut stage.filter)
            .insert_new_batch(self.digests.first(taken), &mut self.answers);
        for (&position, &is_new) in self.digests.positions().iter().zip(&self.answers) {
            new[position as usize] = is_new;
        }
        stage.count += self.answers.iter().filter(|&&is_new| is_new).count() as u64;
        self.digests.remove_first(taken);
    }
}

/// Writes to `found` whether each key has parts that it `accepts`, and is one that `drop_known` drops.
pub(super) fn find_known(
    hasher: &KeyHasher,
    keys: impl Keys,
    found: &mut [bool],
    accepts: impl Fn(Parts) -> bool,
    drop_known: impl Fn(&mut Pending),
) {
    found.fill(false);
    let mut pending = Pending::default();
    for (start, found) in (0..).step_by(RUN_KEYS).zip(found.chunks_mut(RUN_KEYS)) {
        pending.digests.refill::<false>(
            hasher,
            window(&keys, start..start + found.len()),
            &accepts,
        );
        pending.mark(found, true);
        drop_known(&mut pending);
        pending.mark(found, false);
    }
}

/// A filter that grows. Only its last stage takes keys.
#[derive(Clone, Debug)]
pub(super) struct Stages {
    hashing: Hashing,
    /// The bound on the sum of the stages' rates.
    budget: f64,
    expected: Option<u64>,
    pub(super) stages: Vec<Stage>,
}

impl Stages {
    pub(super) fn new(hashing: Hashing, budget: f64, expected: Option<u64>) -> Self {
        Self { hashing, budget, expected, stages: Vec::new() }
    }

    pub(super) fn count(&self) -> u64 {
        self.stages.iter().fold(0, |count, stage| count.saturating_add(stage.count))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.stages.iter().map(|stage| stage.filter.header.spec.bytes()).sum()
    }

    pub(super) fn rate(&self) -> f64 {
        self.stages.iter().fold(0.0, |rate, stage| rate + stage.rate())
    }

    pub(super) fn contains(&self, digest: Digest) -> bool {
        self.stages.iter().rev().any(|stage| stage.filter.contains(digest))
    }

    /// Drops the pending keys that any stage holds.
    pub(super) fn drop_known(&self, pending: &mut Pending) {
        drop_known(&self.stages, pending);
    }

    /// Learns the pending keys in order, and marks the new ones in `new`. Fails if it would have
    /// to grow past its allowance; the unknown keys that it could not learn stay pending.
    pub(super) fn learn(
        &mut self,
        pending: &mut Pending,
        new: &mut [bool],
        Allowance { mut spare_bytes, stage_bytes, asks_system }: Allowance,
    ) -> Result<()> {
        drop_known(self.stages.split_last().map_or(&[], |(_, full)| full), pending);
        loop {
            if let Some(open) = self.stages.last_mut() {
                pending.insert_into(open, new);
                // Repeats need no room, so they must not open a stage or hold back other keys.
                drop_known(std::slice::from_ref(open), pending);
            }
            if pending.len() == 0 {
                return Ok(());
            }
            if self.stages.last().is_none_or(|open| open.room() == 0) {
                spare_bytes -=
                    self.grow(spare_bytes.min(stage_bytes.max(MIN_STAGE_BYTES)), asks_system)?;
            }
        }
    }

    pub(super) fn unspent_rate(&self) -> f64 {
        self.budget - self.stages.iter().map(|stage| stage.filter.header.rate).sum::<f64>()
    }

    /// The size of the next stage if memory for `most_keys` were at hand.
    fn next_plan(&self, most_keys: u64) -> Result<Plan> {
        let (capacity, share) = match (self.count(), self.expected) {
            // A little over, or one key too many would double the memory.
            (0, Some(expected)) => {
                (expected.saturating_add(expected / 128).max(1), EXPECTED_STAGE_SHARE)
            }
            (held, _) => (
                held.saturating_mul(FAST_GROWTH).clamp(FIRST_CAPACITY, FAST_GROWTH_UNTIL).max(held),
                STAGE_SHARE,
            ),
        };
        Plan::for_any_rate(capacity.min(most_keys), self.unspent_rate() * share)
    }

    /// Opens a stage, a smaller one if need be, and returns its size.
    fn grow(&mut self, spare_bytes: u64, asks_system: bool) -> Result<u64> {
        let refused = |needed| Err(Error::OutOfMemory { needed, available: Some(spare_bytes) });
        // At the limit this is asked again for every batch, so it must be quick.
        if spare_bytes < MIN_STAGE_BYTES || self.stages.len() >= MAX_STAGES {
            return refused(MIN_STAGE_BYTES);
        }
        // A key takes more than a bit, and an absurd count would have no plan to shrink.
        let mut plan = self.next_plan(spare_bytes.saturating_mul(8).max(MIN_CAPACITY))?;
        while plan.bytes() > spare_bytes {
            let fitting =
                (plan.capacity as f64 * spare_bytes as f64 / plan.bytes() as f64 * 0.99) as u64;
            if fitting < MIN_CAPACITY {
                return refused(plan.bytes());
            }
            plan = Plan::for_any_rate(fitting, plan.rate)?;
        }
        if asks_system {
            check_available_memory(plan.bytes())?;
        }
        let filter = BloomFilter::like(&Header::new(self.hashing, &plan))?;
        self.stages.push(Stage { filter: filter.into(), count: 0 });
        Ok(plan.bytes())
    }
}

/// Newest first: it is the largest, and repeats tend to be recent.
fn drop_known(stages: &[Stage], pending: &mut Pending) {
    stages.iter().rev().for_each(|stage| pending.drop_known(&stage.filter));
}
