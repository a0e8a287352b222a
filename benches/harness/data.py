"""Generates the input files and their right answers, and keeps them between runs."""

import os
import re
import sys
from pathlib import Path

from .process import Command, bloomline, command, seconds
from .tools import WORKSPACE, program

RATE = "0.000001"
TINY_LINES = 1_000
POPPY = f"poppy -j {os.cpu_count()}"

MASKING_AWK = Command(("mawk", '{k=$0; gsub(/[0-9]+/,"0",k)} !s[k]++', "app.log"))

# Drawing n times from 0.6275 n values gives n / 2 distinct ones.
VALUES_PER_DRAW = 0.6275

AS_LINES = "FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\x01'"

MACROS = """
CREATE MACRO draw(i, salt, n) AS (hash(i::BIGINT * 16 + salt) % n)::BIGINT;
CREATE MACRO pick(i, salt, choices) AS choices[1 + draw(i, salt, len(choices))];
CREATE MACRO stamp(e) AS
    strftime(make_timestamp(1700000000000000 + e * 100), '%Y-%m-%dT%H:%M:%S.%gZ');
CREATE MACRO host(e) AS pick(e, 1, ['web', 'api', 'cache', 'worker']) || '-' || draw(e, 2, 40);
CREATE MACRO route(e) AS
    pick(e, 3, ['/api/orders/', '/u/', '/static/img/', '/search?q=']) || draw(e, 4, 200000);
CREATE MACRO status(e) AS pick(e, 5, [200, 200, 200, 200, 204, 301, 404, 500]);
CREATE MACRO request(e) AS printf('%016x', hash(e::BIGINT));
CREATE MACRO dotted(n) AS
    concat_ws('.', 11 + n // 16777216, n // 65536 % 256, n // 256 % 256, n % 256);
CREATE MACRO address(n) AS dotted(n::BIGINT * 2654435761 % 1073741824);
CREATE MACRO site(n) AS
    pick(n, 1, ['cdn', 'mail', 'login']) || '.' || left(md5(n::TEXT), 5) || n
    || pick(n, 2, ['.com', '.net', '.org']);
CREATE MACRO entry(n) AS
    CASE n % 3 WHEN 0 THEN address(n) WHEN 1 THEN site(n) ELSE sha256(n::TEXT) END;
CREATE MACRO ticket(n) AS 'req-2027-' || printf('%012x', hash(n::BIGINT) >> 16);
"""

# The numbers of the entries that no list has start here.
UNLISTED = 300_000_000


def generate(query: str, options: str = AS_LINES) -> Command:
    return duckdb(MACROS + copy_out(query, options))


def duckdb(sql: str) -> Command:
    script = "import duckdb, sys; duckdb.execute(sys.argv[1])"
    return Command(("python", "-c", script, f"SET enable_progress_bar = false; {sql}"))


def copy_out(query: str, options: str = AS_LINES) -> str:
    return f"COPY ({query}) TO '/dev/stdout' ({options}, USE_TMP_FILE false)"


class Data:
    """A folder of files, each made on demand from the recipe of its name."""

    def __init__(self, scale: float) -> None:
        self.folder = WORKSPACE / f"data-{scale:g}"
        self.lines = max(round(10_000_000 * scale), 10 * TINY_LINES)
        self._printed = _printing_recipes(self.lines) | _feed_recipes(self.lines)
        self._written = _writing_recipes(self.lines)

    def provide(self, user: object, but: str = "") -> list[Path]:
        """Makes every file that the text of `user` names, and returns them."""
        self.folder.mkdir(parents=True, exist_ok=True)
        files = []
        for name in dict.fromkeys(re.findall(r"[\w.-]+", str(user))):
            recipe = self._printed.get(name) or self._written.get(name)
            if recipe and name != but:
                self._make(name, recipe)
                files.append(self.folder / name)
        return files

    def _make(self, name: str, recipe: Command) -> None:
        path, stamp = self.folder / name, self.folder / f".{name}.recipe"
        sources = self.provide(recipe, but=name)
        # A filter made by an earlier build of the command may differ from today's.
        if recipe.words[0] == "bloomline":
            sources.append(program("bloomline"))
        version = f"{recipe} {[source.stat().st_mtime_ns for source in sources]}"
        if path.exists() and stamp.exists() and stamp.read_text() == version:
            return
        print(f"generating {name}", file=sys.stderr)
        for stale in (stamp, path):
            stale.unlink(missing_ok=True)
        seconds(recipe, self.folder, path if name in self._printed else self.output)
        stamp.write_text(version)

    @property
    def output(self) -> Path:
        """Where output goes to be checked."""
        return self.folder / "stdout"


