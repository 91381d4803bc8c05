"""Numbers and lists the entities of a document that have several mentions."""

import collections
from typing import NamedTuple

from ovo_jax.documents import Document, Span
from ovo_jax.graph.names import clean_name


class CoreferentEntity(NamedTuple):
    """An entity's type, and each distinct text of its mentions with its count, in text order."""

    label: str
    mention_counts: list[tuple[str, int]]


def number_entities(document: Document) -> dict[int, int]:
    """Maps entity indices to their positions, from 1, in `list_coreferent_entities(document)`."""
    groups = enumerate(_group_entities(document), start=1)
    return {index: number for number, (indices, _) in groups for index in indices}


def list_coreferent_entities(document: Document) -> list[CoreferentEntity]:
    """Returns the entities with several mentions, and the coreference clusters of entities."""
    entities = document.entities or ()
    return [
        CoreferentEntity(
            entities[indices[0]].label,
            list(collections.Counter(clean_name(document.text[a:b]) for a, b in spans).items()),
        )
        for indices, spans in _group_entities(document)
    ]


def _group_entities(document: Document) -> list[tuple[list[int], list[Span]]]:
    """Returns the entity indices and the sorted spans of each group with more than one span."""
    entities = document.entities or ()
    cluster_by_span = {span: i for i, spans in enumerate(document.clusters or ()) for span in spans}
    groups = collections.defaultdict[int, list[int]](list)
    for index, entity in enumerate(entities):
        groups[cluster_by_span.get((entity.start, entity.end), -1 - index)].append(index)
    spans_by_group = (
        (indices, sorted({span for index in indices for span in entities[index].spans}))
        for indices in groups.values()
    )
    return sorted((group for group in spans_by_group if len(group[1]) > 1), key=lambda g: g[1][0])
