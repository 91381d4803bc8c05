"""Reads several files as one, such as doccano's export with one file for each annotator."""

import functools
import hashlib
import logging
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from ovo_jax import files
from ovo_jax.documents import Document
from ovo_jax.errors import InputError
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.spec import JSON_SUFFIXES, DocumentReader, ReadOptions
from ovo_jax.formats.spool import open_spool

logger = logging.getLogger(__name__)

_GOLD_RANK = 2


def iter_merged_documents(
    inputs: Sequence[InputFile], read_file: DocumentReader, options: ReadOptions
) -> Iterator[tuple[InputFile, Document]]:
    """Reads inputs, and keeps one copy of a document whose id and text are in several of them.

    A person's labels are preferred to a model's, and those to none. Copies that people labeled
    differently are an error.

    Args:
        inputs: The inputs.
        read_file: Reads one of them.
        options: The read options. `on_error` also receives the error of one of several inputs.

    Yields:
        Each document, with the input that it is taken from.
    """
    if len(inputs) == 1:
        yield from ((inputs[0], document) for document in read_file(inputs[0], options))
        return
    # An input's index, the rank of its copy, and the digest of that copy's labels.
    selections: dict[bytes, tuple[int, int, bytes | None]] = {}
    conflicts: dict[bytes, InputError] = {}
    input_indices = []
    with open_spool() as spool:
        for index, file in enumerate(inputs):
            for document in _iter_readable_documents(file, read_file, options):
                spool.append(document)
                input_indices.append(index)
                key, labels = _compute_key(document), compute_label_digest(document)
                rank = 0 if not labels else 1 if document.provenance else _GOLD_RANK
                selection = index, rank, labels
                other_index, other_rank, other_labels = selections.setdefault(key, selection)
                if rank > other_rank:
                    selections[key] = selection
                elif rank == _GOLD_RANK and labels != other_labels and index != other_index:
                    conflicts[key] = InputError(
                        f"{inputs[other_index].name} and {file.name} label document "
                        f"{document.id!r} differently. Make them agree, or pass one of the files."
                    )
        for error in conflicts.values():
            options.on_error(error)
        for index, document in zip(input_indices, spool, strict=True):
            if (key := _compute_key(document)) not in conflicts and selections[key][0] == index:
                yield inputs[index], document


def list_archive_members(path: Path) -> list[InputFile]:
    """Lists the JSON files in a zip archive, and warns about its other files.

    Args:
        path: The archive.

    Returns:
        One input for each JSON file.

    Raises:
        InputError: If the archive is unreadable or has no JSON file.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            names = sorted(info.filename for info in archive.infolist() if not info.is_dir())
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    json_names = [name for name in names if name.lower().endswith(JSON_SUFFIXES)]
    if not json_names:
        raise InputError(f"{path} is a zip archive without JSON files. Unpack it.")
    if other_names := sorted(set(names) - set(json_names)):
        logger.warning(
            "%s: %d files are not read, such as %s.", path, len(other_names), other_names[0]
        )
    return [_open_member(path, name) for name in json_names]


def compute_label_digest(document: Document) -> bytes | None:
    """Hashes the labels of `document` regardless of their order. None if it has none."""
    if not document.entities:
        return None
    keys = [(entity.spans, entity.fragments, entity.label) for entity in document.entities]
    triples = {(keys[r.head], keys[r.tail], r.label) for r in document.relations or ()}
    return _compute_digest((sorted(set(keys)), sorted(triples)))


def _open_member(path: Path, name: str) -> InputFile:
    reopen = functools.partial(_open_member, path, name)
    return InputFile(_stream_member(path, name), path / name, reopen=reopen)


def _stream_member(path: Path, name: str) -> Iterator[str]:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(name) as stream:
            yield from files.decode_stream(stream, path / name)
    # RuntimeError: the member is encrypted, or its compression method is unsupported.
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path / name}: {error}. Unpack the archive.") from None


def _iter_readable_documents(
    file: InputFile, read_file: DocumentReader, options: ReadOptions
) -> Iterator[Document]:
    try:
        # An annotator who has confirmed no document gets an empty file.
        is_json = files.get_suffix(file.name) in JSON_SUFFIXES and not Path(file.name).is_dir()
        if not is_json or file.prefix.strip():
            yield from read_file(file, options)
    except InputError as error:
        options.on_error(error)


def _compute_key(document: Document) -> bytes:
    return _compute_digest((document.id, document.text))


def _compute_digest(value: object) -> bytes:
    return hashlib.blake2b(ascii(value).encode(), digest_size=16).digest()
