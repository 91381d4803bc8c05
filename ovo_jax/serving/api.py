"""The HTTP API's limits, and its request and response bodies."""

import json
from typing import Annotated, Any, Literal

import msgspec

from ovo_jax.documents import Document
from ovo_jax.errors import InputError

MAX_TEXTS_PER_REQUEST = 10_000
_SCHEMA_REFERENCE = "#/components/schemas/{name}"


class Limits(msgspec.Struct, frozen=True, kw_only=True):
    """What a server accepts.

    Attributes:
        max_body_bytes: The size of one request body.
        max_queue_characters: The total length of the texts in unanswered requests.
        body_timeout_seconds: The time in which a client must send a request body.
    """

    max_body_bytes: int = 1_000_000
    max_queue_characters: int = 2_000_000
    body_timeout_seconds: float = 60


class ExtractRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Raw texts, and the score below which entities and relations are dropped."""

    texts: Annotated[
        list[str],
        msgspec.Meta(max_length=MAX_TEXTS_PER_REQUEST, examples=[["CRFs are used for tagging."]]),
    ]
    min_score: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = 0


class ExtractResponse(msgspec.Struct):
    """One document in the native format for each text, in order."""

    documents: list[Document]


class SchemaResponse(msgspec.Struct):
    """The entity labels, the relation labels, and the relation labels without a direction."""

    entities: tuple[str, ...]
    relations: tuple[str, ...]
    symmetric: tuple[str, ...]


class HealthResponse(msgspec.Struct):
    """Whether the model has been compiled."""

    status: Literal["starting", "ready"]


class ErrorResponse(msgspec.Struct):
    """The cause of an error."""

    detail: str


def parse_extract_request(body: bytes) -> ExtractRequest:
    """Parses and validates the body of `POST /extract`.

    Args:
        body: JSON in UTF-8, UTF-16 or UTF-32, with or without a byte order mark.

    Returns:
        The request.

    Raises:
        InputError: If `body` is not JSON, does not match `ExtractRequest`, or has a text that is
            not valid Unicode.
    """
    try:
        request = msgspec.convert(json.loads(body), ExtractRequest)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(
            f'Invalid request body: {error}. Send JSON in UTF-8, as {{"texts": ["..."]}}.'
        ) from None
    for index, text in enumerate(request.texts):
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"texts[{index}] has the unpaired surrogate {text[error.start]!a} at offset "
                f"{error.start}. Split strings only between whole characters."
            ) from None
    return request


def describe_body(body_type: type) -> dict[str, Any]:
    """Returns the OpenAPI `content` of a JSON body, which refers to `build_component_schemas`."""
    reference = _SCHEMA_REFERENCE.format(name=body_type.__name__)
    return {"content": {"application/json": {"schema": {"$ref": reference}}}}


def build_component_schemas() -> dict[str, Any]:
    """Returns the JSON Schema of each body type and of the types in it, by name."""
    body_types = ExtractRequest, ExtractResponse, SchemaResponse, HealthResponse, ErrorResponse
    return msgspec.json.schema_components(body_types, ref_template=_SCHEMA_REFERENCE)[1]
