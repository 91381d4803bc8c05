"""Attention through `jax.nn.dot_product_attention`, whose cuDNN kernel stores no logits."""

import jax
import jax.numpy as jnp
from jax import Array

from ovo_jax.ops.attention.interface import KeyValues, SequenceLayout
from ovo_jax.ops.attention.masks import build_attention_mask
from ovo_jax.runtime.backend import FusedAttention

_MAX_HEAD_SIZE = 128


def is_supported(queries: Array, key_values: KeyValues) -> bool:
    """Returns whether cuDNN has a forward and a backward kernel for these arrays."""
    _, _, query_count, head_size = queries.shape
    return (
        queries.dtype == jnp.bfloat16
        and head_size <= _MAX_HEAD_SIZE
        and head_size % 8 == query_count % 2 == key_values.keys.shape[2] % 2 == 0
    )


def compute_attention(
    queries: Array,
    layout: SequenceLayout,
    key_values: KeyValues,
    local_window_size: int | None,
    implementation: FusedAttention,
) -> Array:
    """Returns the `values` of `attention.compute_attention` without markers and dropout."""
    mask = build_attention_mask(layout, key_values.layout, local_window_size)
    values = jax.nn.dot_product_attention(
        queries.swapaxes(1, 2),
        key_values.keys.swapaxes(1, 2),
        key_values.values.swapaxes(1, 2),
        mask=mask[:, None],
        implementation=implementation,
    )
    return values.swapaxes(1, 2)
