"""`train`, which runs a training plan and writes its run directory."""

import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from typing import ParamSpec

import filelock

from ovo_jax import evaluation, hosts
from ovo_jax.errors import InputError, TrainingError, is_out_of_memory
from ovo_jax.inference.extractor import Extractor, load
from ovo_jax.models.interface import Stage
from ovo_jax.nn.params import ModuleDef
from ovo_jax.runs import Run
from ovo_jax.training.callbacks import Callback
from ovo_jax.training.checkpoints import CheckpointManager
from ovo_jax.training.distillation import add_teacher_logits
from ovo_jax.training.loop import TrainingLoop
from ovo_jax.training.loop_callbacks import (
    CheckpointSaver,
    DevEvaluator,
    FiniteLossCheck,
    ProgressBar,
)
from ovo_jax.training.metrics import MetricsLogger
from ovo_jax.training.model_card import write_model_card
from ovo_jax.training.options import TrainOptions
from ovo_jax.training.plan import StagePlan, TrainingPlan, build_training_plan
from ovo_jax.training.settings import validate_run_directory
from ovo_jax.training.signals import defer_signals
from ovo_jax.training.step import TrainStep
from ovo_jax.training.summary import log_dev_scores, log_plan_summary, log_stage_start
from ovo_jax.training.validation import calibrate_extractor, calibrate_stage

logger = logging.getLogger(__name__)

_Fields = ParamSpec("_Fields")


def _accept_fields(
    options_type: Callable[_Fields, TrainOptions],
) -> Callable[[Callable[[TrainOptions], Extractor]], Callable[_Fields, Extractor]]:
    """Gives a function of options the parameters of `options_type`, for `help` and mypy too."""

    def wrap_function(
        function: Callable[[TrainOptions], Extractor],
    ) -> Callable[_Fields, Extractor]:
        @functools.wraps(function)
        def call_with_options(*args: _Fields.args, **kwargs: _Fields.kwargs) -> Extractor:
            return function(options_type(*args, **kwargs))

        signature = inspect.signature(options_type).replace(return_annotation=Extractor)
        call_with_options.__signature__ = signature  # type: ignore[attr-defined]
        return call_with_options

    return wrap_function


@_accept_fields(TrainOptions)
def train(options: TrainOptions) -> Extractor:
    """Trains a model into a run directory. The same call again resumes.

    The parameters are the flags that `ovo train --help` describes. Those below accept more.

    Args:
        data: A named corpus, a directory or a file. Like `train`, `dev` and `distant`, it may also
            be a list of Documents.
        config: Settings of the preset to change, such as `{"joint.epochs": 3}`.
        debias: Method names, a `Debias` object, or a function from a head's class count to one.
        read_options: The reader flags, as an `ovo_jax.formats.spec.ReadOptions`.
        callbacks: `Callback` instances that observe the training.

    Returns:
        The trained extractor.

    Raises:
        InputError: If an option or the data is invalid, or `output` has a different run.
        TrainingError: If the loss is not finite, a save fails or memory runs out.
    """
    plan = build_training_plan(options)
    run = plan.run
    log_plan_summary(plan)
    # The model card is written last, so a finished run that is not trained further has one.
    is_finished = run.card_path.exists() and not any(stage.data_loader for stage in plan.stages)
    with _open_run_directory(plan):
        for stage_plan in plan.stages:
            with _wrap_memory_errors(stage_plan.stage):
                _train_stage(plan, stage_plan)
        for stage, _, _, dev_documents in plan.stages:
            if stage.distillation and hosts.is_main_process():
                logits_path = run.get_teacher_logits_path(stage.distillation.teacher_stage)
                logits_path.unlink(missing_ok=True)
            calibrate_stage(run, stage, dev_documents, plan.mesh)
        hosts.sync_processes("calibrated")
        extractor = load(run.directory)
        if plan.splits.dev and not is_finished:
            calibrate_extractor(extractor, plan.splits.dev)
    if hosts.is_main_process():
        log_dev_scores(run)
    return extractor


def _train_stage(plan: TrainingPlan, stage_plan: StagePlan) -> None:
    """Trains from the newest checkpoint, if any, and leaves the best weights in the run."""
    run, mesh, (stage, data_loader, objectives, dev_documents) = plan.run, plan.mesh, stage_plan
    # Another job may have finished the stage between planning and locking.
    if data_loader is None or run.get_weights_path(stage.name).exists():
        return
    log_stage_start(plan, stage)
    model = plan.initializer.init_model(stage, plan.dtype, plan.options.seed)
    if stage.init_from_stage:
        model = ModuleDef(model).merge_params(run.read_weights(stage.init_from_stage))
    if stage.distillation:
        data_loader.windows = add_teacher_logits(run, stage.distillation, data_loader.windows, mesh)
    total_steps = sum(data_loader.steps_per_epoch)
    train_step = TrainStep(stage, model, objectives, total_steps, mesh, plan.shard_weights)
    checkpoints = CheckpointManager(run, stage.name)
    state = checkpoints.restore_state(train_step.init_state(next(data_loader.iter_epoch(0))))
    loop = TrainingLoop(train_step, data_loader, state)
    if loop.progress.step:
        logger.info("Resuming %s at step %d of %d.", stage.name, loop.progress.step, total_steps)

    with defer_signals() as get_signal, contextlib.ExitStack() as stack:
        callbacks: list[Callback] = [FiniteLossCheck(loop)]
        if hosts.is_main_process():
            for output in (MetricsLogger(run, loop.progress), ProgressBar(stage, loop.progress)):
                callbacks.append(output)
                stack.callback(output.close)
        callbacks += [
            DevEvaluator(loop, run, dev_documents, checkpoints, mesh),
            *plan.options.callbacks,
            CheckpointSaver(loop, checkpoints, 60 * plan.options.checkpoint_minutes, get_signal),
        ]
        loop.run_stage(callbacks)


@contextlib.contextmanager
def _open_run_directory(plan: TrainingPlan) -> Iterator[None]:
    """The main process locks and creates the directory, and completes it when the block ends."""
    run = plan.run
    hosts.sync_processes("planned")  # Until then, other processes may be reading the directory.
    with contextlib.ExitStack() as stack:
        if hosts.is_main_process():
            try:
                stack.enter_context(filelock.FileLock(run.lock_path, blocking=False))
            except filelock.Timeout:
                raise InputError(f"Another process is training in {run.directory}.") from None
            # Another job may have created a run between planning and locking.
            validate_run_directory(Run(run.directory), plan.manifest.recipe)
            run.remove_temporary_files()
            run.write_split_record(plan.splits.record)
            run.create(plan.manifest, plan.context.tokenizer)
            if run.constraints.relation_scope == "document":
                run.write_fact_digests(evaluation.compute_fact_digests(plan.splits.train))
        run.manifest = plan.manifest
        hosts.sync_processes("opened")
        yield
        if hosts.is_main_process():
            run.remove_temporary_files()
            if not run.card_path.exists():  # The user may have edited it.
                write_model_card(run)
        hosts.sync_processes("closed")


@contextlib.contextmanager
def _wrap_memory_errors(stage: Stage) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        prefix, config = f"--config.{stage.name}", stage.config
        raise TrainingError(
            f"The {stage.name} stage ran out of memory. In a new directory, lower "
            f"{prefix}.batch_size (now {config.batch_size}) and raise {prefix}.accumulate (now "
            f"{config.accumulate}) to match, or pass --config.rematerialise=true. On several "
            "devices, --shard_weights helps too."
        ) from error
