"""Decides whether an output may replace an existing file without losing annotations."""

import filecmp
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from ovo_jax import files
from ovo_jax.documents import Document, Entity, Relation
from ovo_jax.errors import InputError
from ovo_jax.files import PathLike
from ovo_jax.formats import reading
from ovo_jax.formats.export_signatures import is_exported_file
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.merging import compute_label_digest
from ovo_jax.formats.spec import ReadOptions
from ovo_jax.formats.writing import serialize_documents

_SAMPLE_DOCUMENT_COUNT = 100
_REMEDY = "Choose another name, or pass --overwrite."


def require_replaceable(path: PathLike, replacement: Path | None = None) -> None:
    """Checks that replacing a file of documents loses only predictions and unlabeled texts.

    Args:
        path: The output path, which need not exist.
        replacement: The new file, if it is already written. What it also has is not lost.

    Raises:
        InputError: If `path` has other annotations, or content that cannot be read.
    """
    if not _has_content(path):
        return
    if replacement is not None and filecmp.cmp(path, replacement, shallow=False):
        return
    try:
        lost_keys = set(_iter_annotation_keys(path))
        if lost_keys and _has_only_given_entities(_iter_documents(path)):
            return
        if lost_keys and replacement is not None:
            lost_keys.difference_update(_iter_annotation_keys(replacement))
    except InputError:
        problem = "cannot be read as documents, and may hold annotations"
    else:
        if not lost_keys:
            return
        problem = f"holds the annotations of {len(lost_keys):,} documents, which would be lost"
    raise InputError(f"{path} {problem}. {_REMEDY}")


def write_predictions(path: PathLike, documents: Iterable[Document], overwrite: bool) -> None:
    """Writes native documents, with the check that `may_hold_given_entities` defers until now.

    Args:
        path: The output path.
        documents: The predictions.
        overwrite: Whether annotations may be lost.

    Raises:
        InputError: If `path` may hold given entities, and `documents` lack some of them.
    """
    with files.write_file_atomically(path) as temporary_path:
        files.write_text(temporary_path, serialize_documents(documents))
        if not overwrite and may_hold_given_entities(path):
            require_replaceable(path, temporary_path)


def require_exported_or_absent(path: PathLike) -> None:
    """Raises an InputError if `path` is a non-empty file that `is_exported_file` rejects."""
    if _has_content(path) and not is_exported_file(path):
        raise InputError(f"{path} exists, and is not an earlier output. {_REMEDY}")


def holds_predictions(path: PathLike) -> bool:
    """Whether the first documents in the file at `path` are a model's output."""
    try:
        documents = list(itertools.islice(_iter_documents(path), _SAMPLE_DOCUMENT_COUNT))
    except InputError:
        return False
    if documents and all(document.provenance for document in documents):
        return True
    first = next((document for document in documents if document.entities), None)
    return first is not None and (_is_predicted(first) or _has_only_given_entities(documents))


def may_hold_given_entities(path: PathLike) -> bool:
    """Whether the file at `path` has the form of a --gold_entities output without any relation.

    No score tells such a file from an annotated one, so only its replacement can decide.
    """
    try:
        return _has_content(path) and all(
            document.relations == () and all(entity.text for entity in document.entities or ())
            for document in _iter_documents(path)
        )
    except InputError:
        return False


def _has_content(path: PathLike) -> bool:
    return Path(path).is_file() and Path(path).stat().st_size > 0


def _iter_documents(path: PathLike) -> Iterator[Document]:
    return reading.iter_documents(InputFile.from_path(path), ReadOptions(keep_unannotated=True))


def _iter_annotation_keys(path: PathLike) -> Iterator[int]:
    for document in _iter_documents(path):
        if document.entities and not _is_predicted(document):
            relations = document.relations and tuple(
                relation for relation in document.relations if relation.score is None
            )
            annotated = replace(document, relations=relations)
            yield hash((document.text, compute_label_digest(annotated)))


def _has_only_given_entities(documents: Iterable[Document]) -> bool:
    """Whether --gold_entities wrote them: there are relations, and only those have scores."""
    has_relations = False
    for document in documents:
        if any(entity.score is not None for entity in document.entities or ()):
            return False
        if any(relation.score is None for relation in document.relations or ()):
            return False
        has_relations |= bool(document.relations)
    return has_relations


def _is_predicted(document: Document) -> bool:
    """A label without a score, such as one added in a correction, is an annotation."""
    items: list[Entity | Relation] = [*(document.entities or ()), *(document.relations or ())]
    return all(item.score is not None for item in items)
