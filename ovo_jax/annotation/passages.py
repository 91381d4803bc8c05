"""Splits a document into the passages that are sent to a language model, one in each request."""

import bisect
from typing import NamedTuple

import more_itertools

from ovo_jax.documents import Document, Span
from ovo_jax.documents.segmentation import segment_text


class Passage(NamedTuple):
    """Consecutive sentences of a document.

    Attributes:
        text: The text of the whole document.
        sentences: At least one span of `text`, in order.
    """

    text: str
    sentences: tuple[Span, ...]

    @property
    def span(self) -> Span:
        """From the start of the first sentence to the end of the last."""
        return self.sentences[0][0], self.sentences[-1][1]

    def get_sentence_index(self, offset: int) -> int:
        """Returns the index in `sentences` of the last one that starts at or before `offset`."""
        return bisect.bisect_right(self.sentences, offset, key=lambda span: span[0]) - 1

    def format_sentences(self) -> str:
        """Returns one line for each sentence, numbered from 1."""
        lines = (" ".join(self.text[start:end].split()) for start, end in self.sentences)
        return "\n".join(f"[{number}] {line}" for number, line in enumerate(lines, start=1))


def split_passages(document: Document, max_characters: int) -> list[Passage]:
    """Groups all the sentences of a document into passages.

    Args:
        document: The document.
        max_characters: The maximum length of a passage. A longer sentence is its own passage.

    Returns:
        The passages, in order. A blank text has none.
    """
    sentences = document.sentences or segment_text(document.text)[1]
    batches = more_itertools.constrained_batches(
        (span for span in sentences if document.text[slice(*span)].strip()),
        max_characters,
        get_len=lambda span: span[1] - span[0],
        strict=False,
    )
    return [Passage(document.text, batch) for batch in batches if batch]
