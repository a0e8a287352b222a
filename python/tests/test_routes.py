"""One table, read by every program: a filter from any route finds it by any other, or says why."""

import ipaddress
import itertools
import subprocess
import uuid
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from random import Random

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import bloomline.spark
from bloomline import BloomFilter

ROWS, RANDOM = range(20), Random(1)
NOON = datetime(2024, 2, 29, 12, tzinfo=UTC)
TABLE = pa.table(
    {
        "uuid": pa.array([RANDOM.randbytes(16) for _ in ROWS], pa.uuid()),
        "price": pa.array([Decimal(n - 5) / 4 for n in ROWS], pa.decimal128(9, 3)),
        "whole": pa.array([Decimal(n * 10**20) for n in ROWS], pa.decimal128(38, 0)),
        "small": pa.array([n - 5 for n in ROWS], pa.int16()),
        "text": ["007", "", *(f'clé, "{n}"' for n in ROWS[2:])],
        "day": [date(1969, 12, 25) + timedelta(n) for n in ROWS],
        "time": [NOON + timedelta(microseconds=n * 1_000_001) for n in ROWS],
    }
)
NAMES = TABLE.column_names
KEYS = [*([name] for name in NAMES), ["small", "text"], ["text", "day", "time"], NAMES]
READERS = {
    "pyarrow": lambda path, names: pq.read_table(path, columns=names),
    "dataset": lambda path, names: ds.dataset(path).scanner(columns=names),
    "objects": lambda path, names: [
        row if len(names) > 1 else row[0]
        for row in zip(*TABLE.select(names).to_pydict().values(), strict=True)
    ],
    "polars": lambda path, names: pl.scan_parquet(path).select(names),
    "pandas": lambda path, names: pd.read_parquet(path, columns=names),
    "duckdb": lambda path, names: duckdb.read_parquet(str(path)).select(*names),
    "duckdb to pandas": lambda path, names: duckdb.read_parquet(str(path)).select(*names).df(),
}
# What these give is another type of value: raw bytes, or a float.
LOSSY = {name: {"uuid"} for name in ["dataset", "polars", "spark"]} | {
    "duckdb to pandas": {"price", "whole"}
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    pq.write_table(TABLE, folder / "t.parquet", store_schema=False)
    # Spark refuses Parquet's UUID type.
    raw = TABLE.set_column(0, "uuid", TABLE["uuid"].cast(pa.binary(16)))
    pq.write_table(raw, folder / "raw.parquet")
    with duckdb.connect() as database:
        database.sql("SET TimeZone = 'Asia/Kolkata'")
        for name in ["t.csv", "t.json"]:
            database.sql(f"COPY (FROM '{folder}/t.parquet') TO '{folder / name}'")
    return folder


@pytest.fixture(scope="module")
def command(folder, binary):
    def run(*arguments, form, names, stem="t"):
        flags = itertools.chain(*((f"--{form}", name) for name in names))
        words = [binary, *arguments, *flags, f"{stem}.{form}"]
        done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
        if done.returncode == 2:
            raise TypeError(done.stderr)
        return done.stdout

    return run


@pytest.mark.parametrize("names", KEYS, ids="+".join)
def test_every_route_finds_every_row_or_names_the_cast(folder, command, spark, names):
    path, frame = folder / "t.parquet", spark.read.parquet(str(folder / "raw.parquet"))
    filters = {name: BloomFilter.from_keys(read(path, names)) for name, read in READERS.items()}
    filters["spark"] = bloomline.spark.build(frame, names, len(ROWS))
    command("build", "-o", "f", form="parquet", names=names)
    filters["command"] = BloomFilter.load(folder / "f")
    by_spark = {}

    def count(route, bloom):
        if route in READERS:
            return bloom.contains_many(READERS[route](path, names)).sum()
        if route != "spark":
            return int(command("query", "f", "-c", form=route, names=names))
        if bloom.to_bytes() not in by_spark:
            by_spark[bloom.to_bytes()] = bloomline.spark.filter(frame, names, bloom).count()
        return by_spark[bloom.to_bytes()]

    for source, bloom in filters.items():
        (folder / "f").unlink()
        bloom.save(folder / "f")
        for route in [*READERS, "spark", "parquet", "csv", "json"]:
            is_lossy = any(LOSSY.get(it, set()) & set(names) for it in [source, route])
            try:
                found = count(route, bloom)
            except Exception as error:
                words = ["cast", "convert"]
                assert is_lossy and any(it in str(error) for it in words), (source, route)
            else:
                assert found == len(ROWS), (source, route)


def test_addresses_uuids_and_wide_integers_are_their_text_or_value():
    texts = ["10.0.0.1", "2001:db8::1", "::ffff:10.0.0.1"]
    assert BloomFilter.from_keys(texts).contains_many(map(ipaddress.ip_address, texts)).all()
    assert uuid.UUID(int=255) in BloomFilter.from_keys(["00000000-0000-0000-0000-0000000000ff"])
    wide = [2**100, -(2**127), 3]
    bloom = BloomFilter.from_keys(pl.Series(wide, dtype=pl.Int128))
    assert bloom.contains_many([*wide, Decimal(3), Decimal("NaN")]).tolist() == [1, 1, 1, 1, 0]
    assert bloom.contains_many(duckdb.sql(f"SELECT {2**100}::HUGEINT")).all()
    assert bloom.contains_many(pa.array([Decimal(-(2**127))], pa.decimal256(50, 0))).all()


def test_a_filter_past_max_memory_is_mapped_and_has_the_same_bytes(tmp_path):
    keys = range(2_500_000)
    limited = BloomFilter.from_keys(keys, max_memory=32e6, spool_dir=tmp_path)
    assert f"{tmp_path}/" in Path("/proc/self/maps").read_text() and not any(tmp_path.iterdir())
    limited.save(tmp_path / "f")
    assert (tmp_path / "f").read_bytes() == BloomFilter.from_keys(keys).to_bytes()
    limited.add(-1)
    assert -1 in limited and 7 in limited


def test_decimals_of_mixed_scales_and_other_columns_are_refused_but_longer_lists_are_not():
    with pytest.raises(TypeError, match="one scale"):
        BloomFilter.from_keys([Decimal("1.5"), Decimal("2")])
    pairs = BloomFilter.from_keys([["a", "b"]])
    assert ["a", "b", "c"] not in pairs and not pairs.contains_many(pa.array([["a"]])).any()
    for table in [pd.DataFrame, pa.table]:
        with pytest.raises(TypeError, match="3 fields"):
            pairs.contains_many(table({name: ["a"] for name in "xyz"}))


def test_parquet_with_96_bit_times_or_types_that_arrow_lacks(folder, command):
    never, fine = datetime(9999, 12, 31), pd.Timestamp(1_000_000_001)
    for value, data_type, is_noted in [(never, "us", False), (fine, "ns", True)]:
        table = pa.table({"s": pa.array([{"t": value}], pa.struct({"t": pa.timestamp(data_type)}))})
        options = {"use_deprecated_int96_timestamps": True, "store_schema": is_noted}
        pq.write_table(table, folder / "other.parquet", **options)
        command("build", "-o", "g", form="parquet", names=["s.t"], stem="other")
        assert value in BloomFilter.load(folder / "g")
    pl.DataFrame({"n": [7], "wide": pl.Series([1], dtype=pl.Int128)}).write_parquet(
        folder / "other.parquet"
    )
    command("build", "-o", "g", form="parquet", names=["n"], stem="other")
    assert 7 in BloomFilter.load(folder / "g")
