"""Divides a document into windows, and each window into groups with a budget of mention slots.

A group is a range of words whose mentions are pruned and paired together: a sentence, or the whole
window. The host decides how many slots each group has, and the device decides which spans fill
them. So every shape, and the position of every pair, is known before the model runs.
"""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovo_jax.batching.fixed_bucketing import list_row_lengths
from ovo_jax.batching.packing import round_up
from ovo_jax.batching.windows import BatchingPolicy
from ovo_jax.documents import Span
from ovo_jax.encoders.tokenizer import TokenizedDocument
from ovo_jax.models.onepass.config import TaskConfig

TYPICAL_GROUP_WORDS = {"sentence": 25, "document": 200}
_MIN_TOKENS_PER_WORD = 1.15
# Each shape for dense windows has at most this many times the cells of the previous one, unless
# that takes too many shapes.
_DENSE_ROW_FACTOR, _MAX_DENSE_SHAPES = 4, 3
# Of the cells of a full window. Several short windows have fewer, and given entities fewer still.
_DOCUMENT_ROW_FRACTIONS = (0.25, 0.55, 1)
_OVERLAP_FRACTION = 1 / 3  # Of a window, where pairs may cross its boundary.


class WindowRange(NamedTuple):
    """The words of one window.

    Attributes:
        words: The words that it encodes.
        core: The words for which it, and no other window, decides the mentions that start there.
    """

    words: Span
    core: Span


class Group(NamedTuple):
    """Words whose mentions are paired with each other.

    Attributes:
        words: The range of words.
        fixed_spans: The gold or given mentions, in words. They fill the first slots, in order.
        slot_count: The number of slots. The best-scoring other spans fill the remaining ones.
    """

    words: Span
    fixed_spans: Sequence[Span]
    slot_count: int


def split_into_windows(
    text: TokenizedDocument, max_tokens: int, overlap_sentences: bool
) -> list[WindowRange]:
    """Covers the text with windows that end at sentence boundaries where they can.

    Args:
        text: The document.
        max_tokens: The most tokens in a window, without the special tokens.
        overlap_sentences: Whether consecutive windows share sentences. They always overlap inside
            a sentence that is longer than a window.

    Returns:
        Windows whose cores partition the words. A single word may exceed `max_tokens`.
    """
    ranges = list(_iter_word_ranges(text, max_tokens, overlap_sentences))
    cuts = [(end + start) // 2 for (_, end), (start, _) in itertools.pairwise(ranges)]
    cores = itertools.pairwise([0, *cuts, len(text.words)])
    return list(map(WindowRange, ranges, cores))


def clip_sentences(text: TokenizedDocument, words: Span) -> list[Span]:
    """Returns the parts of the sentences that lie in the range `words`."""
    first = bisect.bisect_right(text.sentences, words[0], key=lambda sentence: sentence[1])
    stop = bisect.bisect_left(text.sentences, words[1], key=lambda sentence: sentence[0])
    return [(max(start, words[0]), min(end, words[1])) for start, end in text.sentences[first:stop]]


def compute_slot_budget(word_count: int, mentions_per_word: float) -> int:
    """Returns the expected number of mentions plus a margin of about two standard deviations."""
    mean = mentions_per_word * word_count
    return math.ceil(1.25 * mean + 2 * math.sqrt(mean)) or 1


def enlarge_groups(groups: Sequence[Group], plausible_counts: np.ndarray) -> list[Group]:
    """Gives each group without given mentions a slot for each plausible span, up to one per word.

    Args:
        groups: The groups of a window.
        plausible_counts: The number of plausible spans that start at each of the window's words.
    """
    enlarged, first_word = [], groups[0].words[0]
    for group in groups:
        counts = plausible_counts[group.words[0] - first_word : group.words[1] - first_word]
        has_free_slots = group.slot_count > len(group.fixed_spans)
        required_count = min(int(counts.sum()), len(counts)) if has_free_slots else 0
        enlarged.append(group._replace(slot_count=max(group.slot_count, required_count)))
    return enlarged


def build_batching_policy(task: TaskConfig, max_length: int, has_pairs: bool) -> BatchingPolicy:
    """Returns a policy whose rows have the usual cells of each length, and then up to the most."""
    policy = BatchingPolicy(can_split_window=False, batch_size_unit="tokens")
    lengths = list_row_lengths(max_length)
    if not has_pairs:
        return policy._replace(row_sizes=tuple(zip(lengths, lengths, strict=True)))
    sizes = [(length, _estimate_cell_count(task, length)) for length in lengths]
    usual_cells, max_cells = sizes[-1][1], max_length**2
    if task.scope == "document":
        sizes[-1:] = [(max_length, round_up(f * usual_cells, 16)) for f in _DOCUMENT_ROW_FRACTIONS]
    step_count = math.ceil(math.log(max_cells / usual_cells, _DENSE_ROW_FACTOR))
    dense_cells = np.geomspace(usual_cells, max_cells, min(step_count, _MAX_DENSE_SHAPES) + 1)[1:]
    return policy._replace(
        row_sizes=tuple(sizes),
        overflow_row_sizes=tuple((max_length, round_up(cells, 16)) for cells in dense_cells),
    )


def _estimate_cell_count(task: TaskConfig, length: int) -> int:
    """Under document scope, it assumes that one window fills the row."""
    words = math.ceil(length / _MIN_TOKENS_PER_WORD)
    group_words = words if task.scope == "document" else TYPICAL_GROUP_WORDS["sentence"]
    slots = min(compute_slot_budget(group_words, task.mentions_per_word or 0), length)
    return round_up(slots**2 * length / group_words, 16)


def _iter_word_ranges(
    text: TokenizedDocument, max_tokens: int, overlap_sentences: bool
) -> Iterator[Span]:
    offsets, word_count = text.offsets.tolist(), len(text.words)
    boundaries = [*(start for start, _ in text.sentences), word_count]
    start = previous_end = 0
    while previous_end < word_count:
        max_end = max(bisect.bisect_right(offsets, offsets[start] + max_tokens) - 1, start + 1)
        end = boundaries[bisect.bisect_right(boundaries, max_end) - 1]
        ends_inside_sentence = end <= previous_end
        if start < previous_end and previous_end in (end, max_end):
            start = previous_end  # The overlap leaves no room for the next sentence or word.
            continue
        end = max_end if ends_inside_sentence else end
        yield start, end
        overlap_start = bisect.bisect_left(offsets, offsets[end] - _OVERLAP_FRACTION * max_tokens)
        overlap_start = max(min(overlap_start, end), start + 1)
        if ends_inside_sentence:
            start = overlap_start
        elif overlap_sentences:
            start = boundaries[bisect.bisect_left(boundaries, overlap_start)]
        else:
            start = end
        previous_end = end
