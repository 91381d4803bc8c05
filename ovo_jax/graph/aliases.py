"""The user's table of names and their aliases."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ovo_jax import files
from ovo_jax.documents import Document
from ovo_jax.documents.normalization import fold_case
from ovo_jax.errors import InputError
from ovo_jax.formats import table_rows
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.json_records import raise_error
from ovo_jax.graph.names import clean_name, compute_name_key, is_proper_noun_type

logger = logging.getLogger(__name__)

_NAME_COLUMNS = ("name", "canonical", "canonical_name", "canonical name")
_ALIAS_COLUMN = re.compile(r"(alias(es)?|synonyms?)[ _]?\d*")
_LIST_COLUMNS = ("aliases", "synonyms")
_HEADER_REMEDY = "Start it with the line `name,alias`, or `name,alias,type`."

_Key = tuple[str, str]  # A name key, and a case-folded entity type or "" for any type.


class Alias(NamedTuple):
    """Declares that entities spelled `alias` belong to the node called `name`.

    Attributes:
        name: The node's name.
        alias: Another spelling.
        type: The entity type that it applies to, or "" for all types.
        location: Its file and line, for error messages.
    """

    name: str
    alias: str
    type: str = ""
    location: str = "aliases"


class Aliases:
    """Maps spellings to the names that the user chose for their nodes."""

    def __init__(self, rows: Iterable[Alias] = ()) -> None:
        """Indexes `rows`. A name that is itself an alias stands for that alias's name.

        Raises:
            InputError: If an alias has two names, or the rows form a cycle.
        """
        rows = [
            row._replace(name=clean_name(row.name), alias=clean_name(row.alias)) for row in rows
        ]
        row_by_alias: dict[_Key, Alias] = {}
        for row in rows:
            name_key, alias_key = (
                _compute_key(row.name, row.type),
                _compute_key(row.alias, row.type),
            )
            if name_key == alias_key:
                continue
            previous = row_by_alias.setdefault(alias_key, row)
            if _compute_key(previous.name, row.type) != name_key:
                raise InputError(
                    f"{row.location}: {row.alias!r} is an alias of {row.name!r}, and at "
                    f"{previous.location} of {previous.name!r}. Remove one, or give each a `type`."
                )
        self._name_by_key: dict[_Key, str] = {}
        self._name_by_singular_key: dict[_Key, str] = {}
        for row in rows:
            name = _follow_aliases(row, row_by_alias)
            for spelling in (row.alias, row.name):
                key = _compute_key(spelling, row.type)
                self._name_by_key.setdefault(key, name)
                self._name_by_singular_key.setdefault((compute_name_key(spelling), key[1]), name)

    def warn_about_unknown_types(self, entity_types: Iterable[str]) -> None:
        """Logs the types of the rows that are not in `entity_types`, which may be misspelled."""
        row_types = {row_type for _, row_type in self._name_by_key if row_type}
        if unknown_types := sorted(row_types.difference(map(fold_case, entity_types))):
            logger.warning("No entity has these types of the aliases: %s", unknown_types)

    def get_name(self, spelling: str, entity_type: str) -> str | None:
        """Returns the name for `spelling`, or None if no row for `entity_type` has it."""
        if not self._name_by_key:
            return None
        tables = [(self._name_by_key, compute_name_key(spelling, keep_plural=True))]
        if not is_proper_noun_type(entity_type):
            tables.append((self._name_by_singular_key, compute_name_key(spelling)))
        types = fold_case(entity_type), ""
        names = (table.get((key, type_key)) for type_key in types for table, key in tables)
        return next(filter(None, names), None)


def read_aliases(path: files.PathLike) -> Aliases:
    """Reads a CSV or TSV file with the columns `name`, `alias` and optionally `type`.

    Args:
        path: The file. It may have several `alias` columns, or an `aliases` column with a list
            separated by "|" or ";". Other columns are ignored.

    Returns:
        Its aliases.

    Raises:
        InputError: If the file is unreadable, lacks a column or a name, or contradicts itself.
    """
    file = InputFile.from_path(path)
    name_column = next((c for c in _NAME_COLUMNS if table_rows.has_text_column(file, c)), None)
    if name_column is None:
        raise InputError(f"{path} has no `name` column. {_HEADER_REMEDY}")
    rows = table_rows.iter_row_documents(file, name_column, None, raise_error)
    return Aliases(alias for row in rows for alias in _parse_row(row, path))


def _parse_row(row: Document, path: files.PathLike) -> Iterator[Alias]:
    """The table reader gives the name as `text`, the line or `id` cell as `id`, and the rest."""
    location = row.id if row.id.startswith(f"{path}:") else f"{path}, id {row.id}"
    cells = {column.casefold(): cell.strip() for column, cell in row.metadata.items()}
    aliases = [
        alias.strip()
        for column, cell in cells.items()
        if _ALIAS_COLUMN.fullmatch(column)
        for alias in (re.split("[|;]", cell) if column.endswith(_LIST_COLUMNS) else [cell])
    ]
    if not aliases:
        raise InputError(f"{path} has no `alias` column. {_HEADER_REMEDY}")
    if not row.text.strip():
        raise InputError(f"{location}: the `name` is empty. Fill it in, or remove the row.")
    for alias in aliases:
        yield Alias(row.text, alias or row.text, cells.get("type", ""), location)


def _compute_key(spelling: str, entity_type: str) -> _Key:
    return compute_name_key(spelling, keep_plural=True), fold_case(entity_type)


def _follow_aliases(row: Alias, row_by_alias: dict[_Key, Alias]) -> str:
    name, visited_keys = row.name, set()
    while True:
        key = _compute_key(name, row.type)
        if (next_row := row_by_alias.get(key) or row_by_alias.get((key[0], ""))) is None:
            return name
        if key in visited_keys:
            raise InputError(
                f"{next_row.location}: {name!r} and {next_row.name!r} are aliases of each other. "
                "Remove one of the rows."
            )
        visited_keys.add(key)
        name = next_row.name
