"""Documents, their schema, and pure transforms of them."""

from ovo_jax.documents.document import (
    UNTYPED,
    Assertion,
    Document,
    Entity,
    Mention,
    Provenance,
    Relation,
    Span,
)
from ovo_jax.documents.normalization import match_label_case, normalize_label
from ovo_jax.documents.schema import Schema

__all__ = [
    "UNTYPED",
    "Assertion",
    "Document",
    "Entity",
    "Mention",
    "Provenance",
    "Relation",
    "Schema",
    "Span",
    "match_label_case",
    "normalize_label",
]
