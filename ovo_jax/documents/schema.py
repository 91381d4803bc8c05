"""The label set of a model."""

from collections.abc import Iterable

from msgspec import Struct

from ovo_jax.documents.document import UNTYPED, Document


class Schema(Struct, frozen=True, forbid_unknown_fields=True):
    """The labels that a model predicts. It is stored in run.json.

    Attributes:
        entities: The entity labels.
        relations: The relation labels.
        symmetric: The relation labels that have no direction.
        tags: The part-of-speech tags that the model knows, if it reads any.
        splits_compounds: Whether its raw text is also split at hyphens and slashes.
        affixes: The prefixes (`un-`) and suffixes (`-ing`) that are split from the words of its
            raw text.
        reads_markup: Whether it reads citation marks and Markdown syntax as words.
        negated: The relation labels that are often negated in its training data.
    """

    entities: tuple[str, ...]
    relations: tuple[str, ...]
    symmetric: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    splits_compounds: bool = False
    affixes: tuple[str, ...] = ()
    reads_markup: bool = False
    negated: tuple[str, ...] = ()

    @classmethod
    def from_documents(cls, documents: Iterable[Document]) -> "Schema":
        """Returns the schema of the entity and relation labels in `documents`, sorted."""
        entity_labels: set[str] = set()
        relation_labels: set[str] = set()
        for document in documents:
            entity_labels.update(entity.label for entity in document.entities or ())
            relation_labels.update(relation.label for relation in document.relations or ())
        entity_labels.discard(UNTYPED)
        return cls(tuple(sorted(entity_labels)), tuple(sorted(relation_labels)))
