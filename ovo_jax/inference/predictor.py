"""Runs a trained model over any number of windows, in a few fixed shapes."""

import collections
import contextlib
import dataclasses
import itertools
import math
import operator
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from more_itertools import chunked

from ovo_jax.batching.bucketing import bucket_for_inference
from ovo_jax.batching.collation import Batch, ModelOutput, collate_batch, split_outputs_by_window
from ovo_jax.batching.fixed_bucketing import list_shapes
from ovo_jax.batching.packing import BatchShape, Bucket, round_up
from ovo_jax.batching.windows import BatchingPolicy, RowSizes, Window
from ovo_jax.encoders.transformer import Encoder
from ovo_jax.models.interface import Stage, TaskModel
from ovo_jax.nn.params import ModuleDef, Params
from ovo_jax.ops.chunking import concatenate_first_chunks
from ovo_jax.runs import Run
from ovo_jax.runtime.allocator import trim_glibc_heap
from ovo_jax.runtime.backend import Precision, get_backend
from ovo_jax.runtime.mesh import (
    create_local_mesh,
    get_batch_sharding,
    get_replicated_sharding,
    make_global_batch,
    wrap_with_abstract_mesh,
)

_MAX_CANDIDATES_PER_CALL = 2**16  # Bounds a call's outputs, unless one batch exceeds it.
_MAX_POOLING_CELLS_PER_CALL = 2**24  # Likewise its inputs, which have a cell per group and token.
_MAX_SMALL_REQUEST_BATCHES = 4  # Such a request leaves XLA's temporary memory mapped for the next.


class _CallArguments(NamedTuple):
    params: Params
    stacked_batches: Batch
    batch_count: int  # The remaining stacked batches are padding.


class BatchPredictor:
    """Keeps its compiled functions while the parameters change, as they do between epochs.

    Args:
        module_def: The model's structure.
        policy: How its windows are packed.
        mesh: The devices that share each batch's rows.
    """

    def __init__(
        self, module_def: ModuleDef[TaskModel], policy: BatchingPolicy, mesh: Mesh
    ) -> None:
        def compute_outputs(params: Params, batches: Batch, batch_count: Array) -> ModelOutput:
            def compute_batch(index: Array) -> ModelOutput:
                batch = jax.tree.map(operator.itemgetter(index), batches)
                outputs = module_def.merge_params(params).compute_outputs(batch)
                return jax.tree.map(operator.itemgetter(None), outputs)

            max_count = len(batches.candidate_mask)
            return concatenate_first_chunks(compute_batch, batch_count, max_count, axis=0)

        encoder = module_def.merge_params(dict.fromkeys(module_def.shapes, 0)).encoder
        self._backend, self._policy, self._device_count = get_backend(), policy, mesh.size
        self._tokens_per_batch = self._backend.tokens_per_batch * mesh.size
        self._batch_sharding = get_batch_sharding(mesh, axis=1)
        self._compute_outputs = jax.jit(
            wrap_with_abstract_mesh(mesh, compute_outputs),
            in_shardings=(None, self._batch_sharding, None),
            out_shardings=get_replicated_sharding(mesh),
            compiler_options=self._backend.get_compiler_options(
                encoder.config.hidden_size, encoder.dtype
            ),
        )
        self._compiled_shapes: set[BatchShape] = set()
        # Several devices must all receive their calls in the same order.
        self._thread_count = self._backend.inference_thread_count if mesh.size == 1 else 1
        self._dispatch_lock = contextlib.nullcontext() if mesh.size == 1 else threading.Lock()

    def __call__(self, params: Params, windows: Sequence[Window]) -> list[ModelOutput]:
        """Returns the NumPy outputs of each window under `params`. It is thread-safe."""
        buckets = self._build_buckets(windows)
        batch_count = sum(len(bucket.rows) / bucket.shape.row_count for bucket in buckets)
        members = [[windows[index] for index in bucket.window_indices] for bucket in buckets]
        calls = (
            (bucket.shape, arguments)
            for bucket_windows, bucket in zip(members, buckets, strict=True)
            for arguments in self._iter_call_arguments(params, bucket_windows, bucket)
        )
        results = [ModelOutput()] * len(windows)
        with self._dispatch_lock, ThreadPoolExecutor(self._thread_count) as executor:
            outputs = self._run_calls(executor, calls, batch_count > _MAX_SMALL_REQUEST_BATCHES)
            for bucket_windows, (indices, shape, rows) in zip(members, buckets, strict=True):
                batches = list(chunked(rows, shape.row_count))
                batch_outputs = zip(batches, itertools.islice(outputs, len(batches)), strict=True)
                window_outputs = split_outputs_by_window(bucket_windows, batch_outputs)
                for index, output in zip(indices, window_outputs, strict=True):
                    results[index] = output
        return results

    def fix_shapes(self, params: Params, window: Window, row_sizes: RowSizes) -> None:
        """Compiles the shapes of `row_sizes`, and uses no others from now on.

        Args:
            params: The parameters of later calls.
            window: Any window, which gives the structure of the features.
            row_sizes: As in `BatchingPolicy`.
        """
        self._policy = self._policy._replace(row_sizes=row_sizes)

        def compile_empty_batch(shape: BatchShape) -> None:
            bucket = Bucket([0], self._pad_row_count(shape), [[]])
            self._compile_shape(
                bucket.shape, next(self._iter_call_arguments(params, [window], bucket))
            )

        with ThreadPoolExecutor(self._thread_count) as executor:
            list(
                executor.map(compile_empty_batch, list_shapes(self._policy, self._tokens_per_batch))
            )

    def _build_buckets(self, windows: Sequence[Window]) -> list[Bucket]:
        compiled_shapes = frozenset(self._compiled_shapes)  # Another thread may add to the set.
        buckets = bucket_for_inference(
            windows, self._policy, self._tokens_per_batch, compiled_shapes
        )
        return [bucket._replace(shape=self._pad_row_count(bucket.shape)) for bucket in buckets]

    def _pad_row_count(self, shape: BatchShape) -> BatchShape:
        return shape._replace(row_count=round_up(shape.row_count, self._device_count))

    def _compile_shape(self, shape: BatchShape, arguments: _CallArguments) -> None:
        self._compute_outputs.lower(*arguments).compile()
        self._compiled_shapes.add(shape)

    def _iter_call_arguments(
        self, params: Params, windows: list[Window], bucket: Bucket
    ) -> Iterator[_CallArguments]:
        shape = bucket.shape
        cell_count = shape.row_count * shape.sequence_length * sum(shape.max_pooling_groups)
        max_batches = min(
            _MAX_CANDIDATES_PER_CALL // (shape.row_count * shape.max_candidates),
            _MAX_POOLING_CELLS_PER_CALL // max(cell_count, 1),
        )
        stack_size = int(np.clip(max_batches, 1, self._backend.batches_per_call))
        batch_rows = list(chunked(bucket.rows, shape.row_count))
        batches_per_thread = math.ceil(len(batch_rows) / self._thread_count) or 1
        for call_rows in chunked(batch_rows, min(stack_size, batches_per_thread)):
            batches = [collate_batch(windows, rows, shape, self._policy) for rows in call_rows]
            padding = batches[:1] * (stack_size - len(batches))
            stacked = jax.tree.map(lambda *arrays: np.stack(arrays), *batches, *padding)
            stacked = make_global_batch(stacked, self._batch_sharding)
            yield _CallArguments(params, stacked, len(batches))

    def _run_calls(
        self,
        executor: Executor,
        calls: Iterable[tuple[BatchShape, _CallArguments]],
        should_trim_heap: bool,
    ) -> Iterator[ModelOutput]:
        """Yields each batch's outputs. The host collates and decodes while `executor` computes."""

        def run_call(arguments: _CallArguments) -> tuple[ModelOutput, int]:
            if not self._backend.is_cpu:
                return self._compute_outputs(*arguments), arguments.batch_count
            if should_trim_heap:
                trim_glibc_heap()
            # XLA runs CPU calls concurrently only from different threads, so this one must block.
            return jax.block_until_ready(self._compute_outputs(*arguments)), arguments.batch_count

        in_flight: collections.deque[Future] = collections.deque()
        for shape, arguments in calls:
            if shape not in self._compiled_shapes:
                wait(in_flight)  # Their temporary memory would add to the compiler's.
                trim_glibc_heap()
                self._compile_shape(shape, arguments)
            in_flight.append(executor.submit(run_call, arguments))
            if len(in_flight) > self._thread_count:
                yield from _unstack_outputs(*in_flight.popleft().result())
        while in_flight:
            yield from _unstack_outputs(*in_flight.popleft().result())


