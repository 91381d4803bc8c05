"""`onepass` in PyTorch and transformers: padded windows, and one dense grid for each group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from experiments.speed.pytorch_timing import DEVICE, BatchLayout
from ovo_jax.models.interface import Stage
from ovo_jax.models.onepass.features import OnePassWindow

# Two abstracts are the tokens of one of our steps. Larger batches extract no faster on a CPU.
TRAINING_LAYOUT, EXTRACTION_LAYOUT = BatchLayout(2), BatchLayout(8 if DEVICE == "cpu" else 64)
_HEAD_COUNT, _WIDTH_COUNT, _GEOMETRY_SIZE, _REGION_COUNT = 4, 16, 39, 5


class Batch(NamedTuple):
    """Padded windows.

    Attributes:
        input_ids: The token ids, of shape `[windows, tokens]`.
        attention_mask: False for padding, of the same shape.
        word_tokens: Each word's first and last token, or zeros: `[windows, words, 2]`.
        groups: Each group's window, first word and end word: `[groups, 3]`.
        slot_count: The largest budget of a group.
    """

    input_ids: Tensor
    attention_mask: Tensor
    word_tokens: Tensor
    groups: Tensor
    slot_count: int


def collate_windows(windows: Sequence[OnePassWindow], _: BatchLayout) -> Batch:
    """Pads our training windows, which have the same groups and budgets as in extraction."""
    word_tokens, groups, slot_count = [], [], 0
    for index, window in enumerate(windows):
        features = window.token_features
        words = np.flatnonzero(features.word_sentence_ids)
        word_tokens.append(features.word_token_offsets[words] + words[:, None])
        starts = np.unique(words + features.word_group_offsets[words]).tolist()
        groups += [(index, *span) for span in zip(starts, [*starts[1:], len(words)], strict=True)]
        slot_count = max(slot_count, np.bincount(window.token_indices[:, 0]).max())

    def pad_arrays(arrays: Sequence[np.ndarray]) -> Tensor:
        return nn.utils.rnn.pad_sequence([torch.tensor(a) for a in arrays], True).to(DEVICE)

    return Batch(
        pad_arrays([window.input_ids for window in windows]),
        pad_arrays([np.ones(window.token_count, bool) for window in windows]),
        pad_arrays(word_tokens),
        torch.tensor(groups, device=DEVICE),
        int(slot_count),
    )


def _compute_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None
) -> Tensor:
    heads = (x.unflatten(-1, (_HEAD_COUNT, -1)).transpose(1, 2) for x in (queries, keys, values))
    return functional.scaled_dot_product_attention(*heads, bias).transpose(1, 2).flatten(2)


class _RowAttention(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.projection = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, 3 * size))
        self.output = nn.Sequential(nn.Linear(size, size), nn.Dropout(0.1))

    def forward(self, grids: Tensor) -> Tensor:
        return self.output(
            _compute_attention(*self.projection(grids).flatten(0, 1).chunk(3, -1))
        ).view_as(grids)


class _GridLayer(nn.Module):
    def __init__(self, hidden_size: int, size: int) -> None:
        super().__init__()
        self.query = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, size))
        self.key_value = nn.Linear(hidden_size, 2 * size)
        self.region_bias = nn.Linear(_REGION_COUNT, _HEAD_COUNT, bias=False)
        self.output = nn.Sequential(nn.Linear(size, size), nn.Dropout(0.1))
        self.row_attention, self.column_attention = _RowAttention(size), _RowAttention(size)
        self.mlp = nn.Sequential(
            *(nn.LayerNorm(size), nn.Linear(size, 2 * size), nn.GELU()),
            *(nn.Linear(2 * size, size), nn.Dropout(0.1)),
        )

    def forward(self, grids: Tensor, words: Tensor, windows: Tensor, regions: Tensor) -> Tensor:
        keys, values = self.key_value(words)[windows].chunk(2, -1)
        bias = self.region_bias(regions.flatten(1, 2).to(grids.dtype)).permute(0, 3, 1, 2)
        attended = _compute_attention(self.query(grids.flatten(1, 2)), keys, values, bias)
        grids = grids + self.output(attended).view_as(grids)
        grids = grids + self.row_attention(grids)
        grids = grids + self.column_attention(grids.transpose(1, 2)).transpose(1, 2)
        return grids + self.mlp(grids)


class OnePass(nn.Module):
    """Has our matmuls, but no masks on the grid and no labels. It is only timed.

    Args:
        encoder: The encoder's Hub id or directory.
        stage: The stage whose sizes it copies.
    """

    def __init__(self, encoder: str, stage: Stage) -> None:
        super().__init__()
        self.encoder = transformers.AutoModel.from_pretrained(encoder, add_pooling_layer=False)
        self.encoder.get_input_embeddings().requires_grad_(stage.config.train_word_embeddings)
        config, schema = stage.model_config, stage.context.schema
        hidden_size, class_count = self.encoder.config.hidden_size, len(schema.entities) + 1
        span_size, size = config.joint.span_size, config.joint.pair_size
        self.max_width = config.task.max_width
        self.first_projection = nn.Linear(hidden_size, 3 * span_size)
        self.last_projection = nn.Linear(hidden_size, 2 * span_size)
        self.width_embeddings = nn.Embedding(_WIDTH_COUNT, span_size)
        self.span_classifier = nn.Sequential(nn.Dropout(0.1), nn.Linear(2 * span_size, class_count))
        self.slot_projection = nn.Linear(2 * hidden_size + class_count, 4 * size)
        self.context_projection = nn.Linear(hidden_size, size)
        self.geometry = nn.Embedding(_GEOMETRY_SIZE, size)
        self.pair_projection = nn.Linear(3 * size, size)
        self.layers = nn.ModuleList(
            _GridLayer(hidden_size, size) for _ in range(config.joint.grid_layers)
        )
        output_count = class_count + 2 * len(schema.relations)
        self.classifier = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, output_count))

    def forward(self, batch: Batch) -> Tensor:
        states = self.encoder(batch.input_ids, batch.attention_mask).last_hidden_state
        rows = torch.arange(len(states), device=DEVICE)[:, None]
        first_states, last_states = (states[rows, i] for i in batch.word_tokens.unbind(-1))
        span_logits = self._score_spans(first_states, last_states)

        windows, starts, ends = batch.groups.T[..., None]
        positions = torch.arange(first_states.shape[1], device=DEVICE)
        in_group = (starts <= positions) & (positions < ends)
        log_odds = span_logits[..., 1:].logsumexp(-1) - span_logits[..., 0]
        scores = log_odds[windows[:, 0]].masked_fill(~in_group[..., None], -torch.inf)
        indices = scores.flatten(1).topk(batch.slot_count).indices
        first, extra_words = indices // self.max_width, indices % self.max_width
        last = (first + extra_words).clamp(max=len(positions) - 1)
        types = span_logits[windows, first, extra_words].softmax(-1).to(states.dtype)
        slots = torch.cat([first_states[windows, first], last_states[windows, last], types], -1)

        before = torch.minimum(last[:, :, None], last[:, None])
        gaps = (torch.maximum(first[:, :, None], first[:, None]) - before - 1).clamp(min=0)
        sums = self.context_projection(first_states).cumsum(1)
        context = sums[windows[..., None], before + gaps] - sums[windows[..., None], before]
        context = (context / gaps.clamp(min=1)[..., None]).to(states.dtype)
        head_sum, head_factor, tail_sum, tail_factor = self.slot_projection(slots).chunk(4, -1)
        geometry = self.geometry(gaps.clamp(max=_GEOMETRY_SIZE - 1))
        additive = functional.gelu(head_sum[:, :, None] + tail_sum[:, None] + context + geometry)
        product = head_factor[:, :, None] * tail_factor[:, None]
        grids = self.pair_projection(torch.cat([additive, product, context], -1))

        in_span = (first[..., None] <= positions) & (positions <= last[..., None])
        is_between = (before[..., None] < positions) & (positions <= (before + gaps)[..., None])
        masks = in_span[:, :, None], in_span[:, None], is_between, *[in_group[:, None, None]] * 2
        regions = torch.stack(torch.broadcast_tensors(*masks), -1)
        for layer in self.layers:
            grids = layer(grids, first_states, windows[:, 0], regions)
        losses = (-x.log_softmax(-1)[..., 0].mean() for x in (span_logits, self.classifier(grids)))
        return torch.add(*losses)

    def _score_spans(self, first_states: Tensor, last_states: Tensor) -> Tensor:
        """Returns logits of shape `[windows, words, max_width, classes]`."""
        first_sum, first_factor, inside = self.first_projection(first_states).chunk(3, -1)
        last_terms = torch.cat(
            [self.last_projection(last_states), inside.cumsum(1).to(inside.dtype)], -1
        )
        following = functional.pad(last_terms, (0, 0, 0, self.max_width - 1))
        last_sum, last_factor, sums = following.unfold(1, self.max_width, 1).mT.chunk(3, -1)
        widths = torch.arange(self.max_width, device=DEVICE)
        mean = (sums - sums[:, :, :1] + inside[:, :, None]) / (widths + 1)[:, None]
        width_terms = self.width_embeddings(widths.clamp(max=_WIDTH_COUNT - 1))
        additive = functional.gelu(first_sum[:, :, None] + last_sum + mean + width_terms)
        features = torch.cat([additive, first_factor[:, :, None] * last_factor], -1)
        return self.span_classifier(features.to(first_states.dtype))
