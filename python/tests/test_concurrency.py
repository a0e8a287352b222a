import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bloomline import BloomFilter, Deduper, LockedError

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*")

KEYS = np.arange(300_000)
# Large enough that saving, loading and estimating use the pool too.
CAPACITY = 3_000_000


def in_threads(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]


def in_child(call):
    child = multiprocessing.get_context("fork").Process(target=call, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_single_keys_batches_and_merges_race_without_loss():
    bloom, other, expected = (BloomFilter(CAPACITY) for _ in range(3))
    expected.update(np.arange(-100_000, 5 * len(KEYS)))

    def singly():
        for key in range(-100_000, 0):
            bloom.add(key)
            assert key in bloom

    def in_batches():
        for start in range(0, 5 * len(KEYS), len(KEYS)):
            bloom.update(KEYS + start)
            assert bloom.contains_many(KEYS + start).all()

    def merge(target, source):
        for _ in range(20):
            target |= source

    in_threads(singly, in_batches, lambda: merge(bloom, other), lambda: merge(other, bloom))
    assert bloom == expected


def test_racing_threads_see_each_key_first_once():
    deduper = Deduper()
    masks = in_threads(*[lambda: deduper.first_seen(KEYS[:10_000])] * 8)
    assert (np.sum(masks, axis=0) == 1).all()


def test_a_child_forked_during_a_parallel_insert_finishes(tmp_path):
    bloom, stop = BloomFilter(CAPACITY), threading.Event()
    bloom.update(KEYS)

    def keep_inserting():
        while not stop.is_set():
            bloom.update(KEYS)

    def child():
        bloom.update(-KEYS)
        bloom.save(tmp_path / "child.bloom")
        loaded = BloomFilter.load(tmp_path / "child.bloom")
        assert loaded.contains_many(-KEYS).all() and loaded.estimated_count() > len(KEYS)
        assert BloomFilter.from_keys(KEYS).contains_many(KEYS).all()

    inserter = threading.Thread(target=keep_inserting)
    inserter.start()
    try:
        for _ in range(5):
            in_child(child)
    finally:
        stop.set()
        inserter.join()
    assert -1 not in bloom


def test_a_child_leaves_its_parents_state_file_alone(tmp_path):
    deduper = Deduper(state=tmp_path / "state")

    def child():
        assert deduper.first_seen(["a"]).all()
        with pytest.raises(RuntimeError, match="parent"):
            deduper.commit()
        deduper.close()

    in_child(child)
    with pytest.raises(LockedError):
        Deduper(state=tmp_path / "state")
