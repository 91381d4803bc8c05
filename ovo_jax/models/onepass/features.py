"""Builds a window's arrays from its groups.

The token axis also carries two shorter sequences, which both start at the window's first position:
its words, and its mention slots. The candidates are the cells of each group's square grid of slots,
in row-major order. An `offset` is relative to the element that holds it, so packing preserves it.
"""

import dataclasses
import functools
import itertools
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np

from ovo_jax.batching.windows import Window
from ovo_jax.documents import Span
from ovo_jax.encoders.tokenizer import TokenizedDocument
from ovo_jax.models.interface import StageContext
from ovo_jax.models.onepass.layout import Group, clip_sentences


class TokenFeatures(NamedTuple):
    """Arrays of shape `[tokens, ...]`, which are zero after the last word or slot.

    Attributes:
        word_token_offsets: Per word, the offsets of its first and its last token: `[tokens, 2]`.
        word_sentence_ids: Per word, its sentence in the window, from 1.
        word_group_offsets: Per word, the offset of its group's first word.
        slot_span_offsets: Per slot, the offsets of the first and the last word of its fixed span,
            or twice that of its group's first word: `[tokens, 2]`.
        slot_ranks: Per slot, the rank of the span that fills it, from 1, or 0 for a fixed span.
        span_labels: In training, the class of the span of each width that starts at each word:
            `[tokens, max_width]`.
    """

    word_token_offsets: np.ndarray
    word_sentence_ids: np.ndarray
    word_group_offsets: np.ndarray
    slot_span_offsets: np.ndarray
    slot_ranks: np.ndarray
    span_labels: np.ndarray | None = None


class CellLabels(NamedTuple):
    """Arrays of shape `[cells, ...]`.

    Attributes:
        head_types: The class of the head's gold mention, 0 for another span, -1 if it is untyped.
        is_coreferent: Whether the head and the tail are mentions of one entity.
        pooling_offsets: The offset of the first cell that has the same two entities.
        relation_flags: The relations from the head's entity to the tail's, as packed bits.
        has_relation_labels: False if the relations of the two are not annotated.
    """

    head_types: np.ndarray
    is_coreferent: np.ndarray
    pooling_offsets: np.ndarray
    relation_flags: np.ndarray
    has_relation_labels: np.ndarray


class CellFeatures(NamedTuple):
    """The candidate features.

    Attributes:
        reverse_offsets: The offset of the cell with head and tail swapped, of shape `[cells]`.
        labels: None in inference.
    """

    reverse_offsets: np.ndarray
    labels: CellLabels | None = None


OnePassWindow = Window[CellFeatures, TokenFeatures]


class GoldLabels(NamedTuple):
    """A document's annotation, by word spans and class indices.

    Attributes:
        mentions: The entity index and the class of each mention. An untyped one has class -1.
        relations: The tail entity and the label index of each head entity's relations.
        annotated_pairs: The only pairs of entities whose relations are known, or None for all.
    """

    mentions: Mapping[Span, tuple[int, int]]
    relations: Mapping[int, Sequence[tuple[int, int]]]
    annotated_pairs: Container[tuple[int, int]] | None


def build_window(
    context: StageContext,
    text: TokenizedDocument,
    words: Span,
    groups: Sequence[Group],
    max_tokens: int,
    has_pairs: bool,
) -> OnePassWindow:
    """Builds an unlabeled window.

    Args:
        context: The stage's context.
        text: The document.
        words: The window's range of words, which `groups` partition.
        groups: Groups that have no more slots in all than the window has tokens.
        max_tokens: The most tokens. Only a window of a single overlong word is shortened to it.
        has_pairs: If False, each grid has only its diagonal.

    Returns:
        The window. Its `token_indices` are each cell's head slot and tail slot.
    """
    start, end = words
    token_offsets = np.minimum(text.offsets[start : end + 1] - text.offsets[start], max_tokens)
    input_ids = context.add_special_tokens(text.ids[text.offsets[start] :][: token_offsets[-1]])
    word_positions = np.arange(end - start)
    sentence_lengths = np.diff(clip_sentences(text, words)).ravel()
    group_starts = np.array([group.words[0] for group in groups]) - start
    slot_spans, cells, reverse_offsets = [], [], []
    slot_ranks: list[int] = []
    for group in groups:
        grid_cells, grid_reverse_offsets = _get_grid(group.slot_count, has_pairs)
        cells.append(len(slot_ranks) + grid_cells)
        reverse_offsets.append(grid_reverse_offsets)
        free_count = group.slot_count - len(group.fixed_spans)
        slot_spans += [(first, stop - 1) for first, stop in group.fixed_spans]
        slot_spans += [(group.words[0],) * 2] * free_count
        slot_ranks += [*[0] * len(group.fixed_spans), *range(1, free_count + 1)]
    word_group_starts = np.repeat(group_starts, np.diff([*group_starts, end - start]))
    slot_spans_array = np.array(slot_spans, int).reshape(-1, 2)
    arrays = (
        np.stack([token_offsets[:-1] + 1, token_offsets[1:]], axis=1) - word_positions[:, None],
        np.repeat(np.arange(1, len(sentence_lengths) + 1), sentence_lengths),
        word_group_starts - word_positions,
        slot_spans_array - start - np.arange(len(slot_ranks))[:, None],
        np.array(slot_ranks, int),
    )
    token_indices = np.concatenate(cells)
    return Window(
        input_ids=input_ids,
        marker_ids=token_indices[:, :0],
        marker_position_ids=token_indices[:, :0],
        token_indices=token_indices,
        candidate_features=CellFeatures(np.concatenate(reverse_offsets)),
        token_features=TokenFeatures(*(_pad_to_length(a, len(input_ids)) for a in arrays)),
    )


