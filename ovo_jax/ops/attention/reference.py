"""Attention that materializes the logits, unless the backend has a fused kernel that applies."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from ovo_jax.ops import cpu
from ovo_jax.ops.attention import fused
from ovo_jax.ops.attention.interface import AttentionOutput, KeyValues, SequenceLayout
from ovo_jax.ops.attention.masks import build_attention_mask
from ovo_jax.ops.dropout import Dropout
from ovo_jax.ops.linalg import constrain_row_major_layout, matmul
from ovo_jax.runtime.backend import get_backend

_MASK_VALUE = -1e30  # It is finite, so that a fully masked row gives no NaN.


def compute_attention(
    queries: Array,
    layout: SequenceLayout,
    key_values: KeyValues,
    *,
    marker_key_values: Sequence[KeyValues] = (),
    local_window_size: int | None = None,
    dropout: Dropout | None = None,
    dropout_rate: float = 0.0,
    return_weights: bool = False,
) -> AttentionOutput:
    """Computes scaled dot-product attention, with one softmax over text keys and marker keys.

    Args:
        queries: An array of shape `[rows, heads, queries, head_size]`. Its dtype is that of the
            matmul operands.
        layout: The packing of `queries`.
        key_values: The text. A query attends to the tokens with its segment id.
        marker_key_values: Streams of the same length as `queries`. Query `i` also attends to
            element `i` of each.
        local_window_size: If set, the maximum distance between the position ids of a query and
            of a key that it attends to.
        dropout: The source of dropout masks for the attention weights. None disables dropout.
        dropout_rate: The fraction of the attention weights to drop.
        return_weights: Whether to return the attention weights of the text keys.

    Returns:
        The weighted sums of values, and the weights if requested.
    """
    dropout, implementation = dropout or Dropout(None), get_backend().fused_attention
    needs_weights = return_weights or marker_key_values or (dropout.is_enabled and dropout_rate)
    if implementation and not needs_weights and fused.is_supported(queries, key_values):
        values = fused.compute_attention(
            queries, layout, key_values, local_window_size, implementation
        )
        return AttentionOutput(values, None)

    scale, matmul_fn = queries.shape[-1] ** -0.5, functools.partial(matmul, dtype=queries.dtype)
    mask = build_attention_mask(layout, key_values.layout, local_window_size)
    # Adding a bias is faster than selecting by a mask, above all in the backward pass.
    bias = constrain_row_major_layout(jnp.where(mask, 0.0, _MASK_VALUE))
    unscaled_logits = matmul_fn(queries, key_values.keys.mT)

    def compute_text_logits(columns: slice = slice(None)) -> Array:
        return unscaled_logits[..., columns] * scale + bias[:, None, :, columns]

    def compute_marker_logits(stream: KeyValues) -> Array:
        logits = (queries.astype(jnp.float32) * stream.keys).sum(-1, keepdims=True) * scale
        if local_window_size is None:
            return logits
        is_in_window = abs(layout.position_ids - stream.layout.position_ids) <= local_window_size
        return jnp.where(is_in_window[:, None, :, None], logits, _MASK_VALUE)

    # On a CPU, a Python loop over the two to four marker streams is far faster than another axis.
    marker_logits = [compute_marker_logits(stream) for stream in marker_key_values]
    if cpu.is_enabled():
        max_logits = cpu.compute_row_max(compute_text_logits, bias.shape[-1])
    else:
        max_logits = compute_text_logits().max(-1, keepdims=True)
    max_logits = jax.lax.stop_gradient(functools.reduce(jnp.maximum, marker_logits, max_logits))

    weights = jnp.exp(compute_text_logits() - max_logits)
    dropped_weights = dropout(weights, dropout_rate)
    if cpu.is_enabled() and dropped_weights is weights:
        outputs, normalizer = cpu.matmul_with_row_sums(weights, key_values.values, matmul_fn)
    else:
        outputs = matmul_fn(dropped_weights, key_values.values)
        normalizer = weights.sum(-1, keepdims=True)
    for logits, stream in zip(marker_logits, marker_key_values, strict=True):
        marker_weights = jnp.exp(logits - max_logits)
        normalizer += marker_weights
        outputs += dropout(marker_weights, dropout_rate) * stream.values
    return AttentionOutput(
        constrain_row_major_layout((outputs / normalizer).astype(queries.dtype)),
        dropped_weights / normalizer if return_weights else None,
    )
