"""The knowledge graph: filtering predictions, merging nodes and building edges."""

from ovo_jax.graph.aliases import Alias, Aliases, read_aliases
from ovo_jax.graph.construction import Edge, KnowledgeGraph, build
from ovo_jax.graph.filtering import ANY_TYPE, filtered
from ovo_jax.graph.nodes import Node, compute_node_id
from ovo_jax.graph.statements import Statement, iter_statements

__all__ = [
    "ANY_TYPE",
    "Alias",
    "Aliases",
    "Edge",
    "KnowledgeGraph",
    "Node",
    "Statement",
    "build",
    "compute_node_id",
    "filtered",
    "iter_statements",
    "read_aliases",
]
