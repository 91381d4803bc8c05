"""Builds a knowledge graph: merged entities, and facts with their statements."""

import sys
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from ovo_jax.documents import Document
from ovo_jax.documents.coreference import normalize_name
from ovo_jax.graph.aliases import Aliases
from ovo_jax.graph.nodes import Node, NodeMerger, compute_id
from ovo_jax.graph.statements import Statement, iter_statements

if TYPE_CHECKING:
    import networkx

_ASSERTION_PRECEDENCE = ("asserted", "hedged", "negated")


class Edge(Struct, gc=False):
    """A fact: all the statements with one `label` between the nodes `head` and `tail`."""

    head: Node
    tail: Node
    label: str
    symmetric: bool
    statements: list[Statement]

    @property
    def id(self) -> str:
        """A digest of its label and its nodes' ids."""
        return compute_id("e", self.head.id, self.label, self.tail.id)

    @property
    def score(self) -> float | None:
        """The highest score of its statements, or None if they have none."""
        return max((s.score for s in self.statements if s.score is not None), default=None)

    @property
    def assertion(self) -> str:
        """The first of "asserted", "hedged" and "negated" that one of its statements has."""
        return min((s.assertion for s in self.statements), key=_ASSERTION_PRECEDENCE.index)

    def iter_sources(self) -> Iterator[dict[str, Any]]:
        """Yields a JSON object for each sentence of each statement, without the None values."""
        for index, statement in enumerate(self.statements):
            origin = statement.origin
            optional_fields = {
                "score": statement.score,
                "model": origin.model,
                "metadata": origin.metadata or None,
            }
            for sentence in statement.sentences:
                yield {
                    "document": origin.document,
                    "start": sentence.start,
                    "end": sentence.end,
                    "sentence": sentence.text,
                    "statement": index,
                    "head": statement.head,
                    "tail": statement.tail,
                    "assertion": statement.assertion,
                    **{name: value for name, value in optional_fields.items() if value is not None},
                }


class KnowledgeGraph(Struct):
    """A graph in a compact form, from which files are written.

    Attributes:
        nodes: Its nodes, ordered by id.
        edges: Its edges, in the order of their first statements.
        document_count: The number of documents that it was built from.
        negated_count: The number of their relations that made no edge, because they are negated.
    """

    nodes: list[Node]
    edges: list[Edge]
    document_count: int
    negated_count: int

    @classmethod
    def from_documents(
        cls,
        documents: Iterable[Document],
        symmetric_labels: Collection[str] | None = None,
        aliases: Aliases | None = None,
    ) -> "KnowledgeGraph":
        """Builds the graph in one pass, keeping only the sentences that state a fact.

        Args:
            documents: Gold or predicted documents.
            symmetric_labels: The relation labels whose two directions merge into one edge.
                None takes each relation's `symmetric`.
            aliases: The result of `read_aliases`.

        Returns:
            The graph of all their entities and relations.
        """
        merger = NodeMerger(aliases or Aliases())
        occurrences = []
        document_count = relation_count = 0
        for document in documents:
            groups = merger.add_entities(document)
            for relation, statement in iter_statements(document, document_count):
                label, is_symmetric = relation.label, relation.is_symmetric(symmetric_labels)
                head, tail = groups[relation.head], groups[relation.tail]
                occurrences.append((head, tail, sys.intern(label), is_symmetric, statement))
            document_count += 1
            relation_count += len(document.relations or ())

        node_by_group = merger.merge_groups()
        edges: dict[tuple[str, str, str], Edge] = {}
        for head_group, tail_group, label, is_symmetric, statement in occurrences:
            ends = [node_by_group[head_group], node_by_group[tail_group]]
            if is_symmetric and ends[0].id > ends[1].id:
                ends.reverse()
                statement = replace(statement, head=statement.tail, tail=statement.head)
            if (edge := edges.get(key := (ends[0].id, ends[1].id, label))) is None:
                edges[key] = Edge(ends[0], ends[1], label, is_symmetric, [statement])
            else:
                edge.statements.append(statement)
                edge.symmetric |= is_symmetric
        nodes = sorted({n.id: n for n in node_by_group}.values(), key=lambda node: node.id)
        return cls(nodes, list(edges.values()), document_count, relation_count - len(occurrences))

    def to_networkx(self) -> "networkx.MultiDiGraph":
        """Returns the graph that `build` describes."""
        import networkx  # Slow to import, and the exporters do not need it.

        graph = networkx.MultiDiGraph()
        keys = {node.id: (normalize_name(node.name), node.type) for node in self.nodes}
        for node in self.nodes:
            graph.add_node(
                keys[node.id],
                id=node.id,
                name=node.name,
                type=node.type,
                mentions=node.mentions,
                spellings=node.spellings,
            )
        for edge in self.edges:
            graph.add_edge(
                *(keys[edge.head.id], keys[edge.tail.id], edge.label),
                label=edge.label,
                count=len(edge.statements),
                **({} if edge.score is None else {"score": edge.score}),
                assertion=edge.assertion,
                symmetric=edge.symmetric,
                sources=list(edge.iter_sources()),
            )
        return graph


def build(
    documents: Iterable[Document], symmetric_labels: Collection[str] | None = None
) -> "networkx.MultiDiGraph":
    """Builds one graph of all the entities and relations.

    Args:
        documents: Gold or predicted documents.
        symmetric_labels: The relation labels whose two directions merge into one edge.
            None takes each relation's `symmetric`.

    Returns:
        A graph whose nodes are (normalized name, type), with the attributes of `Node`. An edge's
        key is its `label`. It also has the `count` of its statements, their maximum `score` if
        any, `assertion`, `symmetric`, and the list of `sources` from `Edge.iter_sources`.
    """
    return KnowledgeGraph.from_documents(documents, symmetric_labels).to_networkx()
