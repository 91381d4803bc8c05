import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

import ovo_jax
from ovo_jax import files
from ovo_jax.formats import inputs
from ovo_jax.inference import extractor as extractor_module
from ovo_jax.runtime.backend import get_backend
from tests import support

TEXT = support.CORPUS[1].text


def test_reads_plain_text_annotated_files_and_standard_input(run_cli, sentence_run, monkeypatch):
    Path("a.txt").write_bytes(f"\ufeff\r\n{TEXT}\r\n".encode())
    command = "extract", f"--run={sentence_run}"
    assert run_cli(*command, "a.txt", "data/dev.json", "--output=new/a.jsonl")[:2] == (0, "")
    predicted = ovo_jax.read("new/a.jsonl")
    assert [document.id for document in predicted] == ["a.txt", "a", "b", "c", "d"]
    assert support.get_facts(predicted[0]) == support.get_facts(support.CORPUS[1])

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode())))
    record = json.loads(run_cli(*command)[1])
    assert list(record) == ["id", "text", "entities", "relations", "provenance"]
    assert list(record["entities"][0]) == ["start", "end", "label", "text", "score"]
    assert list(record["relations"][0]) == ["head", "tail", "label", "score"]


def test_directory_is_written_to_every_output_format(run_cli, sentence_run):
    ovo_jax.write("texts", support.CORPUS, "brat")
    Path("texts/empty.txt").touch()
    outputs = ["a.jsonl", "a.csv", "a.html", "a.graphml", "nodes.csv"]
    command = "extract", f"--run={sentence_run}", "texts"
    assert run_cli(*command, *(f"--output={output}" for output in outputs))[0] == 0
    assert len(ovo_jax.read("a.jsonl")) == 5 and len(Path("a.csv").read_text().splitlines()) == 7
    assert all("speech recognition" in Path(output).read_text() for output in outputs)


def test_argument_types_filter_relations_between_gold_entities(run_cli, sentence_run):
    ovo_jax.write("texts", support.CORPUS, "brat")
    Path("texts/unlabeled.txt").touch()
    command = "extract", f"--run={sentence_run}", "texts"
    _, stdout, _ = run_cli(*command, "--gold_entities", "--argument_types=used-for:Task:*")
    records = list(map(json.loads, stdout.splitlines()))
    assert [record["id"] for record in records] == list("abcd")
    assert [r["label"] for record in records for r in record["relations"]] == ["VERSUS"] * 2
    assert "Did you mean 'Method'" in run_cli(*command, "--argument_types=VERSUS:Metod:*")[2]


def test_invalid_inputs_are_named_and_the_rest_is_written(run_cli, sentence_run):
    Path("bad.jsonl").write_text('{"text": "a"}\n{"text": 1}\n{"text": "b"}')
    Path("z.txt").write_bytes(b"Caf\xe9 au lait")
    Path("z.pdf").write_bytes(b"%PDF-1.7")
    arguments = "bad.jsonl", "z.txt", "z.pdf", "--output=a.jsonl"
    status, _, stderr = run_cli("extract", f"--run={sentence_run}", *arguments)
    assert status == 2 and all(part in stderr for part in ("bad.jsonl:2:", "z.txt:1", "pdftotext"))
    assert [document.text for document in ovo_jax.read("a.jsonl")] == ["a", "b"]
    assert not list(Path().glob(".*"))


def test_outputs_are_checked_before_the_run_is_loaded(run_cli):
    Path("a.txt").write_text(TEXT)
    command = "extract", "--run=data", "a.txt"
    assert "--overwrite" in run_cli(*command, "--output=data/train.json")[2]
    assert "not a writable directory" in run_cli(*command, "--output=a.txt/x.html")[2]


def test_lines_are_documents_across_read_chunk_boundaries(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_CHUNK_BYTES", 3)
    (tmp_path / "a").write_bytes("\ufeff木🙂 a\r\n\r\nb\rlong line\nend".encode())
    documents = inputs.iter_input_documents(str(tmp_path / "a"), by_line=True)
    expected = {"1": "木🙂 a", "3": "b", "4": "long line", "5": "end"}
    assert [(document.id[-1], document.text) for document in documents] == list(expected.items())


def test_chunking_a_long_text_does_not_change_its_predictions(sentence_run, monkeypatch):
    text = "\n\n".join(document.text for document in support.CORPUS * 3)
    extractor = ovo_jax.load(sentence_run)
    expected = extractor(text)
    backend = replace(get_backend(), chunk_characters=200)
    monkeypatch.setattr(extractor_module, "get_backend", lambda: backend)
    _, actual, _ = extractor([TEXT, text, TEXT])
    actual.validate()
    assert actual.words == expected.words and len(expected.relations) == 18
    assert [(head.spans, tail.spans) for head, _, tail in actual.triples()] == [
        (head.spans, tail.spans) for head, _, tail in expected.triples()
    ]


def test_document_model_takes_entities_from_another_run(run_cli, sentence_run, document_run):
    Path("a.txt").write_text(f"{TEXT} {TEXT.upper()}")
    command = "extract", f"--run={document_run}", "a.txt"
    assert "--entities_from" in run_cli(*command)[2]
    record = json.loads(run_cli(*command, f"--entities_from={sentence_run}")[1])
    assert [len(entity["mentions"]) for entity in record["entities"]] == [2, 2]
    Path("a.txt").write_text("trees " * 20_000)
    assert "Split it into" in run_cli(*command, f"--entities_from={sentence_run}")[2]


def test_model_card_has_labels_and_scores_but_no_local_paths(sentence_run, encoder_directory):
    card = (sentence_run / "README.md").read_text()
    assert "| `VERSUS` (symmetric) | 2 |" in card and "| 100.0 |" in card
    assert str(encoder_directory.parent) not in card


def test_program_loads_a_run_by_its_hub_id(sentence_run, tmp_path):
    repository, revision = tmp_path / "hub/models--ours--tiny", "a" * 40
    (repository / "snapshots").mkdir(parents=True)
    (repository / "snapshots" / revision).symlink_to(sentence_run)
    files.write_text(repository / "refs/main", iter([revision]))
    result = subprocess.run(
        [sys.executable, "-m", "ovo_jax", "extract", "--run=ours/tiny"],
        input=TEXT,
        capture_output=True,
        text=True,
        env=os.environ | {"HF_HUB_CACHE": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path)},
    )
    assert result.returncode == 0, result.stderr
    assert len(json.loads(result.stdout)["relations"]) == 1
    with pytest.raises(ovo_jax.InputError, match="no run of that name"):
        ovo_jax.load("ours/absent")


def test_entities_inside_compounds_are_learned(train_tiny, tmp_path):
    gold = support.make_document("[Method Trees]-based [Task parsing]/[Task tagging].", id="a")
    extractor = train_tiny(
        tmp_path,
        data=[gold],
        dev="none",
        symmetric_labels=None,
        stages=["entities"],
        stage_config={"epochs": 40},
    )
    assert support.get_facts(extractor(gold.text))[0] == support.get_facts(gold)[0]
