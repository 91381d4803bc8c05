"""What a model implements for the trainer and the extractor."""

import abc
import collections
import dataclasses
import enum
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from flax import nnx
from jax import Array

from ovo_jax.batching.collation import Batch, ModelOutput
from ovo_jax.batching.windows import BatchingPolicy, Window
from ovo_jax.documents import Document, Schema
from ovo_jax.encoders.config import EncoderConfig
from ovo_jax.encoders.pretrained import RANDOM_INIT_ID
from ovo_jax.encoders.tokenizer import Tokenizer
from ovo_jax.encoders.transformer import Encoder
from ovo_jax.evaluation.constraints import ModelConstraints
from ovo_jax.models.config import ModelConfig, StageConfig
from ovo_jax.models.outputs import HeadSpec, LossOutput

# Runs a trained model, and returns the NumPy outputs of each window.
PredictFn = Callable[[Sequence[Window]], list[ModelOutput]]
# Scalars that a `Calibrator` fitted. It is empty before calibration, and without a calibrator.
DecoderParams = Mapping[str, float]

MARKER_EMBEDDINGS = "encoder.marker_embeddings"  # Its axis 0 follows `marker_init_token_ids`.


class Annotation(enum.Flag):
    """A layer of annotation that a stage reads or writes."""

    POS_TAGS = enum.auto()
    MENTIONS = enum.auto()
    COREFERENCE = enum.auto()  # Mentions are grouped into entities.
    RELATIONS = enum.auto()


class TaskModel(Protocol):
    """An `nnx.Module` with an encoder and heads. Its attribute paths are stored weight keys."""

    encoder: Encoder

    def compute_outputs(self, batch: Batch) -> ModelOutput:
        """Returns what decoding needs, computed without dropout."""

    def compute_losses(self, batch: Batch, *, dropout_key: Array | None, step: Array) -> LossOutput:
        """Returns what training needs.

        Args:
            batch: Windows with labels.
            dropout_key: The PRNG key of this micro-batch, or None to disable dropout.
            step: The number of completed optimizer steps, a scalar for schedules.
        """


class Calibrator(NamedTuple):
    """Fits a stage's `DecoderParams` on dev data, after training.

    Attributes:
        fit_params: A function of the stage's input documents, the gold documents and its
            `PredictFn`. The inputs have the predictions of earlier stages.
        requires_dev: Whether the stage is meaningless without calibration.
    """

    fit_params: Callable[[Sequence[Document], Sequence[Document], PredictFn], DecoderParams]
    requires_dev: bool


class DistillationSpec(NamedTuple):
    """Makes a stage train on the distant data, with the logits of an earlier stage.

    Attributes:
        teacher_stage: The name of that stage.
        get_logits: Returns the `[candidates, classes]` logits among one window's outputs.
        add_logits: Returns a window with such logits among its features.
    """

    teacher_stage: str
    get_logits: Callable[[ModelOutput], np.ndarray]
    add_logits: Callable[[Window, np.ndarray], Window]


class LabelAxis(NamedTuple):
    """A parameter axis that is indexed by labels. `--init` matches its entries by key.

    For example, a `Linear` on the classes `NONE, *labels` is `LabelAxis("classifier", labels)`, and
    two markers for each type are `LabelAxis(MARKER_EMBEDDINGS, [*product(types, range(2))], 0)`.

    Attributes:
        path: The path of a parameter, or of a module for all its parameters.
        keys: A distinct key for each of the axis's last entries, which does not depend on the other
            labels. Entries before them, such as the class `NONE`, are matched by index.
        axis: The axis. The last one is the output axis of a `Linear`'s kernel and bias.
    """

    path: str
    keys: Sequence[Hashable]
    axis: int = -1


@dataclasses.dataclass(frozen=True)
class StageContext:
    """What a stage depends on, apart from its config. `debias` has the run's method names."""

    schema: Schema
    tokenizer: Tokenizer
    encoder_config: EncoderConfig
    debias: tuple[str, ...] = ()

    def get_unused_token_ids(self, count: int) -> list[int]:
        """Returns `count` ids of `[unusedN]` tokens, padded with `RANDOM_INIT_ID`."""
        token_ids = (self.tokenizer.backend.token_to_id(f"[unused{n}]") for n in range(count + 1))
        existing = [token_id for token_id in token_ids if token_id is not None]
        return [*existing, *[RANDOM_INIT_ID] * count][:count]

    def get_marker_token_id(self, marker_index: Any) -> Any:
        """Returns the token id for an index, or an array of indices, into the stage's markers."""
        return self.encoder_config.vocab_size + marker_index

    def add_special_tokens(self, token_ids: np.ndarray) -> np.ndarray:
        """Returns `token_ids` between the CLS and SEP tokens."""
        special_ids = self.tokenizer.special_token_ids
        return np.concatenate([[special_ids.cls], token_ids, [special_ids.sep]])


