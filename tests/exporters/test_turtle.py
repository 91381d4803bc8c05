"""Loads the Turtle output into the Oxigraph database, and queries it with SPARQL."""

import hypothesis
import pyoxigraph
from hypothesis import strategies
from msgspec.structs import replace

from ovo_jax import Relation, exporters
from ovo_jax.documents import Provenance
from ovo_jax.exporters import turtle
from tests import support

PREFIXES = """
    PREFIX ovo: <urn:ovo:>
    PREFIX rdf: <http://www.w3.org/1999/02/22-rdf-syntax-ns#>
    PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#>
"""


def query_documents(query, *documents):
    """Exports each document on its own, and loads all the outputs into one database."""
    store = pyoxigraph.Store()
    for document in documents:
        chunks = turtle.serialize_graph(exporters.ExportContent(lambda d=document: [d]))
        store.load("".join(chunks), pyoxigraph.RdfFormat.TURTLE)
    return [tuple(term.value for term in row) for row in store.query(PREFIXES + query)]


def test_path_joins_the_nodes_of_separate_exports():
    first = support.make_document("[A -80 C] cools [B cell lines].", (0, 1, "used for"))
    second = support.make_document("A [B cell-line] makes [A =x].", (0, 1, "used for"))
    query = """SELECT ?first ?last WHERE {
        ?a <urn:ovo:relation:used%20for>/<urn:ovo:relation:used%20for> ?b .
        ?a a <urn:ovo:type:A> ; rdfs:label ?first . ?b rdfs:label ?last }"""
    assert query_documents(query, first, second) == [("-80 C", "=x")]


def test_hedged_statement_has_its_own_predicate_and_its_provenance():
    document = replace(
        support.make_document("[A CRFs] may help [B tagging].", id="a"),
        relations=(Relation(0, 1, "helps", 0.75, assertion="hedged"),),
        provenance=Provenance("run", "day1"),
    )
    query = """SELECT ?predicate ?document ?model ?start WHERE {
        ?head ?predicate ?tail .
        [] rdf:subject ?head ; rdf:object ?tail ; ovo:score ?score ;
            ovo:document ?document ; ovo:model ?model ; ovo:tailStart ?start .
        FILTER (?score > 0.7) }"""
    assert query_documents(query, document) == [("urn:ovo:hedged:helps", "a", "day1", "14")]


@hypothesis.settings(max_examples=30, derandomize=True, deadline=None)
@hypothesis.given(strategies.text('a\\"\n\r\t<>{} .#\x01é😀', min_size=1))
@hypothesis.example('a\n\\"')
def test_any_text_is_unchanged(text):
    document = support.make_document("[A x] and [B y]", (0, 1, text), id=text)
    assert query_documents("SELECT ?id WHERE { [] ovo:document ?id }", document) == [(text,)]
