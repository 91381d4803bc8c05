"""Decides which versions of a document count in a graph of several files."""

import hashlib
from collections.abc import Iterator

import msgspec

from ovo_jax.documents import Document, Entity, Relation
from ovo_jax.formats.spool import DocumentSpool


class DocumentVersions:
    """Documents without exact duplicates, and without predictions that a person has corrected.

    Attributes:
        duplicate_count: The number of added documents that equal an earlier one.
    """

    def __init__(self, spool: DocumentSpool) -> None:
        self.duplicate_count = 0
        self._spool = spool
        self._digests: set[bytes] = set()
        self._annotated_keys: set[bytes] = set()
        self._prediction_keys: list[bytes | None] = []  # None for a document that is no prediction.

    def __iter__(self) -> Iterator[Document]:
        for document, key in zip(self._spool, self._prediction_keys, strict=True):
            if key not in self._annotated_keys:
                yield document

    @property
    def superseded_count(self) -> int:
        """The number of predicted documents whose id and text also have a person's annotation."""
        return sum(key in self._annotated_keys for key in self._prediction_keys)

    def add_document(self, document: Document) -> None:
        """Stores `document` in the spool, unless it equals an earlier one."""
        if (digest := _compute_digest(document)) in self._digests:
            self.duplicate_count += 1
            return
        self._digests.add(digest)
        self._spool.append(document)
        key, is_predicted = _compute_digest((document.id, document.text)), _is_predicted(document)
        self._prediction_keys.append(key if is_predicted else None)
        if not is_predicted and document.relations is not None:
            self._annotated_keys.add(key)


def _is_predicted(document: Document) -> bool:
    labels: list[Entity | Relation] = [*(document.entities or ()), *(document.relations or ())]
    return document.provenance is not None or any(label.score is not None for label in labels)


def _compute_digest(value: object) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(value), digest_size=16).digest()
