"""Counts the gold labels that a model cannot predict. They count against its recall."""

import collections
import itertools
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import Literal

import msgspec

from ovo_jax.documents import UNTYPED, Document, Entity, Relation, Schema, Span
from ovo_jax.documents.model_input import segment_model_input
from ovo_jax.documents.segmentation import WordIndex, trim_span

_SPAN_CONFLICT = "on a span that has another"
_EMPTY_SCHEMA = Schema((), ())


class ModelConstraints(msgspec.Struct, frozen=True, kw_only=True):
    """What a model can predict.

    Attributes:
        relation_scope: "sentence" if it relates single mentions within a sentence, and "document"
            if it relates entities with any number of mentions anywhere in the text.
        predicts_mentions: False if it must be given its entities.
        max_span_width: The most words in a predicted mention, or None for no limit.
        max_labels_per_pair: The most relations on a pair, or None for no limit.
        max_relation_distance: The most words between the closest mentions of two related entities,
            or None for no limit.
        has_ordered_pairs: False if the two directions of a pair share `max_labels_per_pair`.
        allows_overlap: Whether mentions with the same label may overlap.
    """

    relation_scope: Literal["sentence", "document"]
    predicts_mentions: bool = True
    max_span_width: int | None = None
    max_labels_per_pair: int | None = 1
    max_relation_distance: int | None = None
    has_ordered_pairs: bool = True
    allows_overlap: bool = True

    def count_unsupported_labels(
        self, documents: Iterable[Document], schema: Schema = _EMPTY_SCHEMA
    ) -> collections.Counter[str]:
        """Counts the entities and relations that violate the constraints.

        Of several labels that exclude each other, all but one are counted.

        Args:
            documents: Gold documents.
            schema: The symmetric relations, and the rules that segment raw text.

        Returns:
            Counts by reason, such as "relations across sentences".
        """
        reasons = collections.Counter[str]()
        for document in documents:
            if self.predicts_mentions or self.relation_scope == "sentence":
                document = segment_model_input(document, schema)
            word_index, entities = WordIndex(document), document.entities or ()
            entity_reasons = self._list_entity_reasons(document, word_index)
            reasons.update(
                f"entities {reason}"
                for entity, reason in zip(entities, entity_reasons, strict=True)
                if reason and entity.label != UNTYPED
            )
            reasons.update(
                f"relations {reason}"
                for reason in self._iter_relation_reasons(
                    document, word_index, entity_reasons, schema.symmetric
                )
            )
        return reasons

    def _list_entity_reasons(self, document: Document, word_index: WordIndex) -> list[str | None]:
        entities = document.entities or ()
        if not self.predicts_mentions:
            return [None] * len(entities)
        reasons = [self._get_span_reason(document, word_index, entity) for entity in entities]
        mentions = sorted(
            (*trim_span(document.text, span)[::-1], entity.label == UNTYPED, index)
            for index, entity in enumerate(entities)
            for span in entity.spans
            if reasons[index] is None
        )
        label_of_span: dict[Span, str] = {}
        last_end_of_label: dict[str, int] = {}
        # In order of their ends, which selects the most mentions that do not overlap.
        for end, start, is_untyped, index in mentions:
            label = entities[index].label
            if (start, end) in label_of_span:
                if label_of_span[start, end] != label:
                    reasons[index] = reasons[index] or _SPAN_CONFLICT
            elif is_untyped:
                reasons[index] = "without a label"
            elif not self.allows_overlap and start < last_end_of_label.get(label, 0):
                reasons[index] = "that overlap another with the same label"
            else:
                label_of_span[start, end], last_end_of_label[label] = label, end
        return reasons

    def _get_span_reason(
        self, document: Document, word_index: WordIndex, entity: Entity
    ) -> str | None:
        if entity.fragments:
            return "that are discontinuous"
        if self.relation_scope == "sentence" and len(entity.spans) > 1:
            return "with several mentions"
        for mention_span in entity.spans:
            span = trim_span(document.text, mention_span)
            start, end = word_index.get_word_range(*span)
            if (
                start >= end
                or trim_span(document.text, word_index.get_character_span(start, end)) != span
            ):
                return "that start or end inside a word"
            if word_index.get_sentence_index(start, end) is None:
                return "across sentences"
            if self.max_span_width and end - start > self.max_span_width:
                return f"of over {self.max_span_width} words"
        return None

    def _iter_relation_reasons(
        self,
        document: Document,
        word_index: WordIndex,
        entity_reasons: list[str | None],
        symmetric_labels: Container[str],
    ) -> Iterator[str]:
        entities = document.entities or ()
        keys = self._list_argument_keys(document)
        # A relation needs only the span of an argument, which any one of its labels provides.
        supported_keys = set(itertools.compress(keys, (not reason for reason in entity_reasons)))
        label_counts = collections.Counter[Hashable]()
        for relation in _iter_distinct_relations(document, keys, symmetric_labels):
            head, tail = keys[relation.head], keys[relation.tail]
            if not {head, tail} <= supported_keys:
                yield "of such entities"
            elif head == tail:
                yield "of an entity with itself"
            elif self.relation_scope == "sentence" and not _is_in_one_sentence(
                word_index, entities[relation.head], entities[relation.tail]
            ):
                yield "across sentences"
            elif (max_distance := self.max_relation_distance) and max_distance < _get_word_distance(
                word_index, entities[relation.head], entities[relation.tail]
            ):
                yield f"of entities over {max_distance} words apart"
            else:
                pair = (head, tail) if self.has_ordered_pairs else frozenset([head, tail])
                label_counts[pair] += 1
                if self.max_labels_per_pair and label_counts[pair] > self.max_labels_per_pair:
                    yield "on a pair that has another"

    def _list_argument_keys(self, document: Document) -> list[Hashable]:
        """Entities with equal keys are one argument to the model."""
        entities = document.entities or ()
        if self.relation_scope == "document":
            return list(range(len(entities)))
        return [
            tuple(trim_span(document.text, s) for s in e.fragments or e.spans) for e in entities
        ]


def format_unsupported_labels(reasons: collections.Counter[str]) -> str:
    """Formats the result of `count_unsupported_labels` as one line."""
    return "; ".join(f"{count:,} {reason}" for reason, count in sorted(reasons.items()))


def _iter_distinct_relations(
    document: Document, keys: list[Hashable], symmetric_labels: Container[str]
) -> Iterator[Relation]:
    seen_facts = set()
    for relation in document.relations or ():
        pair = keys[relation.head], keys[relation.tail]
        fact = relation.label, frozenset(pair) if relation.label in symmetric_labels else pair
        if fact not in seen_facts:
            seen_facts.add(fact)
            yield relation


def _get_word_distance(word_index: WordIndex, head: Entity, tail: Entity) -> int:
    """Returns the number of words from the start of one mention to that of the closest other."""
    starts = sorted(
        (word_index.get_word_range(*span)[0], is_tail)
        for is_tail, entity in enumerate((head, tail))
        for span in entity.spans
    )
    return min(b[0] - a[0] for a, b in itertools.pairwise(starts) if a[1] != b[1])


def _is_in_one_sentence(word_index: WordIndex, *entities: Entity) -> bool:
    words = [word_index.get_word_range(entity.start, entity.end)[0] for entity in entities]
    return word_index.get_sentence_index(min(words), max(words) + 1) is not None