@dataclasses.dataclass(frozen=True)
class BoundPredictor:
    """A `PredictFn`: a predictor, and the parameters on its devices."""

    predictor: BatchPredictor
    params: Params

    def __call__(self, windows: Sequence[Window]) -> list[ModelOutput]:
        return self.predictor(self.params, windows)


def load_predictor(
    run: Run, stage: Stage, precision: Precision = "auto", mesh: Mesh | None = None
) -> BoundPredictor:
    """Loads a finished stage's weights.

    Args:
        run: The run that has the weights.
        stage: One of its stages.
        precision: The dtype of matmul operands. "auto" takes the run's setting.
        mesh: The devices to use. By default, those of this process.

    Raises:
        InputError: If the stage is unfinished, or its weight file is damaged.
    """
    precision = run.config.precision if precision == "auto" else precision
    dtype = get_backend().resolve_precision(precision)
    encoder = Encoder(run.manifest.encoder, len(stage.marker_init_token_ids), dtype)
    model = stage.build_model(encoder, None)
    return create_predictor(model, run.read_weights(stage.name), stage.batching, mesh)


def create_predictor(
    model: TaskModel, params: Params, policy: BatchingPolicy, mesh: Mesh | None = None
) -> BoundPredictor:
    """Copies fixed parameters to the devices, and binds them to a `BatchPredictor`.

    Args:
        model: The model. Its parameters may be only shapes.
        params: The parameter values, by path.
        policy: How its windows are packed.
        mesh: The devices to use. By default, those of this process.
    """
    # The layers would otherwise cast their kernels in every call.
    params = {
        path: array.astype(model.encoder.dtype)
        if path.startswith("encoder.layers") and array.ndim == 2
        else array
        for path, array in params.items()
    }
    mesh = mesh or create_local_mesh()
    predictor = BatchPredictor(ModuleDef(model), policy, mesh)
    return BoundPredictor(predictor, jax.device_put(params, get_replicated_sharding(mesh)))


def _unstack_outputs(outputs: ModelOutput, batch_count: int) -> Iterator[ModelOutput]:
    host_outputs = jax.device_get(outputs)
    for index in range(batch_count):
        yield jax.tree.map(operator.itemgetter(index), host_outputs)
