"""Lays out annotated text as cells of a CSS grid, so that the browser measures the text.

A sentence is split into segments at its entities' boundaries. Each segment spans two columns, which
gives an arc a grid line at its center. Relation arcs are in the rows above the text, and entity
bars in the rows below.
"""

import bisect
import collections
import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from ovo_jax.documents import UNTYPED, Document, Relation, Schema, Span
from ovo_jax.documents.segmentation import segment_document
from ovo_jax.visualization.coreference import number_entities

# A sentence over either limit is laid out as a paragraph, and its relations as a list.
_MAX_SEGMENTS, _MAX_ARCS = 41, 24
# A longer sentence would wrap inside the grid's cells, so it is a paragraph unless it has arcs.
_MAX_LINE_LENGTH = 140


class GridItem(NamedTuple):
    """An entity's bar or a relation's arc, between the grid lines `start` and `end`."""

    start: int
    end: int
    label: str
    score: float | None
    is_flagged: bool
    is_backward: bool = False
    level: int = 0  # The number of rows between it and the text.
    entity_number: int | None = None  # Of a bar whose entity has several mentions.
    assertion: str = "asserted"  # Of an arc.


class Segment(NamedTuple):
    """The text between two consecutive entity boundaries."""

    text: str
    label: str | None  # Of the narrowest entity that covers it.
    ending_bars: list[GridItem]  # Of the entities whose last segment this is.


class Triple(NamedTuple):
    """A relation that is listed as text, because no arc can show it."""

    head: str
    label: str
    tail: str
    score: float | None
    is_flagged: bool
    assertion: str
    entity_numbers: tuple[int | None, int | None]
    sentence_numbers: tuple[int, ...]  # If no sentence has both arguments, one that has each.


class SentenceLayout(NamedTuple):
    """One sentence. `bars` is empty if it is laid out as a paragraph."""

    segments: list[Segment]
    bars: list[GridItem]
    arcs: list[GridItem]
    triples: list[Triple]

    @property
    def is_flagged(self) -> bool:
        bars = (bar for segment in self.segments for bar in segment.ending_bars)
        items: list[GridItem | Triple] = [*self.arcs, *self.triples, *bars]
        return any(item.is_flagged for item in items)

    @property
    def arc_row_count(self) -> int:
        return max((arc.level + 1 for arc in self.arcs), default=0)


class _LocatedRelation(NamedTuple):
    relation: Relation
    is_flagged: bool
    sentence_numbers: tuple[int, ...]


def find_sentence_starts(*versions: Document) -> list[int]:
    """Returns the sentence start offsets of a text that are inside no entity of its `versions`."""
    sentences = next((version.sentences for version in versions if version.sentences), None)
    sentences = sentences or segment_document(versions[0]).sentences or ()
    starts = sorted({0, *(start for start, _ in sentences[1:])})
    starts_in_entities = set()
    for start, end in (s for version in versions for e in version.entities or () for s in e.spans):
        starts_in_entities.update(
            starts[bisect.bisect_right(starts, start) : bisect.bisect_left(starts, end)]
        )
    return [start for start in starts if start not in starts_in_entities]


def lay_out_sentences(
    document: Document,
    sentence_starts: Sequence[int],
    flagged_entities: Container[int] = (),
    flagged_relations: Container[int] = (),
) -> list[SentenceLayout]:
    """Lays out a document.

    Args:
        document: A gold or predicted document.
        sentence_starts: The result of `find_sentence_starts`.
        flagged_entities: The indices of the entities to highlight as errors.
        flagged_relations: The indices of the relations to highlight as errors.

    Returns:
        A layout for each sentence. A relation is in the first sentence that mentions both of its
        arguments, or else in the one that first mentions the later argument.
    """
    entities = document.entities or ()
    spans_per_sentence = [collections.defaultdict[int, list[Span]](list) for _ in sentence_starts]
    sentences_per_entity = [set[int]() for _ in entities]
    for entity_index, entity in enumerate(entities):
        for span in entity.fragments or entity.spans:
            sentence_index = bisect.bisect_right(sentence_starts, span[0]) - 1
            sentences_per_entity[entity_index].add(sentence_index)
            spans_per_sentence[sentence_index][entity_index].append(span)
    relations_per_sentence: list[list[_LocatedRelation]] = [[] for _ in sentence_starts]
    for index, relation in enumerate(document.relations or ()):
        head, tail = sentences_per_entity[relation.head], sentences_per_entity[relation.tail]
        sentence_index = min(head & tail, default=max(min(head), min(tail)))
        numbers: tuple[int, ...] = ()
        if head.isdisjoint(tail):
            earlier_index = max(i for i in head | tail if i < sentence_index)
            numbers = earlier_index + 1, sentence_index + 1
        located_relation = _LocatedRelation(relation, index in flagged_relations, numbers)
        relations_per_sentence[sentence_index].append(located_relation)
    entity_numbers = number_entities(document)
    sentence_spans = itertools.pairwise([*sentence_starts, len(document.text)])
    return [
        _lay_out_sentence(document, *sentence, flagged_entities, entity_numbers)
        for sentence in zip(sentence_spans, spans_per_sentence, relations_per_sentence, strict=True)
    ]


