"""Describes what a format can represent, and finds what a document would lose in it."""

import collections
import re

from msgspec import Struct
from msgspec.structs import replace

from ovo_jax.documents import Document, Entity, Relation, Span
from ovo_jax.documents.segmentation import WordIndex, segment_document


class FormatCapabilities(Struct, frozen=True, kw_only=True):
    """What a format can represent beside continuous, single-mention entities and their relations.

    Attributes:
        fields: Which it stores of "words", "sentences", "tags", "clusters", "scores", "evidence",
            "masks", "provenance" and "metadata".
        stores_text: False if it refers to the text in another file.
        is_tokenized: Whether it stores words instead of the text, and counts spans in words.
        multiple_mentions: Whether an entity may have several mentions.
        discontinuous_entities: Whether an entity may have fragments.
        cross_sentence_entities: Whether a mention may cross sentences, in a tokenized format.
        cross_sentence_relations: Whether a relation may cross sentences, in a tokenized format.
        unannotated_relations: Whether its tool can tell `relations=None` from no relations.
        label_pattern: A regular expression that every label must match.
    """

    fields: tuple[str, ...] = ()
    stores_text: bool = True
    is_tokenized: bool = False
    multiple_mentions: bool = False
    discontinuous_entities: bool = False
    cross_sentence_entities: bool = True
    cross_sentence_relations: bool = True
    unannotated_relations: bool = True
    label_pattern: str = "(?s).*"


def drop_unsupported_annotations(
    document: Document,
    capabilities: FormatCapabilities | None,
    dropped_counts: collections.Counter[str],
) -> Document:
    """Removes the entities and relations that a format cannot represent.

    Args:
        document: The document.
        capabilities: The format's capabilities, or None if it represents everything.
        dropped_counts: Incremented for each removal, under the first reason that applies.

    Returns:
        The remaining document, which is segmented if the format is tokenized.
    """
    if capabilities is None:
        return document
    word_index = None
    if capabilities.is_tokenized:
        document = segment_document(document, fit_entities=True)
        word_index = WordIndex(document)
    entities = document.entities or ()

    def crosses_sentences(span: Span) -> bool:
        return (
            word_index is not None
            and word_index.get_sentence_index(*word_index.get_word_range(*span)) is None
        )

    def is_invalid_label(label: str) -> bool:
        return not re.fullmatch(capabilities.label_pattern, label)

    def check_entity(entity: Entity) -> bool:
        violations = {
            "discontinuous entities": not capabilities.discontinuous_entities
            and bool(entity.fragments),
            "entities with several mentions": not capabilities.multiple_mentions
            and len(entity.spans) > 1,
            "entities across sentences": not capabilities.cross_sentence_entities
            and any(map(crosses_sentences, entity.spans)),
            "entities whose label is not one word": is_invalid_label(entity.label),
        }
        return not _count_first_violation(violations, dropped_counts)

    def check_relation(relation: Relation) -> bool:
        head, tail = entities[relation.head], entities[relation.tail]
        span = min(head.start, tail.start), max(head.end, tail.end)
        violations = {
            "relations of those entities": not (
                keep_mask[relation.head] and keep_mask[relation.tail]
            ),
            "relations across sentences": not capabilities.cross_sentence_relations
            and crosses_sentences(span),
            "relations whose label is not one word": is_invalid_label(relation.label),
        }
        return not _count_first_violation(violations, dropped_counts)

    keep_mask = list(map(check_entity, entities))
    relations = document.relations and tuple(filter(check_relation, document.relations))
    return replace(document, relations=relations).filter_entities(keep_mask)


def find_unsupported_fields(
    document: Document, capabilities: FormatCapabilities | None
) -> set[str]:
    """Finds what a format would omit from a document, other than entities and relations.

    Args:
        document: The document.
        capabilities: The format's capabilities, or None if it represents everything.

    Returns:
        Descriptions for a message, such as "scores" or "the text".
    """
    if capabilities is None:
        return set()
    items: list[Entity | Relation] = [*(document.entities or ()), *(document.relations or ())]
    values = {name: getattr(document, name) for name in ("words", "sentences", "tags", "clusters")}
    values |= {
        "scores": any(item.score is not None for item in items),
        "evidence": any(relation.evidence for relation in document.relations or ()),
        "masks": document.masked_spans,
        "provenance": document.provenance,
        "negated and hedged marks": any(
            relation.assertion != "asserted" for relation in document.relations or ()
        ),
        "metadata": document.metadata,
        "which pairs were annotated": document.annotated_pairs is not None,
        "the text": not capabilities.stores_text,
        "the spacing of the text": capabilities.is_tokenized
        and " ".join(WordIndex(segment_document(document, fit_entities=True)).words)
        != document.text,
    }
    return {name for name, value in values.items() if value and name not in capabilities.fields}


def _count_first_violation(violations: dict[str, bool], counts: collections.Counter[str]) -> bool:
    """Returns whether there is any."""
    reasons = [reason for reason, is_violated in violations.items() if is_violated]
    counts.update(reasons[:1])
    return bool(reasons)
