"""A statement: one relation of one document, with the sentences that state it."""

import bisect
import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from ovo_jax.documents import Document, Relation, Span
from ovo_jax.documents.segmentation import segment_document
from ovo_jax.graph.filtering import is_graph_statement


class Origin(Struct, frozen=True):
    """What the statements of one document share.

    Attributes:
        index: The document's index among those of the graph.
        document: Its id.
        model: The model that produced its annotation, or None.
        metadata: Its metadata.
    """

    index: int
    document: str
    model: str | None
    metadata: dict[str, Any]


class Sentence(Struct, frozen=True, gc=False):
    """The `text` at `start:end` of a document."""

    start: int
    end: int
    text: str


class Statement(Struct, frozen=True, gc=False):
    """One occurrence of a fact.

    Attributes:
        origin: Its document.
        head: The span of the mention of its head.
        tail: The span of the mention of its tail.
        score: The confidence of a prediction, or None.
        assertion: "asserted", "hedged" or "negated".
        sentences: The sentences that state it, in text order.
    """

    origin: Origin
    head: Span
    tail: Span
    score: float | None
    assertion: str
    sentences: tuple[Sentence, ...]


def iter_statements(document: Document, index: int = 0) -> Iterator[tuple[Relation, Statement]]:
    """Yields each relation that `is_graph_statement` accepts, with its statement.

    Its sentences are its evidence, or else those that mention both arguments, or else the closest
    two that mention one each. Its mentions are the closest two, in those sentences if possible.

    Args:
        document: A gold or predicted document.
        index: The value of `Origin.index`.
    """
    if not document.relations:
        return
    model = sys.intern(document.provenance.model) if document.provenance else None
    origin = Origin(index, document.id, model, document.metadata)
    spans = document.sentences or segment_document(document).sentences or ((0, len(document.text)),)
    starts = [start for start, _ in spans]
    entities = document.entities or ()

    @functools.cache
    def get_sentence(sentence_index: int) -> Sentence:
        start, end = spans[sentence_index]
        return Sentence(start, end, document.text[start:end])

    @functools.cache
    def group_mentions(entity_index: int) -> dict[int, list[Span]]:
        mentions: dict[int, list[Span]] = {}
        for span in entities[entity_index].spans:
            mentions.setdefault(max(bisect.bisect_right(starts, span[0]) - 1, 0), []).append(span)
        return mentions

    for relation in document.relations:
        if not is_graph_statement(document, relation):
            continue
        heads, tails = group_mentions(relation.head), group_mentions(relation.tail)
        indices = sorted(
            {i for i in relation.evidence if 0 <= i < len(spans)}
            or heads.keys() & tails.keys()
            or _find_closest_pair(list(heads), list(tails))
        )
        shared_indices = [i for i in indices if i in heads and i in tails] or indices
        head_by_start, tail_by_start = (
            _select_mentions(mentions, shared_indices) for mentions in (heads, tails)
        )
        head_start, tail_start = _find_closest_pair(list(head_by_start), list(tail_by_start))
        head, tail = head_by_start[head_start], tail_by_start[tail_start]
        sentences = tuple(map(get_sentence, indices))
        assertion = sys.intern(relation.assertion)
        yield relation, Statement(origin, head, tail, relation.score, assertion, sentences)


def _select_mentions(mentions: dict[int, list[Span]], indices: Sequence[int]) -> dict[int, Span]:
    """Returns the spans in the sentences at `indices`, or else all spans, by start offset."""
    selected = [mentions[index] for index in indices if index in mentions] or mentions.values()
    return {span[0]: span for span in itertools.chain.from_iterable(selected)}


def _find_closest_pair(first: Sequence[int], second: Sequence[int]) -> tuple[int, int]:
    """Returns the value from each of two ascending sequences with the smallest difference."""
    if len(first) > len(second):
        return _find_closest_pair(second, first)[::-1]
    pairs = (
        (value, neighbor)
        for value in first
        for index in [bisect.bisect_left(second, value)]
        for neighbor in second[max(index - 1, 0) : index + 1]
    )
    return min(pairs, key=lambda pair: abs(pair[0] - pair[1]))
