//! Windows on arrival time and on records' own times.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use bloomline::{DedupOptions, Deduper};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{
    ManualClock, Record, W, WINDOW, assert_fails, count_first, count_first_at, first_seen,
    first_seen_at, random, scratch, seeded, time,
};

const QUARTER: u64 = W / 4;
const FAR: u64 = 1_000 * W;

fn options() -> DedupOptions {
    Deduper::options().rate(1e-14).window(WINDOW)
}

/// Remembers for ever when each key was emitted.
#[derive(Default)]
struct Oracle(HashMap<u64, Vec<u64>>);

impl Oracle {
    fn is_first(&mut self, (key, seconds): Record) -> bool {
        let emitted = self.0.entry(key).or_default();
        let first = emitted.iter().all(|then| (then / QUARTER).abs_diff(seconds / QUARTER) > 4);
        emitted.extend(first.then_some(seconds));
        first
    }
}

/// The seconds since the batch before, the number of records, and whether a restart follows.
fn batches() -> impl Strategy<Value = Vec<(u64, u64, bool)>> {
    let gaps = prop_oneof![8 => 0..QUARTER, 2 => 0..2 * W, 1 => Just(FAR)];
    let lengths = prop_oneof![3 => 0..5u64, 3 => 0..300u64, 1 => 4_000..6_000u64];
    vec((gaps, lengths, prop::bool::weighted(0.1)), 1..60)
}

/// Times that jump both ways, as from several hosts with wrong clocks.
fn wild_records() -> impl Strategy<Value = Vec<Record>> {
    let quarters = prop_oneof![8 => 0..14u64, 1 => 0..4_000u64];
    vec((quarters, vec(0..25u64, 1..6)), 0..60).prop_map(|runs| {
        let records = |(quarter, keys): (u64, Vec<u64>)| {
            keys.into_iter().map(move |key| (key, quarter * QUARTER))
        };
        runs.into_iter().flat_map(records).collect()
    })
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn output_equals_the_oracle_through_growth_and_restarts(
        stream: u64,
        distinct in prop_oneof![1..50u64, 1..30_000u64],
        on_arrival: bool,
        batches in batches(),
    ) {
        let ((_folder, path), clock) = (scratch("state"), ManualClock::default());
        let open = || options().clock(clock.clone()).open(&path).unwrap();
        let (mut deduper, mut oracle, mut now, mut start) = (open(), Oracle::default(), 0, 0);
        for (gap, length, restart) in batches {
            now += gap;
            clock.set(now);
            let keys: Vec<_> = (start..start + length).map(|n| random(stream, n) % distinct).collect();
            // Records may be a quarter of the window out of order.
            let jitter = |n| if on_arrival { 0 } else { random(!stream, n) % QUARTER };
            let records: Vec<Record> = keys.iter().zip(start..).map(|(&key, n)| (key, now + jitter(n))).collect();
            start += length;
            let first = match on_arrival {
                true => first_seen(&mut deduper, &keys),
                false => first_seen_at(&mut deduper, &records),
            };
            prop_assert!(records.iter().map(|&record| oracle.is_first(record)).eq(first), "at {now}");
            if restart {
                deduper.commit().unwrap();
                drop(deduper);
                deduper = open();
            }
        }
        prop_assert!(deduper.stats().current_rate <= 1e-14);
    }

    #[test]
    fn wild_times_drop_only_repeats_in_any_batching(records in wild_records(), length in 2..40usize) {
        let run = |length| -> Vec<bool> {
            let mut deduper = options().build().unwrap();
            records.chunks(length).flat_map(|batch| first_seen_at(&mut deduper, batch)).collect()
        };
        let first = run(1);
        prop_assert_eq!(&run(length), &first);
        prop_assert_eq!(&run(usize::MAX), &first);
        for (index, &(key, seconds)) in records.iter().enumerate().filter(|&(index, _)| !first[index]) {
            let suppresses = |(&(other, then), &emitted): (&Record, &bool)| {
                emitted && other == key && then.abs_diff(seconds) <= W + QUARTER
            };
            prop_assert!(records[..index].iter().zip(&first).any(suppresses), "record {index}");
        }
    }
}

#[test]
fn a_key_is_suppressed_for_one_window_and_a_quarter_at_most() {
    for on_arrival in [true, false] {
        for phase in [0, 1, QUARTER / 2, QUARTER - 1] {
            let clock = ManualClock::default();
            let mut deduper = options().clock(clock.clone()).build().unwrap();
            let is_first = |&seconds: &u64| {
                clock.set(seconds);
                match on_arrival {
                    true => deduper.is_first(7u64),
                    false => first_seen_at(&mut deduper, &[(7, seconds)])[0],
                }
            };
            let emitted: Vec<u64> = (phase..10 * W).filter(is_first).collect();
            assert!(emitted.len() >= 8 && emitted[0] == phase, "{emitted:?}");
            for pair in emitted.windows(2) {
                assert!((W + 1..=W + QUARTER).contains(&(pair[1] - pair[0])), "{emitted:?}");
            }
        }
    }
}

