"""Times the trainer's steps, and measures their memory."""

import collections
import contextlib
import functools
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from experiments.speed.flops import count_forward_flops
from ovo_jax import debias
from ovo_jax.batching.collation import Batch
from ovo_jax.documents import Document
from ovo_jax.models.interface import Stage, TaskModel
from ovo_jax.runs import Run
from ovo_jax.runtime.backend import get_backend
from ovo_jax.runtime.mesh import create_mesh
from ovo_jax.training.data_loader import TrainDataLoader
from ovo_jax.training.debiasing import build_objectives
from ovo_jax.training.initialization import ModelInitializer
from ovo_jax.training.step import TrainStep

_WARM_UP_STEPS = 2  # The first compiles, and the second still maps new memory.
_SCHEDULE_STEPS = 1000  # The schedule's length does not affect a step's cost.


class EpochMetrics(NamedTuple):
    """Measurements of one training epoch.

    Attributes:
        seconds: Its estimated time without debiasing, including `host_seconds`.
        baseline_seconds: The PyTorch baseline's.
        ovo_time_overhead: The fraction that OVO adds to a step of the most frequent shape.
        ovo_memory_overhead: The fraction that it adds to that step's arguments and temporaries.
        padding_fraction: The fraction of the encoder's positions that are padding.
        compile_seconds: The time by which the first step exceeds a later one, with OVO.
        cached_compile_seconds: The same with a warm persistent compilation cache.
        host_seconds: The time to build the batches, which overlaps with an accelerator's steps.
        step_count: The number of batches.
        required_flops: Three times the FLOPs of the forward pass.
    """

    seconds: float
    baseline_seconds: float
    ovo_time_overhead: float
    ovo_memory_overhead: float
    padding_fraction: float
    compile_seconds: float
    cached_compile_seconds: float
    host_seconds: float
    step_count: int
    required_flops: float


def measure_epoch(
    stage: Stage,
    model: TaskModel,
    documents: Sequence[Document],
    min_seconds: float,
    time_baseline: Callable[[float], float],
) -> EpochMetrics:
    """Estimates an epoch as the time to build its batches plus each shape's mean step times count.

    The baseline is timed immediately before and after, so that drift in the machine's speed affects
    both. If their steps alternated, each would have to map its memory again at every step.

    Args:
        stage: The stage.
        model: Its initial model.
        documents: The segmented training documents.
        min_seconds: The minimum total time of the timed steps of the most frequent shape.
        time_baseline: The result of `pytorch_timing.create_epoch_timer`.

    Returns:
        The measurements.
    """
    config, dtype = stage.model_config, model.encoder.dtype
    windows, mesh = stage.build_training_windows(documents), create_mesh()
    data_loader = TrainDataLoader(stage, windows, seed=0, mesh=mesh)
    start_time = time.perf_counter()
    main_batches, *other_groups = batch_groups = _group_batches_by_shape(data_loader)
    host_seconds = time.perf_counter() - start_time

    def start_timer(create_objective: Callable[[int], debias.Debias]) -> _StepTimer:
        objectives = build_objectives(create_objective, stage, config, dtype)
        train_step = TrainStep(stage, model, objectives, _SCHEDULE_STEPS, mesh)
        timer = _StepTimer(train_step, main_batches[0])
        timer.time_step(main_batches[0])
        return timer

    create_ovo = functools.partial(debias.ovo, cop=config.cop, vop=config.vop, dtype=dtype)
    first_step_seconds = []
    with _use_empty_compilation_cache():
        for _ in ("cold", "warm"):
            jax.clear_caches()
            ovo_timer = start_timer(create_ovo)
            first_step_seconds.append(ovo_timer.step_seconds[0])
    timer = start_timer(debias.none)

    baseline_before = time_baseline(0.25)
    batches = itertools.cycle(main_batches)
    while len(timer.warm_seconds) < 5 or timer.warm_seconds.sum() < min_seconds:
        timer.time_step(batch := next(batches))
        ovo_timer.time_step(batch)  # They alternate, so that the machine's noise affects both.
    baseline_after = time_baseline(0.75)

    time_ratio = float(np.median(ovo_timer.warm_seconds / timer.warm_seconds))
    ovo_bytes, step_bytes = (t.get_step_bytes(main_batches[0]) for t in (ovo_timer, timer))
    cold_seconds, cached_seconds = np.subtract(first_step_seconds, ovo_timer.warm_seconds.mean())
    del ovo_timer  # Frees its state before the other shapes compile.
    step_seconds = len(main_batches) * timer.warm_seconds.mean()
    step_seconds += sum(map(timer.estimate_total_seconds, other_groups))
    sampled_windows = stage.sample_negatives(windows, np.random.default_rng([0, 0]))
    return EpochMetrics(
        seconds=host_seconds + step_seconds,
        baseline_seconds=(baseline_before + baseline_after) / 2,
        ovo_time_overhead=time_ratio - 1,
        ovo_memory_overhead=ovo_bytes / step_bytes - 1,
        padding_fraction=_compute_padding_fraction(list(itertools.chain(*batch_groups))),
        compile_seconds=cold_seconds,
        cached_compile_seconds=cached_seconds,
        host_seconds=host_seconds,
        step_count=data_loader.steps_per_epoch[0],
        required_flops=3 * count_forward_flops(model, sampled_windows),
    )


