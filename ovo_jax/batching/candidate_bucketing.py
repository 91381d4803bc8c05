"""Selects shapes for batches that are sized in candidates, by packing a sample in each option."""

import bisect
import collections
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ovo_jax.batching.packing import (
    BatchShape,
    Bucket,
    pack_windows,
    round_up,
    round_up_to_power_of_two,
)
from ovo_jax.batching.windows import BatchingPolicy, Window

_SAMPLE_WINDOW_COUNT = 200
_BATCH_SIZE_TOLERANCE = 0.08  # The relative deviation that is accepted for tighter packing.
_WINDOWS_PER_ROW = 3  # Longer rows pack better, but attention costs more.
_MIN_ROW_LENGTH, _MAX_ROW_LENGTH = 64, 512  # A longer window overrides the maximum.
_MAX_INFERENCE_CANDIDATES = 4096  # Per row.
_SHORT_WINDOW_LENGTH = 128  # Longer windows get separate buckets, so as not to pad every row.
# Costs are in units of one encoded token.
_ATTENTION_PARITY_LENGTH = 1536  # The row length at which attention costs as much as the rest.
_MARKERLESS_CANDIDATE_COST = 0.05
_COMPILATION_COST = 20_000
NEW_SHAPE_COST = _COMPILATION_COST / 4  # In inference, where later calls may reuse the shape.
_MIN_GAIN_FOR_NEW_SHAPE = 1.05  # A smaller gain may be sampling noise.


class _ShapeEstimate(NamedTuple):
    cost: float  # Of all the windows.
    shape: BatchShape
    batch_count: int


class CandidateBuckets:
    """One training shape, and a second for the longest windows if it saves more than it costs.

    Args:
        windows: Every window, with all its candidates.
        sampled_windows: The windows of one epoch, after negative sampling.
        policy: The stage's policy.
        batch_size: The mean number of candidates in a batch.
        epoch_count: The epochs over which a second compilation is amortized.
    """

    def __init__(
        self,
        windows: Sequence[Window],
        sampled_windows: Sequence[Window],
        policy: BatchingPolicy,
        batch_size: int,
        epoch_count: int,
    ) -> None:
        max_length = max(window.token_count for window in windows)
        min_candidates = _get_min_row_candidates(windows, policy)
        sampled_windows = [window for window in sampled_windows if len(window)]
        lengths = np.array([window.token_count for window in sampled_windows])

        def select_shape(mask: np.ndarray, min_length: int) -> _ShapeEstimate:
            selected = list(itertools.compress(sampled_windows, mask))
            return _select_training_shape(selected, policy, batch_size, min_length, min_candidates)

        single = select_shape(lengths <= max_length, max_length)
        options = [(single.cost * epoch_count, max_length, single.shape, single.shape)]
        for limit in np.unique(np.quantile(lengths, [0.8, 0.98], method="lower")).tolist():
            if limit < lengths.max() and single.cost * epoch_count > 20 * _COMPILATION_COST:
                short = select_shape(lengths <= limit, limit)
                long = select_shape(lengths > limit, max_length)
                # The 2% penalty is for batches whose windows are no longer a uniform sample.
                cost = 1.02 * (short.cost + long.cost) * epoch_count + 2 * _COMPILATION_COST
                options.append((cost, limit, short.shape, long.shape))
        _, self._length_limit, self.default_shape, self._long_shape = min(options)

    def assign_windows(self, windows: Sequence[Window]) -> dict[BatchShape, list[int]]:
        """Returns the indices of the windows that are packed in each shape."""
        indices_by_shape = collections.defaultdict(list)
        for index, window in enumerate(windows):
            is_short = window.token_count <= self._length_limit
            indices_by_shape[self.default_shape if is_short else self._long_shape].append(index)
        return indices_by_shape


