"""The native JSON Lines: a Document's fields, so it represents any Document without loss."""

import logging

import msgspec
from msgspec.structs import replace

from ovo_jax.documents import Document, Entity
from ovo_jax.errors import InputError
from ovo_jax.formats.json_records import Fields, get_metadata, get_record_id, serialize_json_lines
from ovo_jax.formats.record_reader import create_record_reader
from ovo_jax.formats.spec import FormatSpec, JsonDialect, ReadOptions

logger = logging.getLogger(__name__)

_SPAN_LIST_FIELDS = ("words", "sentences", "clusters", "masked", "annotated_pairs")
_ENTITY_FIELDS = frozenset(Entity.__struct_fields__)


def _parse_record(fields: Fields, options: ReadOptions) -> Document:
    match fields:
        case {"label": [{"start": _, "labels": _}, *_]} if "entities" not in fields:
            raise InputError(
                "this is Label Studio's JSON-MIN, which has no relations. Export JSON."
            )
    names = {"text", *filter(lambda name: _is_native_field(name, fields), fields)}
    native_fields = {name: value for name, value in fields.items() if name in names}
    document = replace(
        msgspec.convert(native_fields, Document, strict=False),
        id=get_record_id(fields),
        metadata=get_metadata(fields, {"id", *names}),
    )
    return _drop_invalid_evidence(document)


def _is_native_field(name: str, fields: Fields) -> bool:
    """A field with a native name but another structure, such as `"words": 120`, is metadata."""
    value = fields[name]
    if name == "tags":
        return bool(fields.get("words")) and _is_native_field("words", fields)
    if name == "relations":
        return value in (None, []) or _has_native_entities(fields)
    if name == "entities":
        return value is None or _has_native_entities(fields)
    if name == "provenance":
        return _is_native_provenance(value)
    if name in _SPAN_LIST_FIELDS:
        return value in (None, []) or _is_nested_offset_list(value)
    return False


def _is_native_provenance(value: object) -> bool:
    match value:
        case {"kind": "run" | "language_model", "model": _}:
            return True
    return False


def _is_nested_offset_list(value: object) -> bool:
    """Judges by the first item, and leaves the others to conversion. Lists of words are not."""
    match value:
        case [[str() as first, *_], *_]:
            return first.isdigit()
        case [list(), *_]:
            return True
    return False


def _has_native_entities(fields: Fields) -> bool:
    """Whether the first entity, if any, has all the required fields or only native ones."""
    match fields.get("entities"):
        case [dict() as first, *_]:
            return first.keys() >= {"start", "end", "label"} or first.keys() <= _ENTITY_FIELDS
        case value:
            return value == []


def _drop_invalid_evidence(document: Document) -> Document:
    """Versions up to 0.3.0 wrote any `evidence`, and their files must stay readable."""
    relations, is_valid = document.relations or (), document.is_valid_sentence_index
    invalid_indices = {index for r in relations for index in r.evidence if not is_valid(index)}
    if not invalid_indices:
        return document
    logger.warning(
        "Document %r: the `evidence` %s is out of range for `sentences`, and is ignored.",
        document.id or document.text[:30],
        sorted(invalid_indices),
    )
    relations = tuple(replace(r, evidence=tuple(filter(is_valid, r.evidence))) for r in relations)
    return replace(document, relations=relations)


FORMAT_SPEC = FormatSpec(
    name="native",
    key_field="text",
    read_documents=create_record_reader(_parse_record),
    dialect=JsonDialect(matches_record=lambda fields: True, parse_record=_parse_record),
    serialize_documents=serialize_json_lines,
)
