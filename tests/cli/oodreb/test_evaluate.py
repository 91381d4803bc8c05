"""`ovo oodreb evaluate`, on a run, on files of predictions and on a mock language model."""

import functools
import json
from pathlib import Path

import pytest
from msgspec.structs import replace

import ovo_jax
from ovo_jax import Relation
from ovo_jax.evaluation import attacks
from ovo_jax.evaluation.oodreb.benchmark import Benchmark, Coverage, Manifest
from ovo_jax.models.onepass import decoding
from tests import support

SENTENCES = [
    support.make_docred_document(f"[0 a] and [1 {word}]", (0, 1, "P1", [0]), id=word)
    for word in "bcde"
]


@pytest.fixture
def run_evaluate(run_cli):
    """Runs the command, with the flags passed to it, on a benchmark of two sources."""
    manifest = Manifest(
        edition="repaired",
        seed=0,
        sources={
            "docred": Coverage("complete", 4),
            "semeval": Coverage("complete", 4),
            "tacred": Coverage("missing", note="It lacks train.json."),
        },
        relation_names={"P1": "used for", "P2": "<script>rival</script>", "P3": "part of"},
        expressions={"P1": 7},
        unseen_names=("x", "y", "z"),
    )
    subsets = {"docred": support.DOCUMENTS, "semeval": SENTENCES}
    Benchmark(manifest, subsets, support.DOCUMENTS[:1]).save("benchmark")
    return functools.partial(run_cli, "oodreb", "evaluate", "--benchmark=benchmark")


def test_reports_on_a_run(run_evaluate, document_run):
    status, stdout, _ = run_evaluate(f"--run={document_run}", "--output=report.html,report.json")
    assert status == 0 and "repaired edition" in stdout and "tacred is missing" in stdout
    report, page = json.loads(Path("report.json").read_text()), Path("report.html").read_text()
    assert report["in_distribution"]["rel"]["f1"] == 1
    assert report["in_distribution"]["rel_ign"]["ignored"] == 3
    assert {name: list(groups) for name, groups in report["attacks"].items()} == {
        name: ["docred", "semeval", "pooled"] for name in attacks.NAMES
    }
    assert page.count("<svg") == 3 and "P1 (7)" in page and "tacred is missing" in page
    assert "<script" not in page and "&lt;script&gt;rival" in page
    _, _, stderr = run_evaluate(f"--run={document_run}", "--output=benchmark/docred.json")
    assert "one of the inputs" in stderr


def test_a_model_that_finds_entities_is_given_them(run_evaluate, onepass_document_run, monkeypatch):
    monkeypatch.setattr(decoding, "select_mentions", lambda *_: {})
    _, stdout, _ = run_evaluate(f"--run={onepass_document_run}", "--json", "--attacks=none")
    assert json.loads(stdout)["in_distribution"]["rel"]["f1"] == 1


def test_rejects_a_sentence_level_run(run_evaluate, sentence_run):
    status, _, stderr = run_evaluate(f"--run={sentence_run}")
    assert status == 2 and "needs a document-level model" in stderr


def write_predictions(task_name, format_name, *relations_per_document):
    documents = ovo_jax.read(f"inputs/{task_name}.json")
    predicted = [
        replace(document, relations=tuple(relations))
        for document, relations in zip(documents, relations_per_document, strict=True)
    ]
    ovo_jax.write(f"predictions/{task_name}.json", predicted, format_name)


def test_exports_inputs_and_scores_another_systems_predictions(run_evaluate):
    assert run_evaluate("--export=inputs")[0] == 0
    assert len(list(Path("inputs").iterdir())) == 8
    assert "labels" not in Path("inputs/semeval.shuffle.json").read_text()
    assert "not an empty directory" in run_evaluate("--export=inputs")[2]

    correct, reverse, other = Relation(0, 1, "P1"), Relation(1, 0, "P1"), Relation(0, 1, "P2")
    write_predictions("semeval", "submission", [correct, reverse], [correct, other], [other], [])
    write_predictions("semeval.shuffle", "docred", [correct], [reverse], [reverse], [reverse])
    write_predictions("semeval.mask", "docred", [correct], [], [], [])
    report = json.loads(run_evaluate("--predictions=predictions", "--json")[1])
    pooled = report["pooled"]
    assert (pooled["f1"], pooled["recall"], pooled["own_relations_f1"]) == (4 / 9, 2 / 4, 4 / 6)
    assert report["attacks"]["shuffle"]["pooled"]["kept"] == (2 / 8) / (4 / 9)
    assert report["attacks"]["mask"]["semeval"]["f1"] == 2 / 5
    label_metrics = report["relations"]["P1"]["out_of_distribution"]
    assert (label_metrics["f1"], label_metrics["samples_f1"]) == (4 / 7, 4 / 9)
    assert report["in_distribution"] is None and "semeval.substitute" in report["unanswered"]
    assert "no predictions for any" in run_evaluate("--predictions=absent")[2]


def test_language_model_gets_each_prompt_once_across_reruns(run_evaluate, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not for this endpoint")
    monkeypatch.setenv("OPENAI_ORG_ID", "not for this endpoint")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    prompts, max_requests = [], 2

    def handle_request(path, body, headers):
        assert path == "/v1/chat/completions" and "not for" not in str(headers)
        if len(prompts) == max_requests:
            return 401, b'{"error": {"message": "Out of credit."}}'
        prompts.append(json.loads(body)["messages"][0]["content"])
        content = '1. [0, "used for", 1]\n2. [0, "likes", 1]'
        return 200, json.dumps({"choices": [{"message": {"content": content}}]}).encode()

    with support.serve_on_loopback(handle_request) as url:
        flags = [f"--endpoint={url}/v1", "--language_model=m", "--parallel=1", "--json"]
        flags += ["--only=semeval", "--attacks=none"]
        status, _, stderr = run_evaluate(*flags)
        assert status == 2 and "Out of credit" in stderr
        max_requests = 4
        report = json.loads(run_evaluate(*flags)[1])
        assert json.loads(run_evaluate(*flags)[1]) == report
    assert len(prompts) == len(set(prompts)) == 4 and "<0: a> and <1: b>" in prompts[0]
    assert report["pooled"]["f1"] == 1
    assert report["invalid_triples"] == {"semeval": {"with an unknown relation": 4}}
    assert "exactly one of" in run_evaluate("--language_model=m")[2]
