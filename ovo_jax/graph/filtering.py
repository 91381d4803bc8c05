"""Filters predictions by their scores and by the types of each relation's arguments."""

from collections.abc import Collection

from msgspec.structs import replace

from ovo_jax.documents import Document, Entity, Relation

ANY_TYPE = "*"

ArgumentTypes = Collection[tuple[str, str, str]]  # Each is (relation label, head type, tail type).


def filtered(
    document: Document,
    min_score: float = 0,
    argument_types: ArgumentTypes = (),
    symmetric_labels: Collection[str] | None = None,
) -> Document:
    """Drops low-scoring entities and relations, and relations between disallowed types.

    Args:
        document: A predicted document.
        min_score: The minimum score. Entities and relations without a score are kept.
        argument_types: The allowed (relation label, head type, tail type) triples, in which "*"
            matches any type. A label that is in no triple may join any types.
        symmetric_labels: The relation labels whose arguments may match in either order.
            None takes each relation's `symmetric`.

    Returns:
        The filtered document. The relations of a dropped entity are dropped too.
    """
    entities = document.entities or ()

    def meets_min_score(prediction: Entity | Relation) -> bool:
        return prediction.score is None or prediction.score >= min_score

    def has_allowed_types(relation: Relation) -> bool:
        rules = [types for label, *types in argument_types if label == relation.label]
        types = entities[relation.head].label, entities[relation.tail].label
        orders = [types, types[::-1]] if relation.is_symmetric(symmetric_labels) else [types]
        return not rules or any(
            head_rule in (ANY_TYPE, head_type) and tail_rule in (ANY_TYPE, tail_type)
            for head_rule, tail_rule in rules
            for head_type, tail_type in orders
        )

    relations = document.relations and tuple(
        r for r in document.relations if meets_min_score(r) and has_allowed_types(r)
    )
    keep_mask = [meets_min_score(entity) for entity in entities]
    return replace(document, relations=relations).filter_entities(keep_mask)


def is_graph_statement(document: Document, relation: Relation) -> bool:
    """Decides whether a relation makes a graph edge.

    Args:
        document: The document that contains `relation`.
        relation: A predicted or annotated relation.

    Returns:
        False if it is negated, unless its label is in `document.provenance.negated_labels`.
    """
    negated_labels = document.provenance.negated_labels if document.provenance else ()
    return relation.assertion != "negated" or relation.label in negated_labels
