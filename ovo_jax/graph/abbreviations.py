"""Finds the abbreviations that a text defines.

The algorithm is from Schwartz and Hearst (2003), "A simple algorithm for identifying abbreviation
definitions in biomedical text". It also rejects a pair whose numbers or signs disagree.
"""

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from ovo_jax.graph.names import clean_name, find_numbers_and_signs

_MAX_SHORT_FORM_LENGTH, _MAX_SHORT_FORM_WORDS = 10, 2
_MAX_LONG_FORM_LENGTH = 200
# The content ends at a comma or a semicolon, as in "(CRFs; Lafferty et al., 2001)".
_PARENTHESIS = re.compile(r"\((?P<content>[^()]{2,200}?)(?:[,;]\s[^()]{0,200})?\)")
_CLAUSE_BOUNDARY = re.compile(r"[.!?;:,]\s|\n\s*\n")
_WORD = re.compile(r"\S+")


class Definition(NamedTuple):
    """An abbreviation and its expansion, both as `clean_name` returns them."""

    short_form: str
    long_form: str


def iter_definitions(text: str, mention_starts: Container[int] = ()) -> Iterator[Definition]:
    """Finds each "long form (short form)" and "short form (long form)", in linear time.

    Args:
        text: A document's text.
        mention_starts: Offsets at which a long form may start although no space precedes them,
            as in "anti-tumor necrosis factor (TNF)".

    Yields:
        The definitions, in text order.
    """
    for match in _PARENTHESIS.finditer(text):
        context_start = max(match.start() - _MAX_LONG_FORM_LENGTH, 0)
        clause = _CLAUSE_BOUNDARY.split(text[context_start : match.start()])[-1]
        if not clause.strip():
            continue
        content = clean_name(match["content"])
        clause_span = match.start() - len(clause), match.start()
        if long_form := _find_long_form(content, text, clause_span, mention_starts):
            yield Definition(content, long_form)
            continue
        last_word = clean_name(clause.split()[-1])
        if sum(map(str.isupper, last_word)) > 1 and content == _find_long_form(
            last_word, text, match.span("content"), ()
        ):
            yield Definition(last_word, content)


def _is_short_form(text: str) -> bool:
    return (
        2 <= len(text) <= _MAX_SHORT_FORM_LENGTH
        and text.count(" ") < _MAX_SHORT_FORM_WORDS
        and text[0].isalnum()
        and any(map(str.isalpha, text))
    )


def _find_long_form(
    short_form: str, text: str, span: tuple[int, int], mention_starts: Container[int]
) -> str | None:
    """Returns the shortest suffix of `span` that has the characters of `short_form` in order."""
    if not _is_short_form(short_form):
        return None
    characters = [character.lower() for character in short_form if character.isalnum()]
    if short_form.endswith("s") and short_form[-2].isupper():
        characters.pop()  # The long form of "CRFs" may be singular.
    max_word_count = min(len(characters) + 5, 2 * len(characters))
    word_starts = [word.start() for word in _WORD.finditer(text, *span)][-max_word_count:]
    if not word_starts:
        return None
    index = span[1]
    while characters:
        if (index := index - 1) < word_starts[0]:
            return None
        starts_word = not text[index - 1 : index].isalnum()
        if text[index].lower() == characters[-1] and (len(characters) > 1 or starts_word):
            characters.pop()
    while index not in word_starts and index not in mention_starts:
        index -= 1
    long_form = clean_name(text[index : span[1]]).strip("\"'*_\u201c\u201d\u2018\u2019 ")
    return long_form if _is_valid_pair(short_form, long_form) else None


def _is_valid_pair(short_form: str, long_form: str) -> bool:
    if len(long_form) <= len(short_form) or short_form in long_form.split():
        return False
    if long_form.count("(") != long_form.count(")"):
        return False
    if short_form_numbers := find_numbers_and_signs(short_form):
        return short_form_numbers == find_numbers_and_signs(long_form)[-len(short_form_numbers) :]
    # "MPTP" may omit the locants of a chemical name, but "IL" is not "interleukin 2".
    return long_form[-1] not in "0123456789+#-"
