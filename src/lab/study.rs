//! Which measurements a run makes, and in what order.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytesize::ByteSize;
use rayon::prelude::*;

use super::layout::{Design, MAX_BITS_PER_KEY};
use super::measure::{Workload, capacity_for, nanoseconds_by_length};
use super::report::{Candidate, best_hash, choose};
use super::{
    Configuration, Hash, HashReport, KeySet, Layout, Machine, Quality, Rate, Report, Scaling, Sweep,
};
use crate::error::{Error, Result};
use crate::layout::{Plan, check_rate};
use crate::machine::check_available_memory;
use crate::simd::SimdLevel;

/// The sweep of k is at a size whose best rate, about 5e-4, is quick to resolve.
pub(super) const SWEEP_BITS_PER_KEY: f64 = 16.0;
const SWEEP_PROBES: [u32; 10] = [1, 2, 3, 4, 6, 8, 11, 14, 18, 22];

/// The sweep of load fills filters sized for this rate to these shares of their capacity.
pub(super) const SWEEP_RATE: f64 = 1e-3;
const SWEEP_LOADS: [f64; 6] = [0.5, 0.75, 1.0, 1.25, 1.5, 2.0];

/// The many side measurements each get one part in this many of [`Lab::probes`].
const SIDE_SHARE: u64 = 16;

/// What building a filter once takes at its peak.
const LARGE_TABLES_AT_ONCE: u64 = 4;

const MIN_PROBES: u64 = 1_000;
/// Far fewer than a key set has variants.
const MAX_PROBES: u64 = 1_000_000_000_000;
const MIN_LARGE_TABLE_BYTES: u64 = 1_000_000;

/// The settings of a run. The default compares everything.
#[derive(Clone, Debug)]
pub struct Lab {
    /// The hashes to test. Layouts are compared under the first.
    pub hashes: Vec<Hash>,
    /// The layouts to compare.
    pub layouts: Vec<Layout>,
    /// The rates to size them for. The choices are for the lowest.
    pub rates: Vec<f64>,
    /// The most absent keys to ask of one filter; fewer in proportion if keys average over 64
    /// bytes. Resolving a rate takes at least ten divided by it.
    pub probes: u64,
    /// The size of the table for timings out of cache.
    pub large_table_bytes: u64,
}

impl Default for Lab {
    fn default() -> Self {
        Self {
            hashes: Hash::BUILT_IN.to_vec(),
            layouts: Layout::ALL.to_vec(),
            rates: vec![1e-2, 1e-4, crate::DEFAULT_RATE],
            probes: 100_000_000,
            large_table_bytes: 256 << 20,
        }
    }
}

impl Lab {
    /// Tests the hashes on every key set, and compares the layouts on the first.
    ///
    /// Counting uses the caller's rayon pool and gives the same figures on every run. Timing
    /// comes after it, on one thread.
    pub fn run(&self, key_sets: &[KeySet]) -> Result<Report> {
        self.run_with_progress(key_sets, |_, _| {})
    }