def _printing_recipes(lines: int) -> dict[str, Command]:
    """`NAME.hits` has the records of NAME that match a key; `NAME.firsts`, the first copies."""

    def is_hit(number: str) -> str:
        return f"draw({number}, 6, 100) = 0"

    def probe(number: str, keys: int = lines) -> str:
        """The number of a key: of an inserted one 1% of the time."""
        return (
            f"CASE WHEN {is_hit(number)} THEN draw({number}, 7, {keys}) ELSE {keys} + {number} END"
        )

    def events(count: int) -> str:
        """A repeated event is a whole record delivered again."""
        values = round(count * VALUES_PER_DRAW)
        return f"(SELECT i, draw(i, 0, {values}) AS e FROM range({count}) t(i))"

    def firsts(count: int) -> str:
        return f"(SELECT e FROM {events(count)} GROUP BY e ORDER BY min(i))"

    recipes: dict[str, Command] = {}

    def with_hits(name: str, query: str, number: str, options: str = AS_LINES) -> None:
        recipes[name] = generate(query, options)
        recipes[f"{name}.hits"] = generate(f"{query} WHERE {is_hit(number)}", options)

    log_line = """concat_ws(' ', stamp(e), host(e), pick(e, 8, ['INFO', 'INFO', 'WARN', 'ERROR']),
        'req=' || request(e), 'GET', route(e), 'code=' || status(e), draw(e, 9, 9000) || 'ms')"""
    for prefix, count in (("", lines), ("tiny-", TINY_LINES)):
        recipes[f"{prefix}keys.txt"] = generate(f"SELECT md5(i::TEXT) FROM range({count}) t(i)")
        probes = f"SELECT md5(({probe('i', count)})::TEXT) FROM range({count}) t(i)"
        with_hits(f"{prefix}probes.txt", probes, "i")
        recipes[f"{prefix}app.log"] = generate(f"SELECT {log_line} FROM {events(count)}")
        recipes[f"{prefix}app.log.firsts"] = generate(f"SELECT {log_line} FROM {firsts(count)}")

    # Few enough that checking a new filter takes no time.
    sample = f"range({lines // 100}) t(i)"
    with_hits("sample.txt", f"SELECT md5(({probe('i')})::TEXT) FROM {sample}", "i")
    recipes["ints.txt"] = generate(f"SELECT hash(i) >> 8 FROM range({lines}) t(i)")
    with_hits("int-sample.txt", f"SELECT hash({probe('i')}) >> 8 FROM {sample}", "i")

    records = lines // 2
    session = f"md5(({probe('e')})::TEXT)"
    as_json = f"""to_json({{'time': stamp(e), 'host': host(e),
        'req': {{'id': request(e), 'path': route(e), 'status': status(e)}},
        'client': {{'session': {session}}}}})"""
    as_columns = f"""stamp(e) AS time, host(e) AS host, request(e) AS id, route(e) AS path,
        pick(e, 10, ['curl/8.5.0', 'Mozilla/5.0 (KHTML, like Gecko)', 'okhttp/4.12']) AS agent,
        {session} AS session, status(e) AS status"""
    for name, columns, options in (
        ("access.jsonl", as_json, AS_LINES),
        ("access.csv", as_columns, "FORMAT csv, HEADER true"),
        ("access.tsv", as_columns, "FORMAT csv, HEADER false, DELIMITER '\t'"),
    ):
        with_hits(name, f"SELECT {columns} FROM {events(records)}", "e", options)
        recipes[f"{name}.firsts"] = generate(f"SELECT {columns} FROM {firsts(records)}", options)

    return recipes | {
        "probes.txt.gz": command("gzip -c probes.txt"),
        "probes.txt.zst": command("zstd -qc probes.txt"),
        "keys.jsonl": generate(
            f"SELECT to_json({{'n': i, 'user': {{'id': md5(i::TEXT)}}}}) FROM range({lines}) t(i)"
        ),
        "keys.csv": generate(
            f"SELECT i AS n, md5(i::TEXT) AS id FROM range({lines}) t(i)", "FORMAT csv, HEADER true"
        ),
        "app.log.masked": MASKING_AWK,
        "some.jsonl": command(f"head -n {records // 10} access.jsonl"),
        # Nine in ten lines repeat one of a thousand.
        "loud.log": generate(
            f"SELECT {log_line} FROM (SELECT IF(i % 10 = 0, i, draw(i, 11, 1000)) AS e"
            f" FROM range({lines}) t(i))"
        ),
        "loud.log.firsts": Command(("mawk", "!s[$0]++", "loud.log")),
        "keys-even.txt": command("sed -n 2~2p keys.txt"),
        "keys-odd.txt": command("sed -n 1~2p keys.txt"),
    }


