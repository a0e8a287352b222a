//! Which of the filters that can be built is the fastest, the smallest and the balanced one.

use serde::Serialize;

use super::{Configuration, HashReport};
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

struct Candidate {
    layout: Layout,
    lines_per_key: u32,
    bits_per_key: f64,
    speed: Speed,
}

impl Candidate {
    fn time(&self) -> f64 {
        self.speed.insert_ns + self.speed.query_ns
    }
}

/// The fastest, the smallest and the balanced choice at `rate`. The `default` design counts even if
/// it was not among the layouts, since every hash was timed in it.
pub(in crate::lab) fn choose(
    hashes: &[HashReport],
    configurations: &[Configuration],
    default: Design,
    rate: f64,
) -> Option<[Recommendation; 3]> {
    let time = |hash: &HashReport| hash.timing.in_cache.query_ns;
    let sound = hashes.iter().filter(|hash| hash.storable && hash.flaws.is_empty());
    let hash = sound
        .reduce(|best, next| if time(next) < time(best) * CLEARLY_FASTER { next } else { best })?;

    let own =
        configurations.iter().filter(|it| it.target_rate == rate && it.simd == default.simd.name());
    let measured = own.clone().filter(|it| it.buildable && !it.misses_rate()).map(|it| Candidate {
        layout: it.layout,
        lines_per_key: it.lines_per_key,
        bits_per_key: it.bits_per_key,
        speed: it.timing.out_of_cache,
    });
    let is_listed = own.clone().any(|it| it.default && !it.misses_rate());
    let unlisted = (!is_listed).then(|| Candidate {
        layout: default.layout,
        lines_per_key: default.lines_per_key(),
        bits_per_key: default.bits_per_key(),
        speed: hashes[0].timing.out_of_cache,
    });
    Some(
        best_of(&measured.chain(unlisted).collect::<Vec<_>>())
            .map(|it| it.recommended(&hash.name, rate)),
    )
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
        let (name, verb, flag) = match layout {
            Layout::Compact => {
                ("compact, which takes no later keys".into(), "build", "--compact".into())
            }
            _ => (format!("{layout} c={c}"), "insert", format!("--blocks-per-key {c}")),
        };
        let (name, flag): (String, String) = (name, flag);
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
