"""Matmuls and reductions with float32 accumulation and a selectable operand dtype."""

import functools

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import DTypeLike

from ovo_jax.ops import cpu


def matmul(lhs: Array, rhs: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """Computes `lhs @ rhs` with the operands cast to `dtype`, in the backward pass too.

    Args:
        lhs: An array of shape `[..., m, k]`.
        rhs: An array of shape `[..., k, n]`, with the same leading axes.
        dtype: The operand dtype. float32 is full precision on every device, never TF32. It also
            accepts vectors.

    Returns:
        A float32 array of shape `[..., m, n]`.
    """
    if jnp.dtype(dtype) == jnp.float32:
        return jnp.matmul(lhs.astype(dtype), rhs.astype(dtype), precision="highest")
    matmul_fn = cpu.low_precision_matmul if cpu.is_enabled() else _low_precision_matmul
    return matmul_fn(lhs, rhs, dtype, (lhs.dtype, rhs.dtype))


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _low_precision_matmul(lhs: Array, rhs: Array, dtype: DTypeLike, input_dtypes: tuple) -> Array:
    return jnp.matmul(lhs.astype(dtype), rhs.astype(dtype), preferred_element_type=jnp.float32)


def _run_matmul_forward(lhs: Array, rhs: Array, dtype: DTypeLike, _: tuple) -> tuple[Array, tuple]:
    operands = lhs.astype(dtype), rhs.astype(dtype)
    return matmul(*operands, dtype), operands


def _run_matmul_backward(
    dtype: DTypeLike, input_dtypes: tuple, operands: tuple, cotangent: Array
) -> tuple[Array, Array]:
    # Autodiff would multiply by the float32 cotangent, and therefore in float32.
    lhs, rhs = operands
    lhs_gradient, rhs_gradient = matmul(cotangent, rhs.mT, dtype), matmul(lhs.mT, cotangent, dtype)
    return lhs_gradient.astype(input_dtypes[0]), rhs_gradient.astype(input_dtypes[1])


_low_precision_matmul.defvjp(_run_matmul_forward, _run_matmul_backward)


def matmul_with_softmax(logits: Array, values: Array, dtype: DTypeLike) -> Array:
    """Computes `matmul(softmax(logits), values, dtype)`. The softmax is over the last axis."""
    if not cpu.is_enabled():
        return matmul(jax.nn.softmax(logits), values, dtype)
    max_logits = cpu.compute_row_max(lambda columns: logits[..., columns], logits.shape[-1])
    outputs, normalizer = cpu.matmul_with_row_sums(
        jnp.exp(logits - max_logits), values, functools.partial(matmul, dtype=dtype)
    )
    return outputs / normalizer


def compute_inner_products(lhs: Array, rhs: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """Computes `matmul(lhs, rhs.T, dtype)` without copying the transpose, and without a gradient.

    Args:
        lhs: An array of shape `[m, k]`.
        rhs: An array of shape `[n, k]`.
        dtype: The operand dtype.

    Returns:
        A float32 array of shape `[m, n]`.
    """
    lhs, rhs = jax.lax.stop_gradient((lhs, rhs))
    if jnp.dtype(dtype) == jnp.float32 or not cpu.is_enabled():
        return matmul(lhs, rhs.T, dtype)
    operands = cpu.cast_operand(lhs, dtype), cpu.cast_operand(rhs, dtype)
    return cpu.compute_einsum(*operands, "ij,kj->ik")


def constrain_row_major_layout(array: Array) -> Array:
    """Returns `array`. On a CPU, XLA materializes it and its gradient in row-major layout."""
    return cpu.constrain_row_major_layout(array) if cpu.is_enabled() else array


def add_bias(values: Array, bias: Array, dtype: DTypeLike) -> Array:
    """Adds a bias to each row.

    Args:
        values: An array of shape `[n, features]`.
        bias: An array of shape `[features]`.
        dtype: On a CPU, the operand dtype of the matmul that computes the gradient of `bias`.
    """
    if cpu.is_enabled():
        return cpu.add_bias(values, bias, functools.partial(matmul, dtype=dtype))
    return values + bias


def compute_squared_norm(array: Array) -> Array:
    """Returns the sum of the squares of all elements of `array`."""
    if cpu.is_enabled():
        return cpu.compute_squared_norm(array)
    return optax.tree.norm(array, squared=True)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def compute_bilinear_form(lhs: Array, rhs: Array, kernel: Array, dtype: DTypeLike) -> Array:
    """Multiplies the flattened outer product of each pair of rows by `kernel`.

    Args:
        lhs: An array of shape `[n, i]`.
        rhs: An array of shape `[n, j]`.
        kernel: An array of shape `[i * j, k]`.
        dtype: The operand dtype of the matmul with `kernel`.

    Returns:
        A float32 array of shape `[n, k]`.
    """
    return matmul(_compute_outer_products(lhs, rhs, dtype), kernel, dtype)


def _compute_outer_products(lhs: Array, rhs: Array, dtype: DTypeLike) -> Array:
    outer_products = (lhs[:, :, None] * rhs[:, None, :]).astype(dtype)
    return constrain_row_major_layout(outer_products).reshape(len(lhs), -1)


def _run_bilinear_forward(
    lhs: Array, rhs: Array, kernel: Array, dtype: DTypeLike
) -> tuple[Array, tuple]:
    return compute_bilinear_form(lhs, rhs, kernel, dtype), (lhs, rhs, kernel)


def _run_bilinear_backward(dtype: DTypeLike, operands: tuple, cotangent: Array) -> tuple:
    # Autodiff would store the outer products, and materialize two more arrays of their size.
    lhs, rhs, kernel = operands
    _, kernel_vjp = jax.vjp(
        lambda kernel: matmul(_compute_outer_products(lhs, rhs, dtype), kernel, dtype), kernel
    )
    outer_gradient = matmul(cotangent, kernel.T, dtype).reshape(*lhs.shape, -1)
    lhs_gradient = matmul(outer_gradient, rhs[..., None])
    rhs_gradient = matmul(lhs[:, None], outer_gradient)
    return lhs_gradient[..., 0], rhs_gradient[:, 0], *kernel_vjp(cotangent)


compute_bilinear_form.defvjp(_run_bilinear_forward, _run_bilinear_backward)
