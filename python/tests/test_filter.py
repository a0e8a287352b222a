import copy
import enum
import fcntl
import io
import pickle
import threading
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from bloomline import BloomFilter, CapacityError, DamagedError, MismatchError


def filled(keys, capacity=1_000, **settings):
    bloom = BloomFilter(capacity, **settings)
    bloom.update(keys)
    return bloom


def test_the_rate_holds_at_capacity():
    bloom = filled(np.arange(200_000), 200_000, fp_rate=0.01)
    assert bloom.contains_many(np.arange(200_000)).all()
    assert 0.008 < bloom.contains_many(np.arange(-1_000_000, 0)).mean() < 0.0103
    assert bloom.estimated_count() == pytest.approx(200_000, rel=0.01)
    assert 0.008 < bloom.estimated_fp_rate() <= 0.01


def test_equal_values_are_one_key_and_others_are_not():
    tokyo = timezone(timedelta(hours=9))
    groups = [
        [5, np.int8(5), np.uint64(5), enum.IntEnum("Five", {"five": 5}).five],
        [-1, np.int8(-1), np.int16(-1), np.int32(-1), np.int64(-1)],
        [2**64 - 1, np.uint64(2**64 - 1)],
        [2**200, enum.IntEnum("Huge", {"huge": 2**200}).huge],
        [-(2**200)],
        ["5", b"5", bytearray(b"5"), memoryview(b"5"), np.str_("5")],
        [5.0, np.float32(5)],
        [1],
        [True, np.True_],
        [("a", "x"), ["a", b"x"]],
        [("x", "a")],
        [("ax", "")],
        [("ax", None), ("ax", float("nan"))],
        [{"a": 1, "b": 2}, {"b": 2, "a": 1}],
        [date(2024, 1, 1), datetime(2024, 1, 1), datetime(2024, 1, 1, 9, tzinfo=tokyo)],
        [datetime.max, datetime.max.replace(tzinfo=UTC), np.datetime64(datetime.max)],
    ]
    files = [{filled([key]).to_bytes() for key in group} for group in groups]
    assert [len(group) for group in files] == [1] * len(groups)
    assert len(set.union(*files)) == len(groups)


def test_a_key_that_contains_itself_is_an_error():
    key = []
    key.append(key)
    with pytest.raises(ValueError, match="nested too deeply"):
        BloomFilter(1).add(key)


def test_asking_for_another_kind_is_a_type_error():
    bloom = filled([123])
    assert bloom.kinds == {"integer"}
    for key in ["123", 123.0, True, (123,)]:
        with pytest.raises(TypeError, match="holds integer keys"):
            key in bloom  # noqa: B015
    for column in [[123, "123"], np.array([123.0]), np.array([b"123"]), pa.array([None, "123"])]:
        with pytest.raises(TypeError, match="holds integer keys"):
            bloom.contains_many(column)
    assert not bloom.contains_many(pa.array([None], pa.string())).any()
    assert None not in bloom and "123" not in BloomFilter(1)
    bloom.add("a")
    assert bloom.contains_many([123, "123", "a"]).tolist() == [True, False, True]


def test_bad_parameters():
    for rate in [0, 1, 2, -1, float("nan")]:
        with pytest.raises(ValueError, match="rate"):
            BloomFilter(10, rate)
    for capacity in [-1, 1.5, float("inf"), 2**64 - 1]:
        with pytest.raises(ValueError):
            BloomFilter(capacity)
    with pytest.raises(MemoryError, match="bytes"):
        BloomFilter(2e12)
    with pytest.raises(ValueError, match="md5"):
        BloomFilter(10, hash="md5")
    with pytest.raises(TypeError, match="rate"):
        BloomFilter(10, rate=0.1)
    assert "c" in filled("a b c".split(), 3, fp_rate=0.99)
    assert "c" not in BloomFilter.from_keys([])


