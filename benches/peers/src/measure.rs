//! Interleaves the samples of a case's contenders, and takes the median of each.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bloomline::{BloomFilter, FilterView};

use crate::case::{Case, Contender, Work};
use crate::probes::{Fixtures, ProbeSampler};
use crate::whole;

/// Below this, a filter's pages all fit in the TLB and their size hardly matters.
const HUGE_PAGES_FROM_KEYS: usize = 2_000_000;

/// Takes the samples of one contender, and checks its answers.
pub trait Sampler {
    /// The time of one sample, in the contender's unit. Round 0 is a warm-up.
    fn sample(&mut self, fixtures: &mut Fixtures, round: u64) -> Result<f64>;

    /// Checks what only shows over all samples.
    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

pub struct Outcome {
    pub ours: f64,
    pub rival: (Contender, f64),
    pub on_huge_pages: Option<f64>,
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    let result = std::hint::black_box(work());
    (result, start.elapsed())
}

pub fn nanoseconds_per_key(elapsed: Duration, keys: usize) -> f64 {
    elapsed.as_secs_f64() * 1e9 / keys as f64
}

/// Ours, then the rivals, then the rivals on huge pages.
pub fn contenders(case: &Case) -> Vec<Contender> {
    let on_huge_pages = case
        .rivals
        .iter()
        .filter_map(|rival| rival.on_huge_pages())
        .filter(|_| case.work.capacity >= HUGE_PAGES_FROM_KEYS);
    [case.ours].into_iter().chain(case.rivals.iter().copied()).chain(on_huge_pages).collect()
}

pub fn run(case: &Case, fixtures: &mut Fixtures) -> Result<Outcome> {
    let contenders = contenders(case);
    let mut samplers = (0..contenders.len())
        .map(|index| sampler(case.work, contenders[index], &contenders[..index], fixtures))
        .collect::<Result<Vec<_>>>()?;
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds(case) {
        fixtures.next_round();
        // A different contender goes first each round, so that none always follows the same one.
        for turn in 0..contenders.len() {
            let index = (turn + round as usize) % contenders.len();
            let time = samplers[index].sample(fixtures, round);
            samples[index].push(time.with_context(|| contenders[index].to_string())?);
        }
    }
    for (sampler, contender) in samplers.iter().zip(&contenders) {
        sampler.finish().with_context(|| contender.to_string())?;
    }
    let medians = samples.iter_mut().map(|times| median(&mut times[1..]));
    let results: Vec<_> = contenders.into_iter().zip(medians).collect();
    let (rivals, on_huge_pages) = results[1..].split_at(case.rivals.len());
    Ok(Outcome {
        ours: results[0].1,
        rival: fastest(rivals).context("the case has no rival")?,
        on_huge_pages: fastest(on_huge_pages).map(|(_, time)| time),
    })
}

fn sampler(
    work: Work,
    contender: Contender,
    earlier: &[Contender],
    fixtures: &mut Fixtures,
) -> Result<Box<dyn Sampler>> {
    let shape = work.shape();
    Ok(match contender {
        Contender::Probes(engine, call) => {
            let sharers = earlier.iter().filter(|other| other.engine() == Some(engine)).count();
            Box::new(ProbeSampler::new(work, engine, call, sharers as u64))
        }
        Contender::BulkLoad => Box::new(whole::bulk_load(shape, BloomFilter::par_insert)),
        Contender::SerialLoad => Box::new(whole::bulk_load(shape, BloomFilter::insert_batch)),
        Contender::Load => Box::new(whole::load(fixtures.filled(shape)?)?),
        Contender::ReadFile => Box::new(whole::read_file(fixtures.filled(shape)?)?),
        Contender::View => Box::new(whole::lookups(shape, |bytes, key| {
            Ok(FilterView::unverified(bytes)?.contains(key))
        })?),
        Contender::FromBytes => Box::new(whole::lookups(shape, |bytes, key| {
            Ok(BloomFilter::from_bytes(bytes)?.contains(key))
        })?),
    })
}

/// Short samples are noisier, and more of them are affordable.
fn rounds(case: &Case) -> u64 {
    match case.ours {
        Contender::BulkLoad if case.work.capacity > 100_000_000 => 3,
        Contender::Probes(..) if case.work.keys() <= 10_000 => 101,
        Contender::Probes(..)
            if case.work.keys() <= 200_000 && case.work.capacity < 100_000_000 =>
        {
            21
        }
        _ => 7,
    }
}

pub fn median(times: &mut [f64]) -> f64 {
    *times.select_nth_unstable_by(times.len() / 2, f64::total_cmp).1
}

fn fastest(results: &[(Contender, f64)]) -> Option<(Contender, f64)> {
    results.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1))
}