class Stage(abc.ABC):
    """One separately trained network of a model, with its candidates and its decoding.

    Attributes:
        name: The field of the model's config that configures it, and its weight file's stem.
        requires: The annotation that its input must have. Dev scores use the gold annotation.
        provides: The annotation that it predicts.
        heads: The heads whose losses it returns, by name.
        metric_for_best_model: The dev score that selects the best epoch.
        batching: How its windows are packed.
        marker_init_token_ids: For each of its markers, the token whose embedding initializes it.
        calibrator: What is fitted on dev after training, if anything.
        distillation: Its teacher, if it has one.
        init_from_stage: The earlier stage whose weights initialize it, if any.
    """

    name: ClassVar[str]
    requires: ClassVar[Annotation] = Annotation(0)
    provides: Annotation
    heads: Mapping[str, HeadSpec]
    metric_for_best_model: str
    batching: BatchingPolicy = BatchingPolicy()
    marker_init_token_ids: Sequence[int] = ()
    calibrator: Calibrator | None = None
    distillation: ClassVar[DistillationSpec | None] = None
    init_from_stage: ClassVar[str | None] = None

    def __init__(self, model_config: Any, context: StageContext) -> None:
        self.model_config, self.context = model_config, context
        self.config: StageConfig = getattr(model_config, self.name)

    @abc.abstractmethod
    def build_model(self, encoder: Encoder, rngs: nnx.Rngs | None) -> TaskModel:
        """Returns new heads on `encoder`. Without `rngs`, their parameters are only shapes."""

    @abc.abstractmethod
    def build_training_windows(self, documents: Sequence[Document]) -> list[Window]:
        """Returns windows with every labeled candidate of the segmented `documents`.

        A pair outside a document's `annotated_pairs` has no label, and must not be a negative.
        """

    @abc.abstractmethod
    def predict_documents(
        self, documents: Sequence[Document], predict_fn: PredictFn, decoder_params: DecoderParams
    ) -> list[Document]:
        """Returns the segmented `documents` with the annotation in `provides` added."""

    def list_label_axes(self) -> list[LabelAxis]:
        """Returns every parameter axis whose size or order depends on the schema.

        `--init` copies the entries whose keys both runs have, and the others keep their initial
        values. A parameter that changes shape along an unlisted axis is not copied at all.
        """
        return []

    def sample_negatives(self, windows: list[Window], rng: np.random.Generator) -> list[Window]:
        """Returns the windows of one epoch. By default, every candidate is kept."""
        return windows

    def compute_selection_score(self, dev_scores: Mapping[str, float]) -> float:
        """Returns the score that selects the best epoch: Ent, if dev labels only entities."""
        metric = self.metric_for_best_model
        return dev_scores[metric if metric in dev_scores else "ent"]

    def count_unreachable_labels(
        self, gold: Sequence[Document], predict_fn: PredictFn
    ) -> collections.Counter[str]:
        """Counts the labels of the segmented `gold` that its windows or its pruning exclude."""
        return collections.Counter()

    def validate_length(self, document: Document) -> None:
        """Raises `InputError` if a segmented text is too long, before earlier stages run on it."""
        return


@dataclasses.dataclass(frozen=True)
class ModelSpec:
    """An entry of the model registry.

    Attributes:
        presets: Configs by name. The first is the default on an accelerator.
        stage_types: The stages, in the order in which they are trained.
        get_constraints: A function from a config to what the model can predict under it.
        debias_stage_types: Extra `--debias` methods. Each replaces the stage of the same name.
        fit_config: A function of a config and the segmented training documents that fills in the
            settings which depend on the data. The run stores its result.
    """

    presets: Mapping[str, ModelConfig]
    stage_types: Sequence[type[Stage]]
    get_constraints: Callable[[Any], ModelConstraints]
    debias_stage_types: Mapping[str, type[Stage]] = dataclasses.field(default_factory=dict)
    fit_config: Callable[[Any, Iterable[Document]], ModelConfig] = lambda config, _: config

    @property
    def reference_preset(self) -> str:
        return next(iter(self.presets))

    @property
    def requires_pos_tags(self) -> bool:
        return any(Annotation.POS_TAGS in stage.requires for stage in self.stage_types)

    @property
    def accepts_distant_data(self) -> bool:
        return any(stage.distillation for stage in self.stage_types)

    def build_stages(self, config: ModelConfig, context: StageContext) -> list[Stage]:
        """Returns the model's stages, in order, with the replacements for `context.debias`."""
        replacements = {
            stage.name: stage
            for method, stage in self.debias_stage_types.items()
            if method in context.debias
        }
        return [replacements.get(stage.name, stage)(config, context) for stage in self.stage_types]
