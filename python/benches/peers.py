"""Times the package against abloom, the Rust library and Spark's own filter.

    pip install --group python/pyproject.toml:bench ./python
    python python/benches/peers.py [--markdown] [--tables columns single dedup spark]

Each figure is the best of several runs. Half of the queries are present.
"""

import argparse
import math
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from itertools import product
from pathlib import Path
from typing import Any

import abloom
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import bloomline

Row = list[str]
Times = tuple[float, float]
Columns = tuple[Any, Any]
Maker = Callable[[int, float], Any]
Timer = Callable[[Maker, Any, Any], Times]

RATE = 0.01
STRING_BYTES = 36
MANIFEST = Path(__file__).parents[1] / "reference/Cargo.toml"


def chunked(array: Any) -> Any:
    """In batches of the size that Parquet readers give."""
    return pa.chunked_array(array.slice(at, 65_536) for at in range(0, len(array), 65_536))


def arrow_text(values: Any) -> Any:
    return pa.chunked_array(pa.array(values)).combine_chunks().cast(pa.string())


def tenth_null(values: Any) -> Any:
    return pa.array(values, mask=np.random.default_rng(2).random(len(values)) < 0.1)


CONTAINERS: dict[str, dict[str, Callable[[Any], Any]]] = {
    "int64": {
        "list": np.ndarray.tolist,
        "NumPy": lambda values: values,
        "NumPy, strided": lambda values: np.repeat(values, 2)[::2],
        "Arrow": pa.array,
        "Arrow, chunked": lambda values: chunked(pa.array(values)),
        "Arrow, 10% null": tenth_null,
        "pandas Int64": partial(pd.Series, dtype="Int64"),
        "polars": pl.Series,
    },
    "int32": {"NumPy": lambda values: values},
    "str": {
        "list": lambda values: arrow_text(values).to_pylist(),
        "NumPy S": lambda values: values,
        "NumPy U": lambda values: values.view(np.uint8).astype(np.uint32).view(f"U{STRING_BYTES}"),
        "Arrow": arrow_text,
        "Arrow, chunked": lambda values: chunked(arrow_text(values)),
        "Arrow, 10% null": lambda values: tenth_null(values).cast(pa.string()),
        "pandas str": lambda values: arrow_text(values).to_pandas(),
        "polars": lambda values: pl.Series(arrow_text(values)),
    },
}


def make_keys(key_type: str, count: int) -> Columns:
    """Random keys, and queries of which a random half are among them."""
    rng = np.random.default_rng(1)
    pool: Any
    if key_type == "str":
        letters = rng.integers(ord("a"), ord("z"), 2 * count * STRING_BYTES, dtype=np.uint8)
        pool = letters.view(f"S{STRING_BYTES}")
    else:
        pool = rng.integers(0, np.iinfo(key_type).max, 2 * count).astype(key_type)
    return pool[:count], np.where(rng.random(count) < 0.5, pool[:count], pool[count:])


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def best(runs: int, run: Callable[[], Times]) -> Times:
    return reduce(least, (run() for _ in range(runs)))


