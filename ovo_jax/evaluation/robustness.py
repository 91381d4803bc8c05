"""Scores under attacks on names, on what training did and did not show, and by label frequency."""

import bisect
import collections
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ovo_jax.documents import Document, Entity
from ovo_jax.documents.coreference import normalize_name
from ovo_jax.documents.normalization import fold_case
from ovo_jax.evaluation import attacks
from ovo_jax.evaluation.facts import FactEncoder
from ovo_jax.evaluation.pairing import DocumentPair, pair_documents
from ovo_jax.evaluation.scores import TITLES, Counts, FactFn, Scores, count_matches
from ovo_jax.evaluation.tables import format_table

# The scores of "ent" and "rel", or of one of them, by the name of a subset.
Breakdown = dict[str, dict[str, Counts]]
_ScoreFn = Callable[[Sequence[Document]], Scores]

_FREQUENCY_BOUNDS = (1, 10, 100, 1000)
_FREQUENCY_NAMES = ("0", "1 to 9", "10 to 99", "100 to 999", "1,000 or more")
_METRIC_KINDS = {"ent": "entities", "rel": "relations"}
_TITLES = {
    "attacks": "Attack on the names",
    "names": "Names in training",
    "facts": "Fact in training",
    "frequency": "Training examples of the label",
}


class RobustnessReport(NamedTuple):
    """Scores by subset.

    Attributes:
        attacks: "clean" and each attack, on the documents that can be attacked.
        names: "seen" if training had the name of the entity, or of both arguments, and "unseen".
        facts: "seen" if training had a relation's label between the same names, and "unseen".
        frequency: The labels with each range of training examples.
    """

    attacks: Breakdown
    names: Breakdown
    facts: Breakdown
    frequency: Breakdown

    def as_dict(self) -> dict[str, dict[str, dict]]:
        """Returns the JSON form, without the empty breakdowns."""
        return {
            key: {
                subset: {name: Counts.as_dict(counts) for name, counts in metrics.items()}
                for subset, metrics in breakdown.items()
            }
            for key, breakdown in self._asdict().items()
            if breakdown
        }

    def list_tables(self) -> list[tuple[list[str], list[list[str]]]]:
        """Returns the header and the rows of each breakdown that is not empty."""
        columns = [
            f"{TITLES[name]} {column}" for name in _METRIC_KINDS for column in ("F1", "gold")
        ]
        return [
            ([_TITLES[key], *columns], [[s, *_format_cells(m)] for s, m in breakdown.items()])
            for key, breakdown in self._asdict().items()
            if breakdown
        ]

    def __str__(self) -> str:
        return "\n\n".join(format_table(rows, header) for header, rows in self.list_tables())


def score_attacks(
    gold: Sequence[Document], extract_and_score: _ScoreFn, names: Sequence[str] = ()
) -> Breakdown:
    """Returns `RobustnessReport.attacks`.

    Args:
        gold: The labeled documents.
        extract_and_score: Scores the model on labeled documents.
        names: The names for `substitute`. By default, random pronounceable words.
    """
    documents = list(filter(attacks.can_attack, gold))
    names = names or _generate_names()
    variants = {"clean": documents} | {
        name: list(map(attacks.get_attack(name, names), documents)) for name in attacks.NAMES
    }
    return {
        name: _select_metrics(extract_and_score(variant))
        for name, variant in variants.items()
        if documents
    }


