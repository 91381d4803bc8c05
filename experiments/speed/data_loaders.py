"""Measures how many batches a second each model's data loader builds, without running the model.

python -m experiments.speed.data_loaders --sources=sources --output=data_loaders.json
"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absl import app, flags
from more_itertools import ilen
from msgspec.structs import replace

from experiments import commands, results
from ovo_jax import corpora
from ovo_jax.models import MODEL_REGISTRY
from ovo_jax.models.config import SMALL_ENCODER
from ovo_jax.models.document.stage import DocumentStage
from ovo_jax.training.options import TrainOptions
from ovo_jax.training.plan import build_training_plan

_SOURCES = flags.DEFINE_string("sources", None, "A directory with SciERC's and DocRED's files.")
_OUTPUT = flags.DEFINE_string("output", None, "The file to write.", required=True)

_MAX_DOCUMENTS = 500


def _measure_data_loaders(model_name: str) -> Iterator[dict[str, Any]]:
    """Yields the rate of each stage's second epoch, which includes sampling and packing."""
    spec = MODEL_REGISTRY[model_name]
    corpus_name = "docred" if issubclass(spec.stage_types[0], DocumentStage) else "scierc"
    documents = corpora.resolve_corpus(corpus_name, sources=_SOURCES.value).read("train")
    documents = [replace(d, tags=("NN",) * len(d.words or ())) for d in documents[:_MAX_DOCUMENTS]]
    with tempfile.TemporaryDirectory() as directory:
        options = TrainOptions(
            documents,
            output=directory,
            dev="none",
            model=model_name,
            preset=spec.reference_preset,
            encoder=SMALL_ENCODER,  # It has the vocabulary of bert-base-uncased.
        )
        plan = build_training_plan(options)
    for stage, data_loader, _, _ in plan.stages:
        assert data_loader is not None
        start_time = time.perf_counter()
        rate = ilen(data_loader.iter_epoch(1)) / (time.perf_counter() - start_time)
        yield {"model": model_name, "stage": stage.name, "batches_per_second": round(rate)}


def main(_: list[str]) -> None:
    with commands.report_like_cli():
        rows = [row for name in MODEL_REGISTRY for row in _measure_data_loaders(name)]
    print(*rows, sep="\n")
    report = {"commit": results.get_commit(), "hardware": results.describe_hardware(), "rows": rows}
    results.write_json(Path(_OUTPUT.value), report)


if __name__ == "__main__":
    app.run(main)
