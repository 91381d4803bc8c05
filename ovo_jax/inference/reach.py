"""Counts the gold labels that a loaded model cannot predict, whatever its classifiers say."""

import collections
from collections.abc import Sequence

from msgspec.structs import replace

from ovo_jax.documents import Document
from ovo_jax.documents.model_input import segment_model_input
from ovo_jax.inference.extractor import Extractor


def count_unreachable_labels(
    extractor: Extractor, gold: Sequence[Document]
) -> collections.Counter[str]:
    """Returns counts by reason: the model's constraints, and each stage's windows and pruning."""
    # A stage counts exactly what its windows exclude, which the constraints only estimate.
    constraints = replace(extractor.run.constraints, max_relation_distance=None)
    reasons = constraints.count_unsupported_labels(gold, extractor.schema)
    for stage, predict_fn, _ in extractor.stages:
        documents = [segment_model_input(document, stage.context.schema) for document in gold]
        reasons += stage.count_unreachable_labels(documents, predict_fn)
    return reasons
