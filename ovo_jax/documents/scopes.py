"""Finds the scopes of negation and hedging in a sentence, after ConText (Harkema et al., 2009)."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from ovo_jax.documents import triggers
from ovo_jax.documents.document import Assertion

MAX_SCOPE_LENGTH = 200  # In characters. It bounds the work for each trigger.

_MIN_ENGLISH_FRACTION = 0.1
_WORD = regex.compile(r"\p{L}+")
_QUESTION_END = regex.compile(r"(?r)\?\W*")


class Scope(NamedTuple):
    """The characters of a sentence that one trigger modifies.

    Attributes:
        start: The offset of its first character.
        end: The offset after its last character.
        category: The name of the trigger's group in `triggers.TRIGGER`.
    """

    start: int
    end: int
    category: str

    @property
    def assertion(self) -> Assertion:
        """The mark of a statement that it modifies."""
        return "hedged" if self.category.endswith("hedge") else "negated"


def find_scopes(sentence: str) -> list[Scope]:
    """Finds the scope of each trigger, in linear time.

    Args:
        sentence: A sentence whose mentions are replaced by `triggers.MENTION_MASK`.

    Returns:
        The scopes, in the order of their triggers. It is empty if `sentence` is not English.
    """
    scopes = list(_iter_scopes(sentence))
    return scopes if scopes and _is_english(sentence) else []


def is_question(sentence: str) -> bool:
    """Returns whether `sentence` is English and ends with a question mark."""
    return bool(_QUESTION_END.match(sentence)) and _is_english(sentence)


def _is_english(sentence: str) -> bool:
    english_count = len(triggers.ENGLISH_WORD.findall(sentence))
    return english_count >= max(1, _MIN_ENGLISH_FRACTION * len(_WORD.findall(sentence)))


def _iter_scopes(sentence: str) -> Iterator[Scope]:
    for trigger in triggers.TRIGGER.finditer(sentence):
        category = str(trigger.lastgroup)
        if category.startswith("backward"):
            start = max(0, trigger.start() - MAX_SCOPE_LENGTH)
            termination = triggers.BACKWARD_TERMINATION.search(sentence, start, trigger.start())
            yield Scope(termination.end() if termination else start, trigger.start(), category)
        elif category != "pseudo":
            end = _find_forward_end(sentence, trigger)
            # "Not used until 2010" states that it was used.
            if not (category == "negation" and sentence.startswith("until", end)):
                yield Scope(trigger.end(), end, category)


def _find_forward_end(sentence: str, trigger: regex.Match[str]) -> int:
    start, end = trigger.end(), min(len(sentence), trigger.end() + MAX_SCOPE_LENGTH)
    if interjection := triggers.INTERJECTION.match(sentence, start, end):
        start = interjection.end()
    patterns = [triggers.FORWARD_TERMINATION]
    if trigger.lastgroup == "exclusion":
        patterns.append(triggers.NOUN_PHRASE_END)
    elif triggers.RELATIVE_CLAUSE_START.match(sentence, trigger.start()):
        patterns.append(triggers.MAIN_VERB)
        start += 2  # An auxiliary directly after the trigger belongs to the relative clause.
    for pattern in patterns:
        if termination := pattern.search(sentence, start, end):
            end = termination.start()
    return end
