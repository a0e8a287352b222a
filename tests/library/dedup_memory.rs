//! How much memory a deduper takes, and what it does at its limit.

use bloomline::{DedupOptions, Deduper, Error};

use crate::support::{ManualClock, W, WINDOW, count_first, count_first_at, first_seen};

fn options() -> DedupOptions {
    Deduper::options().rate(1e-14)
}

/// Feeds this many new keys in each quarter of the window, and returns the memory after each.
fn memory_over(options: DedupOptions, counts: impl Iterator<Item = u64>) -> (Vec<u64>, Deduper) {
    let clock = ManualClock::default();
    let mut deduper = options.window(WINDOW).clock(clock.clone()).build().unwrap();
    let feed = |(quarter, count): (u64, u64)| {
        clock.set(quarter * W / 4);
        assert_eq!(count_first(&mut deduper, quarter << 32..(quarter << 32) + count), count);
        let stats = deduper.stats();
        assert!(stats.current_rate <= stats.rate);
        stats.memory
    };
    ((0..).zip(counts).map(feed).collect(), deduper)
}

#[test]
fn memory_is_flat_over_a_hundred_windows() {
    let (memory, _) = memory_over(options(), (0..400).map(|quarter| 5_000 + quarter % 7 * 100));
    let (low, high) = (memory[8..].iter().min().unwrap(), memory[8..].iter().max().unwrap());
    assert!(*high < low + low / 10, "from {low} to {high}");
    assert!(*high < 6 * 5_600 * 16, "{high} is more than 16 bytes per key");
}

#[test]
fn memory_falls_after_a_burst() {
    let counts = (0..40).map(|quarter| if (20..23).contains(&quarter) { 200_000 } else { 2_000 });
    let (memory, _) = memory_over(options(), counts);
    assert!(memory[22] > 20 * memory[19]);
    assert_eq!(memory[32], memory[19]);
}

#[test]
fn at_the_limit_known_keys_drop_and_the_rest_pass() {
    for limit in [0, 63, 5_000, 300_000] {
        for expected in [None, Some(10), Some(1_000_000), Some(u64::MAX)] {
            let options = expected.into_iter().fold(options(), DedupOptions::expected_count);
            let mut deduper = options.max_memory(limit).build().unwrap();
            assert_eq!(count_first(&mut deduper, 0..50_000), 50_000);
            let stats = deduper.stats();
            assert!(deduper.has_hit_memory_limit() && stats.memory <= limit, "{stats:?}");
            assert!(stats.keys >= limit / 100 * 4, "{limit} bytes are half unused: {stats:?}");
            assert_eq!(stats.keys + stats.unlearned, 50_000);
            assert_eq!(count_first(&mut deduper, 0..stats.keys), 0);
            assert_eq!(first_seen(&mut deduper, &[49_999, 49_999]), [true, true]);
        }
    }
}

#[test]
fn learning_resumes_when_a_generation_expires() {
    let counts = (0..20).map(|quarter| if quarter == 0 { 100_000 } else { 1_000 });
    let (memory, mut deduper) = memory_over(options().max_memory(200_000), counts);
    assert!(deduper.has_hit_memory_limit() && memory.iter().all(|&bytes| bytes <= 200_000));
    assert_eq!(count_first(&mut deduper, 19 << 32..(19 << 32) + 1_000), 0);
}

#[test]
fn a_stream_that_fits_is_not_starved_by_a_high_guess() {
    for options in [options(), options().expected_count(1_000_000_000)] {
        let (_, deduper) = memory_over(options.max_memory(600_000), (0..20).map(|_| 5_000));
        assert!(!deduper.has_hit_memory_limit(), "{deduper:?}");
    }
}

#[test]
fn wild_times_do_not_take_the_memory_of_the_stream() {
    let options = options().window(WINDOW).expected_count(200_000).max_memory(4_000_000);
    let mut deduper = options.build().unwrap();
    for quarter in 0..20 {
        count_first_at(&mut deduper, quarter << 32..(quarter << 32) + 30_000, quarter * W / 4);
        count_first_at(&mut deduper, u64::MAX - 1..u64::MAX, (quarter + 1) * 1_000 * W);
    }
    assert!(!deduper.has_hit_memory_limit(), "{deduper:?}");
}

#[test]
fn a_count_that_seems_not_to_fit_fails_at_the_start_unless_a_limit_is_given() {
    let huge = || options().expected_count(2_000_000_000_000);
    assert!(matches!(huge().build(), Err(Error::OutOfMemory { .. })));
    assert!(huge().max_memory(u64::MAX).build().is_ok());
}
