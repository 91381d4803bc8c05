"""Trains every sentence-level model and every debiasing method, and extracts with the result.

Debiasing is independent of the model, so each model is trained with OVO, and the other general
methods are trained on SpERT, whose one stage has a softmax head and a multi-label head.
"""

import functools
import json
import shutil

import numpy as np
import pytest
import spacy

import ovo_jax
from ovo_jax.documents import pos_tagging
from ovo_jax.models import MODEL_REGISTRY
from ovo_jax.runs import Run
from tests import support

MODELS = [
    name
    for name, spec in MODEL_REGISTRY.items()
    if spec.get_constraints(spec.presets[spec.reference_preset]).relation_scope == "sentence"
]
GENERAL_METHODS = ["none", "cop", "vop", "stablenet", "stablenet,vop"]
RUNS = [
    *((model, "ovo") for model in MODELS),
    *(("spert", debias) for debias in GENERAL_METHODS),
    ("pure", "cfie"),
    ("pure", "core"),
]
STAGE_CONFIG = {"evaluate_every": 150, "learning_rate": 0.01, "head_learning_rate": 0.02}
# Compilation takes most of a run's time, and grows with each layer and each dropout call.
ENCODER_CONFIG = {
    "num_hidden_layers": 1,
    "hidden_dropout_prob": 0,
    "attention_probs_dropout_prob": 0,
}
UNUSUAL_TEXTS = ["", " \n ", "x", "🙂 [SEP] \u00a0 木", "trees " * 70 + ".", "a.b-" * 40]


@pytest.fixture(scope="module", autouse=True)
def _use_rule_based_tagger():
    """Replaces spaCy's trained tagger, which is a separate download."""
    tagger = spacy.blank("en")
    rules = tagger.add_pipe("attribute_ruler")
    rules.add([[{}]], {"TAG": "NN"})
    rules.add([[{"IS_PUNCT": True}]], {"TAG": "."})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pos_tagging, "_load_tagger", lambda: tagger)
        yield


@pytest.fixture(scope="module")
def get_trained_run(request, train_tiny, tmp_path_factory):
    """Trains each combination once. Returns its extractor, and its directory after a move."""
    encoder = support.write_encoder(tmp_path_factory.mktemp("encoder"), **ENCODER_CONFIG)

    @functools.cache
    def train_and_move(model, debias):
        directory = tmp_path_factory.mktemp(model)
        if (model, debias) == ("plmarker", "ovo"):
            shutil.copytree(request.getfixturevalue("sentence_run"), directory / "run")
            extractor = ovo_jax.load(directory / "run")
        else:
            extractor = train_tiny(
                directory / "run",
                model=model,
                debias=debias,
                encoder=encoder,
                stage_config=STAGE_CONFIG | {"epochs": 150 if "spert" in model else 60},
                # With the default, two steps leave the weights of hundreds of rows nearly uniform.
                config={"stablenet.learning_rate": 1000.0},
            )
        return extractor, (directory / "run").rename(tmp_path_factory.mktemp("moved") / "run")

    return train_and_move


@pytest.mark.parametrize("model", MODELS)
def test_model_overfits_a_few_documents(model, get_trained_run):
    extractor, _ = get_trained_run(model, "ovo")
    assert [score.f1 for score in extractor.evaluate(support.CORPUS).values()] == [1, 1, 1]
    assert extractor.evaluate(support.CORPUS, gold_entities=True)["rel_strict"].f1 == 1


@pytest.mark.parametrize("model", MODELS)
def test_model_extracts_from_raw_and_unusual_texts(model, get_trained_run):
    extractor, _ = get_trained_run(model, "ovo")
    gold = support.CORPUS[1]
    predicted, *unusual_documents = extractor([gold.text, *UNUSUAL_TEXTS])
    assert support.get_facts(predicted) == support.get_facts(gold)
    for text, document in zip(UNUSUAL_TEXTS, unusual_documents, strict=True):
        document.validate()
        assert document.text == text
        assert document.entities is not None and document.relations is not None


@pytest.mark.parametrize(("model", "debias"), RUNS)
def test_moved_run_gives_the_same_predictions(model, debias, get_trained_run):
    extractor, directory = get_trained_run(model, debias)
    expected = extractor(support.CORPUS)
    assert all(document.relations for document in expected)
    assert ovo_jax.load(directory)(support.CORPUS) == expected


@pytest.mark.parametrize(("model", "debias"), RUNS)
def test_run_records_only_its_debiasing_methods(model, debias, get_trained_run):
    _, directory = get_trained_run(model, debias)
    methods = {"cop", "vop"} if debias == "ovo" else set(debias.split(","))
    lines = (directory / "metrics.jsonl").read_text().splitlines()
    keys = {key for line in lines for key in json.loads(line)}
    for head in ("entities", "relations"):
        assert (f"{head}/variance" in keys) == ("vop" in methods)
        assert (f"{head}/covariance_ratio" in keys) == ("cop" in methods)
        assert (f"{head}/label_weight/none" in keys) == bool(methods & {"cop", "stablenet"})
    has_coefficients = (directory / "relations.coefficients.json").exists()
    assert has_coefficients == bool(methods & {"cfie", "core"})


def test_each_general_method_gives_different_weights(get_trained_run):
    runs = [Run(get_trained_run("spert", debias)[1]) for debias in ("ovo", *GENERAL_METHODS)]
    for key in ("entity_classifier.kernel", "relation_classifier.kernel"):
        kernels = np.stack([run.read_weights("joint")[key] for run in runs])
        differences = np.abs(kernels[:, None] - kernels).max(axis=(2, 3))
        assert differences[np.triu_indices(len(runs), k=1)].min() > 1e-3
