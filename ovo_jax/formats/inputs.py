"""Streams the inputs of extraction: plain text, annotated files, directories and standard input."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from ovo_jax import files
from ovo_jax.documents import Document
from ovo_jax.errors import InputError
from ovo_jax.formats import (
    export_signatures,
    html_text,
    label_studio_config,
    overwriting,
    reading,
    registry,
    table_rows,
    text_lines,
    types_file,
)
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.spec import JSON_SUFFIXES, ReadOptions

logger = logging.getLogger(__name__)

STANDARD_INPUT = "-"

MAX_DOCUMENT_LENGTH = 50_000_000  # In characters, of a plain text or of an HTML page's source.

_TEXT_SUFFIXES = (".txt", ".md", *table_rows.TABLE_SUFFIXES, *html_text.HTML_SUFFIXES)
# Of the files read from a directory.
_INPUT_SUFFIXES = (*_TEXT_SUFFIXES, *sorted(JSON_SUFFIXES))
_DEFAULT_OPTIONS = ReadOptions(keep_unannotated=True)


def expand_input_paths(
    paths: Iterable[str], *, with_entities: bool = False, text_column: str | None = None
) -> list[str]:
    """Replaces each directory by its input files at any depth, without earlier outputs.

    Args:
        paths: Files, directories or STANDARD_INPUT.
        with_entities: Whether a directory of annotation files stays one input, so that its
            entities are read.
        text_column: The text column of a table, or None to detect it. A directory's tables that
            lack it are skipped with a warning.

    Returns:
        Arguments for `iter_input_documents`.

    Raises:
        InputError: If a path does not exist, or a directory has no input files.
    """
    expanded_paths = []
    for path in paths:
        # Path.exists raises if the argument is a long text instead of a path.
        if path != STANDARD_INPUT and not os.path.exists(path):  # noqa: PTH110
            raise InputError(f"There is no file {path[:80]!r}. Pass text on standard input.")
        if not Path(path).is_dir() or (with_entities and registry.has_annotation_files(Path(path))):
            expanded_paths.append(path)
        else:
            expanded_paths += map(str, _list_input_files(path, text_column))
    return expanded_paths


def iter_input_documents(
    path: str,
    *,
    by_line: bool = False,
    text_column: str | None = None,
    id_column: str | None = None,
    options: ReadOptions = _DEFAULT_OPTIONS,
) -> Iterator[Document]:
    """Reads one input lazily.

    Args:
        path: An item of `expand_input_paths`.
        by_line: Whether each non-blank line of a plain text is a document, instead of all of it.
        text_column: The text column of a table, or None to detect it.
        id_column: The id column of a table, or None to detect it.
        options: The options for structured files.

    Returns:
        An iterator over its documents, annotated or not.

    Raises:
        InputError: If the input is unreadable or invalid, or a text exceeds MAX_DOCUMENT_LENGTH.
    """
    if path == STANDARD_INPUT:
        file = InputFile(files.decode_stream(sys.stdin.buffer, "stdin"), "stdin")
    else:
        file = InputFile.from_path(path)
        file.name = os.fsencode(path).decode(errors="backslashreplace")  # Ids must be UTF-8.
    suffix = files.get_suffix(path)
    is_table = suffix in table_rows.TABLE_SUFFIXES
    is_structured = options.format or suffix in (".zip", *JSON_SUFFIXES)
    if is_structured or (not (is_table and text_column) and _is_structured_file(file)):
        return reading.iter_documents(file, options)
    if is_table or (text_column and path == STANDARD_INPUT):
        return table_rows.iter_row_documents(file, text_column, id_column, options.on_error)
    chunks: Iterable[str] = file.iter_chunks()
    if suffix in html_text.HTML_SUFFIXES:
        chunks = [html_text.extract_visible_text(_limit_length(file))]
    elif not by_line:
        chunks = _limit_length(file)
    if not by_line:
        return iter([Document(id=str(file.name), text="".join(chunks))])
    lines = enumerate(text_lines.iter_lines(chunks), start=1)
    return (Document(id=f"{file.name}:{n}", text=line) for n, line in lines if line.strip())


def is_plain_text_file(path: Path) -> bool:
    """Whether `path` is a text, a page or a table, and not in a format with annotations."""
    if files.get_suffix(path) not in _TEXT_SUFFIXES or not path.is_file():
        return False
    with contextlib.suppress(InputError):  # Reading the file reports it.
        return not _is_structured_file(InputFile.from_path(path))
    return True


def _is_structured_file(file: InputFile) -> bool:
    """Format detection would buffer all of a run of whitespace that exceeds the prefix."""
    return not file.prefix.isspace() and registry.is_structured_file(file)


def _limit_length(file: InputFile) -> Iterator[str]:
    length = 0
    for chunk in file.iter_chunks():
        if (length := length + len(chunk)) > MAX_DOCUMENT_LENGTH:
            raise InputError(
                f"{file.name} exceeds the limit of {MAX_DOCUMENT_LENGTH:,} characters for one "
                "document. Split the file or, if it is plain text, pass --lines."
            )
        yield chunk


def _find_skip_reason(path: Path, text_column: str | None) -> str | None:
    """Returns why a directory's file with an input suffix is not read, or None if it is."""
    suffix = files.get_suffix(path)
    is_json = suffix in JSON_SUFFIXES
    if overwriting.holds_predictions(path) if is_json else export_signatures.is_exported_file(path):
        return "is an earlier output, and is not read. Pass it by name to read it"
    if suffix in table_rows.TABLE_SUFFIXES:
        file = InputFile.from_path(path)
        with contextlib.suppress(InputError):  # Reading the file reports it.
            if not (table_rows.has_text_column(file, text_column) or _is_structured_file(file)):
                return "has no text column, and is not read. Pass --text_column=NAME to read it"
    return None


def _list_input_files(directory: str, text_column: str | None) -> list[Path]:
    sidecar_suffixes = {
        suffix
        for layout in registry.DIRECTORY_LAYOUTS.values()
        for suffix in (layout.annotation_suffix, *layout.config_suffixes)
    }
    input_paths, skipped_suffixes = [], []
    for path in files.list_visible_files(Path(directory)):
        suffix = files.get_suffix(path)
        if path.name.endswith((types_file.SIDECAR_SUFFIX, label_studio_config.CONFIG_SUFFIX)):
            continue
        if suffix not in _INPUT_SUFFIXES:
            if suffix not in sidecar_suffixes:
                skipped_suffixes.append(suffix)
        elif reason := _find_skip_reason(path, text_column):
            logger.warning("%s %s.", path, reason)
        else:
            input_paths.append(path)
    if not input_paths:
        raise InputError(
            f"{directory} has no *{', *'.join(_INPUT_SUFFIXES)} files to read. Pass the files."
        )
    if skipped_suffixes:
        suffixes = ", ".join(sorted(set(skipped_suffixes)))
        logger.warning(
            "%s: %d files (%s) are not read.", directory, len(skipped_suffixes), suffixes
        )
    return input_paths
