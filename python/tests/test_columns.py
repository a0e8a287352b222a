"""A column gives the keys that its Python values give one by one, or raises."""

import array
from datetime import UTC, date, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bloomline import BloomFilter, Deduper

INTS = [5, -1, 0, 127, -128, 7, 8, 9, 10, 11, 5]
SOME_INTS = [2**62 + 1, None, -1, *range(9), None, -1]
TEXT = ["a", "", "é", "😀", "a\0b", "longer than twelve bytes", "x" * 300, "a", "Ā"]
SOME_TEXT = [None, *TEXT, None]
SOME_BYTES = [b"\xff", None, b"", b"ends in zero, and long\0"]
FLOATS = [1.5, None, -0.0, float("inf"), 2.0]
BOOLS = [True, None, False, True]
TIMES = [datetime(2024, 2, 29, 1, 2, 3), None, datetime(1960, 1, 1)]
DATES = [date(2024, 2, 1), None, date(1960, 1, 1)]
LISTS = [[1, None], None, [], [3, 4]]
STRUCTS = [{"b": "e\u0301", "a": [1]}, None, {"b": None, "a": []}]
ROWS = [(1, "a"), (None, "b"), (2**62 + 1, None)]
TABLE = pa.table({"id": [row[0] for row in ROWS], "name": [row[1] for row in ROWS]})
PRECISE = [pd.Timestamp("2024-01-01 00:00:00.000000001"), None]


def masked(values, dtype):
    filled = [values[0] if value is None else value for value in values]
    return np.ma.array(filled, mask=[value is None for value in values], dtype=dtype)


def sliced(values, type=None):
    return pa.array(values[-3:] + values + values, type).slice(3, len(values))