#[test]
fn a_jump_ends_in_the_same_place_in_any_batching() {
    let quarters = [(0, 0), (1, 0), (2, 0), (3, 9), (4, 9), (5, 10), (6, 10), (7, 5), (7, 5)];
    let records = quarters.map(|(key, quarter)| (key, quarter * QUARTER));
    for length in 1..=records.len() {
        let mut deduper = options().build().unwrap();
        records.chunks(length).for_each(|batch| _ = first_seen_at(&mut deduper, batch));
        assert_eq!(deduper.stats().unjudged, 1, "in batches of {length}");
    }
}

#[test]
fn one_wild_time_expires_nothing() {
    let eons = Duration::from_secs(1 << 40);
    let mut deduper = options().build().unwrap();
    assert_eq!(count_first_at(&mut deduper, 0..100, 0), 100);
    for (key, wild) in
        (1_000u64..).zip([time(FAR), UNIX_EPOCH + eons, UNIX_EPOCH - eons, UNIX_EPOCH])
    {
        let mut first = [false; 50];
        deduper.first_seen_at(&[key; 50][..], &[Some(wild); 50], &mut first);
        assert!(first[0]);
        assert_eq!(count_first_at(&mut deduper, 0..100, 1), 0);
    }
    // More of them than there are generations, each among good records.
    for n in 1..100 {
        assert_eq!(first_seen_at(&mut deduper, &[(2_000 + n, n * FAR), (n, 2)]), [true, false]);
    }
}

#[test]
fn a_wild_first_record_does_not_make_the_rest_late() {
    let mut deduper = options().build().unwrap();
    assert_eq!(count_first_at(&mut deduper, 999..1_000, FAR), 1);
    assert_eq!(count_first_at(&mut deduper, 0..100, 0), 100);
    assert_eq!(count_first_at(&mut deduper, 0..100, 1), 0);
}

#[test]
fn late_records_and_those_without_a_time_pass_and_are_counted() {
    let mut deduper = options().build().unwrap();
    assert_eq!(count_first_at(&mut deduper, 0..10, FAR), 10);
    assert_eq!(count_first_at(&mut deduper, 0..10, FAR - W), 0);
    assert_eq!(count_first_at(&mut deduper, 0..10, FAR - 3 * W), 10);
    let mut first = [false; 3];
    deduper.first_seen_at(&[0u64; 3][..], &[None, Some(time(FAR)), None], &mut first);
    assert_eq!(first, [true, false, true]);
    assert_eq!(deduper.stats().unjudged, 12);
    assert_eq!(deduper.first_late_time(), Some(time(FAR - 3 * W)));
}

#[test]
fn a_replay_repeats_old_records_and_drops_recent_ones() {
    let records: Vec<Record> = (0..40_000).map(|n| (n / 2, n / 10)).collect();
    let mut deduper = options().build().unwrap();
    let original = first_seen_at(&mut deduper, &records);
    assert!(original.chunks(2).all(|pair| pair == [true, false]));
    let replay = first_seen_at(&mut deduper, &records);
    assert!(replay[..30_000] == original[..30_000]);
    assert!(!replay[36_000..].contains(&true));
}

#[test]
fn short_runs_add_up_to_a_jump_and_to_a_rewind() {
    let (_folder, path) = scratch("state");
    let run = |keys, seconds| {
        let mut deduper = options().open(&path).unwrap();
        let emitted = count_first_at(&mut deduper, keys, seconds);
        deduper.commit().unwrap();
        (emitted, deduper.stats().keys)
    };
    assert_eq!(run(0..100, 0), (100, 100));
    assert_eq!([(); 3].map(|()| run(0..4_000, FAR)), [(4_000, 4_100), (0, 4_100), (0, 4_000)]);
    // That clock was wrong, and the true times come back.
    assert_eq!([run(0..100, 1).0, run(0..100, 1).0], [100, 0]);
}

#[test]
fn a_few_records_from_a_fast_clock_expire_nothing() {
    let mut deduper = options().build().unwrap();
    assert_eq!(count_first_at(&mut deduper, 0..100, 0), 100);
    assert_eq!(count_first_at(&mut deduper, 100..5_000, FAR), 4_900);
    assert_eq!(count_first_at(&mut deduper, 0..100, 1), 0);
}

#[test]
fn two_clocks_are_each_judged_exactly_in_flat_memory() {
    for offset in [6 * QUARTER, 9 * QUARTER + 1, FAR] {
        let (mut deduper, mut oracle) = (options().build().unwrap(), Oracle::default());
        for seconds in 0..20 * W {
            let records = [(seconds % 700, seconds), (1_000 + seconds % 300, seconds + offset)];
            let expected = records.map(|record| oracle.is_first(record));
            assert_eq!(first_seen_at(&mut deduper, &records), expected, "{offset} at {seconds}");
        }
        assert!(deduper.stats().stages <= 12);
    }
}

