"""Building a filter from a Spark DataFrame, and filtering a DataFrame with one."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Unpack
from uuid import uuid4

import pyarrow as pa
from pyspark import RDD, SparkFiles, StorageLevel
from pyspark.serializers import NoOpSerializer
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import arrow_udf

from bloomline._native import BloomFilter, Slicing

if TYPE_CHECKING:
    from bloomline._native import _Hashing

__all__ = ["build", "filter"]

KeyColumns = str | Column | Sequence[str | Column]
# The index of a slice, and entries for it.
Parcel = tuple[int, bytes]

# A reducer holds one slice, and sends it as one value.
_SLICE_BYTES = 32 << 20
# More than this in one job could pass spark.driver.maxResultSize.
_ONE_JOB_BYTES = 256 << 20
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
    no_rows = keys.limit(0).toArrow()
    # Bad arguments and types fail here, rather than in every task.
    BloomFilter(1, fp_rate, **hashing).update(no_rows)
    if capacity is None:
        capacity = _estimate_capacity(keys)
    slicing = Slicing(capacity, fp_rate, cores, _SLICE_BYTES, **hashing)
    plan = slicing.to_bytes()
    built = (
        _arrow_batches(keys)
        .mapPartitions(partial(_route, plan, no_rows.schema))
        .partitionBy(slicing.slices, int)
        .mapPartitionsWithIndex(partial(_build_slice, plan))
    )
    return slicing.assemble(_fetch(built, slicing.nbytes <= _ONE_JOB_BYTES))


def filter(
    df: DataFrame, column: KeyColumns, bloom: BloomFilter, *, invert: bool = False
) -> DataFrame:
    """The rows whose key is in `bloom` as it is now, or with `invert` all the other rows."""
    name = _distribute(df, bloom)

    def contains(*keys: pa.Array) -> pa.Array:
        table = pa.RecordBatch.from_arrays(list(keys), names=[str(at) for at in range(len(keys))])
        return pa.array(_opened(SparkFiles.get(name)).contains_many(table))

    # PySpark's stubs demand the third argument that PySpark itself warns against.
    udf = arrow_udf(contains, "boolean")  # type: ignore[call-overload]
    found = udf(*_key_columns(column))
    return df.where(~found if invert else found)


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


def _arrow_batches(df: DataFrame) -> RDD[bytes]:
    """The rows as Arrow messages, by the route that `toArrow` takes on the executors.

    The public `mapInArrow` wraps each row in a struct and measures the batch again after each,
    which takes longer than all the rest of a build.
    """
    messages = df._jdf.toArrowBatchRdd().toJavaRDD()
    return RDD(messages, df.sparkSession.sparkContext, NoOpSerializer())


def _route(plan: bytes, schema: pa.Schema, messages: Iterable[bytes]) -> Iterator[Parcel]:
    router = Slicing.from_bytes(plan).router()
    for message in messages:
        router.update(pa.ipc.read_record_batch(message, schema))
        if router.is_full():
            yield from enumerate(router.take_parcels())
    yield from enumerate(router.take_parcels())


def _build_slice(plan: bytes, index: int, parcels: Iterable[Parcel]) -> Iterator[bytes]:
    builder = Slicing.from_bytes(plan).slice_builder(index)
    for _, parcel in parcels:
        builder.add(parcel)
    yield builder.to_bytes()


def _fetch(built: RDD[bytes], is_small: bool) -> Iterator[bytes]:
    """Runs the job, and brings its slices to the driver."""
    if is_small:
        yield from built.collect()
        return
    built.persist(StorageLevel.DISK_ONLY)
    try:
        # All slices are built at once here; the iterator alone would build one at a time.
        built.count()
        yield from built.toLocalIterator(prefetchPartitions=True)
    finally:
        built.unpersist()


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
