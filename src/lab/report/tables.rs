//! The tables and sentences that the terminal and the page share.

use bytesize::ByteSize;

use super::{Configuration, HashReport, Report, pareto_front};
use crate::lab::layout::MAX_BITS_PER_KEY;
use crate::lab::measure::{MIN_CAPACITY, MIN_HITS, TABLE_BYTES_PER_SOLVED_KEY, TOLERANCE};
use crate::lab::{Flaw, KeySummary, Quality, Rate, Recommendation, Scaling, Timing, Verdict};

/// Cells of text. The first and last columns hold words, and those between hold numbers.
pub(super) struct Table {
    /// A heading may have two lines.
    pub(super) headings: Vec<&'static str>,
    pub(super) rows: Vec<Row>,
}

pub(super) struct Row {
    pub(super) cells: Vec<String>,
    pub(super) failed: bool,
    pub(super) chosen: bool,
}

const TIMING_HEADINGS: [&str; 4] =
    ["insert\nin cache", "query\nin cache", "insert\nout", "query\nout"];

impl Report {
    /// The line that leads the choices, and for each its sentence and its command.
    pub(super) fn advice(&self) -> (String, Vec<(String, String)>) {
        let all = [
            ("Fastest", &self.fastest),
            ("Smallest", &self.smallest),
            ("Balanced", &self.recommendation),
        ];
        let choice = |(title, choice): (&str, &Option<Recommendation>)| {
            let Recommendation { summary, build_flags, .. } = choice.as_ref()?;
            Some((
                format!("{title}: {summary}"),
                format!("bloomline build -o FILTER {build_flags}"),
            ))
        };
        let lead = match self.recommendation {
            Some(_) => format!("For a rate of {:e}, of what can be built:", self.target_rate),
            None => {
                "No recommendation: no hash that a filter can be stored with was tested and passed."
                    .into()
            }
        };
        (lead, all.into_iter().filter_map(choice).collect())
    }

    pub(super) fn scaling_table(&self) -> Table {
        let row = |at: &Scaling| {
            let figures = |time: fn(&Scaling) -> f64| {
                [format!("{:.1}", time(at)), format!("{:.2}x", time(&self.scaling[0]) / time(at))]
            };
            let times = [figures(|it| it.exclusive_ns), figures(|it| it.atomic_ns)].concat();
            let cells = [vec![at.threads.to_string()], times, vec![String::new()]].concat();
            Row { cells, failed: false, chosen: false }
        };
        let headings = vec!["threads", "exclusive", "speed-up", "atomic", "speed-up", ""];
        Table { headings, rows: self.scaling.iter().map(row).collect() }
    }

    /// How the figures were taken.
    pub(super) fn method(&self) -> Vec<String> {
        let keys = &self.key_sets[0];
        let top_up = if (keys.distinct as u64).div_ceil(2) < MIN_CAPACITY {
            ", topped up with variants"
        } else {
            ""
        };
        let mut notes = vec![
            format!(
                "Layouts use {} on {}. Each filter holds {} keys: every other key{top_up}. \
                 It is asked the rest, and then variants: the same keys with a counter in their \
                 last 8 bytes.",
                self.hashes[0].name,
                keys.name,
                grouped(self.capacity),
            ),
            format!(
                "Times are ns per key, hashing included, for batches of variants on one thread \
                 of {} ({}); half of the queried keys are present. In cache the table has at most \
                 512 KiB, and out of it {}. Only xxh3 is hashed eight keys at a time, so compare \
                 the hashes themselves by their times for each length.",
                self.machine.cpu,
                self.machine.simd,
                ByteSize(self.large_table_bytes),
            ),
            format!(
                "A rate is unresolved below {MIN_HITS} false positives, and off its model if it is \
                 surely beyond a factor of {TOLERANCE}. Pareto: no other that keeps the rate is \
                 both smaller and faster to query out of cache. Lab only: it can be measured, but \
                 not built into a file of that size."
            ),
        ];
        if self.configurations.iter().any(|it| it.layout.is_built_once()) {
            notes.push(format!(
                "For a filter that is built once, insert is the time to build it, and k the bits of \
                 its fingerprint. Out of cache it holds up to {} keys, and the cache is emptied before each batch.",
                grouped(self.large_table_bytes / TABLE_BYTES_PER_SOLVED_KEY),
            ));
        }
        let left_out: Vec<String> =
            self.too_large.iter().map(|(layout, rate)| format!("{layout} at {rate:e}")).collect();
        if !left_out.is_empty() {
            let left_out = left_out.join(", ");
            notes.push(format!(
                "Left out, as they do not reach the rate within {MAX_BITS_PER_KEY} bits per key: {left_out}."
            ));
        }
        notes
    }

