"""Reads and writes the files of a run directory."""

import contextlib
import functools
import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tokenizers

from ovo_jax import evaluation, files
from ovo_jax.corpora import Corpus
from ovo_jax.documents import Document
from ovo_jax.encoders.tokenizer import Tokenizer
from ovo_jax.encoders.transformer import Encoder
from ovo_jax.errors import InputError
from ovo_jax.evaluation.constraints import ModelConstraints
from ovo_jax.evaluation.document import DIGEST_BYTES
from ovo_jax.models import MODEL_REGISTRY
from ovo_jax.models.config import ModelConfig
from ovo_jax.models.interface import DecoderParams, ModelSpec, Stage, StageContext
from ovo_jax.models.manifest import RunManifest, parse_config, read_manifest
from ovo_jax.nn.params import ModuleDef, Params
from ovo_jax.runs.held_out import SplitRecord
from ovo_jax.runs.hub import download_run, is_hub_id
from ovo_jax.runs.weights import read_weight_file

DEV_METRIC_PREFIX = "dev/"  # Of the dev scores' keys in metrics.jsonl.

_MANIFEST, _TOKENIZER, _METRICS = "run.json", "tokenizer.json", "metrics.jsonl"
_FACTS, _WEIGHTS, _DECODER_PARAMS = "training_facts.bin", "{}.safetensors", "{}.coefficients.json"
_SPLITS = "splits.json"
# The files that loading or comparing a finished run reads.
_FILE_PATTERNS = [
    name.format("*")
    for name in (_MANIFEST, _TOKENIZER, _METRICS, _FACTS, _SPLITS, _WEIGHTS, _DECODER_PARAMS)
]


