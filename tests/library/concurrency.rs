//! Threads that share one filter.

use std::sync::Barrier;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;

use bloomline::{AtomicBloomFilter, BloomFilter};

use crate::support::{count_found, filled};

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
        let filter = AtomicBloomFilter::new(KEYS, 1e-9).unwrap();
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