def _feed_recipes(lines: int) -> dict[str, Command]:
    """Lists, and a log in which each line has a token of every kind. One in 1,000 is listed."""
    entries, tickets = lines // 10, lines // 200

    def is_hit(kind: int) -> str:
        return f"draw(e, 12, 1000) = {kind}"

    def token(kind: int) -> str:
        listed = f"3 * draw(e, 13, {entries // 3})"
        return f"entry({kind} + IF({is_hit(kind)}, {listed}, {UNLISTED} + 3 * e))"

    ticket = f"ticket(IF({is_hit(3)}, draw(e, 13, {tickets}), {UNLISTED} + e))"
    log = f"""SELECT concat_ws(' ', stamp(e), host(e), 'src=' || {token(0)}, 'GET', {token(1)},
        route(e), status(e), {ticket}, IF(e % 4 = 0 OR {is_hit(2)}, 'sha256=' || {token(2)}, NULL))
        FROM range({lines * 37 // 100}) t(e)"""
    return {
        "proxy.log": generate(log),
        "feed.hits": generate(f"{log} WHERE draw(e, 12, 1000) < 3"),
        "addresses.hits": generate(f"{log} WHERE {is_hit(0)}"),
        "tickets.hits": generate(f"{log} WHERE {is_hit(3)}"),
        "feed.txt": generate(f"SELECT entry(i) FROM range({entries}) t(i)"),
        "addresses.txt": generate(f"SELECT entry(3 * i) FROM range({entries // 3}) t(i)"),
        "tickets.txt": generate(f"SELECT ticket(i) FROM range({tickets}) t(i)"),
        "huge-feed.txt": generate(f"SELECT entry(i) FROM range({100 * entries}) t(i)"),
    }


def _writing_recipes(lines: int) -> dict[str, Command]:
    """Each program's index of the keys, which queries find ready."""
    recipes = {
        "keys.duckdb": duckdb(
            "ATTACH 'keys.duckdb' AS db; CREATE TABLE db.keys AS"
            " FROM read_csv('keys.txt', header = false, columns = {'key': 'TEXT'})"
        ),
        "keys.parquet": duckdb(
            f"COPY (SELECT hash(i) >> 8 AS n, md5(i::TEXT) AS id FROM range({lines}) t(i))"
            " TO 'keys.parquet'"
        ),
        "even.bloom": bloomline(f"build -o even.bloom -n {lines} keys-even.txt"),
        "odd.bloom": bloomline(f"build -o odd.bloom -n {lines} keys-odd.txt"),
    }
    for stem in ("feed", "addresses", "tickets", "huge-feed"):
        recipes[f"{stem}.bloom"] = bloomline(f"build --tokens -o {stem}.bloom {stem}.txt")
    recipes["feed.mxy"] = command("matchy build -o feed.mxy feed.txt")
    recipes["compact.bloom"] = bloomline("build --compact -o compact.bloom keys.txt")
    for stem, count in (("keys", lines), ("tiny-keys", TINY_LINES)):
        recipes[f"{stem}.bloom"] = bloomline(f"build -o {stem}.bloom {stem}.txt")
        recipes[f"{stem}.poppy"] = poppy_create(f"{stem}.poppy", f"{stem}.txt")
        recipes[f"{stem}.dcso"] = dcso_create(f"{stem}.dcso", f"{stem}.txt", count)
    return recipes


def poppy_create(path: str, keys: str) -> Command:
    """`-O 2` asks for a layout that is optimised for speed."""
    return command(f"{POPPY} create -O 2 -p {RATE} {path} {keys}")


def dcso_create(path: str, keys: str, count: int) -> Command:
    return command(f"bloom create -n {count} -p {RATE} {path}").reading(keys)
