"""The one stage of `onepass`: its training windows, its inference and its calibration."""

import bisect
import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from flax import nnx
from more_itertools import constrained_batches

from ovo_jax import evaluation
from ovo_jax.batching.windows import Window
from ovo_jax.documents import Document, Span
from ovo_jax.documents.chunking import sample_documents
from ovo_jax.encoders.tokenizer import TokenizedDocument
from ovo_jax.encoders.transformer import Encoder
from ovo_jax.errors import InputError
from ovo_jax.models.interface import (
    Annotation,
    Calibrator,
    DecoderParams,
    LabelAxis,
    PredictFn,
    Stage,
    StageContext,
)
from ovo_jax.models.onepass import annotations, excerpts, features, layout, reach
from ovo_jax.models.onepass.config import Config, JointConfig
from ovo_jax.models.onepass.decoding import WindowPrediction
from ovo_jax.models.onepass.layout import Group, WindowRange
from ovo_jax.models.onepass.model import OnePassModel
from ovo_jax.models.outputs import NONE, HeadSpec

_MIN_FREE_SLOTS = 2  # Beside the gold mentions, so that training always sees false spans.
# In training under document scope, whose grids dominate a step and are quadratic in the slots.
_MAX_FREE_SLOTS = 6
_PRUNING_SAMPLE_CHARACTERS = 50_000  # Measuring pruning runs the model again.
_MAX_CELLS_PER_CALL = 2**17  # Bounds the outputs that are held before empty slots are dropped.
# Nearest to 0 first, so that a tie keeps the smaller correction.
_CALIBRATION_MARGINS = {
    "mention": (0, -0.5, 0.5, -1, 1),
    "overlap": (0, 2, 4),
    "coreference": (0, -1, 1),
    "relation": (0, -0.5, 0.5, -1, 1, -1.5, -2, -3),
}


class _WindowPlan(NamedTuple):
    text: TokenizedDocument
    window_range: WindowRange
    groups: list[Group]


