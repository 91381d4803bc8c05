"""`onepass` from training to extraction, on sentence-level and on document-level data."""

import dataclasses
import json

import jax
import numpy as np
import pytest
from msgspec.structs import replace

import ovo_jax
from ovo_jax.inference.reach import count_unreachable_labels
from ovo_jax.models.onepass.layout import compute_slot_budget
from ovo_jax.nn.params import flatten_params
from ovo_jax.runs import Run
from ovo_jax.training.initialization import ModelInitializer
from tests import support

UNUSUAL_TEXTS = ["", " \n ", "x", "🙂 [SEP] \u00a0 木", "trees " * 70 + ".", "ab" * 40]


@pytest.fixture(scope="module")
def train_onepass(train_tiny, tmp_path_factory):
    def train_model(output=None, **arguments):
        output = output or tmp_path_factory.mktemp("onepass")
        return train_tiny(output, model="onepass", **arguments)

    return train_model


@pytest.fixture(scope="module")
def sentence_extractor(onepass_run):
    return ovo_jax.load(onepass_run)


@pytest.fixture(scope="module")
def document_extractor(onepass_document_run):
    return ovo_jax.load(onepass_document_run)


@pytest.mark.parametrize("gold_entities", [False, True])
def test_memorizes_sentences(sentence_extractor, gold_entities):
    scores = sentence_extractor.evaluate(support.CORPUS, gold_entities=gold_entities)
    assert [score.f1 for score in scores.values()] == [1, 1, 1]


def test_debiasing_reaches_the_entity_and_relation_heads(sentence_extractor):
    keys = json.loads(sentence_extractor.run.metrics_path.read_text().splitlines()[0]).keys()
    variances = {key for key in keys if key.endswith("/variance")}
    assert variances == {"entities/variance", "relations/variance"}


@pytest.mark.parametrize("gold_entities", [False, True])
def test_memorizes_coreference_and_relations_across_sentences(document_extractor, gold_entities):
    scores = document_extractor.evaluate(support.DOCUMENTS, gold_entities=gold_entities)
    assert [scores[name].f1 for name in ("ent", "rel_strict", "rel_inter")] == [1, 1, 1]


def test_finds_a_fact_in_its_sentence_alone(document_extractor):
    sentence = support.make_docred_document(
        "[0 trees] are used for [1 tagging] .", (0, 1, "P1", [0])
    )
    assert document_extractor.evaluate([sentence], gold_entities=True)["rel"].f1 == 1


def test_mentions_of_another_run_are_grouped_by_name(onepass_document_run, sentence_run):
    extractor = ovo_jax.load(onepass_document_run, entities_from=sentence_run)
    document = extractor(f"{support.CORPUS[1].text} " * 2)
    assert [len(entity.spans) for entity in document.entities] == [2, 2]


def test_entities_merge_across_the_windows_of_a_long_text(document_extractor):
    text = support.DOCUMENTS[2].text
    document = document_extractor(" ".join([text] * 12))
    kernels = [
        entity
        for entity in document.entities
        if (entity.text, entity.label) == ("kernel", "Method")
    ]
    assert len(kernels) == 1
    assert kernels[0].spans[0][0] < len(text) and kernels[0].spans[-1][0] > 10 * len(text)


def test_reach_counts_a_relation_across_windows_and_a_pruned_mention(document_extractor):
    """A window has 46 tokens. No training document has a mention of "are"."""
    filler = "CRFs are used for tagging. " * 100
    text = f"kernel . {filler}parsing ."
    spans = [(0, 6), (9, 13), (14, 17), (len(text) - 9, len(text) - 2)]
    document = ovo_jax.Document(
        text=text,
        entities=tuple(ovo_jax.Entity(*span, "Method") for span in spans),
        relations=(ovo_jax.Relation(0, 1, "USED-FOR"), ovo_jax.Relation(0, 3, "USED-FOR")),
    )
    reasons = count_unreachable_labels(document_extractor, [document])
    assert reasons.pop("relations whose entities share no window") == 1
    assert reasons.pop("pruned mentions, in a sample of 4") >= 1
    assert not reasons
    assert document_extractor.run.constraints.count_unsupported_labels([document]) == {
        "relations of entities over 410 words apart": 1
    }
    assert not count_unreachable_labels(document_extractor, support.DOCUMENTS)


