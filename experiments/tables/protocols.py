"""The protocols that score a trial's run. Each returns the `scores` of its result file."""

import functools
import json
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

from data_pipelines import catalog
from experiments import results
from experiments.speed.training import measure_training_cost
from experiments.tables.prior_shift import create_shifted_extractor_factory
from experiments.tables.sentences import split_into_sentences
from experiments.tables.trials import ExperimentRunner, Trial
from ovo_jax import Extractor, load
from ovo_jax.evaluation import Counts, Scores
from ovo_jax.evaluation.oodreb.benchmark import IN_DISTRIBUTION, Benchmark
from ovo_jax.evaluation.oodreb.report import evaluate_system
from ovo_jax.models.interface import Annotation
from ovo_jax.runs.gold import find_held_out_documents
from ovo_jax.training.splits import load_splits

CROSSRE_DOMAINS = tuple(vars(catalog.CROSSRE))
PRIOR_SHIFT_STRENGTHS = (0.1, 0.25, 0.5, 1.0)
_OOD_DEV_STRIDE = 5
_SENTENCE_DOCUMENT_STRIDE = 10

# The convention of each model's reference scorer. The others use "once".
_SYMMETRIC_CONVENTIONS = {"onepass": "twice", "plmarker": "twice", "pure": "directed"}

Metrics = dict[str, Any]


class Protocol(NamedTuple):
    """The stages that a trial trains, with None for all, and the function that scores its run."""

    stage_names: list[str] | None
    score_fn: Callable[[ExperimentRunner, Trial, Extractor], Metrics]


def run_trial(runner: ExperimentRunner, trial: Trial) -> None:
    """Trains and scores `trial` with `runner`, and writes its result file."""
    protocol, commit = PROTOCOLS[trial.protocol], results.get_commit()
    extractor = runner.train_trial(trial, protocol.stage_names)
    metrics = protocol.score_fn(runner, trial, extractor)
    rounded = json.loads(json.dumps(metrics), parse_float=lambda text: round(float(text), 5))
    results.write_run_result(runner.get_result_path(trial), extractor.run, rounded, commit)


def _summarize_scores(scores: Scores, by_label: bool) -> Metrics:
    """Returns micro and macro averages. `by_label` adds Rel's score for each label."""
    metrics: Metrics = {
        name: Counts.as_dict(score) | {"macro_f1": score.macro_f1}
        for name, score in scores.items()
        if name != "ent" or not scores.gold_entities
    }
    if by_label and "rel" in scores:
        metrics["rel"] = scores["rel"].as_dict()
    if scores.coreference:
        metrics["coreference"] = scores.as_dict()["coreference"]
    return metrics


def _score_splits(
    runner: ExperimentRunner,
    trial: Trial,
    extractor: Extractor,
    gold_entities: bool = False,
    by_label: bool = True,
) -> Metrics:
    corpus = runner.resolve_corpus(trial.corpus)
    evaluate_documents = functools.partial(
        extractor.evaluate,
        gold_entities=gold_entities,
        symmetric=_SYMMETRIC_CONVENTIONS.get(trial.model, "once"),
    )
    return {
        split: _summarize_scores(evaluate_documents(corpus.read(split)), by_label)
        for split in ("dev", "test")
    }


def _score_dev_documents(runner: ExperimentRunner, trial: Trial, extractor: Extractor) -> Metrics:
    """Scores DocRED's dev set with its entities given, and from its text alone."""
    documents = Benchmark.load(runner.require_benchmark_directory()).subsets[IN_DISTRIBUTION]
    gold_entity_scores = extractor.evaluate(documents, gold_entities=True)
    if trial.entities_from:
        entity_run = runner.train_trial(trial.entities_from, ["entities"]).run
        extractor = load(extractor.run.directory, entities_from=entity_run.directory)
    return {
        "given": _summarize_scores(gold_entity_scores, by_label=False),
        "text": _summarize_scores(extractor.evaluate(documents), by_label=False),
    }


def _score_prior_shifts(runner: ExperimentRunner, trial: Trial, extractor: Extractor) -> Metrics:
    train_documents = runner.resolve_corpus(trial.corpus).read("train")
    create_extractor = create_shifted_extractor_factory(extractor.run, train_documents)
    return {
        str(strength): _score_splits(
            runner, trial, create_extractor(strength), gold_entities=True, by_label=False
        )
        for strength in PRIOR_SHIFT_STRENGTHS
    }


