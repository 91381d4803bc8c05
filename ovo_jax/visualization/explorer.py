"""The scripts and the data of the interactive graph, which vis-network lays out and draws."""

import base64
import functools
import hashlib
import importlib.metadata
import importlib.resources
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ovo_jax.graph import Edge, KnowledgeGraph

# The pyvis package ships this build. Importing pyvis would import IPython.
_LIBRARY_PATH = "pyvis/lib/vis-9.1.2/vis-network.min.js"
_SCRIPT_NAMES = ("explorer_panel.js", "explorer.js")


def build_explorer_variables(graph: KnowledgeGraph) -> dict[str, Any]:
    """Returns the variables of templates/explorer.html for `graph`. The records are iterators."""
    scripts = _read_scripts()
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()) for script in scripts)
    return {
        "graph": graph,
        "scripts": scripts,
        "script_digests": [digest.decode() for digest in digests],
        "node_records": (
            {"name": n.name, "type": n.type, "mentions": n.mentions, "spellings": n.spellings}
            for n in graph.nodes
        ),
        "edge_records": _iter_edge_records(graph),
    }


@functools.cache
def _read_scripts() -> tuple[str, str]:
    library = Path(str(importlib.metadata.distribution("pyvis").locate_file(_LIBRARY_PATH)))
    templates = importlib.resources.files(__package__) / "templates"
    sources = ((templates / name).read_text("utf-8") for name in _SCRIPT_NAMES)
    return library.read_text("utf-8").partition("//# sourceMappingURL")[0], "".join(sources)


def _iter_edge_records(graph: KnowledgeGraph) -> Iterator[dict[str, Any]]:
    node_indices = {node.id: index for index, node in enumerate(graph.nodes)}
    for edge in graph.edges:
        yield {
            "head": node_indices[edge.head.id],
            "tail": node_indices[edge.tail.id],
            "label": edge.label,
            "symmetric": edge.symmetric,
            "assertion": edge.assertion,
            "score": edge.score,
            "statements": _list_statement_records(edge),
        }


def _list_statement_records(edge: Edge) -> list[dict[str, Any]]:
    return [
        {
            "documentIndex": statement.origin.index,
            "documentId": statement.origin.document,
            "model": statement.origin.model,
            "score": statement.score,
            "assertion": statement.assertion,
            "mentions": (statement.head, statement.tail),
            "sentences": [(sentence.start, sentence.text) for sentence in statement.sentences],
        }
        for statement in edge.statements
    ]
