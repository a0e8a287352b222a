//! Loads generated keys on every core, then measures the false-positive rate.
//!
//! Usage: `cargo run --release --example bulk_load [COUNT [RATE]]`, such as `1e9 1e-6`.

use std::error::Error;
use std::ops::Range;
use std::process::ExitCode;
use std::time::Instant;

use bloomline::BloomFilter;

/// Queries go in batches, so that their answers take little memory beside the filter.
const QUERY_BATCH: u64 = 4_000_000;

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("bulk_load: {error}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let count =
        arguments.next().map_or(Ok(100_000_000), |count| bloomline::parse_count(&count))?.max(1);
    let rate: f64 = arguments.next().map_or(Ok(0.01), |rate| rate.parse())?;

    let mut filter = BloomFilter::new(count, rate)?;
    let bytes = filter.header().spec.bytes() as f64;
    println!(
        "{count} keys on {} threads with {}",
        rayon::current_num_threads(),
        filter.simd_level()
    );
    println!(
        "size           {:.1} MB, {:.2} bits per key",
        bytes / 1e6,
        bytes * 8.0 / count as f64
    );

    timed("insert", count, || filter.par_insert(0..count));
    let present = timed("query present", count, || count_found(&filter, 0..count));
    let false_positives = timed("query absent", count, || count_found(&filter, count..2 * count));

    println!(
        "found          {present} of {count} present keys, {false_positives} of {count} absent keys"
    );
    let (measured, from_bits) = (false_positives as f64 / count as f64, filter.estimate().rate);
    println!(
        "rate           {measured:.4e} measured, {from_bits:.4e} from the bits, {rate:e} asked"
    );
    if present == count { Ok(()) } else { Err("a key that was inserted is missing".into()) }
}

fn count_found(filter: &BloomFilter, keys: Range<u64>) -> u64 {
    let mut found = Vec::new();
    let batches = keys
        .clone()
        .step_by(QUERY_BATCH as usize)
        .map(|start| start..keys.end.min(start + QUERY_BATCH));
    batches
        .map(|batch| {
            found.resize((batch.end - batch.start) as usize, false);
            filter.par_contains(batch, &mut found);
            found.iter().map(|&found| u32::from(found)).sum::<u32>()
        })
        .map(u64::from)
        .sum()
}

fn timed<T>(name: &str, keys: u64, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    let seconds = start.elapsed().as_secs_f64();
    println!(
        "{name:<14} {seconds:.2} s, {:.2} ns per key, {:.0}M keys per second",
        seconds * 1e9 / keys as f64,
        keys as f64 / seconds / 1e6
    );
    result
}
