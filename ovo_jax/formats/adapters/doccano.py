"""doccano's JSON Lines, from a sequence labeling project with or without relations."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import msgspec

from ovo_jax.documents import Document, Entity, Relation, Span
from ovo_jax.errors import InputError
from ovo_jax.formats import offsets, review, unquoted_offsets
from ovo_jax.formats.capabilities import FormatCapabilities
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.json_records import (
    Fields,
    get_metadata,
    get_record_id,
    ignore_error,
    serialize_json_lines,
)
from ovo_jax.formats.record_reader import parse_records
from ovo_jax.formats.spec import FormatSpec, JsonDialect, ReadOptions, RecordParser
from ovo_jax.formats.unquoted_offsets import AnnotatedText, OffsetResolver

# In order of preference, since an export repeats the imported columns, including stale labels.
_ENTITY_FIELDS = ("entities", "annotations", "label", "labels")


class _Entity(msgspec.Struct):
    start_offset: int
    end_offset: int
    label: str | int  # The oldest exports have the label's database id.
    id: int | str = -1


class _Relation(msgspec.Struct):
    from_id: int | str
    to_id: int | str
    type: str | int
    id: int | str = -1


class _Record(msgspec.Struct, omit_defaults=True):
    text: str
    id: str = ""
    entities: list[_Entity] | None = None
    relations: list[_Relation] | None = None
    offset_unit: str | None = None
    preannotation: review.Preannotation | None = None
    metadata: dict[str, Any] = {}

    @property
    def raw_spans(self) -> list[Span]:
        return [(entity.start_offset, entity.end_offset) for entity in self.entities or ()]


def _get_text_field(fields: Fields) -> str:
    return "data" if "text" not in fields and "data" in fields else "text"


def _list_entity_fields(fields: Fields) -> list[str]:
    def holds_entities(name: str) -> bool:
        match fields.get(name):
            case [] | [{"start_offset": _}, *_]:
                return True
            case [[_, _, _], *_]:
                return name != "annotations"
        return False

    return list(filter(holds_entities, _ENTITY_FIELDS))


def _matches_record(fields: Fields) -> bool:
    names = _list_entity_fields(fields)
    if not names or not isinstance(fields.get(_get_text_field(fields)), str):
        return False
    match fields:
        case {"entities": [{"start_offset": _}, *_]}:
            return True
        case {"entities": []}:
            has_comments = isinstance(fields.get("comments"), list)
            return "text" not in fields or "preannotation" in fields or has_comments
    return not isinstance(fields.get("entities"), list)


def _convert_record(fields: Fields) -> tuple[_Record, set[str]]:
    """Also returns the names of the fields that are not metadata."""
    text_field, entity_fields = _get_text_field(fields), _list_entity_fields(fields)
    if "entities" in entity_fields:
        rows = fields["entities"]
    else:
        rows = next(filter(None, map(fields.get, entity_fields)), [] if entity_fields else None)
    if rows and isinstance(rows[0], list):
        triples = msgspec.convert(rows, list[tuple[int, int, str]], strict=False)
        rows = [msgspec.to_builtins(_Entity(*triple)) for triple in triples]
    values: Fields = {name: fields[name] for name in ("relations", "offset_unit") if name in fields}
    if isinstance(preannotation := fields.get("preannotation"), dict) and "digest" in preannotation:
        values["preannotation"] = preannotation
    record = values | {"text": fields.get(text_field), "entities": rows}
    empty_comments = ["comments"] if fields.get("comments") == [] else []
    names = {"id", text_field, *entity_fields, *values, *empty_comments}
    return msgspec.convert(record, _Record, strict=False), names


def _create_parser(file: InputFile) -> RecordParser:
    resolver = OffsetResolver(file.name, functools.partial(_reread_spans, file))
    return functools.partial(_parse_record, resolver=resolver)


def _reread_spans(file: InputFile) -> Iterator[AnnotatedText]:
    if file.reopen is None:
        return
    with contextlib.suppress(InputError):  # The main pass reports each error.
        for _, fields in file.reopen().iter_json_records(ignore_error):
            if _matches_record(fields):
                with contextlib.suppress(msgspec.ValidationError):
                    record, _ = _convert_record(fields)
                    yield record.text, record.raw_spans


def _parse_record(
    fields: Fields, options: ReadOptions, resolver: OffsetResolver | None = None
) -> Document:
    record, annotation_fields = _convert_record(fields)
    resolver = resolver or OffsetResolver("doccano record", list)
    unit = options.offset_unit or record.offset_unit
    spans = resolver.resolve_spans(record.text, record.raw_spans, unit)
    entities = record.entities or []
    index_of_id = {entity.id: index for index, entity in enumerate(entities)}
    has_duplicate_ids = len(index_of_id) < len(entities)
    relations = []
    for relation in record.relations or ():
        head_id, tail_id = relation.from_id, relation.to_id
        if has_duplicate_ids or not {head_id, tail_id} <= index_of_id.keys():
            raise InputError(
                f"a relation joins {head_id} and {tail_id}, but each must be one entity's `id`."
            )
        relations.append(Relation(index_of_id[head_id], index_of_id[tail_id], str(relation.type)))
    labels = (str(entity.label) for entity in entities)
    converted = tuple(Entity(*span, label) for span, label in zip(spans, labels, strict=True))
    document = Document(
        id=get_record_id(fields),
        text=record.text,
        entities=None if record.entities is None else converted,
        relations=None if record.relations is None else tuple(relations),
        metadata=get_metadata(fields, annotation_fields),
    )
    return review.restore_provenance(document, record.preannotation)


def _build_record(document: Document) -> _Record:
    """The record names its offset unit only if a reader could otherwise infer another."""
    unit = unquoted_offsets.DEFAULT_UNIT
    boundaries = list(itertools.accumulate(offsets.get_widths(document.text, unit), initial=0))
    entities = [
        _Entity(boundaries[entity.start], boundaries[entity.end], entity.label, index)
        for index, entity in enumerate(document.entities or ())
    ]
    relations = [
        _Relation(relation.head, relation.tail, relation.label, index)
        for index, relation in enumerate(document.relations or ())
    ]
    record = _Record(
        text=document.text,
        id=document.id,
        entities=None if document.entities is None else entities,
        relations=None if document.relations is None else relations,
        preannotation=review.build_preannotation(document),
        metadata=document.metadata,
    )
    if not unquoted_offsets.is_default_unit_evident(record.text, record.raw_spans):
        record.offset_unit = unit
    return record


FORMAT_SPEC = FormatSpec(
    name="doccano",
    matches_format=lambda file: _matches_record(file.first_fields),
    read_documents=lambda file, options: parse_records(
        file.iter_json_records(), _create_parser(file), file, options
    ),
    dialect=JsonDialect(_matches_record, _parse_record, _create_parser),
    capabilities=FormatCapabilities(fields=("metadata", "provenance")),
    serialize_documents=lambda documents: serialize_json_lines(map(_build_record, documents)),
)
