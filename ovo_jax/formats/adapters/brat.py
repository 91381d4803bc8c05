"""brat's standoff format: a directory of NAME.txt files, each with its NAME.ann."""

import collections
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ovo_jax import files
from ovo_jax.documents import Document, normalize_label
from ovo_jax.errors import InputError
from ovo_jax.formats import review
from ovo_jax.formats.capabilities import FormatCapabilities
from ovo_jax.formats.input_file import InputFile
from ovo_jax.formats.schema_file import AnnotationSchema
from ovo_jax.formats.spec import DirectoryLayout, FormatSpec, ReadOptions
from ovo_jax.formats.standoff import read_equivalence_labels, read_standoff_document

logger = logging.getLogger(__name__)

_CONFIG_NAME = "annotation.conf"
_SIDECAR_SUFFIX = ".meta"
_MAX_NAME_LENGTH = 60  # At 4 bytes a character, this stays under the 255 bytes of a file name.
_LINE_CONTENT = re.compile(r"[^\r\n]+")
_SYMMETRIC_RELATION = re.compile(r"!?([^\s#<]\S*)\s.*<REL-TYPE>:(?:\w+-)*symmetric")


class _Sidecar(msgspec.Struct, omit_defaults=True):
    """What brat's files cannot store about a document. brat ignores this NAME.meta file."""

    id: str | None = None
    metadata: dict[str, Any] = {}
    relations_annotated: bool = True
    preannotation: review.Preannotation | None = None


def _matches_format(file: InputFile) -> bool:
    if file.path is None:
        return False
    if file.path.is_dir():
        return bool(_LAYOUT.list_annotation_files(file.path))
    return file.path.suffix.lower() == _LAYOUT.annotation_suffix


def _read_documents(file: InputFile, options: ReadOptions) -> Iterator[Document]:
    """Reads a directory at any depth, or one .ann file."""
    if (path := file.path) is None or not _matches_format(file):
        raise InputError(f"{file.name}: the brat format needs a directory or a file of type .ann.")
    if path.is_dir():
        directory, annotation_paths = path, _LAYOUT.list_annotation_files(path)
        candidates = files.list_visible_files(path, [".txt"])
    else:
        directory, annotation_paths = path.parent, [path]
        candidates = [p for p in map(path.with_suffix, (".TXT", ".txt")) if p.is_file()]
    text_paths = {candidate.with_suffix(""): candidate for candidate in candidates}
    skipped_counts = collections.Counter[str]()
    for annotation_path in annotation_paths:
        stem = annotation_path.with_suffix("")
        try:
            if (text_path := text_paths.pop(stem, None)) is None:
                raise InputError(
                    f"{annotation_path} has no {stem.name}.txt beside it. Add the text, or remove "
                    "the annotation file."
                )
            document_id, text = stem.relative_to(directory).as_posix(), files.read_text(text_path)
            document = read_standoff_document(
                document_id, text, [annotation_path], options, skipped_counts
            )
            yield _apply_sidecar(document, annotation_path.with_suffix(_SIDECAR_SUFFIX))
        except InputError as error:
            options.on_error(error)
    if text_paths:
        logger.warning(
            "%s: %d texts have no .ann file, and are skipped, such as %s.",
            *(path, len(text_paths), min(text_paths.values()).relative_to(directory)),
        )
    if skipped_counts:
        counts = ", ".join(f"{count} {kind}" for kind, count in skipped_counts.items())
        logger.warning("%s: only entities, relations and events are read, not %s.", path, counts)


def _apply_sidecar(document: Document, path: Path) -> Document:
    if not path.is_file():
        return document
    try:
        sidecar = msgspec.json.decode(files.read_text(path), type=_Sidecar)
    except msgspec.DecodeError as error:
        logger.warning("%s is not read: %s.", path, error)  # Another program may use the suffix.
        return document
    relations = document.relations if document.relations or sidecar.relations_annotated else None
    document = replace(
        document, id=sidecar.id or document.id, metadata=sidecar.metadata, relations=relations
    )
    return review.restore_provenance(document, sidecar.preannotation)