def measure_training_cost(
    run: Run, stage: Stage, documents: Sequence[Document]
) -> tuple[float, int]:
    """Measures what it costs to train a stage with a run's settings.

    Args:
        run: The run.
        stage: One of its stages.
        documents: The segmented training documents.

    Returns:
        The estimated seconds of all its steps, and the bytes of its largest step on one device.
    """
    config, recipe, mesh = run.config, run.manifest.recipe, create_mesh()
    dtype = get_backend().resolve_precision(config.precision)
    data_loader = TrainDataLoader(stage, stage.build_training_windows(documents), recipe.seed, mesh)
    objectives = build_objectives(recipe.debias, stage, config, dtype)
    model = ModelInitializer(config).init_model(stage, dtype, recipe.seed)
    batch_groups = _group_batches_by_shape(data_loader)
    timer = _StepTimer(
        TrainStep(stage, model, objectives, _SCHEDULE_STEPS, mesh), batch_groups[0][0]
    )
    epoch_seconds = sum(map(timer.estimate_total_seconds, batch_groups))
    seconds = epoch_seconds * sum(data_loader.steps_per_epoch) / data_loader.steps_per_epoch[0]
    return seconds, max(timer.get_step_bytes(batches[0]) for batches in batch_groups)


class _StepTimer:
    """Runs steps from an initial state, and records the time of each."""

    def __init__(self, train_step: TrainStep, example_batch: Batch) -> None:
        self._train_step, self._key = train_step, jax.random.key(0)
        self._state = train_step.init_state(example_batch)
        self.step_seconds: list[float] = []

    @property
    def warm_seconds(self) -> np.ndarray:
        return np.array(self.step_seconds[_WARM_UP_STEPS:])

    def time_step(self, batch: Batch) -> None:
        start_time = time.perf_counter()
        outputs = self._train_step.run_step(self._state, batch, self._key)
        self._state, _ = jax.block_until_ready(outputs)
        self.step_seconds.append(time.perf_counter() - start_time)

    def estimate_total_seconds(self, batches: Sequence[Batch]) -> float:
        """Extrapolates from three steps to all of `batches`, which must have one shape."""
        self.step_seconds.clear()
        for batch in itertools.islice(itertools.cycle(batches), _WARM_UP_STEPS + 3):
            self.time_step(batch)
        return len(batches) * float(self.warm_seconds.mean())

    def get_step_bytes(self, batch: Batch) -> int:
        """Returns the compiler's estimate of a step's memory on each device."""
        usage: Any = self._train_step.compile_step(self._state, batch, self._key).memory_analysis()
        return usage.argument_size_in_bytes + usage.temp_size_in_bytes


def _group_batches_by_shape(data_loader: TrainDataLoader) -> list[list[Batch]]:
    """Groups the first epoch's batches, in descending order of their shape's frequency."""
    batches_by_shape = collections.defaultdict(list)
    for batch in data_loader.iter_epoch(0):
        batches_by_shape[batch.candidate_mask.shape, batch.inputs.input_ids.shape].append(batch)
    return sorted(batches_by_shape.values(), key=len, reverse=True)


def _compute_padding_fraction(batches: Sequence[Batch]) -> float:
    used_count = total_count = 0
    for inputs in (batch.inputs for batch in batches):
        marker_count = inputs.marker_ids.shape[-1] * np.count_nonzero(inputs.marker_segment_ids)
        used_count += int(np.count_nonzero(inputs.segment_ids) + marker_count)
        total_count += inputs.input_ids.size + inputs.marker_ids.size
    return 1 - used_count / total_count


@contextlib.contextmanager
def _use_empty_compilation_cache() -> Iterator[None]:
    def set_cache_directory(directory: str | None) -> None:
        jax.config.update("jax_compilation_cache_dir", directory)
        compilation_cache.reset_cache()

    original_directory = jax.config.values["jax_compilation_cache_dir"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        set_cache_directory(temporary_directory)
        try:
            yield
        finally:
            set_cache_directory(original_directory)
