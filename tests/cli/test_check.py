import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import ovo_jax
from ovo_jax import Entity
from tests import support
from tests.sample_files import CASES

SIZE_KEYS = ("documents", "sentences", "entities", "relations")


def test_reports_problems_unsupported_labels_and_invalid_records(run_cli):
    document = support.make_document(
        "[Task Pars]ing is [Method a b c d e f g h nine]. [Task Tagging ]is [task here].",
        *[(2, 3, "R")] * 2,
        (2, 3, "S"),
        (3, 3, "R"),
        (0, 1, "R"),
    )
    discontinuous_entity = Entity(0, 10, "Task", fragments=((0, 1), (8, 10)))
    document = replace(document, entities=(*document.entities, discontinuous_entity))
    ovo_jax.write("data/train.json", [document, document, support.CORPUS[0]])
    ovo_jax.write("data/dev.json", support.CORPUS[:1])
    invalid_record = '{"text": "a", "entities": [{"start": 0, "end": 5, "label": "A"}]}\n'
    Path("data/test.json").write_text(invalid_record * 2)

    status, stdout, stderr = run_cli("check", "data", "--json", "--model=plmarker")
    report = json.loads(stdout)
    assert status == 2 and "test.json:1:" in stderr and "test.json:2:" in stderr
    assert [report[key] for key in SIZE_KEYS] == [4, 8, 18, 14]
    assert report["out_of_reach"] == {
        "entities that start or end inside a word": 2,
        "entities of over 8 words": 2,
        "entities that are discontinuous": 2,
        "relations of such entities": 2,
        "relations of an entity with itself": 2,
        "relations on a pair that has another": 2,
    }
    expected_problems = {
        "duplicate relations": 2,
        "entities that start or end with white space": 2,
        "texts repeated within a file": 1,
        "texts that are also in another file": 1,
        "labels that differ only in letter case": 1,
    }
    actual_problems = {problem["kind"]: problem["count"] for problem in report["problems"]}
    assert expected_problems.items() <= actual_problems.items()
    status, stdout, _ = run_cli("check", "data/train.json", "--model=spert")
    assert status == 0 and "Out of spert's reach" in stdout and "over 8" not in stdout


def test_text_report_has_sizes_and_label_fractions(run_cli):
    rows = [line.split() for line in run_cli("check", "data")[1].splitlines()]
    assert rows[0] == ["documents", "sentences", "entities", "mentions", "relations"]
    assert ["total", "12", "18", "36", "36", "18"] in rows
    assert ["USED-FOR", "12", "66.7%"] in rows


def test_document_level_data_is_within_the_default_models_reach(run_cli):
    ovo_jax.write("documents.json", support.DOCUMENTS, "docred")
    report = json.loads(run_cli("check", "documents.json", "--json")[1])
    assert (report["model"], report["out_of_reach"]) == ("onepass", {})


@pytest.mark.parametrize(
    ("path", "expected_sizes"),
    [
        ("scierc/processed", (500, 2687, 8094, 4648)),
        ("scierc/spert", (2687, 2687, 8094, 4648)),
        ("conll04", (5516, 5516, 14177, 2048)),
        ("oodreb", (3616, 3616, 9889, 4279)),
        ("docred_hwe", (699, 5688, 13716, 7342)),
    ],
)
def test_public_corpus_has_its_known_sizes(path, expected_sizes, shared_directory, run_cli):
    status, stdout, _ = run_cli("check", shared_directory / "data" / path, "--json")
    assert status == 0 and tuple(map(json.loads(stdout).get, SIZE_KEYS)) == expected_sizes


@pytest.mark.parametrize(
    ("name", "flags", "expected_counts"),
    [
        ("two_way_and_nested", ["--model=plmarker"], (1, 2)),
        ("two_way_and_nested", ["--model=plmarker", "--symmetric_labels=Spouse"], (1, 1)),
        ("two_way_and_nested", ["--model=pure"], (0, 0)),
        ("two_labels_one_span", [], (2, 0)),
    ],
)
def test_unsupported_labels_depend_on_the_decoder(name, flags, expected_counts, run_cli):
    _, stdout, _ = run_cli("check", CASES / f"corpora/{name}.jsonl", "--json", *flags)
    counts = json.loads(stdout)["out_of_reach"]
    assert expected_counts == tuple(
        sum(count for reason, count in counts.items() if reason.startswith(kind))
        for kind in ("entities", "relations")
    )


def test_many_empty_documents_and_repeated_ids_are_problems(run_cli):
    ovo_jax.write("ids.jsonl", [replace(document, id="a") for document in support.CORPUS[:2]])
    _, stdout, _ = run_cli("check", "ids.jsonl", CASES / "annotation_tools/doccano_untouched.jsonl")
    assert "1 ids repeated within a file" in stdout and "1 documents with no labels" in stdout


def test_skip_invalid_reports_a_damaged_document_and_succeeds(run_cli, caplog):
    ovo_jax.write("corpus", support.CORPUS[:2], "brat")
    Path("corpus/a.ann").write_text("T1\tTask")
    assert run_cli("check", "corpus")[0] == 2
    status, stdout, _ = run_cli("check", "corpus", "--skip_invalid", "--json")
    assert (status, json.loads(stdout)["documents"]) == (0, 1) and "a.ann:1" in caplog.text
