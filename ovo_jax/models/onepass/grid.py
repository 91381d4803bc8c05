"""The grid of pairs: each cell's initial state, and attention layers over the cells."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from ovo_jax.models.common.pair_heads import build_linear
from ovo_jax.models.onepass.spans import Slots, Words
from ovo_jax.nn.layers import LayerNorm, Linear, init_normal_param
from ovo_jax.ops.activations import gelu
from ovo_jax.ops.attention import KeyValues, SequenceLayout, compute_attention
from ovo_jax.ops.chunking import map_chunks
from ovo_jax.ops.dropout import Dropout
from ovo_jax.ops.indexing import gather_rows
from ovo_jax.ops.linalg import constrain_row_major_layout, matmul, matmul_with_softmax

_HEAD_COUNT = 4
_NORM_EPSILON = 1e-5
_MASK_VALUE = -1e30
_GAP_THRESHOLDS = np.array([1, 2, 3, 4, 5, 7, 10, 15, 23, 35, 64, 128])  # In words.
_SENTENCE_THRESHOLDS = np.array([1, 2, 3, 5])
_GEOMETRY_SIZE = 2 * (len(_GAP_THRESHOLDS) + len(_SENTENCE_THRESHOLDS)) + 7
_REGION_COUNT = 5
_MAX_UNCHUNKED_CELLS = 2**14  # Each cell has attention weights for every word.


class Cells(NamedTuple):
    """The pairs of a batch.

    Attributes:
        slots: The head's and the tail's slot, of shape `[rows, cells, 2]`.
        first_words: Their first words, of the same shape.
        last_words: Their last words.
        sentence_ids: Their sentences.
        reverse_indices: The cell with the two swapped, of shape `[rows, cells]`.
        window_ids: The segment id of the cell's window, or 0 if either slot is empty.
    """

    slots: Array
    first_words: Array
    last_words: Array
    sentence_ids: Array
    reverse_indices: Array
    window_ids: Array


class PairEncoder(nnx.Module):
    """Combines two spans, their predicted types, the words between them and their geometry."""

    def __init__(
        self, hidden_size: int, pair_size: int, type_count: int, rngs: nnx.Rngs | None
    ) -> None:
        self.span_projection = build_linear(2 * hidden_size, 4 * pair_size, rngs)
        self.type_projection = Linear(type_count, 4 * pair_size, rngs, use_bias=False, stddev=0.3)
        self.context_projection = build_linear(hidden_size, pair_size, rngs)
        self.geometry_projection = Linear(_GEOMETRY_SIZE, pair_size, rngs, False, stddev=0.1)
        self.output = build_linear(3 * pair_size, pair_size, rngs)

    def __call__(
        self, words: Words, slots: Slots, type_probabilities: Array, cells: Cells, dtype: str
    ) -> Array:
        """Returns the cells' states, of shape `[rows, cells, pair_size]`."""
        boundaries = (
            gather_rows(words.first_states, slots.first_words),
            gather_rows(words.last_states, slots.last_words),
        )
        spans = self.span_projection(jnp.concatenate(boundaries, axis=-1), dtype)
        as_head, as_tail = jnp.split(spans + self.type_projection(type_probabilities), 2, axis=-1)
        head_sum, head_factor = jnp.split(gather_rows(as_head, cells.slots[..., 0]), 2, axis=-1)
        tail_sum, tail_factor = jnp.split(gather_rows(as_tail, cells.slots[..., 1]), 2, axis=-1)

        prefix_sums = self.context_projection(words.first_states, dtype).cumsum(1)
        before = cells.last_words.min(-1)
        gaps = jnp.maximum(cells.first_words.max(-1) - before - 1, 0)
        context = gather_rows(prefix_sums, before + gaps) - gather_rows(prefix_sums, before)
        context /= jnp.maximum(gaps, 1)[..., None]

        geometry = self.geometry_projection(_encode_geometry(words, cells), dtype)
        additive = gelu(head_sum + tail_sum + context + geometry)
        features = jnp.concatenate([additive, head_factor * tail_factor, context], axis=-1)
        return self.output(features, dtype)


