import math

import numpy as np
import pytest
import scipy.special
from msgspec.structs import replace

import ovo_jax
from ovo_jax.evaluation.confidence import Outcomes
from ovo_jax.inference.score_calibration import calibrate_scores, fit_coefficients
from tests import support


def test_fit_recovers_the_model_that_generated_the_outcomes():
    rng = np.random.default_rng(0)
    logits, argument_scores = rng.normal(2, 2, 20_000), rng.uniform(0.2, 1, (20_000, 2))
    probabilities = scipy.special.expit(0.4 * logits + 1.5 * np.log(argument_scores).sum(-1) + 1)
    is_correct = rng.random(len(logits)) < probabilities
    outcomes = Outcomes(scipy.special.expit(logits), argument_scores, is_correct, None, 0)
    expected = {"relation.score": 0.4, "relation.arguments": 1.5, "relation.bias": 1}
    assert fit_coefficients("relation", outcomes) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize(
    ("has_given_entities", "expected_entity_score", "expected_relation_score"),
    [(False, 0.5, 0.2), (True, 0.8, 0.5 * 0.8**2)],
)
def test_relation_score_accounts_for_its_entities(
    has_given_entities, expected_entity_score, expected_relation_score
):
    """The bias divides the odds by 4, and so do two entities with the probability 0.5."""
    coefficients = {
        f"{name}.{term}": value
        for name in ("entity", "relation", "given_relation")
        for term, value in {"score": 1, "arguments": 1, "bias": -math.log(4)}.items()
    }
    document = support.make_document("[Task a] [Task b]", (0, 1, "R"))
    document = replace(
        document,
        entities=tuple(replace(entity, score=0.8) for entity in document.entities),
        relations=(replace(document.relations[0], score=0.8),),
    )
    ((head, relation, _),) = calibrate_scores(document, coefficients, has_given_entities).triples()
    assert (head.score, relation.score) == pytest.approx(
        (expected_entity_score, expected_relation_score)
    )


def test_training_calibrates_the_scores_and_changes_no_prediction(onepass_run):
    extractor = ovo_jax.load(onepass_run)
    assert {key.split(".")[0] for key in extractor.score_coefficients} == {
        "entity",
        "relation",
        "given_relation",
    }
    calibrated = extractor(support.CORPUS)
    extractor.score_coefficients = {}
    raw = extractor(support.CORPUS)
    assert raw != calibrated
    assert list(map(support.get_facts, raw)) == list(map(support.get_facts, calibrated))
