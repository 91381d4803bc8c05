"""Which files `ovo extract` reads and replaces, with a released run."""

import json
import os
import shutil
from pathlib import Path

import pytest

import ovo_jax
from ovo_jax import Document, Entity

CASES = Path(__file__).parents[1] / "cases/inputs"
RUN = Path(__file__).parents[1] / "released/format_1/plmarker"
COMMAND = "extract", f"--run={RUN}"
TEXT = "CRFs are used for tagging."


def read_ids(path):
    return [document.id for document in ovo_jax.read(path)]


def test_rerun_skips_and_replaces_the_outputs_in_its_input_directory(run_cli):
    shutil.copytree(CASES / "earlier_output", "in")
    Path("in/b.csv").write_text(f"id,text\nb,{TEXT}\n")
    Path("in/c.tsv").write_text(f"id\ttext\nc\t{TEXT}\n")
    Path("in/d.html").write_text(f"<p>{TEXT}")
    names = "found.jsonl", "x.csv", "x_nodes.csv", "x_edges.csv", "x.html", "x.graphml", "x.ttl"
    Path("aliases.csv").write_text("name,alias\nrandom field,CRF\n")
    for _ in range(2):
        outputs = [f"--output=in/{name}" for name in names]
        assert run_cli(*COMMAND, "in", "--aliases=aliases.csv", *outputs)[0] == 0
        assert read_ids("in/found.jsonl") == ["in/a.txt", "b", "c", "in/d.html"]
        assert ",USED-FOR,4," in Path("in/x_edges.csv").read_text()
        assert ",random field,Method,4," in Path("in/x_nodes.csv").read_text()


@pytest.mark.parametrize("name", ["a.csv", "a.html", "a.graphml"])
def test_a_users_file_is_replaced_only_with_overwrite(run_cli, name):
    Path("a.txt").write_text(TEXT)
    Path(name).write_text("id,name\n1,Ann\n")
    status, _, stderr = run_cli(*COMMAND, "a.txt", f"--output={name}")
    assert status == 2 and "--overwrite" in stderr and "Ann" in Path(name).read_text()
    assert run_cli(*COMMAND, "a.txt", f"--output={name}", "--overwrite")[0] == 0
    assert "CRFs" in Path(name).read_text()


@pytest.mark.parametrize("output", ["found.jsonl", "in/found.jsonl"])
def test_given_entities_without_relations_are_replaced_only_by_the_same_entities(run_cli, output):
    command = *COMMAND, "in", "--gold_entities", f"--output={output}"
    ovo_jax.write("in/a.jsonl", [Document(id="a", text=TEXT, entities=(Entity(0, 4, "Method"),))])
    assert [run_cli(*command)[0] for _ in range(2)] == [0, 0]
    assert [document.relations for document in ovo_jax.read(output)] == [()]
    ovo_jax.write("in/a.jsonl", [Document(id="b", text=TEXT, entities=(Entity(18, 25, "Task"),))])
    assert "--overwrite" in run_cli(*command)[2] and read_ids(output) == ["a"]


def test_an_undecodable_file_is_named_and_the_rest_is_written(run_cli):
    status, _, stderr = run_cli(*COMMAND, CASES / "one_undecodable_file", "--output=a.jsonl")
    assert status == 2 and "z.txt:1: this is not UTF-8" in stderr
    assert read_ids("a.jsonl") == [str(CASES / "one_undecodable_file/a.txt")]


def test_a_latin_1_file_name_is_escaped_in_the_id(run_cli):
    Path("in").mkdir()
    Path("in/a.txt").write_text(TEXT)
    try:
        Path(os.fsdecode(b"in/caf\xe9.txt")).write_text(TEXT)
    except OSError:
        pytest.skip("The file system requires UTF-8 names.")
    assert run_cli(*COMMAND, "in", "--output=a.jsonl", "--output=a.html")[0] == 0
    assert read_ids("a.jsonl") == ["in/a.txt", "in/caf\\xe9.txt"]


def test_a_document_over_the_entity_limit_does_not_discard_the_others(run_cli):
    entities = Entity(0, 4, "Method"), Entity(18, 25, "Task")
    first, last = (Document(id=name, text=TEXT, entities=entities) for name in "az")
    crowded = Document(
        id="crowded",
        text="nets " * 2001,
        entities=tuple(Entity(5 * i, 5 * i + 4, "Method") for i in range(2001)),
        sentences=((0, 10_004),),
    )
    ovo_jax.write("in.jsonl", [first, crowded, last])
    status, _, stderr = run_cli(*COMMAND, "in.jsonl", "--gold_entities", "--output=a.jsonl")
    assert status == 2 and "Skipped 'crowded'" in stderr
    assert read_ids("a.jsonl") == ["a", "z"]


def test_only_symmetric_relations_are_marked(run_cli):
    _, stdout, _ = run_cli(*COMMAND, RUN / "found.jsonl")
    relations = [r for line in stdout.splitlines() for r in json.loads(line)["relations"]]
    actual = {(relation["label"], relation.get("symmetric")) for relation in relations}
    assert actual == {("USED-FOR", None), ("VERSUS", True)}
