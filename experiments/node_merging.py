"""Measures the graph's node merging against BioRED's concept ids.

    python -m experiments.node_merging BIORED_DIRECTORY/Test.PubTator

Each annotated mention with one concept id becomes an entity without coreference, so merging sees
only its text, its type and its document. A pair of mentions is correct if their ids are equal.
"""

import collections
import math
import sys
from collections.abc import Hashable, Iterable, Sequence

import tabulate

from ovo_jax import Document, Entity, files, graph
from ovo_jax.documents.coreference import normalize_name
from ovo_jax.graph.nodes import NodeMerger

Concept = tuple[str, str]  # An id and its type. Genes and species are numbered independently.


def read_mentions(path: files.PathLike) -> tuple[list[Document], list[Concept]]:
    """Returns the documents of a PubTator file, and the concept of each of their entities."""
    documents, concepts = [], []
    for record in files.read_text(path).replace("\r\n", "\n").strip().split("\n\n"):
        title, abstract, *lines = record.split("\n")
        entities = []
        for _, start, end, _, label, concept_id in (
            cells for line in lines if len(cells := line.split("\t")) == 6
        ):
            if concept_id.strip() != "-" and "," not in concept_id:
                entities.append(Entity(int(start), int(end), label))
                concepts.append((concept_id.strip(), label))
        text = " ".join(line.split("|", 2)[2] for line in (title, abstract))
        documents.append(Document(text=text, entities=tuple(entities)))
    return documents, concepts


def assign_nodes(documents: Sequence[Document]) -> list[str]:
    """Returns the node id of each entity of `documents`."""
    merger = NodeMerger(graph.Aliases())
    groups = [group for document in documents for group in merger.add_entities(document)]
    nodes = merger.merge_groups()
    return [nodes[group].id for group in groups]


def score_pairs(assignments: Iterable[tuple[Hashable, Hashable]]) -> tuple[float, float]:
    """Returns the pairwise precision and recall of (node, concept) `assignments`."""

    def count_pairs(keys: Iterable[Hashable]) -> int:
        return sum(math.comb(count, 2) for count in collections.Counter(keys).values())

    assignments = list(assignments)
    nodes, concepts = zip(*assignments, strict=True)
    correct_count = count_pairs(assignments)
    return correct_count / count_pairs(nodes), correct_count / count_pairs(concepts)


def main(path: str) -> None:
    """Prints the scores of the graph's merging and of caseless name matching on `path`."""
    documents, concepts = read_mentions(path)
    names = [
        (normalize_name(document.get_entity_text(entity)), entity.label)
        for document in documents
        for entity in document.entities or ()
    ]
    indices = [index for index, document in enumerate(documents) for _ in document.entities or ()]
    rows = []
    methods: dict[str, Sequence[Hashable]] = {
        "Caseless name": names,
        "Graph": assign_nodes(documents),
    }
    for method, nodes in methods.items():
        assignments = list(zip(nodes, concepts, strict=True))
        distinct_assignments = dict(zip(zip(indices, names, strict=True), assignments, strict=True))
        rows.append(
            [method, *score_pairs(assignments), *score_pairs(distinct_assignments.values())]
        )
    print(f"{len(documents)} documents, {len(concepts)} mentions")
    headers = ["Merging", "P", "R", "P, once per document", "R, once per document"]
    print(tabulate.tabulate(rows, headers, floatfmt=".3f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
