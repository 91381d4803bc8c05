"""Usage: ovo extract --run=RUN [FILE|DIR...] [--output=X.jsonl|X.csv|X.html|X.ttl|...] [FLAGS]

Extracts entities and relations. A FILE is plain text, which is one document, or in any format that
`ovo train` reads. Without a FILE, standard input is read. Without --output, it prints JSON Lines.
"""

import functools
import hashlib
import itertools
import logging
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import more_itertools
import tqdm
from absl import flags

import ovo_jax
from ovo_jax import exporters, files, formats, graph
from ovo_jax.cli import shared
from ovo_jax.cli.shared import graph_flags, text_flags
from ovo_jax.documents import Document, match_label_case
from ovo_jax.documents.segmentation import restore_segmentation
from ovo_jax.errors import InputError, make_unknown_choice_error
from ovo_jax.formats import inputs, overwriting
from ovo_jax.formats.spec import JSON_SUFFIXES
from ovo_jax.inference.journal import Journal, isolate_failures, open_journal_file

if TYPE_CHECKING:
    from ovo_jax.inference.extractor import Extractor

logger = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    flags.DEFINE_string("run", None, "The run directory, or its Hub id.", flag_values=values)
    graph_flags.define_graph_flags(values, "*.jsonl, ")
    text_flags.define_text_flags(values)
    shared.define_reader_flags(values)
    shared.define_entity_source_flags(values)
    shared.define_host_flags(values)
    flags.DEFINE_list(
        "argument_types",
        None,
        "The types that a relation may join, as RELATION:HEAD:TAIL,... with * for any.",
        flag_values=values,
    )


def run_command(values: flags.FlagValues, arguments: list[str]) -> None:
    """Extracts from the files and directories in `arguments`, or from standard input."""
    shared.validate_arguments(values, arguments, "run", takes_files=True)
    outputs = values.output or []
    paths = _list_input_paths(values, arguments, with_entities=False)
    _validate_outputs(outputs, paths, values.run, values.overwrite)
    aliases = graph_flags.read_aliases(values)
    if values.coordinator and inputs.STANDARD_INPUT in paths:
        raise InputError("Several hosts cannot share standard input. Name files that all can read.")
    is_main_process = shared.connect_hosts(values)
    extractor = shared.load_extractor(values)
    schema = extractor.schema
    argument_types = [
        _parse_argument_types(text, schema.relations, extractor.entity_labels)
        for text in values.argument_types or ()
    ]
    if arguments and (values.gold_entities or extractor.needs_entities):
        paths = _list_input_paths(values, arguments, with_entities=True)

    extractor([], gold_entities=values.gold_entities)  # Raises if the run lacks a stage.

    def extract_documents(documents: list[Document]) -> list[Document]:
        predictions = (
            graph.filtered(document, values.min_score, argument_types)
            for document in extractor(documents, gold_entities=values.gold_entities)
        )
        return list(map(restore_segmentation, predictions, documents))

    error_count = document_count = 0
    start_time = time.monotonic()

    def report_error(error: InputError | str) -> None:
        nonlocal error_count
        error_count += 1
        print(f"Skipped {error}", file=sys.stderr)

    compute = functools.partial(isolate_failures, extract_documents)
    # Hosts must make the same calls, and only the main process could read a journal.
    is_resumable = outputs and not values.coordinator
    with (
        open_journal_file(outputs[0]) if is_resumable else tempfile.TemporaryFile() as file,
        tqdm.tqdm(unit=" documents", delay=5, mininterval=1 if sys.stderr.isatty() else 30) as bar,
    ):
        journal = Journal(file, _encode_settings(values, extractor))
        for chunk in _iter_rounds(text_flags.iter_text_documents(values, paths, report_error)):
            result = journal.get_or_compute(chunk, compute) if outputs else compute(chunk)
            for message in result.errors:
                report_error(message)
            if is_main_process and not outputs:
                sys.stdout.writelines(formats.serialize_documents(result.documents))
            document_count += len(result.documents)
            bar.update(len(chunk))
        journal.finalize()
        if is_main_process and (document_count or not error_count):
            content = exporters.ExportContent(journal.iter_documents, aliases=aliases)
            for output in outputs:
                _write_output(output, content, outputs, values.overwrite)
    logger.info(
        "Extracted %d documents in %.0f s, of which %d were resumed.",
        *(document_count, time.monotonic() - start_time, journal.reused_count),
    )
    if error_count and not (values.skip_invalid and document_count):
        raise InputError(f"Skipped {error_count:,} invalid documents or files, named above.")


