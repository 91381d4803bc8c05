"""Assigns each file and subdirectory of a corpus directory to a split, by its name and content."""

import collections
import itertools
import logging
import re
from pathlib import Path
from typing import NamedTuple

from ovo_jax import files
from ovo_jax.errors import InputError
from ovo_jax.formats import inputs, label_studio_config, registry, types_file
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.spec import JSON_SUFFIXES

logger = logging.getLogger(__name__)

_INSPECTED_RECORD_COUNT = 100
_MAX_LISTED_NAMES = 10
_SPLIT_OF_WORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["dev", "devel", "develop", "development"], "dev"),
    **dict.fromkeys(["val", "valid", "validation"], "dev"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_GENERIC_WORDS = frozenset(["data", "set", "split", "distant", *_SPLIT_OF_WORD])
_DESCRIPTION_FILE = re.compile(
    r"(readme|licen[sc]e)(\.\w+)?|dataset_infos?\.json|labels?\.(json|txt)", re.IGNORECASE
)
_TEXT_FIELD = re.compile(r'"(text|tokens?|sent(s|ences?))"\s*:\s*["[]', re.IGNORECASE)


class DirectoryContents(NamedTuple):
    """The visible entries of a directory, other than configuration files and annotated texts.

    Attributes:
        splits: The files or subdirectories whose names select each split.
        unassigned: Those with documents, whose names select no split.
        skipped: The reason why each other entry is not read.
    """

    splits: dict[str, list[Path]]
    unassigned: list[Path]
    skipped: dict[Path, str]

    def list_sources(self) -> list[Path]:
        """Returns the paths of the splits, sorted, and then the unassigned ones."""
        return sorted(path for paths in self.splits.values() for path in paths) + self.unassigned


def normalize_split_name(split: str) -> str:
    """Returns "train", "dev" or "test" for a synonym of one, and otherwise `split`."""
    return _SPLIT_OF_WORD.get(split.lower(), split)


def is_types_file(path: Path) -> bool:
    """Returns whether `path` is a JSON file whose name has the word "types" and no split."""
    is_named = "types" in _list_words(path) and not get_split_names(path)
    is_json = files.get_suffix(path) in JSON_SUFFIXES
    return (is_json and is_named) or path.name.endswith(types_file.SIDECAR_SUFFIX)


def scan_directory(directory: Path) -> DirectoryContents:
    """Classifies the entries of a directory.

    Args:
        directory: The directory.

    Returns:
        Its contents. Without splits, a directory of annotation files is itself `unassigned`.
    """
    entries = [p for p in sorted(directory.iterdir()) if not p.name.startswith((".", "__"))]
    candidates: dict[str, list[Path]] = collections.defaultdict(list)
    unassigned, skipped = [], {}
    annotation_paths = [path for path in entries if is_annotation_file(path)]
    for path in _exclude_companions(entries, annotation_paths):
        split_names = get_split_names(path)
        if len(split_names) > 1 or (split_names and "types" in _list_words(path)):
            skipped[path] = "an ambiguous name"
        elif not _holds_documents(path, is_split=bool(split_names)):
            skipped[path] = "no known format"
        elif split_names:
            candidates[split_names.pop()].append(path)
        else:
            unassigned.append(path)
    non_gold_paths = list(filter(_lacks_gold_labels, unassigned))
    if candidates or annotation_paths or non_gold_paths != unassigned:
        skipped |= dict.fromkeys(non_gold_paths, "predictions or unlabeled texts")
        unassigned = [path for path in unassigned if path not in skipped]
    annotation_sources = annotation_paths + [path for path in unassigned if path.is_dir()]
    if annotation_sources and len(candidates) == 1:
        # Beside other subdirectories, training_manuals/ names a topic and not a split.
        [paths] = candidates.values()
        if all(
            path.is_dir() and not _GENERIC_WORDS.issuperset(_list_words(path)) for path in paths
        ):
            candidates.clear()
            unassigned += paths
    if not candidates and (annotation_sources or registry.has_annotation_files(directory)):
        other_paths = [
            p for p in unassigned if not (p.is_dir() and registry.has_annotation_files(p))
        ]
        # The directory's reader reports the texts that have no annotation file.
        skipped = {p: reason for p, reason in skipped.items() if files.get_suffix(p) != ".txt"}
        return DirectoryContents({}, [directory, *other_paths], skipped)
    if not candidates and not unassigned:
        return _scan_subdirectories(directory, skipped)
    splits = {}
    for split, paths in candidates.items():
        best_rank = min(map(_rank_source, paths))
        splits[split] = [path for path in paths if _rank_source(path) == best_rank]
        reason = f"{splits[split][0].name} is the {split} split"
        skipped |= {path: reason for path in paths if path not in splits[split]}
    return DirectoryContents(splits, unassigned + _list_primary_files(annotation_paths), skipped)


def holds_plain_texts(path: Path) -> bool:
    """Returns whether `path` is a plain text, or a directory with some and without gold labels."""
    if not path.is_dir():
        return inputs.is_plain_text_file(path)
    contents = scan_directory(path)
    if contents.splits or not all(map(_lacks_gold_labels, contents.unassigned)):
        return False
    paths = (p for p in files.list_visible_files(path) if not _DESCRIPTION_FILE.fullmatch(p.name))
    return any(map(inputs.is_plain_text_file, paths))


def warn_about_skipped_entries(directory: Path, contents: DirectoryContents) -> None:
    """Logs the entries of `directory` that `contents` lists as skipped, with each reason."""
    names_by_reason = collections.defaultdict(list)
    for path, reason in contents.skipped.items():
        names_by_reason[reason].append(path.name + "/" * path.is_dir())
    for reason, names in names_by_reason.items():
        logger.warning("%s: not read (%s): %s.", directory, reason, format_names(names))


def format_names(names: list[str]) -> str:
    """Joins the first of `names`, and counts the others."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + f" and {omitted_count:,} more" * (
        omitted_count > 0
    )


def get_split_names(path: Path) -> set[str]:
    """Returns the splits that words in the name of `path` select."""
    words = _list_words(path)
    if "distant" in words:
        return {"distant"}
    return {_SPLIT_OF_WORD[word] for word in words if word in _SPLIT_OF_WORD}


def is_annotation_file(path: Path) -> bool:
    """Returns whether `path` is one document's annotation file, such as brat's .ann."""
    suffixes = (layout.annotation_suffix for layout in registry.DIRECTORY_LAYOUTS.values())
    return files.get_suffix(path) in suffixes and path.is_file()


def _list_words(path: Path) -> list[str]:
    return re.findall("[a-z]+", path.name.lower())


def _scan_subdirectories(directory: Path, skipped: dict[Path, str]) -> DirectoryContents:
    """INCEpTION exports annotation/DOCUMENT/USER.tsv. Nested splits must not be mixed."""
    paths = files.list_visible_files(directory)
    data_paths = [path for path in paths if _holds_documents(path, is_split=False)]
    parts = {part for path in data_paths for part in path.relative_to(directory).parts}
    if not data_paths or any(get_split_names(Path(part)) for part in parts):
        return DirectoryContents({}, [], skipped)
    other_paths = sorted(set(paths).difference(data_paths))
    return DirectoryContents({}, data_paths, dict.fromkeys(other_paths, "no known format"))


def _list_primary_files(annotation_paths: list[Path]) -> list[Path]:
    """Returns one annotation file for each document."""
    return list({path.stem: path for path in reversed(annotation_paths)}.values())[::-1]


def _exclude_companions(entries: list[Path], annotation_paths: list[Path]) -> list[Path]:
    """Omits the annotation files, their texts, and the files that describe the corpus."""
    layouts = registry.DIRECTORY_LAYOUTS.values()
    suffixes = {
        s for layout in layouts for s in (layout.annotation_suffix, *layout.config_suffixes)
    }
    stems = {path.stem for path in annotation_paths}
    return [
        path
        for path in entries
        if path.is_dir()
        or not (
            files.get_suffix(path) in suffixes
            or is_types_file(path)
            or path.name.endswith(label_studio_config.CONFIG_SUFFIX)
            or _DESCRIPTION_FILE.fullmatch(path.name)
            or (path.stem in stems and files.get_suffix(path) == ".txt")
        )
    ]


def _holds_documents(path: Path, *, is_split: bool) -> bool:
    """False for notes and label tables. A damaged JSON file counts, so that it is reported."""
    if path.is_dir():
        if registry.has_annotation_files(path):
            return True
        return is_split and any(_holds_documents(p, is_split=False) for p in path.iterdir())
    suffix = files.get_suffix(path)
    is_json = suffix in JSON_SUFFIXES
    if is_split and (is_json or suffix == ".zip"):
        return True
    if path.name.startswith(".") or not any(suffix in s.suffixes for s in registry.FORMAT_REGISTRY):
        return False
    file = InputFile.from_path(path)
    try:
        if is_json and _TEXT_FIELD.search(file.prefix):
            return True
        return any(spec.matches_file(file) for spec in registry.FORMAT_REGISTRY)
    except InputError:
        return is_json or is_split


def _lacks_gold_labels(path: Path) -> bool:
    """Whether `path` is a native file whose first records have scores, or no `entities` field."""
    if path.is_dir():
        return False
    file = InputFile.from_path(path)
    try:
        if registry.detect_format(file).name != "native":
            return False
        records = itertools.islice(file.iter_json_records(), _INSPECTED_RECORD_COUNT)
        entity_lists = [record.fields.get("entities") for record in records]
    except InputError:
        return False
    entities = (item for items in entity_lists if isinstance(items, list) for item in items)
    has_scores = any(isinstance(entity, dict) and "score" in entity for entity in entities)
    return has_scores or all(items is None for items in entity_lists)


def _rank_source(path: Path) -> int:
    """A train.txt beside a train.json is seldom other data than a copy."""
    return 1 if path.is_dir() else 0 if files.get_suffix(path) in JSON_SUFFIXES else 2
