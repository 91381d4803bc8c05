"""The `onepass` network: encoder, span scorer, pruning, and classifiers on the grid of pairs."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array

from ovo_jax.batching.collation import Batch, ModelOutput
from ovo_jax.encoders.transformer import Encoder
from ovo_jax.models.common.pair_heads import build_linear
from ovo_jax.models.interface import StageContext
from ovo_jax.models.onepass import losses, spans
from ovo_jax.models.onepass.config import Config
from ovo_jax.models.onepass.features import CellFeatures, TokenFeatures
from ovo_jax.models.onepass.grid import Cells, GridLayer, PairEncoder
from ovo_jax.models.onepass.spans import Slots, SpanScorer, Words
from ovo_jax.models.outputs import HeadOutput, LossOutput
from ovo_jax.nn.layers import LayerNorm, Linear, init_constant_param
from ovo_jax.ops.dropout import Dropout, split_key
from ovo_jax.ops.indexing import gather_rows
from ovo_jax.ops.linalg import constrain_row_major_layout

OnePassBatch = Batch[CellFeatures, TokenFeatures]

_BLOCK_SIZES = {"sentence": 16, "document": 48}  # Enough for the slots of nearly any group.
# The classifiers' priors, so that the encoder need not learn how rare the labels are.
_UNRELATED_PAIRS_PER_CLASS, _PAIRS_PER_COREFERENT_PAIR = 5, 50
_MIN_PLAUSIBLE_LOG_ODDS = -2.0  # The grid seldom turns a less likely span into a mention.
_HASH_MULTIPLIER = np.uint32(0x9E3779B9)


class TokenOutputs(NamedTuple):
    """Outputs per slot or per word, on the token axis.

    Attributes:
        span_offsets: The offsets from the slot to its first and last word: `[tokens, 2]`.
        is_filled: Whether the slot holds a span.
        plausible_counts: The number of spans that start at the word and deserve a slot.
    """

    span_offsets: Array
    is_filled: Array
    plausible_counts: Array


class CellOutputs(NamedTuple):
    """Outputs per cell. A margin is a logit minus that of having no label.

    Attributes:
        type_margins: On the diagonal, the slot's margin for each type: `[cells, types]`.
        relation_margins: The margin of each relation from head to tail: `[cells, labels]`.
        coreference_margins: The margin of the two being one entity: `[cells]`.
    """

    type_margins: Array
    relation_margins: Array
    coreference_margins: Array


class _Forward(NamedTuple):
    span_features: Array
    span_logits: Array
    span_mask: Array
    log_odds: Array
    slots: Slots
    cells: Cells
    cell_features: Array
    outputs: CellOutputs


class OnePassModel(nnx.Module):
    """Finds mentions, coreference and relations from one pass of the encoder."""

    def __init__(
        self, encoder: Encoder, config: Config, context: StageContext, rngs: nnx.Rngs | None
    ) -> None:
        schema, hidden_size = context.schema, encoder.config.hidden_size
        pair_size, class_count = config.joint.pair_size, len(schema.entities) + 1
        self.encoder = encoder
        self.span_scorer = SpanScorer(hidden_size, config.joint.span_size, class_count, rngs)
        self.pair_encoder = PairEncoder(hidden_size, pair_size, class_count, rngs)
        self.grid_layers = nnx.List(
            [GridLayer(hidden_size, pair_size, rngs) for _ in range(config.joint.grid_layers)]
        )
        self.final_norm = LayerNorm(pair_size, 1e-5, rngs)
        self.type_classifier = build_linear(pair_size, class_count - 1, rngs)
        self.coreference_classifier = _build_classifier(
            pair_size, 1, _PAIRS_PER_COREFERENT_PAIR, rngs
        )
        # Each label has two outputs: from the head to the tail, and from the tail to the head.
        output_count = 2 * len(schema.relations)
        self.relation_classifier = (
            _build_classifier(
                pair_size, output_count, _UNRELATED_PAIRS_PER_CLASS * output_count, rngs
            )
            if schema.relations
            else None
        )
        self.is_symmetric = tuple(label in schema.symmetric for label in schema.relations)
        self.config = config

    def compute_outputs(self, batch: OnePassBatch) -> ModelOutput:
        """Returns `CellOutputs` per candidate, and `TokenOutputs` per token."""
        forward = self._run_forward(batch, None)
        first_words, last_words, is_filled = forward.slots
        positions = jnp.arange(is_filled.shape[1])[:, None]
        span_offsets = jnp.stack([first_words, last_words], axis=-1) - positions
        plausible_counts = (forward.log_odds > _MIN_PLAUSIBLE_LOG_ODDS).sum(-1)
        return ModelOutput(forward.outputs, TokenOutputs(span_offsets, is_filled, plausible_counts))

    def compute_losses(
        self, batch: OnePassBatch, *, dropout_key: Array | None, step: Array
    ) -> LossOutput:
        """Returns the heads `spans` and `entities`, and `relations` and `coreference` if used."""
        forward, labels = self._run_forward(batch, dropout_key), batch.candidate_features.labels
        span_labels = batch.token_features.span_labels
        assert labels is not None and span_labels is not None
        head_types = jnp.asarray(labels.head_types)
        is_filled = forward.cells.window_ids > 0
        is_diagonal = forward.cells.slots[..., 0] == forward.cells.slots[..., 1]
        heads = {
            "spans": HeadOutput.from_softmax(
                forward.span_features,
                forward.span_logits,
                jnp.maximum(span_labels, 0),
                forward.span_mask & (span_labels >= 0),
            ),
            "entities": HeadOutput.from_softmax(
                forward.cell_features,
                jnp.pad(forward.outputs.type_margins, [(0, 0), (0, 0), (1, 0)]),
                jnp.maximum(head_types, 0),
                is_filled & is_diagonal & (head_types >= 0),
            ),
        }
        if self.is_symmetric:
            heads["relations"] = losses.compute_relation_head(
                forward.cell_features,
                forward.outputs.relation_margins,
                labels,
                forward.cells,
                np.array(self.is_symmetric),
                self.config.task,
            )
        if self.config.task.coreference:
            margins = forward.outputs.coreference_margins
            heads["coreference"] = HeadOutput(
                forward.cell_features.reshape(margins.size, -1),
                jnp.ravel(labels.is_coreferent),
                optax.sigmoid_binary_cross_entropy(margins, labels.is_coreferent).ravel(),
                (is_filled & ~is_diagonal).ravel(),
            )
        return LossOutput(heads)

    def _run_forward(self, batch: OnePassBatch, dropout_key: Array | None) -> _Forward:
        config, dtype, features = self.config.joint, self.encoder.dtype, batch.token_features
        encoder_key, head_key, noise_key = split_key(dropout_key, 3)
        dropout = Dropout(head_key)
        words = self._encode_words(batch, encoder_key, dropout)

        max_width = self.config.task.max_width or 1
        first_terms, last_terms = self.span_scorer.project_words(words, dtype)
        span_features, span_logits = self.span_scorer(
            first_terms[:, :, None],
            spans.stack_following(last_terms, max_width),
            jnp.arange(1, max_width + 1),
            dropout,
            config.dropout,
        )
        is_selectable = span_mask = spans.get_span_mask(words, max_width)
        if features.span_labels is not None:
            is_selectable &= features.span_labels == 0
        # Noise shows the grid a variety of plausible false spans.
        noise = 0.0 if noise_key is None else jax.random.gumbel(noise_key, span_mask.shape)
        log_odds = spans.compute_log_odds(span_logits, is_selectable)
        slots = spans.select_slots(log_odds + noise, features)
        _, slot_logits = self.span_scorer(
            gather_rows(first_terms, slots.first_words),
            gather_rows(last_terms, slots.last_words),
            slots.last_words - slots.first_words + 1,
            dropout,
            config.dropout,
        )

        cells = _locate_cells(batch, words, slots)
        type_probabilities = jax.nn.softmax(jax.lax.stop_gradient(slot_logits))
        states = self.pair_encoder(words, slots, type_probabilities, cells, dtype)
        block_size = _BLOCK_SIZES[self.config.task.scope or "sentence"]
        for layer in self.grid_layers:
            states = layer(states, words, cells, block_size, dtype, dropout, config.dropout)
        states = self.final_norm(states)
        outputs = self._classify_cells(dropout(states, config.dropout), slot_logits, cells)
        return _Forward(
            span_features, span_logits, span_mask, log_odds, slots, cells, states, outputs
        )

    def _encode_words(self, batch: OnePassBatch, key: Array | None, dropout: Dropout) -> Words:
        inputs, features = batch.inputs, batch.token_features
        # A span's hash is the sum of its tokens' hashes, which prefix sums give for any span.
        hashes = (inputs.input_ids.astype(jnp.uint32) + 1) ** 3 * _HASH_MULTIPLIER
        hashes ^= hashes >> 15
        prefix_hashes = hashes.cumsum(1)
        states = self.encoder(inputs, dropout_key=key).token_states
        states = dropout(states, self.config.joint.dropout)
        tokens = jnp.arange(states.shape[1])[:, None] + features.word_token_offsets
        first_tokens, last_tokens = jnp.unstack(tokens, axis=-1)
        hash_bounds = (
            gather_rows(prefix_hashes - hashes, first_tokens),
            gather_rows(prefix_hashes, last_tokens),
        )
        return Words(
            gather_rows(states, first_tokens),
            gather_rows(states, last_tokens),
            jnp.where(features.word_sentence_ids > 0, inputs.segment_ids, 0),
            jnp.asarray(features.word_sentence_ids),
            jnp.stack(hash_bounds, axis=-1),
        )

    def _classify_cells(self, states: Array, slot_logits: Array, cells: Cells) -> CellOutputs:
        def get_reverse(values: Array) -> Array:
            return gather_rows(values, cells.reverse_indices)

        span_margins = gather_rows(slot_logits[..., 1:] - slot_logits[..., :1], cells.slots[..., 0])
        coreference = self.coreference_classifier(states)[..., 0]
        relations = states[..., :0]
        if self.relation_classifier is not None:
            to_tail, to_head = jnp.split(self.relation_classifier(states), 2, axis=-1)
            relations = (to_tail + get_reverse(to_head)) / 2
            symmetrized = (relations + get_reverse(relations)) / 2
            relations = jnp.where(np.array(self.is_symmetric), symmetrized, relations)
        return CellOutputs(
            span_margins + self.type_classifier(states),
            relations,
            (coreference + get_reverse(coreference)) / 2,
        )


def _build_classifier(
    in_features: int, out_features: int, odds_against: float, rngs: nnx.Rngs | None
) -> Linear:
    classifier = build_linear(in_features, out_features, rngs)
    classifier.bias = init_constant_param(rngs, -math.log(odds_against), out_features)
    return classifier


def _locate_cells(batch: OnePassBatch, words: Words, slots: Slots) -> Cells:
    first_words, last_words, is_filled = (
        gather_rows(array, batch.token_indices) for array in slots
    )
    cells = Cells(
        batch.token_indices,
        first_words,
        last_words,
        gather_rows(words.sentence_ids, first_words),
        jnp.arange(first_words.shape[1]) + batch.candidate_features.reverse_offsets,
        jnp.where(is_filled.all(-1), batch.inputs.marker_segment_ids, 0),
    )
    # XLA would otherwise repeat the gathers for each element of the attention masks.
    return jax.tree.map(constrain_row_major_layout, cells)
