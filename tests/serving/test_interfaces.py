"""Python, the CLI, HTTP and spaCy, on one stored run."""

import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest
import spacy
from spacy.tokens import Doc, DocBin

import ovo_jax
from ovo_jax import Document, InputError
from ovo_jax.serving import spacy_component
from ovo_jax.serving.access import TOKEN_VARIABLE
from ovo_jax.serving.spacy_annotations import get_document
from tests.serving import support
from tests.serving.support import RUN, TEXTS


def create_pipeline(**config):
    nlp = spacy.blank("xx")
    nlp.add_pipe("ovo", config={"run": str(RUN)} | config)
    return nlp


def create_stub_pipeline(extract_documents, **config):
    nlp = create_pipeline(**config)
    component = nlp.get_pipe("ovo")
    component._extractor, component._loading_process_id = extract_documents, os.getpid()
    return nlp


@pytest.fixture(scope="module")
def nlp():
    return create_pipeline()


@pytest.fixture(scope="module")
def expected(nlp):
    """The Python API's predictions, as native records."""
    documents = nlp.get_pipe("ovo").extractor(TEXTS)
    assert documents[0].relations and documents[2].entities
    return [document.to_dict() for document in documents]


def assert_same_predictions(actual_records, expected_records):
    for actual, expected in zip(actual_records, expected_records, strict=True):
        assert (actual["text"], actual["provenance"]) == (expected["text"], expected["provenance"])
        for key in ("entities", "relations"):
            assert actual[key] == [
                item | {"score": pytest.approx(item["score"], abs=0.01)} for item in expected[key]
            ]


def read_server_port(process):
    """Reads the log until the server is ready."""
    lines = []
    for line in process.stderr:
        lines.append(line)
        if match := re.match(r"Ready.*http://127\.0\.0\.1:(\d+)", line):
            return int(match[1])
    pytest.fail("".join(lines))


def test_server_matches_python_and_the_cli_and_finishes_a_request_after_sigterm(
    expected, run_cli, monkeypatch
):
    ovo_jax.write("texts.jsonl", [Document(id=r["id"], text=r["text"]) for r in expected])
    _, stdout, _ = run_cli("extract", f"--run={RUN}", "texts.jsonl")
    cli_records = list(map(json.loads, stdout.splitlines()))
    assert_same_predictions(cli_records, expected)

    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    command = [sys.executable, "-m", "ovo_jax", "serve", f"--run={RUN}", "--port=0"]
    body = json.dumps({"texts": TEXTS}).encode()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            port = read_server_port(process)
            with support.open_connection(port) as connection, support.open_connection(port) as idle:
                connection.request("POST", "/extract", body[:9], {"Content-Length": len(body)})
                idle.request("GET", "/health?CRFs")
                assert support.read_reply(idle).status == 200
                process.terminate()
                assert idle.sock.recv(1) == b""  # The shutdown has begun.
                connection.send(body[9:])
                records = support.read_reply(connection).body["documents"]
            assert process.wait(support.TIMEOUT_SECONDS) == -signal.SIGTERM
            assert process.stderr.read() == ""
        finally:
            process.kill()
    assert_same_predictions(records, expected)
    assert [(r["id"], r.keys()) for r in records] == [(r["id"], r.keys()) for r in cli_records]


def assert_docs_match(docs, expected_records):
    assert_same_predictions([get_document(doc).to_dict() for doc in docs], expected_records)
    for doc, record in zip(docs, expected_records, strict=True):
        spans = [(e["start"], e["end"], e["label"]) for e in record["entities"]]
        assert [(s.start_char, s.end_char, s.label_) for s in doc.spans["ovo"]] == spans
        assert [(r.head, r.label, r.tail, r.assertion) for r in doc._.relations] == [
            (
                doc.spans["ovo"][r["head"]],
                r["label"],
                doc.spans["ovo"][r["tail"]],
                r.get("assertion", "asserted"),
            )
            for r in record["relations"]
        ]


def test_spacy_matches_python_and_survives_a_docbin(nlp, expected):
    docs = list(nlp.pipe(TEXTS))
    assert_docs_match(docs, expected)
    assert [span.text for span in docs[0].ents] == ["CRFs", "tagging", "trees", "neural nets"]
    stored = DocBin().from_bytes(DocBin(docs=docs).to_bytes())
    assert_docs_match(list(stored.get_docs(spacy.Vocab())), expected)


def test_pipe_batches_and_passes_only_a_failing_doc_to_the_error_handler():
    batches, failures = [], []

    def extract_documents(documents):
        batches.append(texts := "".join(document.text for document in documents))
        if "x" in texts:
            raise InputError("too long")
        return documents

    nlp = create_stub_pipeline(extract_documents)
    nlp.set_error_handler(lambda name, _, docs, error: failures.extend(doc.text for doc in docs))
    assert [doc.text for doc in nlp.pipe(list("abxcd"), batch_size=2)] == list("abcd")
    assert (batches, failures) == (["ab", "xc", "x", "c", "d"], ["x"])


def test_saved_pipeline_does_not_need_the_original_run(expected, tmp_path):
    run = shutil.copytree(RUN, tmp_path / RUN.name)
    create_pipeline(run=str(run)).to_disk(saved := tmp_path / "pipeline")
    shutil.rmtree(run)
    spacy.load(saved).to_disk(saved)
    assert_docs_match(list(spacy.load(saved).pipe(TEXTS)), expected)


def test_loaded_component_pickles_without_its_model_and_refuses_a_fork(nlp, expected, monkeypatch):
    assert len(pickle.dumps(nlp.get_pipe("ovo"))) < 1000
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(InputError, match="n_process=1"):
        nlp(TEXTS[0])


def test_min_score_and_set_ents_apply(nlp, expected):
    scores = sorted(entity["score"] for entity in expected[0]["entities"])
    config = {"min_score": (scores[1] + scores[2]) / 2, "set_ents": False}
    doc = create_stub_pipeline(nlp.get_pipe("ovo").extractor, **config)(TEXTS[0])
    assert (len(doc.spans["ovo"]), doc.ents) == (2, ())


def test_other_extension_named_relations_is_not_replaced(nlp, monkeypatch):
    monkeypatch.setitem(spacy.tokens.underscore.Underscore.doc_extensions, "relations", None)
    Doc.set_extension("relations", default=[], force=True)
    with pytest.raises(InputError, match="remove_extension"):
        create_pipeline()


def test_entry_point_names_the_factory():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    value = project["entry-points"]["spacy_factories"]["ovo"]
    assert EntryPoint("ovo", value, "spacy_factories").load() is spacy_component.create_component
