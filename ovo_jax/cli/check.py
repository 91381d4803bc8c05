"""Usage: ovo check FILE|DIR... [--model=MODEL] [--json]

Reports a corpus's statistics and the problems that would affect training: invalid offsets,
duplicates, texts in several splits, rare labels, and labels that the model cannot predict. It exits
with status 2 if a record cannot be read, unless --skip_invalid is given.
"""

import collections
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absl import flags
from msgspec.structs import replace

from ovo_jax import corpora
from ovo_jax.cli import shared
from ovo_jax.documents import Document, Schema
from ovo_jax.documents.model_input import fit_segmentation, segment_model_input
from ovo_jax.errors import InputError, make_unknown_choice_error
from ovo_jax.evaluation import audit
from ovo_jax.evaluation.constraints import format_unsupported_labels
from ovo_jax.evaluation.tables import format_table
from ovo_jax.formats import ReadOptions
from ovo_jax.formats.spool import open_spool
from ovo_jax.models import DEFAULT_MODEL, MODEL_REGISTRY

logger = logging.getLogger(__name__)

_MAX_PRINTED_ERRORS = 20
_SIZE_COLUMNS = ("documents", "sentences", "entities", "mentions", "relations")


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    flags.DEFINE_string("model", DEFAULT_MODEL, "The model to check for.", flag_values=values)
    shared.define_symmetric_label_flags(values)
    shared.define_reader_flags(values)
    shared.define_sources_flag(values)
    shared.define_json_flag(values)


def run_command(values: flags.FlagValues, arguments: list[str]) -> None:
    """Checks the files, directories and named corpora in `arguments`."""
    shared.validate_arguments(values, arguments, takes_files=True)
    if not arguments:
        raise InputError("Name the files, directories or corpora to check.")
    if values.model not in MODEL_REGISTRY:
        raise make_unknown_choice_error("model", values.model, MODEL_REGISTRY)
    errors: list[InputError] = []
    options = replace(shared.get_read_options(values), on_error=errors.append)
    corpus_audit, symmetric_labels = audit.CorpusAudit(), set[str]()
    with open_spool() as documents:
        for argument in arguments:
            corpus = None
            if not Path(argument).exists():
                corpus = corpora.resolve_corpus(argument, sources=values.sources)
            symmetric_labels.update(
                corpus.symmetric_labels if corpus else corpora.find_symmetric_labels(argument)
            )
            named_documents = _iter_splits(corpus) if corpus else _iter_files(argument, options)
            for name, document in named_documents:
                corpus_audit.add_document(name, document)
                documents.append(document)
        report = corpus_audit.build_report()
        symmetric = corpora.resolve_symmetric_labels(
            report["labels"]["relations"],
            named=values.symmetric_labels,
            types=values.types,
            default=symmetric_labels,
        )
        spec = MODEL_REGISTRY[values.model]
        schema = fit_segmentation(Schema((), (), symmetric), documents)
        config = spec.fit_config(
            spec.presets[spec.reference_preset],
            (segment_model_input(document, schema) for document in documents),
        )
        constraints = spec.get_constraints(config)
        unsupported_counts = constraints.count_unsupported_labels(documents, schema)
    messages = list(map(str, errors))
    report |= {"model": values.model, "out_of_reach": dict(unsupported_counts), "errors": messages}
    if values.json:
        print(json.dumps(report, ensure_ascii=False))
    elif report["documents"]:
        print(*_format_report(report), sep="\n")
    if messages and values.skip_invalid and report["documents"]:
        logger.warning("Skipped:\n%s", _format_errors(messages))
    elif messages:
        raise InputError(_format_errors(messages))


def _format_errors(messages: list[str]) -> str:
    lines = messages[:_MAX_PRINTED_ERRORS]
    if omitted_count := len(messages) - len(lines):
        lines.append(f"… and {omitted_count:,} more.")
    return "\n".join(lines)


def _iter_splits(corpus: corpora.Corpus) -> Iterator[tuple[str, Document]]:
    for split, read_split in corpus.splits.items():
        yield from ((f"{corpus.name} {split}", document) for document in read_split())


def _iter_files(path: str, options: ReadOptions) -> Iterator[tuple[str, Document]]:
    try:
        for file_path, document in corpora.iter_path_documents(Path(path), options):
            yield str(file_path), document
    except InputError as error:
        options.on_error(error)


def _format_report(report: dict[str, Any]) -> Iterator[str]:
    sizes_by_row = report["files"] | ({"total": report} if len(report["files"]) > 1 else {})
    size_rows = (
        [name, *(f"{sizes[column]:,}" for column in _SIZE_COLUMNS)]
        for name, sizes in sizes_by_row.items()
    )
    yield format_table(size_rows, ["", *_SIZE_COLUMNS])
    for kind, counts in report["labels"].items():
        label_rows = (
            [f"  {label}", f"{count:,}", f"{count / report[kind]:.1%}"]
            for label, count in counts.items()
        )
        yield ""
        yield format_table(label_rows, [f"{len(counts)} labels of {kind}", "", ""])
    yield ""
    for name, lengths in report["lengths"].items():
        yield f"{name.capitalize()}: median {lengths['median']:g}, at most {lengths['max']:,}."
    yield ""
    for problem in report["problems"]:
        yield f"{problem['count']:,} {problem['kind']}, such as {problem['example']}."
    unsupported_labels = format_unsupported_labels(collections.Counter(report["out_of_reach"]))
    yield f"Out of {report['model']}'s reach: {unsupported_labels or 'nothing'}."
