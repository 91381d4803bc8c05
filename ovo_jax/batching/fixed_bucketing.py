"""Packs windows into a fixed, ascending sequence of shapes, so that few programs are compiled."""

import collections
import math
from collections.abc import Collection, Sequence

from ovo_jax.batching.candidate_bucketing import NEW_SHAPE_COST, estimate_row_cost, shuffle_indices
from ovo_jax.batching.packing import BatchShape, Bucket, fits_in_row, pack_windows
from ovo_jax.batching.windows import BatchingPolicy, Window

_ROW_LENGTHS = (32, 64, 128, 256, 384, 512)  # Then powers of two.
_BATCH_OVERHEAD_FRACTION = 1 / 32  # Of `tokens_per_batch`. Every batch reads all the parameters.
_MIN_MULTIROW_COUNT = 4  # A batch of fewer rows is not worth another compilation.


def list_row_lengths(max_length: int) -> list[int]:
    """Returns ascending row lengths, of which the last is `max_length`."""
    lengths = [*_ROW_LENGTHS, *(2**power for power in range(10, max_length.bit_length()))]
    return [*(length for length in lengths if length < max_length), max_length]


def list_shapes(policy: BatchingPolicy, tokens_per_batch: int) -> list[BatchShape]:
    """Returns one row of each size, and for the usual long ones a batch that saturates a device."""
    lengths = (length for length, _ in policy.row_sizes)
    multirow_length = min(lengths, key=lambda length: abs(length - _ROW_LENGTHS[-1]))
    row_count, shapes = tokens_per_batch // multirow_length, []
    for length, candidate_count in policy.row_sizes:
        shapes.append(BatchShape(1, length, candidate_count))
        if length == multirow_length and row_count >= _MIN_MULTIROW_COUNT:
            shapes.append(BatchShape(row_count, length, candidate_count))
    return shapes + [BatchShape(1, *sizes) for sizes in policy.overflow_row_sizes]


def bucket_windows(
    windows: Sequence[Window],
    policy: BatchingPolicy,
    tokens_per_batch: int,
    compiled_shapes: Collection[BatchShape],
) -> list[Bucket]:
    """Implements `bucketing.bucket_for_inference` for a policy with `row_sizes`.

    Each window takes the first shape that fits it, from a starting shape on. A later starting shape
    packs more windows into each row and needs fewer programs. The cheapest one is selected.
    """
    if not windows:
        return []
    shapes = list_shapes(policy, tokens_per_batch)
    token_count = sum(window.token_count for window in windows)

    def estimate_cost(buckets: list[Bucket]) -> float:
        return sum(
            math.ceil(len(rows) / shape.row_count)
            * (
                shape.row_count * estimate_row_cost(windows, shape)
                + _BATCH_OVERHEAD_FRACTION * tokens_per_batch
            )
            + NEW_SHAPE_COST * (shape not in compiled_shapes)
            for _, shape, rows in buckets
        )

    options = []
    for start, shape in enumerate(shapes[: len(shapes) - len(policy.overflow_row_sizes)]):
        options.append(_pack_first_fit(windows, shapes[start:], policy))
        # A small call must not stay in a large shape only because that one is compiled.
        if token_count <= shape.sequence_length:
            break
    return min(options, key=estimate_cost)


def _pack_first_fit(
    windows: Sequence[Window], shapes: Sequence[BatchShape], policy: BatchingPolicy
) -> list[Bucket]:
    indices_by_shape = collections.defaultdict(list)
    for index in shuffle_indices(len(windows)):
        shape = next(shape for shape in shapes if fits_in_row(windows[index], shape, policy))
        indices_by_shape[shape].append(index)
    buckets = []
    for shape, indices in indices_by_shape.items():
        selected = [windows[index] for index in indices]
        rows = pack_windows(selected, range(len(indices)), shape, policy)
        buckets.append(Bucket(indices, shape, rows))
    return buckets
