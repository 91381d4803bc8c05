"""Layers with float32 parameters and accumulation, whatever the dtype of their matmul operands.

With `rngs=None`, a layer holds only the shapes of its parameters, whose values are loaded later.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array
from jax.typing import DTypeLike

from ovo_jax.ops.linalg import add_bias, matmul

_MIN_SAMPLE_COUNT = 2**18


def init_normal_param(rngs: nnx.Rngs | None, *shape: int, stddev: float = 0.02) -> nnx.Param:
    """Returns a parameter of `shape` from a zero-mean normal. The default `stddev` is BERT's."""
    if rngs is None:
        return _create_abstract_param(*shape)
    # A sample depends only on its key and its index, so few sizes need to be compiled.
    size = math.prod(shape)
    samples = jax.random.normal(rngs.params(), (max(1 << size.bit_length(), _MIN_SAMPLE_COUNT),))
    return nnx.Param(jax.device_put(np.float32(stddev) * np.asarray(samples)[:size].reshape(shape)))


def init_constant_param(rngs: nnx.Rngs | None, value: float, size: int) -> nnx.Param:
    """Returns a parameter of shape `[size]` that is filled with `value`. It draws no key."""
    if rngs is None:
        return _create_abstract_param(size)
    return nnx.Param(jax.device_put(np.full(size, value, np.float32)))


def _create_abstract_param(*shape: int) -> nnx.Param:
    return nnx.Param(jax.ShapeDtypeStruct(shape, jnp.float32))


class Linear(nnx.Module):
    """An affine transformation of the last axis.

    Args:
        in_features: The size of the input's last axis.
        out_features: The size of the output's last axis.
        rngs: The source of the initial kernel, or None for shapes only.
        use_bias: Whether to add a bias, which starts at zero.
        stddev: The standard deviation of the initial kernel.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        rngs: nnx.Rngs | None,
        use_bias: bool = True,
        stddev: float = 0.02,
    ) -> None:
        self.kernel = init_normal_param(rngs, in_features, out_features, stddev=stddev)
        self.bias = init_constant_param(rngs, 0, out_features) if use_bias else None

    def __call__(self, inputs: Array, dtype: DTypeLike = jnp.float32) -> Array:
        """Maps `[..., in_features]` to float32 `[..., out_features]`, with a matmul in `dtype`."""
        outputs = matmul(inputs.reshape(-1, inputs.shape[-1]), self.kernel[...], dtype)
        if self.bias is not None:
            outputs = add_bias(outputs, self.bias[...], dtype)
        return outputs.reshape(*inputs.shape[:-1], outputs.shape[-1])


class LayerNorm(nnx.Module):
    """Normalizes the last axis to zero mean and unit variance, then scales and shifts it.

    Args:
        feature_count: The size of the last axis.
        epsilon: The constant that is added to the variance.
        rngs: None for shapes only. No key is drawn from it.
        use_bias: Whether to add a bias, which starts at zero.
    """

    def __init__(
        self, feature_count: int, epsilon: float, rngs: nnx.Rngs | None, use_bias: bool = True
    ) -> None:
        self.scale = init_constant_param(rngs, 1, feature_count)
        self.bias = init_constant_param(rngs, 0, feature_count) if use_bias else None
        self.epsilon = epsilon

    def __call__(self, inputs: Array) -> Array:
        """Normalizes `inputs` of shape `[..., feature_count]`."""
        centered = inputs - inputs.mean(-1, keepdims=True)
        variance = jnp.square(centered).mean(-1, keepdims=True)
        scaled = centered * jax.lax.rsqrt(variance + self.epsilon) * self.scale[...]
        return scaled if self.bias is None else scaled + self.bias[...]
