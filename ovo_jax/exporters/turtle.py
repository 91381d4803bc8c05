"""The Turtle exporter. rdflib encodes each term, and no rdflib.Graph holds the triples."""

import functools
import json
import urllib.parse
from collections.abc import Iterable, Iterator, Mapping

import rdflib

from ovo_jax.exporters.content import ExportContent
from ovo_jax.formats.export_signatures import TURTLE_START
from ovo_jax.graph import Edge, Statement

# A plain triple would claim a hedged or negated fact, so those have predicates of their own.
_NAMESPACE_BY_ASSERTION = {"asserted": "relation", "hedged": "hedged", "negated": "negated"}
_PREFIXES = {
    "node": rdflib.Namespace("urn:ovo:node:"),
    "rdf": rdflib.RDF,
    "rdfs": rdflib.RDFS,
    "skos": rdflib.SKOS,
}


def serialize_graph(content: ExportContent) -> Iterator[str]:
    """Yields the nodes of `content`, a triple for each edge, and each statement reified."""
    yield TURTLE_START
    for prefix, namespace in _PREFIXES.items():
        yield f"@prefix {prefix}: <{namespace}> .\n"
    for node in content.graph.nodes:
        other_spellings = (spelling for spelling in node.spellings if spelling != node.name)
        properties = [
            f"a {_format_iri('type', node.type)}",
            *_format_properties({"rdfs:label": node.name, "ovo:mentions": node.mentions}),
            *(f"skos:altLabel {_format_literal(spelling)}" for spelling in other_spellings),
        ]
        yield _format_resource(f"node:{node.id}", properties)
    for edge in content.graph.edges:
        predicate = _format_predicate(edge.label, edge.assertion)
        yield _format_resource(f"node:{edge.head.id}", [f"{predicate} node:{edge.tail.id}"])
        for statement in edge.statements:
            yield _format_resource("[]", _iter_statement_properties(edge, statement))


def _iter_statement_properties(edge: Edge, statement: Statement) -> Iterator[str]:
    origin = statement.origin
    yield "a rdf:Statement"
    yield f"rdf:subject node:{edge.head.id}"
    yield f"rdf:predicate {_format_predicate(edge.label, statement.assertion)}"
    yield f"rdf:object node:{edge.tail.id}"
    values = {
        "ovo:symmetric": edge.symmetric or None,
        "ovo:assertion": statement.assertion,
        "ovo:document": origin.document,
        "ovo:model": origin.model,
        "ovo:score": statement.score,
        **dict(zip(("ovo:headStart", "ovo:headEnd"), statement.head, strict=True)),
        **dict(zip(("ovo:tailStart", "ovo:tailEnd"), statement.tail, strict=True)),
        "ovo:metadata": json.dumps(origin.metadata, ensure_ascii=False)
        if origin.metadata
        else None,
    }
    yield from _format_properties(values)
    for sentence in statement.sentences:
        values = {"ovo:start": sentence.start, "ovo:end": sentence.end, "ovo:text": sentence.text}
        yield f"ovo:sentence [ {' ; '.join(_format_properties(values))} ]"


def _format_resource(subject: str, properties: Iterable[str]) -> str:
    return f"\n{subject} " + " ;\n    ".join(properties) + " .\n"


def _format_properties(values: Mapping[str, object]) -> list[str]:
    return [f"{name} {_format_literal(v)}" for name, v in values.items() if v is not None]


def _format_predicate(label: str, assertion: str) -> str:
    return _format_iri(_NAMESPACE_BY_ASSERTION[assertion], label)


@functools.lru_cache(maxsize=1024)
def _format_iri(namespace: str, label: str) -> str:
    return rdflib.URIRef(f"urn:ovo:{namespace}:{urllib.parse.quote(label, safe='')}").n3()


def _format_literal(value: object) -> str:
    if not isinstance(value, str):
        return json.dumps(value)  # Turtle has JSON's syntax for numbers and booleans.
    # rdflib's multiline form is invalid if the text ends with a backslash and a quote.
    return '"' + "\\n".join(rdflib.Literal(line).n3()[1:-1] for line in value.split("\n")) + '"'