    /// Like [`run`](Self::run), and tells `progress` the measurements done and their total.
    pub fn run_with_progress(
        &self,
        key_sets: &[KeySet],
        progress: impl Fn(usize, usize) + Sync,
    ) -> Result<Report> {
        self.check(key_sets)?;
        let (hash, keys) = (&self.hashes[0], &key_sets[0]);
        let capacity = capacity_for(keys);
        self.rates.iter().copied().try_for_each(check_rate)?;
        let mut rates = self.rates.clone();
        rates.sort_by(|a, b| b.total_cmp(a));
        rates.dedup();
        let target_rate = rates[rates.len() - 1];
        let workload = Workload::new(keys, self.large_table_bytes);
        let target = default_design(capacity, target_rate, workload.large_lines)?;
        let Entrants { entrants, too_large } =
            self.entrants(capacity, &rates, workload.large_lines)?;
        let (by_probes, by_load) = (self.probe_sweeps(capacity)?, self.load_sweeps(capacity)?);

        let total = self.hashes.len() * (key_sets.len() + 1)
            + entrants.iter().map(|entrant| 1 + entrant.levels().len()).sum::<usize>()
            + by_probes.iter().chain(&by_load).map(Vec::len).sum::<usize>();
        let done = AtomicUsize::new(0);
        let tick = || progress(done.fetch_add(1, Ordering::Relaxed) + 1, total);
        let count = |design, probes| Rate::measure(design, hash, keys, probes).inspect(|_| tick());
        let side_probes = self.probes / SIDE_SHARE;
        let sweep = |points: &Vec<(f64, Design)>| {
            let measured = each(points, |&(at, design)| Ok((at, count(design, side_probes)?)))?;
            Ok(Sweep { layout: points[0].1.layout, points: measured })
        };

        let qualities = each(&self.hashes, |hash| {
            each(key_sets, |keys| Quality::measure(hash, keys, side_probes).inspect(|_| tick()))
        })?;
        let measured = each(&entrants, |entrant| count(entrant.design, self.probes))?;
        let (rate_by_probes, rate_by_load) = (each(&by_probes, sweep)?, each(&by_load, sweep)?);

        let time = |design, hash| workload.time(design, hash).inspect(|_| tick());
        let (mut configurations, mut finalists) = (Vec::new(), Vec::new());
        for (entrant, rate) in entrants.iter().zip(measured) {
            // Every level sets the same bits, so one count serves them all.
            for simd in entrant.levels() {
                let design = Design { simd, ..entrant.design };
                let default = entrant.is_default && simd == target.simd;
                let buildable = design.is_buildable(workload.large_lines);
                let measured = Configuration::new(design, entrant.rate, rate, time(design, hash)?);
                let is_finalist = buildable && entrant.rate == target_rate && simd == target.simd;
                if is_finalist && !measured.misses_rate() {
                    finalists.push((design, measured.timing.out_of_cache));
                }
                configurations.push(Configuration { default, buildable, ..measured });
            }
        }
        let mut hashes = Vec::new();
        for (hash, quality) in self.hashes.iter().zip(qualities) {
            let flaws: BTreeSet<_> = quality.iter().flat_map(Quality::flaws).collect();
            hashes.push(HashReport {
                name: hash.to_string(),
                storable: hash.stored().is_some(),
                flaws: flaws.into_iter().collect(),
                quality,
                nanoseconds_by_length: nanoseconds_by_length(hash),
                timing: time(target, hash)?,
            });
        }

        let scaling =
            Scaling::measure(Design { lines: workload.large_lines, ..target }, hash, keys)?;
        // Every hash was timed in the default design, so that counts even if it is not listed.
        if !finalists.iter().any(|&(design, _)| design == target) {
            finalists.push((target, hashes[0].timing.out_of_cache));
        }
        let choices = best_hash(&hashes).map(|best| {
            let candidate = |&(design, speed)| match best {
                0 => Ok(Candidate::new(design, speed)),
                _ => Ok(Candidate::new(
                    design,
                    workload.time(design, &self.hashes[best])?.out_of_cache,
                )),
            };
            let candidates = finalists.iter().map(candidate).collect::<Result<Vec<_>>>()?;
            Ok::<_, Error>(choose(&candidates, &hashes[best].name, target_rate))
        });
        let [fastest, smallest, recommendation] =
            choices.transpose()?.map_or([const { None }; 3], |all| all.map(Some));

        Ok(Report {
            machine: Machine::read(target.simd),
            key_sets: key_sets.iter().map(|keys| keys.summary().clone()).collect(),
            capacity,
            large_table_bytes: self.large_table_bytes,
            target_rate,
            fastest,
            smallest,
            recommendation,
            scaling,
            hashes,
            configurations,
            too_large,
            rate_by_probes,
            rate_by_load,
        })
    }

