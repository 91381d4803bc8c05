import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ovo_jax import evaluation, graph
from ovo_jax.evaluation import confidence
from tests import support

GOLD = support.make_document(
    "[Task a] [Task b] [Task c] [Task d]", (0, 1, "R"), (1, 2, "S"), (2, 3, "R")
)
PREDICTED = support.make_document(
    "[Task a] [Task b] [Method c] [Task d]", (0, 1, "R"), (2, 1, "S"), (3, 2, "R"), (0, 3, "S")
)


def set_scores(document, scores):
    entities, relations = (
        tuple(replace(item, score=score) for item, score in zip(items, values, strict=True))
        for items, values in ((document.entities, scores[:4]), (document.relations, scores[4:]))
    )
    return replace(document, entities=entities, relations=relations)


@given(
    st.lists(st.sampled_from([0.2, 0.5, 0.7, 1.0]), min_size=8, max_size=8),
    st.sampled_from(evaluation.SYMMETRIC_CONVENTIONS),
)
def test_curve_equals_the_scores_of_the_filtered_predictions(scores, symmetric):
    predicted = set_scores(PREDICTED, scores)
    for name, outcomes in confidence.collect_outcomes(
        [GOLD], [predicted], ["S"], symmetric
    ).items():
        for min_score, precision, recall in outcomes.compute_curve():
            filtered = [graph.filtered(predicted, min_score)]
            expected = evaluation.score(
                [GOLD], filtered, symmetric_labels=["S"], symmetric=symmetric
            )
            assert (precision, recall) == pytest.approx(
                (expected[name].precision, expected[name].recall)
            )


def test_calibration_error_and_threshold_equal_the_hand_computed_values():
    predicted = set_scores(PREDICTED, [1, 1, 1, 1, 0.95, 0.55, 0.95, 0.35])
    outcomes = confidence.collect_outcomes([GOLD], [predicted], ["S"], "once")["rel"]
    np.testing.assert_array_equal(outcomes.is_correct, [True, True, False, False])
    assert outcomes.compute_calibration_error() == pytest.approx((0.9 + 0.45 + 0.35) / 4)
    assert outcomes.find_threshold(0.6) == pytest.approx((0.55, 2 / 3, 2 / 3))
    assert outcomes.find_threshold(0.7) is None
