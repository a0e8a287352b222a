//! Saving and resuming a deduper.

use std::fs;

use bloomline::{DedupStats, Deduper, FileType, HashAlgorithm, Normalization};

use crate::support::{ManualClock, W, WINDOW, assert_fails, count_first, filled, scratch};

#[test]
fn only_a_commit_with_something_new_writes() {
    let (folder, path) = scratch("state");
    let open = || Deduper::options().open(&path).unwrap();
    open().commit().unwrap();
    assert_eq!(count_first(&mut open(), 0..10), 10);
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let mut deduper = open();
    assert_eq!(count_first(&mut deduper, 0..10), 10);
    assert!(deduper.has_uncommitted());
    deduper.commit().unwrap();
    assert_eq!(FileType::of(&path).unwrap(), Some(FileType::DedupState));
    fs::remove_file(&path).unwrap();
    assert_eq!(count_first(&mut deduper, 0..10), 0);
    deduper.commit().unwrap();
    assert!(!path.exists());
}

#[test]
fn a_failed_commit_can_be_retried() {
    let (_folder, path) = scratch("state");
    let mut deduper = Deduper::options().open(&path).unwrap();
    count_first(&mut deduper, 0..10);
    fs::create_dir(&path).unwrap();
    assert_fails(deduper.commit(), "not a regular file");
    fs::remove_dir(&path).unwrap();
    deduper.commit().unwrap();
    assert_eq!(DedupStats::of_state(&path).unwrap().keys, 10);
}

#[test]
fn a_state_has_one_writer_and_any_number_of_readers() {
    let (_folder, path) = scratch("state");
    let mut deduper = Deduper::options().key_rule("id").open(&path).unwrap();
    count_first(&mut deduper, 0..5_000);
    deduper.commit().unwrap();
    assert_fails(Deduper::options().key_rule("id").open(&path), "another writer");
    let held = |stats: DedupStats| (stats.keys, stats.memory, stats.kinds, stats.key_rule);
    assert_eq!(held(DedupStats::of_state(&path).unwrap()), held(deduper.stats()));
}

#[test]
fn other_settings_do_not_resume() {
    let (_folder, path) = scratch("state");
    let same = || Deduper::options().window(WINDOW).key_rule("id");
    let mut deduper = same().rate(1e-12).hash(HashAlgorithm::SipHash).open(&path).unwrap();
    count_first(&mut deduper, 0..10);
    deduper.commit().unwrap();
    drop(deduper);
    let (before, nfc) =
        (fs::read(&path).unwrap(), Normalization { nfc: true, ..Default::default() });
    for (options, difference) in [
        (same().key_rule("host"), r#"key rule ("id" and "host")"#),
        (same().window(WINDOW * 2), "window (400s and 800s)"),
        (Deduper::options().key_rule("id"), "window (400s and none)"),
        (same().normalization(nfc), "normalisation (none and nfc)"),
        (same().rate(1e-6), "rate (1e-12 and 1e-6)"),
        (same().hash(HashAlgorithm::Xxh3), "hash (siphash and xxh3)"),
    ] {
        assert_fails(options.open(&path), difference);
    }
    assert_eq!(fs::read(&path).unwrap(), before);
    assert_eq!(same().open(&path).unwrap().stats().rate, 1e-12);

    assert_fails(filled(1, 0.5, 0..1).save(&path), "will not be overwritten");
    fs::remove_file(&path).unwrap();
    filled(1, 0.5, 0..1).save(&path).unwrap();
    assert_fails(same().open(&path), "not a Bloomline dedup state");
}

#[test]
fn each_state_draws_its_own_seed() {
    let [a, b] = [(); 2].map(|()| Deduper::options().build().unwrap().hasher().digest("key"));
    assert_ne!(a, b);
}

#[test]
fn downtime_counts_and_a_clock_set_back_forgets() {
    let ((_folder, path), clock) = (scratch("state"), ManualClock::default());
    let run = |seconds| {
        clock.set(seconds);
        let mut deduper =
            Deduper::options().window(WINDOW).clock(clock.clone()).open(&path).unwrap();
        let emitted = count_first(&mut deduper, 0..10);
        deduper.commit().unwrap();
        emitted
    };
    assert_eq!([0, W, 2 * W, 2 * W - 1, 2 * W].map(run), [10, 0, 10, 10, 0]);
}

#[test]
fn refusals_that_are_never_retried_expire_with_the_window() {
    let ((_folder, path), clock) = (scratch("state"), ManualClock::default());
    let mut deduper = Deduper::options().window(WINDOW).clock(clock.clone()).open(&path).unwrap();
    let size_after = |round: u64| {
        clock.set(round * 2 * W);
        let keys: Vec<u64> = (round * 1_000..(round + 1) * 1_000).collect();
        assert!(deduper.deliver(&keys[..], |_| Err::<(), _>(())).is_err());
        deduper.commit().unwrap();
        path.metadata().unwrap().len()
    };
    let sizes = [0, 1, 2].map(size_after);
    assert_eq!(sizes, [sizes[0]; 3]);
}