def _score_domains(
    runner: ExperimentRunner, trial: Trial, extractor: Extractor, gold_entities: bool = False
) -> Metrics:
    """Scores the training domain's dev set, and the test set of every other CrossRE domain."""

    def score_split(corpus_name: str, split: str) -> Metrics:
        documents = runner.resolve_corpus(corpus_name).read(split)
        scores = extractor.evaluate(documents, gold_entities=gold_entities)
        return {"rel": _summarize_scores(scores, by_label=False)["rel"]}

    corpus_names = (f"crossre-{domain}" for domain in CROSSRE_DOMAINS)
    by_domain = {name: score_split(name, "test") for name in corpus_names if name != trial.corpus}
    means = {
        key: statistics.fmean(metrics["rel"][key] for metrics in by_domain.values())
        for key in ("f1", "macro_f1")
    }
    return {"dev": score_split(trial.corpus, "dev"), "test": {"rel": means}, "domains": by_domain}


def _score_training_cost(runner: ExperimentRunner, trial: Trial, extractor: Extractor) -> Metrics:
    """Returns the entity stage's scores, with the time and the memory of its training."""
    run = extractor.run
    (stage,) = (stage for stage in run.build_stages() if Annotation.MENTIONS in stage.provides)
    splits = load_splits(
        runner.locate_corpus(trial.corpus), sources=runner.sources_directory, resumed_run=run
    )
    seconds, step_bytes = measure_training_cost(run, stage, splits.train)
    cost = {"minutes": seconds / 60, "gigabytes": step_bytes / 2**30}
    return _score_splits(runner, trial, extractor, by_label=False) | cost


def _score_oodreb(runner: ExperimentRunner, trial: Trial, extractor: Extractor) -> Metrics:
    """Returns the benchmark's report. Its `dev` has the held-out training documents' scores."""
    benchmark = Benchmark.load(runner.require_benchmark_directory())
    dev_documents = find_held_out_documents(extractor.run, benchmark.training)
    dev_benchmark = Benchmark(benchmark.manifest, {IN_DISTRIBUTION: dev_documents}, [])
    dev_report, report = (
        evaluate_system(data, lambda task: extractor(task.inputs, gold_entities=True))
        for data in (dev_benchmark, benchmark)
    )
    return {"dev": {key: dev_report[key] for key in ("in_distribution", "attacks")}} | report


def _score_ood_dev(runner: ExperimentRunner, trial: Trial, extractor: Extractor) -> Metrics:
    """Scores the samples on which to choose a method, and DocRED's sentences one at a time.

    Nearly every sample of the other sources has a fact. Most of DocRED's pairs have none, so its
    sentences show whether a method only predicts more.
    """
    benchmark = Benchmark.load(runner.require_benchmark_directory())
    documents = benchmark.subsets[IN_DISTRIBUTION][::_SENTENCE_DOCUMENT_STRIDE]
    sentences = [sentence for document in documents for sentence in split_into_sentences(document)]
    scores = extractor.evaluate(sentences, gold_entities=True)
    metrics = _score_other_sources(benchmark, extractor, is_dev=True)
    return metrics | {"sentences": Counts.as_dict(scores["rel"])}


def _score_ood_test(runner: ExperimentRunner, trial: Trial, extractor: Extractor) -> Metrics:
    benchmark = Benchmark.load(runner.require_benchmark_directory())
    return _score_other_sources(benchmark, extractor, is_dev=False)


def _score_other_sources(benchmark: Benchmark, extractor: Extractor, is_dev: bool) -> Metrics:
    """Scores every fifth sample of each source if `is_dev`, and otherwise the remaining ones."""
    subsets = {
        source: [d for i, d in enumerate(documents) if (i % _OOD_DEV_STRIDE == 0) == is_dev]
        for source, documents in benchmark.subsets.items()
        if source != IN_DISTRIBUTION
    }
    report = evaluate_system(
        Benchmark(benchmark.manifest, subsets, []),
        lambda task: extractor(task.inputs, gold_entities=True),
        attack_names=(),
    )
    return {key: report[key] for key in ("sources", "pooled")}


# The keys are the suffixes of the result files' names.
PROTOCOLS = {
    "joint": Protocol(None, _score_splits),
    "gold": Protocol(["relations"], functools.partial(_score_splits, gold_entities=True)),
    "prior": Protocol(["relations"], _score_prior_shifts),
    "domains": Protocol(None, _score_domains),
    "domains-gold": Protocol(["relations"], functools.partial(_score_domains, gold_entities=True)),
    "cost": Protocol(["entities"], _score_training_cost),
    "split": Protocol(None, functools.partial(_score_splits, by_label=False)),
    "dev": Protocol(None, _score_dev_documents),
    "oodreb": Protocol(None, _score_oodreb),
    "ood-dev": Protocol(None, _score_ood_dev),
    "ood-test": Protocol(None, _score_ood_test),
}
