"""SpERT's types file, which declares the symmetric relations of a corpus in any format."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from ovo_jax import files
from ovo_jax.errors import InputError
from ovo_jax.formats.schema_file import read_schema

SIDECAR_SUFFIX = ".types.json"


class _RelationType(msgspec.Struct):
    symmetric: bool = False


class _Types(msgspec.Struct):
    relations: dict[str, _RelationType | str]  # A schema file may have only a description.


def read_symmetric_labels(path: files.PathLike) -> tuple[str, ...]:
    """Returns the relations that the types file or the schema file at `path` marks as symmetric.

    Raises:
        InputError: If the file is unreadable or invalid.
    """
    if files.get_suffix(path) in (".yaml", ".yml"):
        return read_schema(path).symmetric_labels
    try:
        types = msgspec.json.decode(files.read_text(path), type=_Types, strict=False)
    except msgspec.DecodeError as error:
        raise InputError(
            f"{path}: {error}. A types file looks like "
            '{"relations": {"COMPARE": {"symmetric": true}}}.'
        ) from None
    return tuple(
        label for label, value in types.relations.items() if getattr(value, "symmetric", False)
    )


def get_sidecar_path(data_path: Path, suffix: str = SIDECAR_SUFFIX) -> Path:
    """Returns NAME + `suffix` for NAME.jsonl. NAME.types.json applies to that file only."""
    return data_path.with_name(Path(data_path.name.removesuffix(".gz")).stem + suffix)


def write_symmetric_labels(path: files.PathLike, labels: Iterable[str]) -> None:
    """Writes a types file at `path` that marks `labels` as symmetric."""
    types = _Types({label: _RelationType(symmetric=True) for label in labels})
    files.write_text(path, [msgspec.json.encode(types).decode(), "\n"])
