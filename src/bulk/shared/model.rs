//! The locking protocol under loom.

use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;

use super::*;
use crate::block::WORDS;
use crate::hash::Hashing;
use crate::layout::Spec;
use crate::probe::Line;

/// One word stands for all eight: each has the same part in the protocol.
struct OneWord(AtomicU64);

impl Line for OneWord {
    fn load<L: Lanes>(&self, lanes: L) -> L::Vector {
        let mut words = [u64::MAX; WORDS];
        words[0] = self.0.load(Relaxed);
        lanes.load(words)
    }
}

impl SharedLine for OneWord {
    fn store<L: Lanes>(&self, lanes: L, words: L::Vector) {
        self.0.store(lanes.store(words)[0], Relaxed);
    }
}

impl Lock for loom::sync::Mutex<()> {
    type Guard<'a> = loom::sync::MutexGuard<'a, ()>;

    fn take(&self) -> Self::Guard<'_> {
        self.lock().unwrap()
    }
}

#[derive(Default)]
struct NoLock;

impl Lock for NoLock {
    type Guard<'a> = ();

    fn take(&self) {}
}

#[derive(Clone, Copy)]
enum Call {
    Single,
    Batch,
    Roaming,
}

/// In a table of two pages, a digest whose first block is in `page`, and its second in the other
/// one if the table is flat. It has `bit` in its first block.
fn digest(page: u64, bit: u64) -> Digest {
    Digest::new(crate::Kind::Text, u128::from(bit << 58 | 1 << 31) << 64 | u128::from(page << 63))
}

/// Explores the schedules and weak-memory outcomes of two threads that insert these keys.
fn race<L: Lock + Send + Sync + 'static>(paged: bool, writers: [(Call, [Digest; 2]); 2]) {
    let layout = Layout { blocks: 2 * PAGE_BLOCKS, blocks_per_key: 2, paged };
    let prober = Prober::new(&Spec::new(Hashing::default(), layout)).unwrap();
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    let explore = move || {
        let blocks: Vec<_> = (0..layout.blocks).map(|_| OneWord(AtomicU64::new(0))).collect();
        let shared = Arc::new((RangeLocks::<L>::new(layout, 1), blocks));
        let threads = writers.map(|(call, keys)| {
            let shared = shared.clone();
            let write = move || {
                let ((locks, blocks), mut new) = (&*shared, [false; 2]);
                match call {
                    Call::Single => new = keys.map(|key| locks.insert_one(&prober, blocks, key)),
                    Call::Batch => locks.insert(&prober, blocks, keys, Some(&mut new), |_| ()),
                    Call::Roaming => _ = prober.insert_new(locks.roaming(blocks), keys, &mut new),
                }
                assert!(keys.iter().all(|&key| prober.contains_one(blocks, key)), "a bit is lost");
                keys.into_iter().zip(new).collect::<Vec<_>>()
            };
            loom::thread::Builder::new().stack_size(1 << 17).spawn(write).unwrap()
        });
        let told: Vec<_> = threads.into_iter().flat_map(|it| it.join().unwrap()).collect();
        for &(key, _) in &told {
            assert!(prober.contains_one(&shared.1, key), "a bit is lost");
            assert_eq!(told.iter().filter(|&&it| it == (key, true)).count(), 1, "one is new");
        }
    };
    model.check(explore);
}

type Locked = loom::sync::Mutex<()>;

#[test]
fn racing_writers_lose_no_bit_and_exactly_one_is_told_that_a_key_is_new() {
    let same_keys_in_turn = [[digest(0, 1), digest(1, 2)], [digest(1, 2), digest(0, 1)]];
    let same_blocks = [[digest(0, 1), digest(1, 2)], [digest(0, 3), digest(1, 4)]];
    for [ours, theirs] in [same_keys_in_turn, same_blocks] {
        for call in [Call::Single, Call::Batch] {
            race::<Locked>(false, [(Call::Single, ours), (call, theirs)]);
        }
        for call in [Call::Single, Call::Batch, Call::Roaming] {
            race::<Locked>(true, [(Call::Roaming, ours), (call, theirs)]);
        }
    }
}

#[test]
#[should_panic(expected = "a bit is lost")]
fn the_model_catches_a_store_with_no_lock() {
    let keys = |bit| (Call::Single, [digest(0, bit), digest(1, bit)]);
    race::<NoLock>(true, [keys(1), keys(2)]);
}