def cases():
    for dtype in ["i1", "i2", "i4", "i8", ">i2", ">i8", "O"]:
        yield f"numpy {dtype}", np.array(INTS, dtype), INTS
    for dtype in ["u1", "u2", "u4", "u8", ">u4"]:
        top = [np.iinfo(dtype).max - n for n in range(9)]
        yield f"numpy {dtype}", np.array(top, dtype), top
        yield f"arrow {dtype}", pa.array(top, np.dtype(dtype).name), top
    for dtype in ["U", ">U300", "O", "T"]:
        yield f"numpy text {dtype}", np.array(TEXT, dtype), TEXT
    for dtype in ["f2", "f4", "f8", ">f8"]:
        yield f"numpy {dtype}", np.array(FLOATS, dtype), FLOATS
    for unit in ["s", "ms", "us", "ns"]:
        yield f"numpy M8[{unit}]", np.array(TIMES, f"M8[{unit}]"), TIMES
        yield f"arrow timestamp {unit}", pa.array(TIMES, pa.timestamp(unit, "Asia/Tokyo")), TIMES
    for dtype in ["M8[M]", "M8[D]", "M8[6h]", ">M8[m]"]:
        yield f"numpy {dtype}", np.array(DATES, dtype), DATES
    for dtype in ["i8", "O"]:
        yield f"masked {dtype}", masked(SOME_INTS, dtype), SOME_INTS
    for dtype in ["U", "S"]:
        yield f"masked {dtype}", masked(["a", None, "b"], dtype), ["a", None, "b"]
    yield "masked floats", masked(FLOATS, "f8")[::-1], FLOATS[::-1]
    yield "numpy S", np.array([text.encode() for text in TEXT]), TEXT
    yield "numpy short S", np.array([b"a\0", b"\0b", b""]), [b"a", b"\0b", b""]
    yield "numpy bool", np.array([True, False]), [True, False]
    yield "numpy float32", np.array([0.1], "f4"), [float(np.float32(0.1))]
    yield "numpy backwards", np.array(INTS)[::-2], INTS[::-2]
    yield "numpy repeated", np.broadcast_to(3, 20), [3] * 20
    yield "numpy unaligned", np.array([(0, n) for n in INTS], "u1,i8")["f1"], INTS
    yield "numpy empty", np.array([], "i8"), []
    yield "numpy scalars", list(masked(SOME_INTS, "i8")), SOME_INTS
    yield "numpy time scalars", list(np.array(DATES, "M8[M]")), DATES

    text_types = [pa.string(), pa.large_string(), pa.string_view()]
    for values, types in [
        (INTS, [pa.int8(), pa.int16(), pa.int32(), pa.int64()]),
        (SOME_INTS, [pa.int64(), pa.dictionary(pa.int32(), pa.int64())]),
        (SOME_TEXT, [*text_types, pa.dictionary(pa.int8(), pa.string())]),
        (SOME_BYTES, [pa.binary(), pa.large_binary(), pa.binary_view()]),
        ([b"a\0", None, b"cd"], [pa.binary(2)]),
        (FLOATS, [pa.float16(), pa.float32(), pa.float64()]),
        (BOOLS, [pa.bool_()]),
        (DATES, [pa.date32(), pa.date64()]),
        (LISTS, [pa.list_(pa.int8()), pa.large_list(pa.uint64())]),
        ([[1, 2], None, [3, None]], [pa.list_(pa.int32(), 2)]),
        ([["e\u0301", "long enough for a buffer"], None, []], map(pa.list_, text_types)),
        (STRUCTS, [None]),
        ([{"only": 1}, None, {"only": 2}], [None]),
        ([None] * 3, [pa.null()]),
    ]:
        for type in types:
            part = sliced(values, type)
            yield f"arrow {part.type}", part, values
            yield f"chunked {part.type}", pa.chunked_array([part[:1], part[:0], part[1:]]), values
    dictionary = pa.DictionaryArray.from_arrays([0, 1, None, 2], ["a", None, "b"])
    yield "nulls in a dictionary", dictionary, ["a", None, None, "b"]
    yield "slice of a dictionary", dictionary[1:3], [None, None]
    yield "arrow NaN", pa.array([float("nan"), 1.0]), [None, 1.0]
    yield "arrow scalars", list(pa.array(SOME_TEXT)), SOME_TEXT
    yield "table", TABLE, ROWS
    yield "sliced batch", TABLE.to_batches()[0][1:], ROWS[1:]
    yield "table of one column", TABLE.select(["name"]), ["a", "b", None]
    yield "list of batches", TABLE.to_batches(max_chunksize=2), ROWS

    for values, dtypes in [
        (INTS, ["int64", "Int8", "category", "Sparse[int]"]),
        (SOME_INTS, ["Int64", "object", "int64[pyarrow]"]),
        ([1, None, 2], ["category"]),
        (SOME_TEXT, ["str", "string[python]", "string[pyarrow]", "object", "category"]),
        (FLOATS, ["float64", "Float32"]),
        (BOOLS, ["boolean"]),
        (TIMES, ["datetime64[us]", "category"]),
        (PRECISE, ["datetime64[ns]"]),
    ]:
        for dtype in dtypes:
            series = pd.Series(values, dtype=dtype, index=range(7, 7 + len(values)))
            yield f"pandas {dtype}", series, values
            yield f"pandas {dtype} array", series.array, values
            yield f"pandas {dtype} values", series.tolist(), values
    zoned = pd.Series(TIMES).dt.tz_localize(UTC).dt.tz_convert("Asia/Tokyo")
    yield "pandas zoned", zoned, TIMES
    yield "pandas zoned values", zoned.tolist(), TIMES
    yield "pandas index", pd.RangeIndex(20), list(range(20))
    yield "pandas multi-index", pd.MultiIndex.from_tuples([(1, "a")]), [(1, "a")]
    yield "pandas frame", TABLE.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get), ROWS
    yield "pandas frame of one column", pd.DataFrame({"id": INTS}, index=INTS), INTS

    for values in [SOME_INTS, SOME_TEXT, SOME_BYTES, FLOATS, BOOLS, TIMES, DATES, LISTS, STRUCTS]:
        yield f"polars {pl.Series(values).dtype}", pl.Series(values), values
    yield "polars nulls", pl.Series([None, None]), [None, None]
    yield "polars objects", pl.Series(SOME_TEXT, dtype=pl.Object), SOME_TEXT
    yield "polars frame with nulls", pl.DataFrame({"a": [1], "b": [None]}), [(1, None)]
    precise = pl.Series(pa.array(PRECISE, pa.timestamp("ns", "Asia/Tokyo")))
    for other in [pl.Series([None, None]), pl.Series([None, None], dtype=pl.Object)]:
        frame = pl.DataFrame({"at": precise, "id": [1, 2], "other": other})
        yield f"polars times and {other.dtype}", frame, [(PRECISE[0], 1, None), (None, 2, None)]
    yield "polars categorical", pl.Series(SOME_TEXT, dtype=pl.Categorical), SOME_TEXT
    yield "polars sliced structs", pl.Series(STRUCTS)[1:], STRUCTS[1:]
    yield "polars frame", pl.DataFrame(TABLE), ROWS
    yield "duckdb", duckdb.from_arrow(TABLE), ROWS
    yield "tuple", tuple(SOME_TEXT), SOME_TEXT
    yield "array", array.array("q", INTS), INTS
    yield "dict", {"a": 1}, ["a"]


