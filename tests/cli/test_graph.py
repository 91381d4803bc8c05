import csv
import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import ovo_jax
from ovo_jax.documents import Provenance
from tests import support

GOLD = support.make_document("[M Trees] or [M CRF models]", (0, 1, "vs"), id="gold")
PREDICTED = replace(
    support.make_document("[M CRFs] or [M trees]", id="new"),
    relations=(ovo_jax.Relation(0, 1, "vs", 0.6, symmetric=True),),
    provenance=Provenance("run", "day2"),
)


def read_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.fixture
def run_graph(run_cli):
    ovo_jax.write("days/1.jsonl", [GOLD])
    ovo_jax.write("days/2.jsonl", [PREDICTED])
    Path("aliases.csv").write_text("name,alias\nCRF,CRF model\n")
    return lambda *arguments: run_cli("graph", *arguments)


@pytest.mark.parametrize("paths", [["days"], ["days/1.jsonl", "days/2.jsonl", "days/2.jsonl"]])
def test_annotations_and_predictions_make_one_graph(run_graph, paths):
    for _ in range(2):
        outputs = "--output=days/nodes.csv", "--output=days/edges.csv", "--output=days/a.html"
        assert run_graph(*paths, "--aliases=aliases.csv", *outputs)[0] == 0
    assert {row["name"] for row in read_rows("days/nodes.csv")} == {"CRF", "trees"}
    [edge] = read_rows("days/edges.csv")
    actual = [(source["document"], source.get("model")) for source in json.loads(edge["sources"])]
    assert actual == [("gold", None), ("new", "day2")]


def test_correction_replaces_predictions_and_other_models_do_not(run_graph):
    ovo_jax.write("days/3.jsonl", [replace(PREDICTED, provenance=Provenance("run", "day3"))])
    ovo_jax.write("fixed.jsonl", [replace(PREDICTED, relations=(), provenance=None)])
    for paths, expected in [(["days"], ["", "day2", "day3"]), (["days", "fixed.jsonl"], [""])]:
        assert run_graph(*paths, "--output=a.csv")[0] == 0
        assert [row["model"] for row in read_rows("a.csv")] == expected


def test_min_score_keeps_annotations(run_graph):
    assert run_graph("days", "--min_score=0.7", "--output=a.csv")[0] == 0
    assert [row["document"] for row in read_rows("a.csv")] == ["gold"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--output=a.ttl"], "Name the files"),
        (["days", "--output=a.jsonl"], "name it *.csv"),
        (["days", "--output=aliases.csv"], "is not an earlier output"),
        (
            ["days", "--output=aliases.csv", "--aliases=aliases.csv", "--overwrite"],
            "--aliases file",
        ),
        (["days", "missing.jsonl", "--output=a.ttl"], "missing.jsonl"),
        (["texts.jsonl", "--output=a.ttl"], "Run `ovo extract`"),
        (["a.txt", "--output=a.ttl"], "a.txt is plain text"),
    ],
)
def test_bad_input_writes_nothing(run_graph, arguments, message):
    Path("texts.jsonl").write_text('{"text": "Hello."}\n')
    Path("a.txt").write_text("Hello.")
    status, _, errors = run_graph(*arguments)
    assert status == 2 and message in errors
    assert not Path("a.ttl").exists() and Path("aliases.csv").read_text().startswith("name,alias")
