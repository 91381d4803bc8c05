"""The GraphML exporter. It streams, whereas NetworkX's writer holds the whole XML tree."""

import json
import re
from collections.abc import Iterator
from xml.sax import saxutils

from ovo_jax.exporters.content import ExportContent

_INVALID_XML_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# (id, element, name, type). Gephi takes its labels and weights from keys with those names.
_KEYS = [
    ("mentions", "node", "mentions", "long"),
    ("node_label", "node", "label", "string"),
    ("name", "node", "name", "string"),
    ("type", "node", "type", "string"),
    ("spellings", "node", "spellings", "string"),
    ("label", "edge", "label", "string"),
    ("weight", "edge", "weight", "double"),
    ("count", "edge", "count", "long"),
    ("score", "edge", "score", "double"),
    ("assertion", "edge", "assertion", "string"),
    ("symmetric", "edge", "symmetric", "boolean"),
    ("sources", "edge", "sources", "string"),
]


def serialize_graph(content: ExportContent) -> Iterator[str]:
    """Yields the graph of `content` as lines of GraphML. What XML forbids becomes U+FFFD."""
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n'
    for key, element, name, data_type in _KEYS:
        yield f'<key id="{key}" for="{element}" attr.name="{name}" attr.type="{data_type}"/>\n'
    yield '<graph edgedefault="directed">\n'
    for node in content.graph.nodes:
        data = _format_data(
            node_label=node.name,
            name=node.name,
            type=node.type,
            mentions=node.mentions,
            spellings=node.spellings,
        )
        yield f'<node id="{node.id}">{data}</node>\n'
    for edge in content.graph.edges:
        data = _format_data(
            label=edge.label,
            weight=len(edge.statements),
            count=len(edge.statements),
            score=edge.score,
            assertion=edge.assertion,
            symmetric=edge.symmetric,
            sources=list(edge.iter_sources()),
        )
        endpoints = f'source="{edge.head.id}" target="{edge.tail.id}"'
        yield f'<edge id="{edge.id}" {endpoints}>{data}</edge>\n'
    yield "</graph>\n</graphml>\n"


def _format_data(**values: object) -> str:
    """Returns a <data> element for each value but None. A value that is no string is JSON."""
    elements = []
    for key, value in values.items():
        if value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            elements.append(f'<data key="{key}">{saxutils.escape(text)}</data>')
    return _INVALID_XML_CHARACTER.sub("\ufffd", "".join(elements))
