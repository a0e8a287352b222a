"""The table of command cases. Names read `command/SUBCOMMAND/INPUT/VARIANT`."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .data import MASKING_AWK, POPPY, TINY_LINES, copy_out, dcso_create, duckdb, poppy_create
from .jobs import PRODUCT, Job, Mentions, Records
from .process import Command, bloomline, command

# Ten are expected among 10M queries at 1e-6.
FALSE_POSITIVES = 50
# At 1e-9, one run in hundreds drops one.
LOST_RECORDS = 2

DECOMPRESSORS = {"gz": "gzip", "zst": "zstd"}

JSON_RECORDS = """read_ndjson('access.jsonl', columns = {'time': 'TEXT', 'host': 'TEXT',
    'req': 'STRUCT(id TEXT, path TEXT, status INT)', 'client': 'STRUCT(session TEXT)'})"""


@dataclass(frozen=True)
class Case:
    name: str
    ours: Job
    # The best of these is the peer.
    rivals: Sequence[Job] = ()
    compares_memory: bool = False


def cases(lines: int) -> list[Case]:
    table = [*_build(lines), *_query(), *_scan(), *_dedup(lines), *_whole_filters()]
    return [replace(case, name=f"command/{case.name}") for case in table]


def _hits(file: str) -> Records:
    return Records(f"{file}.hits", extra=FALSE_POSITIVES)


def _firsts(file: str) -> Records:
    return Records(f"{file}.firsts", missing=LOST_RECORDS)


def _piped(job: Job, file: str) -> Job:
    """The same job with `file` coming through a pipe."""
    words = tuple(word for word in job.command.words if word != file)
    return replace(job, command=command(f"cat {file}") | Command(words))


def _decompress(file: str, suffix: str) -> Job:
    tool = DECOMPRESSORS[suffix]
    return Job(f"{tool} -d", command(f"{tool} -dc {file}.{suffix}"), Records(file))


def _duckdb(sql: str, answer: Records) -> Job:
    """Giving up the order of the records makes it faster."""
    unordered = duckdb(f"SET preserve_insertion_order = false; {sql}")
    return Job("DuckDB", unordered, replace(answer, extra=0, missing=0, ordered=False))


def _writes_filter(arguments: str, probes: str = "sample.txt") -> Job:
    witness = bloomline(f"query {PRODUCT} {probes}")
    return Job("Bloomline without it", bloomline(arguments), _hits(probes), witness)


def _poppy_check(path: str, probes: str) -> Command:
    return command(f"{POPPY} check {path} {probes}")


def _dcso_check(path: str, probes: str) -> Command:
    return command(f"bloom check {path}").reading(probes)


def _build(lines: int) -> Iterator[Case]:
    def build(arguments: str, probes: str = "sample.txt") -> Job:
        return _writes_filter(f"build -o {PRODUCT} {arguments}", probes)

    def peers(keys: str, count: int, probes: str) -> list[Job]:
        poppy, dcso = poppy_create(PRODUCT, keys), dcso_create(PRODUCT, keys, count)
        return [
            Job("poppy", poppy, _hits(probes), _poppy_check(PRODUCT, probes)),
            Job("DCSO bloom", dcso, _hits(probes), _dcso_check(PRODUCT, probes)),
        ]

    plain, rivals = build("keys.txt"), peers("keys.txt", lines, "sample.txt")
    yield Case("build/lines/file", plain, rivals)
    yield Case("build/lines/memory", plain, rivals, compares_memory=True)
    yield Case("build/lines/pipe", _piped(plain, "keys.txt"), rivals)
    yield Case("build/lines/with-count", build(f"-n {lines} keys.txt"), rivals)
    for name, job in {
        "lines/one-thread": build("-j 1 keys.txt"),
        "lines/normalised": build("--trim -i --nfc keys.txt"),
        "lines/siphash": build("--hash siphash keys.txt"),
        "lines/compact": build("--compact keys.txt"),
        "integers/file": build("--int ints.txt", "int-sample.txt"),
        "json/file": build("--json user.id keys.jsonl"),
        "csv/file": build("--csv id keys.csv"),
    }.items():
        yield Case(f"build/{name}", job, [plain])
    yield Case("build/lines/max-memory", build("--max-memory 32MB keys.txt"), [plain])
    for name, column, probes in (("integers", "n", "int-sample.txt"), ("text", "id", "sample.txt")):
        count = f"SELECT count(DISTINCT {column}) FROM 'keys.parquet'"
        distinct = Job("DuckDB, counting", duckdb(copy_out(count)), Mentions(str(lines)))
        ours = build(f"--parquet {column} keys.parquet", probes)
        yield Case(f"build/parquet/{name}", ours, [distinct])
    tiny_rivals = peers("tiny-keys.txt", TINY_LINES, "tiny-probes.txt")
    yield Case("build/tiny/file", build("tiny-keys.txt", "tiny-probes.txt"), tiny_rivals)


def _query() -> Iterator[Case]:
    def query(file: str, options: str = "", suffix: str = "", keys: str = "keys") -> Job:
        line = bloomline(f"query {keys}.bloom {options} {file}{suffix}")
        return Job("Bloomline without it", line, _hits(file))

    def peers(keys: str, probes: str) -> list[Job]:
        unordered = replace(_hits(probes), ordered=False)
        return [
            Job("poppy", _poppy_check(f"{keys}.poppy", probes), unordered),
            Job("DCSO bloom", _dcso_check(f"{keys}.dcso", probes), _hits(probes)),
        ]

    def semi_join(file: str, source: str, key: str, *options: str) -> Job:
        join = copy_out(f"FROM {source} SEMI JOIN db.keys ON {key} = key", *options)
        return _duckdb(f"ATTACH 'keys.duckdb' AS db (READ_ONLY); {join}", _hits(file))

    plain, rivals = query("probes.txt"), peers("keys", "probes.txt")
    yield Case("query/lines/file", plain, rivals)
    yield Case("query/lines/memory", plain, rivals, compares_memory=True)
    yield Case("query/lines/pipe", _piped(plain, "probes.txt"), rivals)
    yield Case("query/lines/one-thread", query("probes.txt", "-j 1"), [plain])
    yield Case("query/lines/compact", query("probes.txt", keys="compact"), [plain])
    everything = Job("", bloomline("query keys.bloom keys.txt"), Records("keys.txt"))
    yield Case("query/lines/all-match", everything, [plain])

    by_session = "--json client.session"
    json_joins = [
        semi_join("access.jsonl", source, key, *options)
        for source, key, *options in (
            ("read_ndjson_objects('access.jsonl')", "(json ->> '$.client.session')"),
            (JSON_RECORDS, "client.session", "FORMAT json"),
        )
    ]
    csv_records = "read_csv('access.csv', all_varchar = true)"
    csv_join = semi_join("access.csv", csv_records, "session", "FORMAT csv, HEADER true")
    for name, file, options, joins in (
        ("json", "access.jsonl", by_session, json_joins),
        ("csv", "access.csv", "--csv session", [csv_join]),
    ):
        yield Case(f"query/{name}/file", query(file, options), joins)
        yield Case(f"query/{name}/pipe", _piped(query(file, options), file), joins)
    yield Case("query/fields/file", query("access.tsv", "-f 6"), [plain])

    for suffix in DECOMPRESSORS:
        ours, alone = query("probes.txt", suffix=f".{suffix}"), _decompress("probes.txt", suffix)
        yield Case(f"query/lines.{suffix}/file", ours, [alone])

    tiny = query("tiny-probes.txt", keys="tiny-keys")
    yield Case("query/tiny/file", tiny, peers("tiny-keys", "tiny-probes.txt"))
    first_key = hashlib.md5(b"0").hexdigest()
    for name, keys in (("small", "tiny-keys"), ("large", "keys")):
        one_key = Job("", bloomline(f"query {keys}.bloom -e {first_key}"), Mentions(first_key))
        yield Case(f"query/one-key/{name}-filter", one_key)


def _scan() -> Iterator[Case]:
    def scan(stem: str) -> Job:
        line = bloomline(f"scan {stem}.bloom proxy.log")
        return Job("Bloomline", line, Records(f"{stem}.hits"))

    matchy = f"matchy match -j {os.cpu_count()} --cache-size 0 --extractors=ip,domain,hash"
    found = Mentions("proxy.log")
    by_matchy = Job("matchy", command(f"{matchy} feed.mxy proxy.log"), found)
    yield Case("scan/mixed/file", scan("feed"), [by_matchy])
    yield Case("scan/mixed/pipe", _piped(scan("feed"), "proxy.log"), [by_matchy])
    # Over 2 GB, so that loading the larger filter is not most of the time.
    small, huge = (
        Job("Bloomline, 1M entries", bloomline(f"scan {stem}.bloom -c" + 4 * " proxy.log"), found)
        for stem in ("feed", "huge-feed")
    )
    yield Case("scan/mixed/100M-entries", huge, [small])
    # Through a pipe, since grep stops at the first match if its output is discarded.
    grep = command("env LC_ALL=C grep -wFf tickets.txt proxy.log") | command("cat")
    grepcidr = command("grepcidr -f addresses.txt proxy.log")
    for stem, peer in (
        ("addresses", Job("grepcidr", grepcidr, Records("addresses.hits"))),
        ("tickets", Job("grep -wFf", grep, Records("tickets.hits"))),
    ):
        yield Case(f"scan/{stem}/file", scan(stem), [peer])


def _dedup(lines: int) -> Iterator[Case]:
    def dedup(file: str, options: str = "") -> Job:
        return Job("Bloomline without it", bloomline(f"dedup {options} {file}"), _firsts(file))

    def huniq(file: str) -> list[Job]:
        return [Job("huniq", command("huniq").reading(file), _firsts(file))]

    log_lines = (
        "read_csv('app.log', header = false, auto_detect = false, columns = {'line': 'TEXT'},"
        " delim = '\x01', quote = '', escape = '')"
    )
    distinct = _duckdb(copy_out(f"SELECT DISTINCT line FROM {log_lines}"), _firsts("app.log"))
    plain, counted = dedup("app.log"), dedup("app.log", f"-n {lines // 2}")
    exact = huniq("app.log")
    yield Case("dedup/lines/vs-huniq", plain, exact)
    yield Case("dedup/lines/vs-duckdb", plain, [distinct])
    yield Case("dedup/lines/memory", plain, exact, compares_memory=True)
    yield Case("dedup/lines/with-count", counted, exact)
    yield Case("dedup/lines/memory-with-count", counted, exact, compares_memory=True)
    yield Case("dedup/lines/pipe", _piped(plain, "app.log"), exact)
    yield Case("dedup/lines/one-thread", dedup("app.log", "-j 1"), [plain])
    yield Case("dedup/lines/window", dedup("app.log", "--window 1h"), [plain])
    yield Case("dedup/lines/state", dedup("app.log", f"--state {PRODUCT}"), [plain])

    answer, by_id = _firsts("access.jsonl"), dedup("access.jsonl", "--json req.id")
    distinct_on = (
        "SELECT DISTINCT ON (json ->> '$.req.id') json FROM read_ndjson_objects('access.jsonl')"
    )
    polars = Command(("python", str(Path(__file__).with_name("polars_dedup.py")), "access.jsonl"))
    engines = [_duckdb(copy_out(distinct_on), answer), Job("polars", polars, answer)]
    yield Case("dedup/json/file", by_id, engines)
    yield Case("dedup/json/pipe", _piped(by_id, "access.jsonl"), engines)
    for name, options in (
        ("two-fields", "--json host --json req.id"),
        ("time-field", "--json req.id --window 1h --time-field time"),
    ):
        yield Case(f"dedup/json/{name}", dedup("access.jsonl", options), [by_id])
    yield Case("dedup/csv/file", dedup("access.csv", "--csv id"), [plain])
    yield Case("dedup/fields/file", dedup("access.tsv", "-f 3"), [plain])
    yield from _dedup_logs(plain)
    yield Case("dedup/tiny/file", dedup("tiny-app.log"), huniq("tiny-app.log"))


def _dedup_logs(plain: Job) -> Iterator[Case]:
    def dedup(options: str, answer: Records | Mentions, file: str = "app.log") -> Job:
        return Job("Bloomline without it", bloomline(f"dedup {options} {file}"), answer)

    by_mawk = Job("mawk", MASKING_AWK, Records("app.log.masked"))
    yield Case("dedup/masks/num", dedup("--mask num", by_mawk.answer), [by_mawk])
    yield Case("dedup/masks/all", dedup("--mask all", Mentions("GET")), [by_mawk])
    jq = Job("jq, deleting only", command("jq -c del(.time) some.jsonl"), Mentions("session"))
    all_but = dedup("--json . --except time", Mentions("session"), "some.jsonl")
    yield Case("dedup/json/all-but-time", all_but, [jq])
    for name, options in (
        ("log-time", "--log-time --window 1h"),
        ("words", "-w -f 1-"),
        ("regex", "--regex req=(.{16})"),
        ("logfmt", "--logfmt req"),
        ("repeats", f"--repeats {PRODUCT}"),
    ):
        yield Case(f"dedup/lines/{name}", dedup(options, plain.answer), [plain])
    loud = dedup("", Records("loud.log.firsts", missing=LOST_RECORDS), "loud.log")
    counted = dedup(f"--repeats {PRODUCT}", loud.answer, "loud.log")
    yield Case("dedup/loud/repeats", counted, [loud])


def _whole_filters() -> Iterator[Case]:
    add = replace(_writes_filter(f"add {PRODUCT} keys-odd.txt"), product_from="even.bloom")
    yield Case("add/lines/file", add)
    yield Case("merge/two-shards", _writes_filter(f"merge -o {PRODUCT} even.bloom odd.bloom"))
    yield Case("info/large-filter", Job("", bloomline("info keys.bloom"), Mentions("xxh3")))
