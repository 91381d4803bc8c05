"""Resolves a job's config and stages, and checks them against its output directory."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
from more_itertools import always_iterable

from ovo_jax.errors import InputError, make_unknown_choice_error
from ovo_jax.files import PathLike
from ovo_jax.models import DEFAULT_MODEL, MODEL_REGISTRY
from ovo_jax.models.config import ModelConfig, flatten_config, override_config
from ovo_jax.models.interface import Annotation, ModelSpec, Stage
from ovo_jax.models.manifest import TrainingRecipe
from ovo_jax.runs import Run
from ovo_jax.runtime.backend import get_backend
from ovo_jax.training.options import TrainOptions
from ovo_jax.training.splits import DatasetSplits

logger = logging.getLogger(__name__)


def get_model_spec(model: str) -> ModelSpec:
    """Returns the registry's entry for `model`, or raises `InputError`."""
    if model not in MODEL_REGISTRY:
        raise make_unknown_choice_error("model", model, MODEL_REGISTRY)
    return MODEL_REGISTRY[model]


def get_default_model(options: TrainOptions, run: Run, source_run: Run | None) -> str:
    """Returns the model of `run` if that exists, else that of `source_run`, else the default.

    Raises:
        InputError: If it is the default, but `options` names a stage or a preset of PL-Marker.
    """
    if earlier_run := run if run.exists() else source_run:
        return earlier_run.manifest.recipe.model
    plmarker = MODEL_REGISTRY["plmarker"]
    stage_names = {stage.name for stage in plmarker.stage_types}
    flags = [
        f"--config.{key}"
        for key in flatten_config(options.config or {})
        if key.split(".")[0] in stage_names
    ]
    flags += (f"--stages={name}" for name in always_iterable(options.stages) if name in stage_names)
    if options.preset in plmarker.presets.keys() - MODEL_REGISTRY[DEFAULT_MODEL].presets.keys():
        flags.append(f"--preset={options.preset}")
    if flags:
        raise InputError(
            f"The default model, {DEFAULT_MODEL}, does not take {flags[0]}. Pass --model=plmarker, "
            f"or use the settings of {DEFAULT_MODEL}, such as --config.joint.epochs."
        )
    return DEFAULT_MODEL


def get_default_preset(model: str, run: Run) -> str:
    """Returns the preset of `run` if that is a run of `model`, and otherwise the backend's."""
    if run.exists() and run.manifest.recipe.model == model:
        return run.manifest.recipe.preset
    return "small" if get_backend().is_cpu else get_model_spec(model).reference_preset


def resolve_config(
    model: str,
    preset: str,
    overrides: Mapping[str, Any],
    *,
    encoder: PathLike | None = None,
    source_run: Run | None = None,
) -> ModelConfig:
    """Applies a job's options to a preset.

    Args:
        model: The model's name.
        preset: The name of one of its presets.
        overrides: Settings by dotted or nested key. Setting a stage's `epochs` also sets its
            `least_steps` to 0 by default, so that the data is not repeated within them.
        encoder: The encoder, instead of the preset's.
        source_run: The run of `--init`, whose encoder is used.

    Raises:
        InputError: If a name or a setting is invalid, or conflicts with `source_run`.
    """
    presets = get_model_spec(model).presets
    if preset not in presets:
        raise make_unknown_choice_error("preset", preset, presets)
    if source_run is not None:
        if (source_model := source_run.manifest.recipe.model) != model:
            raise InputError(
                f"{source_run.directory} is a {source_model} run. "
                f"To start from it, pass --model={source_model}."
            )
        if encoder is not None:
            raise InputError("--init determines the encoder. Drop --encoder.")
        encoder = source_run.config.encoder
    implied: dict[str, Any] = {} if encoder is None else {"encoder": str(encoder)}
    overrides = flatten_config(overrides)
    for key in flatten_config(msgspec.to_builtins(presets[preset])):
        if key.endswith(".least_steps") and key.replace(".least_steps", ".epochs") in overrides:
            implied[key] = 0
    return override_config(presets[preset], implied | overrides)


def select_stages(
    stages: Sequence[Stage], names: Sequence[str] | None, splits: DatasetSplits
) -> list[Stage]:
    """Returns the `stages` in `names`, or by default all that `splits` has training data for.

    Raises:
        InputError: If a named stage is unknown or has no data, or if no stage has data.
    """
    has_relations = splits.schema.relations and any(
        document.relations is not None for document in (*splits.train, *splits.distant)
    )
    trainable = {
        stage.name: stage
        for stage in stages
        if (Annotation.MENTIONS in stage.provides or has_relations)
        and (splits.distant or not (stage.distillation or stage.init_from_stage))
    }
    if not trainable:
        raise InputError("The training data has no relations, so this model has nothing to learn.")
    if not splits.distant and any(stage.distillation for stage in stages):
        logger.info("There is no distant data (--distant), so only the teacher is trained.")
    names = [names] if isinstance(names, str) else names or list(trainable)
    for name in names:
        if name not in trainable:
            raise make_unknown_choice_error("stage for this data", name, trainable)
    return [stage for name, stage in trainable.items() if name in names]


def format_run_name(run: PathLike | None) -> str | None:
    """Returns `run` for a publishable file: an absolute path becomes its name and a hash."""
    if run is None or not Path(run).is_absolute():
        return None if run is None else str(run)
    return f"{Path(run).name}#{hashlib.sha256(bytes(Path(run))).hexdigest()[:8]}"


def validate_run_directory(run: Run, recipe: TrainingRecipe) -> None:
    """Raises `InputError` unless the directory of `run` is new or has a run of `recipe`."""
    directory = run.directory
    if not run.exists():
        # A job that was killed before it wrote run.json leaves its lock file.
        if directory.is_file() or (any(directory.glob("*")) and not run.lock_path.exists()):
            raise InputError(
                f"{directory} exists and is not a run directory. Choose another --output."
            )
        return
    # `run.config` has the same container types as the new config, unlike the parsed JSON.
    stored_recipe = msgspec.structs.replace(
        run.manifest.recipe, config=run.config, init=format_run_name(run.manifest.recipe.init)
    )
    stored = flatten_config(msgspec.to_builtins(stored_recipe))
    for key, value in flatten_config(msgspec.to_builtins(recipe)).items():
        if stored.get(key) != value:
            is_data = key == "data_sha256"
            difference = "other data" if is_data else f"{key}={stored.get(key)}, not {value}"
            raise InputError(
                f"{directory} was trained with {difference}. "
                "Repeat its command to resume, or choose another --output."
            )
