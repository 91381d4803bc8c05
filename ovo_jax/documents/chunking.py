"""Splits a long text into chunks and merges their predictions, which bounds extraction's memory."""

import bisect
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from ovo_jax.documents.document import Document, Entity, Relation, Span
from ovo_jax.documents.layout import find_markup_blocks

# Where to split, in order of preference. The first two are sentence boundaries.
_BOUNDARY_PATTERNS = [
    re.compile(r"\n[^\S\n]*\n"),
    re.compile(r"[a-z]{4}[.?!](?:\[\d+\])*\s+(?=[A-Z])|[。\uff0e](?![\d」』”])"),
    re.compile(r"(?<![-\u00ad\r])\r?\n"),
    re.compile(r"\s"),
]


def sample_documents(documents: Sequence[Document], max_characters: int) -> list[Document]:
    """Returns evenly spaced `documents`, whose texts have at most about `max_characters` in all."""
    character_count = sum(len(document.text) for document in documents)
    return list(documents[:: math.ceil(character_count / max_characters) or 1])


def split_document(document: Document, max_characters: int) -> Iterator[Document]:
    """Splits raw text into consecutive chunks.

    Args:
        document: The document. It is split only if it has no fields but `id`, `text` and
            `metadata`.
        max_characters: The maximum length of a chunk. A code block, which is never split, can
            exceed it.

    Yields:
        At least one chunk, each with the document's id and metadata.
    """
    start, text = 0, document.text
    is_raw = document == Document(id=document.id, text=text, metadata=document.metadata)
    if is_raw and len(text) > max_characters:
        code_blocks = find_markup_blocks(text) if "```" in text or "~~~" in text else []
        while len(text) - start > max_characters:
            earliest, latest = start + max_characters // 2, start + max_characters
            matches = (pattern.search(text, earliest, latest) for pattern in _BOUNDARY_PATTERNS)
            end = next((match.end() for match in matches if match), latest)
            if block_count := bisect.bisect_left(code_blocks, (end,)):
                end = max(end, code_blocks[block_count - 1][1])
            yield replace(document, text=text[start:end])
            start = end
    yield replace(document, text=text[start:])


def merge_chunk_predictions(chunks: Iterable[Document]) -> Document:
    """Concatenates annotated chunks.

    Args:
        chunks: At least one chunk, in text order. A chunk with evidence must have `sentences`, as
            must those before it.

    Returns:
        One document, whose offsets and indices count from the start of the whole text. A field is
        None only if it is None in every chunk.
    """
    fields: dict[str, list[Any]] = {}
    texts, offset = [], 0
    for chunk in chunks:
        entity_count, sentence_count = (len(fields.get(n, ())) for n in ("entities", "sentences"))
        shifted_fields = {
            "entities": chunk.entities and [_shift_entity(e, offset) for e in chunk.entities],
            "relations": chunk.relations
            and [_shift_relation(r, entity_count, sentence_count) for r in chunk.relations],
            "words": chunk.words and _shift_spans(chunk.words, offset),
            "sentences": chunk.sentences and _shift_spans(chunk.sentences, offset),
            "tags": chunk.tags,
            "clusters": chunk.clusters and [_shift_spans(c, offset) for c in chunk.clusters],
            "masked": _shift_spans(chunk.masked, offset),
        }
        for name, items in shifted_fields.items():
            if items is not None:
                fields.setdefault(name, []).extend(items)
        texts.append(chunk.text)
        offset += len(chunk.text)
    merged_fields = {name: tuple(items) for name, items in fields.items()}
    return replace(chunk, text="".join(texts), **merged_fields)


def _shift_spans(spans: Iterable[Span], offset: int) -> tuple[Span, ...]:
    return tuple((start + offset, end + offset) for start, end in spans)


def _shift_entity(entity: Entity, offset: int) -> Entity:
    return replace(
        entity,
        start=entity.start + offset,
        end=entity.end + offset,
        mentions=tuple(
            replace(m, start=m.start + offset, end=m.end + offset) for m in entity.mentions
        ),
        fragments=_shift_spans(entity.fragments, offset),
    )


def _shift_relation(relation: Relation, entity_offset: int, sentence_offset: int) -> Relation:
    return replace(
        relation,
        head=relation.head + entity_offset,
        tail=relation.tail + entity_offset,
        evidence=tuple(index + sentence_offset for index in relation.evidence),
    )