def score_by_familiarity(
    gold: Sequence[Document],
    predicted: Sequence[Document],
    scores: Scores,
    training: Sequence[Document],
) -> tuple[Breakdown, Breakdown]:
    """Returns `RobustnessReport.names` and `RobustnessReport.facts`.

    Args:
        gold: The labeled documents.
        predicted: The predictions for them.
        scores: Their scores, which give the rules.
        training: The documents that the model was trained on. Without any, both results are empty.
    """
    if not training:
        return {}, {}
    encoder = FactEncoder(gold, predicted, scores.symmetric_labels, scores.symmetric)
    pairs = pair_documents(gold, predicted, encoder.symmetric_labels)
    known_names = {
        n for d in training for entity in d.entities or () for n in _get_names(d, entity)
    }
    known_facts = {
        fact
        for document in training
        for facts in _iter_named_facts(document, scores.symmetric_labels)
        for fact in facts
    }

    def flag_entities(document: Document) -> list[bool]:
        return [bool(known_names & _get_names(document, e)) for e in document.entities or ()]

    def flag_arguments(document: Document) -> list[bool]:
        flags = flag_entities(document)
        return [flags[r.head] and flags[r.tail] for r in document.relations or ()]

    def flag_facts(document: Document) -> list[bool]:
        return [bool(known_facts & facts) for facts in _iter_named_facts(document, ())]

    names: Breakdown = collections.defaultdict(dict)
    facts: Breakdown = collections.defaultdict(dict)
    relation_pairs = [pair for pair in pairs if pair[0].relations is not None]
    for breakdown, metric, metric_pairs, encode_facts, flag_items in (
        (names, "ent", pairs, encoder.encode_entities, flag_entities),
        (names, "rel", relation_pairs, encoder.encode_relations, flag_arguments),
        (facts, "rel", relation_pairs, encoder.encode_relations, flag_facts),
    ):
        if metric in _select_metrics(scores):
            for subset, flag in (("seen", True), ("unseen", False)):
                counts = _count_subset(metric_pairs, encode_facts, flag_items, flag)
                breakdown[subset][metric] = counts
    return dict(names), dict(facts)


def score_by_frequency(scores: Scores, label_counts: Mapping[str, Mapping[str, int]]) -> Breakdown:
    """Returns `RobustnessReport.frequency`, from the training data's `audit.count_labels`."""
    breakdown: Breakdown = {name: {} for name in _FREQUENCY_NAMES}
    for metric in _select_metrics(scores) if label_counts else ():
        frequencies = {fold_case(k): n for k, n in label_counts[_METRIC_KINDS[metric]].items()}
        for label, counts in scores[metric].labels.items():
            index = bisect.bisect(_FREQUENCY_BOUNDS, frequencies.get(fold_case(label), 0))
            metrics = breakdown[_FREQUENCY_NAMES[index]]
            total = metrics.get(metric, Counts(0, 0, 0))
            metrics[metric] = Counts(
                total.correct + counts.correct,
                total.predicted + counts.predicted,
                total.gold + counts.gold,
            )
    return {name: metrics for name, metrics in breakdown.items() if metrics}


def _select_metrics(scores: Scores) -> dict[str, Counts]:
    names = ["rel"] if scores.gold_entities else _METRIC_KINDS
    return {name: scores[name] for name in names if name in scores}


def _count_subset(
    pairs: Sequence[DocumentPair],
    encode_facts: FactFn,
    flag_items: Callable[[Document], list[bool]],
    flag: bool,
) -> Counts:
    def select_facts(document: Document) -> list:
        items = zip(encode_facts(document), flag_items(document), strict=True)
        return [fact for facts, item_flag in items if item_flag == flag for fact in facts]

    return count_matches((select_facts(gold), select_facts(predicted)) for gold, predicted in pairs)


def _get_names(document: Document, entity: Entity) -> set[str]:
    return {normalize_name(document.text[start:end]) for start, end in entity.spans}


def _iter_named_facts(
    document: Document, symmetric_labels: Iterable[str]
) -> Iterator[set[tuple[str, str, str]]]:
    """Yields each relation's triples of a label and two names. A symmetric one has both orders."""
    folded_labels = set(map(fold_case, symmetric_labels))
    for head, relation, tail in document.triples():
        label, names = fold_case(relation.label), [_get_names(document, e) for e in (head, tail)]
        orders = [names, names[::-1]] if label in folded_labels else [names]
        yield {(label, h, t) for order in orders for h, t in itertools.product(*order)}


def _generate_names(count: int = 1000) -> list[str]:
    rng = random.Random(0)
    syllables = [*map("".join, itertools.product("bdfgklmnprstvz", "aeiou"))]
    return ["".join(rng.sample(syllables, 3)).title() for _ in range(count)]


def _format_cells(metrics: Mapping[str, Counts]) -> list[str]:
    cells = []
    for counts in map(metrics.get, _METRIC_KINDS):
        cells += [f"{100 * counts.f1:.1f}", f"{counts.gold:,}"] if counts else ["", ""]
    return cells
