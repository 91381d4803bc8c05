"""Times each model's reference preset and its PyTorch baseline, on one machine in one process."""

import functools
import gc
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np
import transformers
from absl import app, flags, logging
from msgspec.structs import replace

from experiments import results
from experiments.speed import (
    pytorch_documents,
    pytorch_onepass,
    pytorch_sentences,
    pytorch_timing,
    report,
)
from experiments.speed.extraction import create_extraction_timer
from experiments.speed.flops import measure_peak_flop_rate
from experiments.speed.pytorch_timing import BatchLayout, Workload
from experiments.speed.pytorch_variants import DOCUMENT_MODELS
from experiments.speed.training import EpochMetrics, measure_epoch
from ovo_jax import corpora
from ovo_jax.documents import Document, Schema
from ovo_jax.documents.segmentation import segment_document
from ovo_jax.errors import InputError
from ovo_jax.models import MODEL_REGISTRY
from ovo_jax.models.config import BASE_ENCODER, override_config
from ovo_jax.models.document.stage import DocumentStage
from ovo_jax.models.interface import Stage
from ovo_jax.runtime.allocator import configure_glibc_malloc, trim_glibc_heap
from ovo_jax.runtime.backend import get_backend
from ovo_jax.training.initialization import ModelInitializer
from ovo_jax.training.splits import DatasetSplits, load_splits

_SOURCES = flags.DEFINE_string("sources", None, "A directory with SciERC's and DocRED's files.")
_DATA = flags.DEFINE_string("data", "scierc", "The corpus of the sentence-level models.")
_DOCUMENT_DATA = flags.DEFINE_string(
    "document_data", "docred", "The corpus of the document-level models."
)
_MODELS = flags.DEFINE_list("models", list(MODEL_REGISTRY), "The models to time.")
_ENCODER = flags.DEFINE_string("encoder", BASE_ENCODER, "The encoder, for JAX and PyTorch.")
_PRECISION = flags.DEFINE_enum(
    "precision", "auto", ["auto", "bfloat16", "float32"], "The precision, for JAX and PyTorch."
)
_SECONDS = flags.DEFINE_float("seconds", 5, "The minimum time of each framework's timed steps.")
_DOCUMENT_COUNT = flags.DEFINE_integer(
    "documents", 8, "The number of test documents for PURE. Faster models get a multiple of it."
)
_TRAINING = flags.DEFINE_bool("training", True, "Whether to time training as well as extraction.")
_TORCH_COMPILE = flags.DEFINE_bool(
    "torch_compile", False, "Compile the encoder of onepass's baseline."
)
_OUTPUT = flags.DEFINE_string(
    "output", str(results.RESULTS_DIRECTORY / "speed.json"), "The file to write."
)

# Factors on --documents, by model.
_SAMPLE_FACTORS = {"pure": 1, "plmarker": 2, "pure_approx": 2, "kd": 4, "spert": 8, "spert_pl": 8}
_DEFAULT_SAMPLE_FACTOR = 16


@functools.cache
def _load_corpus(name: str) -> tuple[DatasetSplits, list[Document]]:
    """Returns the training data and the segmented test documents."""
    try:
        splits = load_splits(name, dev="none", sources=_SOURCES.value)
        test_documents = corpora.resolve_corpus(name, sources=_SOURCES.value).read("test")
    except InputError as error:
        sys.exit(f"{error} With make, pass SOURCES=DIR.")
    return splits, [segment_document(document, fit_entities=True) for document in test_documents]


def _sample_test_documents(model_name: str, documents: list[Document]) -> list[Document]:
    factor = _SAMPLE_FACTORS.get(model_name, _DEFAULT_SAMPLE_FACTOR)
    return documents[: _DOCUMENT_COUNT.value * factor]


def _add_constant_tags(documents: list[Document]) -> list[Document]:
    """Neither framework's time includes a POS tagger, and all tags cost the same."""
    return [replace(document, tags=("NN",) * len(document.words or ())) for document in documents]


def _build_stages(
    model_name: str, schema: Schema, documents: list[Document]
) -> tuple[list[Stage], ModelInitializer]:
    spec = MODEL_REGISTRY[model_name]
    config = override_config(spec.presets[spec.reference_preset], {"encoder": _ENCODER.value})
    config = spec.fit_config(config, documents)
    initializer = ModelInitializer(config)
    return spec.build_stages(config, initializer.build_context(schema, ())), initializer


