"""Trains `onepass` with its `base` preset, and records its scores, times and extraction rate.

python -m experiments.speed.recipe --data=scierc --output=recipe.json
"""

import tempfile
import time
from pathlib import Path

from absl import app, flags

import ovo_jax
from experiments import commands, results
from ovo_jax import corpora
from ovo_jax.documents.segmentation import segment_document
from ovo_jax.runtime.allocator import configure_glibc_malloc
from ovo_jax.training.callbacks import Progress

_DATA = flags.DEFINE_string("data", "scierc", "The corpus.")
_SOURCES = flags.DEFINE_string("sources", None, "The corpora's directory. Else they download.")
_SETTINGS = flags.DEFINE_multi_string("set", [], "KEY=VALUE, a setting of the run.")
_OUTPUT = flags.DEFINE_string("output", None, "The file to write.", required=True)

_TEST_SET_COPIES = 10  # So that an accelerator gets full batches.


class _StepClock(ovo_jax.Callback):
    def __init__(self) -> None:
        self.end_times: list[float] = []

    def on_step_end(self, progress: Progress) -> None:
        self.end_times.append(time.perf_counter())


def _measure_sentence_rate(extractor: ovo_jax.Extractor, documents: list[ovo_jax.Document]) -> int:
    documents = [segment_document(document) for document in documents] * _TEST_SET_COPIES
    extractor(documents)  # Compiles.
    start_time = time.perf_counter()
    extractor(documents)
    seconds = time.perf_counter() - start_time
    return round(sum(len(document.sentences or ()) for document in documents) / seconds)


def main(_: list[str]) -> None:
    configure_glibc_malloc()
    clock, start_time = _StepClock(), time.perf_counter()
    with commands.report_like_cli(), tempfile.TemporaryDirectory() as directory:
        extractor = ovo_jax.train(
            _DATA.value,
            output=directory,
            sources=_SOURCES.value,
            preset="base",
            symmetric="twice",
            config=commands.parse_assignments(_SETTINGS.value),
            callbacks=[clock],
        )
        total_seconds = time.perf_counter() - start_time
        documents = corpora.resolve_corpus(_DATA.value, sources=_SOURCES.value).read("test")
        scores = {
            "test": {name: score.f1 for name, score in extractor.evaluate(documents).items()},
            "training_seconds": round(total_seconds, 1),
            "seconds_after_first_step": round(clock.end_times[-1] - clock.end_times[0], 1),
            "sentences_per_second": _measure_sentence_rate(extractor, documents),
        }
        results.write_run_result(Path(_OUTPUT.value), extractor.run, scores)
    print(scores)


if __name__ == "__main__":
    app.run(main)
