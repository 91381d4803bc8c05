"""The error analysis page: gold beside predicted, and each label's F1 against its frequency."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ovo_jax.documents import Document
from ovo_jax.evaluation.confidence import ConfidenceReport, Outcomes
from ovo_jax.evaluation.facts import FactEncoder
from ovo_jax.evaluation.pairing import pair_documents
from ovo_jax.evaluation.robustness import RobustnessReport
from ovo_jax.evaluation.scores import TITLES, Counts, FactFn, Score, Scores
from ovo_jax.visualization import annotated, plots
from ovo_jax.visualization.annotated import SentenceLayout
from ovo_jax.visualization.rendering import format_percent, render_template

_METRIC_OF_KIND = {"entities": "ent", "relations": "rel"}
_MAX_CURVE_POINTS = 200


class _LabelRow(NamedTuple):
    frequency: int
    label: str
    counts: Counts


def render_page(
    gold: Sequence[Document],
    predicted: Sequence[Document],
    scores: Scores,
    training_counts: Mapping[str, Mapping[str, int]] | None = None,
    confidence: ConfidenceReport | None = None,
    robustness: RobustnessReport | None = None,
) -> Iterator[str]:
    """Renders a model's errors.

    Args:
        gold: The labeled documents.
        predicted: The model's predictions for them.
        scores: The scores of `predicted` against `gold`.
        training_counts: `audit.count_labels` of the training data. Without it, a label's frequency
            is that in `gold`.
        confidence: If set, precision is plotted against recall.
        robustness: If set, its tables are shown.

    Returns:
        The HTML, in chunks.
    """
    encoder = FactEncoder(gold, predicted, scores.symmetric_labels, scores.symmetric)
    x_label = "training examples" if training_counts else "gold examples"
    tables = {}
    for kind, metric in _METRIC_OF_KIND.items():
        if metric in scores and not (metric == "ent" and scores.gold_entities):
            rows = _build_rows(scores[metric], training_counts[kind] if training_counts else None)
            points = [
                plots.Point(frequency, counts.f1, label, f"{label}: F1 {format_percent(counts.f1)}")
                for frequency, label, counts in rows
            ]
            total_row = _LabelRow(sum(row.frequency for row in rows), "all", scores[metric])
            plot = plots.lay_out_scatter_plot(kind.capitalize(), x_label, points)
            tables[kind] = [*rows, total_row], plot
    documents = (
        (gold_document.id, _lay_out_differences(gold_document, predicted_document, encoder))
        for gold_document, predicted_document in pair_documents(
            gold, predicted, encoder.symmetric_labels
        )
    )
    hues = annotated.assign_hues([*gold, *predicted])
    outcomes = confidence.outcomes if confidence else {}
    return render_template(
        "errors",
        tables=tables,
        x_label=x_label,
        curves=[_lay_out_curve(*item) for item in outcomes.items()],
        advice=str(confidence or "").splitlines(),
        robustness_tables=robustness.list_tables() if robustness else [],
        documents=documents,
        hues=hues,
    )


def _lay_out_curve(metric: str, outcomes: Outcomes) -> plots.ScatterPlot:
    curve = outcomes.compute_curve()
    points = [
        plots.Point(recall, precision, "", f"--min_score={min_score:g}")
        for min_score, precision, recall in curve[:: -math.ceil(len(curve) / _MAX_CURVE_POINTS)]
    ]
    return plots.lay_out_precision_plot(TITLES[metric], points)


def _build_rows(score: Score, frequencies: Mapping[str, int] | None) -> list[_LabelRow]:
    rows = (
        _LabelRow(counts.gold if frequencies is None else frequencies.get(label, 0), label, counts)
        for label, counts in score.labels.items()
    )
    return sorted(rows, key=lambda row: -row.frequency)


def _lay_out_differences(
    gold: Document, predicted: Document, encoder: FactEncoder
) -> list[tuple[SentenceLayout, SentenceLayout]]:
    """Returns the gold and the predicted layout of each sentence in which they differ."""
    sentence_starts = annotated.find_sentence_starts(gold, predicted)

    def lay_out_version(document: Document, other: Document) -> list[SentenceLayout]:
        entities = _find_unmatched_indices(encoder.encode_entities, document, other)
        relations = set[int]()
        if gold.relations is not None:
            relations = _find_unmatched_indices(encoder.encode_relations, document, other)
        return annotated.lay_out_sentences(document, sentence_starts, entities, relations)

    pairs = zip(lay_out_version(gold, predicted), lay_out_version(predicted, gold), strict=True)
    return [pair for pair in pairs if pair[0].is_flagged or pair[1].is_flagged]


def _find_unmatched_indices(encode_facts: FactFn, document: Document, other: Document) -> set[int]:
    other_facts = {fact for facts in encode_facts(other) for fact in facts}
    facts_per_item = enumerate(encode_facts(document))
    return {index for index, facts in facts_per_item if not other_facts.issuperset(facts)}