class Run:
    """A run directory, which need not exist yet. Its files are read on first use.

    Whatever reads a missing, unfinished or damaged file raises `InputError`, and so does a URL.
    """

    def __init__(self, directory: files.PathLike) -> None:
        files.require_local(directory)
        self.directory = Path(directory)
        self.lock_path = self.directory / ".lock"
        self.checkpoint_directory = self.directory / "checkpoints"
        self.card_path = self.directory / "README.md"
        self.metrics_path = self.directory / _METRICS

    @classmethod
    def resolve(cls, name: files.PathLike) -> "Run":
        """Returns the run in the directory `name`, or else downloads the Hub model of that id."""
        return cls(download_run(str(name), _FILE_PATTERNS) if is_hub_id(name) else name)

    @functools.cached_property
    def manifest(self) -> RunManifest:
        if not self.exists():
            raise InputError(f"{self.directory} is not a run directory: it has no {_MANIFEST}.")
        return read_manifest(self.directory / _MANIFEST)

    @functools.cached_property
    def config(self) -> ModelConfig:
        return parse_config(self.manifest.recipe, self.directory / _MANIFEST)

    @property
    def model_spec(self) -> ModelSpec:
        return MODEL_REGISTRY[self.manifest.recipe.model]

    @functools.cached_property
    def constraints(self) -> ModelConstraints:
        return self.model_spec.get_constraints(self.config)

    @functools.cached_property
    def context(self) -> StageContext:
        manifest, recipe = self.manifest, self.manifest.recipe
        text = files.read_text(path := self.directory / _TOKENIZER)
        try:
            backend = tokenizers.Tokenizer.from_str(text)
        except Exception as error:  # tokenizers raises no subclass.
            raise InputError(f"{path} is damaged ({error}). Copy it again.") from None
        tokenizer = Tokenizer(backend, manifest.special_tokens)
        return StageContext(recipe.schema, tokenizer, manifest.encoder, recipe.debias)

    @functools.cached_property
    def fact_digests(self) -> frozenset[bytes] | None:
        """The training facts for Ign F1, or None if the model is not document-level."""
        if not (path := self.directory / _FACTS).exists():
            return None
        return frozenset(np.fromfile(path, f"V{DIGEST_BYTES}").tolist())

    @functools.cached_property
    def split_record(self) -> SplitRecord | None:
        """The digests of its training and held-out texts, or None if it has no splits.json."""
        path = self.directory / _SPLITS
        return _read_json(path, SplitRecord) if path.exists() else None

    def exists(self) -> bool:
        """Returns whether the directory has a run.json."""
        return (self.directory / _MANIFEST).is_file()

    def build_stages(self) -> list[Stage]:
        """Returns the stages that were requested, finished or not, in training order."""
        stages = self.model_spec.build_stages(self.config, self.context)
        return [stage for stage in stages if stage.name in self.manifest.stages]

    def get_symmetric_labels(self, corpus: Corpus) -> tuple[str, ...]:
        """Returns the run's symmetric labels or, if it has none, those of `corpus`."""
        return self.manifest.recipe.schema.symmetric or corpus.symmetric_labels

    def score_predictions(
        self,
        gold: Sequence[Document],
        predicted: Sequence[Document],
        *,
        symmetric_labels: Iterable[str] | None = None,
        symmetric: str | None = None,
        gold_entities: bool = False,
    ) -> evaluation.Scores:
        """Calls `evaluation.score` with the run's training facts, and its settings for None."""
        recipe = self.manifest.recipe
        if symmetric_labels is None:
            symmetric_labels = recipe.schema.symmetric
        return evaluation.score(
            gold,
            predicted,
            symmetric_labels=symmetric_labels,
            symmetric=symmetric or recipe.symmetric,
            gold_entities=gold_entities,
            known_facts=self.fact_digests,
        )

    def get_weights_path(self, stage_name: str) -> Path:
        """Returns the path of a stage's best weights. It exists once the stage is finished."""
        return self.directory / _WEIGHTS.format(stage_name)

    def get_decoder_params_path(self, stage_name: str) -> Path:
        """Returns the path of the parameters that a stage's calibrator fitted on dev."""
        return self.directory / _DECODER_PARAMS.format(stage_name)

    def get_teacher_logits_path(self, stage_name: str) -> Path:
        """Returns the path of a stage's logits for the distant data, until its student finishes."""
        return self.directory / f"{stage_name}.logits.float16"

    def read_weights(self, stage_name: str) -> Params:
        """Returns a finished stage's parameters, after checking their paths and shapes."""
        path = self._require_stage_file(self.get_weights_path(stage_name), stage_name)
        params, _ = read_weight_file(path)
        stages = self.model_spec.build_stages(self.config, self.context)
        (stage,) = (stage for stage in stages if stage.name == stage_name)
        encoder = Encoder(self.manifest.encoder, len(stage.marker_init_token_ids), "float32")
        expected = ModuleDef(stage.build_model(encoder, None)).shapes
        actual = {key: array.shape for key, array in params.items()}
        if mismatched_keys := [key for key, _ in expected.items() ^ actual.items()]:
            key = min(mismatched_keys)
            raise InputError(
                f"{path} does not match {_MANIFEST}: {key} is {actual.get(key, 'absent')} in the "
                f"file and {expected.get(key, 'absent')} in the model. Copy both from one run."
            )
        return params

    def read_decoder_params(self, stage_name: str) -> DecoderParams:
        """Returns the parameters that a finished stage's calibrator fitted."""
        path = self._require_stage_file(self.get_decoder_params_path(stage_name), stage_name)
        return _read_json(path, dict[str, float])

    def read_metrics(self) -> list[dict[str, Any]]:
        """Returns the records of metrics.jsonl, without a last line that a kill truncated."""
        lines = files.read_lines(self.metrics_path) if self.metrics_path.exists() else []
        records = []
        for number, line in enumerate(lines, start=1):
            try:
                records.append(json.loads(line))
            except json.JSONDecodeError:
                if number < len(lines):
                    raise InputError(f"{self.metrics_path}:{number} is not JSON.") from None
        return records

    def read_dev_scores(self, stage: Stage) -> dict[str, float]:
        """Returns the F1 scores of a finished stage's best epoch, or {} if it had no dev data."""
        self._require_stage_file(self.get_weights_path(stage.name), stage.name)
        records = (record for record in self.read_metrics() if record["stage"] == stage.name)
        epoch_scores = list(filter(None, map(select_dev_scores, records)))
        # Of epochs with equal scores, training keeps the last.
        return max(reversed(epoch_scores), key=stage.compute_selection_score, default={})

    def create(self, manifest: RunManifest, tokenizer: Tokenizer) -> None:
        """Writes the tokenizer, and then run.json."""
        files.write_text(self.directory / _TOKENIZER, [tokenizer.backend.to_str()])
        text = json.dumps(msgspec.to_builtins(manifest), indent=2, ensure_ascii=False)
        files.write_text(self.directory / _MANIFEST, [text, "\n"])
        self.manifest = manifest

    def write_split_record(self, record: SplitRecord) -> None:
        """Stores the `record` of the training and held-out texts."""
        text = msgspec.json.encode(record, order="deterministic").decode()
        files.write_text(self.directory / _SPLITS, [text, "\n"])

    def write_fact_digests(self, digests: Iterable[bytes]) -> None:
        """Stores the `digests` of the training facts, for Ign F1."""
        with files.write_file_atomically(self.directory / _FACTS) as temporary_path:
            temporary_path.write_bytes(b"".join(sorted(digests)))

    def write_decoder_params(self, stage_name: str, params: DecoderParams) -> None:
        """Stores the `params` that a stage's calibrator fitted."""
        text = json.dumps(dict(params))
        files.write_text(self.get_decoder_params_path(stage_name), [text, "\n"])

    def remove_temporary_files(self) -> None:
        """Removes what a killed process left behind. Only the holder of the lock may call it."""
        for path in list(self.directory.glob(f"**/{files.TEMPORARY_PREFIX}[0-9]*-*")):
            path.unlink()
        for stage_directory in self.checkpoint_directory.glob("*"):
            if self.get_weights_path(stage_directory.name).exists():
                shutil.rmtree(stage_directory)
        with contextlib.suppress(OSError):  # It is absent, or has an unfinished stage.
            self.checkpoint_directory.rmdir()

    def _require_stage_file(self, path: Path, stage_name: str) -> Path:
        if not path.exists():
            raise InputError(
                f"{self.directory} has not finished its {stage_name} stage. "
                "Run the same `ovo train` command again to resume."
            )
        return path


def list_run_files(run: files.PathLike) -> list[Path]:
    """Lists the files in the run directory `run` that no command's output may overwrite."""
    return [path for pattern in _FILE_PATTERNS for path in Path(run).glob(pattern)]


def select_dev_scores(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Returns the dev scores among logged `metrics`, by name without `DEV_METRIC_PREFIX`."""
    return {
        key.removeprefix(DEV_METRIC_PREFIX): value
        for key, value in metrics.items()
        if key.startswith(DEV_METRIC_PREFIX)
    }


def _read_json(path: Path, value_type: Any) -> Any:
    try:
        return msgspec.json.decode(files.read_text(path), type=value_type)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}). Copy it again.") from None
