"""The settings of `onepass`, including those that are read from the training data."""

import collections
import itertools
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec.structs import asdict, replace

from ovo_jax.documents import Document
from ovo_jax.documents.coreference import normalize_name
from ovo_jax.documents.segmentation import WordIndex
from ovo_jax.models.config import (
    ModelConfig,
    NonNegativeInt,
    PositiveInt,
    StageConfig,
)

_SPAN_WIDTH_QUANTILE = 0.999  # A few very wide mentions must not slow down every window.
# Below this fraction of the relations, those across sentences or on one pair are annotation noise.
_MIN_RELATION_FRACTION = 0.02
_MIN_NAME_PRECISION = 0.9  # Of equal names as a predictor of coreference.


class TaskConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What there is to learn. `fit_config` reads each field that is None from the training data.

    Attributes:
        max_width: The most words in a predicted mention.
        mentions_per_word: The mean density of mentions, which sets the pruning budget.
        scope: Whether pairs of mentions are formed within each sentence, or in the whole window.
        coreference: Whether an entity may have several mentions.
        merge_equal_names: Whether mentions with the same name and type always corefer.
        overlapping_mentions: Whether mentions may be nested or overlap.
        multi_label: Whether two entities may have several relations, in either direction.
    """

    max_width: PositiveInt | None = None
    mentions_per_word: Annotated[float, msgspec.Meta(ge=0)] | None = None
    scope: Literal["sentence", "document"] | None = None
    coreference: bool | None = None
    merge_equal_names: bool | None = None
    overlapping_mentions: bool | None = None
    multi_label: bool | None = None


class JointConfig(StageConfig, frozen=True, kw_only=True):
    """The one stage. `batch_size` counts tokens.

    Attributes:
        window_length: The most tokens in a window, or the encoder's limit if that is lower.
        span_size: The hidden size of the span scorer.
        pair_size: The hidden size of the grid.
        grid_layers: The number of attention layers over the grid of pairs.
        excerpt_ratio: Under document scope, the tokens of the excerpts in a training pass, relative
            to those of the documents.
    """

    window_length: Annotated[int, msgspec.Meta(ge=16)] = 512
    span_size: PositiveInt = 128
    pair_size: Annotated[int, msgspec.Meta(ge=4, multiple_of=4)] = 192
    grid_layers: NonNegativeInt = 1
    excerpt_ratio: Annotated[float, msgspec.Meta(ge=0, le=10)] = 0.25


class Config(ModelConfig, frozen=True, kw_only=True):
    task: TaskConfig = TaskConfig()
    joint: JointConfig


def fit_config(config: Config, documents: Iterable[Document]) -> Config:
    """Fills the fields of `config.task` that are None.

    Args:
        config: The preset, with the user's overrides.
        documents: The segmented training documents.

    Returns:
        A config whose `task` has no None.
    """
    overrides = {key: value for key, value in asdict(config.task).items() if value is not None}
    return replace(config, task=replace(_measure_task(documents), **overrides))


def _measure_task(documents: Iterable[Document]) -> TaskConfig:
    widths: list[int] = []
    counts = collections.Counter[str]()
    for document in documents:
        word_index, entities = WordIndex(document), document.entities or ()
        spans = [[word_index.get_word_range(*span) for span in entity.spans] for entity in entities]
        distinct_spans = sorted(set(itertools.chain.from_iterable(spans)))
        widths += (end - start for start, end in distinct_spans)
        counts["words"] += len(word_index.words)
        counts["overlaps"] += sum(a[1] > b[0] for a, b in itertools.pairwise(distinct_spans))
        counts["extra_mentions"] += sum(len(mentions) - 1 for mentions in spans)
        sentences = [{word_index.get_sentence_index(*span) for span in s} for s in spans]
        facts = {(r.head, r.tail, r.label) for r in document.relations or ()}
        counts["relations"] += len(facts)
        counts["across_sentences"] += sum(not sentences[h] & sentences[t] for h, t, _ in facts)
        counts["extra_labels"] += len(facts) - len({frozenset(fact[:2]) for fact in facts})
        names = [
            (normalize_name(document.text[start:end]), entity.label, index)
            for index, entity in enumerate(entities)
            for start, end in entity.spans
        ]
        counts["repeated_names"] += len(names) - len({name[:2] for name in names})
        counts["coreferent_names"] += len(names) - len(set(names))
    min_relations = _MIN_RELATION_FRACTION * counts["relations"]
    has_coreference = counts["extra_mentions"] > 0
    is_document_scope = has_coreference or counts["across_sentences"] > min_relations
    max_width = np.quantile(widths or [1], _SPAN_WIDTH_QUANTILE, method="higher")
    return TaskConfig(
        max_width=max(int(max_width), 1),
        mentions_per_word=round(len(widths) / max(counts["words"], 1), 3),
        scope="document" if is_document_scope else "sentence",
        coreference=has_coreference,
        merge_equal_names=(
            counts["coreferent_names"] > _MIN_NAME_PRECISION * counts["repeated_names"]
        ),
        overlapping_mentions=counts["overlaps"] > 0,
        multi_label=counts["extra_labels"] > min_relations,
    )
