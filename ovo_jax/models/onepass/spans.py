"""Scores every span of words, and fills each group's slots with the best ones."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from ovo_jax.models.common.pair_heads import build_linear
from ovo_jax.models.onepass.features import TokenFeatures
from ovo_jax.nn.layers import init_normal_param
from ovo_jax.ops.activations import gelu
from ovo_jax.ops.dropout import Dropout
from ovo_jax.ops.indexing import gather_rows

_WIDTH_EMBEDDING_COUNT = 16  # Wider spans share the last one.
_INITIAL_ENTITY_LOGIT = -5.0
_MIN_SLOT_LOG_ODDS = -5.0  # A slot stays empty rather than hold a less likely span.
_EXCLUDED_SCORE = -1e9


class Words(NamedTuple):
    """The words of a batch. Each array has the shape `[rows, tokens, ...]`.

    Attributes:
        first_states: The encoder's state of each word's first token.
        last_states: That of its last token.
        window_ids: The segment id of the word's window, or 0 where there is no word.
        sentence_ids: Its sentence within the window.
        token_id_hashes: The sums of the tokens' hashes before the word, and up to its end.
    """

    first_states: Array
    last_states: Array
    window_ids: Array
    sentence_ids: Array
    token_id_hashes: Array


class Slots(NamedTuple):
    """The spans that survive pruning. Each array has the shape `[rows, tokens]`.

    Attributes:
        first_words: The index of the span's first word in its row.
        last_words: That of its last word.
        is_filled: Whether the slot holds a span.
    """

    first_words: Array
    last_words: Array
    is_filled: Array


class SpanScorer(nnx.Module):
    """Classifies a span from its first word, its last word, its mean and its width."""

    def __init__(
        self, hidden_size: int, span_size: int, class_count: int, rngs: nnx.Rngs | None
    ) -> None:
        self.first_projection = build_linear(hidden_size, 3 * span_size, rngs)
        self.last_projection = build_linear(hidden_size, 2 * span_size, rngs)
        self.width_embeddings = init_normal_param(rngs, _WIDTH_EMBEDDING_COUNT, span_size)
        self.classifier = build_linear(2 * span_size, class_count, rngs)
        if rngs is not None:
            initial_bias = jnp.zeros(class_count).at[1:].set(_INITIAL_ENTITY_LOGIT)
            self.classifier.bias = nnx.Param(initial_bias)

    def project_words(self, words: Words, dtype: str) -> tuple[Array, Array]:
        """Returns each word's terms as the first and as the last word of a span.

        Both have the shape `[rows, tokens, 3 * span_size]`: an additive term, a multiplicative
        term, and a prefix sum whose differences give the spans' means.
        """
        first = self.first_projection(words.first_states, dtype)
        first, inside = jnp.split(first, [2 * self.width_embeddings.shape[1]], axis=-1)
        last, prefix_sums = self.last_projection(words.last_states, dtype), inside.cumsum(1)
        as_first = jnp.concatenate([first, prefix_sums - inside], axis=-1)
        return as_first, jnp.concatenate([last, prefix_sums], axis=-1)

    def __call__(
        self, first: Array, last: Array, widths: Array, dropout: Dropout, rate: float
    ) -> tuple[Array, Array]:
        """Returns the features and the logits of spans, from terms of `project_words`."""
        first_sum, first_factor, prefix_before = jnp.split(first, 3, axis=-1)
        last_sum, last_factor, prefix_after = jnp.split(last, 3, axis=-1)
        mean = (prefix_after - prefix_before) / widths[..., None]
        width_terms = jnp.take(self.width_embeddings[...], widths - 1, axis=0, mode="clip")
        additive = gelu(first_sum + last_sum + mean + width_terms)
        features = jnp.concatenate([additive, first_factor * last_factor], axis=-1)
        return features, self.classifier(dropout(features, rate))


def stack_following(values: Array, count: int) -> Array:
    """Returns `[rows, n, count, ...]`: each element of `[rows, n, ...]` and those after it."""
    padded = jnp.pad(values, [(0, 0), (0, count - 1), *[(0, 0)] * (values.ndim - 2)])
    return jnp.stack([padded[:, shift : shift + values.shape[1]] for shift in range(count)], axis=2)


def get_span_mask(words: Words, max_width: int) -> Array:
    """Returns which of the `[rows, tokens, max_width]` spans lie within one sentence."""
    ids = jnp.stack([words.window_ids, words.sentence_ids], axis=-1)
    is_inside = (stack_following(ids, max_width) == ids[:, :, None]).all(-1)
    return is_inside & (words.window_ids > 0)[..., None]


def compute_log_odds(logits: Array, is_selectable: Array) -> Array:
    """Returns each span's log-odds of being a mention, without a gradient.

    Args:
        logits: The spans' logits, of shape `[rows, tokens, max_width, classes]`.
        is_selectable: False for spans that are invalid or already fixed in a slot.
    """
    logits = jax.lax.stop_gradient(logits)
    log_odds = jax.nn.logsumexp(logits[..., 1:], axis=-1) - logits[..., 0]
    return jnp.where(is_selectable, log_odds, _EXCLUDED_SCORE)


def select_slots(log_odds: Array, features: TokenFeatures) -> Slots:
    """Takes the top-K spans of every group with one sort, by group and then by score.

    Args:
        log_odds: The spans' scores, of shape `[rows, tokens, max_width]`.
        features: The batch's token features.

    Returns:
        The span in each slot.
    """
    row_count, token_count, max_width = log_odds.shape
    scores = log_odds.reshape(row_count, -1)
    positions = jnp.arange(token_count)
    group_starts = jnp.repeat(positions + features.word_group_offsets, max_width, axis=1)
    span_indices = jnp.broadcast_to(jnp.arange(token_count * max_width), scores.shape)
    _, negated_scores, order = jax.lax.sort((group_starts, -scores, span_indices), num_keys=2)

    fixed_first, fixed_last = jnp.unstack(positions[:, None] + features.slot_span_offsets, axis=-1)
    is_fixed = features.slot_ranks == 0
    sorted_indices = jnp.where(is_fixed, 0, fixed_first * max_width + features.slot_ranks - 1)
    first, extra_words = jnp.divmod(gather_rows(order, sorted_indices), max_width)
    is_likely = -gather_rows(negated_scores, sorted_indices) > _MIN_SLOT_LOG_ODDS
    is_selected = ~is_fixed & is_likely
    return Slots(
        jnp.where(is_selected, first, fixed_first),
        jnp.where(is_selected, first + extra_words, fixed_last),
        is_fixed | is_likely,
    )