class WordAttention(nnx.Module):
    """Each cell attends to its window's words, with a learned bias for where they lie."""

    def __init__(self, hidden_size: int, pair_size: int, rngs: nnx.Rngs | None) -> None:
        self.norm = LayerNorm(pair_size, _NORM_EPSILON, rngs)
        self.query = build_linear(pair_size, pair_size, rngs)
        self.key_value = build_linear(hidden_size, 2 * pair_size, rngs)
        self.region_bias = init_normal_param(rngs, _REGION_COUNT, _HEAD_COUNT, stddev=1.5)
        self.output = build_linear(pair_size, pair_size, rngs)

    def __call__(self, states: Array, words: Words, cells: Cells, dtype: str) -> Array:
        projected = self.key_value(words.first_states, dtype)
        keys, values = map(_split_heads, jnp.split(projected, 2, axis=-1))
        cell_count = states.shape[1]
        chunk_count = math.gcd(cell_count, 16) if cell_count > _MAX_UNCHUNKED_CELLS else 1
        return map_chunks(
            lambda states, cells: self._compute_attention(
                states, keys, values, words, cells, dtype
            ),
            (states, cells),
            chunk_count,
        )

    def _compute_attention(
        self, states: Array, keys: Array, values: Array, words: Words, cells: Cells, dtype: str
    ) -> Array:
        queries = _split_heads(self.query(self.norm(states), dtype))
        logits = matmul(queries * queries.shape[-1] ** -0.5, keys.mT, dtype)
        for region, bias in zip(_get_regions(words, cells), self.region_bias[...], strict=True):
            logits += jnp.where(region[:, None], bias[:, None, None], 0)
        is_visible = cells.window_ids[:, :, None] == words.window_ids[:, None]
        logits = constrain_row_major_layout(jnp.where(is_visible[:, None], logits, _MASK_VALUE))
        return self.output(_merge_heads(matmul_with_softmax(logits, values, dtype)), dtype)


class LineAttention(nnx.Module):
    """Each cell attends to the cells with the same head, up to `block_size` cells away.

    Those cells are contiguous, so each block of cells needs only itself and its two neighbors as
    keys. The cost is linear in the cells, whatever the sizes of the grids that a row holds.
    """

    def __init__(self, pair_size: int, rngs: nnx.Rngs | None) -> None:
        self.norm = LayerNorm(pair_size, _NORM_EPSILON, rngs)
        self.query_key_value = build_linear(pair_size, 3 * pair_size, rngs)
        self.output = build_linear(pair_size, pair_size, rngs)

    def __call__(self, states: Array, cells: Cells, block_size: int, dtype: str) -> Array:
        row_count, cell_count, pair_size = states.shape

        def split_into_blocks(values: Array, neighbor_count: int) -> Array:
            margin = neighbor_count * block_size
            padding = (margin, margin + -cell_count % block_size)
            padded = jnp.pad(values, [(0, 0), padding, *[(0, 0)] * (values.ndim - 2)])
            blocks = padded.reshape(row_count, -1, block_size, *values.shape[2:])
            count = blocks.shape[1] - 2 * neighbor_count
            shifted = [blocks[:, shift : shift + count] for shift in range(2 * neighbor_count + 1)]
            joined = jnp.concatenate(shifted, axis=2)
            return joined.reshape(row_count * count, *joined.shape[2:])

        line_ids = jnp.where(cells.window_ids > 0, cells.slots[..., 0] + 1, 0)
        layout = SequenceLayout(line_ids, jnp.broadcast_to(jnp.arange(cell_count), line_ids.shape))
        projected = self.query_key_value(self.norm(states), dtype).astype(dtype)
        queries, keys, values = jnp.split(projected, 3, axis=-1)
        attended = compute_attention(
            _split_heads(split_into_blocks(queries, 0)),
            SequenceLayout(*(split_into_blocks(ids, 0) for ids in layout)),
            KeyValues(
                _split_heads(split_into_blocks(keys, 1)),
                _split_heads(split_into_blocks(values, 1)),
                SequenceLayout(*(split_into_blocks(ids, 1) for ids in layout)),
            ),
            local_window_size=block_size,
        ).values
        attended = _merge_heads(attended).reshape(row_count, -1, pair_size)[:, :cell_count]
        return self.output(attended, dtype)


