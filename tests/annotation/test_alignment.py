import collections

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ovo_jax import Document
from ovo_jax.annotation.alignment import align_answer, find_occurrences
from ovo_jax.annotation.answers import Answer, parse_answer
from ovo_jax.annotation.passages import Passage, split_passages
from ovo_jax.formats.schema_file import AnnotationSchema, RelationType

SCHEMA = AnnotationSchema(
    {"Method": "", "Task": ""},
    {
        "USED-FOR": RelationType(head=("Method",), tail=("Task",)),
        "WITH": RelationType(head=("Method",), tail=("Task",), symmetric=True),
    },
)


def align_labels(text, entities, relations=()):
    (passage,) = split_passages(Document(text=text), 1000)
    answer = Answer(
        [dict(zip(("text", "label"), entity, strict=False)) for entity in entities],
        [dict(zip(("sentence", "head", "label", "tail"), r, strict=True)) for r in relations],
    )
    dropped_counts = collections.Counter()
    return *align_answer(answer, passage, SCHEMA, dropped_counts), dropped_counts


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("The art of parts is art.", "art", [(4, 7), (20, 23)]),
        ("Tell us about the US.", "US", [(18, 20)]),
        ("Parsing helps parsing at Parsing Inc.", "parsing", [(0, 7), (14, 21)]),
        ("We use BERT.", "Bert", [(7, 11)]),
        ("😀 neural\r\n  nets", "neural nets", [(2, 16)]),
        ("Crohn\u2019s IL\u20112", "Crohn's IL-2", [(0, 12)]),
        ("a cafe\u0301 here", "café", [(2, 7)]),
        ("我在北京工作", "北京", [(2, 4)]),
        ("C++ (v2) and Cxx", "C++ (v2)", [(0, 8)]),
        ("Some text.", " ", []),
    ],
)
def test_finds_whole_word_occurrences(text, name, expected):
    assert find_occurrences(name, Passage(text, ((0, len(text)),))) == expected


def test_name_inside_a_longer_name_counts_only_without_another_occurrence():
    names = [("speech tagging", "Task"), ("tagging", "Task"), ("speech", "Task")]
    entities, _, _ = align_labels("We do speech tagging, and tagging.", names)
    assert [(entity.start, entity.end) for entity in entities] == [(6, 12), (6, 20), (26, 33)]


@pytest.mark.parametrize(("sentence", "expected_starts"), [(1, (0, 29)), (2, (38, 43))])
def test_relation_joins_the_occurrences_in_its_sentence(sentence, expected_starts):
    entities, (relation,), _ = align_labels(
        "CRFs are very often used for tagging. CRFs tagging is slow.",
        [("CRFs", "method"), ("tagging", "Task")],
        [(sentence, "crfs", "used-for", "tagging")],
    )
    assert (entities[relation.head].start, entities[relation.tail].start) == expected_starts
    assert relation.label == "USED-FOR"


def test_invalid_items_are_dropped_and_counted():
    names = [("CRFs", "Method"), ("tagging", "Task"), ("HMMs", "Method"), ("help", "Verb")]
    entities, relations, dropped_counts = align_labels(
        "CRFs help tagging and search.",
        [*names, ("search", "Method"), ("search", "Task"), ("and",)],
        [
            (1, "tagging", "USED-FOR", "CRFs"),
            (1, "HMMs", "USED-FOR", "tagging"),
            (1, "CRFs", "HELPS", "tagging"),
            (1, "tagging", "WITH", "CRFs"),
            (1, "CRFs", "WITH", "tagging"),
        ],
    )
    assert [entity.text for entity in entities] == ["CRFs", "tagging"]
    assert [(relation.label, relation.symmetric) for relation in relations] == [("WITH", True)]
    assert len(dropped_counts) == 7 and set(dropped_counts.values()) == {1}


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ('<think>{"entities": [2]}</think>\n```json\n{"entities": [1]}\n```', Answer([1])),
        ('{"entities": ["</think>"]}', Answer(["</think>"])),
        ('{"entities": [', None),
        ('{"error": "no"}', None),
        ("I cannot.", None),
    ],
)
def test_parses_the_answer_inside_a_response(response, expected):
    assert parse_answer(response) == expected


@given(st.text("ab É.\n\r-(😀", max_size=60), st.integers(1, 30))
def test_passages_cover_all_visible_text(text, max_characters):
    passages = split_passages(Document(text=text), max_characters)
    covered_text = "".join(text[slice(*passage.span)] for passage in passages)
    assert "".join(covered_text.split()) == "".join(text.split())


@given(st.text("ab A.(\\", min_size=1, max_size=30), st.lists(st.text("ab A.(\\", max_size=3)))
def test_any_names_give_a_valid_document(text, names):
    entities, _, _ = align_labels(text := f"a {text}", [(name, "Task") for name in names])
    Document(text=text, entities=tuple(entities)).validate()
    quotes = {tuple(name.lower().split()) for name in names}
    assert all(tuple(entity.text.lower().split()) in quotes for entity in entities)
