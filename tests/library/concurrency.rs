//! Threads that share one filter.

use std::sync::Barrier;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;

use bloomline::{AtomicBloomFilter, BloomFilter};

use crate::support::{assert_fails, count_found, filled, scratch, shaped};

/// Starts `work` on each thread at the same moment.
fn together<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (barrier, work) = (&Barrier::new(threads), &work);
    thread::scope(|scope| {
        let start = |index| {
            scope.spawn(move || {
                barrier.wait();
                work(index)
            })
        };
        let running: Vec<_> = (0..threads).map(start).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn racing_inserts_report_each_key_new_exactly_once() {
    const KEYS: u64 = 10_000;
    for round in 0..20 {
        // Small and flat, large and paged, and large and flat as in the first release.
        let shape = [(1_000, 3), (2_500 * 64, 3), (160_001, 3)][round as usize % 3];
        let filter = AtomicBloomFilter::from(shaped(BloomFilter::builder(), shape.0, shape.1));
        let told = together(8, |thread| {
            let keys = round * KEYS..(round + 1) * KEYS;
            if thread % 2 == 0 {
                return keys.map(|key| filter.insert_new(key)).collect();
            }
            let mut new = vec![false; KEYS as usize];
            filter.insert_new_batch(keys, &mut new);
            new
        });
        for key in 0..KEYS as usize {
            assert_eq!(told.iter().filter(|new| new[key]).count(), 1, "key {key}");
        }
    }
}

#[test]
fn a_finished_insert_is_found_while_others_go_on() {
    const KEYS: u64 = 100_000;
    const STEP: u64 = 50;
    let filter = AtomicBloomFilter::new(4 * KEYS, 1e-4).unwrap();
    let done = [0, 1, 2, 3].map(|thread| AtomicU64::new(thread * KEYS));
    together(4, |thread| {
        let (own, other) = (thread as u64 * KEYS, (thread + 1) % 4);
        for start in (own..own + KEYS).step_by(STEP as usize) {
            if thread % 2 == 0 {
                filter.insert_batch(start..start + STEP);
            } else {
                (start..start + STEP).for_each(|key| filter.insert(key));
            }
            done[thread].store(start + STEP, Release);
            let published = other as u64 * KEYS..done[other].load(Acquire);
            assert!(published.clone().rev().take(STEP as usize).all(|key| filter.contains(key)));
            if start % 20_000 == 0 {
                let found = count_found(&filter.snapshot().unwrap(), published.clone());
                assert_eq!(found, published.end - published.start);
            }
        }
    });
    assert_eq!(BloomFilter::from(filter), filled(4 * KEYS, 1e-4, 0..4 * KEYS));
}

#[test]
fn a_loader_takes_keys_from_more_threads_than_the_pool_has() {
    let mut filter = BloomFilter::new(800_000, 1e-4).unwrap();
    let loader = filter.loader();
    together(8, |thread| {
        for start in (thread as u64 * 1_000..800_000).step_by(8_000) {
            loader.insert_batch(start..start + 1_000);
        }
    });
    drop(loader);
    assert_eq!(filter, filled(800_000, 1e-4, 0..800_000));
}

#[test]
fn many_writers_lose_no_bit_in_any_layout() {
    const EACH: u64 = 12_000;
    for (blocks, blocks_per_key) in [(20_000, 2), (140_001, 1), (2_200 * 64, 2), (140_001, 2)] {
        let mut whole = shaped(BloomFilter::builder(), blocks, blocks_per_key);
        let shared = AtomicBloomFilter::from(whole.clone());
        together(64, |thread| {
            let step = [1, 5, 40, 1_000, 4_000][thread % 5];
            for start in (thread as u64 * EACH..).step_by(step).take(EACH as usize / step) {
                shared.insert_batch(start..start + step as u64);
            }
        });
        whole.insert_batch(0..64 * EACH);
        assert!(BloomFilter::from(shared) == whole, "{blocks} blocks, {blocks_per_key} per key");
    }
}

#[test]
fn a_shared_filter_tells_of_repeats_in_order_whether_or_not_it_sorts() {
    let keys: Vec<_> = (0..100_000u64).map(|n| (n % 11 != 0).then_some(n * n % 30_011)).collect();
    let mut plain = BloomFilter::new(3_000_000, 1e-6).unwrap();
    let shared = AtomicBloomFilter::from(plain.clone());
    let (mut expected, mut new) = (vec![false; keys.len()], vec![true; keys.len()]);
    plain.insert_new_batch(&keys, &mut expected);
    shared.insert_new_batch(&keys, &mut new);
    assert!(new == expected && BloomFilter::from(shared) == plain);
}

#[test]
fn a_shared_filter_is_saved_and_checked_while_inserts_go_on() {
    let (_folder, path) = scratch("filter");
    let filter = AtomicBloomFilter::from(filled(3_000_000, 1e-6, 0..1_000));
    together(2, |thread| match thread {
        0 => filter.insert_batch(1_000..500_000),
        _ => filter.save(&path).unwrap(),
    });
    assert_eq!(count_found(&BloomFilter::load(&path).unwrap(), 0..1_000), 1_000);
    filter.save(&path).unwrap();
    assert!(std::fs::read(&path).unwrap() == filled(3_000_000, 1e-6, 0..500_000).to_bytes());
    assert!(filter.check_capacity().is_ok());
    assert_fails(
        AtomicBloomFilter::from(filled(100, 1e-6, 0..900)).check_capacity(),
        "over capacity",
    );
}