def _measure_utilization(flop_rate: float, dtype: str) -> dict[str, float]:
    """The peak rate is measured for each row, because the machine's speed drifts."""
    peak_rate = measure_peak_flop_rate(dtype)
    return {"share_of_limit": flop_rate / peak_rate, "limit_gflops": round(peak_rate / 1e9)}


def _build_epoch_row(model_name: str, task: str, epoch: EpochMetrics, dtype: str) -> report.Row:
    return report.build_row(
        model_name,
        task,
        epoch.seconds,
        epoch.baseline_seconds,
        ovo_overhead=epoch.ovo_time_overhead,
        ovo_memory=epoch.ovo_memory_overhead,
        padding=epoch.padding_fraction,
        **_measure_utilization(epoch.required_flops / epoch.seconds, dtype),
        compile_seconds=epoch.compile_seconds,
        cached_compile_seconds=epoch.cached_compile_seconds,
        host_share=epoch.host_seconds / epoch.seconds,
        loader_batches_per_second=epoch.step_count / epoch.host_seconds,
    )


def _release_memory() -> None:
    jax.clear_caches()
    gc.collect()
    trim_glibc_heap()


def _compare_extraction(
    model_name: str,
    timer: tuple[Callable[[], float], float],
    workload: Workload,
    dtype: str,
    unit: str,
    unit_count: int,
) -> report.Row:
    """The two times are close, so they alternate, and the machine's noise affects both."""
    time_extraction, flops = timer
    timings = [
        (time_extraction(), pytorch_timing.time_extraction(workload, dtype)) for _ in range(2)
    ]
    seconds, baseline_seconds = np.mean(timings, axis=0)
    rates = {f"{unit}_per_second": unit_count / seconds}
    rates |= _measure_utilization(flops / seconds, dtype)
    _release_memory()
    return report.build_row(model_name, "extract", seconds, baseline_seconds, **rates)


def _time_document_model(model_name: str, dtype: str) -> Iterator[report.Row]:
    """Yields the rows of the model's first stage."""
    splits, test_documents = _load_corpus(_DOCUMENT_DATA.value)
    test_documents = _sample_test_documents(model_name, test_documents)
    (stage, *_), initializer = _build_stages(model_name, splits.schema, splits.train)
    assert isinstance(stage, DocumentStage)
    model = initializer.init_model(stage, dtype, seed=0)
    baseline = DOCUMENT_MODELS[model_name](_ENCODER.value, stage)
    layout = BatchLayout(stage.config.batch_size, cpu_micro_batch_size=4)
    if _TRAINING.value:
        workload = Workload(baseline, pytorch_documents.build_examples(stage, splits.train), layout)
        time_baseline = pytorch_timing.create_epoch_timer(workload, dtype, 2 * _SECONDS.value)
        epoch = measure_epoch(stage, model, splits.train, _SECONDS.value, time_baseline)
        yield _build_epoch_row(model_name, "train", epoch, dtype)

    timer = create_extraction_timer(stage, model, test_documents)
    workload = Workload(baseline, pytorch_documents.build_examples(stage, test_documents), layout)
    yield _compare_extraction(model_name, timer, workload, dtype, "documents", len(test_documents))


