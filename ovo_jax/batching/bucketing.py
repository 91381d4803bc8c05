"""Selects the few batch shapes that a stage compiles, according to its `BatchingPolicy`."""

import statistics
from collections.abc import Collection, Sequence

from ovo_jax.batching import candidate_bucketing, document_bucketing, fixed_bucketing
from ovo_jax.batching.packing import BatchShape, Bucket
from ovo_jax.batching.windows import BatchingPolicy, Window

TrainingBuckets = candidate_bucketing.CandidateBuckets | document_bucketing.DocumentBuckets


def build_training_buckets(
    windows: Sequence[Window],
    sampled_windows: Sequence[Window],
    policy: BatchingPolicy,
    batch_size: int,
    epoch_count: int = 1,
) -> TrainingBuckets:
    """Selects the shapes for a whole training stage.

    Args:
        windows: Every window, with all its candidates.
        sampled_windows: The windows of one epoch, after negative sampling.
        policy: The stage's policy.
        batch_size: The mean size of a batch, in `policy.batch_size_unit`.
        epoch_count: The epochs over which compilation is amortized.

    Returns:
        An object whose `assign_windows` maps any epoch's windows to shapes.
    """
    if policy.batch_size_unit == "candidates":
        return candidate_bucketing.CandidateBuckets(
            windows, sampled_windows, policy, batch_size, epoch_count
        )
    mean_length = statistics.fmean(window.token_count for window in sampled_windows)
    window_size = mean_length if policy.batch_size_unit == "tokens" else 1
    return document_bucketing.DocumentBuckets(sampled_windows, batch_size / window_size)


def bucket_for_inference(
    windows: Sequence[Window],
    policy: BatchingPolicy,
    tokens_per_batch: int,
    compiled_shapes: Collection[BatchShape] = (),
) -> list[Bucket]:
    """Selects shapes for one call's windows, and packs them.

    Args:
        windows: The windows to run.
        policy: The stage's policy.
        tokens_per_batch: The approximate number of tokens and markers in a batch.
        compiled_shapes: Shapes to prefer where they add little padding.

    Returns:
        Buckets that hold every window once.
    """
    if policy.row_sizes:
        return fixed_bucketing.bucket_windows(windows, policy, tokens_per_batch, compiled_shapes)
    if policy.batch_size_unit == "candidates":
        return candidate_bucketing.bucket_windows(
            windows, policy, tokens_per_batch, compiled_shapes
        )
    return document_bucketing.bucket_windows(windows, policy, tokens_per_batch)