@pytest.mark.parametrize("hash", ["xxh3", "murmur3", "siphash"])
def test_from_keys_sizes_for_distinct_keys_and_hashes_as_the_filter_does(hash):
    bloom = BloomFilter.from_keys([" Ada ", "ADA", "bo"], hash=hash, trim=True, ignore_case=True)
    assert bloom.capacity == 2
    assert bloom.contains_many(pa.array(["ada", "BO ", "cy"])).tolist() == [True, True, False]


def test_past_capacity_it_raises_and_loses_no_key():
    bloom = BloomFilter(1_000)
    with pytest.raises(CapacityError, match="sized for 1000 keys"):
        bloom.update(iter(range(100_000)))
    assert bloom.contains_many(np.arange(100_000)).all()
    for overfull in [bloom, pickle.loads(pickle.dumps(bloom))] * 2:
        with pytest.raises(CapacityError):
            overfull.add(-1)

    bloom.clear()
    with pytest.raises(CapacityError):
        for last in range(2_000):
            bloom.add(last)
    assert 1_000 <= last < 1_100
    assert bloom.contains_many(range(last + 1)).all()


@pytest.mark.parametrize("count", [1, 7, 8, 256, 300])
def test_every_call_sees_the_keys_just_added(count):
    expected = filled(range(count))
    for look in [
        lambda bloom: count - 1 in bloom,
        lambda bloom: bloom.contains_many(range(count)).all(),
        lambda bloom: bloom.to_bytes() == expected.to_bytes(),
        lambda bloom: BloomFilter(1_000) | bloom == expected,
        lambda bloom: bloom.kinds == {"integer"},
        lambda bloom: bloom.clear() or bloom == BloomFilter(1_000),
    ]:
        bloom = BloomFilter(1_000)
        for key in range(count):
            bloom.add(key)
        assert look(bloom)


def test_repeats_do_not_count_against_capacity():
    bloom = BloomFilter(1_000)
    for _ in range(20):
        bloom.update(np.arange(1_000))
        bloom.add(7)
    assert bloom == filled(range(1_000))


def test_union_and_intersection():
    low, high = filled(range(400)), filled(range(300, 700))
    assert low | high == filled(range(700))
    assert np.flatnonzero((low & high).contains_many(range(700))).tolist() == [*range(300, 400)]
    assert low.estimated_intersection_count(high) == pytest.approx(100, abs=15)
    assert low == filled(range(400)) != high and low != "low"
    same = low
    low |= low
    low |= high
    low &= high
    assert low is same and low == high


def test_overfull_and_unlike_merges():
    shard = filled(range(600))
    assert (shard | shard).estimated_count() == pytest.approx(600, rel=0.03)
    for other in [BloomFilter(2_000), BloomFilter(1_000, seed=1), BloomFilter(1_000, nfc=True)]:
        with pytest.raises(MismatchError, match="differ in"):
            shard |= other
    assert shard == filled(range(600))
    with pytest.raises(CapacityError):
        shard |= filled(range(600, 1_200))
    assert shard.contains_many(range(1_200)).all()


@pytest.mark.parametrize("open", [BloomFilter.load, BloomFilter.open_mapped])
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda bloom: pickle.loads(pickle.dumps(bloom))]
)
def test_copies_are_whole_and_independent(tmp_path, open, duplicate):
    path = tmp_path / "keys.bloom"
    filled(range(500)).save(path)
    original = open(path)
    original.add(-1)
    twin = duplicate(original)
    twin.add(-2)
    assert original == filled(range(-1, 500)) and twin == filled(range(-2, 500))
    assert path.read_bytes() == filled(range(500)).to_bytes()


def test_damage_and_missing_files(tmp_path):
    good, path = filled([1], 1).to_bytes(), tmp_path / "keys.bloom"
    for at in range(len(good)):
        for bad in [good[:at], good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :]]:
            with pytest.raises(DamagedError):
                BloomFilter.from_bytes(bad)
    with pytest.raises(FileNotFoundError):
        BloomFilter.load(path)
    path.write_text("notes")
    for call in [BloomFilter.load, BloomFilter.open_mapped, BloomFilter(1).save]:
        with pytest.raises(DamagedError, match="keys.bloom"):
            call(path)
    assert path.read_text() == "notes"


