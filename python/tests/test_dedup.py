import signal
import time
import warnings
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bloomline import DamagedError, Deduper, LockedError, MismatchError


def test_it_grows_and_keeps_the_first_copy():
    keys = np.random.default_rng(1).integers(0, 200_000, 400_000)
    deduper = Deduper()
    first = np.concatenate([deduper.first_seen(batch) for batch in np.split(keys, 8)])
    assert np.array_equal(np.flatnonzero(first), np.sort(np.unique(keys, return_index=True)[1]))
    assert deduper.stats()["dropped"] == len(keys) - first.sum()


def test_only_commit_saves(tmp_path):
    with Deduper(state=tmp_path / "state") as deduper:
        deduper.first_seen(["a"])
        deduper.commit()
        deduper.first_seen(["b"])
    with pytest.raises(ValueError, match="closed"):
        deduper.first_seen(["c"])
    assert Deduper(state=tmp_path / "state").first_seen(["a", "b"]).tolist() == [False, True]


def test_a_state_in_use_unlike_or_damaged_is_an_error(tmp_path):
    path = tmp_path / "state"
    with Deduper(state=path) as deduper:
        deduper.first_seen(["a"])
        deduper.commit()
        with pytest.raises(LockedError):
            Deduper(state=path)
    with pytest.raises(MismatchError, match="window"):
        Deduper(state=path, window=timedelta(hours=1))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(DamagedError):
        Deduper(state=path)


def test_a_refused_batch_arrives_on_retry():
    deduper, batch = Deduper(), ["old", "a", None, "a"]
    deduper.first_seen(["old"])
    first = deduper.first_seen(batch)
    with pytest.raises(ValueError, match="4 rows"):
        deduper.refuse(batch, first[:2])
    deduper.refuse(batch, first)
    assert deduper.first_seen(batch).tolist() == first.tolist() == [False, True, True, False]
    assert deduper.first_seen(batch).tolist() == [False, False, True, False]


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failed_delivery_loses_nothing_whatever_its_block_did(tmp_path, failure):
    with Deduper(state=tmp_path / "state") as deduper:
        buffer = np.array([1, 2, 1])
        with pytest.raises(failure), deduper.deliver(buffer) as first:
            buffer[:], first[:] = 0, False
            with pytest.raises(RuntimeError, match="still open"):
                deduper.commit()
            raise failure
        deduper.commit()
    with Deduper(state=tmp_path / "state") as deduper:
        with deduper.deliver(iter([1, 2, 1])) as first:
            assert first.tolist() == [True, True, False]
        assert not deduper.first_seen([1, 2]).any()


def test_a_bad_row_costs_no_other_row():
    deduper, keys = Deduper(), list(range(300_000))
    with pytest.raises(TypeError):
        deduper.first_seen([*keys, object()])
    assert deduper.first_seen(keys).all()


def test_at_the_memory_limit_it_warns_and_passes_records():
    keys = np.arange(1_000_000)
    with pytest.warns(RuntimeWarning, match="max_memory"):
        assert Deduper(max_memory=1e6).first_seen(keys).all()
    deduper = Deduper(max_memory=1e6)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        with deduper.deliver(keys):
            pass
    deduper.commit()
    assert deduper.first_seen(keys).all()


def test_a_key_resurfaces_after_its_window():
    deduper = Deduper(window=0.01)
    assert deduper.first_seen(["a", "a"]).tolist() == [True, False]
    time.sleep(0.02)
    assert deduper.first_seen(["a"]).all()
    with pytest.raises(ValueError, match="window"):
        Deduper(window=-1)


HOSTS, IDS = ["a", "a", None, None, "a", "a"], [None, None, None, None, 1, 1]


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame({"h": HOSTS, "id": IDS}),
        pa.table({"h": HOSTS, "id": IDS}),
        pl.DataFrame({"h": HOSTS, "id": IDS}),
        pl.DataFrame({"h": HOSTS, "id": IDS}).to_struct(),
        list(zip(HOSTS, IDS, strict=True)),
    ],
    ids=lambda rows: type(rows).__module__,
)
def test_a_row_with_a_null_part_passes_unless_that_is_allowed(rows):
    assert Deduper().first_seen(rows).tolist() == [True] * 5 + [False]
    allowing = Deduper(allow_missing=True).first_seen(rows)
    assert allowing.tolist() == [True, False, True, True, True, False]


def test_ids_that_pandas_has_rounded_together_are_an_error():
    ids = pd.Series([2**60, 2**60 + 1, None])
    for column in [ids, pd.DataFrame({"h": "a", "id": ids})]:
        with pytest.raises(TypeError, match="Int64"):
            Deduper().first_seen(column)


@pytest.mark.parametrize("call", [Deduper.first_seen, lambda *it: Deduper.deliver(*it).__enter__()])
def test_an_interrupted_call_has_learned_nothing(call, tmp_path):
    keys = np.arange(10_000_000)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with Deduper(1e-15, state=tmp_path / "state") as deduper:
        deduper.first_seen(np.arange(-5, 5))
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.03)
            with pytest.raises(KeyboardInterrupt):
                call(deduper, keys)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)
        deduper.commit()
        assert np.flatnonzero(~deduper.first_seen(keys)).tolist() == [0, 1, 2, 3, 4]
        assert not deduper.first_seen(keys).any()


def test_single_keys_are_judged_as_a_column_of_them_is():
    keys = ["a", 1, "a", None, None, ("a", None), ("a", None), ("a", 1), ("a", 1), 1, 1.5, 1.5]
    deduper, told = Deduper(), []
    for key in keys:
        is_known = key in deduper
        told.append(deduper.add(key))
        assert is_known != told[-1]
    assert told == Deduper().first_seen(keys).tolist()
    assert deduper.stats()["read"] == len(keys)
    with pytest.warns(RuntimeWarning, match="max_memory"):
        assert Deduper(max_memory=1).add("a")


@pytest.mark.parametrize(
    "column",
    [list, pa.array, pl.Series, pd.Series, lambda times: [it and it.timestamp() for it in times]],
)
def test_a_window_runs_on_record_times_in_any_container(column):
    start = datetime(2024, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo"))
    times = column([*(start + timedelta(days=days) for days in [0, 20, 40, 80]), None])
    for sliding, expected in [(False, [1, 0, 1, 1, 1]), (True, [1, 0, 0, 1, 1])]:
        deduper = Deduper(window=timedelta(days=30), sliding=sliding)
        assert deduper.first_seen(["a"] * 5, times=times).tolist() == expected
        assert not deduper.add("a", time=start + timedelta(days=81))


def test_bad_times_are_refused_and_keyless_rows_can_be_dropped():
    deduper = Deduper(window=60, keyless="drop")
    for times in [[7], [date(2024, 1, 2)], np.array(["2024-01-02"], "M8[D]"), ["2024-01-02"]]:
        with pytest.raises(TypeError, match="datetimes"):
            deduper.first_seen(["a"], times=times)
    with pytest.raises(ValueError, match="2 rows"):
        deduper.first_seen(["a", "b"], times=[1.7e9])
    with deduper.deliver(["a", None, ("b", None)], times=[1.7e9] * 3) as first:
        assert first.tolist() == [True, False, False]


def test_a_masked_time_is_no_time():
    seconds = 1_700_000_000 + np.arange(3)
    for times in [seconds, seconds.astype("datetime64[s]")]:
        first = Deduper(window=10).first_seen([1, 1, 1], times=np.ma.array(times, mask=[0, 1, 0]))
        assert first.tolist() == [True, True, False]
