"""Hash-based dropout, which adds almost no time to a step."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ovo_jax.ops.linalg import constrain_row_major_layout

_GOLDEN_RATIO = np.uint32(0x9E3779B9)


class Dropout:
    """Applies a new dropout mask in each call, so the masks depend on the order of the calls.

    An element's random bits are its row's hash times its column's hash. XLA fuses that into the
    adjacent operations, whereas `jax.random` would take as long as the matmuls. Appending rows or
    adding devices does not change the masks.

    Args:
        key: A PRNG key, or None to disable dropout.
    """

    def __init__(self, key: Array | None) -> None:
        self._seed = None if key is None else jax.random.bits(key, dtype=jnp.uint32)

    @property
    def is_enabled(self) -> bool:
        return self._seed is not None

    def __call__(self, values: Array, rate: float) -> Array:
        """Zeroes a fraction `rate` of `values`. If that is disabled, returns the same object."""
        if self._seed is None or rate == 0:
            return values
        self._seed = _mix_bits(self._seed + _GOLDEN_RATIO)
        *row_shape, column_count = values.shape
        column_seed = _mix_bits(~self._seed)
        row_hashes = _hash_indices(math.prod(row_shape), self._seed)
        column_hashes = _hash_indices(column_count, column_seed)
        random_bits = row_hashes.reshape(*row_shape, 1) * (column_hashes | 1)
        return jnp.where(random_bits >= np.uint32(rate * 2**32), values / (1 - rate), 0)


def split_key(key: Array | None, count: int) -> list[Array | None]:
    """Splits `key` into `count` keys. None, which disables dropout, gives `count` times None."""
    return [None] * count if key is None else list(jax.random.split(key, count))


def _hash_indices(count: int, seed: Array) -> Array:
    indices = jnp.arange(count, dtype=jnp.uint32)
    return constrain_row_major_layout(_mix_bits(indices * _GOLDEN_RATIO + seed))


def _mix_bits(bits: Array) -> Array:
    """Applies MurmurHash3's 32-bit finalizer."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
