"""`ovo convert` to and from annotation tools, for plain texts and for a model's labels."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

import ovo_jax
from ovo_jax import Document, Entity, Relation, corpora
from ovo_jax.documents import Provenance
from tests import support

PROVENANCE = Provenance("run", "first")
PREDICTION = Document(
    id="reports/1 a",
    text="😀 The feed\npump heats it.",
    entities=(Entity(6, 15, "Part", score=0.5), Entity(22, 24, "Part", score=1.0)),
    relations=(Relation(0, 1, "Heats", 0.75), Relation(0, 1, "Feeds", 0.75)),
    provenance=PROVENANCE,
    metadata={"page": 3},
)


@pytest.fixture
def convert_prediction(run_cli):
    def convert_document(format_name, document=PREDICTION):
        ovo_jax.write("found.jsonl", [document])
        assert run_cli("convert", "found.jsonl", f"--to={format_name}", "--output=t.json")[0] == 0
        return Path("t.json")

    return convert_document


def test_texts_become_tasks_with_the_labels_of_the_schema(run_cli):
    Path("texts/a").mkdir(parents=True)
    Path("texts/a/test_1.txt").write_text("First.")
    Path("rows.csv").write_text("id,text,page\nR-2,Second.,7\n")
    Path("s.yaml").write_text(
        "entities: {A&B: '\"x\" <y>', C: }\nrelations: {R: {head: C, tail: A&B, symmetric: yes}}"
    )
    command = "convert", "texts", "rows.csv", "--schema=s.yaml"
    assert run_cli(*command, "--to=label_studio", "--output=t.json")[0] == 0
    assert [task["data"] for task in json.loads(Path("t.json").read_text())] == [
        {"id": "texts/a/test_1.txt", "text": "First."},
        {"id": "R-2", "text": "Second.", "page": "7"},
    ]
    config = ElementTree.parse("t.config.xml")
    assert config.find("Labels/Label").attrib == {"value": "A&B", "hint": '"x" <y>'}
    assert config.find("Relations/Relation").get("value") == "R"

    assert run_cli(*command, "--to=brat", "--output=brat")[0] == 0
    assert "R\tArg1:C, Arg2:A&B, <REL-TYPE>:symmetric" in Path("brat/annotation.conf").read_text()
    Path("brat/R-2.ann").write_text("T1\tC 0 6\tSecond\n")
    assert [(d.id, d.metadata) for d in ovo_jax.read("brat")] == [("R-2", {"page": "7"})]


def test_edited_labeling_configuration_is_kept(convert_prediction):
    Path("t.config.xml").write_text("<View/>")
    convert_prediction("label_studio")
    assert Path("t.config.xml").read_text() == "<View/>"


@pytest.mark.parametrize("provenance", [PROVENANCE, None])
def test_label_studio_prediction_is_not_gold(provenance, convert_prediction):
    path = convert_prediction("label_studio", replace(PREDICTION, provenance=provenance))
    (task,) = json.loads(path.read_text())
    assert "annotations" not in task and task["predictions"][0]["score"] == 0.75
    assert ovo_jax.read(path) == [PREDICTION.remove_annotations()]
    (document,) = ovo_jax.read(path, predicted=True)
    assert replace(document, provenance=PROVENANCE) == PREDICTION


@pytest.mark.parametrize(("lead_time", "provenance"), [(4.2, None), (None, PROVENANCE)])
def test_label_studio_annotation_is_gold_if_the_editor_made_it(
    lead_time, provenance, convert_prediction
):
    (task,) = json.loads((path := convert_prediction("label_studio")).read_text())
    annotation = task["predictions"][0] | {"parent_prediction": 8, "lead_time": lead_time}
    path.write_text(json.dumps([task | {"id": 1, "annotations": [annotation]}, task]))
    (document,) = ovo_jax.read(path)
    assert (document.id, document.metadata) == (PREDICTION.id, PREDICTION.metadata)
    assert document.provenance == provenance
    assert (document.entities[0].score is None) == (provenance is None)


@pytest.mark.parametrize("format_name", ["doccano", "brat"])
def test_labels_stay_model_labeled_until_they_are_edited(format_name, convert_prediction):
    path = convert_prediction(format_name)
    (document,) = ovo_jax.read(path)
    assert (document.provenance, document.id) == (PROVENANCE, PREDICTION.id)
    label_path = next(path.glob("*.ann")) if path.is_dir() else path
    label_path.write_text(label_path.read_text().replace("Heats", "Cools"))
    (document,) = ovo_jax.read(path)
    assert (document.provenance, document.metadata) == (None, PREDICTION.metadata)


@pytest.mark.parametrize("format_name", ["doccano", "brat"])
def test_empty_prediction_is_not_a_gold_negative(format_name, convert_prediction):
    document = replace(PREDICTION, entities=(), relations=())
    assert ovo_jax.read(convert_prediction(format_name, document)) == [document]


def test_reviewed_flag_makes_labels_gold(run_cli):
    ovo_jax.write("a.jsonl", [PREDICTION])
    assert run_cli("convert", "a.jsonl", "--reviewed", "--to=native", "--output=b.jsonl")[0] == 0
    assert not {"score", "provenance"} & set(Path("b.jsonl").read_text().split('"'))


@pytest.mark.parametrize(("name", "reviewed_id"), [("llm", "a"), ("llm", "7"), ("train", "a")])
def test_review_replaces_the_model_labeled_copy(name, reviewed_id, tmp_path, caplog):
    labeled = [replace(d, provenance=Provenance("language_model", "m")) for d in support.CORPUS]
    reviewed = replace(support.CORPUS[0], id=reviewed_id, relations=())
    ovo_jax.write(tmp_path / f"{name}.jsonl", labeled)
    ovo_jax.write(tmp_path / "reviewed.jsonl", [reviewed])
    assert corpora.resolve_corpus(tmp_path).read("train") == [*labeled[1:], reviewed]
    assert "3 of 4 train documents are model-labeled, by m" in caplog.text
