"""The rows that docs/benchmarks.md shows, chosen by what users do most, whether we win or lose."""


def _both(case: str, group: str = "library") -> list[str]:
    return [f"{group}/insert/{case}", f"{group}/query/{case}"]


def _each(prefix: str, *cases: str) -> list[str]:
    return [prefix + case for case in cases]


# For each table, the label of each line and the cases that share it.
TABLES: dict[str, dict[str, list[str]]] = {
    "filter": {
        "200M integers at 1e-6": _both("200M/u64/1e-6-fastest"),
        "The same, in equal memory": _both("200M/u64/1e-6-equal-memory"),
        "The same, on both cores": _both("200M/u64/1e-6-parallel"),
        "The same, asking only absent / only present keys": _each(
            "library/query/200M/u64/1e-6-", "none-present", "all-present"
        ),
        "200M strings at 1e-6": _both("200M/36B/1e-6-fastest"),
        "The same strings, on both cores": _both("200M/36B/1e-6-parallel"),
        "200M integers at 1e-9": _both("200M/u64/1e-9-fastest"),
        "200M strings at 1e-9": _both("200M/36B/1e-9-fastest"),
        "400M integers at 1%": _both("400M/u64/batch"),
        "A billion integers at 1%, loaded on both cores": ["library/bulk-load/1B/u64/parallel"],
        "100k integers at 1e-6, in the cache": _both("100k/u64/1e-6-fastest"),
        "100k strings at 1e-6": _both("100k/36B/1e-6-fastest"),
        "100k integers at 1e-9": _both("100k/u64/1e-9-fastest"),
        "100k integers at 1%, in calls of 8": _both("100k/u64/calls-of-8"),
        "100k integers at 1%, held to AVX2": _both("100k/u64/avx2"),
        "100k integers at 1%, one at a time": _both("100k/u64/single-vs-fastbloom"),
        "The same, against the fastest at that": _both("100k/u64/single-vs-sbbf"),
        "200M integers with no huge pages, against itself": _both("200M/u64/1e-6-small-pages"),
    },
    "shared": {
        "Batches on one thread, 100k / 200M keys": [
            f"library/insert/{size}/u64/1e-6-atomic-vs-plain" for size in ("100k", "200M")
        ],
        "`insert_new_batch` on two threads, 1M / 200M keys": [
            f"library/insert/{size}/u64/1e-6-atomic-2-threads" for size in ("1M", "200M")
        ],
        "Single inserts, 100k / 200M keys": [
            f"library/insert/{size}/u64/1e-6-atomic-single" for size in ("100k", "200M")
        ],
        "An unverified view and one lookup": ["library/view/1k/u64/vs-copy"],
    },
    "compact": {
        "Size": ["library/compact/100M/u64/size"],
        "Build on both cores": ["library/compact/100M/u64/build"],
        "Batch query": ["library/compact/100M/u64/query"],
        "Only absent / only present keys": _each(
            "library/compact/100M/u64/query-", "none-present", "all-present"
        ),
        "Build, 1M keys": ["library/compact/1M/u64/build"],
        "Batch query, 1M keys": ["library/compact/1M/u64/query"],
    },
    "command": {
        "`build`, from a file / a pipe": _each("command/build/lines/", "file", "pipe"),
        "Its memory": ["command/build/lines/memory"],
        "`build --parquet`, integers / text": _each("command/build/parquet/", "integers", "text"),
        "`build --compact`": ["command/build/lines/compact"],
        "`query`, from a file / a pipe": _each("command/query/lines/", "file", "pipe"),
        "`query`, JSON / CSV": _each("command/query/", "json/file", "csv/file"),
        "`query`, gzip / zstd": _each("command/query/lines.", "gz/file", "zst/file"),
        "`dedup`": ["command/dedup/lines/vs-duckdb"],
        "`dedup`, from a file / a pipe": _each("command/dedup/lines/", "vs-huniq", "pipe"),
        "The memory of `dedup`": ["command/dedup/lines/memory"],
        "`dedup --json`": ["command/dedup/json/file"],
        "`dedup --mask num` / `all`": _each("command/dedup/masks/", "num", "all"),
        "`dedup --json . --except`": ["command/dedup/json/all-but-time"],
        "`dedup --time-field` / `--repeats`": _each(
            "command/dedup/", "json/time-field", "loud/repeats"
        ),
        "`scan`, from a file / a pipe": _each("command/scan/mixed/", "file", "pipe"),
        "`scan`, addresses alone": ["command/scan/addresses/file"],
        "`scan`, 50,000 ids": ["command/scan/tickets/file"],
        "`scan`, 100M entries": ["command/scan/mixed/100M-entries"],
        "`build` / `query` of 1,000 lines": _each("command/", "build/tiny/file", "query/tiny/file"),
        "One line through a quiet `dedup`": ["command/dedup/quiet-pipe"],
    },
    "long": {
        "`build`, a billion lines": ["long/build/1B/time"],
        "Its memory": ["long/build/1B/memory"],
        "`build --compact --max-memory 1GB`, a billion lines": ["long/build/1B-compact/time"],
        "The memory of that": ["long/build/1B-compact/memory"],
        "`dedup`, 200M keys": ["long/dedup/200M/time"],
        "Its memory, at the end / at its worst": _each("long/dedup/200M/bits-at-", "end", "worst"),
        "The memory of `dedup` after 100 windows": ["long/dedup/100-windows/memory"],
    },
    "python": {
        "10M integers in NumPy": _both("10M/int64/numpy", "python/columns"),
        "The same, against the library": _both("10M/int64/numpy-vs-rust", "python/columns"),
        "10M strings in Arrow": _both("10M/str/arrow", "python/columns"),
        "10M strings in a list": _both("10M/str/list", "python/columns"),
        "10k integers in NumPy": _both("10k/int64/numpy", "python/columns"),
        "10k strings, one at a time": _both("10k/str", "python/single"),
        "10M strings, one at a time": _both("10M/str", "python/single"),
        "`Deduper.add` / `first_seen` of one key": _each("python/dedup/100k/", "add", "one-key"),
        "`CompactFilter`, 10M integers": _both("10M/int64", "python/compact"),
        "`scan`, 10k / 1M lines": _each("python/scan/", "10k", "1M"),
        "Spark's `build`, 1M / 30M integers": _each("python/spark/", "1M/int64", "30M/int64"),
    },
}

