"""Keys to time, and the rows that the times become."""

import time
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np

Row = dict[str, object]
# Seconds to insert, and to query.
Times = tuple[float, float]

STRING_BYTES = 36


def make_keys(key_type: str, count: int) -> tuple[Any, Any]:
    """Random keys, and queries of which a random half are among them."""
    rng = np.random.default_rng(1)
    pool: Any
    if key_type == "str":
        letters = rng.integers(ord("a"), ord("z"), 2 * count * STRING_BYTES, dtype=np.uint8)
        pool = letters.view(f"S{STRING_BYTES}")
    else:
        pool = rng.integers(0, 2**63, 2 * count)
    return pool[:count], np.where(rng.random(count) < 0.5, pool[:count], pool[count:])


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def least(first: Times, second: Times) -> Times:
    return min(first[0], second[0]), min(first[1], second[1])


def best(count: int, *contenders: Callable[[], Times]) -> list[Times]:
    """The least times of each on `count` keys. They take turns, so that a slow spell hits all."""
    rounds = [[run() for run in contenders] for _ in range(max(3, min(100, 10_000_000 // count)))]
    return [reduce(least, times) for times in zip(*rounds, strict=True)]


def row(name: str, count: int, ours: float, peer: str, theirs: float) -> Row:
    ours, theirs = ours / count * 1e9, theirs / count * 1e9
    return {"name": name, "unit": "ns/row", "ours": ours, "peer": peer, "theirs": theirs}


def both_rows(case: str, count: int, ours: Times, peer: str, theirs: Times) -> Iterator[Row]:
    for verb, own, other in zip(("insert", "query"), ours, theirs, strict=True):
        yield row(f"{verb}/{case}", count, own, peer, other)
