"""Both forms of each operation against NumPy."""

import functools

import jax
import numpy as np
import pytest

from ovo_jax.ops import linalg

pytestmark = pytest.mark.usefixtures("each_backend")

TOLERANCES = {"float32": 1e-5, "bfloat16": 0.02}


def sample_arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


def compute_value_and_gradients(function, operands, cotangent):
    @jax.jit
    def run_vjp(operands, cotangent):
        value, vjp_fn = jax.vjp(function, *operands)
        return value, *vjp_fn(cotangent)

    return run_vjp(operands, cotangent)


def assert_all_close(actual_arrays, expected_arrays, dtype):
    for actual, expected in zip(actual_arrays, expected_arrays, strict=True):
        assert actual.dtype == np.float32
        np.testing.assert_allclose(actual, expected, atol=TOLERANCES[dtype] * abs(expected).max())


@pytest.mark.parametrize(
    "shapes", [((40, 64), (64, 24)), ((2, 3, 16, 8), (2, 3, 8, 32)), ((1, 8), (8, 1))]
)
def test_bfloat16_matmul_and_its_gradients_are_close_to_float32(shapes):
    lhs, rhs, cotangent = sample_arrays(*shapes, (*shapes[0][:-1], shapes[1][-1]))
    matmul_fn = functools.partial(linalg.matmul, dtype="bfloat16")
    actual = compute_value_and_gradients(matmul_fn, (lhs, rhs), cotangent)
    assert_all_close(actual, (lhs @ rhs, cotangent @ rhs.mT, lhs.mT @ cotangent), "bfloat16")


def test_bfloat16_matmul_has_bfloat16_operands_in_the_backward_pass():
    gradient_fn = jax.grad(lambda lhs, rhs: linalg.matmul(lhs, rhs, "bfloat16").sum(), (0, 1))
    hlo = jax.jit(gradient_fn).lower(*sample_arrays((4, 6), (6, 5))).as_text()
    signatures = [line.rpartition(" : ")[2] for line in hlo.splitlines() if "dot_general" in line]
    assert [signature.count("bf16") for signature in signatures] == [2, 2]


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_inner_products_equal_a_transposed_matmul(dtype):
    lhs, rhs = sample_arrays((5, 16), (7, 16))
    actual = jax.jit(lambda *operands: linalg.compute_inner_products(*operands, dtype))(lhs, rhs)
    assert_all_close([actual], [lhs @ rhs.T], dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_bias_gradient_is_a_sum_over_rows(dtype):
    values, bias, cotangent = sample_arrays((9, 4), (4,), (9, 4))
    add_fn = functools.partial(linalg.add_bias, dtype=dtype)
    actual = compute_value_and_gradients(add_fn, (values, bias), cotangent)
    assert_all_close(actual, (values + bias, cotangent, cotangent.sum(0)), dtype)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_bilinear_form_and_its_gradients_match_einsum(dtype):
    lhs, rhs, kernel, cotangent = sample_arrays((9, 4), (9, 6), (4, 6, 5), (9, 5))
    actual = compute_value_and_gradients(
        lambda *operands: linalg.compute_bilinear_form(*operands, dtype),
        (lhs, rhs, kernel.reshape(24, 5)),
        cotangent,
    )
    expected = (
        np.einsum("ni,nj,ijk->nk", lhs, rhs, kernel),
        np.einsum("nk,nj,ijk->ni", cotangent, rhs, kernel),
        np.einsum("nk,ni,ijk->nj", cotangent, lhs, kernel),
        np.einsum("ni,nj,nk->ijk", lhs, rhs, cotangent).reshape(24, 5),
    )
    assert_all_close(actual, expected, dtype)


def test_squared_norm_includes_every_element():
    arrays = sample_arrays((), (5,), (7, 3), (24, 2, 3))
    actual = jax.jit(lambda arrays: jax.tree.map(linalg.compute_squared_norm, arrays))(arrays)
    np.testing.assert_allclose(actual, [(array**2).sum() for array in arrays], rtol=1e-5)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_matmul_with_softmax_and_its_gradients_match_the_formula(dtype):
    logits, values, cotangent = sample_arrays((2, 5, 40), (2, 40, 6), (2, 5, 6))
    weights = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    weight_gradient = cotangent @ values.mT
    logit_gradient = weights * (
        weight_gradient - (weights * weight_gradient).sum(-1, keepdims=True)
    )
    matmul_fn = functools.partial(linalg.matmul_with_softmax, dtype=dtype)
    actual = compute_value_and_gradients(matmul_fn, (logits + 100, values), cotangent)
    assert_all_close(actual, (weights @ values, logit_gradient, weights.mT @ cotangent), dtype)
