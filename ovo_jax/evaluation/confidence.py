"""How well predictions' scores match their correctness, and what a minimum score would give."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ovo_jax.documents import Document
from ovo_jax.evaluation.facts import FactEncoder
from ovo_jax.evaluation.pairing import pair_documents
from ovo_jax.evaluation.scores import TITLES, FactFn

_BIN_COUNT = 10


class CurvePoint(NamedTuple):
    """The precision and the recall that remain under `--min_score`."""

    min_score: float
    precision: float
    recall: float


class Outcomes(NamedTuple):
    """The predicted entities, or the predicted relations, of a data set.

    Attributes:
        scores: Each prediction's score, of shape `[predictions]`.
        argument_scores: Those of a relation's two entities, and otherwise 1: `[predictions, 2]`.
        is_correct: Whether it matches a gold fact, under Ent or Rel.
        fact_counts: The number of facts that it counts as: two for a symmetric one under `twice`.
        gold_count: The number of gold facts.
    """

    scores: np.ndarray
    argument_scores: np.ndarray
    is_correct: np.ndarray
    fact_counts: np.ndarray
    gold_count: int

    def compute_calibration_error(self) -> float:
        """Returns the expected calibration error, over ten bins of equal width."""
        bins = np.minimum(self.scores * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
        residuals = np.bincount(bins, self.scores - self.is_correct)
        return float(np.abs(residuals).sum() / max(len(bins), 1))

    def compute_curve(self) -> list[CurvePoint]:
        """Returns a point for each distinct threshold, in descending order."""
        # A threshold also drops the relations of the entities that it drops.
        thresholds = np.minimum(self.scores, self.argument_scores.min(-1))
        negated, indices = np.unique(-thresholds, return_inverse=True)
        predicted, correct = (
            np.bincount(indices, counts).cumsum()
            for counts in (self.fact_counts, self.fact_counts * self.is_correct)
        )
        columns = -negated, correct / predicted, correct / max(self.gold_count, 1)
        return list(itertools.starmap(CurvePoint, np.column_stack(columns).tolist()))

    def find_threshold(self, min_precision: float) -> CurvePoint | None:
        """Returns the lowest threshold that has `min_precision`, or None if none has."""
        points = reversed(self.compute_curve())
        return next((point for point in points if point.precision >= min_precision), None)


class ConfidenceReport(NamedTuple):
    """The calibration error, and the threshold for `min_precision`, of each of the `outcomes`."""

    outcomes: Mapping[str, Outcomes]
    min_precision: float

    def as_dict(self) -> dict[str, Any]:
        """Returns the JSON form."""
        return {
            name: {"calibration_error": error, "threshold": point and point._asdict()}
            for name, error, point in self._iter_rows()
        }

    def __str__(self) -> str:
        lines = []
        for name, error, point in self._iter_rows():
            advice = f"No --min_score gives a precision of {self.min_precision:.0%}"
            if point:
                advice = (
                    f"--min_score={point.min_score:g} gives a precision of {point.precision:.0%}, "
                    f"with a recall of {point.recall:.0%}"
                )
            lines.append(f"{TITLES[name]}: the calibration error is {error:.3f}. {advice}.")
        return "\n".join(lines)

    def _iter_rows(self) -> Iterator[tuple[str, float, CurvePoint | None]]:
        for name, outcomes in self.outcomes.items():
            error = outcomes.compute_calibration_error()
            yield name, error, outcomes.find_threshold(self.min_precision)


def collect_outcomes(
    gold: Sequence[Document],
    predicted: Sequence[Document],
    symmetric_labels: Iterable[str],
    symmetric: str,
) -> dict[str, Outcomes]:
    """Matches each prediction that has a score with the gold facts.

    Args:
        gold: The labeled documents.
        predicted: The predictions for them.
        symmetric_labels: The relation labels without a direction.
        symmetric: How those are counted.

    Returns:
        The outcomes of "ent" and of "rel", unless there are none.
    """
    encoder = FactEncoder(gold, predicted, symmetric_labels, symmetric)
    pairs = pair_documents(gold, predicted, encoder.symmetric_labels)

    def collect_metric(name: str, encode_facts: FactFn) -> Outcomes:
        rows, gold_count = [], 0
        for gold_document, document in pairs:
            if name == "ent" or gold_document.relations is not None:
                gold_facts = set(itertools.chain(*encode_facts(gold_document)))
                gold_count += len(gold_facts)
                items = zip(_list_scores(name, document), encode_facts(document), strict=True)
                rows += [
                    (*scores, gold_facts.issuperset(facts), len(facts))
                    for scores, facts in items
                    if facts and scores[0] is not None
                ]
        table = np.nan_to_num(np.array(rows, float).reshape(-1, 5), nan=1)  # From None.
        return Outcomes(table[:, 0], table[:, 1:3], table[:, 3] > 0, table[:, 4], gold_count)

    encoders = {"ent": encoder.encode_entities, "rel": encoder.encode_relations}
    outcomes = {name: collect_metric(name, encode) for name, encode in encoders.items()}
    return {name: value for name, value in outcomes.items() if len(value.scores)}


def _list_scores(name: str, document: Document) -> list[tuple[float | None, ...]]:
    if name == "ent":
        return [(entity.score, 1, 1) for entity in document.entities or ()]
    return [(relation.score, head.score, tail.score) for head, relation, tail in document.triples()]
