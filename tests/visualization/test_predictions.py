import html.parser

import pytest
from msgspec.structs import replace

import ovo_jax
from tests import support


class ParsedPage(html.parser.HTMLParser):
    """Collects a page's text, and the names of its tags and attributes."""

    def __init__(self, source):
        super().__init__()
        self.names, self.text, self.script_count = set(), "", 0
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *(name for name, _ in attributes)}
        self.script_count += tag == "script"

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("is_notebook", [False, True])
def test_markup_in_text_labels_and_ids_is_escaped(is_notebook, tmp_path):
    label = '"><img src=x onerror=alert(1)>'
    document = support.make_document("[A <script>] & [B y]", (0, 1, label), id=label)
    head, tail = document.entities
    document = replace(document, entities=(replace(head, label=label), tail))
    ovo_jax.export(path := tmp_path / "page.html", [document])
    page = ParsedPage(document._repr_html_() if is_notebook else path.read_text())
    assert "mark" in page.names and not {"img", "src", "onerror"} & page.names
    assert page.script_count == (0 if is_notebook else 3)
    assert "<script> & y" in page.text.replace("\n", "") and label in page.text


def test_page_shows_mentions_facts_across_sentences_and_assertions():
    document = support.make_document("[P Ada King] wrote. Time passed. [P She] left. [L Rome] won.")
    name, pronoun, city = document.entities
    person = replace(name, mentions=(ovo_jax.Mention(pronoun.start, pronoun.end),))
    relation = ovo_jax.Relation(0, 1, "in", assertion="negated")
    document = replace(document, entities=(person, city), relations=(relation,))
    text = " ".join(ParsedPage(document._repr_html_()).text.split())
    assert "Entities with several mentions 1 Ada King She" in text
    assert "Ada King 1 in negated → Rome across sentences 3 and 4" in text
