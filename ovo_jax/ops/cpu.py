"""The forms of operations that XLA's CPU backend runs fastest.

Each equals its plain form up to rounding. Only the other modules of `ops` call them, and only if
`is_enabled()`.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint
from jax.typing import DTypeLike

from ovo_jax.runtime.backend import get_backend

MatmulFn = Callable[[Array, Array], Array]

_BFLOAT16_NAN_BITS = 0x7FC0
_VECTOR_LANES = 16
_FOLD_COUNT = 8  # The number of slices that are combined elementwise before a reduction.


def is_enabled() -> bool:
    """Returns whether the backend selects this module's forms. It is read at trace time."""
    return get_backend().is_cpu


def constrain_row_major_layout(array: Array) -> Array:
    """Makes XLA materialize `array` and its gradient in row-major layout.

    XLA otherwise folds an adjacent transpose into a matmul, which then falls back to float32 (three
    times slower) or has no kernel. A transpose that is fused with a concatenation is not
    vectorized.
    """
    if _is_sharded():
        return array
    return with_layout_constraint(array, Layout(tuple(range(array.ndim))))


def _is_sharded() -> bool:
    """If so, a layout constraint would make XLA gather the whole array on every device."""
    return jax.sharding.get_abstract_mesh().size > 1


def cast_operand(values: Array, dtype: DTypeLike) -> Array:
    """Equals `values.astype(dtype)`, whose bfloat16 rounding halves the speed of its fusion.

    XLA considers this form cheap and duplicates it in each consumer, so no transpose may read it.
    """
    if (values.dtype, jnp.dtype(dtype)) != ("float32", "bfloat16"):
        return values.astype(dtype)
    bits = jax.lax.bitcast_convert_type(values, jnp.uint32)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    upper_bits = jnp.where(jnp.isnan(values), _BFLOAT16_NAN_BITS, nearest_even).astype(jnp.uint16)
    return jax.lax.bitcast_convert_type(upper_bits, dtype)


