"""Splits raw text into words and sentences, and converts between word and character offsets."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from ovo_jax.documents.document import Document, Span
from ovo_jax.documents.layout import blank_spans, parse_layout
from ovo_jax.documents.sentences import iter_sentence_starts
from ovo_jax.documents.words import iter_words


def segment_document(document: Document, *, fit_entities: bool = False) -> Document:
    """Adds words and sentences where the document lacks them.

    The words cover all visible text. `model_input.segment_model_input` gives what a model reads.

    Args:
        document: The document.
        fit_entities: Whether to also split words where an entity starts or ends inside one. This
            uses the labels, so it must be False for text whose entities a model is to predict.

    Returns:
        A document with `words` and `sentences`.
    """
    if document.words is None or document.sentences is None:
        words, sentences = segment_text(document.text)
        document = replace(
            document,
            words=words if document.words is None else document.words,
            sentences=sentences if document.sentences is None else document.sentences,
        )
    return _split_words_at_entities(document) if fit_entities else document


def segment_text(
    text: str, *, skip_markup: bool = False
) -> tuple[tuple[Span, ...], tuple[Span, ...]]:
    """Splits plain text or Markdown into words and sentences, in linear time.

    Args:
        text: The text.
        skip_markup: Whether citation marks, list markers, Markdown syntax, code blocks and front
            matter have no words. A block without words then has no sentence.

    Returns:
        The spans of the words and the spans of the sentences, both in order.
    """
    blocks, markup = parse_layout(text)
    prose = blank_spans(text, markup)
    words: list[Span] = []
    sentences: list[Span] = []
    for block in blocks:
        block_words = list(iter_words(prose, block))
        if block_words or not skip_markup:
            starts = iter_sentence_starts(prose, block_words)
            sentences.extend(_iter_sentences(text, block, block_words, starts))
        words.extend(block_words)
    if markup and not skip_markup:
        words = sorted(itertools.chain(words, *(iter_words(text, span) for span in markup)))
    return tuple(words), tuple(sentences)


def restore_segmentation(predicted: Document, original: Document) -> Document:
    """Drops the words, tags and sentences that the input lacked, which would dominate the output.

    Args:
        predicted: An extractor's result. Its sentences stay if a relation's evidence indexes them.
        original: The extractor's input.

    Returns:
        `predicted` with the segmentation of `original`.
    """
    has_evidence = any(relation.evidence for relation in predicted.relations or ())
    sentences = predicted.sentences if has_evidence else original.sentences
    return replace(predicted, words=original.words, tags=original.tags, sentences=sentences)


def trim_span(text: str, span: Span) -> Span:
    """Returns `span` of `text` without surrounding whitespace, unless it is all whitespace."""
    substring = text[span[0] : span[1]]
    start = span[1] - len(substring.lstrip())
    return (start, span[0] + len(substring.rstrip())) if start < span[1] else span


class WordIndex:
    """Converts between a segmented document's character spans and half-open word ranges.

    Attributes:
        words: The text of each word.
        sentences: The word range of each sentence. Together they cover every word.
    """

    def __init__(self, document: Document) -> None:
        word_spans = document.words or ()
        self.words = [document.text[start:end] for start, end in word_spans]
        self._starts = [start for start, _ in word_spans]
        self._ends = [end for _, end in word_spans]
        # Splitting only at sentence starts leaves no word outside a sentence.
        first_words = {bisect.bisect_left(self._starts, s) for s, _ in document.sentences or ()}
        self._boundaries = sorted({0, *first_words, len(word_spans)})
        self.sentences: list[Span] = list(itertools.pairwise(self._boundaries))

    def get_word_range(self, start: int, end: int) -> Span:
        """Returns the range of the words that overlap characters `start:end`. It may be empty."""
        return bisect.bisect_right(self._ends, start), bisect.bisect_left(self._starts, end)

    def get_character_span(self, first: int, stop: int) -> Span:
        """Returns the character span of words `first:stop`."""
        return self._starts[first], self._ends[stop - 1]

    def get_sentence_index(self, first: int, stop: int) -> int | None:
        """Returns the sentence of words `first:stop`, or None if they are in none or in several."""
        index = bisect.bisect_right(self._boundaries, first) - 1
        sentence_stop = self._boundaries[min(index + 1, len(self.sentences))]
        return index if first < stop <= sentence_stop else None


def _iter_sentences(
    text: str, block: Span, words: Sequence[Span], starts: Iterable[int]
) -> Iterator[Span]:
    """Partitions `block` before the words at `starts`, and before markup that touches them."""
    offsets = [block[0]]
    for index in starts:
        gap = text[words[index - 1][1] : words[index][0]]
        prefix = "".join(itertools.takewhile(lambda c: not c.isspace(), reversed(gap)))
        offsets.append(words[index][0] - (len(prefix) if prefix != gap[::-1] else 0))
    for span in itertools.pairwise([*offsets, block[1]]):
        yield trim_span(text, span)


def _split_words_at_entities(document: Document) -> Document:
    entity_spans = {span for entity in document.entities or () for span in entity.spans}
    offsets = sorted({offset for span in entity_spans for offset in span})
    words: list[Span] = []
    original_indices: list[int] = []
    for index, (start, end) in enumerate(document.words or ()):
        inner = offsets[bisect.bisect_right(offsets, start) : bisect.bisect_left(offsets, end)]
        words.extend(itertools.pairwise([start, *inner, end]))
        original_indices.extend([index] * (len(inner) + 1))
    # An entity of whitespace overlaps no word, so it must become one to have a word range.
    word_index = WordIndex(document)
    for span in sorted(s for s in entity_spans if not range(*word_index.get_word_range(*s))):
        index = bisect.bisect_left(words, span)
        if not index or words[index - 1][1] <= span[0]:
            words.insert(index, span)
            original_indices.insert(index, 0)
    tags = document.tags and tuple(document.tags[index] for index in original_indices)
    return replace(document, words=tuple(words), tags=tags)
