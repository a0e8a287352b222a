"""Values of the standard library, NumPy, pandas and Arrow as the built-in values they stand for."""

import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface
from typing import Any, Literal
from uuid import UUID

import numpy as np

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_DAY_NANOSECONDS = 86_400 * 10**9
# The years 2001 to 2100.
_PLAUSIBLE_SECONDS = (978_307_200, 4_133_980_800)
_UNIT_NANOSECONDS = {
    "D": _DAY_NANOSECONDS,
    "h": 3_600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
    # Only NaT has no unit.
    "generic": 0,
}


def plain(value: Any) -> tuple[object, Literal["built-in", "instant", "decimal"]]:
    """The same key as a built-in value, as nanoseconds since 1970, or as a decimal's text."""
    if isinstance(value, np.generic):
        if isinstance(value, np.datetime64):
            counts, unit = time_counts(value)
            return (None, "built-in") if np.isnat(value) else (int(counts) * unit, "instant")
        if value.dtype.kind in "iubf" and value.itemsize <= 8:
            return value.item(), "built-in"
    elif isinstance(value, UUID):
        return str(value), "built-in"
    elif isinstance(value, bytearray | memoryview):
        return bytes(value), "built-in"
    elif _is_missing(value):
        return None, "built-in"
    elif isinstance(value, datetime):
        return _nanoseconds(value), "instant"
    elif isinstance(value, date):
        return (value - _EPOCH.date()).days * _DAY_NANOSECONDS, "instant"
    elif isinstance(value, Decimal):
        if value.as_tuple().exponent == 0:
            return int(value), "built-in"
        return str(value), "decimal"
    elif isinstance(value, IPv4Address | IPv6Address):
        return _address_text(value), "built-in"
    elif hasattr(value, "as_py"):
        return value.as_py(), "built-in"
    raise TypeError(
        f"a value of type {type(value).__name__} is not a key; "
        "convert it to an int, str, bytes, float, bool, datetime, tuple or dict"
    )


def _address_text(address: IPv4Address | IPv6Address) -> str:
    if isinstance(address, IPv4Interface | IPv6Interface):
        raise TypeError(f"the interface {address} is not a key; give its .ip, or its text")
    # Before Python 3.13, `str` writes these in hex, unlike RFC 5952 and every other route.
    if isinstance(address, IPv6Address) and address.ipv4_mapped and not address.scope_id:
        return f"::ffff:{address.ipv4_mapped}"
    return str(address)


def time_counts(times: Any) -> tuple[Any, int]:
    """A datetime64 array or scalar as 64-bit counts, and the nanoseconds in one count."""
    unit, _ = np.datetime_data(times.dtype)
    # Months and years differ in length, so NumPy's calendar turns them into days.
    unit = "D" if unit in ("Y", "M", "W") else unit
    if unit not in _UNIT_NANOSECONDS:
        raise TypeError(f"{times.dtype} is finer than a key's nanoseconds; cast it to one")
    return times.astype(f"datetime64[{unit}]", copy=False).view(np.int64), _UNIT_NANOSECONDS[unit]


def microseconds(times: Any) -> bytes:
    """A column of record times as 64-bit counts since 1970, with NumPy's NaT for a null."""
    if getattr(getattr(times, "dtype", None), "tz", None):
        times = getattr(times, "dt", times).tz_convert(None)
    if np.ma.is_masked(times):
        missing = np.datetime64("NaT") if times.dtype.kind == "M" else np.nan
        times = np.where(times.mask, missing, times.data)
    values = np.asarray(times) if hasattr(times, "__array__") else np.fromiter(times, object)
    if values.ndim != 1:
        raise TypeError("expected one column of times")
    if values.dtype.kind != "M" or np.datetime_data(values.dtype)[0] in "YMWD":
        values = np.array([_microseconds_of(value) for value in values.tolist()], "datetime64[us]")
    return values.astype("datetime64[us]").tobytes()


def _microseconds_of(time: Any) -> int | None:
    if isinstance(time, np.generic):
        time = time.astype("datetime64[us]").item() if time.dtype.kind == "M" else time.item()
    if time is None or _is_missing(time) or time != time:
        return None
    if isinstance(time, datetime):
        return _nanoseconds(time) // 1_000
    # In another unit, or as dates, records would seem nearer or farther than they are.
    if isinstance(time, int | float) and _PLAUSIBLE_SECONDS[0] <= time < _PLAUSIBLE_SECONDS[1]:
        return round(time * 1_000_000)
    advice = "give datetimes, or seconds since 1970 that fall in 2001 to 2100"
    raise TypeError(f"{time!r} is not a record's time; {advice}")


def _is_missing(value: object) -> bool:
    if isinstance(value, Decimal):
        return value.is_nan()
    pandas = sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return True
    return isinstance(value, np.ndarray) and value is np.ma.masked


def _nanoseconds(time: datetime) -> int:
    # A naive time counts as UTC, as in NumPy and Arrow, so no key depends on the machine's zone.
    aware = time if time.utcoffset() is not None else time.replace(tzinfo=UTC)
    # Not the subclass's subtraction: that of pandas overflows at 292 years.
    since_epoch: timedelta = datetime.__sub__(aware, _EPOCH)
    return since_epoch // _MICROSECOND * 1_000 + int(getattr(time, "nanosecond", 0))
