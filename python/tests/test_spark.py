"""On a real cluster of two executor processes."""

from datetime import UTC, datetime

import numpy as np
import pytest
from pyspark import TaskContext
from pyspark.errors import PythonException
from pyspark.sql import functions as F

import bloomline.spark
from bloomline import BloomFilter, CapacityError, CompactFilter
from bloomline.spark import build, filter


def on_one_machine(keys, capacity, **settings):
    bloom = BloomFilter(capacity, **settings)
    bloom.update(keys)
    return bloom.to_bytes()


def test_the_same_bits_when_a_router_and_a_reducer_are_retried(spark, monkeypatch, tmp_path):
    def failing_once(step, marker):
        def run(*arguments):
            task = TaskContext.get()
            for message in step(*arguments):
                yield message
                if task.partitionId() == 1 and task.attemptNumber() == 0:
                    marker.touch()
                    raise OSError("this attempt fails after part of its output")

        return run

    for name in ["_route", "_build_slices"]:
        step = failing_once(getattr(bloomline.spark, name), tmp_path / name)
        monkeypatch.setattr(bloomline.spark, name, step)
    bloom = build(spark.range(600_000, numPartitions=3), "id", 600_000)
    assert len(list(tmp_path.iterdir())) == 2
    assert bloom.to_bytes() == on_one_machine(np.arange(600_000), 600_000)


@pytest.mark.parametrize("job_bytes", [100_000, 1])
def test_a_filter_of_many_slices_and_an_estimated_capacity(spark, monkeypatch, job_bytes):
    monkeypatch.setattr(bloomline.spark, "_SLICE_BYTES", 50_000)
    monkeypatch.setattr(bloomline.spark, "_ONE_JOB_BYTES", job_bytes)
    df = spark.range(100_000).selectExpr("IF(id = 0, NULL, concat('É', id % 50000)) AS key")
    bloom = build(df, "key", seed=3, ignore_case=True)
    assert 50_000 <= bloom.capacity <= 55_000
    keys = [f"é{n}" for n in range(50_000)]
    assert bloom.to_bytes() == on_one_machine(keys, bloom.capacity, seed=3, ignore_case=True)


def test_a_paged_filter_has_the_bits_of_one_build(spark):
    bloom = build(spark.range(100_000), "id", capacity=2_000_000, fp_rate=1e-9)
    assert bloom.to_bytes()[10] == 2
    assert bloom.to_bytes() == on_one_machine(range(100_000), 2_000_000, fp_rate=1e-9)


def test_several_columns_are_tuples_and_names_are_only_names(spark):
    names = ["a.b", "`; *", "at"]
    df = spark.range(50).selectExpr("int(id)", "nullif(id, 3)", "timestamp_seconds(id)")
    df = df.toDF(*names)
    rows = [(n, None if n == 3 else n, datetime.fromtimestamp(n, UTC)) for n in range(50)]
    assert build(df, names, 50).to_bytes() == on_one_machine(rows, 50)
    assert filter(df, names, BloomFilter.from_keys(rows[:5])).count() == 5


@pytest.mark.parametrize(
    "setting, value", [("useLargeVarTypes", "true"), ("compression.codec", "lz4")]
)
def test_the_sessions_arrow_settings_change_no_key(spark, setting, value):
    spark.conf.set(f"spark.sql.execution.arrow.{setting}", value)
    try:
        bloom = build(spark.range(50).selectExpr("string(id) AS key"), "key", 50)
    finally:
        spark.conf.unset(f"spark.sql.execution.arrow.{setting}")
    assert bloom.to_bytes() == on_one_machine(map(str, range(50)), 50)


def test_filter_keeps_rows_by_the_filter_as_it_was(spark):
    base = 2**62  # Not exact as a float, which nulls must not turn these into.
    df = spark.range(10).selectExpr("id", f"IF(id = 0, NULL, id + {base}) AS key")
    bloom = BloomFilter(10)
    bloom.update([base + 1, base + 2])
    before = filter(df, "key", bloom)
    others = filter(df, F.col("key"), bloom, invert=True)
    bloom.add(base + 3)
    assert [row.id for row in before.collect()] == [1, 2]
    assert [row.id for row in others.collect()] == [0, *range(3, 10)]
    assert [row.id for row in filter(df, "key", bloom).collect()] == [1, 2, 3]


def test_no_rows_too_many_and_bad_types(spark):
    assert build(spark.range(0), "id", 10) == BloomFilter(10)
    with pytest.raises(CapacityError):
        build(spark.range(5_000), "id", 1_000)
    with pytest.raises(TypeError, match="Duration.*cast them"):
        build(spark.range(1), F.expr("make_dt_interval(id)"), 10)
    assert spark.conf.get("spark.sql.execution.arrow.maxBytesPerBatch", None) is None
    with pytest.raises(PythonException, match="holds text keys"):
        filter(spark.range(1), "id", BloomFilter.from_keys(["0"])).count()


def test_filter_takes_a_compact_filter(spark):
    kept = filter(spark.range(10), "id", CompactFilter.from_keys([3, 7]))
    assert sorted(row.id for row in kept.collect()) == [3, 7]


def test_filter_keeps_every_column_and_name(spark):
    df = spark.range(3).selectExpr("id", "array(id, NULL) AS `a.b`", "timestamp_seconds(id) AS id2")
    kept = filter(df, F.col("id") + 1, BloomFilter.from_keys([2]))
    assert (kept.schema, kept.collect()) == (df.schema, df.where("id = 1").collect())