def test_integers_that_pandas_turned_to_floats_are_an_error():
    whole, gapped = pd.Series([1, 2]), pd.Series([3, None])
    for shape in [
        lambda ids: ids,
        lambda ids: ids.to_frame(),
        lambda ids: ids.tolist(),
        lambda ids: pd.DataFrame({"h": "a", "id": ids}),
        lambda ids: pd.DataFrame({"h": "a", "id": ids}).dropna(),
        lambda ids: pa.table({"h": ["a", "b"], "id": pa.array(ids)}),
    ]:
        bloom = filled(shape(whole))
        for call in [bloom.update, bloom.contains_many]:
            with pytest.raises(TypeError, match="integer"):
                call(shape(gapped))
        assert bloom == filled(shape(whole))
    with pytest.raises(TypeError, match="holds float keys"):
        filled(gapped).update(whole)
    for call in [BloomFilter.from_keys, filled]:
        with pytest.raises(TypeError, match="Int64"):
            call(pd.read_csv(io.StringIO("id\n1\n2\n3\nNA\n"), chunksize=2))
    with pytest.raises(TypeError, match="Int64"):
        filled(whole) | filled(gapped)
    with pytest.raises(TypeError, match="Int64"):
        BloomFilter.from_keys(pd.DataFrame({"h": "a", "id": gapped}))
    assert ("a", 3.0) in filled(pd.DataFrame({"h": "a", "id": gapped.astype("Float64")}))


def test_a_save_raises_if_the_file_changed_since_it_was_loaded(tmp_path):
    path = tmp_path / "f"
    filled([1]).save(path)
    ours, theirs = BloomFilter.load(path), BloomFilter.open_mapped(path)
    ours.add(2)
    theirs.add(3)
    theirs.save(path)
    for stale in [ours, ours | filled([4])]:
        with pytest.raises(MismatchError, match="has changed since"):
            stale.save(path)
    ours |= BloomFilter.load(path)
    for key in [4, 5]:
        ours.add(key)
        ours.save(path)
    assert BloomFilter.load(path) == filled(range(1, 6))


def test_a_save_waits_for_another_writer(tmp_path):
    saver = threading.Thread(target=filled([1]).save, args=[tmp_path / "f"])
    with open(tmp_path / "f.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        saver.start()
        saver.join(0.3)
        assert not (tmp_path / "f").exists()
    saver.join()
    assert 1 in BloomFilter.load(tmp_path / "f")


@pytest.mark.parametrize("capacity", [1, 100_000])
def test_a_mapped_file_that_is_overwritten_raises(tmp_path, capacity):
    path, keys = tmp_path / "live", np.arange(1_000)
    filled(keys, 100_000).save(path)
    mapped = BloomFilter.open_mapped(path)
    path.write_bytes(filled([-1], capacity).to_bytes())
    for call in [
        lambda: mapped.contains_many(keys),
        lambda: 1 in mapped,
        lambda: mapped.update(keys),
        lambda: mapped.save(tmp_path / "copy"),
        lambda: mapped.empty_like() | mapped,
        mapped.to_bytes,
        mapped.copy,
        mapped.estimated_count,
    ]:
        with pytest.raises(DamagedError, match="changed in place"):
            call()


def test_a_mapped_file_raises_for_the_keys_of_a_damaged_piece(tmp_path):
    bloom = BloomFilter(3_000_000)
    bloom.update(range(50))
    data = bytearray(bloom.to_bytes())
    data[4096 : 4096 + 2**21] = bytes(2**21)
    (tmp_path / "f").write_bytes(data)
    mapped, answers = BloomFilter.open_mapped(tmp_path / "f"), set()
    for key in range(50):
        try:
            answers.add(key in mapped)
        except DamagedError:
            answers.add("damaged")
    assert answers == {True, "damaged"}
    for call in [mapped.contains_many, mapped.update, lambda _: mapped.add(1)]:
        with pytest.raises(DamagedError, match="checksum"):
            call(np.arange(200_000))
