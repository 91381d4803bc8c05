"""Runs a stage's steps. Logging, evaluation and checkpoints are callbacks."""

import bisect
import itertools
from collections.abc import Mapping, Sequence

import jax

from ovo_jax.runtime.allocator import trim_glibc_heap
from ovo_jax.training.callbacks import Callback, Progress
from ovo_jax.training.data_loader import TrainDataLoader
from ovo_jax.training.gradients import Metrics
from ovo_jax.training.metrics import average_metrics
from ovo_jax.training.step import TrainState, TrainStep

_STEPS_PER_LOG = 50


class TrainingLoop:
    """The steps of one stage, from `state` to the end of its last epoch.

    Args:
        train_step: The step function.
        data_loader: The stage's batches.
        state: The initial or restored state.

    Attributes:
        state: The state after the latest step. The next step donates its buffers.
        progress: The position of the latest step.
        unlogged_metrics: The metrics of each step since the last `flush_metrics`.
    """

    def __init__(
        self, train_step: TrainStep, data_loader: TrainDataLoader, state: TrainState
    ) -> None:
        self.train_step, self.stage, self.state = train_step, data_loader.stage, state
        self._data_loader = data_loader
        self._epoch_bounds = [0, *itertools.accumulate(data_loader.steps_per_epoch)]
        step = int(state.step)
        self.progress = self._build_progress(step, bisect.bisect(self._epoch_bounds, step))
        self.unlogged_metrics: list[Metrics] = []
        self._callbacks: Sequence[Callback] = ()

    def run_stage(self, callbacks: Sequence[Callback]) -> None:
        """Runs the remaining steps. Each hook is called on `callbacks` in their order."""
        self._callbacks = callbacks
        for callback in callbacks:
            callback.on_stage_begin(self.progress)
        key = jax.random.key(self._data_loader.seed)
        for epoch in range(self.progress.epoch, self.progress.total_epochs + 1):
            self._run_epoch(epoch, key)
            for callback in callbacks:
                callback.on_epoch_end(self.progress)
        for callback in callbacks:
            callback.on_stage_end(self.progress)

    def flush_metrics(self) -> None:
        """Copies `unlogged_metrics` to the host, if there are any, and logs their means."""
        if self.unlogged_metrics:
            self.unlogged_metrics = jax.device_get(self.unlogged_metrics)
            self.log_metrics(average_metrics(self.unlogged_metrics, self.stage.heads))
            self.unlogged_metrics = []
            trim_glibc_heap()  # The steps' temporary buffers fragment the heap.

    def log_metrics(self, metrics: Mapping[str, float]) -> None:
        """Passes `metrics` to every callback's `on_metrics`."""
        for callback in self._callbacks:
            callback.on_metrics(self.progress, metrics)

    def _run_epoch(self, epoch: int, key: jax.Array) -> None:
        step, (start, end) = self.progress.step, self._epoch_bounds[epoch - 1 : epoch + 1]
        if step == start:
            self.state = self.train_step.start_epoch(self.state)
        for batch in self._data_loader.iter_epoch(epoch - 1, first_step=step - start):
            self.state, metrics = self.train_step.run_step(self.state, batch, key)
            jax.copy_to_host_async(metrics)
            # The host waits only for earlier steps, so the device always has a batch queued.
            jax.block_until_ready(self.unlogged_metrics[-1:])
            if step % _STEPS_PER_LOG == 0:
                self.flush_metrics()
            self.unlogged_metrics.append(metrics)
            step += 1
            self.progress = self._build_progress(step, epoch)
            if step == end:
                self.flush_metrics()
            for callback in self._callbacks:
                callback.on_step_end(self.progress)

    def _build_progress(self, step: int, epoch: int) -> Progress:
        return Progress(
            stage=self.stage.name,
            step=step,
            total_steps=self._epoch_bounds[-1],
            epoch=epoch,
            total_epochs=self.stage.config.epochs,
            is_epoch_end=step == self._epoch_bounds[epoch],
        )
