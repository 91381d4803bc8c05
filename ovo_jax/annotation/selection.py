"""Selects the documents most worth annotating, by a model's uncertainty and their diversity.

Diversity is feature decay (Biçici and Yuret, 2011): a word's value falls with each annotated
document that has it. It never rises, so a lazy greedy search finds the same order as a full one.
"""

import collections
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
import regex
import scipy.stats

from ovo_jax.documents import Document
from ovo_jax.documents.normalization import fold_case
from ovo_jax.formats.review import list_scores

# The share of a text's word pairs that another must contain to make it a near-duplicate.
NEAR_DUPLICATE_OVERLAP = 0.7

_WORD = regex.compile(r"(?V1)[\p{Han}\p{Thai}]|[\w--[\p{Han}\p{Thai}]]+")
# The cost of opening a document, in words. Without it, fragments would rank first.
_OVERHEAD_WORD_COUNT = 20


class CandidatePool:
    """Ranks predicted documents. It stores their word ids, and not the documents.

    Attributes:
        duplicate_count: The near-duplicates that `iter_selection` has skipped.
    """

    def __init__(self) -> None:
        self.duplicate_count = 0
        # Id 0 marks the start and the end of a text.
        self._word_ids: dict[str, int] = collections.defaultdict(itertools.count(1).__next__)
        self._texts: list[np.ndarray] = []
        self._uncertainties: list[float] = []
        self._annotated_texts: list[np.ndarray] = []

    def add_candidate(self, document: Document) -> None:
        """Adds the predicted `document`. Candidates are indexed in the order of these calls."""
        words = self._encode_words(document.text)
        expected_errors = sum(1 - score for score in list_scores(document))
        self._texts.append(words)
        self._uncertainties.append(expected_errors / _get_cost(words))

    def add_annotated_texts(self, texts: Iterable[str]) -> None:
        """Adds `texts` that are already annotated, which lower the value of similar candidates."""
        self._annotated_texts += map(self._encode_words, texts)

    def iter_selection(self) -> Iterator[int]:
        """Yields candidate indices, best first, without near-duplicates and texts without words."""
        vocabulary_size = len(self._word_ids) + 1
        # A word that is frequent in the pool matters more than a rare or a misspelled one.
        weights = np.log1p(_count_documents(self._texts, vocabulary_size))
        annotated_counts = _count_documents(self._annotated_texts, vocabulary_size)
        # Ranks do not depend on how well the run's scores are calibrated.
        uncertainty_ranks = scipy.stats.rankdata(self._uncertainties)
        duplicates = _DuplicateIndex()
        for words in self._annotated_texts:
            duplicates.add_text(words)

        def compute_entry(index: int) -> tuple[float, int]:
            distinct_words = np.unique(self._texts[index])
            novelty = np.sum(weights[distinct_words] / (1 + annotated_counts[distinct_words]))
            return -float(uncertainty_ranks[index] * novelty) / _get_cost(self._texts[index]), index

        heap = [compute_entry(index) for index, words in enumerate(self._texts) if len(words)]
        heapq.heapify(heap)
        while heap:
            entry = compute_entry(index := heapq.heappop(heap)[1])
            if heap and entry > heap[0]:
                heapq.heappush(heap, entry)
            elif duplicates.contains_text(words := self._texts[index]):
                self.duplicate_count += 1
            else:
                duplicates.add_text(words)
                annotated_counts[np.unique(words)] += 1
                yield index

    def _encode_words(self, text: str) -> np.ndarray:
        return np.fromiter(map(self._word_ids.__getitem__, split_words(text)), np.int32)


def split_words(text: str) -> list[str]:
    """Returns the case-folded words of `text`. In Chinese and Thai, each character is a word."""
    return _WORD.findall(fold_case(text))


class _DuplicateIndex:
    """An inverted index from each pair of adjacent words to the texts that have it."""

    def __init__(self) -> None:
        self._indices_by_pair: dict[int, list[int]] = {}
        self._text_count = 0

    def add_text(self, words: np.ndarray) -> None:
        for pair in _list_word_pairs(words):
            self._indices_by_pair.setdefault(pair, []).append(self._text_count)
        self._text_count += 1

    def contains_text(self, words: np.ndarray) -> bool:
        pairs = _list_word_pairs(words)
        postings = (self._indices_by_pair.get(pair, ()) for pair in pairs)
        overlaps = collections.Counter(itertools.chain.from_iterable(postings))
        return max(overlaps.values(), default=0) >= math.ceil(NEAR_DUPLICATE_OVERLAP * len(pairs))


def _list_word_pairs(words: np.ndarray) -> list[int]:
    padded_words = np.pad(words.astype(np.int64), 1)
    return np.unique(padded_words[:-1] << 32 | padded_words[1:]).tolist()


def _count_documents(texts: Iterable[np.ndarray], vocabulary_size: int) -> np.ndarray:
    counts = np.zeros(vocabulary_size, np.int64)
    for words in texts:
        counts[np.unique(words)] += 1
    return counts


def _get_cost(words: np.ndarray) -> int:
    return len(words) + _OVERHEAD_WORD_COUNT
