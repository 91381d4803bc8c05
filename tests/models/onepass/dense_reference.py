"""`onepass` for one window in NumPy, with Python loops and a square grid for each group."""

import itertools

import numpy as np
import scipy.special

GAPS, SENTENCE_GAPS = [1, 2, 3, 4, 5, 7, 10, 15, 23, 35, 64, 128], [1, 2, 3, 5]


def gelu(values):
    return values * scipy.special.ndtr(values)


def compute_attention(query, keys, values, bias=0.0):
    """Four heads, for one `[size]` query and `[n, size]` keys. `bias` is `[n, 4]`."""
    query, keys, values = (x.reshape(*x.shape[:-1], 4, -1) for x in (query, keys, values))
    logits = (keys * query).sum(-1) / np.sqrt(query.shape[-1]) + bias
    return (scipy.special.softmax(logits, axis=0)[..., None] * values).sum(0).ravel()


class DenseReference:
    """`word_ids` has the token ids of each word, and `states` the encoder's output."""

    def __init__(self, params, states, word_ids, sentences):
        self.params = {path: np.asarray(array, np.float64) for path, array in params.items()}
        ends = np.cumsum([1, *map(len, word_ids)])
        self.first, self.last = states[ends[:-1]], states[ends[1:] - 1]
        self.word_ids, self.sentences = word_ids, sentences
        self.sentence_of = np.repeat(range(len(sentences)), np.diff(sentences).ravel())

    def apply_linear(self, path, values):
        return values @ self.params[f"{path}.kernel"] + self.params.get(f"{path}.bias", 0)

    def apply_norm(self, path, values):
        centered = values - values.mean(-1, keepdims=True)
        normalized = centered / np.sqrt(centered.var(-1, keepdims=True) + 1e-5)
        return normalized * self.params[f"{path}.scale"] + self.params[f"{path}.bias"]

    def score_span(self, start, end):
        first = self.apply_linear("span_scorer.first_projection", self.first[start:end])
        first_sum, first_factor, inside = np.split(first, 3, axis=-1)
        last = self.apply_linear("span_scorer.last_projection", self.last[end - 1])
        last_sum, last_factor = np.split(last, 2)
        width = self.params["span_scorer.width_embeddings"][end - start - 1]
        hidden = gelu(first_sum[0] + last_sum + inside.mean(0) + width)
        features = np.concatenate([hidden, first_factor[0] * last_factor])
        return self.apply_linear("span_scorer.classifier", features)

    def select_spans(self, words, max_width, count):
        def compute_log_odds(span):
            logits = self.score_span(*span)
            return scipy.special.logsumexp(logits[1:]) - logits[0]

        spans = [
            (start, end)
            for start, end in itertools.combinations(range(words[0], words[1] + 1), 2)
            if end - start <= max_width and self.sentence_of[start] == self.sentence_of[end - 1]
        ]
        best = sorted(spans, key=compute_log_odds, reverse=True)[:count]
        return [span for span in best if compute_log_odds(span) > -5]

    def project_span(self, span):
        boundaries = np.concatenate([self.first[span[0]], self.last[span[1] - 1]])
        types = scipy.special.softmax(self.score_span(*span))
        projected = self.apply_linear("pair_encoder.span_projection", boundaries)
        return np.split(projected + self.apply_linear("pair_encoder.type_projection", types), 4)

    def encode_pair(self, head, tail):
        between = self.first[min(head[1], tail[1]) : max(head[0], tail[0])]
        context = self.apply_linear("pair_encoder.context_projection", between)
        context = context.sum(0) / max(len(between), 1)
        sentence_gap = self.sentence_of[tail[0]] - self.sentence_of[head[0]]
        head_words, tail_words = self.word_ids[slice(*head)], self.word_ids[slice(*tail)]
        flags = [
            *(tail[0] - head[1] + 1 >= gap for gap in GAPS),
            *(head[0] - tail[1] + 1 >= gap for gap in GAPS),
            *(sign * sentence_gap >= gap for sign in (1, -1) for gap in SENTENCE_GAPS),
            set(range(*tail)) <= set(range(*head)),
            set(range(*head)) <= set(range(*tail)),
            *np.equal(head, tail),
            sorted(itertools.chain(*head_words)) == sorted(itertools.chain(*tail_words)),
            *(head_words[index] == tail_words[index] for index in (0, -1)),
        ]
        geometry = self.apply_linear("pair_encoder.geometry_projection", np.array(flags, float))
        head_sum, head_factor = self.project_span(head)[:2]
        tail_sum, tail_factor = self.project_span(tail)[2:]
        parts = gelu(head_sum + tail_sum + context + geometry), head_factor * tail_factor, context
        return self.apply_linear("pair_encoder.output", np.concatenate(parts))

    def attend_to_words(self, path, state, head, tail):
        words = np.arange(len(self.first))
        regions = [
            *(np.isin(words, range(*span)) for span in (head, tail)),
            np.isin(words, range(min(head[1], tail[1]), max(head[0], tail[0]))),
            *(self.sentence_of == self.sentence_of[span[0]] for span in (head, tail)),
        ]
        bias = np.transpose(regions) @ self.params[f"{path}.region_bias"]
        query = self.apply_linear(f"{path}.query", self.apply_norm(f"{path}.norm", state))
        keys, values = np.split(self.apply_linear(f"{path}.key_value", self.first), 2, axis=-1)
        return self.apply_linear(f"{path}.output", compute_attention(query, keys, values, bias))

    def attend_along_rows(self, path, grid):
        normalized = self.apply_norm(f"{path}.norm", grid)
        projected = np.split(self.apply_linear(f"{path}.query_key_value", normalized), 3, axis=-1)
        rows = [
            [compute_attention(q, k, v) for q in qs] for qs, k, v in zip(*projected, strict=True)
        ]
        return self.apply_linear(f"{path}.output", np.array(rows))

    def compute_margins(self, spans, layer_count, is_symmetric):
        """Returns the type margins of `spans`, and the relation margins of their pairs."""
        grid = np.array([[self.encode_pair(head, tail) for tail in spans] for head in spans])
        for layer in (f"grid_layers.{index}" for index in range(layer_count)):
            for (i, head), (j, tail) in itertools.product(enumerate(spans), repeat=2):
                grid[i, j] += self.attend_to_words(
                    f"{layer}.word_attention", grid[i, j], head, tail
                )
            grid += self.attend_along_rows(f"{layer}.row_attention", grid)
            columns = self.attend_along_rows(f"{layer}.column_attention", grid.swapaxes(0, 1))
            grid += columns.swapaxes(0, 1)
            normalized = self.apply_norm(f"{layer}.mlp_norm", grid)
            hidden = gelu(self.apply_linear(f"{layer}.up_projection", normalized))
            grid += self.apply_linear(f"{layer}.down_projection", hidden)
        grid = self.apply_norm("final_norm", grid)
        logits = np.array([self.score_span(*span) for span in spans])
        types = (
            logits[:, 1:] - logits[:, :1] + self.apply_linear("type_classifier", grid.diagonal().T)
        )
        to_tail, to_head = np.split(self.apply_linear("relation_classifier", grid), 2, axis=-1)
        relations = (to_tail + to_head.swapaxes(0, 1)) / 2
        relations = np.where(is_symmetric, (relations + relations.swapaxes(0, 1)) / 2, relations)
        return types, relations
