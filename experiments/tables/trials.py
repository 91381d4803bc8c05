"""Trials, which pair a training run with a scoring protocol, and the runner that trains them."""

import dataclasses
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import ovo_jax
from experiments.results import RESULTS_DIRECTORY
from ovo_jax import corpora, files
from ovo_jax.corpora import Corpus
from ovo_jax.errors import InputError
from ovo_jax.runs import Run
from ovo_jax.training import debiasing

# The two training corpora in a built benchmark, and their paths in its directory.
DOCRED_CORPUS, SPLIT_CORPUS = "docred", "oodreb"
_BENCHMARK_PATHS = {DOCRED_CORPUS: "docred-annotated.json", SPLIT_CORPUS: "split"}


@dataclasses.dataclass(frozen=True)
class Trial:
    """A training run and the protocol that scores it. It has one result file.

    Attributes:
        corpus: The name of the training corpus.
        model: The value of `--model`.
        preset: The value of `--preset`.
        debias: The value of `--debias`.
        protocol: A key of `protocols.PROTOCOLS`.
        seed: The value of `--seed`.
        overrides: Pairs of a config key and the value that replaces the preset's.
        copied_stages: Pairs of a stage name and the trial whose weights that stage gets.
        entities_from: The trial whose `entities` stage finds the entities, if the model does not.
    """

    corpus: str
    model: str
    preset: str
    debias: str
    protocol: str
    seed: int = 0
    overrides: tuple[tuple[str, Any], ...] = ()
    copied_stages: tuple[tuple[str, "Trial"], ...] = ()
    entities_from: "Trial | None" = None

    @property
    def run_name(self) -> str:
        """The run directory's name. Trials that differ only in their protocol share it."""
        overrides = (f"{key}={Path(str(value)).name}" for key, value in self.overrides)
        debias = self.debias.replace(",", "+")
        return "-".join([self.corpus, self.model, self.preset, debias, *overrides, str(self.seed)])

    @property
    def name(self) -> str:
        """The result file's stem."""
        return f"{self.run_name}-{self.protocol}"


@dataclasses.dataclass(frozen=True)
class ExperimentRunner:
    """Trains trials, and locates their data and their results.

    Attributes:
        results_directory: Contains the result files.
        runs_directory: Contains the run directories.
        sources_directory: Contains the named corpora's source files. If None, they are downloaded.
        benchmark_directory: The output of `ovo oodreb build`.
        corpus_paths: Paths that replace named corpora, by name.
        overrides: Config values for every run. A trial's overrides take precedence.
    """

    results_directory: Path = RESULTS_DIRECTORY
    runs_directory: Path = Path("runs")
    sources_directory: Path | None = None
    benchmark_directory: Path | None = None
    corpus_paths: Mapping[str, Path] = dataclasses.field(default_factory=dict)
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def get_result_path(self, trial: Trial) -> Path:
        """Returns the path of `trial`'s result file, which need not exist."""
        return self.results_directory / f"{trial.name}.json"

    def has_result(self, trial: Trial) -> bool:
        """Returns whether `trial`'s result file exists."""
        return self.get_result_path(trial).exists()

    def read_scores(self, trial: Trial) -> dict[str, Any] | None:
        """Returns the `scores` of `trial`'s result file, or None if it has none."""
        if not self.has_result(trial):
            return None
        return json.loads(files.read_text(self.get_result_path(trial)))["scores"]

    def require_benchmark_directory(self) -> Path:
        """Returns `benchmark_directory`, or raises `InputError` if it is None."""
        if self.benchmark_directory is None:
            raise InputError("Pass --benchmark=DIR, the directory that `ovo oodreb build` wrote.")
        return self.benchmark_directory

    def locate_corpus(self, name: str) -> str | Path:
        """Returns the value of `--data` for the corpus `name`."""
        if name in _BENCHMARK_PATHS:
            return self.require_benchmark_directory() / _BENCHMARK_PATHS[name]
        return self.corpus_paths.get(name, name)

    def resolve_corpus(self, name: str) -> Corpus:
        """Returns the corpus that trials call `name`."""
        return corpora.resolve_corpus(self.locate_corpus(name), sources=self.sources_directory)

    def train_trial(self, trial: Trial, stage_names: list[str] | None) -> ovo_jax.Extractor:
        """Trains or resumes a trial's run. Finished stages are not trained again.

        Args:
            trial: The trial. The sources of its `copied_stages` are trained first.
            stage_names: The stages to train, or None for all.

        Returns:
            The run's extractor.
        """
        run_directory, distant_documents = self.runs_directory / trial.run_name, None
        for stage_name, source_trial in trial.copied_stages:
            if not Run(run_directory).get_weights_path(stage_name).exists():
                source_run = self.train_trial(source_trial, [stage_name]).run
                _copy_stage_params(source_run, Run(run_directory), stage_name, trial)
        if trial.model == "kd" and trial.corpus == DOCRED_CORPUS and trial.preset != "small":
            docred = corpora.resolve_corpus("docred", sources=self.sources_directory)
            distant_documents = docred.read("distant")
        return ovo_jax.train(
            self.locate_corpus(trial.corpus),
            output=run_directory,
            model=trial.model,
            preset=trial.preset,
            debias=trial.debias,
            seed=trial.seed,
            config=dict(self.overrides) | dict(trial.overrides),
            stages=stage_names,
            distant=distant_documents,
            sources=self.sources_directory,
        )


def _copy_stage_params(source_run: Run, target_run: Run, stage_name: str, trial: Trial) -> None:
    """Creates `trial`'s run if it is missing. The runs must differ only in their debiasing."""
    if not target_run.exists():
        debias = debiasing.resolve_debias_methods(trial.debias, trial.model)
        recipe = replace(source_run.manifest.recipe, debias=debias)
        target_run.create(replace(source_run.manifest, recipe=recipe), source_run.context.tokenizer)
    with files.write_file_atomically(target_run.get_weights_path(stage_name)) as temporary_path:
        shutil.copyfile(source_run.get_weights_path(stage_name), temporary_path)
