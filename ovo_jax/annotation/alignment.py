"""Aligns the names that a language model quotes to offsets, and drops what cannot be aligned."""

import collections
import itertools
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from ovo_jax.annotation.answers import Answer, QuotedEntity, QuotedRelation
from ovo_jax.annotation.passages import Passage
from ovo_jax.documents import Entity, Relation, Span, match_label_case, normalize_label
from ovo_jax.documents.normalization import fold_case
from ovo_jax.formats.offsets import is_inside_word
from ovo_jax.formats.schema_file import AnnotationSchema

# Language models replace typographic characters by ASCII ones.
_EQUIVALENT_CHARACTERS = ("'\u2018\u2019", '"\u201c\u201d', "-\u2010\u2011\u2012\u2013\u2014\u2212")
_PATTERN_OF_CHARACTER = {" ": r"\s+"} | {
    character: f"[{group}]" for group in _EQUIVALENT_CHARACTERS for character in group
}

_Item = TypeVar("_Item", QuotedEntity, QuotedRelation)


def align_answer(
    answer: Answer,
    passage: Passage,
    schema: AnnotationSchema,
    dropped_counts: collections.Counter[str],
) -> tuple[list[Entity], list[Relation]]:
    """Converts an answer to labels.

    Args:
        answer: The answer for `passage`.
        passage: The passage.
        schema: The allowed labels and argument types.
        dropped_counts: Incremented for each dropped item, under its reason.

    Returns:
        An entity for each occurrence of a name, in text order, and the relations between them.
    """
    labels_by_name = collections.defaultdict(set)
    for item in _iter_items(answer.entities, QuotedEntity, dropped_counts):
        if (label := _match_label(item.label, schema.entities)) in schema.entities:
            labels_by_name[_normalize_name(item.text)].add(label)
        else:
            dropped_counts["entities with an unknown label"] += 1
    entities_by_name = _align_names(labels_by_name, passage, dropped_counts)
    entities = sorted(
        set(itertools.chain.from_iterable(entities_by_name.values())),
        key=lambda entity: (entity.start, entity.end),
    )
    index_of_entity = {entity: index for index, entity in enumerate(entities)}
    relations: dict[tuple[int, int, str], Relation] = {}
    for quote in _iter_items(answer.relations, QuotedRelation, dropped_counts):
        label = _match_label(quote.label, schema.relations)
        if label not in schema.relations:
            dropped_counts["relations with an unknown label"] += 1
        elif (pair := _select_arguments(quote, entities_by_name, passage)) is None:
            dropped_counts["relations without two aligned entities"] += 1
        elif not schema.relations[label].allows_arguments(pair[0].label, pair[1].label):
            dropped_counts["relations with disallowed argument types"] += 1
        else:
            head, tail = map(index_of_entity.__getitem__, pair)
            symmetric = schema.relations[label].symmetric
            key = (tail, head, label) if symmetric and tail < head else (head, tail, label)
            relations.setdefault(key, Relation(head, tail, label, symmetric=symmetric))
    return entities, list(relations.values())


def find_occurrences(name: str, passage: Passage) -> list[Span]:
    """Finds a name in a passage, as whole words.

    Args:
        name: The name. Its whitespace, quotation marks, dashes and Unicode form may differ.
        passage: The passage.

    Returns:
        The spans with the same letter case, or with a capital that starts a sentence. If there is
        none, those with any letter case.
    """
    if not (name := _normalize_name(name)):
        return []
    text, sentence_starts = passage.text, {start for start, _ in passage.sentences}
    pattern = _build_pattern(name)
    # The lookahead also finds an occurrence that overlaps one inside a word.
    matches = re.compile(f"(?=({pattern}))", re.IGNORECASE).finditer(text, *passage.span)
    spans = [match.span(1) for match in matches]
    spans = [span for span in spans if not any(is_inside_word(text, offset) for offset in span)]
    capitalized_pattern = _build_pattern(name[0].upper() + name[1:])
    return [
        (start, end)
        for start, end in spans
        if re.fullmatch(pattern, text[start:end])
        or (start in sentence_starts and re.fullmatch(capitalized_pattern, text[start:end]))
    ] or spans


def _iter_items(
    items: Sequence[Any], item_type: type[_Item], dropped_counts: collections.Counter[str]
) -> Iterator[_Item]:
    for item in items:
        try:
            yield msgspec.convert(item, item_type, strict=False)
        except (msgspec.ValidationError, UnicodeError):
            dropped_counts["malformed items"] += 1


def _match_label(label: str, labels: Mapping[str, object]) -> str:
    return match_label_case(normalize_label(label), labels)


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _build_pattern(name: str) -> str:
    forms = dict.fromkeys(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
    return "|".join(
        "".join(_PATTERN_OF_CHARACTER.get(character) or re.escape(character) for character in form)
        for form in forms
    )


def _align_names(
    labels_by_name: Mapping[str, set[str]],
    passage: Passage,
    dropped_counts: collections.Counter[str],
) -> dict[str, list[Entity]]:
    """An occurrence inside a longer name counts only if the name has no other."""
    spans_by_name = {name: find_occurrences(name, passage) for name in labels_by_name}
    all_spans = set(itertools.chain.from_iterable(spans_by_name.values()))
    outer_spans, max_end = set(), 0
    for start, end in sorted(all_spans, key=lambda span: (span[0], -span[1])):
        if end > max_end:
            outer_spans.add((start, max_end := end))
    labels_by_span: dict[Span, set[str]] = collections.defaultdict(set)
    for name, spans in spans_by_name.items():
        spans[:] = [span for span in spans if span in outer_spans] or spans
        for span in spans:
            labels_by_span[span] |= labels_by_name[name]
    entities_by_name = {}
    for name, spans in spans_by_name.items():
        entities_by_name[name] = [
            Entity(start, end, min(labels_by_name[name]), passage.text[start:end])
            for start, end in spans
            if len(labels_by_span[start, end]) == 1
        ]
        if not entities_by_name[name]:
            reason = "entities with several labels" if spans else "entities not found in the text"
            dropped_counts[reason] += 1
    return entities_by_name


def _select_arguments(
    quote: QuotedRelation, entities_by_name: Mapping[str, list[Entity]], passage: Passage
) -> tuple[Entity, Entity] | None:
    """Selects the occurrences nearest to the stated sentence, and then nearest to each other."""

    def list_occurrences(name: str) -> list[Entity]:
        name = _normalize_name(name)
        return entities_by_name.get(name) or [
            entity
            for other_name, entities in entities_by_name.items()
            if fold_case(other_name) == fold_case(name)
            for entity in entities
        ]

    def measure_distance(pair: tuple[Entity, Entity]) -> tuple[int, ...]:
        head_number, tail_number = (passage.get_sentence_index(e.start) + 1 for e in pair)
        stated_distance = abs(head_number - quote.sentence) + abs(tail_number - quote.sentence)
        # If the stated sentence has neither name, its number is wrong.
        is_stated = quote.sentence in (head_number, tail_number)
        return (
            not is_stated,
            abs(head_number - tail_number),
            stated_distance,
            abs(pair[0].start - pair[1].start),
        )

    pairs = itertools.product(list_occurrences(quote.head), list_occurrences(quote.tail))
    return min((pair for pair in pairs if pair[0] != pair[1]), key=measure_distance, default=None)
