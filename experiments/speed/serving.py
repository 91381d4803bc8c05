"""Measures the latency and throughput of Python, spaCy and HTTP, on sentences and on documents.

python -m experiments.speed.serving --run=runs/scierc --texts=scierc/test.json

All three run after `warm_up`, with the `ovo` command's allocator settings. The HTTP clients share
the server's cores. A word is a run of characters between spaces.
"""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from absl import app, flags

import ovo_jax
from experiments import commands, results
from experiments.speed import serving_load
from ovo_jax.documents.segmentation import segment_document
from ovo_jax.runtime.allocator import configure_glibc_malloc
from ovo_jax.runtime.backend import get_backend
from ovo_jax.serving import spacy_component

_RUN = flags.DEFINE_string("run", None, "A run with entity and relation models.", required=True)
_TEXTS = flags.DEFINE_string("texts", None, "A corpus file. Only its text is used.", required=True)
_CLIENTS = flags.DEFINE_list("clients", ["1", "8", "64"], "The numbers of concurrent clients.")
_SECONDS = flags.DEFINE_float("seconds", 15, "The duration of each measurement.", lower_bound=0.1)
_SUSTAINED_SECONDS = flags.DEFINE_float(
    "sustained_seconds", 600, "The duration of a last test with the most clients. 0 omits it."
)
_OUTPUT = flags.DEFINE_string(
    "output", str(results.RESULTS_DIRECTORY / "serving.json"), "The file to write."
)

Row = dict[str, Any]


def _read_inputs() -> dict[str, list[str]]:
    documents = list(map(segment_document, ovo_jax.read(_TEXTS.value)))
    inputs = {
        "sentences": [d.text[start:end] for d in documents for start, end in d.sentences or ()],
        "documents": [document.text for document in documents],
    }
    return {name: random.Random(0).sample(texts, len(texts)) for name, texts in inputs.items()}


def _iter_until_deadline(texts: Sequence[str]) -> Iterator[str]:
    deadline = time.perf_counter() + _SECONDS.value
    return itertools.takewhile(lambda _: time.perf_counter() < deadline, itertools.cycle(texts))


def _summarize_throughput(word_counts: Sequence[int], seconds: float) -> Row:
    rate = round(sum(word_counts) / seconds)
    return {"seconds": round(seconds, 1), "texts": len(word_counts), "words_per_second": rate}


def _measure_single_calls(extract_text: Callable[[str], Any], texts: Sequence[str]) -> Row:
    latencies, word_counts = [], []
    for text in _iter_until_deadline(texts):
        start_time = time.perf_counter()
        extract_text(text)
        latencies.append(time.perf_counter() - start_time)
        word_counts.append(len(text.split()))
    throughput = _summarize_throughput(word_counts, sum(latencies))
    return throughput | serving_load.summarize_latencies(latencies)


def _measure_stream(
    extract_texts: Callable[[Iterator[str]], Iterable[Any]], texts: Sequence[str]
) -> Row:
    start_time = time.perf_counter()
    outputs = extract_texts(_iter_until_deadline(texts))
    word_counts = [len(output.text.split()) for output in outputs]
    return _summarize_throughput(word_counts, time.perf_counter() - start_time)


def _iter_in_process_rows(inputs: dict[str, list[str]]) -> Iterator[Row]:
    nlp = spacy.blank("en")
    component = nlp.add_pipe("ovo", config={"run": _RUN.value})
    assert isinstance(component, spacy_component.ExtractorComponent)
    extractor = component.extractor
    extractor.warm_up()
    for name, texts in inputs.items():
        # spaCy then reads as far ahead as the extractor does.
        nlp.batch_size = math.ceil(get_backend().chunk_characters / np.mean(list(map(len, texts))))
        yield {"test": "python single", "input": name} | _measure_single_calls(extractor, texts)
        yield {"test": "python batch", "input": name} | _measure_stream(extractor, texts)
        yield {"test": "spacy single", "input": name} | _measure_single_calls(nlp, texts)
        yield {"test": "spacy batch", "input": name} | _measure_stream(nlp.pipe, texts)


def _iter_http_rows(inputs: dict[str, list[str]], batch_rates: dict[str, int]) -> Iterator[Row]:
    client_counts = list(map(int, _CLIENTS.value))
    tests = [("http", name, count, _SECONDS.value) for name in inputs for count in client_counts]
    if _SUSTAINED_SECONDS.value:
        tests.append(("http sustained", "sentences", max(client_counts), _SUSTAINED_SECONDS.value))
    start_time = time.perf_counter()
    with serving_load.start_server(_RUN.value) as server:
        yield {"test": "http start", "seconds": round(time.perf_counter() - start_time, 1)}
        for test, name, client_count, seconds in tests:
            row = serving_load.measure_load(server, inputs[name], client_count, seconds)
            fraction = round(row["words_per_second"] / batch_rates[name], 2)
            yield {"test": test, "input": name, "fraction_of_batch": fraction} | row


def main(_: list[str]) -> None:
    configure_glibc_malloc()
    with commands.report_like_cli():
        inputs, rows = _read_inputs(), list[Row]()
        report = {
            "commit": results.get_commit(),
            "hardware": results.describe_hardware(),
            "run": Path(_RUN.value).name,
            "corpus": Path(_TEXTS.value).name,
            "inputs": {
                name: {"texts": len(texts), "words": sum(len(text.split()) for text in texts)}
                for name, texts in inputs.items()
            },
            "rows": rows,
        }

        def record_rows(new_rows: Iterable[Row]) -> None:
            for row in new_rows:
                print(row, flush=True)
                rows.append(row)
                results.write_json(Path(_OUTPUT.value), report)

        record_rows(_iter_in_process_rows(inputs))
        rates = {r["input"]: r["words_per_second"] for r in rows if r["test"] == "python batch"}
        record_rows(_iter_http_rows(inputs, rates))


if __name__ == "__main__":
    app.run(main)
