"""Counts the gold labels that the division into windows, or pruning, puts out of reach."""

import bisect
import itertools
from collections.abc import Sequence

from ovo_jax.documents import Document, Span
from ovo_jax.encoders.tokenizer import TokenizedDocument
from ovo_jax.models.onepass.annotations import get_entity_spans
from ovo_jax.models.onepass.decoding import WindowPrediction
from ovo_jax.models.onepass.layout import WindowRange


def count_split_relations(
    document: Document, text: TokenizedDocument, windows: Sequence[WindowRange]
) -> int:
    """Returns the number of relations for which no window holds a mention of both entities."""
    starts, ends = ([window.words[side] for window in windows] for side in range(2))

    def get_window_indices(spans: list[Span]) -> set[int]:
        ranges = (
            range(bisect.bisect_left(ends, end), bisect.bisect_right(starts, start))
            for start, end in spans
        )
        return set(itertools.chain.from_iterable(ranges))

    indices = list(map(get_window_indices, get_entity_spans(document, text)))
    return sum(indices[r.head].isdisjoint(indices[r.tail]) for r in document.relations or ())


def list_mention_survival(
    document: Document,
    text: TokenizedDocument,
    predictions: Sequence[WindowPrediction],
    max_width: int,
) -> list[bool]:
    """Returns whether a slot holds each gold mention that is a candidate span."""
    kept_spans = {span for prediction in predictions for span in prediction.spans}
    return [
        span in kept_spans
        for span in set(itertools.chain.from_iterable(get_entity_spans(document, text)))
        if span[1] - span[0] <= max_width and text.get_sentence_index(*span) is not None
    ]
