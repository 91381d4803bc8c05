from msgspec.structs import replace

from ovo_jax import graph
from ovo_jax.documents import Provenance, Relation
from ovo_jax.graph.filtering import is_graph_statement
from tests import support

DOCUMENT = support.make_document(
    "[A a] [A b] [B c]", (1, 2, "R", 0.9), (0, 2, "R", 0.9), (2, 1, "S", 0.2)
)


def test_min_score_drops_entities_and_reindexes_relations():
    first_entity, *other_entities = DOCUMENT.entities
    document = replace(DOCUMENT, entities=(replace(first_entity, score=0.1), *other_entities))
    _, relations = support.get_facts(graph.filtered(document, min_score=0.5))
    assert relations == {(("b", "A"), "R", ("c", "B"))}


def test_argument_types_match_symmetric_labels_in_either_order():
    argument_types = [("R", "B", "*")]
    assert [r.label for r in graph.filtered(DOCUMENT, 0, argument_types).relations] == ["S"]
    assert graph.filtered(DOCUMENT, 0, argument_types, symmetric_labels=["R"]) == DOCUMENT


def test_negated_statement_makes_no_edge_unless_its_label_is_often_negated():
    relations = [Relation(0, 1, "R", assertion=mark) for mark in ("asserted", "hedged", "negated")]
    document = replace(DOCUMENT, relations=tuple(relations))
    assert graph.filtered(document) == document
    assert [is_graph_statement(document, r) for r in relations] == [True, True, False]
    for labels, expected in [(("R",), True), (("S",), False)]:
        document = replace(document, provenance=Provenance("run", "a", labels))
        assert is_graph_statement(document, relations[2]) == expected
