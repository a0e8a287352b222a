"""Building a filter from a Spark DataFrame, and filtering a DataFrame with one."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Unpack
from uuid import uuid4

import pyarrow as pa
from pyspark import RDD, SparkFiles, StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from bloomline._native import BloomFilter, Router, SliceBuilder, Slicing

if TYPE_CHECKING:
    from bloomline._native import _Hashing

__all__ = ["build", "filter"]

KeyColumns = str | Column | Sequence[str | Column]
Batches = Iterator[pa.RecordBatch]

# A reducer holds one slice, and sends it as one value.
_SLICE_BYTES = 32 << 20
# Spark puts thousands of parcels in one batch, whatever their size.
_PARCEL_BYTES = 4 << 10
# More than this in one job could pass spark.driver.maxResultSize.
_ONE_JOB_BYTES = 256 << 20
# Each of those jobs scans all slices, so with more, fetching rows is quicker.
_MOST_ARROW_JOBS = 16
_BATCH_SETTINGS = {
    # Under any lower limit Spark measures a batch after each row, which doubles its time.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    # Batches of parcels then stay in the cache, and Python works while Spark writes the next.
    "spark.sql.execution.arrow.maxRecordsPerBatch": "2500",
}
# A sketch of 2^14 buckets counts within 0.8%, so this headroom is six standard errors.
_SKETCH_BITS, _HEADROOM = 14, 1.05


def build(
    df: DataFrame,
    column: KeyColumns,
    capacity: float | None = None,
    fp_rate: float = 1e-6,
    **hashing: Unpack[_Hashing],
) -> BloomFilter:
    """The filter of a column's keys, with the bits that one machine would give it.

    Several columns make tuples. With no `capacity`, an extra pass estimates the distinct keys.
    """
    keys = df.select(*(key.alias(f"key{at}") for at, key in enumerate(_key_columns(column))))
    cores = df.sparkSession.sparkContext.defaultParallelism
    # Bad arguments fail here, rather than after a pass over the rows.
    BloomFilter(1, fp_rate, **hashing)
    if capacity is None:
        capacity = _estimate_capacity(keys)
    slicing = Slicing(capacity, fp_rate, cores, _SLICE_BYTES, **hashing)
    plan, labels = slicing.to_bytes(), _labels(df.sparkSession, slicing.slices)
    built = (
        keys.mapInArrow(partial(_route, plan, labels), "label int, parcel binary")
        .repartition(slicing.slices, "label")
        .mapInArrow(partial(_build_slices, plan, labels), "index long, slice binary")
    )
    slices = _or_empty(_fetch(built, slicing.nbytes), slicing)
    try:
        with _batch_settings(df.sparkSession):
            return slicing.assemble(slices)
    except Exception as error:
        # A column that holds no keys fails in a task, whose traceback comes back as text.
        if cause := re.search(r"^TypeError: (.*)", str(error), re.MULTILINE):
            raise TypeError(cause[1]) from error
        raise


def filter(
    df: DataFrame, column: KeyColumns, bloom: BloomFilter, *, invert: bool = False
) -> DataFrame:
    """The rows whose key is in `bloom` as it is now, or with `invert` all the other rows.

    It may be a CompactFilter.
    """
    name, keys = _distribute(df, bloom), _key_columns(column)

    def select(*arrays: pa.Array) -> pa.Array:
        rows = pa.RecordBatch.from_arrays(list(arrays), [str(at) for at in range(len(arrays))])
        return pa.array(_opened(SparkFiles.get(name)).contains_many(rows) != invert)

    if arrow_udf := getattr(F, "arrow_udf", None):
        return df.where(arrow_udf(select, "boolean")(*keys))

    # Before PySpark 4.1, a function of single columns gets them through pandas, which rounds
    # integers beside a null. So there, whole rows pass through.
    width = len(df.columns)

    def select_rows(batches: Batches) -> Batches:
        for batch in batches:
            yield batch.select(range(width)).filter(select(*batch.columns[width:]))

    numbered = df.select("*", *keys).toDF(*map(str, range(width + len(keys))))
    return numbered.mapInArrow(select_rows, StructType(numbered.schema.fields[:width])).toDF(
        *df.columns
    )


def _key_columns(column: KeyColumns) -> list[Column]:
    columns = [column] if isinstance(column, str | Column) else list(column)
    if not columns:
        raise ValueError("name at least one key column")
    # Quoted, so that a dot, a star or a backtick is part of the name.
    return [F.col(f"`{it.replace('`', '``')}`") if isinstance(it, str) else it for it in columns]


def _estimate_capacity(keys: DataFrame) -> int:
    # xxhash64 skips nulls, so (1, null) would be counted with (null, 1).
    digest = F.xxhash64(*keys.columns, *(F.isnull(name) for name in keys.columns))
    [[count]] = keys.select(F.hll_sketch_estimate(F.hll_sketch_agg(digest, _SKETCH_BITS))).collect()
    return math.ceil(int(count) * _HEADROOM)


def _labels(spark: SparkSession, slices: int) -> list[int]:
    """A number for each slice that Spark's hash sends to a partition of its own."""
    candidates = F.sequence(F.lit(0), F.lit(32 * slices))
    partitions = F.transform(candidates, lambda label: F.pmod(F.hash(label), F.lit(slices)))
    [[found]] = spark.range(1, numPartitions=1).select(partitions).collect()
    by_partition = {partition: label for label, partition in enumerate(found)}
    # Should a partition have none, two slices share one.
    return [by_partition.get(index, -1 - index) for index in range(slices)]


