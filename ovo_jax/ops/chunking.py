"""Loops over fixed-size chunks of an axis."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def map_chunks(function: Callable[..., Array], arguments: tuple, chunk_count: int) -> Array:
    """Computes `function(*arguments)` in sequential chunks, which bounds its temporary memory.

    Args:
        function: A function that treats the elements of axis 1 independently.
        arguments: Pytrees of arrays of shape `[rows, n, ...]`.
        chunk_count: A divisor of `n`.
    """
    if chunk_count == 1:
        return function(*arguments)
    chunks = jax.tree.map(lambda array: jnp.stack(jnp.split(array, chunk_count, 1)), arguments)
    return jnp.concatenate(jax.lax.map(lambda chunk: function(*chunk), chunks), axis=1)


def concatenate_first_chunks(
    compute_chunk: Callable[[Array], Any], count: Array, max_count: int, axis: int
) -> Any:
    """Concatenates `compute_chunk(0)` to `compute_chunk(count - 1)`. It is not differentiable.

    Args:
        compute_chunk: A function from a chunk's index to a pytree of arrays.
        count: The number of chunks to compute, a scalar that may be traced.
        max_count: The static number of chunks in the result. Those from `count` on are zero.
        axis: The axis to concatenate along.

    Returns:
        A pytree like one chunk, with `axis` `max_count` times as long.
    """
    traced_once = jax.jit(compute_chunk)

    def allocate_result(chunk: jax.ShapeDtypeStruct) -> Array:
        shape = list(chunk.shape)
        shape[axis] *= max_count
        return jnp.zeros(shape, chunk.dtype)

    def write_chunk(index: Array, results: Any) -> Any:
        return jax.tree.map(
            lambda result, chunk: jax.lax.dynamic_update_slice_in_dim(
                result, chunk, index * chunk.shape[axis], axis
            ),
            results,
            traced_once(index),
        )

    zeros = jax.tree.map(allocate_result, traced_once.eval_shape(count))
    return jax.lax.fori_loop(0, count, write_chunk, zeros)
