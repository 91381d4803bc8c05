"""The brat, Label Studio and doccano adapters."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import ovo_jax
from ovo_jax import Document, Entity, InputError, Relation, corpora, formats

TEXT = "🙂 Ann\nLee runs\n东京大学 with left and right hands."
ANNOTATIONS = """\
T1\tPerson 2 5;6 9\tAnn Lee
T2\tOrg 15 19\t东京大学
T3\tCity 15 17\t东京
T4\tPart 25 29;40 45\tleft hands
R1\tRuns Arg2:T2 Arg1:T1\t
*\tEquiv T2 T3
A1\tNegated T1
#1\tAnnotatorNotes T1\ta note
"""
NAMES = ["Ann Lee", "东京大学", "东京", "left hands"]


def get_entity_names(document):
    return [" ".join(document.get_entity_text(entity).split()) for entity in document.entities]


def read_brat(directory, text=TEXT, annotations=ANNOTATIONS):
    (directory / "a.txt").write_text(text, newline="")
    (directory / "a.ann").write_text(annotations, newline="")
    (document,) = ovo_jax.read(directory)
    return document


def test_brat_preserves_nested_and_discontinuous_entities(tmp_path, caplog):
    (tmp_path / "._a.ann").write_bytes(b"\0\5\x16")
    config = "[relations]\nEquiv Arg1:A, Arg2:A, <REL-TYPE>:symmetric"
    (tmp_path / "annotation.conf").write_text(config)
    document = read_brat(tmp_path)
    assert get_entity_names(document) == NAMES
    assert [len(entity.fragments) for entity in document.entities] == [0, 0, 0, 2]
    assert document.relations == (Relation(0, 1, "Runs"), Relation(1, 2, "Equiv"))
    assert "1 attributes" in caplog.text
    assert ovo_jax.read(tmp_path / "a.ann") == [document]
    assert corpora.resolve_corpus(tmp_path).symmetric_labels == ("Equiv",)
    continuous_entities = tuple(replace(entity, fragments=()) for entity in document.entities)
    scores = ovo_jax.score([document], [replace(document, entities=continuous_entities)])
    assert scores["ent"].recall == 3 / 4


@pytest.mark.parametrize(
    ("text", "annotations", "expected"),
    [
        (*("\ufeff" + s.replace("\n", "\r\n") for s in (TEXT, ANNOTATIONS + "\n")), NAMES),
        (TEXT, ANNOTATIONS.replace("\t", "  "), NAMES),
        (TEXT, ANNOTATIONS.replace("15 19", "14 19 "), NAMES),
        (TEXT, "T1\tOrg 18 22\t东京大学", NAMES[1:2]),
    ],
    ids=["BOM and CRLF", "spaces", "leading line break", "offsets in UTF-16 with CRLF"],
)
def test_brat_reads_resaved_files(text, annotations, expected, tmp_path):
    assert get_entity_names(read_brat(tmp_path, text, annotations)) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("15 19", "10 14", "a.ann:2: T2 quotes '东京大学', but .* has 'runs'"),
        ("15 19", "150 190", "a.ann:2: T2 quotes"),
        ("Arg1:T1", "Arg1:T9", "a.ann:5: there is no entity T9"),
        ("T3\t", "T2\t", "a.ann:3: T2 is defined twice"),
        ("City 15 17", "City", "a.ann:3: cannot read"),
    ],
)
def test_invalid_brat_is_reported_with_its_line_number(old, new, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_brat(tmp_path, annotations=ANNOTATIONS.replace(old, new))


def make_task(*annotations):
    return {"id": 7, "data": {"review": "🙂 Ann met Bo", "source": "x"}, "annotations": annotations}


def make_region(id, start, end, text, *labels):
    value = {"start": start, "end": end, "text": text, "labels": labels}
    return {"id": id, "type": "labels", "to_name": "review", "from_name": "label", "value": value}


@pytest.mark.parametrize("shift", [0, 1], ids=["code points", "UTF-16"])
def test_label_studio_reads_the_latest_annotation(shift):
    relations = [{"direction": "left", "labels": ["met"]}, {"direction": "bi"}]
    result = [
        *({"type": "relation", "from_id": "a", "to_id": "b"} | fields for fields in relations),
        {"type": "choices", "value": {"choices": ["good"]}},
        make_region("a", 2 + shift, 5 + shift, "Ann", "Person", "Name"),
        make_region("b", 10 + shift, 12 + shift, "Bo", "Person"),
    ]
    latest, older = {"result": result, "updated_at": "2021"}, {"result": [], "updated_at": "2020"}
    canceled = {"result": [], "was_cancelled": True}
    tasks = [make_task(latest, older, canceled), make_task(canceled)]
    (document,) = formats.parse_documents(json.dumps(tasks, indent=2), "export")
    assert (document.id, get_entity_names(document)) == ("7", ["Ann", "Ann", "Bo"])
    expected = Relation(2, 0, "met"), Relation(0, 2, "RELATED"), Relation(2, 0, "RELATED")
    assert document.relations == expected


def test_label_studio_rejects_offsets_that_do_not_match_the_quote():
    task = make_task({"result": [make_region("a", 6, 9, "Ann", "P")]})
    with pytest.raises(InputError, match="export:1: .*quotes 'Ann'.* has 'met'"):
        formats.parse_documents(json.dumps(task), "export")


def test_label_studio_skips_unannotated_tasks_only_in_labeled_data(caplog):
    text = json.dumps([make_task(), make_task({"result": []})])
    assert [d.entities for d in formats.parse_documents(text, "export")] == [()]
    assert "1 tasks have no annotation" in caplog.text
    assert [d.entities for d in formats.stream_documents([text], "export")] == [None, ()]
    assert len(formats.parse_documents(json.dumps([make_task()] * 2), "export")) == 2


@pytest.mark.parametrize("start", [8, 6, 4], ids=["UTF-16", "code points", "graphemes"])
def test_doccano_is_detected_for_each_record_in_any_offset_unit(start):
    text = "👩‍🚒 a fireman drives"
    entity = {"id": 5, "label": "Job", "start_offset": start, "end_offset": start + 7}
    relation = {"from_id": 5, "to_id": 5, "type": "is"}
    records = [
        {"id": 1, "text": "Nothing.", "entities": [], "relations": [], "Comments": []},
        {"text": text, "entities": [entity], "relations": [relation]},
        {"text": text, "label": [[start, start + 7, "Job"]]},
        {"text": "Nothing.", "label": []},
    ]
    documents = formats.parse_documents("\n".join(map(json.dumps, records)), "export")
    assert list(map(get_entity_names, documents)) == [[], ["fireman"], ["fireman"], []]
    assert [d.relations for d in documents] == [(), (Relation(0, 0, "is"),), None, None]
    assert [d.id for d in documents] == ["1", "2", "3", "4"]


@st.composite
def draw_document(draw, alphabet):
    text = draw(st.text(alphabet, min_size=1, max_size=12))
    spans = [(start, end) for end in range(len(text) + 1) for start in range(end)]
    entities = [Entity(*span, "Ä") for span in draw(st.lists(st.sampled_from(spans), max_size=4))]
    index = st.integers(0, max(len(entities) - 1, 0))
    pairs = draw(st.lists(st.tuples(index, index), max_size=len(entities)))
    relations = tuple(Relation(head, tail, "R") for head, tail in pairs)
    return Document(id="d", text=text, entities=tuple(entities), relations=relations)


@given(draw_document('aé🙂木 \n\r\t<"\\'))
def test_label_studio_round_trips(document):
    text = "".join(formats.serialize_documents([document], "label_studio"))
    # Label Studio stores the labels of one pair together, in the order of the pairs.
    pairs = [(relation.head, relation.tail) for relation in document.relations]
    relations = tuple(sorted(document.relations, key=lambda r: pairs.index((r.head, r.tail))))
    expected = Document(id="d", text=document.text, entities=document.entities, relations=relations)
    assert formats.parse_documents(text, "file") == [expected]


@given(draw_document('aé木 \n\r\t<"\\'))
def test_doccano_round_trips(document):
    text = "".join(formats.serialize_documents([document], "doccano"))
    assert formats.parse_documents(text, "file") == [document]


@given(draw_document("aé🙂木 \t<;1\ufeff"))
def test_brat_round_trips(tmp_path_factory, document):
    directory = tmp_path_factory.mktemp("brat")
    ovo_jax.write(directory, [document], "brat")
    assert ovo_jax.read(directory) == [document]
