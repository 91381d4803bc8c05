"""Selects shapes for batches that are sized in whole windows, or in their tokens.

Most windows share a default shape. An outlier gets a power-of-two multiple of it.
"""

import collections
import sys
from collections.abc import Callable, Sequence

import numpy as np

from ovo_jax.batching.packing import (
    BatchShape,
    Bucket,
    WindowSlice,
    fits_in_row,
    pack_windows,
    round_up,
    round_up_to_power_of_two,
)
from ovo_jax.batching.windows import BatchingPolicy, Window

# Capacity over the mean row's need. Candidates and pooling groups get more, so tokens fill a row.
_CANDIDATE_SLACK, _TOKEN_SLACK = 1.2, 1.03
_MIN_ROW_LENGTH = 128
_LOOKAHEAD = 512
_MAX_SMALL_CALL_WINDOWS = 32
_UNPACKED_POOLING_GROUPS = 48, 24  # Entities and sentences: enough for nearly any single chunk.


class DocumentBuckets:
    """Training shapes.

    Args:
        windows: The windows of one epoch.
        batch_size: The mean number of windows in a batch of the default shape.
    """

    def __init__(self, windows: Sequence[Window], batch_size: float) -> None:
        lengths = _get_chunk_lengths(windows)
        batch_tokens = _TOKEN_SLACK * lengths.mean() * min(batch_size, len(windows))
        target_length = max(lengths.max(), min(3 * lengths.mean(), 512))
        row_count = max(round(batch_tokens / target_length), 1)
        row_length = round_up(max(lengths.max(), batch_tokens / row_count), 16)
        self.default_shape = _build_shape(
            windows, row_count, row_length, lambda size: round_up(size, 8)
        )

    def assign_windows(self, windows: Sequence[Window]) -> dict[BatchShape, list[int]]:
        """Returns the indices of the windows that are packed in each shape."""
        return _group_by_shape(windows, self.default_shape)


def bucket_windows(
    windows: Sequence[Window], policy: BatchingPolicy, tokens_per_batch: int
) -> list[Bucket]:
    """Implements `bucketing.bucket_for_inference` for batches that are sized in windows."""
    if not (
        policy.skips_padded_candidates
        and len(windows) > _MAX_SMALL_CALL_WINDOWS
        and np.median(_get_chunk_lengths(windows)) > _MIN_ROW_LENGTH
    ):
        return _bucket_packed(windows, policy, tokens_per_batch)
    group_sizes = _UNPACKED_POOLING_GROUPS[: len(windows[0].pooling_groups)]
    capacity = BatchShape(1, sys.maxsize, _UNPACKED_POOLING_GROUPS[0] ** 2, group_sizes)
    whole_windows = policy._replace(can_split_window=False)
    regular: list[int] = []
    outliers: list[int] = []
    for index, window in enumerate(windows):
        is_regular = window.chunk_count == 1 and fits_in_row(window, capacity, whole_windows)
        (regular if is_regular else outliers).append(index)
    buckets = [
        bucket._replace(window_indices=[outliers[index] for index in bucket.window_indices])
        for bucket in _bucket_packed([windows[i] for i in outliers], policy, tokens_per_batch)
    ]
    return buckets + _bucket_unpacked(windows, regular, capacity, tokens_per_batch)


def _bucket_unpacked(
    windows: Sequence[Window], indices: list[int], capacity: BatchShape, tokens_per_batch: int
) -> list[Bucket]:
    """One window per row, batched by length, so no attention is computed across windows."""
    pending = sorted(indices, key=lambda index: windows[index].token_count)
    indices_by_shape: dict[BatchShape, list[int]] = collections.defaultdict(list)
    while pending:
        length = round_up(max(windows[pending[-1]].token_count, _MIN_ROW_LENGTH), 32)
        row_count = max(round(tokens_per_batch / length), 1)
        shape = capacity._replace(row_count=row_count, sequence_length=length)
        indices_by_shape[shape] += pending[-row_count:]
        del pending[-row_count:]
    buckets = []
    for shape, members in indices_by_shape.items():
        # Every row of a batch costs as much as the one with the most candidates.
        members.sort(key=lambda index: -len(windows[index]))
        rows = [[WindowSlice(row, 0, len(windows[index]))] for row, index in enumerate(members)]
        buckets.append(Bucket(members, shape, rows))
    return buckets


