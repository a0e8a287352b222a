//! What the Rust library makes of the keys that the Python tests and benchmark use.
//!
//! ```text
//! bloomline-reference filters FOLDER                         saves a filter of each kind of key
//! bloomline-reference time RATE CALLS LAYOUT KEYS QUERIES    times batch calls on two files
//! ```

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use bloomline::{BloomFilter, Decimal, Keys, Structured, keys_from_fn};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["filters", folder] => save_filters(Path::new(folder)),
        ["time", rate, calls, layout, keys, queries] => {
            let (keys, queries) = (std::fs::read(keys)?, std::fs::read(queries)?);
            time_layout(rate.parse()?, calls.parse()?, layout, [&keys, &queries])
        }
        _ => Err("expected `filters FOLDER` or `time RATE CALLS LAYOUT KEYS QUERIES`".into()),
    }
}

/// `tests/test_interfaces.py` has the same keys.
fn save_filters(folder: &Path) -> Result {
    let save = |name: &str, fill: &dyn Fn(&mut BloomFilter)| {
        let mut filter = BloomFilter::new(1_000, 1e-6)?;
        fill(&mut filter);
        filter.save(folder.join(name))
    };
    save("text", &|filter| filter.extend((0..500).map(|n| format!("clé-{n}"))))?;
    save("integers", &|filter| {
        filter.extend(-250..250);
        filter.extend([i128::from(u64::MAX), i128::from(i64::MIN) - 1]);
        filter.extend(Decimal::parse(format!("1{:050}", 0).as_bytes()));
    })?;
    save("pairs", &|filter| filter.extend((0..500).map(|n| (format!("host-{n}"), n.to_string()))))?;
    save("structured", &|filter| {
        filter.insert(true);
        filter.insert(1.5);
        filter.insert(UNIX_EPOCH + Duration::from_secs(86_400));
        filter.insert((1, None::<u8>, "e\u{301}", b"\xff", [2.5, -0.0]));
        filter.insert(Structured(BTreeMap::from([("a", vec![1]), ("b", vec![])])));
    })?;
    Ok(())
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