def _time_sentence_model(model_name: str, dtype: str) -> Iterator[report.Row]:
    """Yields a row for each stage's epoch, for the whole training recipe and for extraction."""
    splits, test_documents = _load_corpus(_DATA.value)
    train_documents = _add_constant_tags(splits.train)
    test_documents = _add_constant_tags(_sample_test_documents(model_name, test_documents))
    tags = ("NN",) if MODEL_REGISTRY[model_name].requires_pos_tags else ()
    stages, initializer = _build_stages(
        model_name, replace(splits.schema, tags=tags), train_documents
    )
    training_totals, extraction_totals = np.zeros(3), np.zeros(3)
    for stage in stages:
        model = initializer.init_model(stage, dtype, seed=0)
        baseline = pytorch_sentences.SentenceModel(_ENCODER.value, model_name, stage)
        if _TRAINING.value:
            layout = pytorch_sentences.TRAINING_LAYOUTS[model_name, stage.name]
            examples = pytorch_sentences.build_examples(stage, train_documents, layout)
            examples = stage.sample_negatives(examples, np.random.default_rng(0))
            workload = Workload(baseline, examples, layout, pytorch_sentences.collate_examples)
            time_baseline = pytorch_timing.create_epoch_timer(workload, dtype, _SECONDS.value / 2)
            epoch = measure_epoch(stage, model, train_documents, _SECONDS.value, time_baseline)
            training_totals += stage.config.epochs * np.array(
                [epoch.seconds, epoch.baseline_seconds, epoch.seconds * epoch.ovo_time_overhead]
            )
            yield _build_epoch_row(model_name, f"train_{stage.name}", epoch, dtype)

        if hasattr(stage.config, "dummy_subject"):  # The reference has none in extraction.
            stage.config = replace(stage.config, dummy_subject=False)
        time_extraction, flops = create_extraction_timer(stage, model, test_documents)
        layout = pytorch_sentences.EXTRACTION_LAYOUTS[model_name, stage.name]
        examples = pytorch_sentences.build_examples(stage, test_documents, layout)
        workload = Workload(baseline, examples, layout, pytorch_sentences.collate_examples)
        extraction_totals += (
            time_extraction(),
            pytorch_timing.time_extraction(workload, dtype),
            flops,
        )
        _release_memory()

    if _TRAINING.value:
        seconds, baseline_seconds, ovo_extra_seconds = training_totals
        overhead = ovo_extra_seconds / seconds
        yield report.build_row(
            model_name, "train", seconds, baseline_seconds, ovo_overhead=overhead
        )
    seconds, baseline_seconds, flops = extraction_totals
    sentence_count = sum(len(document.sentences or ()) for document in test_documents)
    rates = {"sentences_per_second": float(sentence_count / seconds)}
    rates |= _measure_utilization(flops / seconds, dtype)
    yield report.build_row(model_name, "extract", seconds, baseline_seconds, **rates)


def _time_onepass(model_name: str, dtype: str) -> Iterator[report.Row]:
    """Yields a row for an epoch, for the whole recipe, and for extraction from the text."""
    splits, test_documents = _load_corpus(_DATA.value)
    test_documents = _sample_test_documents(model_name, test_documents)
    (stage,), initializer = _build_stages(model_name, splits.schema, splits.train)
    model = initializer.init_model(stage, dtype, seed=0)
    baseline = pytorch_onepass.OnePass(_ENCODER.value, stage)
    if _TORCH_COMPILE.value:
        baseline.encoder.compile(dynamic=True)

    def build_workload(documents: list[Document], layout: BatchLayout) -> Workload:
        windows = stage.build_training_windows(documents)
        return Workload(baseline, windows, layout, pytorch_onepass.collate_windows)

    if _TRAINING.value:
        workload = build_workload(splits.train, pytorch_onepass.TRAINING_LAYOUT)
        time_baseline = pytorch_timing.create_epoch_timer(workload, dtype, 2 * _SECONDS.value)
        epoch = measure_epoch(stage, model, splits.train, _SECONDS.value, time_baseline)
        yield _build_epoch_row(model_name, f"train_{stage.name}", epoch, dtype)
        totals = stage.config.epochs * np.array([epoch.seconds, epoch.baseline_seconds])
        yield report.build_row(model_name, "train", *totals, ovo_overhead=epoch.ovo_time_overhead)

    texts = [document.remove_annotations() for document in test_documents]
    workload = build_workload(test_documents, pytorch_onepass.EXTRACTION_LAYOUT)
    sentence_count = sum(len(document.sentences or ()) for document in test_documents)
    timer = create_extraction_timer(stage, model, texts)
    yield _compare_extraction(model_name, timer, workload, dtype, "sentences", sentence_count)


_TIMING_FUNCTIONS = dict.fromkeys(DOCUMENT_MODELS, _time_document_model) | {
    "onepass": _time_onepass
}


def main(_: list[str]) -> None:
    configure_glibc_malloc()  # It affects PyTorch too.
    logging.set_verbosity(logging.WARNING)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    backend = get_backend()
    if backend.is_cpu != (pytorch_timing.DEVICE == "cpu"):
        sys.exit("JAX and PyTorch must both use the GPU, or both the CPU. See BUILD.md.")
    dtype = backend.resolve_precision(_PRECISION.value)  # type: ignore[arg-type]
    print(f"{results.describe_hardware()}, {dtype}, {_ENCODER.value}.")
    print("Seconds for an epoch of a stage, for the whole recipe (train) and for the test sample.")
    print(report.format_header())
    for model_name in _MODELS.value:
        time_model = _TIMING_FUNCTIONS.get(model_name, _time_sentence_model)
        rows = []
        for row in time_model(model_name, dtype):
            print(report.format_row(row), flush=True)
            rows.append(row | {"commit": results.get_commit()})
        report.write_rows(Path(_OUTPUT.value), rows, _ENCODER.value, dtype)


if __name__ == "__main__":
    app.run(main)
