import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from experiments.assertion.sentences import classify_sentence, parse_sentence, read_examples
from ovo_jax import corpora
from ovo_jax.documents import Document, Entity, Mention, Provenance, Relation
from ovo_jax.documents.assertion import find_negated_labels, mark_assertions
from ovo_jax.documents.segmentation import segment_document

EXAMPLES = read_examples(Path(__file__).with_name("assertion_cases.tsv"))


def get_marks(document):
    return [relation.assertion for relation in mark_assertions(document).relations]


def make_coreferent_document(text, evidence=()):
    """Every "Zyrox" is a mention of the head, and every "fever" one of the tail."""
    entities = []
    for name in ("Zyrox", "fever"):
        mentions = tuple(Mention(*match.span()) for match in re.finditer(name, text))
        entities.append(Entity(mentions[0].start, mentions[0].end, "X", mentions=mentions))
    relation = Relation(0, 1, "CAUSES", evidence=evidence)
    return Document(text=text, entities=tuple(entities), relations=(relation,))


@pytest.mark.parametrize(("expected", "markup"), EXAMPLES)
def test_sentence_gets_its_mark_in_either_direction_and_with_line_wraps(expected, markup):
    assert classify_sentence(markup) == expected
    document = parse_sentence(markup.replace(" ", "\n"))
    (relation,) = document.relations
    reversed_relation = replace(relation, head=relation.tail, tail=relation.head)
    sentences = ((0, len(document.text)),)
    document = replace(document, relations=(reversed_relation,), sentences=sentences)
    assert get_marks(document) == [expected]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Zyrox is new. Adults have fever. Zyrox does not cause fever.", "negated"),
        ("Zyrox does not cause fever in adults. Zyrox causes fever in infants.", "asserted"),
        ("We asked whether Zyrox causes fever. Zyrox did not cause fever.", "negated"),
        ("Zyrox may cause fever. Zyrox is not cheap.", "hedged"),
        ("Zyrox is a new drug. It does not cause fever.", "negated"),
        ("Zyrox is a new drug. It may cause fever.", "hedged"),
        ("Zyrox is not a new drug. It causes fever.", "asserted"),
        ("Zyrox is a new drug. Water does not cause fever.", "asserted"),
        ("Zyrox is a new drug. Water is old. It does not cause fever.", "asserted"),
    ],
)
def test_several_mentions_and_sentences(text, expected):
    assert get_marks(make_coreferent_document(text)) == [expected]


def test_evidence_selects_the_sentences():
    text = "Zyrox and fever were studied. Zyrox does not cause fever."
    documents = [make_coreferent_document(text, evidence) for evidence in [(), (0,), (1,)]]
    assert list(map(get_marks, documents)) == [["asserted"], ["asserted"], ["negated"]]
    # The words before the first listed sentence are sentence 0.
    assert get_marks(replace(documents[2], sentences=((30, len(text)),))) == ["negated"]


def test_existing_mark_is_kept():
    document = parse_sentence("[CRFs] are used for [tagging].")
    relations = (replace(document.relations[0], assertion="hedged"),)
    assert get_marks(replace(document, relations=relations)) == ["hedged"]


def test_scope_length_is_bounded_in_a_long_sentence():
    padding = "the very " * 50
    assert classify_sentence(f"{padding}[CRFs] are not used for [tagging]") == "negated"
    assert classify_sentence(f"[CRFs] are not {padding}useful for [tagging]") == "asserted"


def test_label_is_often_negated_only_with_enough_examples():
    def make_documents(label, negated_count, asserted_count, assertion="asserted"):
        texts = ["[A] does not bind [B]."] * negated_count + ["[A] binds [B]."] * asserted_count
        relations = (Relation(0, 1, label, assertion=assertion),)
        return [replace(parse_sentence(text), relations=relations) for text in texts]

    documents = make_documents("THIRD", 3, 6) + make_documents("RARE", 3, 7)
    documents += make_documents("FEW", 2, 0)
    assert find_negated_labels(documents) == ("THIRD",)
    marked_documents = make_documents("BINDS", 5, 0, "negated")
    assert find_negated_labels(marked_documents) == ()
    provenance = Provenance("language_model", "a")
    model_labeled = [replace(document, provenance=provenance) for document in marked_documents]
    assert find_negated_labels(model_labeled) == ("BINDS",)


def test_rules_reproduce_the_marks_of_the_demo_corpus():
    documents = [
        document
        for document in corpora.resolve_corpus("demo").read("train")
        if any(relation.assertion == "negated" for relation in document.relations)
    ]
    assert len(documents) == 6
    for document in documents:
        relations = tuple(replace(r, assertion="asserted") for r in document.relations)
        assert mark_assertions(replace(document, relations=relations)) == document


@pytest.mark.parametrize("name", ["scierc", "conll04"])
def test_under_three_percent_of_gold_facts_are_negated(name, shared_directory):
    documents = corpora.resolve_corpus(name, sources=shared_directory / "data").read("test")
    marks = [mark for document in documents for mark in get_marks(document)]
    assert marks.count("negated") < 0.03 * len(marks)


WORDS = ["not", "no", "may", "without", "is", "the", "that", "found", "(", ")", ",", ".", "?", "\n"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sampled_from([*WORDS, "Ab", "é", "東"]), min_size=1).map(" ".join), st.data())
def test_only_marks_change_for_any_spans(text, data):
    offsets = st.lists(st.integers(0, len(text)), min_size=2, max_size=2, unique=True).map(sorted)
    entities = tuple(
        Entity(*spans[0], "X", mentions=tuple(Mention(*span) for span in spans))
        for spans in (data.draw(st.lists(offsets, min_size=1, max_size=3)) for _ in range(2))
    )
    relations = (Relation(0, 1, "R"), Relation(1, 0, "R"), Relation(0, 0, "R"))
    document = Document(text=text, entities=entities, relations=relations)
    marked = mark_assertions(document)
    assert tuple(replace(r, assertion="asserted") for r in marked.relations) == relations
    assert replace(marked, relations=relations) == document
    assert mark_assertions(marked) == marked
    assert get_marks(segment_document(document)) == get_marks(document)
