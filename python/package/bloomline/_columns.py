"""Containers as the forms that the native code reads: NumPy arrays, Arrow data and iterables."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Literal, NamedTuple

import numpy as np

from bloomline._values import time_counts

Part = tuple[Literal["numpy", "arrow", "table", "rows", "objects"], object]

# From here up, neighbouring integers become one float.
_ROUNDED_FROM = 2**53


class Array(NamedTuple):
    """A one-dimensional NumPy array in native byte order."""

    values: Any
    kind: str
    unit_nanoseconds: int
    valid_bits: bytes | None

    def objects(self) -> list[object]:
        """Its items as Python's, with None for each that is missing."""
        if self.kind == "M":
            raise TypeError("expected a column of strings, not of times")
        items = self.values.astype(object)
        if self.valid_bits is not None:
            bits = np.frombuffer(self.valid_bits, np.uint8)
            items[np.unpackbits(bits, count=len(items), bitorder="little") == 0] = None
        return list(items)


def parts(column: Any, must_match: bool) -> Iterable[Part]:
    """The parts of a column in order, each with its form.

    `must_match` is for a filter, where a value that changed its type is a miss, not just a repeat.
    """
    if isinstance(column, np.ndarray):
        if type(column) is not np.ndarray and isinstance(column, np.ma.MaskedArray):
            return [_numpy(column.data, np.ma.getmaskarray(column))]
        return [_numpy(column)]
    if type(column) is list and not (column and _is_batch(column[0])):
        return [("objects", column)]
    if isinstance(column, str | bytes | bytearray | memoryview):
        raise TypeError(
            f"expected a column of keys, not one {type(column).__name__}; put it in a list"
        )
    # Before Arrow: pandas exports it only through pyarrow, and with the index as a column.
    if (pandas := sys.modules.get("pandas")) and (part := _pandas(pandas, column, must_match)):
        return [part]
    if polars := sys.modules.get("polars"):
        if isinstance(column, polars.LazyFrame):
            return _iterated(iter(column.collect_batches()), must_match)
        if part := _polars(polars, column):
            return [part]
    if datasets := sys.modules.get("pyarrow.dataset"):
        if isinstance(column, datasets.Dataset):
            column = column.scanner()
        if isinstance(column, datasets.Scanner):
            column = column.to_reader()
    if _is_arrow(column):
        return [("table" if _is_table(column) else "arrow", column)]
    try:
        items = iter(column)
    except TypeError:
        raise TypeError(f"expected a column of keys, not {type(column).__name__}") from None
    return _iterated(items, must_match)


def _is_arrow(value: object) -> bool:
    return hasattr(type(value), "__arrow_c_stream__") or hasattr(type(value), "__arrow_c_array__")


def _is_table(value: object) -> bool:
    # Arrow exports a table just as it does a column of structs.
    return hasattr(type(value), "schema") or hasattr(type(value), "columns")


def _is_batch(value: object) -> bool:
    return _is_table(value) and _is_arrow(value)


def _iterated(items: Iterator[object], must_match: bool) -> Iterable[Part]:
    first = list(islice(items, 1))
    if first and _is_batch(first[0]):
        return (part for batch in chain(first, items) for part in parts(batch, must_match))
    return [("objects", chain(first, items))]


def _numpy(values: Any, missing: Any = None) -> Part:
    dtype, unit = values.dtype, 0
    if values.ndim != 1:
        raise TypeError(f"expected a column of keys, not an array of {values.ndim} dimensions")
    if dtype.kind in "OT":
        if missing is None:
            return "objects", values
        return "objects", (None if gap else it for it, gap in zip(values, missing, strict=True))
    if dtype.kind not in "iubfMSU" or (dtype.kind == "f" and dtype.itemsize > 8):
        raise TypeError(f"values of dtype {dtype} are not keys; cast them to integers or text")
    if dtype.kind == "M":
        values, unit = time_counts(values)
    elif dtype.char == "e":
        values = values.astype(np.float32)
    elif not dtype.isnative:
        values = values.astype(dtype.newbyteorder("="))
    valid_bits = None
    if missing is not None and missing.any():
        valid_bits = (~np.packbits(missing, bitorder="little")).tobytes()
    return "numpy", Array(values, dtype.kind, unit, valid_bits)


def _check_not_converted(series: Any, least: float) -> None:
    """Raises if pandas seems to have made floats of integers, from this size up, to hold NaN."""
    if not (isinstance(series.dtype, np.dtype) and series.dtype.kind == "f" and series.hasnans):
        return
    values = series.dropna().to_numpy()
    if (
        values.size
        and least <= np.abs(values).max() <= 2.0**64
        and (values == values.round()).all()
    ):
        raise TypeError(
            f"column {series.name!r} has only whole floats and NaN, as pandas makes of integers "
            "with a gap; give it the dtype Int64 from the start, or Float64 if it holds floats"
        )


def _pandas(pandas: Any, column: Any, must_match: bool) -> Part | None:
    if isinstance(column, pandas.DataFrame):
        if column.shape[1] != 1:
            # A filter's kinds tell floats from integers, but not inside tuples.
            for _, series in column.items():
                _check_not_converted(series, 0 if must_match else _ROUNDED_FROM)
            return "rows", (column.shape[1], column.itertuples(index=False, name=None))
        column = column.iloc[:, 0]
    if isinstance(column, pandas.Series | pandas.Index):
        if isinstance(column.dtype, np.dtype):
            _check_not_converted(column, _ROUNDED_FROM)
            return _numpy(column.to_numpy())
        column = column.array
    arrays = pandas.arrays
    if isinstance(column, arrays.ArrowExtensionArray):
        return "arrow", column.__arrow_array__()
    if isinstance(column, arrays.IntegerArray | arrays.FloatingArray | arrays.BooleanArray):
        # Every public way to these values copies them, or turns integers into floats.
        return _numpy(column._data, column.isna())
    if isinstance(column, arrays.DatetimeArray):
        return _numpy((column.tz_convert(None) if column.tz else column).to_numpy())
    if isinstance(column, pandas.Categorical):
        categories = column.categories.to_numpy(dtype=object)
        # The code of a missing value is -1.
        return "objects", np.append(categories, np.array(None))[column.codes]
    if isinstance(column, pandas.api.extensions.ExtensionArray):
        return "objects", column
    return None


def _polars(polars: Any, column: Any) -> Part | None:
    # polars exports objects as their addresses, and the others in layouts that are not Arrow's.
    foreign = [getattr(polars, name, polars.Object) for name in ("Object", "Int128", "UInt128")]
    if isinstance(column, polars.DataFrame) and column.width == 1:
        column = column.to_series()
    if isinstance(column, polars.Series):
        return ("objects", column) if column.dtype in (*foreign, polars.Null) else None
    if not isinstance(column, polars.DataFrame):
        return None
    if any(dtype in foreign for dtype in column.dtypes):
        return "rows", (
            column.width,
            zip(*(_exact_values(polars, it) for it in column), strict=True),
        )
    nulls = [name for name, dtype in column.schema.items() if dtype == polars.Null]
    return ("table", column.cast(dict.fromkeys(nulls, polars.Boolean))) if nulls else None


def _exact_values(polars: Any, series: Any) -> Any:
    """polars iterates times as Python's, which drops their nanoseconds."""
    if series.dtype == polars.Datetime:
        return series.to_numpy()
    if "time_unit='ns'" in repr(series.dtype):
        raise TypeError(
            f"the nested times of column {series.name!r} cannot be read exactly beside a column "
            "of objects or 128-bit integers; cast that to integers, text or bytes"
        )
    return series
