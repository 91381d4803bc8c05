"""Usage: ovo graph FILE|DIR... --output=X.graphml|X.ttl|X.html|X.nodes.csv|... [FLAGS]

Builds one knowledge graph from predictions or annotations, without a model. A FILE is in any format
that `ovo train` reads. A person's annotation of a document replaces a model's predictions for it.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags
from msgspec.structs import replace

from ovo_jax import corpora, exporters, files, formats, graph
from ovo_jax.cli import shared
from ovo_jax.cli.shared import graph_flags
from ovo_jax.corpora import layout
from ovo_jax.documents import Document
from ovo_jax.errors import InputError
from ovo_jax.formats import inputs, overwriting, registry
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.spec import JSON_SUFFIXES
from ovo_jax.formats.spool import open_spool
from ovo_jax.graph.versions import DocumentVersions

logger = logging.getLogger(__name__)

_OUTPUT_SUFFIXES = [suffix for suffix in exporters.FILE_EXTENSIONS if suffix not in JSON_SUFFIXES]
_REMEDY = "Run `ovo extract` on the texts first, and pass its JSON Lines."


def define_flags(values: flags.FlagValues) -> None:
    """Defines the command's flags in `values`."""
    graph_flags.define_graph_flags(values)
    flags.DEFINE_bool(
        "predicted",
        False,
        "Read the predictions of a DyGIE or Label Studio file, instead of its annotations.",
        flag_values=values,
    )
    shared.define_symmetric_label_flags(values)
    shared.define_reader_flags(values)


def run_command(values: flags.FlagValues, arguments: list[str]) -> None:
    """Writes the graph of the files and directories in `arguments` to each --output."""
    shared.validate_arguments(values, arguments, "output", takes_files=True)
    if not arguments:
        raise InputError("Name the files of predictions or annotations: ovo graph FILE...")
    for output in values.output:
        shared.validate_output_path(output, arguments, _OUTPUT_SUFFIXES)
        files.require_writable(output)
        if not values.overwrite:
            overwriting.require_exported_or_absent(output)
    aliases = graph_flags.read_aliases(values)
    with open_spool() as spool:
        versions = DocumentVersions(spool)
        symmetric_labels = _load_documents(values, arguments, versions)
        content = exporters.ExportContent(
            lambda: (graph.filtered(document, values.min_score) for document in versions),
            symmetric_labels,
            aliases,
        )
        for output in values.output:
            exporters.write_export(output, content, values.output)


def _load_documents(
    values: flags.FlagValues, paths: Sequence[str], versions: DocumentVersions
) -> tuple[str, ...]:
    """Adds the documents at `paths` to `versions`, and returns the symmetric relation labels."""
    options = replace(shared.get_read_options(values), predicted=values.predicted)
    relation_labels, symmetric_labels, annotated_count = set[str](), set[str](), 0
    for path in paths:
        for document in _iter_documents(path, options):
            versions.add_document(document)
            annotated_count += document.entities is not None
            relation_labels.update(relation.label for relation in document.relations or ())
            symmetric_labels.update(r.label for r in document.relations or () if r.symmetric)
        symmetric_labels.update(corpora.find_symmetric_labels(path))
    if not annotated_count:
        raise InputError(f"No document in {', '.join(paths)} is annotated. {_REMEDY}")
    logger.info(
        "Read %d annotated documents, of which %d are duplicates and %d are corrected predictions.",
        *(annotated_count, versions.duplicate_count, versions.superseded_count),
    )
    return shared.resolve_symmetric_labels(values, relation_labels, (), symmetric_labels)


def _iter_documents(argument: str, options: formats.ReadOptions) -> Iterator[Document]:
    """Reads a directory's files separately, since a corpus keeps one version of each document."""
    if argument == inputs.STANDARD_INPUT:
        yield from inputs.iter_input_documents(argument, options=options)
        return
    path = Path(argument)
    sources = [path]
    if path.is_dir() and (contents := layout.scan_directory(path)).list_sources():
        layout.warn_about_skipped_entries(path, contents)
        sources = sorted(contents.list_sources())
    elif options.format is None and _is_plain_text(path):
        raise InputError(f"{path} is plain text. {_REMEDY}")
    for source in sources:
        yield from (document for _, document in corpora.iter_path_documents(source, options))


def _is_plain_text(path: Path) -> bool:
    has_text_suffix = path.is_file() and files.get_suffix(path) in (".txt", ".md")
    return has_text_suffix and not registry.is_structured_file(InputFile.from_path(path))
