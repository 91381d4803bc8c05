import pytest
import spacy
from spacy.tokens import Doc, Span

from ovo_jax import Document, Entity, InputError, Mention, Relation
from ovo_jax.serving import spacy_annotations


def annotate_words(words, entities, relations=()):
    doc = Doc(spacy.Vocab(), words)
    prediction = Document(text=doc.text, entities=tuple(entities), relations=tuple(relations))
    spacy_annotations.store_prediction(doc, prediction, "ovo")
    return doc


def test_ents_keep_existing_spans_then_the_longest_then_the_likeliest():
    entities = [
        *(Entity(0, 1, "Nested", score=0.9), Entity(0, 3, "Long", score=0.6)),
        *(Entity(4, 5, "Unlikely", score=0.6), Entity(4, 5, "Likely", score=0.7)),
        Entity(6, 9, "Overlapping", score=0.9),
    ]
    doc = annotate_words(list("abcde"), entities)
    doc.ents = [Span(doc, 4, 5, "Existing")]
    spacy_annotations.add_named_entities(doc, "ovo")
    assert [span.label_ for span in doc.ents] == ["Long", "Likely", "Existing"]
    assert doc.spans["ovo"].attrs["scores"] == [0.9, 0.6, 0.6, 0.7, 0.9]


def test_span_inside_a_token_is_expanded_and_the_document_keeps_its_offsets():
    doc = annotate_words(["antiCRF", "tagging"], [entity := Entity(4, 7, "Method")])
    assert [span.text for span in doc.spans["ovo"]] == ["antiCRF"]
    assert spacy_annotations.get_document(doc).entities == (entity,)


def test_every_mention_is_a_span_and_relations_survive_retokenization():
    entities = [Entity(0, 3, "A", mentions=(Mention(0, 3), Mention(6, 7))), Entity(4, 5, "B")]
    doc = annotate_words(list("abcd"), entities, [Relation(0, 1, "R", assertion="hedged")])
    assert [span.text for span in doc.spans["ovo"]] == ["a b", "d", "c"]
    with doc.retokenize() as retokenizer:
        retokenizer.merge(doc[:2])
    (relation,) = spacy_annotations.get_relations(doc)
    assert (relation.head.text, relation.tail.text, relation.assertion) == ("a b", "c", "hedged")


def test_unprocessed_doc_has_unknown_relations():
    doc = Doc(spacy.Vocab(), ["a"])
    assert spacy_annotations.get_relations(doc) is None
    with pytest.raises(InputError, match="was not set"):
        spacy_annotations.get_document(doc)
