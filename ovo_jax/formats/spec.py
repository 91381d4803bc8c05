"""The interface that each format adapter implements."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ovo_jax import files
from ovo_jax.documents import Document
from ovo_jax.formats.capabilities import FormatCapabilities
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.json_records import ErrorHandler, Fields, raise_error
from ovo_jax.formats.schema_file import AnnotationSchema

JSON_SUFFIXES = (".jsonl", ".json")


class ReadOptions(Struct, frozen=True, kw_only=True):
    """The options that every reader receives. Each uses those that apply to its format.

    Attributes:
        format: The format's name, or None to detect it. It is always set when a reader runs.
        offset_unit: A key of `offsets.OFFSET_UNITS`, or None to detect what an annotation tool's
            offsets count.
        predicted: Whether to read the predictions of a file that also has gold labels.
        gold: The gold documents, for a predictions file that refers to them.
        keep_unannotated: Whether to keep the items of a partly annotated export that nobody has
            annotated.
        merge_records: Whether the records of one sentence, in a format with one entity pair per
            record, become one document.
        on_error: Receives each invalid record's error. If it returns, the record is skipped.
        is_format_detected: Whether `format` was detected. A record with annotations that its
            reader ignores is then an error.
    """

    format: str | None = None
    offset_unit: str | None = None
    predicted: bool = False
    gold: Sequence[Document] | None = None
    keep_unannotated: bool = False
    merge_records: bool = True
    on_error: ErrorHandler = raise_error
    is_format_detected: bool = False


DEFAULT_READ_OPTIONS = ReadOptions()

DocumentReader = Callable[[InputFile, ReadOptions], Iterator[Document]]
RecordParser = Callable[[Fields, ReadOptions], Document]


class JsonDialect(Struct, frozen=True):
    """One of the formats whose records are JSON objects with a `text` field.

    A record without entities looks the same in all of them, so the first record does not identify
    the format. Unless `ReadOptions.format` is set, each record gets the first dialect that matches.

    Attributes:
        matches_record: Whether a record is in this dialect.
        parse_record: Converts it to a Document.
        create_parser: If set, returns a `parse_record` that also uses the rest of the input.
    """

    matches_record: Callable[[Fields], bool]
    parse_record: RecordParser
    create_parser: Callable[[InputFile], RecordParser] | None = None


class DirectoryLayout(Struct, frozen=True, kw_only=True):
    """How a format stores its documents as a directory of files.

    Attributes:
        annotation_suffix: The suffix of the files that identify the format.
        config_suffixes: The suffixes of its other files that are not texts.
        read_symmetric_labels: Returns the symmetric relations of a directory or a file.
        write_documents: Writes documents into an empty directory. None if it is read-only.
    """

    annotation_suffix: str
    config_suffixes: tuple[str, ...] = ()
    read_symmetric_labels: Callable[[Path], tuple[str, ...]] | None = None
    write_documents: Callable[[Path, Iterable[Document]], None] | None = None

    def list_annotation_files(self, directory: Path) -> list[Path]:
        """Returns the annotation files in `directory`, at any depth."""
        return files.list_visible_files(directory, [self.annotation_suffix])


class FormatSpec(Struct, frozen=True, kw_only=True):
    """A file format.

    Attributes:
        name: Its name in flags, arguments and messages.
        suffixes: The usual suffixes of its files, by which a corpus directory is searched.
        key_field: A field that its first JSON record must have, if any.
        matches_format: Any other condition that its files meet. It may inspect an input's `path`,
            `prefix` and `first_fields`, but must not consume it.
        read_documents: Yields an input's documents, validated.
        dialect: Set if it is detected for each record.
        directory_layout: Set if its documents are stored as a directory.
        read_symmetric_labels: Returns the symmetric relations of a file, if the format has any.
        capabilities: What its writer can represent. None means everything.
        serialize_documents: Yields the text of a file in chunks. None if it writes no single file.
        serialize_with_predictions: The same for (gold, predicted) pairs, if one file holds both.
        write_schema: Writes its tool's configuration for the labels of a written file or directory.
    """

    name: str
    suffixes: tuple[str, ...] = JSON_SUFFIXES
    key_field: str | None = None
    matches_format: Callable[[InputFile], bool] | None = None
    read_documents: DocumentReader
    dialect: JsonDialect | None = None
    directory_layout: DirectoryLayout | None = None
    read_symmetric_labels: Callable[[Path], tuple[str, ...]] | None = None
    capabilities: FormatCapabilities | None = None
    serialize_documents: Callable[[Iterable[Document]], Iterator[str]] | None = None
    serialize_with_predictions: (
        Callable[[Iterable[tuple[Document, Document]]], Iterator[str]] | None
    ) = None
    write_schema: Callable[[Path, AnnotationSchema], None] | None = None

    @property
    def is_json(self) -> bool:
        """Whether its files are JSON."""
        return ".json" in self.suffixes

    @property
    def is_writable(self) -> bool:
        """Whether it has a file writer or a directory writer."""
        layout = self.directory_layout
        return bool(self.serialize_documents or (layout and layout.write_documents))

    def matches_file(self, file: InputFile) -> bool:
        """Whether `file` has the `key_field` and satisfies `matches_format`."""
        if self.key_field is not None and not self._has_key_field(file.first_fields):
            return False
        return self.matches_format is None or self.matches_format(file)

    def _has_key_field(self, fields: Fields) -> bool:
        """Beside a `text`, a field such as `tokens` or `sentence` may be only metadata."""
        if self.key_field not in fields:
            return False
        if not (self.capabilities and self.capabilities.is_tokenized):
            return True
        match fields:
            case {"text": str(), "entities": [{"label": _}, *_]}:
                return False
            case {"text": str()}:
                is_labeled = any(map(fields.__contains__, ("entities", "ner", "vertexset")))
                return is_labeled and isinstance(fields[self.key_field or ""], list)
        return True
