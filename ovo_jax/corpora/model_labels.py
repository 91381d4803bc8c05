"""Handles the documents of a corpus whose labels a model wrote and nobody reviewed."""

import logging
from collections.abc import Iterable, Sequence

import more_itertools

from ovo_jax.documents import Document
from ovo_jax.formats.review import get_provenance

logger = logging.getLogger(__name__)


def group_by_model(documents: Iterable[Document]) -> dict[str, list[Document]]:
    """Returns the model-labeled `documents`, by the name of their model."""
    pairs = ((get_provenance(document), document) for document in documents)
    items = ((provenance.model, document) for provenance, document in pairs if provenance)
    return dict(more_itertools.map_reduce(items, lambda item: item[0], lambda item: item[1]))


def resolve_model_labels(documents: Sequence[Document], split: str) -> list[Document]:
    """Omits each model-labeled copy of a reviewed text, and warns about the remaining ones.

    Args:
        documents: The documents of one split.
        split: Its name in messages.

    Returns:
        The other documents, in order.
    """
    reviewed_texts = {d.text for d in documents if d.entities is not None and not get_provenance(d)}
    remaining = [d for d in documents if not (get_provenance(d) and d.text in reviewed_texts)]
    if count := len(documents) - len(remaining):
        logger.info("%d model-labeled %s documents are replaced by their review.", count, split)
    for model, group in group_by_model(remaining).items():
        logger.warning(
            "%d of %d %s documents are model-labeled, by %s, and not reviewed.",
            *(len(group), len(remaining), split, model),
        )
    return remaining