def add_labels(
    window: OnePassWindow,
    gold: GoldLabels,
    groups: Sequence[Group],
    mentions: Sequence[Span],
    max_width: int,
    label_count: int,
    has_pairs: bool,
) -> OnePassWindow:
    """Returns a window with the labels of its spans and its cells.

    Args:
        window: The result of `build_window`.
        gold: The document's annotation.
        groups: The window's groups, whose fixed spans are gold mentions.
        mentions: All the window's gold mentions, including those without a slot.
        max_width: The most words in a scored span.
        label_count: The number of relation labels.
        has_pairs: As in `build_window`.
    """
    span_labels = np.zeros((window.token_count, max_width), np.int16)
    for start, end in mentions:
        if end - start <= max_width:
            span_labels[start - groups[0].words[0], end - start - 1] = gold.mentions[start, end][1]
    token_features = window.token_features._replace(span_labels=span_labels)
    cell_labels = (_build_cell_labels(gold, group, label_count, has_pairs) for group in groups)
    return dataclasses.replace(window, token_features=token_features).replace_candidate_features(
        labels=jax.tree.map(lambda *arrays: np.concatenate(arrays), *cell_labels)
    )


def _build_cell_labels(
    gold: GoldLabels, group: Group, label_count: int, has_pairs: bool
) -> CellLabels:
    size = group.slot_count
    cells, _ = _get_grid(size, has_pairs)
    types, first_slots = np.zeros(size, np.int16), np.arange(size)
    first_slot_of_entity: dict[int, int] = {}
    for slot, span in enumerate(group.fixed_spans):
        entity, types[slot] = gold.mentions[span]
        first_slots[slot] = first_slot_of_entity.setdefault(entity, slot)
    flags = np.zeros((size, size, label_count), bool)
    for head, head_slot in first_slot_of_entity.items():
        for tail, label in gold.relations.get(head, ()):
            if tail in first_slot_of_entity:
                flags[head_slot, first_slot_of_entity[tail], label] = True
    is_annotated = np.full((size, size), gold.annotated_pairs is None)
    if gold.annotated_pairs is not None:
        for pair in itertools.permutations(first_slot_of_entity, 2):
            head_slot, tail_slot = (first_slot_of_entity[entity] for entity in pair)
            is_annotated[head_slot, tail_slot] = pair in gold.annotated_pairs
    heads, tails = first_slots[cells.T]
    return CellLabels(
        head_types=types[cells[:, 0]],
        is_coreferent=heads == tails,
        pooling_offsets=(heads * size + tails - np.arange(len(cells))) * has_pairs,
        relation_flags=np.packbits(flags, axis=-1)[heads, tails],
        has_relation_labels=is_annotated[heads, tails],
    )


@functools.lru_cache(maxsize=128)
def _get_grid(size: int, has_pairs: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns each cell's head and tail slot, and the offset of its reverse."""
    cells = np.argwhere(np.ones((size, size)) if has_pairs else np.eye(size)).astype(np.int32)
    return cells, (cells[:, 1] - cells[:, 0]) * (size - 1)


def _pad_to_length(array: np.ndarray, length: int) -> np.ndarray:
    padded = np.zeros((length, *array.shape[1:]), np.int32)
    padded[: len(array)] = array
    return padded
