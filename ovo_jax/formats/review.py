"""Keeps a model's labels distinct from reviewed ones, also in tools that record no review."""

import msgspec
from msgspec.structs import replace

from ovo_jax.documents import Document, Entity, Provenance, Relation
from ovo_jax.formats.merging import compute_label_digest

# The source of predictions that have scores but no provenance.
UNKNOWN_RUN = Provenance("run", "unknown")


class Preannotation(msgspec.Struct, frozen=True):
    """Accompanies a model's labels through an annotation tool.

    Attributes:
        provenance: The model.
        digest: A hash of the labels that it wrote.
    """

    provenance: Provenance
    digest: str


def list_scores(document: Document) -> list[float]:
    """Returns the scores of those entities and relations of `document` that have one."""
    items: list[Entity | Relation] = [*(document.entities or ()), *(document.relations or ())]
    return [item.score for item in items if item.score is not None]


def get_provenance(document: Document) -> Provenance | None:
    """Returns the model that labeled `document`, or None if it has neither provenance nor score."""
    return document.provenance or (UNKNOWN_RUN if list_scores(document) else None)


def build_preannotation(document: Document) -> Preannotation | None:
    """Returns the record to store with `document`, or None unless a model labeled it."""
    provenance = get_provenance(document)
    return Preannotation(provenance, _compute_digest(document)) if provenance else None


def restore_provenance(document: Document, preannotation: Preannotation | None) -> Document:
    """Returns `document` with the provenance of `preannotation`, unless a label was edited."""
    if preannotation is None or preannotation.digest != _compute_digest(document):
        return document
    return replace(document, provenance=preannotation.provenance)


def mark_reviewed(document: Document) -> Document:
    """Returns `document` without provenance and scores, so that its labels count as gold."""
    entities, relations = document.entities, document.relations
    return replace(
        document,
        entities=entities and tuple(replace(entity, score=None) for entity in entities),
        relations=relations and tuple(replace(relation, score=None) for relation in relations),
        provenance=None,
    )


def _compute_digest(document: Document) -> str:
    """Omits offsets, which an editor may change without an edit: by unit, or at a line break."""
    entities = document.entities and tuple(
        replace(
            entity,
            start=0,
            end=0,
            label=f"{entity.label} {''.join(document.get_entity_text(entity).split())}",
            mentions=(),
            fragments=(),
        )
        for entity in document.entities
    )
    digest = compute_label_digest(replace(document, entities=entities)) or b""
    return f"{len(entities or ())}-{digest.hex()}"
