"""Both forms of attention against a NumPy softmax under a dense mask."""

import jax
import numpy as np
import pytest
import scipy.special
from msgspec.structs import replace

from ovo_jax.ops.attention import KeyValues, SequenceLayout, compute_attention, reference
from ovo_jax.ops.dropout import Dropout
from ovo_jax.runtime.backend import get_backend

pytestmark = pytest.mark.usefixtures("each_backend")

TOKEN_COUNT, QUERY_COUNT, HEAD_SIZE = 40, 6, 8


def sample_stream(rng, length):
    keys, values = rng.normal(size=(2, 2, 3, length, HEAD_SIZE)).astype(np.float32)
    segment_ids = np.tile(1 + 2 * np.arange(length) // length, (2, 1))
    return KeyValues(keys, values, SequenceLayout(segment_ids, rng.integers(0, 9, (2, length))))


def compute_dense_attention(queries, layout, text, markers, local_window_size):
    keys, values = (np.concatenate([stream[i] for stream in (text, *markers)], 2) for i in (0, 1))
    key_positions = np.concatenate([stream.layout.position_ids for stream in (text, *markers)], 1)
    text_mask = layout.segment_ids[:, :, None] == text.layout.segment_ids[:, None]
    marker_mask = np.tile(np.eye(QUERY_COUNT, dtype=bool), (2, 1, len(markers)))
    mask = np.concatenate([text_mask, marker_mask], -1)
    if local_window_size is not None:
        mask &= abs(layout.position_ids[:, :, None] - key_positions[:, None]) <= local_window_size
    logits = np.where(mask[:, None], queries @ keys.mT / HEAD_SIZE**0.5, -np.inf)
    weights = scipy.special.softmax(logits, -1)
    return weights @ values, weights[..., :TOKEN_COUNT]


@pytest.mark.parametrize(
    ("marker_count", "local_window_size", "dtype", "tolerance"),
    [(0, None, "float32", 1e-5), (2, 3, "float32", 1e-5), (2, None, "bfloat16", 0.03)],
)
def test_attention_matches_a_dense_softmax(marker_count, local_window_size, dtype, tolerance):
    rng = np.random.default_rng(0)
    queries, _, layout = sample_stream(rng, QUERY_COUNT)
    text = sample_stream(rng, TOKEN_COUNT)
    markers = [sample_stream(rng, QUERY_COUNT) for _ in range(marker_count)]

    @jax.jit
    def run_attention(queries, layout, text, markers):
        return compute_attention(
            queries.astype(dtype),
            layout,
            text,
            marker_key_values=markers,
            local_window_size=local_window_size,
            return_weights=True,
        )

    output = run_attention(queries, layout, text, markers)
    assert output.values.dtype == dtype
    expected_arrays = compute_dense_attention(queries, layout, text, markers, local_window_size)
    for actual, expected in zip(output, expected_arrays, strict=True):
        np.testing.assert_allclose(np.asarray(actual, np.float32), expected, atol=tolerance)


def test_dropout_applies_to_the_weights_after_normalization():
    rng = np.random.default_rng(0)
    queries, _, layout = sample_stream(rng, QUERY_COUNT)
    text = sample_stream(rng, TOKEN_COUNT)

    @jax.jit
    def run_attention(queries, layout, text):
        dropout = Dropout(jax.random.key(0))
        return compute_attention(
            queries, layout, text, dropout=dropout, dropout_rate=0.5, return_weights=True
        )

    values, weights = map(np.asarray, run_attention(queries, layout, text))
    _, full_weights = compute_dense_attention(queries, layout, text, [], None)
    assert (weights[full_weights > 0] == 0).mean() == pytest.approx(0.5, abs=0.1)
    np.testing.assert_allclose(weights, 2 * full_weights * (weights > 0), atol=1e-5)
    np.testing.assert_allclose(values, weights @ text.values, atol=1e-5)


@pytest.mark.parametrize("local_window_size", [None, 3])
def test_fused_attention_matches_the_unfused_values_and_gradients(local_window_size, monkeypatch):
    rng = np.random.default_rng(0)
    keys, values, layout = sample_stream(rng, TOKEN_COUNT)
    arrays = tuple(jax.numpy.bfloat16(a) for a in (rng.normal(size=keys.shape), keys, values))

    def run_attention(queries, keys, values):
        text = KeyValues(keys, values, layout)
        return compute_attention(queries, layout, text, local_window_size=local_window_size).values

    def compute_values_and_gradients():
        outputs, compute_vjp = jax.vjp(jax.jit(lambda *arrays: run_attention(*arrays)), *arrays)
        return np.array([outputs, *compute_vjp(arrays[0])], np.float32)

    expected = compute_values_and_gradients()
    implementation = "cudnn" if jax.default_backend() == "gpu" else "xla"
    backend = replace(get_backend(), fused_attention=implementation)
    monkeypatch.setattr(reference, "get_backend", lambda: backend)
    monkeypatch.setattr(reference, "matmul", None)  # The unfused path would fail.
    np.testing.assert_allclose(compute_values_and_gradients(), expected, atol=0.06, rtol=0.02)
