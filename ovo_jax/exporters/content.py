"""The input of every exporter."""

import functools
import logging
from collections.abc import Callable, Collection, Iterable

from ovo_jax.documents import Document
from ovo_jax.graph import Aliases, KnowledgeGraph

logger = logging.getLogger(__name__)


class ExportContent:
    """Documents and their graph, which is built on first use and shared by all outputs."""

    def __init__(
        self,
        get_documents: Callable[[], Iterable[Document]],
        symmetric_labels: Collection[str] | None = None,
        aliases: Aliases | None = None,
    ) -> None:
        """Stores the arguments of `KnowledgeGraph.from_documents`.

        Args:
            get_documents: Returns the documents. Only the page calls it more than once.
            symmetric_labels: The relation labels whose two directions merge into one edge.
                None takes each relation's `symmetric`.
            aliases: The result of `graph.read_aliases`.
        """
        self.get_documents = get_documents
        self._symmetric_labels, self._aliases = symmetric_labels, aliases

    @functools.cached_property
    def graph(self) -> KnowledgeGraph:
        """The graph of the documents."""
        graph = KnowledgeGraph.from_documents(
            self.get_documents(), self._symmetric_labels, self._aliases
        )
        logger.info("The graph has %d nodes and %d edges.", len(graph.nodes), len(graph.edges))
        if graph.negated_count:
            logger.info("%d negated statements make no edge.", graph.negated_count)
        return graph