def assign_hues(documents: Iterable[Document]) -> dict[str, int]:
    """Returns a hue in degrees for each label in `documents`, evenly spaced within each kind."""
    schema = Schema.from_documents(documents)
    return {
        label: (first_hue + 360 * index // len(labels)) % 360
        for first_hue, labels in ((0, [UNTYPED]), (270, schema.relations), (210, schema.entities))
        for index, label in enumerate(labels)
    }


def _lay_out_sentence(
    document: Document,
    sentence_span: Span,
    spans_by_entity: dict[int, list[Span]],
    relations: list[_LocatedRelation],
    flagged_entities: Container[int],
    entity_numbers: Mapping[int, int],
) -> SentenceLayout:
    entities = document.entities or ()
    entity_offsets = (x for spans in spans_by_entity.values() for span in spans for x in span)
    boundaries = sorted({*sentence_span, *entity_offsets})
    grid_lines = {offset: 2 * index + 1 for index, offset in enumerate(boundaries)}
    bars = [
        GridItem(
            start=grid_lines[start],
            end=grid_lines[end],
            label=entities[index].label,
            score=entities[index].score,
            is_flagged=index in flagged_entities,
            entity_number=entity_numbers.get(index),
        )
        for index, spans in spans_by_entity.items()
        for start, end in spans
    ]
    segments = [Segment(document.text[a:b], None, []) for a, b in itertools.pairwise(boundaries)]
    for bar in sorted(bars, key=lambda bar: bar.start - bar.end):
        for index in range(bar.start // 2, bar.end // 2):
            segments[index] = segments[index]._replace(label=bar.label)
        segments[bar.end // 2 - 1].ending_bars.insert(0, bar)

    def get_center_lines(entity_index: int) -> list[int]:
        spans = spans_by_entity.get(entity_index, ())
        return [(grid_lines[start] + grid_lines[end]) // 2 for start, end in spans]

    uses_grid = len(segments) <= _MAX_SEGMENTS and len(relations) <= _MAX_ARCS
    arcs, triples = [], []
    for relation, is_flagged, sentence_numbers in relations:
        label, score, assertion = relation.label, relation.score, relation.assertion
        pairs = itertools.product(get_center_lines(relation.head), get_center_lines(relation.tail))
        if uses_grid and (endpoints := [(a, b) for a, b in pairs if a != b]):
            start, end = min(endpoints, key=lambda pair: abs(pair[0] - pair[1]))
            arc = GridItem(min(start, end), max(start, end), label, score, is_flagged, end < start)
            arcs.append(arc._replace(assertion=assertion))
        else:
            head = document.get_entity_text(entities[relation.head])
            tail = document.get_entity_text(entities[relation.tail])
            numbers = entity_numbers.get(relation.head), entity_numbers.get(relation.tail)
            triples.append(
                Triple(head, label, tail, score, is_flagged, assertion, numbers, sentence_numbers)
            )
    is_short = sentence_span[1] - sentence_span[0] <= _MAX_LINE_LENGTH
    bars = _assign_levels(bars) if uses_grid and (arcs or is_short) else []
    return SentenceLayout(segments, bars, _assign_levels(arcs), triples)


def _assign_levels(items: Iterable[GridItem]) -> list[GridItem]:
    """From the narrowest up, puts each item one level beyond all those that it overlaps."""
    stacked: list[GridItem] = []
    for item in sorted(items, key=lambda item: item.end - item.start):
        overlapping = (x for x in stacked if x.start < item.end and item.start < x.end)
        stacked.append(item._replace(level=max((x.level for x in overlapping), default=-1) + 1))
    return stacked