class JointStage(Stage):
    """Documents that come with entities keep them, and get only relations."""

    name = "joint"
    config: JointConfig

    def __init__(self, model_config: Config, context: StageContext) -> None:
        super().__init__(model_config, context)
        self._task, schema = model_config.task, context.schema
        encoder_length = context.encoder_config.max_position_embeddings
        self._max_tokens = min(self.config.window_length, encoder_length) - 2
        self._max_width = self._task.max_width or 1
        self._has_pairs = bool(schema.relations or self._task.coreference)
        self.batching = layout.build_batching_policy(
            self._task, self._max_tokens + 2, self._has_pairs
        )
        self.calibrator = Calibrator(self._fit_margins, requires_dev=False)
        self.provides, self.metric_for_best_model = Annotation.MENTIONS, "ent"
        self.heads = self._build_head_specs()
        if schema.relations:
            self.provides |= Annotation.RELATIONS
            self.metric_for_best_model = "rel_strict"
        if self._task.coreference:
            self.provides |= Annotation.COREFERENCE

    def build_model(self, encoder: Encoder, rngs: nnx.Rngs | None) -> OnePassModel:
        """Returns new heads on `encoder`."""
        return OnePassModel(encoder, self.model_config, self.context, rngs)

    def list_label_axes(self) -> list[LabelAxis]:
        """Returns the axes that are indexed by entity types and by relation labels."""
        schema = self.context.schema
        return [
            LabelAxis("span_scorer.classifier", schema.entities),
            LabelAxis("pair_encoder.type_projection", schema.entities, axis=0),
            LabelAxis("type_classifier", schema.entities),
            LabelAxis("relation_classifier", [*itertools.product(range(2), schema.relations)]),
        ]

    def build_training_windows(self, documents: Sequence[Document]) -> list[Window]:
        """Returns windows whose first slots hold the gold mentions, and then the excerpts."""
        texts, schema, windows = self.context.tokenizer(documents), self.context.schema, []
        labels = [
            annotations.get_gold_labels(*item, schema)
            for item in zip(documents, texts, strict=True)
        ]
        for document, text, gold in zip(documents, texts, labels, strict=True):
            spans = sorted(gold.mentions)
            for plan in self._plan_windows(document, text, spans, self._count_training_slots):
                mentions = [span for group in plan.groups for span in group.fixed_spans]
                windows.append(self._build_labeled_window(plan, gold, mentions))
        if self._task.scope == "document":
            pass_token_count = self.config.excerpt_ratio * sum(w.token_count for w in windows)
            for index, group, mentions in excerpts.sample_pool(
                texts, labels, pass_token_count, self._max_tokens
            ):
                plan = _WindowPlan(texts[index], WindowRange(group.words, group.words), [group])
                window = self._build_labeled_window(plan, labels[index], mentions)
                windows.append(excerpts.ExcerptWindow(**vars(window)))
        return windows

    def sample_negatives(self, windows: list[Window], rng: np.random.Generator) -> list[Window]:
        """Returns the documents' windows, and a sample of the excerpts."""
        return excerpts.select_pass_windows(windows, rng)

    def predict_documents(
        self, documents: Sequence[Document], predict_fn: PredictFn, decoder_params: DecoderParams
    ) -> list[Document]:
        """Returns the documents with their entities and relations."""
        return self._decode(self._run_windows(documents, predict_fn), decoder_params)

    def count_unreachable_labels(
        self, gold: Sequence[Document], predict_fn: PredictFn
    ) -> collections.Counter[str]:
        """Counts split relations in all of `gold`, and pruned mentions in an even sample of it."""
        reasons = collections.Counter[str]()
        if self._task.scope == "document":
            for document, text in zip(gold, self.context.tokenizer(gold), strict=True):
                windows = layout.split_into_windows(text, self._max_tokens, overlap_sentences=True)
                count = reach.count_split_relations(document, text, windows)
                reasons["relations whose entities share no window"] += count
        sample = sample_documents(gold, _PRUNING_SAMPLE_CHARACTERS)
        outputs = self._run_windows([d.remove_annotations() for d in sample], predict_fn)
        is_kept = []
        for document, (_, text, predictions) in zip(sample, outputs, strict=True):
            is_kept += reach.list_mention_survival(document, text, predictions, self._max_width)
        reasons[f"pruned mentions, in a sample of {len(is_kept):,}"] = is_kept.count(False)
        return reasons

    def _build_head_specs(self) -> dict[str, HeadSpec]:
        """A head's weight is its typical row count per word, so that all rows count equally."""
        schema, words = (
            self.context.schema,
            layout.TYPICAL_GROUP_WORDS[self._task.scope or "sentence"],
        )
        slots = layout.compute_slot_budget(words, self._task.mentions_per_word or 0)
        heads = {
            "spans": HeadSpec(None, self._max_width),
            "entities": HeadSpec((NONE, *schema.entities), slots / words),
        }
        pairs_per_word = slots**2 / 2 / words
        if schema.relations:
            heads["relations"] = HeadSpec((*schema.relations, NONE), pairs_per_word)
        if self._task.coreference:
            heads["coreference"] = HeadSpec(None, pairs_per_word)
        return heads

    def _plan_windows(
        self,
        document: Document,
        text: TokenizedDocument,
        fixed_spans: list[Span],
        count_slots: Callable[[int, int], int],
    ) -> Iterator[_WindowPlan]:
        """`count_slots` takes a group's number of words and its number of fixed spans."""
        is_document_scope = self._task.scope == "document"
        for window_range in layout.split_into_windows(text, self._max_tokens, is_document_scope):
            words, groups = window_range.words, []
            for start, end in [words] if is_document_scope else layout.clip_sentences(text, words):
                first, stop = (bisect.bisect_left(fixed_spans, (word, 0)) for word in (start, end))
                spans = [span for span in fixed_spans[first:stop] if span[1] <= end]
                groups.append(Group((start, end), spans, count_slots(end - start, len(spans))))
            token_count = min(np.diff(text.offsets[list(words)]).item(), self._max_tokens) + 2
            if sum(group.slot_count for group in groups) > token_count:
                raise InputError(
                    f"Document {document.id!r} has more mentions than tokens in the words "
                    f"{words[0]} to {words[1]}. Remove some of the overlapping ones."
                )
            if any(group.slot_count for group in groups):
                yield _WindowPlan(text, window_range, groups)

    def _count_slots(self, word_count: int, gold_count: int) -> int:
        budget = layout.compute_slot_budget(word_count, self._task.mentions_per_word or 0)
        return max(min(max(budget, gold_count + _MIN_FREE_SLOTS), word_count), gold_count)

    def _count_training_slots(self, word_count: int, gold_count: int) -> int:
        count = self._count_slots(word_count, gold_count)
        return min(count, gold_count + _MAX_FREE_SLOTS) if self._task.scope == "document" else count

    def _build_window(self, plan: _WindowPlan) -> features.OnePassWindow:
        words = plan.window_range.words
        return features.build_window(
            self.context, plan.text, words, plan.groups, self._max_tokens, self._has_pairs
        )

    def _build_labeled_window(
        self, plan: _WindowPlan, gold: features.GoldLabels, mentions: Sequence[Span]
    ) -> features.OnePassWindow:
        window, label_count = self._build_window(plan), len(self.context.schema.relations)
        return features.add_labels(
            window, gold, plan.groups, mentions, self._max_width, label_count, self._has_pairs
        )

    def _run_windows(
        self, documents: Sequence[Document], predict_fn: PredictFn
    ) -> list[tuple[Document, TokenizedDocument, list[WindowPrediction]]]:
        texts, plans = self.context.tokenizer(documents), []
        for document, text in zip(documents, texts, strict=True):
            spans = {s for spans in annotations.get_entity_spans(document, text) for s in spans}
            count_slots = self._count_slots if document.entities is None else _count_given_slots
            plans.append(list(self._plan_windows(document, text, sorted(spans), count_slots)))
        batches = constrained_batches(
            itertools.chain.from_iterable(plans),
            _MAX_CELLS_PER_CALL,
            get_len=lambda plan: sum(group.slot_count**2 for group in plan.groups),
            strict=False,
        )
        predictions = (p for batch in batches for p in self._predict_plans(batch, predict_fn))
        return [
            (document, text, [next(predictions) for _ in document_plans])
            for document, text, document_plans in zip(documents, texts, plans, strict=True)
        ]

    def _predict_plans(
        self, plans: Sequence[_WindowPlan], predict_fn: PredictFn
    ) -> list[WindowPrediction]:
        """Runs a window a second time if a group has more plausible spans than slots."""
        windows = list(map(self._build_window, plans))
        outputs = predict_fn(windows)
        enlarged_windows = {
            index: self._build_window(plan._replace(groups=groups))
            for index, (plan, output) in enumerate(zip(plans, outputs, strict=True))
            if (groups := layout.enlarge_groups(plan.groups, output.per_token.plausible_counts))
            != plan.groups
        }
        if enlarged_windows:
            enlarged_outputs = predict_fn(list(enlarged_windows.values()))
            for (index, window), output in zip(
                enlarged_windows.items(), enlarged_outputs, strict=True
            ):
                windows[index], outputs[index] = window, output
        ranges = (plan.window_range for plan in plans)
        return list(map(WindowPrediction.from_output, ranges, windows, outputs))

    def _decode(
        self,
        outputs: Sequence[tuple[Document, TokenizedDocument, list[WindowPrediction]]],
        params: DecoderParams,
    ) -> list[Document]:
        schema = self.context.schema
        return [annotations.decode_document(*item, schema, self._task, params) for item in outputs]

    def _fit_margins(
        self, inputs: Sequence[Document], gold: Sequence[Document], predict_fn: PredictFn
    ) -> DecoderParams:
        """Maximizes the sum of the dev F1 scores, one margin at a time."""
        outputs = self._run_windows(inputs, predict_fn)
        symmetric_labels = self.context.schema.symmetric

        def compute_objective(params: DecoderParams) -> float:
            predicted = self._decode(outputs, params)
            scores = evaluation.score(gold, predicted, symmetric_labels=symmetric_labels)
            return sum(scores[name].f1 for name in ("ent", "rel", "rel_strict") if name in scores)

        is_used = {
            "mention": True,
            "overlap": self._task.overlapping_mentions,
            "coreference": self._task.coreference,
            "relation": self.context.schema.relations,
        }
        best: DecoderParams = {}
        for name, margins in _CALIBRATION_MARGINS.items():
            if is_used[name] and gold:
                best = max(({**best, name: margin} for margin in margins), key=compute_objective)
        return best


def _count_given_slots(word_count: int, given_count: int) -> int:
    return given_count
