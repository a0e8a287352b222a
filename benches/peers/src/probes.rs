//! Times inserts and queries of fresh keys, on filled filters that cases share.

use std::hint::black_box;
use std::rc::Rc;

use anyhow::{Result, ensure};
use bloomline::{BloomFilter, HashAlgorithm};

use crate::case::{Case, Operation, Work};
use crate::keys::{scramble, with_batch};
use crate::measure::{Sampler, contenders, nanoseconds_per_key, timed};
use crate::tables::{Call, Engine, FilledFilters, Shape, Table};

/// Reading this much pushes a filter's blocks out of the last-level cache.
const EVICTION_BYTES: usize = 96 << 20;

/// Smaller filters may stay in the cache, as they would in use.
const EVICT_FROM_KEYS: usize = 50_000_000;

/// Added to the number of a key, it gives one that is never inserted.
const NEVER_INSERTED: u64 = 1 << 63;

struct Fixture {
    engine: Engine,
    shape: Shape,
    table: Box<dyn Table>,
    keys: usize,
}

/// What is slow to make, and so outlives a case.
pub struct Fixtures {
    fixtures: Vec<Fixture>,
    filled: FilledFilters,
    eviction: Vec<u64>,
    round: u64,
}

impl Fixtures {
    pub fn new() -> Self {
        let eviction = vec![1; EVICTION_BYTES / size_of::<u64>()];
        Self { fixtures: Vec::new(), filled: FilledFilters::default(), eviction, round: 0 }
    }

    pub fn keep_only_for(&mut self, cases: &[Case]) {
        self.filled.retain(|shape| cases.iter().any(|case| case.work.shape() == shape));
        self.fixtures.retain(|fixture| {
            let users = cases.iter().filter(|case| case.work.shape() == fixture.shape);
            users.flat_map(contenders).any(|user| user.engine() == Some(fixture.engine))
        });
    }

    /// Moves on to keys that no filter has seen.
    pub fn next_round(&mut self) {
        self.round += 1;
    }

    pub fn filled(&mut self, shape: Shape) -> Result<Rc<BloomFilter>> {
        self.filled.get(shape, HashAlgorithm::Xxh3)
    }

    /// The engine's table, with room for `keys` more, and a function that takes it out of the cache.
    fn table(&mut self, engine: Engine, work: &Work) -> Result<(&mut dyn Table, impl Fn())> {
        let shape = work.shape();
        let known = self.fixtures.iter().position(|f| f.engine == engine && f.shape == shape);
        let index = known.unwrap_or(self.fixtures.len());
        if known.is_none() {
            let table = engine.table(shape, &mut self.filled)?;
            self.fixtures.push(Fixture { engine, shape, table, keys: shape.prefilled });
        }
        let fixture = &mut self.fixtures[index];
        if fixture.keys + work.keys() > shape.capacity {
            fixture.table.restore()?;
            fixture.keys = shape.prefilled;
        }
        fixture.keys += work.keys();
        let eviction = if shape.capacity >= EVICT_FROM_KEYS { &self.eviction[..] } else { &[] };
        let evict = move || {
            black_box(black_box(eviction).iter().step_by(8).sum::<u64>());
        };
        Ok((&mut *fixture.table, evict))
    }
}

pub struct ProbeSampler {
    work: Work,
    engine: Engine,
    call: Call,
    /// Contenders get the same keys, unless they share a table: then each has its own stream.
    stream: u64,
    absent: usize,
    false_positives: usize,
}

impl ProbeSampler {
    pub fn new(work: Work, engine: Engine, call: Call, stream: u64) -> Self {
        Self { work, engine, call, stream, absent: 0, false_positives: 0 }
    }
}

impl Sampler for ProbeSampler {
    fn sample(&mut self, fixtures: &mut Fixtures, round: u64) -> Result<f64> {
        let (work, call) = (self.work, self.call);
        let first = fixtures.round << 36 | self.stream << 32;
        let members = (0..work.keys()).map(|index| first + (index % work.distinct) as u64);
        let (table, evict) = fixtures.table(self.engine, &work)?;
        // Not zero, so that its pages are mapped before the timing.
        let mut found = vec![true; work.keys()];

        let elapsed = match work.operation {
            Operation::Insert => with_batch(work.key_type, members, |keys| {
                evict();
                let ((), elapsed) = timed(|| table.insert(call, keys));
                if round == 0 {
                    found.fill(false);
                    table.query(Call::ONE_BATCH, keys, &mut found);
                    ensure!(!found.contains(&false), "an inserted key is missing");
                }
                Ok(elapsed)
            })?,
            Operation::Query => {
                with_batch(work.key_type, members.clone(), |keys| table.plant(keys))?;
                let threshold = (work.present * 2f64.powi(32)) as u64;
                let present: Vec<bool> =
                    members.clone().map(|number| scramble(!number) >> 32 < threshold).collect();
                let asked = members
                    .zip(&present)
                    .map(|(number, &present)| number + u64::from(!present) * NEVER_INSERTED);
                // Every answer starts wrong, so that one which is never written fails the checks.
                found.iter_mut().zip(&present).for_each(|(found, present)| *found = !present);
                let ((), elapsed) = with_batch(work.key_type, asked, |keys| {
                    evict();
                    timed(|| table.query(call, keys, &mut found))
                });
                let count = |answer: (bool, bool)| {
                    present.iter().zip(&found).filter(|&(&p, &f)| (p, f) == answer).count()
                };
                ensure!(count((true, false)) == 0, "an inserted key is missing");
                self.false_positives += count((false, true));
                self.absent += count((false, true)) + count((false, false));
                elapsed
            }
        };
        Ok(nanoseconds_per_key(elapsed, work.keys()))
    }

    /// Too many false positives mean a filter that is too small; too few, one that is not filled.
    fn finish(&self) -> Result<()> {
        let expected = self.absent as f64 * self.work.rate;
        let noise = 5.0 * expected.sqrt() + 3.0;
        ensure!(
            (0.3 * expected - noise..=1.1 * expected + noise)
                .contains(&(self.false_positives as f64)),
            "{} false positives among {} absent keys, at a rate of {:e}",
            self.false_positives,
            self.absent,
            self.work.rate
        );
        Ok(())
    }
}