def compute_einsum(lhs: Array, rhs: Array, subscripts: str = "...ik,...kj->...ij") -> Array:
    """Contracts the low-precision `lhs` and `rhs` into float32, with no transpose folded in."""
    if _is_sharded():
        lhs, rhs = lhs.astype(jnp.float32), rhs.astype(jnp.float32)
    operands = constrain_row_major_layout(lhs), constrain_row_major_layout(rhs)
    return constrain_row_major_layout(
        jnp.einsum(subscripts, *operands, preferred_element_type=jnp.float32)
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def low_precision_matmul(lhs: Array, rhs: Array, dtype: DTypeLike, input_dtypes: tuple) -> Array:
    """Computes `lhs @ rhs` from operands in `dtype`. Its gradients have `input_dtypes`."""
    return compute_einsum(cast_operand(lhs, dtype), cast_operand(rhs, dtype))


def _should_transpose_lhs(lhs: Array, rhs: Array) -> bool:
    """The gradient of `rhs` transposes either `lhs`, or the cotangent and the result.

    A transpose is a copy, so the smaller side is transposed.
    """
    return lhs.size <= math.prod(lhs.shape[:-1]) * rhs.shape[-1] + rhs.size


def _run_matmul_forward(lhs: Array, rhs: Array, dtype: DTypeLike, _: tuple) -> tuple[Array, tuple]:
    lhs = lhs.astype(dtype) if _should_transpose_lhs(lhs, rhs) else cast_operand(lhs, dtype)
    # Under `jax.vjp` of a jitted function, an unconstrained transposed residual is read wrongly.
    rhs = constrain_row_major_layout(cast_operand(rhs, dtype))
    return compute_einsum(lhs, rhs), (lhs, rhs)


def _run_matmul_backward(
    dtype: DTypeLike, input_dtypes: tuple, operands: tuple, cotangent: Array
) -> tuple[Array, Array]:
    lhs, rhs = operands
    if _should_transpose_lhs(lhs, rhs):
        cotangent = cast_operand(cotangent, dtype)
        rhs_gradient = compute_einsum(lhs.mT, cotangent)
    else:
        cotangent = cotangent.astype(dtype)
        transposed = compute_einsum(cotangent.mT, lhs).astype(dtype)
        rhs_gradient = constrain_row_major_layout(transposed.mT)
    lhs_gradient = compute_einsum(cotangent, rhs, "...ij,...kj->...ik")
    return lhs_gradient.astype(input_dtypes[0]), rhs_gradient.astype(input_dtypes[1])


low_precision_matmul.defvjp(_run_matmul_forward, _run_matmul_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def add_bias(values: Array, bias: Array, matmul_fn: MatmulFn) -> Array:
    """Adds `bias` to each row of `values`. Its gradient uses `matmul_fn`, which beats a sum."""
    return values + bias


def _run_bias_backward(matmul_fn: MatmulFn, _: None, cotangent: Array) -> tuple[Array, Array]:
    return cotangent, matmul_fn(jnp.ones((2, len(cotangent))), cotangent)[0]


add_bias.defvjp(lambda values, bias, _: (values + bias, None), _run_bias_backward)


@jax.custom_jvp
def gelu(values: Array) -> Array:
    """Computes the exact GELU of `values`, with a derivative that recomputes `erf`."""
    return 0.5 * values * (1 + jax.lax.erf(values * 0.5**0.5))


def _compute_gelu_derivative(values: Array) -> Array:
    # With the forward pass's sign, XLA would store that erf, which is slower than recomputing it.
    normal_cdf = 0.5 * (1 - jax.lax.erf(values * -(0.5**0.5)))
    return normal_cdf + values * jnp.exp(-0.5 * values**2) / math.sqrt(2 * math.pi)


gelu.defjvps(lambda tangent, _, values: tangent * _compute_gelu_derivative(values))


def compute_squared_norm(array: Array) -> Array:
    """Sums the squares of `array`. Adding its slices first avoids materializing every square."""
    slices = jnp.split(array, math.gcd(len(array), _FOLD_COUNT)) if array.ndim > 1 else [array]
    return functools.reduce(jnp.add, map(jnp.square, slices)).sum()


def compute_row_max(compute_columns: Callable[[slice], Array], column_count: int) -> Array:
    """Computes a maximum over the last axis, mostly as an elementwise maximum of column slices.

    A CPU compares two vectors quickly, but reduces one vector slowly.

    Args:
        compute_columns: A function from a slice of the last axis to that part of the array.
        column_count: The size of the last axis.

    Returns:
        The maximum, of shape `[..., 1]`, without a gradient.
    """
    vector_count = math.ceil(column_count / (_FOLD_COUNT * _VECTOR_LANES))
    size = min(vector_count * _VECTOR_LANES, column_count)
    starts = [*range(0, column_count - size, size), column_count - size]
    slices = (jax.lax.stop_gradient(compute_columns(slice(i, i + size))) for i in starts)
    folded = functools.reduce(jnp.maximum, slices)
    if size > _VECTOR_LANES:
        return compute_row_max(lambda columns: folded[..., columns], size)
    return folded.max(-1, keepdims=True)


def matmul_with_row_sums(lhs: Array, rhs: Array, matmul_fn: MatmulFn) -> tuple[Array, Array]:
    """Computes `lhs @ rhs` and the row sums of `lhs` in one call of `matmul_fn`.

    With the matmul as its only consumer, `lhs` is never materialized in float32.

    Args:
        lhs: An array of shape `[..., m, k]`.
        rhs: An array of shape `[..., k, n]`.
        matmul_fn: The matmul.

    Returns:
        Arrays of shapes `[..., m, n]` and `[..., m, 1]`.
    """
    rhs_with_ones = jnp.pad(rhs, [(0, 0)] * (rhs.ndim - 1) + [(0, 1)], constant_values=1)
    outputs, row_sums = jnp.split(matmul_fn(lhs, rhs_with_ones), [rhs.shape[-1]], axis=-1)
    return outputs, row_sums