def _read_symmetric_labels(path: Path) -> tuple[str, ...]:
    """As in brat, the nearest annotation.conf at or above an annotation file applies to it."""
    if path.is_dir():
        annotation_paths = _LAYOUT.list_annotation_files(path)
    else:
        annotation_paths = [path] if files.get_suffix(path) == _LAYOUT.annotation_suffix else []
    config_paths = {(path if path.is_dir() else path.parent) / _CONFIG_NAME}
    for directory in {annotation_path.parent for annotation_path in annotation_paths}:
        candidates = (parent / _CONFIG_NAME for parent in (directory.resolve() / "_").parents)
        config_paths.add(next(filter(Path.is_file, candidates), directory / _CONFIG_NAME))
    labels = {
        normalize_label(match[1])
        for config_path in filter(Path.is_file, config_paths)
        for line in files.read_lines(config_path)
        if (match := _SYMMETRIC_RELATION.match(line))
    }
    return tuple(sorted(labels.union(*map(read_equivalence_labels, annotation_paths))))


def _write_schema(directory: Path, schema: AnnotationSchema) -> None:
    def format_arguments(head: Sequence[str], tail: Sequence[str]) -> str:
        return f"Arg1:{'|'.join(head) or '<ENTITY>'}, Arg2:{'|'.join(tail) or '<ENTITY>'}"

    relation_lines = []
    for label, relation in schema.relations.items():
        orders = [(relation.head, relation.tail), (relation.tail, relation.head)]
        suffix = ", <REL-TYPE>:symmetric" * relation.symmetric
        for order in dict.fromkeys(orders[: 1 + relation.symmetric]):
            relation_lines.append(f"{label}\t{format_arguments(*order)}{suffix}")
    overlap_line = "<OVERLAP>\tArg1:<ENTITY>, Arg2:<ENTITY>, <OVL-TYPE>:<ANY>"
    lines = ["[entities]", *schema.entities, "[relations]", *relation_lines, overlap_line]
    lines += ["[events]", "[attributes]"]
    files.write_text(directory / _CONFIG_NAME, (f"{line}\n" for line in lines))


def _write_documents(directory: Path, documents: Iterable[Document]) -> None:
    """Each file's name is its document's id, sanitized and made unique."""
    used_names = set()
    for number, document in enumerate(documents, start=1):
        name = re.sub(r"[^\w-]+", "_", document.id.removesuffix(".txt"))
        name = name[-_MAX_NAME_LENGTH:].lstrip("_") or str(number)
        while name.casefold() in used_names:
            name += f"-{number}"
        used_names.add(name.casefold())
        # Reading strips one byte-order mark, so a text that starts with one needs a second.
        byte_order_mark = "\ufeff" * document.text.startswith("\ufeff")
        files.write_text(directory / f"{name}.txt", [byte_order_mark, document.text])
        if document.entities is not None:
            files.write_text(directory / f"{name}.ann", _iter_annotation_lines(document))
        sidecar = _Sidecar(
            id=None if document.id in ("", name) else document.id,
            metadata=document.metadata,
            relations_annotated=document.entities is None or document.relations is not None,
            preannotation=review.build_preannotation(document),
        )
        if sidecar != _Sidecar():
            content = msgspec.json.encode(sidecar).decode()
            files.write_text(directory / f"{name}{_SIDECAR_SUFFIX}", [content, "\n"])


def _iter_annotation_lines(document: Document) -> Iterator[str]:
    for number, entity in enumerate(document.entities or (), start=1):
        spans = [
            match.span()
            for start, end in entity.fragments or entity.spans
            for match in _LINE_CONTENT.finditer(document.text, start, end)
        ] or entity.spans
        offset_list = ";".join(f"{start} {end}" for start, end in spans)
        quote = " ".join(document.text[start:end].strip("\r\n") for start, end in spans)
        yield f"T{number}\t{entity.label} {offset_list}\t{quote}\n"
    for number, r in enumerate(document.relations or (), start=1):
        yield f"R{number}\t{r.label} Arg1:T{r.head + 1} Arg2:T{r.tail + 1}\t\n"


_LAYOUT = DirectoryLayout(
    annotation_suffix=".ann",
    config_suffixes=(".conf", _SIDECAR_SUFFIX),
    read_symmetric_labels=_read_symmetric_labels,
    write_documents=_write_documents,
)
FORMAT_SPEC = FormatSpec(
    name="brat",
    suffixes=(),
    matches_format=_matches_format,
    read_documents=_read_documents,
    directory_layout=_LAYOUT,
    write_schema=_write_schema,
    capabilities=FormatCapabilities(
        fields=("metadata", "provenance"),
        discontinuous_entities=True,
        unannotated_relations=False,
        label_pattern=r"\S+",
    ),
)
