"""The JSON object that a language model returns for a passage."""

import json
from typing import Any

import msgspec

from ovo_jax.formats.schema_file import AnnotationSchema


class QuotedEntity(msgspec.Struct, frozen=True):
    """An entity, as its name in the passage and its label."""

    text: str
    label: str


class QuotedRelation(msgspec.Struct, frozen=True, kw_only=True):
    """A relation between two names, with the number of the sentence that states it, from 1."""

    sentence: int = 0
    head: str
    label: str
    tail: str


class Answer(msgspec.Struct, frozen=True):
    """The items are converted one at a time, so that a malformed one does not discard the rest."""

    entities: list[Any]
    relations: list[Any] = []


def build_json_schema(schema: AnnotationSchema) -> dict[str, Any]:
    """Returns the JSON Schema of an answer with the labels of `schema`, in OpenAI's strict form."""
    name = {"type": "string"}
    label = name | {"enum": list(schema.entities)}
    items = {"entities": _describe_object({"text": name, "label": label})}
    if schema.relations:
        label = name | {"enum": list(schema.relations)}
        fields = {"sentence": {"type": "integer"}, "head": name, "label": label, "tail": name}
        items["relations"] = _describe_object(fields)
    return _describe_object({key: {"type": "array", "items": item} for key, item in items.items()})


def parse_answer(response: str) -> Answer | None:
    """Returns the answer in `response`, or None. Reasoning and a code fence may surround it."""
    # A chat template may supply the opening <think> tag.
    text = response if response.lstrip().startswith("{") else response.rpartition("</think>")[2]
    try:
        fields, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
        return msgspec.convert(fields, Answer)
    except (ValueError, msgspec.ValidationError, RecursionError):
        return None


def _describe_object(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
