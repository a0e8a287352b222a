"""Runs every Python example in the manual, each page's in order, and checks its output."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def examples(page, language="python"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


PAGES = [page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if examples(page)]


def test_the_examples_are_found():
    assert {"python.md", "scaling.md"} <= {page.name for page in PAGES}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_examples(page, request, tmp_path, monkeypatch, capsys):
    names = {"__name__": "example"}
    if any("spark." in example for example in examples(page)):
        names["spark"] = request.getfixturevalue("spark")
    monkeypatch.chdir(tmp_path)
    for example in examples(page):
        exec(compile(example, page, "exec"), names)
    assert capsys.readouterr().out == "".join(examples(page, "text"))
