//! The filter that needs no count.

use std::ops::Range;

use bloomline::GrowingFilter;

use crate::support::{binomial_interval, count_true};

fn count_found(filter: &GrowingFilter, keys: Range<u64>) -> u64 {
    let mut found = vec![false; keys.clone().count()];
    filter.contains_batch(keys, &mut found);
    count_true(&found)
}

/// The keys `0..end` that fill each stage but for the last hundred or fewer.
fn ends_of_stages(rate: f64, keys: u64) -> Vec<u64> {
    let mut filter = GrowingFilter::new(rate).unwrap();
    let grows = |&start: &u64| {
        let bytes = filter.bytes();
        filter.insert_batch(start..start + 100).unwrap();
        bytes > 0 && filter.bytes() > bytes
    };
    (0..keys).step_by(100).filter(grows).collect()
}

#[test]
fn the_rate_holds_just_before_each_growth() {
    const QUERIES: u64 = 300_000;
    let ends = ends_of_stages(0.01, 3_500_000);
    assert!(ends.len() >= 4, "{ends:?}");
    let (mut filter, mut start) = (GrowingFilter::new(0.01).unwrap(), 0);
    for end in ends {
        filter.insert_batch(start..end).unwrap();
        start = end;
        assert_eq!(count_found(&filter, 0..end), end);
        let (found, model) =
            (count_found(&filter, 1 << 40..(1 << 40) + QUERIES), filter.current_rate());
        assert!(model <= 0.01, "{model} at {end} keys");
        // The bits of the small first stage scatter around the model.
        let [low, high] = [0.85, 1.15].map(|factor| binomial_interval(QUERIES, model * factor));
        assert!((low.start()..=high.end()).contains(&&found), "{found} against {model} at {end}");
    }
}

#[test]
fn past_ten_million_keys_each_takes_at_most_120_bits() {
    const STEP: u64 = 100_000;
    let (mut filter, mut growths) = (GrowingFilter::new(1e-9).unwrap(), 0);
    for start in (0..13_500_000).step_by(STEP as usize) {
        let bytes = filter.bytes();
        filter.insert_batch(start..start + STEP).unwrap();
        if start >= 10_000_000 {
            growths += u32::from(filter.bytes() > bytes);
            assert!(filter.bytes() * 8 <= 120 * start, "{} bytes at {start}", filter.bytes());
        }
    }
    assert!(growths > 0, "memory per key peaks at a growth, so the test must see one");
    assert!(filter.current_rate() <= 1e-9);
}

#[test]
fn repeats_take_no_room() {
    let mut filter = GrowingFilter::new(1e-9).unwrap();
    assert!(!filter.contains(0) && filter.insert(0u64).unwrap() && filter.contains(0));
    filter.insert_batch(0..4_096).unwrap();
    let bytes = filter.bytes();
    let mut new = [true; 4_096];
    filter.insert_new_batch(0..4_096, &mut new).unwrap();
    assert_eq!((count_true(&new), filter.count(), filter.bytes()), (0, 4_096, bytes));
}