def _bucket_packed(
    windows: Sequence[Window], policy: BatchingPolicy, tokens_per_batch: int
) -> list[Bucket]:
    if not windows:
        return []
    lengths, is_large = _get_chunk_lengths(windows), len(windows) > _MAX_SMALL_CALL_WINDOWS
    row_length = max(round_up_to_power_of_two(lengths.max()), _MIN_ROW_LENGTH)
    if is_large and 2 * lengths.mean() > row_length:
        row_length += row_length // 8  # So that two windows of the mean length fit.
    default_shape = _build_shape(
        windows,
        max(tokens_per_batch // row_length, 1),
        row_length,
        _round_up_to_bucket_size if is_large else round_up_to_power_of_two,
    )
    buckets = []
    for shape, indices in _group_by_shape(windows, default_shape).items():
        indices.sort(key=lambda index: -windows[index].token_count)
        selected = [windows[index] for index in indices]
        rows = pack_windows(selected, range(len(indices)), shape, policy, _LOOKAHEAD)
        row_count = min(shape.row_count, round_up_to_power_of_two(len(rows)))
        buckets.append(Bucket(indices, shape._replace(row_count=row_count), rows))
    return buckets


def _round_up_to_bucket_size(size: float) -> int:
    """The sizes are 8, 16, 24, 32, 48, 64, 96, ..., and from 512 on 640, 768, 896, ..."""
    return round_up(size, max(round_up_to_power_of_two(size) // (8 if size > 512 else 4), 8))


def _group_by_shape(
    windows: Sequence[Window], default_shape: BatchShape
) -> dict[BatchShape, list[int]]:
    indices_by_shape = collections.defaultdict(list)
    for index, window in enumerate(windows):
        indices_by_shape[_scale_shape(default_shape, window)].append(index)
    return indices_by_shape


def _scale_shape(shape: BatchShape, window: Window) -> BatchShape:
    """Multiplies the sizes of `shape` by powers of two until it holds `window`."""
    row_count, row_length, max_candidates, max_groups = shape
    if window.chunk_count > 1:
        chunk_count = round_up_to_power_of_two(window.chunk_count)
        row_count, row_length = max(row_count // chunk_count, 1), window.chunk_length * chunk_count
    sizes = zip(window.pooling_groups.values(), max_groups, strict=True)
    ratios = [min(window.chunk_count, 2), *(groups.group_count / size for groups, size in sizes)]
    group_factor = round_up_to_power_of_two(max(ratios))
    candidate_factor = max(group_factor, round_up_to_power_of_two(len(window) / max_candidates))
    group_factor = min(candidate_factor, max(group_factor, 2))
    return BatchShape(
        row_count,
        row_length,
        max_candidates * candidate_factor,
        tuple(size * group_factor for size in max_groups),
    )


def _get_chunk_lengths(windows: Sequence[Window]) -> np.ndarray:
    return np.array([window.chunk_length for window in windows])


def _build_shape(
    windows: Sequence[Window], row_count: int, row_length: int, round_size: Callable[[float], int]
) -> BatchShape:
    sizes = np.array(
        [
            [len(window), *(groups.group_count for groups in window.pooling_groups.values())]
            for window in windows
        ]
    )
    lengths = _get_chunk_lengths(windows)
    # Weighted by length, so that many short windows do not make every long one an outlier.
    medians = np.quantile(sizes, 0.5, axis=0, method="inverted_cdf", weights=lengths)
    sizes = np.minimum(sizes, 4 * medians)  # Outliers get separate shapes.
    windows_per_row = min(row_length / lengths.mean(), len(windows))
    max_candidates, *max_groups = (
        round_size(max(_CANDIDATE_SLACK * windows_per_row * size, 8)) for size in sizes.mean(0)
    )
    return BatchShape(row_count, row_length, max_candidates, tuple(max_groups))
