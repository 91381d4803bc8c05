"""Which keys a query attends to."""

from jax import Array

from ovo_jax.ops.attention.interface import SequenceLayout


def build_attention_mask(
    query_layout: SequenceLayout, key_layout: SequenceLayout, local_window_size: int | None
) -> Array:
    """Returns `[rows, queries, keys]`: True within a segment and within the local window."""
    mask = query_layout.segment_ids[:, :, None] == key_layout.segment_ids[:, None, :]
    if local_window_size is not None:
        offsets = query_layout.position_ids[:, :, None] - key_layout.position_ids[:, None, :]
        mask &= abs(offsets) <= local_window_size
    return mask
