"""Streams UTF-8 text from files, and writes files and directories atomically."""

import codecs
import contextlib
import gzip
import io
import itertools
import os
import re
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

from ovo_jax.errors import InputError

PathLike = str | os.PathLike[str]

TEMPORARY_PREFIX = ".partial-"  # Starts the name of a file that is still being written.
_CHUNK_BYTES = 1 << 18
_BINARY_KINDS = {
    b"%PDF-": "a PDF file. Convert it to text, for example with `pdftotext`",
    b"PK\x03\x04": "a DOCX, XLSX or other zip archive. Convert it to text, for example with "
    "`pandoc -t plain`, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a DOC or XLS file. Save it as plain text or CSV",
    b"PAR1\x15": "a Parquet file. Convert it to CSV, for example with pandas' `to_csv`",
    b"{\\rtf": "an RTF file. Convert it to text, for example with `pandoc -t plain`",
    b"\x89PNG": "a PNG image. Convert it to text with OCR, for example with `tesseract`",
    b"\xff\xd8\xff": "a JPEG image. Convert it to text with OCR, for example with `tesseract`",
}


def decode_stream(stream: IO[bytes] | gzip.GzipFile, name: PathLike) -> Iterator[str]:
    """Decodes a binary stream as UTF-8.

    Args:
        stream: The stream.
        name: Its name in error messages.

    Yields:
        Chunks of text, without a byte-order mark. Line endings are not translated, so character
        offsets stay valid.

    Raises:
        InputError: If the stream is not UTF-8 text.
    """
    line_number = 1
    first_block = stream.read(_CHUNK_BYTES)
    for signature, kind in _BINARY_KINDS.items():
        if first_block.startswith(signature):
            raise InputError(f"{name}: this is {kind}.")
    blocks = itertools.chain([first_block], iter(lambda: stream.read(_CHUNK_BYTES), b""))
    try:
        for chunk in codecs.iterdecode(blocks, "utf-8-sig"):
            if "\0" in chunk:
                raise InputError(f"{name}: this is binary or UTF-16, not UTF-8. Save it as UTF-8.")
            line_number += chunk.count("\n")
            yield chunk
    except UnicodeDecodeError as error:
        line_number += error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{name}:{line_number}: this is not UTF-8 text. Save it as UTF-8."
        ) from None


def stream_text(path: PathLike) -> Iterator[str]:
    """Yields the text of the plain or .gz file at `path` in chunks.

    Raises:
        InputError: If the file cannot be read, or is not UTF-8 text.
    """
    try:
        with gzip.open(path) if _is_gzip(path) else Path(path).open("rb") as stream:
            yield from decode_stream(stream, path)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}.") from None


def read_text(path: PathLike) -> str:
    """Returns all the text that `stream_text` yields for `path`."""
    return "".join(stream_text(path))


def iter_numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields the line number, from 1, and the stripped content of each non-blank line of `text`."""
    lines = enumerate(map(str.strip, io.StringIO(text, newline=None)), start=1)
    return ((line_number, line) for line_number, line in lines if line)


def read_lines(path: PathLike) -> list[str]:
    """Returns the non-blank lines of the file at `path`, stripped."""
    return [line for _, line in iter_numbered_lines(read_text(path))]


@contextlib.contextmanager
def write_file_atomically(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path, which is renamed to `path` only if the block succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f"{TEMPORARY_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_temporary_files(path: PathLike) -> None:
    """Removes what `write_file_atomically(path)` left in a process that was killed."""
    for other in Path(path).parent.glob(f"{TEMPORARY_PREFIX}[0-9]*"):
        if other.name.removeprefix(TEMPORARY_PREFIX).partition("-")[2] == Path(path).name:
            other.unlink(missing_ok=True)


def require_local(path: PathLike) -> None:
    """Raises an InputError if `path` is a URL, which `Path` would take for a relative path."""
    if re.match(r"[a-z][a-z0-9+.-]+:/", str(path), re.IGNORECASE):  # Path turns "://" into ":/".
        raise InputError(
            f"{path} is a URL, but it must be on a file system. Mount the bucket, for example with "
            "gcsfuse, and give a path under the mount point."
        )


def require_writable(path: PathLike) -> None:
    """Raises an InputError unless a file can be created at `path`. It creates nothing."""
    require_local(path)
    ancestor = next(parent for parent in Path(path).absolute().parents if parent.exists())
    if not ancestor.is_dir() or not os.access(ancestor, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {path}: {ancestor} is not a writable directory.")


def require_new_directory(path: PathLike) -> None:
    """Raises an InputError unless `path` is absent or an empty directory."""
    require_local(path)
    if Path(path).is_file() or any(Path(path).glob("*")):
        raise InputError(f"{path} exists and is not an empty directory. Choose a new name.")


@contextlib.contextmanager
def create_directory_atomically(path: PathLike) -> Iterator[Path]:
    """Yields a temporary directory, which is renamed to `path` only if the block succeeds.

    Raises:
        InputError: If `path` exists and is not an empty directory.
    """
    path = Path(path).resolve()
    require_new_directory(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{TEMPORARY_PREFIX}directory-"
    with tempfile.TemporaryDirectory(prefix=prefix, dir=path.parent) as parent:
        temporary_directory = Path(parent, path.name)
        temporary_directory.mkdir()
        yield temporary_directory
        temporary_directory.replace(path)


def write_text(path: PathLike, chunks: Iterable[str]) -> None:
    """Streams `chunks` into the plain or .gz file at `path`, atomically."""
    open_file = gzip.open if _is_gzip(path) else open
    with (
        write_file_atomically(path) as temporary_path,
        open_file(temporary_path, "wt", encoding="utf-8", newline="") as file,
    ):
        file.writelines(chunks)


def get_suffix(path: PathLike) -> str:
    """Returns the lower-case suffix of `path`, ignoring a final .gz."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def list_visible_files(directory: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """Lists files recursively, without the hidden ones that editors and archivers create.

    Args:
        directory: The directory to search.
        suffixes: The accepted values of `get_suffix`, or None for all files.

    Returns:
        The sorted paths.
    """
    return sorted(
        path
        for path in directory.rglob("*")
        if (suffixes is None or get_suffix(path) in suffixes)
        and not _is_hidden(path.relative_to(directory))
        and path.is_file()
    )


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in path.parts)


def _is_gzip(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".gz"
