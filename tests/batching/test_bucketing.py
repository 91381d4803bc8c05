"""Bucketing, packing and collation together: every candidate must reach the model intact."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from more_itertools import chunked

from ovo_jax.batching.bucketing import bucket_for_inference, build_training_buckets
from ovo_jax.batching.collation import collate_batch
from ovo_jax.batching.packing import BatchShape, Bucket, pack_windows
from ovo_jax.batching.windows import BatchingPolicy
from tests import support

DEFAULT_POLICY = BatchingPolicy()

window_sizes = st.lists(st.tuples(st.integers(1, 40), st.integers(0, 50)), min_size=1, max_size=20)
policies = st.builds(
    BatchingPolicy,
    can_split_window=st.booleans(),
    batch_size_unit=st.sampled_from(["candidates", "windows", "tokens"]),
    max_windows_per_row=st.sampled_from([0, 1, 3]),
    row_sizes=st.sampled_from([(), ((8, 4), (40, 8), (40, 16))]),
    overflow_row_sizes=st.just(((40, 50),)),
)


def make_windows(sizes, markers_per_candidate=2):
    rng = np.random.default_rng(0)
    return [support.make_random_window(rng, *size, markers_per_candidate, 100) for size in sizes]


def bucket_for_training(windows, policy, batch_size):
    buckets = build_training_buckets(windows, windows, policy, batch_size)
    for shape, indices in buckets.assign_windows(windows).items():
        selected = [windows[index] for index in indices]
        yield Bucket(indices, shape, pack_windows(selected, range(len(indices)), shape, policy))


def iter_candidate_inputs(batch):
    """Yields what the model sees of each candidate, read from the batch's arrays alone."""
    inputs = batch.inputs
    for row, candidate in np.argwhere(batch.candidate_mask):
        is_visible = inputs.segment_ids[row] == inputs.marker_segment_ids[row, candidate]
        assert inputs.position_ids[row, is_visible].tolist() == list(range(is_visible.sum()))
        assert is_visible[batch.token_indices[row, candidate]].all()
        arrays = (
            batch.candidate_features.candidate_id[row, candidate],
            inputs.input_ids[row, is_visible],
            inputs.marker_ids[row, candidate],
            inputs.marker_position_ids[row, candidate],
            inputs.position_ids[row, batch.token_indices[row, candidate]],
        )
        yield [array.tolist() for array in arrays]


@given(window_sizes, policies, st.sampled_from([0, 2]), st.integers(1, 200), st.booleans())
def test_every_candidate_is_packed_once_with_its_tokens(
    sizes, policy, markers_per_candidate, batch_size, is_training
):
    windows = make_windows([*sizes, (3, 1)], markers_per_candidate)
    bucket_windows = bucket_for_training if is_training else bucket_for_inference
    actual = []
    for indices, shape, rows in bucket_windows(windows, policy, batch_size):
        selected = [windows[index] for index in indices]
        for batch_rows in chunked(rows, shape.row_count):
            actual += iter_candidate_inputs(collate_batch(selected, batch_rows, shape, policy))
        assert all(len(row) <= (policy.max_windows_per_row or len(row)) for row in rows)
        if not policy.can_split_window:
            assert sum(map(len, rows)) == sum(len(window) > 0 for window in selected)
    expected = [
        [
            array.tolist()
            for array in (
                window.candidate_features.candidate_id[index],
                window.input_ids,
                window.marker_ids[index],
                window.marker_position_ids[index],
                window.token_indices[index],
            )
        ]
        for window in windows
        for index in range(len(window))
    ]
    assert sorted(actual) == sorted(expected)


@pytest.mark.parametrize(("spans_per_token", "batch_size"), [(5.8, 1184), (0.025, 30)])
def test_abstract_sized_windows_leave_little_padding(spans_per_token, batch_size):
    lengths = np.random.default_rng(0).gamma(7, 22, 400).clip(30, 380).astype(int)
    windows = make_windows([(length, 1 + int(length * spans_per_token)) for length in lengths])
    ((_, shape, rows),) = bucket_for_training(windows, DEFAULT_POLICY, batch_size)
    used_positions = sum(window.token_count + 2 * len(window) for window in windows)
    assert used_positions / (len(rows) * (shape.sequence_length + 2 * shape.max_candidates)) > 0.85
    mean_batch_size = sum(map(len, windows)) * shape.row_count / len(rows)
    assert mean_batch_size == pytest.approx(batch_size, rel=0.15)


@pytest.mark.parametrize(
    ("size", "policy"),
    [((20, 1), DEFAULT_POLICY), ((10, 9), BatchingPolicy(can_split_window=False))],
)
def test_window_that_exceeds_a_row_is_refused(size, policy):
    with pytest.raises(ValueError, match="more tokens, candidates"):
        pack_windows(make_windows([size]), [0], BatchShape(1, 16, 8), policy)


def test_many_short_windows_share_the_training_rows_of_long_ones():
    windows = make_windows([(200, 900)] * 20 + [(30, 4)] * 30, markers_per_candidate=0)
    policy = BatchingPolicy(can_split_window=False, batch_size_unit="tokens")
    ((_, shape, rows),) = bucket_for_training(windows, policy, 512)
    token_count = sum(window.token_count for window in windows)
    assert token_count / (len(rows) * shape.sequence_length) > 0.7


@pytest.mark.parametrize(("candidate_count", "expected"), [(700, 2000), (3500, 8000)])
def test_fixed_row_size_follows_the_candidate_density(candidate_count, expected):
    policy = BatchingPolicy(can_split_window=False, row_sizes=((512, 2000), (512, 8000)))
    windows = make_windows([(250, candidate_count)] * 10, markers_per_candidate=0)
    ((_, shape, rows),) = bucket_for_inference(windows, policy, 1024)
    assert (shape.max_candidates, len(rows)) == (expected, 5)


def test_stream_of_similar_chunks_reuses_compiled_shapes():
    rng, compiled_shapes = np.random.default_rng(0), set()
    for _ in range(12):
        lengths = rng.integers(60, 120, 300)
        lengths[0] = rng.integers(100, 150)
        windows = make_windows([(length, 2 * length) for length in lengths])
        buckets = bucket_for_inference(windows, DEFAULT_POLICY, 1024, compiled_shapes)
        compiled_shapes |= {bucket.shape for bucket in buckets}
    assert len(compiled_shapes) <= 2
    (small,) = bucket_for_inference(make_windows([(9, 20)]), DEFAULT_POLICY, 1024, compiled_shapes)
    assert small.shape.sequence_length == 64 and small.shape.max_candidates <= 32
