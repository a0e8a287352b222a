"""Bloom filters and de-duplication that take whole columns at native speed."""

from bloomline._native import (
    BloomFilter,
    BloomlineError,
    CapacityError,
    CompactFilter,
    DamagedError,
    Deduper,
    LockedError,
    MismatchError,
    __version__,
)

__all__ = [
    "BloomFilter",
    "BloomlineError",
    "CapacityError",
    "CompactFilter",
    "DamagedError",
    "Deduper",
    "LockedError",
    "MismatchError",
    "__version__",
]
