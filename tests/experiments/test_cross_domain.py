import json

import pytest

import ovo_jax
from experiments.cross_domain import evaluate_across_domains, format_scores
from tests import support


@pytest.mark.parametrize("gold_entities", [False, True])
def test_trains_on_one_domain_and_scores_the_others(
    gold_entities, encoder_directory, plmarker_settings, tmp_path
):
    unseen_labels = support.make_document("[Band trees] beat [Method nets]", (0, 1, "PLAYS"))
    for name, documents in {
        "ai-train": support.CORPUS,
        "ai-dev": support.CORPUS,
        "ai-test": [],
        "music-test": [unseen_labels],
        "news-test": support.CORPUS,
    }.items():
        ovo_jax.write(tmp_path / "data" / f"{name}.jsonl", documents)

    scores = evaluate_across_domains(
        tmp_path / "data",
        "ai",
        tmp_path / "run",
        gold_entities=gold_entities,
        encoder=encoder_directory,
        config=plmarker_settings,
    )

    assert {domain: scores[domain]["rel"].gold for domain in scores} == {"music": 1, "news": 6}
    assert (scores["music"]["ent"].f1 == 1) == gold_entities
    assert (tmp_path / "run" / "entities.safetensors").exists() != gold_entities
    (result_path,) = (tmp_path / "run").glob("cross_domain*.json")
    assert json.loads(result_path.read_text())["scores"]["news"] == scores["news"].as_dict()
    header, *rows, _ = (line.split() for line in format_scores(scores).splitlines())
    assert header == ["Ent", "Rel", "Rel+"]
    assert [row[0] for row in rows] == ["music", "news", "mean"]
    assert (rows[2][1] == "100.0") == gold_entities
