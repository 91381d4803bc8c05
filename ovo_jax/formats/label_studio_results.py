"""Converts between a Document's labels and the `result` list of Label Studio."""

import logging
from collections.abc import Iterator, Sequence
from typing import Literal

import more_itertools
import msgspec

from ovo_jax.documents import Document, Entity, Relation, Span
from ovo_jax.errors import InputError
from ovo_jax.formats import offsets
from ovo_jax.formats.json_records import Fields

logger = logging.getLogger(__name__)

_DEFAULT_RELATION_LABEL = "RELATED"  # For a relation that was drawn without a label.


class RegionValue(msgspec.Struct, omit_defaults=True):
    """A span of the text, with the labels of a `<Labels>` tag or the paths of a `<Taxonomy>`."""

    start: int
    end: int
    labels: list[str] = []
    text: str | None = None
    taxonomy: list[list[str]] = []


class Region(msgspec.Struct):
    """An item of `result` that labels a span. `to_name` is the name of its `<Text>` tag."""

    value: RegionValue
    id: str | int | None = None
    to_name: str | None = None
    score: float | None = None

    @property
    def quoted_span(self) -> offsets.QuotedSpan:
        return offsets.QuotedSpan([(self.value.start, self.value.end)], self.value.text)


class RelationResult(msgspec.Struct):
    """An item of `result` that joins two regions."""

    from_id: str | int
    to_id: str | int
    direction: Literal["right", "left", "bi"] = "right"
    labels: list[str] | None = None
    score: float | None = None


def list_regions(results: Sequence[Fields]) -> list[Region]:
    """Selects the labeled spans.

    Args:
        results: The `result` list.

    Returns:
        The regions. A taxonomy on a region that has a label is an attribute, and is omitted.

    Raises:
        InputError: If the regions are not in plain text.
    """
    regions = []
    for result in results:
        match result:
            case {"type": "hypertextlabels" | "paragraphlabels"}:
                raise InputError(
                    "its regions are in HTML or paragraphs. Only the Text tag is supported."
                )
            case {"type": "labels"} | {"type": "taxonomy", "value": {"start": _}}:
                regions.append(msgspec.convert(result, Region, strict=False))
    labeled_ids = {region.id for region in regions if region.value.labels} - {None}
    return [region for region in regions if region.value.labels or region.id not in labeled_ids]


def resolve_regions(text: str, regions: Sequence[Region], unit: str | None) -> list[Span | None]:
    """Converts the offsets of regions to code points. Older versions counted UTF-16 units.

    Args:
        text: The text.
        regions: The regions.
        unit: A key of `OFFSET_UNITS`, or None to infer it from the regions' quotes.

    Returns:
        The span of each region, or None if `text` does not have its quote there.
    """
    converter = offsets.detect_offset_unit(text, [region.quoted_span for region in regions], unit)
    spans: list[Span | None] = []
    for region in regions:
        span = converter(region.value.start, region.value.end)
        is_match = region.quoted_span.resolve_spans(text, converter) is not None
        spans.append(span if span and (is_match or _extends_quote(text, span, region)) else None)
    return spans


def parse_results(
    text: str, results: Sequence[Fields], regions: Sequence[Region], unit: str | None
) -> tuple[tuple[Entity, ...], tuple[Relation, ...]]:
    """Builds one entity for each label of each region, and the relations between them.

    Args:
        text: The text.
        results: The `result` list.
        regions: Its `list_regions`.
        unit: As for `resolve_regions`.

    Returns:
        The entities and the relations.

    Raises:
        InputError: If a region does not match `text`, or a relation refers to no region.
    """
    entities: list[Entity] = []
    index_of_id: dict[str, int] = {}
    for region, span in zip(regions, resolve_regions(text, regions, unit), strict=True):
        if span is None:
            raise InputError(f"a region {region.quoted_span.describe_mismatch(text)}")
        if _extends_quote(text, span, region):
            logger.warning(
                "A region quotes only %r of %r. Its offsets are used, since they are whole words.",
                *(region.value.text, text[slice(*span)]),
            )
        for label in region.value.labels or map("/".join, region.value.taxonomy):
            index_of_id.setdefault(str(region.id), len(entities))
            entities.append(Entity(*span, label, score=_get_valid_score(region)))
    relations = tuple(
        relation
        for result in results
        if result.get("type") == "relation"
        for relation in _parse_relations(result, index_of_id)
    )
    return tuple(entities), relations


def build_results(document: Document) -> list[Fields]:
    """Returns the `result` list for the labels of `document`, with any scores."""
    results: list[Fields] = [
        {
            "id": f"e{index}",
            "value": RegionValue(e.start, e.end, [e.label], document.text[e.start : e.end]),
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "score": e.score,
        }
        for index, e in enumerate(document.entities or ())
    ]
    # The editor keeps one relation for each ordered pair of regions, with several labels.
    relations_by_pair = more_itertools.map_reduce(
        document.relations or (), lambda relation: (relation.head, relation.tail)
    )
    for (head, tail), relations in relations_by_pair.items():
        score = min((r.score for r in relations if r.score is not None), default=None)
        labels = [relation.label for relation in relations]
        result = RelationResult(f"e{head}", f"e{tail}", labels=labels, score=score)
        results.append({"type": "relation", **msgspec.to_builtins(result)})
    return [{key: value for key, value in r.items() if value is not None} for r in results]


def _get_valid_score(result: Region | RelationResult) -> float | None:
    return result.score if 0 <= (result.score or 0) <= 1 else None


def _extends_quote(text: str, span: Span, region: Region) -> bool:
    """Whether `span` is whole words, of which the region's quote is a proper part."""
    actual, quote = text[slice(*span)].strip(), (region.value.text or "").strip()
    is_whole_words = not any(offsets.is_inside_word(text, offset) for offset in span)
    return is_whole_words and quote in actual and quote not in ("", actual)


def _parse_relations(result: Fields, index_of_id: dict[str, int]) -> Iterator[Relation]:
    relation = msgspec.convert(result, RelationResult, strict=False)
    argument_ids = str(relation.from_id), str(relation.to_id)
    for argument_id in argument_ids:
        if argument_id not in index_of_id:
            raise InputError(f"a relation refers to {argument_id!r}, which is no labeled region.")
    head, tail = map(index_of_id.__getitem__, argument_ids)
    for label in relation.labels or [_DEFAULT_RELATION_LABEL]:
        if relation.direction != "left":
            yield Relation(head, tail, label, _get_valid_score(relation))
        if relation.direction != "right":
            yield Relation(tail, head, label, _get_valid_score(relation))
