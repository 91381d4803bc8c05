import shutil

import filelock
import numpy as np
import pytest
from msgspec.structs import replace

import ovo_jax
from ovo_jax import InputError
from ovo_jax.runs import Run
from ovo_jax.training.step import TrainStep
from tests import support


@pytest.fixture
def run_copy(sentence_run, tmp_path):
    return shutil.copytree(sentence_run, tmp_path / "copy")


def test_finished_run_is_complete_and_is_not_trained_again(run_copy, train_tiny, monkeypatch):
    assert {path.name for path in run_copy.iterdir() if not path.name.startswith(".")} == {
        "README.md",
        "splits.json",
        "scores.coefficients.json",
        "run.json",
        "tokenizer.json",
        "entities.safetensors",
        "relations.safetensors",
        "metrics.jsonl",
        "tensorboard",
    }
    assert any(b"dev/ent" in path.read_bytes() for path in run_copy.glob("tensorboard/entities/*"))
    monkeypatch.delattr(TrainStep, "run_step")
    (run_copy / "scores.coefficients.json").unlink()
    extractor = train_tiny(run_copy, stage_config=support.OVERFIT)
    assert not extractor.score_coefficients  # A run without calibration keeps its scores.
    assert extractor.run.manifest.recipe.debias == ("cop", "vop")  # Although it was not passed.
    assert extractor.evaluate(support.CORPUS)["rel"].f1 == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed=0, not 1"),
        ({"model": "pure"}, "model=plmarker, not pure"),
        ({"data": support.CORPUS[::-1]}, "other data"),
        ({"config": {"vop.weight": 1}}, "vop.weight=0.1, not 1"),
    ],
)
def test_run_resumes_only_under_its_recipe(options, message, run_copy, train_tiny):
    with pytest.raises(InputError, match=message):
        train_tiny(run_copy, stage_config=support.OVERFIT, **options)


def test_unrelated_or_locked_directory_is_refused(run_copy, train_tiny, tmp_path):
    with pytest.raises(InputError, match="is not a run directory"):
        train_tiny(tmp_path)
    with filelock.FileLock(run_copy / ".lock"), pytest.raises(InputError, match="Another process"):
        train_tiny(run_copy, stage_config=support.OVERFIT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"config": {"entities.epoch": 1}}, "Did you mean 'entities.epochs'"),
        ({"config": {"entities.epochs": "0"}}, "entities.epochs cannot be '0'"),
        ({"config": {"names.masked": 0.95}, "debias": "names"}, "names.masked.*add up"),
        ({"debias": "cop,stablenet"}, "Choose one"),
        ({"debias": "core"}, "only with --model=pure"),
        ({"debias": "core", "model": "pure", "dev": "none"}, "tuned on dev"),
        ({"debias": ovo_jax.debias.ovo(3)}, "relations head has 4 classes"),
        ({"distant": support.CORPUS}, "only with --model=kd"),
        ({"stages": ["ner"]}, "entities, relations"),
        ({"encoder": "no/such-encoder"}, "no/such-encoder"),
        ({"symmetric_labels": ["VERSUZ"]}, "Did you mean 'VERSUS'"),
        ({"data": [*support.CORPUS, support.make_document("[method x]")]}, "only in letter case"),
        ({"data": [*support.CORPUS, ovo_jax.Document(id="z", text="x")]}, "'z' is unlabeled"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, message, train_tiny, tmp_path):
    with pytest.raises(InputError, match=message):
        train_tiny(tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_stages_are_added_later_and_init_takes_their_weights(train_toy, tmp_path):
    source = train_toy(tmp_path / "source", stages=["second"]).run
    assert source.manifest.stages == ("second",)
    weights = source.read_weights("second")
    source = train_toy(source.directory, stages=["first"]).run
    assert source.manifest.stages == ("first", "second")

    options = {"stages": ["second"], "config": {"second.learning_rate": 1e-9}, "debias": None}
    run = train_toy(tmp_path / "new", init=source.directory, seed=1, **options).run
    assert run.manifest.recipe.debias == ()
    for path, array in run.read_weights("second").items():
        np.testing.assert_allclose(array, weights[path], atol=1e-6)


def test_relation_run_takes_its_entities_from_another(sentence_run, run_copy):
    run = Run(run_copy)
    run.create(replace(run.manifest, stages=("relations",)), run.context.tokenizer)
    extractor = ovo_jax.load(run_copy)
    assert extractor.evaluate(support.CORPUS, gold_entities=True)["rel"].f1 == 1
    with pytest.raises(InputError, match="--gold_entities or --entities_from"):
        extractor("CRFs help.")
    combined = ovo_jax.load(run_copy, entities_from=sentence_run)
    assert combined.evaluate(support.CORPUS)["rel_strict"].f1 == 1


def test_joint_model_trains_on_data_without_relations(train_tiny, tmp_path):
    documents = [replace(document, relations=None) for document in support.CORPUS]
    options = {"data": documents, "dev": "none", "symmetric_labels": None}
    extractor = train_tiny(tmp_path, model="spert", **options)
    predicted = extractor("CRFs help.")
    assert predicted.entities is not None and predicted.relations is None


def test_entity_stage_learns_every_mention_of_document_level_data(train_tiny, tmp_path):
    documents = [replace(document, relations=None) for document in support.DOCUMENTS]
    options = {"data": documents, "dev": support.DOCUMENTS, "symmetric_labels": None}
    extractor = train_tiny(tmp_path, stage_config=support.OVERFIT, **options)
    (stage,) = extractor.run.build_stages()  # Without relations, there is no relation stage.
    assert extractor.run.read_dev_scores(stage) == {"ent": 1}
    predicted = extractor(support.DOCUMENTS)[0]
    assert [entity.text for entity in predicted.entities].count("trees") == 2
    assert predicted.relations is None
