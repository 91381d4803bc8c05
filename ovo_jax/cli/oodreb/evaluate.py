"""Usage: ovo oodreb evaluate --benchmark=DIR --run=RUN [--output=REPORT.html,REPORT.json] [FLAGS]

Scores a system in distribution, on each source, pooled, under each attack and by relation.
Instead of --run: --predictions for another system's predictions on the files that --export writes,
or --endpoint for a language model.
"""

import functools
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags
from msgspec.structs import replace

from ovo_jax import files, formats
from ovo_jax.cli import shared
from ovo_jax.documents import Document
from ovo_jax.errors import InputError
from ovo_jax.evaluation import attacks
from ovo_jax.evaluation.oodreb.benchmark import Benchmark, Task
from ovo_jax.evaluation.oodreb.report import System, evaluate_system
from ovo_jax.visualization.oodreb import format_summary, render_page

logger = logging.getLogger(__name__)

_MODE_FLAGS = ("run", "predictions", "endpoint", "export")

# A system, and its additional report fields, which it may update as it runs.
_SystemWithMetadata = tuple[System, dict[str, Any]]


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    define_string = functools.partial(flags.DEFINE_string, flag_values=values)
    define_list = functools.partial(flags.DEFINE_list, flag_values=values)
    define_count = functools.partial(flags.DEFINE_integer, lower_bound=1, flag_values=values)
    define_string("benchmark", None, "The directory that `ovo oodreb build` wrote.")
    define_string("run", None, "The run directory of a document-level model.")
    define_string("export", None, "Only write the clean and attacked inputs to this new directory.")
    define_string("predictions", None, "A directory with predictions for each exported file.")
    define_string("endpoint", None, "An OpenAI-compatible URL. The benchmark's text is sent there.")
    define_string("language_model", None, "The model's name at --endpoint.")
    define_string("cache", None, "The response cache. By default, answers.sqlite in --benchmark.")
    define_count("parallel", 4, "The maximum number of concurrent requests.")
    define_count(
        "max_tokens", None, "The maximum length of a response. By default, the endpoint's."
    )
    define_list("only", None, "The sources to score, such as docred,conll04. By default, all.")
    define_list("attacks", list(attacks.NAMES), "The attacks to run, or none.")
    define_count("sample", None, "Score a seeded sample of this many documents from each source.")
    define_list("output", None, "Files for the report: .html, .json or both.")
    shared.define_json_flag(values)


def run_command(values: flags.FlagValues, arguments: list[str]) -> None:
    """Reports on one system, or exports the inputs for one. `arguments` must be empty."""
    shared.validate_arguments(values, arguments, "benchmark")
    if sum(bool(values[name].value) for name in _MODE_FLAGS) != 1:
        raise InputError(f"Pass exactly one of {', '.join(f'--{name}' for name in _MODE_FLAGS)}.")
    benchmark = Benchmark.load(values.benchmark)
    for output in values.output or ():
        input_paths = _iter_input_paths(values, benchmark)
        shared.validate_output_path(output, input_paths, (".html", ".json"))
    benchmark = benchmark.select_subset(values.only, values.sample)
    attack_names = [name for name in values.attacks if name.lower() != "none"]
    if values.export:
        _export_inputs(benchmark, attack_names, values.export)
        return

    if values.predictions:
        system, metadata = _create_stored_system(Path(values.predictions))
    elif values.run:
        system, metadata = _create_run_system(values.run)
    else:
        system, metadata = _create_language_model_system(values, benchmark)
    report = evaluate_system(benchmark, system, attack_names) | metadata
    json_text = json.dumps(report, ensure_ascii=False)
    for output in values.output or ():
        is_html = files.get_suffix(output) == ".html"
        files.write_text(output, render_page(report) if is_html else iter([json_text, "\n"]))
    print(json_text if values.json else format_summary(report))


def _iter_input_paths(values: flags.FlagValues, benchmark: Benchmark) -> Iterator[Path]:
    yield from benchmark.list_files(values.benchmark)
    if values.run:
        from ovo_jax.runs import list_run_files

        yield from list_run_files(values.run)
    if values.predictions:
        for source in benchmark.subsets:
            yield from Path(values.predictions).glob(f"{source}.*")


def _export_inputs(benchmark: Benchmark, attack_names: Sequence[str], directory: str) -> None:
    with files.create_directory_atomically(directory) as temporary_directory:
        for task in benchmark.iter_tasks(attack_names):
            formats.write(temporary_directory / f"{task.name}.json", task.inputs, "docred")
    logger.info("The inputs are in %s. Save the predictions under the same file names.", directory)


def _create_run_system(run: str) -> _SystemWithMetadata:
    from ovo_jax.inference.extractor import load

    extractor = load(run)
    recipe = extractor.run.manifest.recipe
    if extractor.run.constraints.relation_scope != "document":
        raise InputError(
            f"OODREB needs a document-level model, and {run} is {recipe.model}. "
            "To attack it on a sentence-level corpus, use `ovo evaluate --attack`."
        )

    def predict_task(task: Task) -> list[Document]:
        logger.info("%s: %d documents", task.name, len(task.gold))
        return extractor(task.inputs, gold_entities=True)

    encoder_name = Path(recipe.config["encoder"]).name
    return predict_task, {"system": f"{recipe.model}, {recipe.preset} preset, {encoder_name}"}


def _create_language_model_system(
    values: flags.FlagValues, benchmark: Benchmark
) -> _SystemWithMetadata:
    from ovo_jax.llm.client import ChatClient
    from ovo_jax.llm.zero_shot import predict_relations

    shared.validate_arguments(values, [], "language_model")
    if not (relation_names := benchmark.manifest.relation_names):
        raise InputError(
            "The prompt needs DocRED's rel_info.json. Build with it among the sources."
        )
    cache_path = values.cache or Path(values.benchmark, "answers.sqlite")
    client = ChatClient(
        values.endpoint, values.language_model, cache_path, values.parallel, values.max_tokens
    )
    metadata = {"system": values.language_model, "invalid_triples": {}, "incomplete_responses": {}}

    def predict_task(task: Task) -> list[Document]:
        predicted, invalid_counts, failure_counts = predict_relations(
            client, task.inputs, relation_names
        )
        metadata["invalid_triples"][task.name] = invalid_counts
        if failure_counts:
            metadata["incomplete_responses"][task.name] = failure_counts
        return predicted

    return predict_task, metadata


def _create_stored_system(directory: Path) -> _SystemWithMetadata:
    return functools.partial(_read_predictions, directory), {"system": directory.resolve().name}


def _read_predictions(directory: Path, task: Task) -> list[Document] | None:
    suffixes = ".json", ".json.gz", ".jsonl", ".jsonl.gz"
    path = next(filter(Path.exists, (directory / f"{task.name}{s}" for s in suffixes)), None)
    if path is None:
        return None
    predicted = formats.read_predictions(path, task.gold)
    if task.attack != "mask":
        return predicted
    # The exported text has [MASK] instead of the names, so documents are matched by id.
    gold_by_id = {document.id: document for document in task.gold}
    return [_restore_masked_text(document, gold_by_id.get(document.id)) for document in predicted]


def _restore_masked_text(predicted: Document, gold: Document | None) -> Document:
    if gold is None or len(predicted.entities or ()) != len(gold.entities or ()):
        return predicted
    return replace(gold, relations=predicted.relations)