    fn check(&self, key_sets: &[KeySet]) -> Result<()> {
        let problem = if self.hashes.is_empty() || self.rates.is_empty() || key_sets.is_empty() {
            "the lab needs at least one hash, one rate and one key set".to_owned()
        } else if !(MIN_PROBES..=MAX_PROBES).contains(&self.probes) {
            format!("probes must be from {MIN_PROBES} to {MAX_PROBES:e}, not {}", self.probes)
        } else if self.large_table_bytes < MIN_LARGE_TABLE_BYTES {
            format!("the large table needs at least 1 MB, not {} bytes", self.large_table_bytes)
        } else if check_available_memory(
            self.large_table_bytes.saturating_mul(LARGE_TABLES_AT_ONCE),
        )
        .is_err()
        {
            let size = ByteSize(self.large_table_bytes).display().si();
            format!(
                "{LARGE_TABLES_AT_ONCE} large tables of {size} do not fit in the free memory; make it smaller"
            )
        } else {
            return Ok(());
        };
        Err(Error::InvalidParameter(problem))
    }

    /// The chosen layouts, once each and in the usual order.
    fn layouts(&self) -> impl Iterator<Item = Layout> {
        Layout::ALL.iter().copied().filter(|layout| self.layouts.contains(layout))
    }

    /// Each layout at each rate, and the engine at every c up to one past its own choice.
    fn entrants(&self, capacity: u64, rates: &[f64], large_lines: u64) -> Result<Entrants> {
        let mut all = Entrants::default();
        for &rate in rates {
            let default = default_design(capacity, rate, large_lines)?;
            let entrant = |design| Entrant { design, rate, is_default: design == default };
            for layout in self.layouts() {
                match layout.design(capacity, rate)? {
                    None => all.too_large.push((layout, rate)),
                    Some(_) if layout.is_engine() => {
                        for blocks_per_key in layout.fewest_blocks()..=default.lines_per_key() + 1 {
                            let design = Design::of_engine(layout, capacity, rate, blocks_per_key)?;
                            if design.bits_per_key() <= MAX_BITS_PER_KEY {
                                all.entrants.push(entrant(design));
                            }
                        }
                    }
                    Some(design) => all.entrants.push(entrant(design)),
                }
            }
        }
        Ok(all)
    }

    fn probe_sweeps(&self, capacity: u64) -> Result<Vec<Vec<(f64, Design)>>> {
        let sweep = |layout| {
            let design = |probes| Design::new(layout, capacity, SWEEP_BITS_PER_KEY, probes);
            SWEEP_PROBES.iter().map(|&probes| Ok((probes.into(), design(probes)?))).collect()
        };
        self.layouts().filter(|layout| layout.has_free_probes()).map(sweep).collect()
    }

    /// The keys stay the same, and the table is sized for more or fewer.
    fn load_sweeps(&self, capacity: u64) -> Result<Vec<Vec<(f64, Design)>>> {
        let sweep = |full: Design| {
            let design = |load: f64| Design { lines: (full.lines as f64 / load) as u64, ..full };
            SWEEP_LOADS.map(|load| (load, design(load))).into()
        };
        let takes_any_size = |layout: &Layout| !layout.is_built_once() && *layout != Layout::Paged;
        let designs =
            self.layouts().filter(takes_any_size).map(|layout| layout.design(capacity, SWEEP_RATE));
        designs.filter_map(Result::transpose).map(|design| design.map(sweep)).collect()
    }
}

/// What the engine makes for a rate, with the layout that it gives the large table.
fn default_design(capacity: u64, rate: f64, large_lines: u64) -> Result<Design> {
    let blocks_per_key = Plan::for_rate(capacity, rate)?.blocks_per_key;
    Design::of_engine(
        Layout::of_engine(large_lines, blocks_per_key),
        capacity,
        rate,
        blocks_per_key,
    )
}

#[derive(Default)]
struct Entrants {
    entrants: Vec<Entrant>,
    too_large: Vec<(Layout, f64)>,
}

/// A design in the comparison, and the rate that it was sized for.
struct Entrant {
    design: Design,
    rate: f64,
    is_default: bool,
}

impl Entrant {
    fn levels(&self) -> Vec<SimdLevel> {
        if self.is_default { SimdLevel::supported().collect() } else { vec![self.design.simd] }
    }
}

/// Measures in parallel, one item to a task, since they differ greatly in cost.
fn each<T: Sync, R: Send>(items: &[T], measure: impl Fn(&T) -> Result<R> + Sync) -> Result<Vec<R>> {
    items.par_iter().with_max_len(1).map(&measure).collect()
}
