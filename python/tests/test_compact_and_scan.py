"""Compact filters, and filters of tokens."""

import copy
import pickle
from ipaddress import ip_network

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bloomline import BloomFilter, CapacityError, CompactFilter, MismatchError

LINES = ["from 192.0.2.7:443", None, "notbad.example", "to WWW.Bad.example", "", "é req-1"]
HITS = [True, False, False, True, False, True]


def test_a_compact_filter_comes_back_as_one_by_every_route(tmp_path):
    built = CompactFilter.from_keys(np.arange(200_000))
    built.save(tmp_path / "f")
    assert built.nbytes < 0.7 * BloomFilter.from_keys(np.arange(200_000)).nbytes
    for opened in (
        built,
        BloomFilter.load(tmp_path / "f"),
        CompactFilter.open_mapped(tmp_path / "f"),
        pickle.loads(pickle.dumps(built)),
        copy.deepcopy(built),
    ):
        assert type(opened) is CompactFilter
        assert opened.contains_many(np.arange(199_990, 200_010)).tolist() == [1] * 10 + [0] * 10
        assert 7 in opened
        assert (opened.estimated_count(), opened.estimated_fp_rate()) == (200_000, 2**-20)
        assert opened == built != CompactFilter.from_keys([1])
    with pytest.raises(TypeError, match="holds integer keys"):
        _ = "7" in built


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it.add(1),
        lambda it: it.update([1]),
        lambda it: it.clear(),
        lambda it: it | it,
        lambda it: it.empty_like(),
        lambda it: BloomFilter(10).__ior__(it),
        lambda it: it.estimated_intersection_count(it),
    ],
)
def test_a_compact_filter_refuses_changes(change, tmp_path):
    built = CompactFilter.from_keys([1, 2])
    built.save(tmp_path / "f")
    for opened in (built, BloomFilter.open_mapped(tmp_path / "f")):
        with pytest.raises(MismatchError, match="ask both"):
            change(opened)


@pytest.mark.parametrize("kind", [BloomFilter, CompactFilter])
@pytest.mark.parametrize(
    "container",
    [
        list,
        iter,
        pa.array,
        pl.Series,
        pd.Series,
        lambda it: pd.Series(it, dtype=object),
        lambda it: pa.array(it).dictionary_encode(),
        lambda it: np.ma.array([line or "req-1" for line in it], mask=[not line for line in it]),
    ],
)
def test_every_container_is_a_list_and_is_scanned(kind, container):
    feed = kind.from_keys(
        container(["192.0.2.0/24 ; x", None, "bad[.]example", "req-1"]), tokens=True
    )
    assert feed.fp_rate == 1e-12
    assert feed.scan(container(LINES)).tolist() == HITS
    assert feed.scan(container(LINES * 20_000)).tolist() == HITS * 20_000


def test_a_filter_of_tokens_takes_entries_and_says_what_it_cannot():
    feed = BloomFilter(10, tokens=True)
    feed.add("bad.example")
    feed.update([str(ip_network("192.0.2.0/24")), "req-1"])
    assert feed.scan(LINES).tolist() == HITS
    with pytest.raises(ValueError, match="prefix length"):
        feed.add("192.0.2.0/40")
    with pytest.raises(CapacityError):
        feed.update(range(1_000))
    with pytest.raises(TypeError, match="float"):
        feed.scan([1.5])
    with pytest.raises(MismatchError, match="scan"):
        feed.contains_many(LINES)
    with pytest.raises(MismatchError, match="tokens=True"):
        BloomFilter(10).scan(LINES)


def test_an_update_that_fails_keeps_the_entries_before_that():
    for bad in ["192.0.2.0/99", 1.5]:
        feed = BloomFilter(10, tokens=True)
        with pytest.raises((ValueError, TypeError)):
            feed.update(["bad.example", bad])
        assert feed.scan(["bad.example"]).all()


def test_arrow_columns_that_are_not_text_are_refused():
    for column in [pa.array([1.5]), pl.DataFrame({"a": ["a.example"], "b": ["b.example"]})]:
        with pytest.raises(TypeError, match="one column of strings"):
            BloomFilter.from_keys(column, tokens=True)
        with pytest.raises(TypeError, match="one column of strings"):
            BloomFilter(10, tokens=True).scan(column)


def test_fewer_blocks_per_key_take_more_memory():
    assert BloomFilter(1e5, blocks_per_key=1).nbytes > 1.2 * BloomFilter(1e5).nbytes