@pytest.mark.parametrize("column, values", [pytest.param(*it[1:], id=it[0]) for it in cases()])
def test_a_column_is_its_values(column, values):
    singly, at_once = BloomFilter(100), BloomFilter(100)
    for value in values:
        singly.add(value)
    at_once.update(column)
    assert at_once.to_bytes() == singly.to_bytes()

    half = BloomFilter.from_keys(values[::2], fp_rate=1e-9)
    found = half.contains_many(column)
    assert found.dtype == bool
    assert found.tolist() == [value is not None and value in values[::2] for value in values]
    first = [value is None or value not in values[:at] for at, value in enumerate(values)]
    assert Deduper().first_seen(column).tolist() == first


@pytest.mark.parametrize(
    "column",
    [
        "abc",
        b"abc",
        bytearray(b"abc"),
        7,
        None,
        [object()],
        [{1, 2}],
        [(1, 1j)],
        [timedelta(1)],
        [np.timedelta64(1, "s")],
        [np.arange(3)],
        np.array(7),
        np.zeros((2, 2)),
        np.zeros(2, complex),
        np.zeros(2, "m8[s]"),
        np.zeros(2, "M8[ps]"),
        np.zeros(2, "i4,i4"),
        pa.array([[timedelta(1)]]),
        pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
        pa.array([1], pa.bool8()),
        pa.table({"a": pa.array([1], pa.bool8())}),
        pl.Series([object()]),
        pl.DataFrame({"a": pl.Series([object()])}),
        pd.Series(pd.period_range("2024", periods=2)),
    ],
    ids=lambda column: type(column).__name__,
)
def test_anything_else_is_a_type_error(column):
    bloom = BloomFilter(10)
    for call in [bloom.update, bloom.contains_many, BloomFilter.from_keys, Deduper().first_seen]:
        with pytest.raises(TypeError):
            call(column)
    assert bloom == BloomFilter(10)


@pytest.mark.parametrize("column", [["\ud800"], np.array(["\ud800"])])
def test_text_without_utf8_is_an_error(column):
    with pytest.raises(ValueError, match="surrogate"):
        BloomFilter(10).update(column)


LARGE = np.random.default_rng(1).integers(-(2**63), 2**63, 1_200_000)


@pytest.mark.parametrize(
    "convert",
    [
        lambda keys: keys,
        lambda keys: iter(keys.tolist()),
        lambda keys: pa.table([keys], ["id"]).to_reader(max_chunksize=50_001),
        lambda keys: pa.chunked_array([keys[:10], keys[10:]]),
        lambda keys: pa.array(keys).dictionary_encode(),
    ],
)
def test_large_columns_keep_their_order_and_bits(convert):
    in_small_steps = BloomFilter(len(LARGE), 1e-9)
    for step in np.array_split(LARGE[::3], 200):
        in_small_steps.update(step)
    at_once = in_small_steps.empty_like()
    at_once.update(convert(LARGE[::3]))
    assert at_once == in_small_steps
    assert np.array_equal(at_once.contains_many(convert(LARGE)), np.arange(len(LARGE)) % 3 == 0)


def test_small_batches_share_a_large_table():
    whole, in_chunks = BloomFilter(10_000_000), BloomFilter(10_000_000)
    whole.update(LARGE)
    in_chunks.update(pa.chunked_array(np.array_split(LARGE, 30)))
    assert in_chunks == whole


def test_parquet_and_duckdb_stream_in(tmp_path):
    ids = [f"id-{n}" for n in range(200_000)]
    pq.write_table(pa.table({"id": ids}), tmp_path / "ids.parquet")
    from_parquet = BloomFilter.from_keys(pq.ParquetFile(tmp_path / "ids.parquet").iter_batches())
    from_duckdb = from_parquet.empty_like()
    from_duckdb.update(duckdb.read_parquet(str(tmp_path / "ids.parquet")))
    assert from_duckdb == from_parquet
    assert from_parquet.contains_many(ids).all()


def test_keys_before_a_failure_are_kept():
    def then_fail(*items):
        yield from items
        raise OSError("the source broke")

    batch = pa.record_batch({"id": [3]})
    bloom = BloomFilter(10)
    for column in [
        then_fail(1, 2),
        pa.RecordBatchReader.from_batches(batch.schema, then_fail(batch)),
    ]:
        with pytest.raises(OSError, match="the source broke"):
            bloom.update(column)
    assert bloom.contains_many([1, 2, 3]).all()