def _route(plan: bytes, labels: list[int], batches: Batches) -> Batches:
    router = Slicing.from_bytes(plan).router()
    for batch in batches:
        router.update(batch)
        if router.is_full():
            yield _take_parcels(router, labels)
    yield _take_parcels(router, labels)


def _take_parcels(router: Router, labels: list[int]) -> pa.RecordBatch:
    slices, parcels = zip(*router.take_parcels(_PARCEL_BYTES), strict=True)
    labelled = pa.array([labels[index] for index in slices], pa.int32())
    return pa.record_batch([labelled, pa.array(parcels)], ["label", "parcel"])


def _build_slices(plan: bytes, labels: list[int], batches: Batches) -> Batches:
    slicing = Slicing.from_bytes(plan)
    builders: dict[int, SliceBuilder] = {}
    for batch in batches:
        for label, parcel in zip(batch["label"].to_pylist(), batch["parcel"], strict=True):
            if label not in builders:
                builders[label] = slicing.slice_builder(labels.index(label))
            builders[label].add(parcel.as_py())
    for label, builder in builders.items():
        yield pa.record_batch([[labels.index(label)], [builder.to_bytes()]], ["index", "slice"])


def _fetch(built: DataFrame, nbytes: int) -> Iterator[bytes]:
    """Runs the job, and brings its slices to the driver."""
    jobs = math.ceil(nbytes / _ONE_JOB_BYTES)
    # Arrow is four times as fast as rows are, but PySpark 3 collects it only through pandas.
    is_arrow = jobs <= _MOST_ARROW_JOBS and hasattr(DataFrame, "toArrow")
    kept = built if is_arrow else built.rdd.map(lambda row: bytes(row.slice))
    try:
        if jobs > 1 or not is_arrow:
            # All slices are built at once here, rather than as they are fetched.
            kept.persist(StorageLevel.DISK_ONLY).count()
        if isinstance(kept, RDD):
            yield from kept.toLocalIterator(prefetchPartitions=True)
            return
        for job in range(jobs):
            part = kept if jobs == 1 else kept.where(F.col("index") % jobs == job)
            yield from (value.as_py() for value in part.toArrow()["slice"])
    finally:
        kept.unpersist()


def _or_empty(slices: Iterator[bytes], slicing: Slicing) -> Iterator[bytes]:
    """A frame with no rows runs no router, and so gives no slices."""
    if first := next(slices, None):
        yield from chain([first], slices)
    else:
        yield from (slicing.slice_builder(index).to_bytes() for index in range(slicing.slices))


@contextmanager
def _batch_settings(spark: SparkSession) -> Iterator[None]:
    """Sets those of `_BATCH_SETTINGS` that the user has not, for the length of a build."""
    ours = [name for name in _BATCH_SETTINGS if spark.conf.get(name, None) is None]
    for name in ours:
        spark.conf.set(name, _BATCH_SETTINGS[name])
    try:
        yield
    finally:
        for name in ours:
            spark.conf.unset(name)


@cache
def _outbox() -> TemporaryDirectory[str]:
    """Executors may fetch a file at any time, so it stays until the driver exits."""
    return TemporaryDirectory(prefix="bloomline-")


def _distribute(df: DataFrame, bloom: BloomFilter) -> str:
    """Sends a filter to each executor once, and gives its name there."""
    draft = Path(_outbox().name, uuid4().hex)
    bloom.save(draft)
    with draft.open("rb") as file:
        name = f"{hashlib.file_digest(file, 'sha256').hexdigest()}.bloom"
    path = draft.replace(draft.with_name(name))
    context = df.sparkSession.sparkContext
    if not any(sent.endswith(name) for sent in context.listFiles):
        context.addFile(str(path))
    return name


@lru_cache(maxsize=16)
def _opened(path: str) -> BloomFilter:
    """Each worker process maps a file once, and the workers of an executor share its pages."""
    return BloomFilter.open_mapped(path)