def bucket_windows(
    windows: Sequence[Window],
    policy: BatchingPolicy,
    tokens_per_batch: int,
    compiled_shapes: Collection[BatchShape],
) -> list[Bucket]:
    """Implements `bucketing.bucket_for_inference` for batches that are sized in candidates."""
    is_large = _is_large_workload(windows)
    # A small call would be mostly padding in the shape of a large one.
    reusable_shapes = compiled_shapes if is_large else ()

    def add_compilation_cost(estimate: _ShapeEstimate) -> _ShapeEstimate:
        # A new shape is compiled once and may be reused, but it is never evicted from memory.
        cost = _MIN_GAIN_FOR_NEW_SHAPE * estimate.cost + NEW_SHAPE_COST
        return estimate if estimate.shape in reusable_shapes else estimate._replace(cost=cost)

    def select_shape(indices: list[int]) -> _ShapeEstimate:
        selected = [windows[index] for index in indices]
        estimates = _iter_inference_shapes(selected, policy, tokens_per_batch, reusable_shapes)
        return min(map(add_compilation_cost, estimates))

    def plan_buckets(
        sizes_per_doubling: int, min_limit: int
    ) -> tuple[float, list[tuple[list[int], BatchShape]]]:
        limits = [size for size in _get_bucket_sizes(sizes_per_doubling) if size >= min_limit]
        plans = [(group, select_shape(group)) for group in _group_by_length(windows, limits)]
        cost = sum(estimate.cost for _, estimate in plans)
        return cost, [(group, estimate.shape) for group, estimate in plans]

    best = plan_buckets(1, _SHORT_WINDOW_LENGTH)
    if is_large and max(window.token_count for window in windows) > _SHORT_WINDOW_LENGTH:
        # In one bucket, short windows fill the gaps that longer ones leave.
        best = min(best, plan_buckets(1, 2 * _SHORT_WINDOW_LENGTH))
        if best[0] > 2 * _COMPILATION_COST:
            best = min(best, plan_buckets(4, _SHORT_WINDOW_LENGTH))
    buckets = []
    for indices, shape in best[1]:
        selected = [windows[index] for index in indices]
        rows = pack_windows(selected, shuffle_indices(len(indices)), shape, policy)
        buckets.append(Bucket(indices, shape, rows))
    return buckets


def _select_training_shape(
    windows: Sequence[Window],
    policy: BatchingPolicy,
    batch_size: int,
    min_length: int,
    min_candidates: int,
) -> _ShapeEstimate:
    lengths, candidate_count = [window.token_count for window in windows], sum(map(len, windows))
    batch_size = min(batch_size, candidate_count)
    batch_tokens = sum(lengths) * batch_size / candidate_count
    target_length = max(min_length, min(_WINDOWS_PER_ROW * np.mean(lengths), _MAX_ROW_LENGTH))
    row_count = max(round(batch_tokens / target_length), 1)
    row_lengths = {
        round_up(max(min_length, slack * batch_tokens / row_count), 16)
        for slack in (1, 1.1, 1.25, 1.6)
    }
    row_candidates = {
        round_up(max(min_candidates, slack * batch_size / row_count), 4)
        for slack in (1, 1.1, 1.25, 1.5, 2)
    }
    shapes = [
        BatchShape(row_count, *sizes) for sizes in itertools.product(row_lengths, row_candidates)
    ]

    def get_sort_key(estimate: _ShapeEstimate) -> tuple[float, _ShapeEstimate]:
        deviation = abs(candidate_count / estimate.batch_count / batch_size - 1)
        return max(deviation, _BATCH_SIZE_TOLERANCE), estimate

    return min(_estimate_shapes(windows, policy, shapes), key=get_sort_key)


