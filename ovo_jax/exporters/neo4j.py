"""CSV exporters with the headers of `neo4j-admin database import`. No value is changed or cut."""

import json
import re
from collections.abc import Iterator

from ovo_jax.exporters.content import ExportContent
from ovo_jax.exporters.tables import format_row
from ovo_jax.formats.export_signatures import NEO4J_EDGE_COLUMNS, NEO4J_NODE_COLUMNS

_ESCAPED_QUOTE_OR_BACKSLASH = re.compile(r'\\(["\\])')


def serialize_nodes(content: ExportContent) -> Iterator[str]:
    """Yields a row for each node of the graph of `content`, labeled Entity and with its type."""
    yield format_row(NEO4J_NODE_COLUMNS)
    for node in content.graph.nodes:
        labels = f"Entity;{node.type}" if node.type else "Entity"
        spellings = _encode_json(node.spellings)
        yield format_row((node.id, node.name, node.type, node.mentions, spellings, labels))


def serialize_edges(content: ExportContent) -> Iterator[str]:
    """Yields a row for each edge of the graph of `content`."""
    yield format_row(NEO4J_EDGE_COLUMNS)
    for edge in content.graph.edges:
        endpoints = edge.head.id, edge.tail.id
        values = len(edge.statements), edge.score, edge.assertion, _encode_json(edge.symmetric)
        sources = _encode_json(list(edge.iter_sources()))
        yield format_row((*endpoints, edge.label, edge.id, *values, sources))


def _encode_json(value: object) -> str:
    """By default, LOAD CSV takes a backslash before a quote or a backslash as its own escape."""
    text = json.dumps(value, ensure_ascii=False)
    return _ESCAPED_QUOTE_OR_BACKSLASH.sub(lambda match: f"\\u{ord(match[1]):04x}", text)