def _list_input_paths(
    values: flags.FlagValues, arguments: list[str], *, with_entities: bool
) -> list[str]:
    """Also omits a directory's file that only its use as --output marks as an earlier output."""
    paths = inputs.expand_input_paths(
        arguments or [inputs.STANDARD_INPUT],
        with_entities=with_entities,
        text_column=values.text_column,
    )
    earlier_outputs = {
        Path(output).resolve()
        for output in values.output or ()
        if overwriting.may_hold_given_entities(output)
    }
    return [p for p in paths if p in arguments or Path(p).resolve() not in earlier_outputs]


def _iter_rounds(documents: Iterator[Document]) -> Iterator[list[Document]]:
    """Yields one chunk for each process at a time, concatenated."""
    import jax

    from ovo_jax.inference.streaming import iter_chunks
    from ovo_jax.runtime.backend import get_backend

    chunks = iter_chunks(documents, get_backend().chunk_characters)
    for round_chunks in more_itertools.chunked(chunks, jax.process_count()):
        yield list(itertools.chain.from_iterable(round_chunks))


def _encode_settings(values: flags.FlagValues, extractor: "Extractor") -> bytes:
    """Digests everything besides the input that determines the predictions."""
    from ovo_jax.runs import Run, list_run_files

    directories = [extractor.run.directory]
    if values.entities_from:
        directories.append(Run.resolve(values.entities_from).directory)
    flag_values = {name: values[name].value for name in set(values) - {"overwrite", "aliases"}}
    digest = hashlib.sha256(ascii((ovo_jax.__version__, sorted(flag_values.items()))).encode())
    for path in sorted(more_itertools.flatten(map(list_run_files, directories))):
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()


def _validate_outputs(
    outputs: Sequence[str], input_paths: Sequence[str], run: str, overwrite: bool
) -> None:
    from ovo_jax.runs import list_run_files

    for output in outputs:
        protected_paths: list[files.PathLike] = [*input_paths, *list_run_files(run)]
        shared.validate_output_path(output, protected_paths, exporters.FILE_EXTENSIONS)
        files.require_writable(output)
        if overwrite:
            continue
        if files.get_suffix(output) not in JSON_SUFFIXES:
            overwriting.require_exported_or_absent(output)
        elif not overwriting.may_hold_given_entities(output):  # `_write_output` checks those.
            overwriting.require_replaceable(output)


def _write_output(
    output: str, content: exporters.ExportContent, outputs: Sequence[str], overwrite: bool
) -> None:
    is_json = files.get_suffix(output) in JSON_SUFFIXES
    if is_json and overwriting.may_hold_given_entities(output):
        overwriting.write_predictions(output, content.get_documents(), overwrite)
    else:
        exporters.write_export(output, content, outputs)


def _parse_argument_types(
    text: str, relation_labels: Collection[str], entity_labels: Collection[str]
) -> tuple[str, str, str]:
    def resolve_label(field: str, choices: Collection[str]) -> str:
        if (label := match_label_case(field.strip(), choices)) not in choices:
            raise make_unknown_choice_error("label in --argument_types", label, choices)
        return label

    if len(fields := text.rsplit(":", 2)) != 3:
        raise InputError(f"--argument_types takes RELATION:HEAD:TAIL, not {text!r}.")
    relation, head, tail = fields
    types = [*entity_labels, graph.ANY_TYPE]
    return (
        resolve_label(relation, relation_labels),
        resolve_label(head, types),
        resolve_label(tail, types),
    )