HEADLINES = {
    "Library, at the default rate, against Boost's fastest layout": {
        "library/insert/200M/u64/1e-6-parallel": "Insert 200M integers, both cores",
        "library/query/200M/u64/1e-6-parallel": "Query 200M integers, both cores",
        "library/insert/200M/u64/1e-6-fastest": "Insert 200M integers, one thread",
        "library/query/200M/u64/1e-6-fastest": "Query 200M integers, one thread",
        "library/query/200M/36B/1e-6-fastest": "Query 200M strings, one thread",
        "library/query/100k/u64/1e-6-fastest": "Query integers in the cache",
    },
    "Library, other calls": {
        "library/query/100k/u64/single-vs-sbbf": "Single queries in the cache, at 1%",
        "library/compact/100M/u64/build": "Build a compact filter of 100M",
        "library/compact/100M/u64/query": "Query a compact filter of 100M",
        "library/compact/1M/u64/query": "Query a compact filter of 1M",
    },
    "Command": {
        "command/build/lines/file": "build, 10M lines",
        "command/query/lines/file": "query, 10M lines",
        "command/query/json/file": "query by JSON field",
        "command/dedup/lines/vs-duckdb": "dedup, 10M log lines",
        "command/scan/mixed/file": "scan for a million entries",
        "command/build/tiny/file": "build, 1,000 lines",
    },
}
