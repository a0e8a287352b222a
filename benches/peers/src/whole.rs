//! Times work on whole filters.

use std::fs::File;
use std::hint::black_box;
use std::io::Read;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bloomline::BloomFilter;
use memmap2::{Advice, MmapMut};
use tempfile::{NamedTempFile, TempPath};

use crate::measure::{Sampler, nanoseconds_per_key, timed};
use crate::probes::Fixtures;
use crate::tables::Shape;

impl<F: FnMut(u64) -> Result<f64>> Sampler for F {
    fn sample(&mut self, _: &mut Fixtures, round: u64) -> Result<f64> {
        self(round)
    }
}

pub fn bulk_load(
    Shape { capacity, rate, .. }: Shape,
    insert: fn(&mut BloomFilter, Range<u64>),
) -> impl Sampler {
    move |round| {
        // The warm-up is discarded, and a whole load is too long to spend on one.
        let count = if round == 0 { capacity / 100 } else { capacity } as u64;
        let keys = round * count..(round + 1) * count;
        let (filter, elapsed) = timed(|| {
            let mut filter = BloomFilter::new(capacity as u64, rate)?;
            insert(&mut filter, keys.clone());
            anyhow::Ok(filter)
        });
        let filter = filter?;
        ensure!(keys.step_by(1009).all(|key| filter.contains(key)), "an inserted key is missing");
        Ok(nanoseconds_per_key(elapsed, count as usize))
    }
}

pub fn load(filter: Rc<BloomFilter>) -> Result<impl Sampler> {
    let path = saved(&filter)?;
    Ok(move |_| {
        let (loaded, elapsed) = timed(|| BloomFilter::load(&path));
        ensure!(loaded? == *filter, "the loaded filter differs from the saved one");
        Ok(milliseconds(elapsed))
    })
}

pub fn read_file(filter: Rc<BloomFilter>) -> Result<impl Sampler> {
    let path = saved(&filter)?;
    let bytes = path.metadata()?.len() as usize;
    Ok(move |_| {
        let (copy, elapsed) = timed(|| {
            let mut copy = huge_pages(bytes)?;
            File::open(&path)?.read_exact(&mut copy)?;
            anyhow::Ok(copy)
        });
        copy.map(|_| milliseconds(elapsed))
    })
}

/// Opens a stored filter for each key, from bytes that are off every alignment.
pub fn lookups(shape: Shape, find: fn(&[u8], u64) -> Result<bool>) -> Result<impl Sampler> {
    let (keys, mut bytes) = (0..shape.capacity as u64, vec![0; 3]);
    BloomFilter::from_iter(keys.clone()).write_to(&mut bytes)?;
    Ok(move |_| {
        let find_each = |all: bool, key| anyhow::Ok(all & find(black_box(&bytes[3..]), key)?);
        let (found, elapsed) = timed(|| keys.clone().try_fold(true, find_each));
        ensure!(found?, "an inserted key is missing");
        Ok(nanoseconds_per_key(elapsed, shape.capacity))
    })
}

fn saved(filter: &BloomFilter) -> Result<TempPath> {
    let path = NamedTempFile::new()?.into_temp_path();
    filter.save(&path)?;
    Ok(path)
}

fn huge_pages(bytes: usize) -> Result<MmapMut> {
    let map = MmapMut::map_anon(bytes)?;
    map.advise(Advice::HugePage)?;
    Ok(map)
}

fn milliseconds(elapsed: Duration) -> f64 {
    elapsed.as_secs_f64() * 1e3
}