class GridLayer(nnx.Module):
    """Pre-norm residual blocks: attention to the words, along rows, along columns, and an MLP."""

    def __init__(self, hidden_size: int, pair_size: int, rngs: nnx.Rngs | None) -> None:
        self.word_attention = WordAttention(hidden_size, pair_size, rngs)
        self.row_attention = LineAttention(pair_size, rngs)
        self.column_attention = LineAttention(pair_size, rngs)
        self.mlp_norm = LayerNorm(pair_size, _NORM_EPSILON, rngs)
        self.up_projection = build_linear(pair_size, 2 * pair_size, rngs)
        self.down_projection = build_linear(2 * pair_size, pair_size, rngs)

    def __call__(
        self,
        states: Array,
        words: Words,
        cells: Cells,
        block_size: int,
        dtype: str,
        dropout: Dropout,
        rate: float,
    ) -> Array:
        """Returns the next `states`, of shape `[rows, cells, pair_size]`."""
        states += dropout(self.word_attention(states, words, cells, dtype), rate)
        states += dropout(self.row_attention(states, cells, block_size, dtype), rate)
        transposed = gather_rows(states, cells.reverse_indices)
        update = self.column_attention(transposed, cells, block_size, dtype)
        states += dropout(gather_rows(update, cells.reverse_indices), rate)
        hidden = gelu(self.up_projection(self.mlp_norm(states), dtype))
        return states + dropout(self.down_projection(hidden, dtype), rate)


def _encode_geometry(words: Words, cells: Cells) -> Array:
    """Returns `[rows, cells, _GEOMETRY_SIZE]` flags for distance, nesting and equal tokens."""
    (head_first, tail_first), (head_last, tail_last), (head_sentence, tail_sentence) = (
        jnp.split(array, 2, axis=-1)
        for array in (cells.first_words, cells.last_words, cells.sentence_ids)
    )
    first_hashes = gather_rows(words.token_id_hashes, cells.first_words)
    last_hashes = gather_rows(words.token_id_hashes, cells.last_words)
    hashes = (
        last_hashes[..., 1] - first_hashes[..., 0],
        first_hashes[..., 1] - first_hashes[..., 0],
        last_hashes[..., 1] - last_hashes[..., 0],
    )
    flags = [
        tail_first - head_last >= _GAP_THRESHOLDS,
        head_first - tail_last >= _GAP_THRESHOLDS,
        tail_sentence - head_sentence >= _SENTENCE_THRESHOLDS,
        head_sentence - tail_sentence >= _SENTENCE_THRESHOLDS,
        (head_first <= tail_first) & (tail_last <= head_last),
        (tail_first <= head_first) & (head_last <= tail_last),
        head_first == tail_first,
        head_last == tail_last,
        *(pair[..., :1] == pair[..., 1:] for pair in hashes),
    ]
    return jnp.concatenate(flags, axis=-1, dtype=jnp.float32)


def _get_regions(words: Words, cells: Cells) -> list[Array]:
    """Returns `[rows, cells, tokens]` masks: head, tail, between, and each one's sentence."""
    positions = jnp.arange(words.window_ids.shape[1])
    firsts, lasts, sentence_ids = (
        [constrain_row_major_layout(column) for column in jnp.split(array, 2, axis=-1)]
        for array in (cells.first_words, cells.last_words, cells.sentence_ids)
    )
    return [
        *((firsts[index] <= positions) & (positions <= lasts[index]) for index in range(2)),
        (jnp.minimum(*lasts) < positions) & (positions < jnp.maximum(*firsts)),
        *(ids == words.sentence_ids[:, None] for ids in sentence_ids),
    ]


def _split_heads(values: Array) -> Array:
    return values.reshape(*values.shape[:2], _HEAD_COUNT, -1).swapaxes(1, 2)


def _merge_heads(values: Array) -> Array:
    return values.swapaxes(1, 2).reshape(len(values), values.shape[2], -1)
