"""The Corpus type, and the reading of its splits from files and directories."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import metadata
from pathlib import Path

from ovo_jax.corpora import layout
from ovo_jax.corpora.model_labels import resolve_model_labels
from ovo_jax.corpora.symmetry import find_symmetric_labels
from ovo_jax.documents import Document
from ovo_jax.errors import InputError
from ovo_jax.files import PathLike
from ovo_jax.formats import merging, reading
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.spec import DEFAULT_READ_OPTIONS, ReadOptions

logger = logging.getLogger(__name__)

ENTRY_POINT_GROUP = "ovo_jax.corpora"


@dataclasses.dataclass(frozen=True)
class Corpus:
    """A dataset whose splits are read on demand.

    Attributes:
        name: Its name in messages.
        splits: A function that reads each split, by name.
        symmetric_labels: The relations that are known to have no direction.
        files: The paths that it reads, which no output may overwrite.
    """

    name: str
    splits: Mapping[str, Callable[[], list[Document]]]
    symmetric_labels: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()

    def read(self, split: str) -> list[Document]:
        """Reads `split`, which may be a synonym such as "validation" for "dev".

        Raises:
            InputError: If the corpus has no such split, or its file is invalid.
        """
        split = layout.normalize_split_name(split)
        if split not in self.splits:
            raise InputError(
                f"{self.name} has no {split} split (it has: {', '.join(self.splits) or 'none'}). "
                f"A split is a file or directory with that word in its name, like {split}.json."
            )
        return resolve_model_labels(self.splits[split](), split)


def resolve_corpus(
    data: PathLike,
    *,
    file_split: str = "train",
    sources: PathLike | None = None,
    read_options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Corpus:
    """Finds the corpus that `--data` refers to.

    Args:
        data: A path, or the name of an `ovo_jax.corpora` entry point.
        file_split: The split name for a single file, or for a directory without splits.
        sources: The directory with a named corpus's files. If None, they are downloaded.
        read_options: How the files at a path are read.

    Returns:
        The corpus.

    Raises:
        InputError: If `data` is neither an existing path nor a registered name.
    """
    path = Path(data)
    if path.is_dir() and (contents := layout.scan_directory(path)).splits:
        layout.warn_about_skipped_entries(path, contents)
        return _build_corpus(path, contents, read_options)
    if path.exists():
        read_split = functools.partial(read_path, path, read_options)
        splits = {layout.normalize_split_name(file_split): read_split}
        paths = (path, *contents.unassigned) if path.is_dir() else (path,)
        return Corpus(str(path), splits, find_symmetric_labels(path), paths)
    entry_points = metadata.entry_points(group=ENTRY_POINT_GROUP)
    if str(data) not in entry_points.names:
        names = ", ".join(sorted(entry_points.names))
        raise InputError(f"{data} is neither a file, a directory nor a named corpus ({names}).")
    load_corpus = entry_points[str(data)].load()
    return load_corpus() if sources is None else load_corpus(Path(sources))


def load_corpus_directory(directory: Path) -> Corpus:
    """Returns the corpus of the splits in `directory`, without reporting its other files."""
    return _build_corpus(directory, layout.scan_directory(directory), DEFAULT_READ_OPTIONS)


def read_path(path: PathLike, options: ReadOptions = DEFAULT_READ_OPTIONS) -> list[Document]:
    """Returns the documents that `iter_path_documents` yields for the same arguments."""
    return [document for _, document in iter_path_documents(Path(path), options)]


def iter_path_documents(path: Path, options: ReadOptions) -> Iterator[tuple[Path, Document]]:
    """Reads a file, or every split and other data file of a directory.

    Args:
        path: The file or directory.
        options: The read options. `on_error` also receives the error of one file of a directory.

    Yields:
        Each document, after the file or the directory of annotation files that it is in.

    Raises:
        InputError: If `path` is an invalid file, or a directory without data files.
    """
    if not path.is_dir():
        documents = reading.iter_documents(InputFile.from_path(path), options)
        yield from ((path, document) for document in documents)
        return
    contents = layout.scan_directory(path)
    if not contents.splits and not contents.unassigned:
        names = layout.format_names([entry.name for entry in contents.skipped]) or "no files"
        raise InputError(
            f"{path} has no data files at its top level (it has {names}). Pass a subdirectory or "
            "files. Plain texts must be annotated first: see `ovo label` and `ovo convert`."
        )
    layout.warn_about_skipped_entries(path, contents)
    for split_path in sorted(p for paths in contents.splits.values() for p in paths):
        try:
            yield from iter_path_documents(split_path, options)
        except InputError as error:
            options.on_error(error)
    yield from _iter_merged_paths(contents.unassigned, options)


def _iter_merged_paths(
    paths: Sequence[Path], options: ReadOptions
) -> Iterator[tuple[Path, Document]]:
    inputs = list(map(InputFile.from_path, paths))
    for file, document in merging.iter_merged_documents(inputs, reading.iter_documents, options):
        path = Path(file.name)
        yield path.parent if layout.is_annotation_file(path) else path, document


def _build_corpus(
    directory: Path, contents: layout.DirectoryContents, options: ReadOptions
) -> Corpus:
    splits: dict[str, Callable[[], list[Document]]] = {
        split: functools.partial(_read_split, split, paths, options)
        for split, paths in contents.splits.items()
    }
    if contents.unassigned:
        splits["train"] = functools.partial(_read_training_split, contents, options)
    paths = tuple(contents.list_sources())
    return Corpus(str(directory), splits, find_symmetric_labels(directory), paths)


def _read_split(split: str, paths: list[Path], options: ReadOptions) -> list[Document]:
    if len(paths) > 1:
        raise InputError(
            f"{paths[0].parent} has several {split} files: {', '.join(p.name for p in paths)}. "
            "Pass the files: --train and --dev to train, --data to evaluate."
        )
    return read_path(paths[0], options)


def _read_training_split(
    contents: layout.DirectoryContents, options: ReadOptions
) -> list[Document]:
    """Adds the labeled documents that no split has, from the files that name no split."""
    documents = []
    split_texts: set[str] = set()
    for split, paths in contents.splits.items():
        if split == "train":
            documents = _read_split(split, paths, options)
            # A review of a model-labeled text is added, and then replaces it.
            split_texts.update(document.text for document in documents if not document.provenance)
        elif split != "distant":
            split_texts.update(d.text for path in paths for d in read_path(path, options))
    counts_by_path: dict[Path, list[int]] = {}  # The numbers of added and of all documents.
    for path, document in _iter_merged_paths(contents.unassigned, options):
        counts = counts_by_path.setdefault(path, [0, 0])
        counts[1] += 1
        if document.entities is not None and document.text not in split_texts:
            counts[0] += 1
            documents.append(document)
    for path, (added_count, count) in counts_by_path.items():
        logger.warning(
            "%s names no split, so %d of its %d documents join the train split%s.",
            *(path, added_count, count),
            " (the others are unlabeled or in a split)" * (added_count < count),
        )
    return documents
