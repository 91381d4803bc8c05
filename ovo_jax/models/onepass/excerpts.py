"""Excerpts: single sentences with a subset of their entities, as additional training windows.

A model that trains only on whole documents depends on the other cells of its grid, and predicts
almost no relation for a single sentence with few entities.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovo_jax.batching.windows import Window
from ovo_jax.documents import Span
from ovo_jax.encoders.tokenizer import TokenizedDocument
from ovo_jax.models.onepass.features import GoldLabels
from ovo_jax.models.onepass.layout import Group

_POOL_PASS_COUNT = 4  # The pool is sampled once, and each pass takes a fraction of it.
_UNRELATED_FRACTION = 0.2
_PAIR_ONLY_FRACTION = 0.6  # The other excerpts keep each further entity with a random probability.
_BALANCING_EXPONENT = 0.75  # At 0 every related pair is equally likely, and at 1 every label.


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExcerptWindow(Window):
    """Distinguishes the window of an excerpt from those that every pass contains."""


class Excerpt(NamedTuple):
    """A sentence and the mentions that fill its slots.

    Attributes:
        document_index: The index of its document.
        group: The sentence, with one slot for each mention of the selected entities.
        mentions: All the sentence's mentions.
    """

    document_index: int
    group: Group
    mentions: list[Span]


class _Pair(NamedTuple):
    document_index: int
    words: Span
    spans_by_entity: dict[int, list[Span]]  # Of the whole sentence.
    entities: tuple[int, int]
    labels: set[int]


def sample_pool(
    texts: Sequence[TokenizedDocument],
    gold_labels: Sequence[GoldLabels],
    pass_token_count: float,
    max_tokens: int,
) -> Iterator[Excerpt]:
    """Samples pairs of entities that share a sentence, with a bias towards rare labels.

    Args:
        texts: The training documents.
        gold_labels: Their annotation.
        pass_token_count: The maximum mean token count of the excerpts in one pass.
        max_tokens: The most tokens in a window. A longer sentence has no excerpt.

    Yields:
        Excerpts, which depend only on the arguments. There are none if no such pair is related.
    """
    pairs = [
        pair
        for index, (text, gold) in enumerate(zip(texts, gold_labels, strict=True))
        for pair in _iter_pairs(index, text, gold, max_tokens)
    ]
    related_count = sum(bool(pair.labels) for pair in pairs)
    if not related_count:
        return
    rng, cumulative_weights = np.random.default_rng(0), _compute_weights(pairs).cumsum()
    token_budget = _POOL_PASS_COUNT * pass_token_count
    # A few related pairs must not be repeated until they fill the budget of a large corpus.
    for _ in range(round(_POOL_PASS_COUNT * related_count / (1 - _UNRELATED_FRACTION))):
        if token_budget <= 0:
            return
        pair = pairs[cumulative_weights.searchsorted(rng.uniform(0, cumulative_weights[-1]))]
        keep_probability = 0 if rng.random() < _PAIR_ONLY_FRACTION else rng.random()
        selected_spans = (
            spans
            for entity, spans in pair.spans_by_entity.items()
            if entity in pair.entities or rng.random() < keep_probability
        )
        spans = sorted(itertools.chain.from_iterable(selected_spans))
        mentions = list(itertools.chain.from_iterable(pair.spans_by_entity.values()))
        yield Excerpt(pair.document_index, Group(pair.words, spans, len(spans)), mentions)
        token_budget -= _count_tokens(texts[pair.document_index], pair.words) + 2


def select_pass_windows(windows: Sequence[Window], rng: np.random.Generator) -> list[Window]:
    """Keeps each excerpt with probability `1 / _POOL_PASS_COUNT`, and every other window."""
    return [
        window
        for window in windows
        if not isinstance(window, ExcerptWindow) or rng.random() < 1 / _POOL_PASS_COUNT
    ]


def _iter_pairs(
    document_index: int, text: TokenizedDocument, gold: GoldLabels, max_tokens: int
) -> Iterator[_Pair]:
    sentences: dict[Span, dict[int, list[Span]]] = collections.defaultdict(dict)
    for span, (entity, _) in gold.mentions.items():
        if (index := text.get_sentence_index(*span)) is not None:
            sentences[text.sentences[index]].setdefault(entity, []).append(span)
    labels = collections.defaultdict(set)
    for head, relations in gold.relations.items():
        for tail, label in relations:
            labels[frozenset((head, tail))].add(label)
    for words, spans_by_entity in sentences.items():
        # A window has at most one slot for each token.
        if not sum(map(len, spans_by_entity.values())) <= _count_tokens(text, words) <= max_tokens:
            continue
        for entities in itertools.combinations(spans_by_entity, 2):
            if gold.annotated_pairs is None or any(
                pair in gold.annotated_pairs for pair in (entities, entities[::-1])
            ):
                pair_labels = labels[frozenset(entities)]
                yield _Pair(document_index, words, spans_by_entity, entities, pair_labels)


def _compute_weights(pairs: Sequence[_Pair]) -> np.ndarray:
    """Returns sampling weights. That of a related pair depends on its rarest label."""
    label_counts = collections.Counter(label for pair in pairs for label in pair.labels)
    counts = np.array(
        [min((label_counts[label] for label in pair.labels), default=np.inf) for pair in pairs]
    )
    weights, is_unrelated = counts**-_BALANCING_EXPONENT, np.isinf(counts)
    weights *= (1 - _UNRELATED_FRACTION) / weights.sum()
    return weights + _UNRELATED_FRACTION * is_unrelated / max(is_unrelated.sum(), 1)


def _count_tokens(text: TokenizedDocument, words: Span) -> int:
    return int(text.offsets[words[1]] - text.offsets[words[0]])