#[test]
fn a_retried_batch_that_spans_windows_loses_nothing() {
    let mut deduper = options().build().unwrap();
    count_first_at(&mut deduper, 0..10, 0);
    let records = [(77, 0), (77, 1), (77, 2 * W), (77, 2 * W + 1)];
    let first = first_seen_at(&mut deduper, &records);
    assert_eq!(first, [true, false, true, false]);
    deduper.refuse(&[77u64; 4][..], &first);
    assert_eq!(first_seen_at(&mut deduper, &records), first);
    assert_eq!(first_seen_at(&mut deduper, &records), [false; 4]);
}

#[test]
fn a_retried_key_is_suppressed_from_its_delivery() {
    let clock = ManualClock::default();
    let mut deduper = options().clock(clock.clone()).build().unwrap();
    assert!(deduper.deliver(&[1u64][..], |_| Err::<(), _>(())).is_err());
    for (seconds, first) in [(W, true), (2 * W, false), (2 * W + QUARTER, true)] {
        clock.set(seconds);
        assert_eq!(deduper.is_first(1u64), first, "at {seconds}");
    }
}

#[test]
fn a_clock_that_steps_never_stretches_a_window() {
    let clock = ManualClock::default();
    let mut deduper = options().clock(clock.clone()).build().unwrap();
    for seconds in [FAR, FAR - 1, 0, 2 * FAR, 1] {
        clock.set(seconds);
        assert_eq!(count_first(&mut deduper, 0..100), 100, "at {seconds}");
        assert_eq!(count_first(&mut deduper, 0..100), 0, "at {seconds}");
    }
}

#[test]
fn the_system_clock_is_the_default() {
    let mut brief = options().window(Duration::from_millis(4)).build().unwrap();
    let mut long = options().window(Duration::from_secs(86_400)).build().unwrap();
    assert!(brief.is_first(1u64) && long.is_first(1u64));
    std::thread::sleep(Duration::from_millis(10));
    assert!(brief.is_first(1u64) && !long.is_first(1u64));
}

#[test]
fn a_window_has_limits() {
    for window in [Duration::ZERO, Duration::MAX] {
        assert_fails(options().window(window).build(), "the window must be");
    }
}

#[test]
fn contains_says_what_would_be_dropped_and_changes_nothing() {
    let clock = ManualClock::default();
    let mut deduper = Deduper::options().window(WINDOW).clock(clock.clone()).build().unwrap();
    let known = |deduper: &Deduper| {
        let mut found = [true; 12];
        deduper.contains_batch(0..12, &mut found);
        assert!((0..12).map(|key| deduper.contains(key)).eq(found));
        (0..12).filter(|&key| found[key]).collect::<Vec<_>>()
    };
    clock.set(W);
    deduper.first_seen(0..4, &mut [false; 4]);
    deduper.refuse([2], &[true]);
    assert_eq!(known(&deduper), [0, 1, 3]);
    for (seconds, expected) in [(2 * W, 3), (2 * W + W / 4, 0), (0, 0), (W, 3)] {
        clock.set(seconds);
        assert_eq!(known(&deduper).len(), expected, "at {seconds}");
    }
    assert_eq!(deduper.stats().read, 4);

    let mut by_record_time = Deduper::options().window(WINDOW).build().unwrap();
    first_seen_at(&mut by_record_time, &[(1, 0), (2, W), (3, W + W / 2)]);
    assert_eq!(known(&by_record_time), [1, 2, 3], "a late record may yet be judged by the first");
}

#[test]
fn times_that_go_back_and_forth_are_judged_as_one_by_one() {
    use crate::support::{first_seen_at, random};

    let record = |at: u64| {
        let behind = [0, 0, 70, 130, 450, 20 * W][random(2, at) as usize % 6];
        (random(1, at) % [5, 30_000][at as usize % 2], 20 * W + at / 20 - behind)
    };
    let records: Vec<_> = (0..60_000).map(record).collect();
    let [mut whole, mut single] =
        [(); 2].map(|()| Deduper::options().window(WINDOW).build().unwrap());
    let one_by_one: Vec<_> =
        records.iter().flat_map(|&it| first_seen_at(&mut single, &[it])).collect();
    assert!(first_seen_at(&mut whole, &records) == one_by_one);
    assert_eq!(
        (whole.stats().unjudged, whole.stats().keys),
        (single.stats().unjudged, single.stats().keys)
    );
}

#[test]
fn a_sliding_window_counts_from_the_last_sighting() {
    use crate::support::{first_seen_at, random};

    let records: Vec<_> = (0..40_000).map(|at| (random(3, at) % 3_000, at / 8)).collect();
    let mut deduper = Deduper::options().window(WINDOW).sliding(true).build().unwrap();
    let mut last_seen = std::collections::HashMap::new();
    for (&(key, now), is_first) in records.iter().zip(first_seen_at(&mut deduper, &records)) {
        let quiet = last_seen.insert(key, now).map_or(u64::MAX, |before| now - before);
        assert!(if is_first { quiet > W } else { quiet < W + W / 4 }, "{key} at {now}");
    }
    assert!(Deduper::options().sliding(true).build().is_err());
}
