"""Times the package beside its peers, and prints one JSON object per row for `benches/run`."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import product
from pathlib import Path
from typing import Any

import abloom
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from bloomline import BloomFilter, CompactFilter, Deduper
from timing import STRING_BYTES, Row, Times, best, both_rows, least, make_keys, row, seconds

Maker = Callable[[int, float], Any]
Timer = Callable[[Maker, Any, Any], Times]

RATE = 1e-6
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
        "numpy": lambda values: values,
        "arrow": pa.array,
        "arrow-chunked": lambda values: chunked(pa.array(values)),
        "arrow-nulls": tenth_null,
        "pandas": partial(pd.Series, dtype="Int64"),
        "polars": pl.Series,
    },
    "str": {
        "list": lambda values: arrow_text(values).to_pylist(),
        "numpy": lambda values: values.view(np.uint8).astype(np.uint32).view(f"U{STRING_BYTES}"),
        "arrow": arrow_text,
        "arrow-chunked": lambda values: chunked(arrow_text(values)),
        "arrow-nulls": lambda values: tenth_null(values).cast(pa.string()),
        "pandas": lambda values: arrow_text(values).to_pandas(),
        "polars": lambda values: pl.Series(arrow_text(values)),
    },
}


def sizes(scale: float, *labels: str) -> list[tuple[str, int]]:
    counts = (int(label[:-1]) * {"k": 1_000, "M": 1_000_000}[label[-1]] for label in labels)
    return list(zip(labels, (max(1_000, round(it * scale)) for it in counts), strict=True))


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


def time_rust(key_type: str, columns: tuple[Any, Any]) -> Times:
    """The library's parallel batch calls on a plain array of the same keys."""
    layout = str(STRING_BYTES) if key_type == "str" else key_type
    cargo = ["cargo", "run", "--quiet", "--release", f"--manifest-path={MANIFEST}"]
    with tempfile.TemporaryDirectory() as folder:
        files = [f"{folder}/keys", f"{folder}/queries"]
        for column, file in zip(columns, files, strict=True):
            column.tofile(file)
        output = subprocess.check_output([*cargo, str(RATE), "9", layout, *files])
    insert, query = map(float, output.split())
    return insert, query


def against_abloom(
    key_type: str, columns: tuple[Any, Any], ours: Timer, theirs: Timer
) -> list[Times]:
    """Our time on lists, and abloom's in its better mode.

    A string remembers its Python hash, which abloom uses, so each run gets new objects.
    """

    def on_lists(timer: Timer, make: Maker) -> Callable[[], Times]:
        return lambda: timer(make, *map(CONTAINERS[key_type]["list"], columns))

    modes = (abloom.BloomFilter, partial(abloom.BloomFilter, serializable=True))
    runs = [on_lists(ours, BloomFilter), *(on_lists(theirs, mode) for mode in modes)]
    own, *peers = best(len(columns[0]), *runs)
    return [own, reduce(least, peers)]