def run_count(count: int) -> int:
    return max(2, min(200, 20_000_000 // count))


def time_column(make: Maker, keys: Any, queries: Any) -> Times:
    bloom = make(len(keys), RATE)
    return seconds(bloom.update, keys), seconds(bloom.contains_many, queries)


def time_abloom(make: Maker, keys: Any, queries: Any) -> Times:
    bloom = make(len(keys), RATE)
    return seconds(bloom.update, keys), seconds(lambda: [key in bloom for key in queries])


def time_singly(make: Maker, keys: Any, queries: Any) -> Times:
    bloom = make(len(keys), RATE)

    def add() -> None:
        for key in keys:
            bloom.add(key)

    def ask() -> None:
        for key in queries:
            key in bloom  # noqa: B015

    return seconds(add), seconds(ask)


@contextmanager
def rust_timer(key_type: str, columns: Columns, runs: int) -> Iterator[Callable[[], Times]]:
    """Times the library's parallel batch calls on a plain array of the same keys."""
    layout = str(STRING_BYTES) if key_type == "str" else key_type
    cargo = ["cargo", "run", "--quiet", "--release", f"--manifest-path={MANIFEST}"]
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/keys", f"{folder}/queries"]
        for column, file in zip(columns, files, strict=True):
            column.tofile(file)

        def run() -> Times:
            output = subprocess.check_output([*cargo, "time", str(RATE), str(runs), layout, *files])
            insert, query = map(float, output.split())
            return insert, query

        yield run


def least(first: Times, second: Times) -> Times:
    return min(first[0], second[0]), min(first[1], second[1])


def per_key(times: Times, count: int) -> str:
    return " / ".join(f"{it / count * 1e9:.1f}" for it in times)


def ratio(above: Times, below: Times) -> str:
    return " / ".join(f"{a / b:.2f}" for a, b in zip(above, below, strict=True))


def against_abloom(key_type: str, columns: Columns, ours: Timer, theirs: Timer) -> list[Times]:
    """Our time on lists, abloom's in its better mode, and abloom's on the same objects again.

    A string remembers its Python hash, which abloom uses, so each round makes new objects.
    """
    to_list = CONTAINERS["str" if key_type == "str" else "int64"]["list"]
    rounds = []
    for _ in range(run_count(len(columns[0]))):
        objects = [to_list(column) for column in columns]
        own = ours(bloomline.BloomFilter, *objects)
        portable = theirs(partial(abloom.BloomFilter, serializable=True), *objects)
        first, again = (theirs(abloom.BloomFilter, *objects) for _ in range(2))
        rounds.append([own, least(portable, first), again])
    return [reduce(least, times) for times in zip(*rounds, strict=True)]


def column_rows(options: argparse.Namespace) -> Iterator[Row]:
    yield ["Keys", "Input", "ns/key, insert / query", "Speed over abloom", "Time over Rust"]
    for count, key_type in product(options.keys, options.types):
        columns, runs = make_keys(key_type, count), 2 * run_count(count)
        label = f"{count:,} {key_type}"
        ours, peer, again = against_abloom(key_type, columns, time_column, time_abloom)
        yield [label, "abloom, list", per_key(peer, count), "", ""]
        if key_type == "str":
            yield [label, "abloom, hashes cached", per_key(again, count), ratio(peer, again), ""]
        with rust_timer(key_type, columns, runs) as time_rust:
            rust = time_rust()
            yield [label, "Rust", per_key(rust, count), ratio(peer, rust), ""]
            for name, convert in CONTAINERS[key_type].items():
                if name != "list":
                    # Rust again beside each, so that a slow spell of the machine falls on both.
                    run = partial(time_column, bloomline.BloomFilter, *map(convert, columns))
                    before, rust = best(runs // 2, run), time_rust()
                    ours = least(before, best(runs // 2, run))
                yield [label, name, per_key(ours, count), ratio(peer, ours), ratio(ours, rust)]


def single_rows(options: argparse.Namespace) -> Iterator[Row]:
    yield ["Keys", "ns per `add` / `in`", "abloom", "Speed over abloom", "The same, objects reused"]
    for count, key_type in product(options.keys, options.types):
        if key_type != "int32":
            columns = make_keys(key_type, count)
            ours, peer, again = against_abloom(key_type, columns, time_singly, time_singly)
            times = [per_key(ours, count), per_key(peer, count)]
            yield [f"{count:,} {key_type}", *times, ratio(peer, ours), ratio(again, ours)]


def dedup_rows(options: argparse.Namespace) -> Iterator[Row]:
    yield ["Keys", "ns per `add`", "`in`", "`first_seen` of one key", "A `set`'s `in` and `add`"]

    def each(call: Callable[[Any], object], keys: list[Any]) -> float:
        def run() -> None:
            for key in keys:
                call(key)

        return seconds(run) / len(keys) * 1e9

    for count in options.dedup_keys:
        keys = CONTAINERS["str"]["list"](make_keys("str", count)[0])
        deduper, exact = bloomline.Deduper(), set[str]()
        times = [each(deduper.add, keys), each(deduper.__contains__, keys)]
        times.append(each(bloomline.Deduper().first_seen, [[key] for key in keys]))
        times.append(each(exact.__contains__, keys) + each(exact.add, keys))
        yield [f"{count:,} str", *(f"{it:.0f}" for it in times)]


def spark_rows(options: argparse.Namespace) -> Iterator[Row]:
    import local_spark
    from bloomline.spark import build

    yield ["Keys", "Rate", "Partitions", "`build`, s", "Spark's own, s", "Speed over Spark's"]
    caps = "spark.sql.optimizer.runtime.bloomFilter"
    settings = {f"{caps}.maxNumBits": str(2**40), f"{caps}.maxNumItems": str(2**40)}
    # Spark's own filter sends a whole table from each partition, and with 50M keys at 1e-6 it
    # runs out of memory on executors of 1 GiB.
    settings |= {"spark.driver.maxResultSize": "0", "spark.driver.memory": "4g"}
    with local_spark.start(settings, executor_mebibytes=4096) as spark:

        def run(key_type: str, count: int, rate: float) -> Times:
            key = "concat('user-', id)" if key_type == "str" else "id"
            df = spark.range(count, numPartitions=options.partitions).selectExpr(f"{key} AS key")
            ours = seconds(build, df, "key", count, rate)
            return ours, seconds(df._jdf.stat().bloomFilter, "key", count, rate)

        for key_type in (it for it in options.types if it != "int32"):
            run(key_type, 5_000_000, RATE)  # Starts the workers and warms the JIT.
            for count in options.spark_keys:
                for rate in options.spark_rates:
                    ours, theirs = best(options.spark_runs, partial(run, key_type, count, rate))
                    case = [f"{count:,} {key_type}", f"{rate:g}", str(options.partitions)]
                    yield [*case, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}"]


def show(rows: Iterator[Row], markdown: bool) -> None:
    for number, row in enumerate(rows):
        if markdown:
            print("| " + " | ".join(row) + " |" + ("\n" + "|---" * len(row) + "|") * (number == 0))
        else:
            print("".join(cell.ljust(24) for cell in row).rstrip(), flush=True)
    print()


def main() -> None:
    def count(text: str) -> int:
        return math.ceil(float(text))

    tables = {
        "columns": column_rows,
        "single": single_rows,
        "dedup": dedup_rows,
        "spark": spark_rows,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--markdown", action="store_true")
    parser.add_argument("--types", nargs="+", choices=CONTAINERS, default=list(CONTAINERS))
    parser.add_argument("--keys", nargs="+", type=count, default=[10_000, 10_000_000])
    parser.add_argument("--dedup-keys", nargs="+", type=count, default=[100_000, 3_000_000])
    parser.add_argument("--spark-keys", nargs="+", type=count, default=[1_000_000, 50_000_000])
    parser.add_argument("--spark-rates", nargs="+", type=float, default=[0.01, 1e-6])
    parser.add_argument("--spark-runs", type=int, default=2)
    parser.add_argument("--partitions", type=int, default=8)
    options = parser.parse_args()
    for name in options.tables:
        show(tables[name](options), options.markdown)


if __name__ == "__main__":
    main()
