"""Stores a prediction in a spaCy Doc, and reads it back.

It is kept in the attributes of a span group, which a DocBin saves even without `store_user_data`.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans

from ovo_jax.documents import Document
from ovo_jax.documents.document import Assertion
from ovo_jax.errors import InputError

DEFAULT_SPANS_KEY = "ovo"

_DOCUMENT_ATTRIBUTE = "ovo_document"


class SpanRelation(NamedTuple):
    """An item of `doc._.relations`. It is a `Relation` with Spans instead of indices."""

    head: Span
    tail: Span
    label: str
    score: float | None
    symmetric: bool
    assertion: Assertion


def register_extension() -> None:
    """Defines `doc._.relations`. Creating the component calls it.

    Raises:
        InputError: If other code has defined an extension of that name.
    """
    if not Doc.has_extension("relations"):
        Doc.set_extension("relations", getter=get_relations)
    elif get_relations not in Doc.get_extension("relations"):
        raise InputError(
            "Other code has defined `doc._.relations`, which the ovo component needs. Rename that "
            'extension, or call `Doc.remove_extension("relations")` first.'
        )


def store_prediction(doc: Doc, prediction: Document, spans_key: str) -> None:
    """Sets `doc.spans[spans_key]` to a span for each mention, with `attrs["scores"]`."""
    mentions = [(entity, span) for entity in prediction.entities or () for span in entity.spans]
    attributes = {
        "scores": [entity.score for entity, _ in mentions],
        _DOCUMENT_ATTRIBUTE: msgspec.json.encode(replace(prediction, text="")).decode(),
    }
    spans = [_align_span(doc, *span, entity.label) for entity, span in mentions]
    doc.spans[spans_key] = SpanGroup(doc, name=spans_key, attrs=attributes, spans=spans)


def add_named_entities(doc: Doc, spans_key: str) -> None:
    """Adds the stored spans that overlap nothing in `doc.ents`: the longest, then the likeliest."""
    group, existing = doc.spans[spans_key], doc.ents
    occupied = {token.i for span in existing for token in span}
    scored = sorted(zip(group.attrs["scores"], group, strict=True), key=lambda x: -(x[0] or 0))
    free_spans = [span for _, span in scored if occupied.isdisjoint(range(span.start, span.end))]
    doc.ents = (*existing, *filter_spans(free_spans))


def get_document(doc: Doc, spans_key: str = DEFAULT_SPANS_KEY) -> Document:
    """Returns the stored prediction, whose offsets are not expanded to spaCy's tokens.

    Args:
        doc: A Doc that the component has processed.
        spans_key: The component's `spans_key`.

    Raises:
        InputError: If `doc` has no such prediction.
    """
    if spans_key not in doc.spans or _DOCUMENT_ATTRIBUTE not in doc.spans[spans_key].attrs:
        raise InputError(f"doc.spans[{spans_key!r}] was not set by the ovo component.")
    return replace(_decode_prediction(doc.spans[spans_key]), text=doc.text)


def get_relations(doc: Doc) -> list[SpanRelation] | None:
    """Returns the relations of every ovo component, or None if none has processed `doc`."""
    groups = [group for group in doc.spans.values() if _DOCUMENT_ATTRIBUTE in group.attrs]
    if not groups:
        return None
    return [r for group in groups for r in _iter_relations(doc, _decode_prediction(group))]


def _decode_prediction(group: SpanGroup) -> Document:
    return msgspec.json.decode(group.attrs[_DOCUMENT_ATTRIBUTE], type=Document)


def _iter_relations(doc: Doc, prediction: Document) -> Iterable[SpanRelation]:
    for head, relation, tail in prediction.triples():
        yield SpanRelation(
            head=_align_span(doc, head.start, head.end, head.label),
            tail=_align_span(doc, tail.start, tail.end, tail.label),
            label=relation.label,
            score=relation.score,
            symmetric=relation.symmetric,
            assertion=relation.assertion,
        )


def _align_span(doc: Doc, start: int, end: int, label: str) -> Span:
    """Splitting a token instead would invalidate what other components have stored about it."""
    span = doc.char_span(start, end, label, alignment_mode="expand")
    assert span is not None  # An entity has at least one visible character.
    return span
