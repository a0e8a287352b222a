"""Rust, the command and Python make the same file from the same keys, and read each other's."""

import subprocess
from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest
from prometheus_client.parser import text_string_to_metric_families

from bloomline import BloomFilter

# tests/library/golden.rs has the same keys.
KEYS = {
    "text": [f"clé-{n}" for n in range(500)],
    "integers": [*range(-250, 250), 2**64 - 1, -(2**63) - 1, 10**50],
    "pairs": [(f"host-{n}", str(n)) for n in range(500)],
    "structured": [
        True,
        1.5,
        date(1970, 1, 2),
        (1, None, "é", b"\xff", [2.5, 0.0]),
        {"b": [], "a": [1]},
    ],
}


@pytest.fixture
def command(binary):
    def run(*arguments, lines=()):
        words, text = [binary, *map(str, arguments)], "".join(f"{line}\n" for line in lines)
        return subprocess.check_output(words, input=text, encoding="utf-8").splitlines()

    return run


def from_python(keys):
    bloom = BloomFilter(1_000)
    bloom.update(keys)
    return bloom


@pytest.mark.parametrize("name", KEYS)
def test_rust_makes_the_same_file(name):
    from_rust = Path(__file__).parents[2] / f"tests/golden/keys/{name}.bloom"
    assert from_rust.read_bytes() == from_python(KEYS[name]).to_bytes()
    assert BloomFilter.load(from_rust).contains_many(KEYS[name]).all()


@pytest.mark.parametrize(
    "name, kind, fields, absent",
    [
        ("text", [], [], "clé-500"),
        ("integers", ["--int"], [], "250"),
        ("pairs", [], ["-f", 1, "-f", 2, "-d", ","], "1,host-1"),
    ],
)
def test_the_command_makes_the_same_file_and_gives_the_same_answers(
    command, tmp_path, name, kind, fields, absent
):
    lines = [",".join(key) if name == "pairs" else str(key) for key in KEYS[name]]
    ours, theirs = tmp_path / "python.bloom", tmp_path / "command.bloom"
    from_python(KEYS[name] if name == "integers" else as_arrow(KEYS[name])).save(ours)
    command("build", "-o", theirs, "-n", 1_000, *kind, *fields, lines=lines)
    assert theirs.read_bytes() == ours.read_bytes() == from_python(KEYS[name]).to_bytes()
    assert command("query", ours, *fields, lines=[absent, *lines]) == lines


def as_arrow(keys):
    if isinstance(keys[0], tuple):
        return pa.table(list(zip(*keys, strict=True)), names=["host", "id"])
    return pa.array(keys)


def test_a_compound_key_is_found_in_either_direction_however_it_is_composed(command, tmp_path):
    path, pair = tmp_path / "f", ("cafe\u0301", "x")
    command("build", "-o", path, "-f", "1,2", lines=["\t".join(pair)])
    built, rows = BloomFilter.load(path), [pair, ("cafe\u0301", "y")]
    assert pair in built
    for column in [rows, pa.table(list(zip(*rows, strict=True)), names=["a", "b"])]:
        assert built.contains_many(column).tolist() == [True, False]
    BloomFilter.from_keys([pair]).save(path)
    assert command("query", path, "-f", "1,2", "-c", lines=["\t".join(pair)]) == ["1"]


def test_the_prometheus_client_reads_the_metrics(command, tmp_path):
    path = tmp_path / 'a "b\\.prom'
    command("dedup", "--metrics", path, "--state", tmp_path / "s", lines="aba")
    samples = [
        it for family in text_string_to_metric_families(path.read_text()) for it in family.samples
    ]
    assert {it.labels["name"] for it in samples} == {path.stem} and len(samples) == 11
    assert {it.name: it.value for it in samples}["bloomline_records_dropped_total"] == 1