    /// Each hash at its worst over the key sets.
    pub(super) fn hash_table(&self) -> Table {
        let row = |hash: &HashReport| {
            let mut cells = vec![hash.name.clone()];
            cells.extend(worst_quality_cells(&hash.quality));
            cells.extend(timing_cells(&hash.timing));
            cells.push(flaw_cell(&hash.flaws));
            let chosen =
                self.recommendation.as_ref().is_some_and(|advice| advice.hash == hash.name);
            Row { cells, failed: !hash.flaws.is_empty(), chosen }
        };
        let quality = ["hash", "uniformity\nleast p", "avalanche\nbias", "halves\nbit corr."];
        Table {
            headings: [&quality[..], &TIMING_HEADINGS, &["flaws"]].concat(),
            rows: self.hashes.iter().map(row).collect(),
        }
    }
}

impl KeySummary {
    pub(super) fn sentence(&self) -> String {
        let (distinct, bytes) = (grouped(self.distinct as u64), self.mean_bytes);
        format!("{distinct} distinct keys of {bytes:.0} bytes on average. {}", self.origin)
    }
}

/// One hash on each key set.
pub(super) fn quality_table(hash: &HashReport) -> Table {
    let row = |quality: &Quality| {
        let (uniformity, flaws) = (&quality.uniformity, quality.flaws());
        let mut cells = vec![
            quality.keys.clone(),
            format!("{:.0}", uniformity.chi_square),
            format!("{:.2}", uniformity.variance_ratio),
        ];
        cells.extend(worst_quality_cells(std::slice::from_ref(quality)));
        cells.extend([
            format!("{:+.3}", quality.halves.correlation),
            quality.collisions.to_string(),
        ]);
        cells.extend(rate_cells(&quality.rate));
        cells.push(flaw_cell(&flaws));
        Row { cells, failed: !flaws.is_empty(), chosen: false }
    };
    let headings = vec![
        "keys",
        "chi-\nsquare",
        "variance\n/ chance",
        "p,\n2-sided",
        "avalanche\nbias",
        "halves\nbit corr.",
        "halves\nPearson",
        "equal\ndigests",
        "model\nrate",
        "engine's\nrate",
        "95% interval",
        "flaws",
    ];
    Table { headings, rows: hash.quality.iter().map(row).collect() }
}

/// The configurations of one rate. Those that did not run at the level `simd` name theirs.
pub(super) fn layout_table(rivals: &[Configuration], simd: &str) -> Table {
    let front = pareto_front(rivals.iter().filter(|it| it.simd == simd), |it| {
        it.timing.out_of_cache.query_ns
    });
    let row = |rival: &Configuration| {
        let name = if rival.simd == simd {
            rival.name()
        } else {
            format!("{} ({})", rival.name(), rival.simd)
        };
        let mut cells =
            vec![name, format!("{:.1}", rival.bits_per_key), rival.bits_set.to_string()];
        cells.extend(rate_cells(&rival.rate));
        cells.extend(timing_cells(&rival.timing));
        let notes = [
            (rival.default, "default"),
            (!rival.buildable, "lab only"),
            (front.iter().any(|&member| std::ptr::eq(member, rival)), "Pareto"),
            (rival.misses_rate(), "MISSES ITS RATE"),
            (rival.rate.verdict == Verdict::Below, "below model"),
        ];
        let notes: Vec<_> = notes.iter().filter_map(|&(on, note)| on.then_some(note)).collect();
        cells.push(notes.join(", "));
        Row { cells, failed: rival.misses_rate(), chosen: rival.default }
    };
    let size_and_rate = ["layout", "bits\n/key", "k", "model", "measured", "95% interval"];
    Table {
        headings: [&size_and_rate[..], &TIMING_HEADINGS, &["notes"]].concat(),
        rows: rivals.iter().map(row).collect(),
    }
}

fn worst_quality_cells(qualities: &[Quality]) -> [String; 3] {
    let most = |figure: fn(&Quality) -> f64| qualities.iter().map(figure).fold(f64::MIN, f64::max);
    let p_value = match -most(|quality| -quality.uniformity.p_value) {
        ..1e-99 => "<1e-99".to_owned(),
        p_value @ ..0.01 => format!("{p_value:.0e}"),
        p_value => format!("{p_value:.2}"),
    };
    [
        p_value,
        format!("{:.3}", most(|quality| quality.avalanche.worst_bias)),
        format!("{:.3}", most(|quality| quality.halves.worst_bit_correlation)),
    ]
}

fn rate_cells(rate: &Rate) -> [String; 3] {
    let (least, most) = rate.interval;
    [
        format!("{:.2e}", rate.model),
        rate.measured.map_or("unresolved".into(), |measured| format!("{measured:.2e}")),
        if least > 0.0 {
            format!("{least:.1e} to {most:.1e}")
        } else {
            format!("under {most:.1e}")
        },
    ]
}

fn timing_cells(timing: &Timing) -> [String; 4] {
    let Timing { in_cache: near, out_of_cache: far } = timing;
    [near.insert_ns, near.query_ns, far.insert_ns, far.query_ns].map(|time| format!("{time:.1}"))
}

fn flaw_cell(flaws: &[Flaw]) -> String {
    let names: Vec<String> = flaws.iter().map(Flaw::to_string).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// A count with commas between its thousands.
pub(in crate::lab) fn grouped(count: u64) -> String {
    match count / 1000 {
        0 => count.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), count % 1000),
    }
}
