//! What a run found, and the forms in which people read it.

mod chart;
mod choices;
mod html;
mod labels;
mod plots;
mod tables;
mod text;

use serde::Serialize;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

pub use choices::Recommendation;
pub(super) use choices::{Candidate, best_hash, choose};
pub(super) use tables::grouped;

use super::layout::Design;
use super::{Flaw, KeySummary, Layout, Quality, Rate, Scaling, Timing, Verdict};
use crate::simd::SimdLevel;

/// The results of a [`Lab`](super::Lab) run. It displays as tables for a terminal.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Where it ran.
    pub machine: Machine,
    /// What it ran on. Layouts and timings used the first.
    pub key_sets: Vec<KeySummary>,
    /// The keys in each filter whose rate was counted.
    pub capacity: u64,
    /// The size of the table for timings out of cache.
    pub large_table_bytes: u64,
    /// The lowest rate asked, at which hashes were timed.
    pub target_rate: f64,
    /// The balanced choice, with the least product of size and time. There is no choice if no hash
    /// that can be stored was tested and passed.
    pub recommendation: Option<Recommendation>,
    /// The choice with the least time to insert a key and query one, out of cache.
    pub fastest: Option<Recommendation>,
    /// The choice with the fewest bits per key.
    pub smallest: Option<Recommendation>,
    /// The default filter's inserts at the target rate, by threads.
    pub scaling: Vec<Scaling>,
    /// Each hash. Layouts used the first.
    pub hashes: Vec<HashReport>,
    /// Each layout at each rate, from the highest rate down.
    pub configurations: Vec<Configuration>,
    /// The layouts that were left out at a rate, because they do not reach it within 128 bits per key.
    pub too_large: Vec<(Layout, f64)>,
    /// Rate against the number of bits that a key sets, at 16 bits per key.
    pub rate_by_probes: Vec<Sweep>,
    /// Rate against the share of its capacity that a filter sized for 1e-3 holds.
    pub rate_by_load: Vec<Sweep>,
}

/// The hardware of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Machine {
    /// The processor's name.
    pub cpu: String,
    /// The SIMD level that filters use here.
    pub simd: &'static str,
}

impl Machine {
    pub(super) fn read(simd: SimdLevel) -> Self {
        let cpus = RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing());
        let system = System::new_with_specifics(cpus);
        let brand = system.cpus().first().map_or("unknown processor", |cpu| cpu.brand().trim());
        Self { cpu: brand.to_owned(), simd: simd.name() }
    }
}

/// Everything measured of one hash.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HashReport {
    /// Its name.
    pub name: String,
    /// Whether a filter file can use it.
    pub storable: bool,
    /// The tests that it failed on any key set.
    pub flaws: Vec<Flaw>,
    /// Its tests on each key set.
    pub quality: Vec<Quality>,
    /// Key lengths in bytes, and the time to hash one such key.
    pub nanoseconds_by_length: Vec<(usize, f64)>,
    /// The engine's speed with it, at the target rate.
    pub timing: Timing,
}

/// One layout, sized for one rate.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Configuration {
    /// The layout.
    pub layout: Layout,
    /// The rate that it was sized for.
    pub target_rate: f64,
    /// Whether this is what [`BloomFilter::new`](crate::BloomFilter::new) makes for that rate here.
    pub default: bool,
    /// Whether `bloomline build` makes this layout for the large table. If not, it can only be measured.
    pub buildable: bool,
    /// The SIMD level that it ran at.
    pub simd: &'static str,
    /// Its size.
    pub bits_per_key: f64,
    /// The bits that a key sets, k, or those of its fingerprint.
    pub bits_set: u32,
    /// The cache lines that a key touches; for the engine, c.
    pub lines_per_key: u32,
    /// Its false positives.
    pub rate: Rate,
    /// Its speed.
    pub timing: Timing,
}

impl Configuration {
    pub(super) fn new(design: Design, target_rate: f64, rate: Rate, timing: Timing) -> Self {
        Self {
            layout: design.layout,
            target_rate,
            default: false,
            buildable: false,
            simd: design.simd.name(),
            bits_per_key: design.bits_per_key(),
            bits_set: design.probes,
            lines_per_key: design.lines_per_key(),
            rate,
            timing,
        }
    }

    fn name(&self) -> String {
        match self.layout.is_engine() {
            true => format!("{} c={}", self.layout, self.lines_per_key),
            false => self.layout.to_string(),
        }
    }

    pub(super) fn misses_rate(&self) -> bool {
        self.rate.verdict == Verdict::Above
    }
}

/// A layout's rate as one setting varies.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Sweep {
    /// The layout.
    pub layout: Layout,
    /// Each value of the setting, and the rate there.
    pub points: Vec<(f64, Rate)>,
}

impl Report {
    /// The configurations of each rate.
    fn by_rate(&self) -> impl Iterator<Item = &[Configuration]> {
        self.configurations.chunk_by(|a, b| a.target_rate == b.target_rate)
    }
}

/// The configurations that keep their rate and that no other beats in both size and `time`,
/// smallest first.
fn pareto_front<'a>(
    rivals: impl IntoIterator<Item = &'a Configuration>,
    time: impl Fn(&Configuration) -> f64,
) -> Vec<&'a Configuration> {
    let mut front: Vec<_> = rivals.into_iter().filter(|rival| !rival.misses_rate()).collect();
    front.sort_by(|a, b| {
        a.bits_per_key.total_cmp(&b.bits_per_key).then(time(a).total_cmp(&time(b)))
    });
    front.dedup_by(|larger, smaller| time(larger) >= time(smaller));
    front
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lab::Speed;

    #[test]
    fn the_front_leaves_out_the_beaten_and_those_that_miss_their_rate() {
        let rival = |(bits_per_key, query_ns, verdict)| {
            let speed = Speed { insert_ns: 1.0, query_ns };
            let design = Design::new(Layout::Register, 512, bits_per_key, 4).unwrap();
            let (probes, false_positives, measured, interval) = (1, 0, None, (0.0, 1.0));
            let rate = Rate { probes, false_positives, measured, interval, model: 0.1, verdict };
            Configuration::new(design, 0.1, rate, Timing { in_cache: speed, out_of_cache: speed })
        };
        let rivals = [
            (20.0, 5.0, Verdict::Unresolved),
            (10.0, 40.0, Verdict::Matches),
            (10.0, 30.0, Verdict::Matches),
            (9.0, 1.0, Verdict::Above),
            (15.0, 35.0, Verdict::Matches),
        ]
        .map(rival);
        let time = |rival: &Configuration| rival.timing.in_cache.query_ns;
        let front: Vec<f64> = pareto_front(&rivals, time).into_iter().map(time).collect();
        assert_eq!(front, [30.0, 5.0]);
    }
}