@pytest.mark.parametrize("fixture", ["sentence_extractor", "document_extractor"])
def test_unusual_texts_give_valid_documents(fixture, request):
    documents = request.getfixturevalue(fixture)(UNUSUAL_TEXTS)
    for text, document in zip(UNUSUAL_TEXTS, documents, strict=True):
        document.validate()
        assert document.text == text and None not in (document.entities, document.relations)


def test_dense_list_loses_no_entity_to_pruning(train_onepass):
    """It also trains on entities alone. The budget starts at 3 slots for the 8 mentions."""
    dense = replace(support.make_document(" , ".join(["[Method trees]"] * 8)), relations=None)
    extractor = train_onepass(
        data=[dense],
        dev="none",
        symmetric_labels=[],
        stage_config=support.ONEPASS_OVERFIT | {"epochs": 60},
        config={"task.mentions_per_word": 0.03},
    )
    predicted = extractor(dense.text)
    assert support.get_facts(predicted) == support.get_facts(dense)
    assert predicted.relations is None


class Interrupt(ovo_jax.Callback):
    def on_step_end(self, progress):
        if progress.step == 3:
            raise KeyboardInterrupt


def test_resumed_run_and_sharded_run_match_an_unbroken_one(train_onepass, tmp_path, monkeypatch):
    arguments = {
        "data": support.CORPUS * 2,
        "dev": "none",
        "stage_config": {"epochs": 4, "adam_epsilon": 1e-2},
        "checkpoint_minutes": 0,
    }
    train_onepass(tmp_path / "unbroken", **arguments)
    with pytest.raises(KeyboardInterrupt):
        train_onepass(tmp_path / "resumed", callbacks=[Interrupt()], **arguments)
    assert list((tmp_path / "resumed/checkpoints/joint/steps").iterdir())
    train_onepass(tmp_path / "resumed", **arguments)
    monkeypatch.setattr(jax, "devices", jax.local_devices)
    train_onepass(tmp_path / "sharded", shard_weights=True, **arguments)
    expected, resumed, sharded = (
        Run(tmp_path / name).read_weights("joint") for name in ("unbroken", "resumed", "sharded")
    )
    for path, array in expected.items():
        np.testing.assert_array_equal(resumed[path], array, err_msg=path)
        np.testing.assert_allclose(sharded[path], array, atol=2e-5, err_msg=path)


def test_init_keeps_every_trained_value_when_labels_are_added(sentence_extractor):
    run = sentence_extractor.run
    schema = run.context.schema
    schema = replace(schema, entities=("0", *schema.entities), relations=("0", *schema.relations))
    (stage,) = run.model_spec.build_stages(
        run.config, dataclasses.replace(run.context, schema=schema)
    )
    params = flatten_params(ModelInitializer(run.config, run).init_model(stage, "float32", seed=1))
    source_params = run.read_weights("joint")
    assert all(np.isin(array, params[path]).all() for path, array in source_params.items())
    kernel = "relation_classifier.kernel"
    np.testing.assert_array_equal(params[kernel][:, [1, 2, 4, 5]], source_params[kernel])


def test_pairs_that_are_not_annotated_are_no_negatives(sentence_extractor):
    document = replace(support.CORPUS[3], relations=(), annotated_pairs=((0, 2),))
    stage = sentence_extractor.stages[0].stage
    (window,) = stage.build_training_windows(support.segment_documents([document]))
    assert window.token_indices[window.candidate_features.labels.has_relation_labels].tolist() == [
        [0, 2]
    ]


def test_training_slots_for_false_spans_are_limited_under_document_scope(document_extractor):
    text = "[0 trees] for [1 speech] " + "we train here " * 12
    (document,) = support.segment_documents([support.make_docred_document(text, id="sparse")])
    stage = document_extractor.stages[0].stage
    assert compute_slot_budget(len(document.words), stage.model_config.task.mentions_per_word) > 8
    (window,) = stage.build_training_windows([document])
    assert len(window) == (2 + 6) ** 2
