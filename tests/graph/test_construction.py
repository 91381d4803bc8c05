import pytest
from msgspec.structs import replace

from ovo_jax import Document, Entity, Mention, Relation, graph
from ovo_jax.documents import Provenance
from tests import support

DOCUMENTS = [
    support.make_document("Hi. [A CRFs] help [B tagging].", (0, 1, "helps", 0.9), id="one"),
    support.make_document("[A crfs] help [B Tagging]", (0, 1, "helps", 0.6), id="two"),
    support.make_document("[A CRFs] beat [A trees] [B CRFs]", (0, 1, "vs"), (1, 0, "vs")),
]


def test_nodes_merge_by_name_and_type_and_edges_keep_their_sources():
    actual = graph.build(DOCUMENTS, symmetric_labels=["vs"])
    assert len(actual) == 4 and actual.size() == 2
    assert actual.nodes["crfs", "A"] == {
        "id": graph.compute_node_id("CRF", "A"),
        "name": "CRFs",
        "type": "A",
        "mentions": 3,
        "spellings": ("CRFs", "crfs"),
    }
    edge = actual.edges[("crfs", "A"), ("tagging", "B"), "helps"]
    assert (edge["count"], edge["score"], len(edge["sources"])) == (2, 0.9, 2)
    assert edge["sources"][0] == {
        **{"document": "one", "start": 4, "end": 22, "sentence": "CRFs help tagging."},
        **{"statement": 0, "head": (4, 8), "tail": (14, 21), "assertion": "asserted", "score": 0.9},
    }


def test_directions_stay_separate_without_symmetric_labels():
    assert DOCUMENTS[2].to_networkx().size() == 2


def test_names_broken_at_line_ends_share_the_node_of_their_unbroken_spelling():
    names = [
        *["machine trans-\nlation", "machine translation", "machine trans\u00adlation"],
        *["nearest-\nneighbor", "nearest-neighbor", "nearest-neighbor"],
    ]
    documents = [Document(text=name, entities=(Entity(0, len(name), "Task"),)) for name in names]
    for ordered_documents in (documents, documents[::-1]):
        nodes = graph.build(ordered_documents).nodes.values()
        mention_counts = {node["name"]: node["mentions"] for node in nodes}
        assert mention_counts == {"machine translation": 3, "nearest-neighbor": 3}


@pytest.mark.parametrize(
    ("assertions", "negated_labels", "expected"),
    [
        (["negated"], (), []),
        (["negated"], ("helps",), [("negated", 1)]),
        (["hedged", "negated"], (), [("hedged", 1)]),
        (["hedged", "asserted"], (), [("asserted", 2)]),
    ],
)
def test_edge_has_the_assertion_and_model_of_its_statements(assertions, negated_labels, expected):
    relations = tuple(Relation(0, 1, "helps", assertion=assertion) for assertion in assertions)
    provenance = Provenance("run", "day1", negated_labels)
    actual = graph.build([replace(DOCUMENTS[0], relations=relations, provenance=provenance)])
    edges = [edge for *_, edge in actual.edges(data=True)]
    assert [(edge["assertion"], edge["count"]) for edge in edges] == expected
    assert all(source["model"] == "day1" for edge in edges for source in edge["sources"])


def test_statement_across_sentences_has_the_closest_mentions():
    document = support.make_document("[P Ada] wrote. Time passed. Then [P Ada] left. [L Rome] won.")
    first, second, city = document.entities
    person = replace(first, mentions=(Mention(second.start, second.end),))
    document = replace(document, entities=(person, city), relations=(Relation(0, 1, "in"),))
    [(_, statement)] = graph.iter_statements(document)
    assert [sentence.text for sentence in statement.sentences] == ["Then Ada left.", "Rome won."]
    assert (statement.head, statement.tail) == (second.spans[0], city.spans[0])


def test_symmetric_edge_swaps_the_offsets_with_its_nodes():
    [edge] = graph.KnowledgeGraph.from_documents(DOCUMENTS[2:], ["vs"]).edges
    heads = [DOCUMENTS[2].text[slice(*statement.head)] for statement in edge.statements]
    assert heads == [edge.head.name] * 2
