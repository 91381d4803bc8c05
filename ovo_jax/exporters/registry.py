"""The exporter registry. A new output is a module with an `Exporter`, and one entry here."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from ovo_jax import files, formats
from ovo_jax.documents import Document
from ovo_jax.errors import InputError
from ovo_jax.exporters import graphml, neo4j, tables
from ovo_jax.exporters.content import ExportContent
from ovo_jax.graph import read_aliases

logger = logging.getLogger(__name__)

Exporter = Callable[[ExportContent], Iterator[str]]  # Yields a file's text in chunks.


def _serialize_native(content: ExportContent) -> Iterator[str]:
    return formats.serialize_documents(content.get_documents())


def _render_html(content: ExportContent) -> Iterator[str]:
    from ovo_jax.visualization import predictions  # Jinja is slow to import.

    return predictions.render_page(content.get_documents, content.graph)


def _serialize_turtle(content: ExportContent) -> Iterator[str]:
    from ovo_jax.exporters import turtle  # rdflib is slow to import.

    return turtle.serialize_graph(content)


# Keyed by the end of the lowercase file name, without ".gz". The string describes the content.
EXPORTER_REGISTRY: dict[str, tuple[str, Exporter]] = {
    ".jsonl": ("the documents", _serialize_native),
    ".json": ("the documents", _serialize_native),
    ".csv": ("the triples table", tables.serialize_triples),
    "nodes.csv": ("the node table", tables.serialize_nodes),
    "edges.csv": ("the edge table", tables.serialize_edges),
    "neo4j.nodes.csv": ("Neo4j's node table", neo4j.serialize_nodes),
    "neo4j.edges.csv": ("Neo4j's edge table", neo4j.serialize_edges),
    ".html": ("the page", _render_html),
    ".graphml": ("the graph", graphml.serialize_graph),
    ".ttl": ("the graph", _serialize_turtle),
}
FILE_EXTENSIONS = tuple(suffix for suffix in EXPORTER_REGISTRY if suffix.startswith("."))

_GRAPH_TABLE_NAME = re.compile(r"(?P<prefix>.*)(?P<suffix>(nodes|edges)\.csv)", re.DOTALL)
_GRAPH_TABLE_PREFIX = re.compile(r"(^|\.|(?<![^\W_])graph[-_]?)$")
_NEO4J_TABLE_PREFIX = re.compile(r"neo4j[-_.]$")


def export(
    path: files.PathLike,
    documents: Iterable[Document],
    symmetric_labels: Collection[str] | None = None,
    *,
    other_paths: Collection[files.PathLike] = (),
    aliases: files.PathLike | None = None,
) -> None:
    """Writes documents in the format that the file name selects, and logs which that is.

    Args:
        path: *.jsonl or *.json for the native format, *.html for a page, *.graphml or *.ttl for
            the graph, or *.csv for triples. nodes.csv, *.nodes.csv and graph_nodes.csv are the
            graph's node table, *neo4j.nodes.csv is that for Neo4j, and likewise for edges.
            A further .gz compresses the file.
        documents: Gold or predicted documents.
        symmetric_labels: The relation labels whose two directions merge into one graph edge.
            None takes each relation's `symmetric`.
        other_paths: The files that are written with it. Xnodes.csv and Xedges.csv are the graph's
            tables for any prefix X, if both are written.
        aliases: The path of a file for `graph.read_aliases`.

    Raises:
        InputError: If `path` has no known suffix, or the aliases are invalid.
    """
    if files.get_suffix(path) == ".html":
        documents = list(documents)  # The page iterates over them several times.
    parsed_aliases = None if aliases is None else read_aliases(aliases)
    content = ExportContent(lambda: documents, symmetric_labels, parsed_aliases)
    write_export(path, content, other_paths)


def write_export(
    path: files.PathLike, content: ExportContent, other_paths: Collection[files.PathLike] = ()
) -> None:
    """Like `export`, from a `content` whose graph several files can share."""
    if files.get_suffix(path) not in FILE_EXTENSIONS:
        raise InputError(f"Cannot write {path}: name it *{' or *'.join(FILE_EXTENSIONS)}.")
    description, exporter = EXPORTER_REGISTRY[_select_registry_key(path, other_paths)]
    files.write_text(path, exporter(content))
    logger.info("Wrote %s to %s.", description, path)


def _select_registry_key(path: files.PathLike, other_paths: Collection[files.PathLike]) -> str:
    if match := _GRAPH_TABLE_NAME.fullmatch(_normalize_file_name(path)):
        prefix, suffix = match["prefix"], match["suffix"]
        if _NEO4J_TABLE_PREFIX.search(prefix):
            return f"neo4j.{suffix}"
        names = set(map(_normalize_file_name, [path, *other_paths]))
        is_paired = {f"{prefix}nodes.csv", f"{prefix}edges.csv"} <= names
        if is_paired or _GRAPH_TABLE_PREFIX.search(prefix):
            return suffix
        description, _ = EXPORTER_REGISTRY[suffix]
        logger.warning("%s gets the triples. For %s, name it *.%s.", path, description, suffix)
    return files.get_suffix(path)


def _normalize_file_name(path: files.PathLike) -> str:
    return Path(path).name.lower().removesuffix(".gz")
