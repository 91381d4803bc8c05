"""Computes the keys under which the spellings of one name compare equal."""

import functools
import re
import unicodedata

import regex

from ovo_jax.documents.normalization import fold_case, normalize_typography

# Entity types whose names are proper nouns, in which a final "s" is no plural: Adam, Adams.
_PROPER_NOUN_TYPE = re.compile(
    r"(?<![a-z])(per|pers|person|peop|people|author|name|loc|location|gpe|place|city|country"
    r"|org|organi[sz]ation|company)(?![a-z])",
    re.IGNORECASE,
)
_PUNCTUATION_REPLACEMENTS = str.maketrans("\u2010\u2011\u2012\u2013\u2212\u2019", "-----'")
_ARTICLE_OR_POSSESSIVE = re.compile(r"^the |^The (?=[a-z])|(?<=\w) ?'s(?= \w)")
_WORD_ENDING_IN_PLURAL = regex.compile(r"\b\p{L}+s\b|\b(?i:children|mice|corpora|criteria)\b")
# A hyphen with a space on one side only is a sign: "at -80", "CD4- cells". So is that of "1e-5".
_HYPHEN_OR_SPACE = regex.compile(r"(?<=[\w)])(?<!\b\d+e)(?: - |-)(?=[\w(])| ")
_NUMBER_OR_SIGN = re.compile(r"\d+|[+#]|(?<!\S)-(?=\d)|(?<=\S)-(?!\S)")

_SINGULAR_BY_PLURAL = {
    "children": "child",
    "corpora": "corpus",
    "criteria": "criterion",
    "indices": "index",
    "matrices": "matrix",
    "mice": "mouse",
    "vertices": "vertex",
}
# (pattern, replacement) for a lowercase word. The first pattern that matches applies.
_PLURAL_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"^(alias|atlas|bias|canvas|gas|lens|news|series|species)(es)?$", r"\1"),
        (r"(ache|^niche|movie|cookie|calorie|^abuse|^fuse)s$", r"\1"),
        (r"(ly|the|gno|osta|asta)ses$", r"\1sis"),
        (r"(ss|x|ch|sh|[^aeiou]us)es$", r"\1"),
        (r"(..)ies$", r"\1y"),
        (r"(..[^isu])s$", r"\1"),
    ]
]


def clean_name(text: str) -> str:
    """Returns `text` on one line, without words broken at line ends or invisible characters."""
    return " ".join(normalize_typography(text).split())


@functools.lru_cache(maxsize=1024)
def is_proper_noun_type(entity_type: str) -> bool:
    """Whether `entity_type` is a conventional label for persons, locations or organizations."""
    return _PROPER_NOUN_TYPE.search(entity_type) is not None


@functools.lru_cache(maxsize=4096)
def compute_name_key(name: str, *, keep_plural: bool = False, keep_case: bool = False) -> str:
    """Computes a key without hyphenation, spacing, possessives or a leading "the", in NFKC.

    Digits, signs and all other punctuation stay, and so does a separator between two digits.

    Args:
        name: A result of `clean_name`.
        keep_plural: Whether English plural endings stay.
        keep_case: Whether letter case stays.

    Returns:
        The key, which is not meant for display.
    """
    name = unicodedata.normalize("NFKC", name).translate(_PUNCTUATION_REPLACEMENTS)
    name = _ARTICLE_OR_POSSESSIVE.sub("", name)
    if not keep_plural:
        name = _WORD_ENDING_IN_PLURAL.sub(lambda match: _singularize_word(match[0]), name)
    name = _HYPHEN_OR_SPACE.sub(_replace_separator, name)
    return name if keep_case else fold_case(name)


def find_numbers_and_signs(name: str) -> list[str]:
    """Returns the digit sequences and the signs of `name`, in order."""
    return _NUMBER_OR_SIGN.findall(name.translate(_PUNCTUATION_REPLACEMENTS))


def _singularize_word(word: str) -> str:
    if len(word) > 2 and word[-2].isupper():  # CRFs, mRNAs
        return word[:-1]
    if not word[1:].islower():
        return word
    lowercase = word.lower()
    if lowercase in _SINGULAR_BY_PLURAL:
        return _SINGULAR_BY_PLURAL[lowercase]
    for pattern, replacement in _PLURAL_RULES:
        if pattern.search(lowercase):
            return pattern.sub(replacement, lowercase)
    return word


def _replace_separator(match: regex.Match[str]) -> str:
    """Deletes a hyphen or a space, unless that would join two numbers."""
    before = match.string[match.start() - 1 : match.start()]
    after = match.string[match.end() : match.end() + 1]
    if before.isdigit() and after.isdigit():
        return match[0].strip() or " "
    return ""