def _iter_inference_shapes(
    windows: Sequence[Window],
    policy: BatchingPolicy,
    tokens_per_batch: int,
    compiled_shapes: Collection[BatchShape],
) -> Iterator[_ShapeEstimate]:
    """A small workload gets only powers of two, so that repeated small calls seldom compile."""
    token_count = sum(window.token_count for window in windows)
    candidate_count, candidate_cost = sum(map(len, windows)), _get_candidate_cost(windows)
    sizes = _get_bucket_sizes(4 if _is_large_workload(windows) else 1)
    min_length = max(_MIN_ROW_LENGTH, *(window.token_count for window in windows))
    min_candidates = _get_min_row_candidates(windows, policy)
    candidate_sizes = [size for size in sizes if size >= min_candidates]
    # A row that exceeds `tokens_per_batch` saves repeated tokens, but raises the peak memory.
    max_candidates = min(
        candidate_count,
        max(tokens_per_batch / candidate_cost, candidate_count / 16),
        _MAX_INFERENCE_CANDIDATES,
    )
    shapes = []
    for length in sizes:
        if min_length <= length <= 2 * round_up_to_power_of_two(min_length):
            target = min(length * candidate_count / token_count, max_candidates)
            nearby = [size for size in candidate_sizes if 0.7 * target < size < 2.1 * target]
            shapes += [BatchShape(1, length, size) for size in nearby or candidate_sizes[:1]]
    for cost, shape, total_rows in _estimate_shapes(windows, policy, shapes):
        max_rows = tokens_per_batch / _count_row_positions(windows, shape)
        # The last batch is padded with empty rows, which should be a small fraction of all rows.
        row_count = round_up_to_power_of_two(
            min(max_rows, total_rows if total_rows < 2 * max_rows else total_rows / 8)
        )
        batch_count = math.ceil(total_rows / row_count)
        yield _ShapeEstimate(cost, shape._replace(row_count=row_count), batch_count)
    usable_shapes = (
        shape
        for shape in compiled_shapes
        if shape.sequence_length >= min_length and shape.max_candidates >= min_candidates
    )
    for _, shape, batch_count in _estimate_shapes(windows, policy, usable_shapes):
        cost = batch_count * shape.row_count * estimate_row_cost(windows, shape)
        yield _ShapeEstimate(cost, shape, batch_count)


def _get_min_row_candidates(windows: Sequence[Window], policy: BatchingPolicy) -> int:
    return 0 if policy.can_split_window else max(map(len, windows))


def _is_large_workload(windows: Sequence[Window]) -> bool:
    cost = sum(
        window.token_count + _get_candidate_cost(windows) * len(window) for window in windows
    )
    return cost > _COMPILATION_COST / 8


def _get_bucket_sizes(sizes_per_doubling: int) -> list[int]:
    return [
        2**power * (sizes_per_doubling + step) // sizes_per_doubling
        for power in range(3, 20)
        for step in range(sizes_per_doubling)
    ]


def _group_by_length(windows: Sequence[Window], limits: Sequence[int]) -> list[list[int]]:
    """Groups the windows' indices by the lowest of the sorted `limits` that they fit."""
    groups = collections.defaultdict(list)
    for index, window in enumerate(windows):
        groups[bisect.bisect_left(limits, window.token_count)].append(index)
    return list(groups.values())


def shuffle_indices(count: int) -> list[int]:
    """Returns a fixed permutation. Adjacent windows have similar lengths, which pack poorly."""
    return np.random.default_rng(0).permutation(count).tolist()


def _estimate_shapes(
    windows: Sequence[Window], policy: BatchingPolicy, shapes: Iterable[BatchShape]
) -> list[_ShapeEstimate]:
    sample = [windows[index] for index in shuffle_indices(len(windows))[:_SAMPLE_WINDOW_COUNT]]
    estimates = []
    for shape in shapes:
        sample_rows = max(len(pack_windows(sample, range(len(sample)), shape, policy)), 1)
        total_rows = sample_rows * len(windows) / len(sample)
        cost = total_rows * estimate_row_cost(windows, shape)
        estimates.append(_ShapeEstimate(cost, shape, math.ceil(total_rows / shape.row_count)))
    return estimates


def estimate_row_cost(windows: Sequence[Window], shape: BatchShape) -> float:
    """Returns the cost of one row of `shape` that holds some of `windows`, in encoded tokens."""
    attention_factor = 1 + shape.sequence_length / _ATTENTION_PARITY_LENGTH
    return _count_row_positions(windows, shape) * attention_factor


def _count_row_positions(windows: Sequence[Window], shape: BatchShape) -> float:
    return shape.sequence_length + _get_candidate_cost(windows) * shape.max_candidates


def _get_candidate_cost(windows: Sequence[Window]) -> float:
    return windows[0].markers_per_candidate or _MARKERLESS_CANDIDATE_COST
