import numpy as np
import pytest
import scipy.sparse

from ovo_jax.models.onepass import decoding

A, B, C, D = (0, 1), (2, 3), (4, 5), (6, 7)


def make_prediction(spans, *, types=None, pair_margins=(), core=(0, 99)):
    """`pair_margins` has the margin, for coreference and for one relation, of some span pairs."""
    margins = np.full((len(spans),) * 2, -20.0)
    for head, tail, margin in pair_margins:
        margins[spans.index(head), spans.index(tail)] = margin
    coreference_margins = np.maximum(margins, margins.T).ravel()
    odds = scipy.sparse.csr_array(np.exp(margins).reshape(-1, 1))
    type_margins = np.array(types or [1] * len(spans), float)[:, None]
    cell_slots = np.argwhere(margins < 99)
    return decoding.WindowPrediction(
        core, spans, type_margins, cell_slots, coreference_margins, odds
    )


@pytest.mark.parametrize(
    ("min_overlap_margin", "expected"), [(0, [(0, 2), (1, 2)]), (2, [(0, 2)]), (np.inf, [(0, 2)])]
)
def test_mentions_need_a_margin_and_a_start_in_the_core(min_overlap_margin, expected):
    spans = [(1, 2), (0, 2), (3, 4), None, (5, 6)]
    prediction = make_prediction(spans, types=[1, 3, -1, 9, 9], core=(0, 5))
    assert list(decoding.select_mentions([prediction], 0, min_overlap_margin)) == expected


def test_average_linkage_rejects_a_single_weak_link():
    prediction = make_prediction([A, B, C], pair_margins=[(A, B, 5), (B, C, 1)])
    assert decoding.cluster_mentions([prediction], {A: A, B: B, C: C}, 0) == [[A, B], [C]]


def test_clusters_merge_across_windows_by_shared_mention_or_key():
    predictions = [
        make_prediction([A, B], pair_margins=[(A, B, 5)]),
        make_prediction([B, C], pair_margins=[(B, C, 5)]),
        make_prediction([D]),
    ]
    assert decoding.cluster_mentions(predictions, {A: 1, B: 2, C: 3, D: 4}, 0) == [[A, B, C], [D]]
    assert decoding.cluster_mentions(predictions, {A: 1, B: 2, C: 3, D: 1}, 0) == [[A, B, C, D]]


def test_relation_margins_add_up_over_mentions_but_not_over_windows():
    prediction = make_prediction([A, B, C], pair_margins=[(A, C, -0.5), (B, C, -0.5), (C, A, -0.5)])
    actual = decoding.score_relations([prediction, prediction], [[A, B], [C]], 0)
    assert actual == {(0, 1, 0): pytest.approx(np.logaddexp(-0.5, -0.5))}
