import json
from pathlib import Path

import pytest

import ovo_jax
from ovo_jax import corpora
from ovo_jax.documents import Provenance
from tests import support
from tests.support.language_model import answer_from_corpus, make_completion, serve_language_model

SCHEMA = """
entities: {Method: A technique, Task: A problem}
relations:
  USED-FOR: {head: Method, tail: Task}
  VERSUS: {description: They are compared, symmetric: true}
"""


@pytest.fixture
def run_label(run_cli, caplog):
    caplog.set_level("INFO", "ovo_jax")
    Path("schema.yaml").write_text(SCHEMA)
    Path("texts").mkdir()
    for document in support.CORPUS:
        Path("texts", f"{document.id}.txt").write_text(document.text)
    flags = "--schema=schema.yaml", "--language_model=/models/a.gguf", "--output=texts/out.jsonl"
    return lambda url, *others: run_cli("label", "texts", *flags, f"--endpoint={url}", *others)


@pytest.mark.parametrize("passage_characters", [1000, 1])
def test_labels_are_aligned_marked_and_cached(passage_characters, run_label, caplog):
    def answer_passage(passage):
        return answer_from_corpus(f"[1] {next(t for t in texts if passage[4:14] in t)}")

    texts = [document.text for document in support.CORPUS]
    with serve_language_model(answer_passage) as (url, requests):
        for _ in range(2):
            assert run_label(url, f"--passage_characters={passage_characters}")[0] == 0
    documents = ovo_jax.read("texts/out.jsonl")
    assert list(map(support.get_facts, documents)) == list(map(support.get_facts, support.CORPUS))
    assert {document.provenance for document in documents} == {
        Provenance("language_model", "a.gguf")
    }
    assert corpora.find_symmetric_labels("texts/out.jsonl") == ("VERSUS",)
    assert len(requests) == (count := 6 if passage_characters == 1 else 4)
    assert f"{count} requests used {count}00 prompt tokens and {7 * count} comp" in caplog.text
    assert f"{count} responses were cached" in caplog.text
    assert ("entities not found in the text" in caplog.text) == (passage_characters == 1)


def test_request_has_the_schema_and_the_examples(run_label):
    ovo_jax.write("examples.jsonl", support.CORPUS[1:2])
    with serve_language_model() as (url, requests):
        assert run_label(url, "--examples=examples.jsonl")[0] == 0
    prompt = requests[0]["messages"][0]["content"]
    assert "Method: A technique" in prompt and "They are compared" in prompt
    assert '"head":"neural nets","label":"USED-FOR","tail":"speech recognition"' in prompt
    properties = requests[0]["response_format"]["json_schema"]["schema"]["properties"]
    assert properties["entities"]["items"]["properties"]["label"]["enum"] == ["Method", "Task"]


@pytest.mark.parametrize("failure", [make_completion("{", "length"), make_completion("Sorry.")])
def test_failed_document_is_omitted_and_requested_again(failure, run_label, caplog):
    def answer_passage(passage):
        return failures.pop() if failures and "Kernels" in passage else answer_from_corpus(passage)

    failures = [failure]
    with serve_language_model(answer_passage) as (url, requests):
        status, _, stderr = run_label(url)
        assert status == 2 and "1 of 4 documents" in stderr and "texts/d.txt" in caplog.text
        assert len(ovo_jax.read("texts/out.jsonl")) == 3
        assert run_label(url)[0] == 0
    assert len(ovo_jax.read("texts/out.jsonl")) == 4 and len(requests) == 5


def test_edited_output_is_not_replaced(run_label):
    with serve_language_model() as (url, _):
        run_label(url)
        path = Path("texts/out.jsonl")
        path.write_text(content := path.read_text().replace("VERSUS", "USED-FOR"))
        assert "--overwrite" in run_label(url)[2] and path.read_text() == content


def test_endpoint_without_structured_output_gets_only_the_prompt(run_label):
    def answer_passage(passage):
        if "response_format" in requests[-1]:
            return 400, json.dumps({"error": "This response_format is unavailable."}).encode()
        return answer_from_corpus(passage)

    with serve_language_model(answer_passage) as (url, requests):
        assert run_label(url, "--parallel=1")[::2] == (0, "")
    assert len(requests) == 5


def test_text_goes_only_to_the_named_endpoint(run_label, monkeypatch):
    with serve_language_model() as (other_url, other_requests), serve_language_model() as (url, _):
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(name, other_url)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        assert "--endpoint is required" in run_label("")[2]
        assert run_label(url)[0] == 0
    assert not other_requests


def test_invalid_example_is_refused_before_any_request(run_label):
    ovo_jax.write("examples.jsonl", [support.make_document("[Methods CRFs] help")])
    with serve_language_model() as (url, requests):
        assert "Did you mean 'Method'" in run_label(url, "--examples=examples.jsonl")[2]
    assert not requests
