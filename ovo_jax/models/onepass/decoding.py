"""From the outputs of a document's windows to its entities and relations."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.special
from scipy.cluster import hierarchy

from ovo_jax.batching.collation import ModelOutput
from ovo_jax.documents import Span
from ovo_jax.models.onepass.features import OnePassWindow
from ovo_jax.models.onepass.layout import WindowRange

_MIN_RELATION_MARGIN = -7  # A pair's odds below 0.001 are negligible in an entity pair's sum.


class WindowPrediction(NamedTuple):
    """One window's outputs, in the document's word indices.

    Attributes:
        core: The words whose mentions this window decides.
        spans: The span in each slot, or None if the slot is empty.
        type_margins: Each slot's margins, of shape `[slots, types]`.
        cell_slots: The two slots of each cell that has both filled, of shape `[cells, 2]`.
        coreference_margins: Those cells' margins, of shape `[cells]`.
        relation_odds: The exponentials of their relation margins, of shape `[cells, labels]`. It
            is sparse, because a long document holds those of all its windows.
    """

    core: Span
    spans: list[Span | None]
    type_margins: np.ndarray
    cell_slots: np.ndarray
    coreference_margins: np.ndarray
    relation_odds: scipy.sparse.csr_array

    @classmethod
    def from_output(
        cls, window_range: WindowRange, window: OnePassWindow, output: ModelOutput
    ) -> "WindowPrediction":
        """Converts what the predictor returned for `window`."""
        cell_slots = window.token_indices
        type_margins = output.per_candidate.type_margins[cell_slots[:, 0] == cell_slots[:, 1]]
        slot_count = len(type_margins)
        offsets, is_filled, _ = (array[:slot_count] for array in output.per_token)
        words = offsets + (window_range.words[0] + np.arange(slot_count))[:, None]
        spans = [
            (first, last + 1) if has_span else None
            for (first, last), has_span in zip(words.tolist(), is_filled.tolist(), strict=True)
        ]
        is_used = is_filled[cell_slots].all(-1)
        margins = output.per_candidate.relation_margins[is_used]
        odds = np.exp(margins) * (margins > _MIN_RELATION_MARGIN)
        return cls(
            window_range.core,
            spans,
            type_margins,
            cell_slots[is_used],
            output.per_candidate.coreference_margins[is_used],
            scipy.sparse.csr_array(odds),
        )


def select_mentions(
    predictions: Sequence[WindowPrediction], min_margin: float, min_overlap_margin: float
) -> dict[Span, np.ndarray]:
    """Accepts spans in descending order of their best margin.

    Args:
        predictions: The document's windows.
        min_margin: The margin that a mention needs.
        min_overlap_margin: The margin that it needs if it overlaps an accepted one.

    Returns:
        The type margins of each mention, in text order.
    """
    candidates = []
    for prediction in predictions:
        best_margins = prediction.type_margins.max(-1)
        for slot in np.flatnonzero(best_margins > min_margin).tolist():
            span = prediction.spans[slot]
            if span and prediction.core[0] <= span[0] < prediction.core[1]:
                candidates.append((float(best_margins[slot]), span, prediction.type_margins[slot]))
    mentions, covered_words = {}, set[int]()
    for margin, span, margins in sorted(candidates, key=lambda candidate: -candidate[0]):
        if margin > min_overlap_margin or covered_words.isdisjoint(range(*span)):
            mentions[span] = margins
            covered_words.update(range(*span))
    return dict(sorted(mentions.items()))


def cluster_mentions(
    predictions: Sequence[WindowPrediction], merge_keys: Mapping[Span, object], min_margin: float
) -> list[list[Span]]:
    """Clusters each window's mentions by average linkage, and merges clusters across windows.

    Args:
        predictions: The document's windows.
        merge_keys: A key for each mention. Clusters that share a mention or a key merge.
        min_margin: The margin of the mean coreference probability at which two clusters merge.

    Returns:
        The clusters, in the order of their first mentions.
    """
    clusters = hierarchy.DisjointSet(merge_keys)
    first_span_of_key: dict[object, Span] = {}
    for span, key in merge_keys.items():
        clusters.merge(first_span_of_key.setdefault(key, span), span)
    for prediction in predictions:
        spans = {slot: s for slot, s in enumerate(prediction.spans) if s and s in merge_keys}
        if len(spans) > 1:
            distances = np.ones((len(prediction.spans),) * 2)
            margins = prediction.coreference_margins
            distances[*prediction.cell_slots.T] = scipy.special.expit(-margins)
            selected = distances[np.ix_(list(spans), list(spans))]
            linkage = hierarchy.linkage(selected[np.triu_indices(len(spans), 1)], "average")
            labels = hierarchy.fcluster(linkage, scipy.special.expit(-min_margin), "distance")
            first_spans: dict[int, Span] = {}
            for span, label in zip(spans.values(), labels.tolist(), strict=True):
                clusters.merge(first_spans.setdefault(label, span), span)
    return sorted(map(sorted, clusters.subsets()))


def score_relations(
    predictions: Sequence[WindowPrediction], entities: Sequence[Sequence[Span]], min_margin: float
) -> dict[tuple[int, int, int], float]:
    """Pools the margins of each entity pair: log-sum-exp within a window, and the maximum across.

    Args:
        predictions: The document's windows.
        entities: The mentions of each entity.
        min_margin: The pooled margin that a relation needs.

    Returns:
        The margin of each (head entity, tail entity, label index) that exceeds `min_margin`.
    """
    entities_of_span = collections.defaultdict(list)
    for index, spans in enumerate(entities):
        for span in spans:
            entities_of_span[span].append(index)
    margins: dict[tuple[int, int, int], float] = {}
    for prediction in predictions:
        for fact, margin in _iter_window_relations(prediction, entities_of_span, min_margin):
            margins[fact] = max(margin, margins.get(fact, margin))
    return margins


def _iter_window_relations(
    prediction: WindowPrediction, entities_of_span: Mapping[Span, list[int]], min_margin: float
) -> Iterator[tuple[tuple[int, int, int], float]]:
    entities = [entities_of_span.get(span, []) if span else [] for span in prediction.spans]
    min_odds, matrix = np.exp(min_margin), prediction.relation_odds.tocoo()
    (cells, labels), odds = matrix.coords, matrix.data
    is_mention = np.array([bool(indices) for indices in entities])
    is_used = is_mention[prediction.cell_slots[cells]].all(-1)
    cells, labels, odds = cells[is_used], labels[is_used], odds[is_used]
    total_odds: dict[tuple[int, int, int], float] = collections.defaultdict(float)
    for (head_slot, tail_slot), label, value in zip(
        prediction.cell_slots[cells].tolist(), labels.tolist(), odds.tolist(), strict=True
    ):
        for head in entities[head_slot] if head_slot != tail_slot else ():
            for tail in entities[tail_slot]:
                total_odds[head, tail, label] += value
    for (head, tail, label), value in total_odds.items():
        if value > min_odds and head != tail:
            yield (head, tail, label), float(np.log(value))
