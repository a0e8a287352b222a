//! Times work on whole filters, and the bare memory traffic that bounds it.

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

use crate::case::Work;
use crate::keys::scramble;
use crate::measure::{Sampler, nanoseconds_per_key, timed};
use crate::probes::Fixtures;
use crate::tables::Shape;

unsafe extern "C" {
    fn floor_read(words: *const u64, blocks: usize, seed: u64, reads: usize, ahead: usize) -> u64;
}

impl<F: FnMut(u64) -> Result<f64>> Sampler for F {
    fn sample(&mut self, _: &mut Fixtures, round: u64) -> Result<f64> {
        self(round)
    }
}

pub fn floor(work: Work, distance: usize) -> Result<impl Sampler> {
    let mut table = huge_pages(table_bytes(work.shape())?)?;
    bytemuck::cast_slice_mut(&mut table).fill(1u64);
    Ok(move |round| {
        let (words, reads): (&[u64], _) = (bytemuck::cast_slice(&table), work.keys());
        // SAFETY: it reads only the first word of blocks below the count given.
        let (sum, elapsed) = timed(|| unsafe {
            floor_read(words.as_ptr(), words.len() / 8, scramble(round), reads, distance)
        });
        ensure!(sum == reads as u64, "{sum} of {reads} blocks were read");
        Ok(nanoseconds_per_key(elapsed, reads))
    })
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

pub fn union(filter: Rc<BloomFilter>) -> Result<impl Sampler> {
    let mut sum = filter.try_clone()?;
    Ok(move |_| {
        sum.clear();
        let (result, elapsed) = timed(|| sum.union(&filter));
        result?;
        ensure!(sum == *filter, "the union with an empty filter differs");
        Ok(milliseconds(elapsed))
    })
}

pub fn copy_memory(shape: Shape) -> Result<impl Sampler> {
    let bytes = table_bytes(shape)?;
    let (mut source, mut copy) = (huge_pages(bytes)?, huge_pages(bytes)?);
    source.fill(1);
    Ok(move |_| Ok(milliseconds(timed(|| copy.copy_from_slice(&source)).1)))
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

fn table_bytes(shape: Shape) -> Result<usize> {
    Ok(BloomFilter::builder().rate(shape.rate).plan(shape.capacity as u64)?.bytes() as usize)
}

fn huge_pages(bytes: usize) -> Result<MmapMut> {
    let map = MmapMut::map_anon(bytes)?;
    map.advise(Advice::HugePage)?;
    Ok(map)
}

fn milliseconds(elapsed: Duration) -> f64 {
    elapsed.as_secs_f64() * 1e3
}
