"""Fits a stream of documents to an output format, and records what that loses."""

import collections
import logging
import re
from collections.abc import Iterable, Iterator

from ovo_jax.documents import Document, Schema, match_label_case
from ovo_jax.errors import InputError
from ovo_jax.formats.capabilities import drop_unsupported_annotations, find_unsupported_fields
from ovo_jax.formats.schema_file import AnnotationSchema
from ovo_jax.formats.spec import FormatSpec

logger = logging.getLogger(__name__)

# A submission's rows refer to the documents of a DocRED file by title.
_FORMATS_WITH_UNIQUE_IDS = ("docred", "submission")


class Conversion:
    """One pass over the documents to write.

    Attributes:
        document_count: The number of documents converted so far.
    """

    def __init__(self, spec: FormatSpec, *, drop: bool) -> None:
        """Initializes the conversion.

        Args:
            spec: The output format.
            drop: Whether the entities and relations that it cannot represent may be omitted.
        """
        self.document_count = 0
        self._spec, self._drop = spec, drop
        self._dropped_counts = collections.Counter[str]()
        self._omitted_fields: set[str] = set()
        self._entity_labels: set[str] = set()
        self._relation_labels: set[str] = set()
        self._entity_only_count = 0
        self._id_hashes: set[int] = set()
        self._repeated_id_count = 0

    def require_supported_labels(self, schema: AnnotationSchema) -> None:
        """Raises an InputError if the format cannot declare a label of `schema`."""
        capabilities = self._spec.capabilities
        for label in (*schema.entities, *schema.relations):
            if capabilities and not re.fullmatch(capabilities.label_pattern, label):
                raise InputError(
                    f"The {self._spec.name} format needs labels of one word. Rename {label!r}."
                )

    def convert_documents(self, documents: Iterable[Document]) -> Iterator[Document]:
        """Removes from each document what the format cannot represent.

        Args:
            documents: The input documents.

        Yields:
            Documents that the format's writer accepts.

        Raises:
            InputError: If an id is repeated and the format needs unique ones. After the last
                document, if there is none, or labels were removed without `drop`.
        """
        capabilities = self._spec.capabilities
        for document in documents:
            self._record_id(document.id)
            self._omitted_fields |= find_unsupported_fields(document, capabilities)
            self._entity_only_count += document.entities is not None and document.relations is None
            output = drop_unsupported_annotations(document, capabilities, self._dropped_counts)
            schema = Schema.from_documents([output])
            self._entity_labels.update(schema.entities)
            self._relation_labels.update(schema.relations)
            self.document_count += 1
            yield output
        if not self.document_count:
            raise InputError("There is no valid document to convert.")
        if self._dropped_counts and not self._drop:
            raise InputError(
                f"The {self._spec.name} format cannot represent {', '.join(self._list_dropped())}. "
                "Pass --drop to omit them, or --to=native, which represents everything."
            )

    def build_schema(self, symmetric_labels: Iterable[str]) -> Schema:
        """Returns the labels of the output, with those of `symmetric_labels` that it has."""
        relations = self._relation_labels
        symmetric = relations.intersection(match_label_case(s, relations) for s in symmetric_labels)
        entities = tuple(sorted(self._entity_labels))
        return Schema(entities, tuple(sorted(relations)), tuple(sorted(symmetric)))

    def warn_about_losses(self) -> None:
        """Logs what the output lacks, or represents ambiguously."""
        name, capabilities = self._spec.name, self._spec.capabilities
        if omitted := ", ".join([*self._list_dropped(), *sorted(self._omitted_fields)]):
            logger.warning("Omitted, since the %s format cannot represent them: %s.", name, omitted)
        if self._entity_only_count and capabilities and not capabilities.unannotated_relations:
            logger.warning(
                "The relations of %d documents are not annotated, which %s shows as no relations. "
                "ovo reads each as not annotated until it has a relation.",
                *(self._entity_only_count, name),
            )
        if self._repeated_id_count:
            logger.warning("%d documents repeat the id of another.", self._repeated_id_count)

    def _record_id(self, document_id: str) -> None:
        if hash(document_id) in self._id_hashes:
            if self._spec.name in _FORMATS_WITH_UNIQUE_IDS:
                raise InputError(
                    f"Several documents have the id {document_id!r}, but the {self._spec.name} "
                    "format identifies a document by its id. Make the ids unique."
                )
            self._repeated_id_count += 1
        self._id_hashes.add(hash(document_id))

    def _list_dropped(self) -> list[str]:
        return [f"{count:,} {reason}" for reason, count in self._dropped_counts.items()]
