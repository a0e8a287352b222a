//! Which of the filters that can be built is the fastest, the smallest and the balanced one.

use serde::Serialize;

use super::HashReport;
use crate::lab::layout::Design;
use crate::lab::{Layout, Speed};

/// A hash must take under this share of an earlier one's time to be recommended over it.
const CLEARLY_FASTER: f64 = 0.8;

/// A filter to build, with the fastest hash that can be stored and passed every test.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Recommendation {
    /// The hash.
    pub hash: String,
    /// What it is and what it measured, in a line.
    pub summary: String,
    /// The flags for `bloomline build`, besides those that select keys.
    pub build_flags: String,
}

/// A filter that can be built, and its speed out of cache.
pub(in crate::lab) struct Candidate {
    layout: Layout,
    lines_per_key: u32,
    bits_per_key: f64,
    speed: Speed,
}

impl Candidate {
    pub(in crate::lab) fn new(design: Design, speed: Speed) -> Self {
        let (lines_per_key, bits_per_key) = (design.lines_per_key(), design.bits_per_key());
        Self { layout: design.layout, lines_per_key, bits_per_key, speed }
    }

    fn time(&self) -> f64 {
        self.speed.insert_ns + self.speed.query_ns
    }
}

/// The position of the fastest hash that can be stored and passed every test.
pub(in crate::lab) fn best_hash(hashes: &[HashReport]) -> Option<usize> {
    let time = |index: usize| hashes[index].timing.in_cache.query_ns;
    (0..hashes.len())
        .filter(|&index| hashes[index].storable && hashes[index].flaws.is_empty())
        .reduce(|best, next| if time(next) < time(best) * CLEARLY_FASTER { next } else { best })
}

/// The fastest, the smallest and the balanced one of candidates that were timed with `hash`.
pub(in crate::lab) fn choose(
    candidates: &[Candidate],
    hash: &str,
    rate: f64,
) -> [Recommendation; 3] {
    best_of(candidates).map(|it| it.recommended(hash, rate))
}

fn best_of(candidates: &[Candidate]) -> [&Candidate; 3] {
    let costs: [fn(&Candidate) -> f64; 3] =
        [Candidate::time, |it| it.bits_per_key, |it| it.bits_per_key * it.time()];
    costs.map(|cost| {
        candidates.iter().min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("the default is one")
    })
}

impl Candidate {
    fn recommended(&self, hash: &str, rate: f64) -> Recommendation {
        let Self { layout, lines_per_key: c, bits_per_key, speed } = self;
        let (verb, flag) = match layout {
            Layout::Compact => ("build", "--compact".to_owned()),
            _ => ("insert", format!("--blocks-per-key {c}")),
        };
        let name = match layout {
            Layout::Compact => "compact, which takes no later keys".to_owned(),
            Layout::Paged => format!("paged c={c} (flat under 8 MiB)"),
            _ => format!("{layout} c={c}"),
        };
        Recommendation {
            hash: hash.into(),
            summary: format!(
                "{name}: {bits_per_key:.1} bits per key, {:.1} ns to {verb}, {:.1} ns to query",
                speed.insert_ns, speed.query_ns
            ),
            build_flags: format!("--hash {hash} -p {rate:e} {flag}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_choice_follows_its_own_cost() {
        let candidates = [(1, 52.0, 5.0), (2, 31.0, 7.0), (3, 30.0, 9.0), (4, 21.0, 25.0)].map(
            |(lines_per_key, bits_per_key, ns)| {
                let speed = Speed { insert_ns: ns, query_ns: ns };
                Candidate { layout: Layout::Paged, lines_per_key, bits_per_key, speed }
            },
        );
        assert_eq!(best_of(&candidates).map(|it| it.lines_per_key), [1, 4, 2]);
    }
}