def column_rows(scale: float) -> Iterator[Row]:
    for (size, count), key_type in product(sizes(scale, "10k", "10M"), CONTAINERS):
        case, columns = f"{size}/{key_type}", make_keys(key_type, count)
        on_list, peer = against_abloom(key_type, columns, time_column, time_abloom)
        yield from both_rows(f"{case}/list", count, on_list, "abloom", peer)
        runs = {
            name: partial(time_column, BloomFilter, *map(convert, columns))
            for name, convert in CONTAINERS[key_type].items()
            if name != "list"
        }
        rust = time_rust(key_type, columns)
        for name, ours in zip(runs, best(count // 3, *runs.values()), strict=True):
            yield from both_rows(f"{case}/{name}", count, ours, "abloom, on a list", peer)
            yield from both_rows(f"{case}/{name}-vs-rust", count, ours, "Bloomline in Rust", rust)


def single_rows(scale: float) -> Iterator[Row]:
    for (size, count), key_type in product(sizes(scale, "10k", "10M"), CONTAINERS):
        ours, peer = against_abloom(key_type, make_keys(key_type, count), time_singly, time_singly)
        yield from both_rows(f"{size}/{key_type}", count, ours, "abloom", peer)


def dedup_rows(scale: float) -> Iterator[Row]:
    def each(call: Callable[[Any], object], keys: list[Any]) -> float:
        def run() -> None:
            for key in keys:
                call(key)

        return seconds(run)

    for size, count in sizes(scale, "100k", "3M"):
        keys, exact = CONTAINERS["str"]["list"](make_keys("str", count)[0]), set[str]()
        peer = each(exact.__contains__, keys) + each(exact.add, keys)
        yield row(f"{size}/add", count, each(Deduper().add, keys), "a `set`", peer)
        one_key = each(Deduper().first_seen, [[key] for key in keys])
        yield row(f"{size}/one-key", count, one_key, "a `set`", peer)
        yield row(f"{size}/column", count, seconds(Deduper().first_seen, keys), "a `set`", peer)


def compact_rows(scale: float) -> Iterator[Row]:
    def run(kind: type[BloomFilter], keys: Any, queries: Any) -> Times:
        return seconds(kind.from_keys, keys), seconds(kind.from_keys(keys).contains_many, queries)

    for size, count in sizes(scale, "10k", "10M"):
        columns = make_keys("int64", count)
        runs = (partial(run, kind, *columns) for kind in (CompactFilter, BloomFilter))
        ours, plain = best(count, *runs)
        yield from both_rows(f"{size}/int64", count, ours, "`BloomFilter.from_keys`", plain)


def scan_rows(scale: float) -> Iterator[Row]:
    """50,000 domains, and lines of which one in a thousand mentions one."""
    names = [f"{key[:12].decode()}.example" for key in make_keys("str", 100_000)[0]]
    listed, others = names[:50_000], names[50_000:]
    feed = BloomFilter.from_keys(listed, tokens=True)
    for size, count in sizes(scale, "10k", "1M"):
        hosts = ((others if at % 1_000 else listed)[at % 50_000] for at in range(count))
        lines = pl.Series(
            f"2027-01-02T08:00:00Z 192.0.2.{at % 256} GET https://{host}/items/{at} 200"
            for at, host in enumerate(hosts)
        )
        if (feed.scan(lines) != lines.str.contains_any(listed).to_numpy()).any():
            raise SystemExit("scan and polars disagree")
        ours = min(seconds(feed.scan, lines) for _ in range(5))
        theirs = min(seconds(lines.str.contains_any, listed) for _ in range(5))
        yield row(size, count, ours, "polars `contains_any`", theirs)


def spark_rows(scale: float) -> Iterator[Row]:
    import local_spark
    from bloomline.spark import build

    caps = "spark.sql.optimizer.runtime.bloomFilter"
    settings = {f"{caps}.maxNumBits": str(2**40), f"{caps}.maxNumItems": str(2**40)}
    # Spark's own filter sends a whole table from each partition, which executors of 1 GiB cannot.
    settings |= {"spark.driver.maxResultSize": "0", "spark.driver.memory": "4g"}
    with local_spark.start(settings, executor_mebibytes=4096) as spark:

        def run(key: str, count: int) -> Times:
            df = spark.range(count, numPartitions=8).selectExpr(f"{key} AS key")
            ours = seconds(build, df, "key", count, RATE)
            return ours, seconds(df._jdf.stat().bloomFilter, "key", count, RATE)

        for key_type, key in (("int64", "id"), ("str", "concat('user-', id)")):
            run(key, 3_000_000)  # Starts the workers and warms the JIT.
            for size, count in sizes(scale, "1M", "30M"):
                ours, theirs = least(run(key, count), run(key, count))
                yield row(f"{size}/{key_type}", count, ours, "Spark's own", theirs)


TABLES = {
    "python/columns": column_rows,
    "python/single": single_rows,
    "python/dedup": dedup_rows,
    "python/compact": compact_rows,
    "python/scan": scan_rows,
    "python/spark": spark_rows,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(TABLES))
    parser.add_argument("--scale", type=float, default=1.0, help="shrink the work")
    parser.add_argument("--list", action="store_true", help="print the names of the tables")
    options = parser.parse_args()
    if options.list:
        print(*TABLES, sep="\n")
        return
    for table in options.tables:
        for result in TABLES[table](options.scale):
            print(json.dumps(result | {"name": f"{table}/{result['name']}"}), flush=True)


if __name__ == "__main__":
    main()
