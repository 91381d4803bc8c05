"""Measures a run's start-up, its compilations after `warm_up`, and its cost on one long text.

python -m experiments.speed.steady_state --run=runs/scierc --texts=docred/test.json

Run it twice for the start-up with a warm cache, in JAX_COMPILATION_CACHE_DIR.
"""

import itertools
import random
import resource
import time
from pathlib import Path
from typing import Any

import jax
from absl import app, flags

import ovo_jax
from experiments import results
from ovo_jax.documents.segmentation import segment_document
from ovo_jax.inference.extractor import Extractor, load
from ovo_jax.runtime.allocator import configure_glibc_malloc

_RUN = flags.DEFINE_string("run", None, "A run with entity and relation models.", required=True)
_TEXTS = flags.DEFINE_string("texts", None, "A corpus file. Only its text is used.", required=True)
_CALL_COUNT = flags.DEFINE_integer("calls", 1000, "The number of calls with one text each.")
_WORD_COUNTS = flags.DEFINE_list("words", ["5000", "50000"], "The lengths of the long texts.")
_OUTPUT = flags.DEFINE_string("output", None, "The file to write.", required=True)

_COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"  # It includes cache hits.
_CALLS_PER_DOCUMENT = 20  # One call in this many has a whole document, and the others a sentence.


def _sample_mixed_texts(documents: list[ovo_jax.Document]) -> list[str]:
    rng, texts = random.Random(0), []
    for index in range(_CALL_COUNT.value):
        document = segment_document(rng.choice(documents))
        start, end = rng.choice(document.sentences or ())
        texts.append(document.text[start:end] if index % _CALLS_PER_DOCUMENT else document.text)
    return texts


def _measure_long_text(extractor: Extractor, texts: list[str], word_count: int) -> dict[str, Any]:
    words = itertools.cycle(" ".join(texts).split())
    text, start_time = " ".join(itertools.islice(words, word_count)), time.perf_counter()
    extractor(text)
    return {
        "words": word_count,
        "seconds": round(time.perf_counter() - start_time, 1),
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
    }


def main(_: list[str]) -> None:
    configure_glibc_malloc()
    documents, events = ovo_jax.read(_TEXTS.value), list[str]()
    start_time = time.perf_counter()
    extractor = load(_RUN.value)
    extractor.warm_up()
    start_seconds = time.perf_counter() - start_time
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration_secs, **_: events.append(event)
    )
    for text in _sample_mixed_texts(documents):
        extractor(text)
    texts = [document.text for document in documents]
    long_texts = [_measure_long_text(extractor, texts, int(n)) for n in _WORD_COUNTS.value]
    recipe = extractor.run.manifest.recipe
    report = {
        "commit": results.get_commit(),
        "hardware": results.describe_hardware(),
        "run": f"{recipe.model}, {recipe.preset}, {extractor.run.constraints.relation_scope} scope",
        "load_and_warm_up_seconds": round(start_seconds, 1),
        "calls": _CALL_COUNT.value,
        "compilations": events.count(_COMPILE_EVENT),
        "long_texts": long_texts,
    }
    print(report)
    results.write_json(Path(_OUTPUT.value), report)


if __name__ == "__main__":
    app.run(main)
