"""Turns options into a validated plan. It writes nothing and compiles nothing."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from jax.sharding import Mesh

from ovo_jax.debias import Debias
from ovo_jax.documents import Document
from ovo_jax.documents.assertion import find_negated_labels
from ovo_jax.errors import InputError
from ovo_jax.evaluation import audit
from ovo_jax.models import MODEL_REGISTRY
from ovo_jax.models.config import ModelConfig
from ovo_jax.models.interface import Annotation, ModelSpec, Stage, StageContext
from ovo_jax.models.manifest import RunManifest, TrainingRecipe
from ovo_jax.runs import Run
from ovo_jax.runtime.backend import get_backend
from ovo_jax.runtime.mesh import create_mesh
from ovo_jax.training import debiasing, settings
from ovo_jax.training.data_loader import TrainDataLoader
from ovo_jax.training.initialization import ModelInitializer
from ovo_jax.training.name_augmentation import EntityNameAugmenter
from ovo_jax.training.options import TrainOptions
from ovo_jax.training.splits import DatasetSplits, load_splits

logger = logging.getLogger(__name__)

_MIN_SHARDED_HIDDEN_SIZE = 1024  # That of the large encoders.


class StagePlan(NamedTuple):
    """A selected stage and its inputs.

    Attributes:
        stage: The stage.
        data_loader: Its batches, or None if it is already trained.
        objectives: The objective of each debiased head.
        dev_documents: The dev documents that have the labels which it predicts.
    """

    stage: Stage
    data_loader: TrainDataLoader | None
    objectives: dict[str, Debias]
    dev_documents: list[Document]


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """Everything that a job needs.

    Attributes:
        options: The options that it was built from.
        run: The output directory, which may not exist yet.
        manifest: The run.json to write.
        config: The model's resolved config.
        context: The stages' context.
        splits: The documents.
        stages: The selected stages, in training order.
        initializer: The source of initial weights.
        mesh: The devices of all processes.
        dtype: The dtype of matmul operands.
        shard_weights: Whether the parameters are sharded across `mesh`.
    """

    options: TrainOptions
    run: Run
    manifest: RunManifest
    config: ModelConfig
    context: StageContext
    splits: DatasetSplits
    stages: Sequence[StagePlan]
    initializer: ModelInitializer
    mesh: Mesh
    dtype: str
    shard_weights: bool


def build_training_plan(options: TrainOptions) -> TrainingPlan:
    """Resolves the defaults of `options`, reads the data and packs each stage's batches.

    Raises:
        InputError: If an option or the data is invalid, or the output has a different run.
    """
    run = Run(options.output)
    source_run = None if options.init is None else Run.resolve(options.init)
    model = options.model or settings.get_default_model(options, run, source_run)
    spec = settings.get_model_spec(model)
    preset = options.preset or settings.get_default_preset(model, run)
    config = settings.resolve_config(
        model, preset, options.config or {}, encoder=options.encoder, source_run=source_run
    )
    debias = debiasing.get_default_debias(run) if options.debias is None else options.debias
    debias_methods = debiasing.resolve_debias_methods(debias, model)
    splits = _add_negated_labels(_load_model_splits(options, spec, run, source_run), run)
    config = spec.fit_config(config, splits.train)
    recipe = TrainingRecipe(
        model=model,
        preset=preset,
        seed=options.seed,
        debias=debias_methods,
        symmetric=options.symmetric,
        config=msgspec.to_builtins(config),
        schema=splits.schema,
        data_sha256=splits.sha256,
        init=settings.format_run_name(options.init),
    )
    settings.validate_run_directory(run, recipe)

    initializer = ModelInitializer(config, source_run)
    context = (
        run.context if run.exists() else initializer.build_context(splits.schema, recipe.debias)
    )
    all_stages = spec.build_stages(config, context)
    mesh, dtype = create_mesh(), get_backend().resolve_precision(config.precision)
    stage_plans = []
    for stage in settings.select_stages(all_stages, options.stages, splits):
        dev_documents = _filter_labeled_documents(stage, splits.dev)
        if stage.calibrator and stage.calibrator.requires_dev and not dev_documents:
            methods = ",".join(debias_methods)
            raise InputError(f"--debias={methods} is tuned on dev data. Pass --dev=FILE.")
        data_loader = None
        if not run.get_weights_path(stage.name).exists():
            data_loader = _build_data_loader(stage, splits, config, options.seed, mesh)
        objectives = debiasing.build_objectives(debias, stage, config, dtype)
        stage_plans.append(StagePlan(stage, data_loader, objectives, dev_documents))

    stage_names = {plan.stage.name for plan in stage_plans}
    stage_names.update(run.manifest.stages if run.exists() else ())
    manifest = RunManifest(
        recipe=recipe,
        stages=tuple(stage.name for stage in all_stages if stage.name in stage_names),
        encoder=context.encoder_config,
        special_tokens=context.tokenizer.special_token_ids,
        label_counts=_count_labels(splits),
    )
    is_large = context.encoder_config.hidden_size >= _MIN_SHARDED_HIDDEN_SIZE
    return TrainingPlan(
        options=options,
        run=run,
        manifest=manifest,
        config=config,
        context=context,
        splits=splits,
        stages=stage_plans,
        initializer=initializer,
        mesh=mesh,
        dtype=dtype,
        shard_weights=is_large if options.shard_weights is None else options.shard_weights,
    )


def _load_model_splits(
    options: TrainOptions, spec: ModelSpec, run: Run, source_run: Run | None
) -> DatasetSplits:
    if options.distant is not None and not spec.accepts_distant_data:
        models = [name for name, other in MODEL_REGISTRY.items() if other.accepts_distant_data]
        raise InputError(f"--distant works only with --model={' or '.join(models)}.")
    return load_splits(
        options.data,
        train=options.train,
        dev=options.dev,
        distant=options.distant,
        sources=options.sources,
        symmetric_labels=options.symmetric_labels,
        types=options.types,
        empty_documents=options.empty_documents,
        read_options=options.read_options,
        add_tags=spec.requires_pos_tags,
        read_distant_split=spec.accepts_distant_data,
        source_run=source_run,
        resumed_run=run if run.exists() else None,
    )


def _add_negated_labels(splits: DatasetSplits, run: Run) -> DatasetSplits:
    """A resumed run keeps its stored labels, so that a change of the rules cannot stop it."""
    if run.exists():
        labels = run.manifest.recipe.schema.negated
    else:  # `splits.schema` has those of the run of `--init`.
        labels = tuple(sorted({*splits.schema.negated, *find_negated_labels(splits.train)}))
    schema = msgspec.structs.replace(splits.schema, negated=labels)
    return dataclasses.replace(splits, schema=schema)


def _count_labels(splits: DatasetSplits) -> dict[str, dict[str, int]]:
    """A label of the schema that is not in the training documents has the count 0."""
    return {
        kind: counts | {label: counts.get(label, 0) for label in getattr(splits.schema, kind)}
        for kind, counts in audit.count_labels(splits.train).items()
    }


def _filter_labeled_documents(stage: Stage, documents: list[Document]) -> list[Document]:
    if Annotation.MENTIONS in stage.provides:
        return documents
    return [document for document in documents if document.relations is not None]


def _build_data_loader(
    stage: Stage, splits: DatasetSplits, config: ModelConfig, seed: int, mesh: Mesh
) -> TrainDataLoader:
    all_documents = splits.distant if stage.distillation else splits.train
    documents = _filter_labeled_documents(stage, all_documents)
    if skipped_count := len(all_documents) - len(documents):
        logger.warning(
            "The %s stage skips %d documents with no `relations` field.", stage.name, skipped_count
        )
    if (
        "names" in stage.context.debias
        and Annotation.RELATIONS in stage.provides
        and not stage.distillation  # A teacher's logits hold only for the original names.
    ):
        augmenter = EntityNameAugmenter(stage, documents, config.names)
        windows, augment_fn = augmenter.windows, augmenter.sample_windows
    else:
        windows, augment_fn = stage.build_training_windows(documents), None
    if not windows:
        raise InputError(f"The training data gives the {stage.name} stage nothing to learn from.")
    return TrainDataLoader(stage, windows, seed, mesh, augment_fn)
