//! Times the Rust library's batch calls on the keys of the Python benchmark.
//!
//! ```text
//! bloomline-reference RATE CALLS LAYOUT KEYS QUERIES
//! ```

use std::error::Error;
use std::time::{Duration, Instant};

use bloomline::{BloomFilter, Keys, keys_from_fn};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [rate, calls, layout, keys, queries] = &arguments[..] else {
        return Err("expected RATE CALLS LAYOUT KEYS QUERIES".into());
    };
    let (keys, queries) = (std::fs::read(keys)?, std::fs::read(queries)?);
    time_layout(rate.parse()?, calls.parse()?, layout, [&keys, &queries])
}

/// `layout` is `int64` or the width of a string.
fn time_layout(rate: f64, calls: u32, layout: &str, files: [&[u8]; 2]) -> Result {
    match layout {
        "int64" => time(rate, calls, files.map(|bytes| parse(bytes, i64::from_le_bytes))),
        width => {
            let width: usize = width.parse()?;
            let strings = files.map(|bytes| {
                keys_from_fn(bytes.len() / width, move |row| Some(&bytes[row * width..][..width]))
            });
            time(rate, calls, strings)
        }
    }
}

fn parse<T, const N: usize>(bytes: &[u8], item: fn([u8; N]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().copied().map(item).collect()
}

/// Prints the least seconds that an insert into a new filter took, and that a query took.
fn time(rate: f64, calls: u32, [keys, queries]: [impl Keys + Sync; 2]) -> Result {
    let (mut insert, mut query) = (Duration::MAX, Duration::MAX);
    let mut found = vec![false; queries.size()];
    for _ in 0..calls {
        let mut filter = BloomFilter::new(keys.size() as u64, rate)?;
        let start = Instant::now();
        filter.par_insert(&keys);
        let middle = Instant::now();
        filter.par_contains(&queries, &mut found);
        (insert, query) = (insert.min(middle - start), query.min(middle.elapsed()));
        std::hint::black_box(&found);
    }
    println!("{} {}", insert.as_secs_f64(), query.as_secs_f64());
    Ok(())
}
