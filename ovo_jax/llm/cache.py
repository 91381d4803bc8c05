"""An SQLite file of complete responses, by a digest of their request."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ovo_jax.errors import InputError


class ResponseCache:
    """Each write is committed at once, so that a killed process loses no response."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("CREATE TABLE IF NOT EXISTS answers (key TEXT PRIMARY KEY, answer TEXT)")

    def get_response(self, key: str) -> str | None:
        """Returns the response that is stored under `key`, or None."""
        query = "SELECT answer FROM answers WHERE key = ? AND answer != ''"
        row = self._connection.execute(query, [key]).fetchone()
        return row and row[0]

    def store_response(self, key: str, text: str) -> None:
        """Stores the response `text` under `key`."""
        self._connection.execute("REPLACE INTO answers VALUES (?, ?)", (key, text))


@contextlib.contextmanager
def open_cache(path: Path) -> Iterator[ResponseCache]:
    """Yields the cache at `path`, which is created if it is missing.

    Raises:
        InputError: If the file is not a cache, or cannot be written.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
            yield ResponseCache(connection)
    except sqlite3.Error as error:
        raise InputError(f"Cannot use the cache {path}: {error}. Pass another --cache.") from None
