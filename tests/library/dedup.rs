//! De-duplication with no window, and sinks that refuse records.

use std::collections::HashSet;

use bloomline::{Deduper, HashAlgorithm, Normalization, keys_from_fn};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{binomial_interval, count_first, first_seen, random, scratch, seeded};

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn output_equals_a_set_through_growth_refusals_and_restarts(
        stream: u64,
        distinct in 1..200_000u64,
        expected in prop::option::of(0..3_000u64),
        hash in prop::sample::select(HashAlgorithm::ALL),
        batches in vec((prop_oneof![0..20u64, 0..20_000u64], 0..6u8), 1..30),
    ) {
        let (_folder, path) = scratch("state");
        let open = || {
            let options = Deduper::options().rate(1e-14).hash(hash);
            expected.into_iter().fold(options, |options, n| options.expected_count(n)).open(&path).unwrap()
        };
        let (mut deduper, mut start) = (open(), 0);
        let (mut seen, mut committed) = (HashSet::new(), HashSet::new());
        for (length, event) in batches {
            let keys: Vec<_> = (start..start + length).map(|n| random(stream, n) % distinct).collect();
            start += length;
            let first = first_seen(&mut deduper, &keys);
            if event < 2 {
                let mut in_batch = HashSet::new();
                let unseen = keys.iter().map(|key| !seen.contains(key) && in_batch.insert(key));
                prop_assert!(unseen.eq(first.clone()));
                deduper.refuse(&keys[..], &first);
            } else {
                prop_assert!(keys.iter().map(|&key| seen.insert(key)).eq(first));
            }
            if event == 0 || event == 2 {
                deduper.commit().unwrap();
                committed.clone_from(&seen);
            }
            if event == 0 || event == 3 {
                drop(deduper);
                deduper = open();
                seen.clone_from(&committed);
            }
        }
    }
}

#[test]
fn a_count_that_is_too_low_loses_nothing() {
    let mut deduper = Deduper::options().rate(1e-14).expected_count(1_000).build().unwrap();
    assert_eq!(count_first(&mut deduper, 0..100_000), 100_000);
    assert_eq!(count_first(&mut deduper, 0..100_000), 0);
    let stats = deduper.stats();
    assert_eq!((stats.read, stats.emitted, stats.dropped), (200_000, 100_000, 100_000));
    assert!(stats.keys == 100_000 && stats.stages > 1 && stats.current_rate <= stats.rate);
}

#[test]
fn a_refused_batch_arrives_whole_when_it_is_retried() {
    let mut deduper = Deduper::options().build().unwrap();
    assert!(deduper.is_first(1u64));
    let (batch, expected) = (&[1u64, 2, 3, 2][..], vec![false, true, true, false]);
    for _ in 0..3 {
        assert_eq!(
            deduper.deliver(batch, |first| Err::<(), _>(first.to_vec())),
            Err(expected.clone())
        );
    }
    assert_eq!(deduper.deliver(batch, |first| Ok::<_, ()>(first.to_vec())), Ok(expected));
    assert_eq!(first_seen(&mut deduper, batch), [false; 4]);
}

#[test]
fn records_without_a_key_pass_and_text_is_normalised() {
    let rules = Normalization { ignore_case: true, ..Normalization::default() };
    let mut deduper = Deduper::options().normalization(rules).build().unwrap();
    let keys = [None, Some("a"), None, Some("A"), Some(""), Some("")];
    let mut first = [false; 6];
    deduper.first_seen(keys_from_fn(6, |index| keys[index]), &mut first);
    assert_eq!(first, [true, true, true, false, true, false]);
    assert_eq!(deduper.stats().keys, 2);
}

#[test]
fn the_expected_losses_match_the_real_ones() {
    const KEYS: u64 = 1_000_000;
    let mut deduper = Deduper::options().rate(0.01).expected_count(200_000).build().unwrap();
    let lost = KEYS - count_first(&mut deduper, 0..KEYS);
    let expected = deduper.stats().expected_lost;
    // The seed is random here, so the margin is many deviations wide.
    assert!((0.85..1.15).contains(&(lost as f64 / expected)), "{lost} against {expected}");
    assert!(lost < *binomial_interval(KEYS, 0.01).end());
}

#[test]
fn a_key_with_a_missing_part_passes_unless_that_is_allowed() {
    let keys = [(Some("a"), None), (None, None), (Some("a"), Some([None::<u8>]))].repeat(4);
    for (allow_missing, repeats) in [(false, [true, true, false]), (true, [false, true, false])] {
        for is_hashed in [false, true] {
            let mut deduper = Deduper::options().allow_missing(allow_missing).build().unwrap();
            let (digests, mut first) = (deduper.hasher().digest_batch(&keys), [false; 12]);
            match is_hashed {
                true => {
                    deduper.first_seen(bloomline::keys_from_fn(12, |at| digests[at]), &mut first)
                }
                false => deduper.first_seen(&keys, &mut first),
            }
            assert_eq!(first[..], [[true; 3], repeats, repeats, repeats].concat());
        }
    }
}

#[test]
fn a_sink_that_panics_loses_no_record() {
    let mut deduper = Deduper::options().build().unwrap();
    let deliver = || deduper.deliver(["a"], |_| -> Result<(), ()> { panic!("in the sink") });
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(deliver)).is_err());
    assert!(deduper.is_first("a"));
}

#[test]
fn screened_batches_get_the_answers_of_plain_ones_however_stale() {
    let window = Some(crate::support::WINDOW);
    for (window, is_sliding) in [(None, false), (window, false), (window, true)] {
        let clock = crate::support::ManualClock::default();
        let [mut plain, mut screened] = [(); 2].map(|()| {
            let options = Deduper::options().clock(clock.clone()).sliding(is_sliding);
            window.into_iter().fold(options, |options, it| options.window(it)).build().unwrap()
        });
        let (screen, mut waiting) = (screened.screen(), std::collections::VecDeque::new());
        for step in 0..60 {
            let keys: Vec<u64> =
                (0..5_000).map(|at| crate::support::random(step, at) % 200_000).collect();
            waiting.push_back((screen.screen(&keys), keys));
            clock.set(step * 30);
            if step < 4 {
                continue;
            }
            let (batch, keys) = waiting.pop_front().unwrap();
            let mut first = vec![false; keys.len()];
            screened.first_screened(batch, None, &mut first);
            assert!(first == crate::support::first_seen(&mut plain, &keys), "step {step}");
            if step % 20 == 0 {
                [&mut plain, &mut screened].into_iter().for_each(|it| it.refuse(&keys, &first));
            }
        }
    }
}
