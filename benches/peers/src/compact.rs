//! The compact filter beside other filters that are built once: build time, batch queries and size.

use std::hint::black_box;

use anyhow::{Result, anyhow, ensure};
use bloomline::CompactFilter;
use mem_dbg::{MemSize, SizeFlags};
use serde_json::{Value, json};
use sux::bits::BitFieldVec;
use sux::dict::VFilter;
use sux::traits::TryIntoUnaligned;
use xorf::{BinaryFuse16, Filter};

use crate::keys::scramble;
use crate::measure::{median, nanoseconds_per_key, timed};

pub const SIZES: [(&str, usize); 2] = [("1M", 1_000_000), ("100M", 100_000_000)];

const BITS: u32 = 20;
const SAMPLE_KEYS: usize = 2_000_000;
const BUILDS: usize = 3;
const QUERY_ROUNDS: usize = 7;

#[derive(Clone, Copy)]
enum Figure {
    Build,
    Query { present: f64 },
    Size,
}

/// The name, what is compared, and the one peer if it is not the best of all.
const ROWS: [(&str, Figure, Option<&str>); 7] = [
    ("build", Figure::Build, None),
    ("build-vs-xorf", Figure::Build, Some("xorf")),
    ("query", Figure::Query { present: 0.5 }, None),
    ("query-none-present", Figure::Query { present: 0.0 }, None),
    ("query-all-present", Figure::Query { present: 1.0 }, None),
    ("size", Figure::Size, None),
    ("size-vs-xorf", Figure::Size, Some("xorf")),
];

type Query = Box<dyn Fn(&[u64], &mut [bool])>;

struct Built {
    /// Per key, for fingerprints of [`BITS`].
    bits: f64,
    query: Query,
}

type Build = fn(&[u64]) -> Result<Built>;

const CONTENDERS: [(&str, Build); 4] =
    [("Bloomline", ours), ("xorf", xorf), ("sux", sux), ("pleat", pleat)];

fn ours(keys: &[u64]) -> Result<Built> {
    let filter = CompactFilter::from_keys(keys, 1e-6)?;
    let bits = 8.0 * filter.header().spec.bytes() as f64 / keys.len() as f64;
    Ok(Built { bits, query: Box::new(move |keys, found| filter.contains_batch(keys, found)) })
}

/// It has no width between 16 and 32. It is timed at 16, which favours it, and its size is scaled.
fn xorf(keys: &[u64]) -> Result<Built> {
    let filter = BinaryFuse16::try_from(keys).map_err(|error| anyhow!(error))?;
    let bits = f64::from(BITS) * filter.len() as f64 / keys.len() as f64;
    Ok(Built { bits, query: each(move |key| filter.contains(&key)) })
}

fn sux(keys: &[u64]) -> Result<Built> {
    let silent = dsi_progress_logger::no_logs![];
    let filter = <VFilter<u64, BitFieldVec<Box<[u64]>>>>::try_par_new(keys, BITS as usize, silent)?;
    let bits = 8.0 * filter.mem_size(SizeFlags::default()) as f64 / keys.len() as f64;
    let filter = filter.try_into_unaligned()?;
    Ok(Built { bits, query: each(move |key| filter.contains(key)) })
}

fn pleat(keys: &[u64]) -> Result<Built> {
    let threads = rayon::current_num_threads();
    let filter = pleat::filter::Ribbon::<{ BITS as usize }>::from_keys_parallel(keys, threads);
    let bits = filter.bits_per_key(keys.len());
    Ok(Built { bits, query: Box::new(move |keys, found| filter.contains_batch(keys, found)) })
}

fn each(contains: impl Fn(u64) -> bool + 'static) -> Query {
    Box::new(move |keys, found| crate::tables::answer_each(keys, found, &contains))
}

pub fn names(size: &str) -> [String; ROWS.len()] {
    ROWS.map(|(row, ..)| format!("library/compact/{size}/u64/{row}"))
}

pub fn run(size: &str, count: usize) -> Result<Vec<Value>> {
    let keys: Vec<u64> = (0..count as u64).map(scramble).collect();
    let (mut built, mut build_times) = (Vec::new(), CONTENDERS.map(|_| Vec::new()));
    for _ in 0..BUILDS {
        built.clear();
        for ((_, build), times) in CONTENDERS.iter().zip(&mut build_times) {
            let (filter, elapsed) = timed(|| build(&keys));
            built.push(filter?);
            times.push(nanoseconds_per_key(elapsed, count));
        }
    }
    let row = |(name, (_, figure, only)): (String, (_, Figure, Option<&str>))| {
        let (unit, figures): (_, Vec<f64>) = match figure {
            Figure::Build => ("ns/key", build_times.clone().map(|mut it| median(&mut it)).into()),
            Figure::Query { present } => ("ns/key", query_times(&built, count as u64, present)?),
            Figure::Size => ("bits/key", built.iter().map(|filter| filter.bits).collect()),
        };
        let peers = CONTENDERS.iter().map(|it| it.0).zip(&figures).skip(1);
        let peers = peers.filter(|(peer, _)| only.is_none_or(|only| only == *peer));
        let (peer, theirs) = peers.min_by(|a, b| a.1.total_cmp(b.1)).expect("there is a peer");
        Ok(json!({"name": name, "unit": unit, "ours": figures[0], "peer": peer, "theirs": theirs}))
    };
    names(size).into_iter().zip(ROWS).map(row).collect()
}

fn query_times(built: &[Built], count: u64, present: f64) -> Result<Vec<f64>> {
    let (mut times, mut found) = (vec![Vec::new(); built.len()], vec![false; SAMPLE_KEYS]);
    for round in 0..QUERY_ROUNDS {
        let draws = (round * SAMPLE_KEYS..).take(SAMPLE_KEYS).map(|it| scramble(!it as u64));
        let is_present = |draw: u64| ((draw >> 44) as f64) < present * f64::from(1 << 20);
        let number = |draw: u64| if is_present(draw) { draw % count } else { count + (draw >> 1) };
        let (keys, expected): (Vec<_>, Vec<_>) =
            draws.map(|draw| (scramble(number(draw)), is_present(draw))).unzip();
        for ((filter, (name, _)), times) in built.iter().zip(CONTENDERS).zip(&mut times) {
            let ((), elapsed) = timed(|| (filter.query)(black_box(&keys), &mut found));
            times.push(nanoseconds_per_key(elapsed, SAMPLE_KEYS));
            let count = |pair| expected.iter().zip(&found).filter(|&it| it == pair).count();
            ensure!(count((&true, &false)) == 0, "{name} misses a key");
            ensure!(count((&false, &true)) < SAMPLE_KEYS / 10_000, "{name} finds absent keys");
        }
    }
    Ok(times.iter_mut().map(|times| median(times)).collect())
}
