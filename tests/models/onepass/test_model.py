"""The packed network against a dense implementation."""

import jax
import numpy as np
import pytest

from ovo_jax.encoders.transformer import EncoderInputs
from ovo_jax.inference.predictor import create_predictor
from ovo_jax.models.onepass import features, layout
from ovo_jax.models.onepass.decoding import WindowPrediction
from ovo_jax.nn.params import flatten_params
from ovo_jax.runtime.mesh import create_mesh
from tests import support
from tests.models.onepass.dense_reference import DenseReference

MAX_WIDTH, LAYER_COUNT = 3, 2


@jax.jit
def encode_alone(encoder, input_ids, segment_ids):
    no_markers = np.zeros((1, 0, 0), int)
    positions = np.arange(len(input_ids))[None]
    inputs = (
        input_ids[None],
        positions,
        segment_ids[None],
        no_markers,
        no_markers,
        no_markers.sum(2),
    )
    return encoder(EncoderInputs(*inputs)).token_states[0]


@pytest.mark.parametrize(("scope", "device_count"), [("sentence", 1), ("document", 4)])
def test_packed_windows_match_the_dense_reference_on_each_alone(tiny_encoder, scope, device_count):
    sizes = {"joint__span_size": 8, "joint__pair_size": 16, "joint__grid_layers": LAYER_COUNT}
    (stage,) = support.build_stages(
        tiny_encoder,
        "onepass",
        preset="small",
        task__scope=scope,
        task__max_width=MAX_WIDTH,
        **sizes,
    )
    encoder, rng = tiny_encoder.build_encoder(), np.random.default_rng(0)
    model = stage.build_model(encoder, None)
    params = {
        path: array if path.startswith("encoder.") else rng.normal(0, 0.3, array.shape).astype("f")
        for path, array in flatten_params(model).items()
    }
    params["span_scorer.classifier.bias"][0] = 8.5  # So that some slots stay empty.
    cases = []
    for text in tiny_encoder.tokenizer(support.segment_documents()):
        words = 0, len(text.words)
        ranges = text.sentences if scope == "sentence" else [words]
        groups = [layout.Group(span, [], min(span[1] - span[0], 6)) for span in ranges]
        cases.append(
            (text, groups, features.build_window(stage.context, text, words, groups, 46, True))
        )
    mesh = create_mesh(jax.local_devices()[:device_count])
    outputs = create_predictor(model, params, stage.batching, mesh)([case[2] for case in cases])

    filled_slots = []
    for (text, groups, window), output in zip(cases, outputs, strict=True):
        words = 0, len(text.words)
        actual = WindowPrediction.from_output(layout.WindowRange(words, words), window, output)
        filled_slots += map(bool, actual.spans)
        input_ids = np.pad(window.input_ids, (0, 48 - window.token_count))
        states = np.asarray(encode_alone(encoder, input_ids, np.sign(input_ids)), np.float64)
        word_ids = [ids.tolist() for ids in np.split(text.ids, text.offsets[1:-1])]
        reference = DenseReference(params, states, word_ids, text.sentences)
        for group in groups:
            spans = reference.select_spans(group.words, MAX_WIDTH, group.slot_count)
            in_group = [span for span in actual.spans if span and span[0] in range(*group.words)]
            assert in_group == spans
            if not spans:
                continue
            types, relations = reference.compute_margins(spans, LAYER_COUNT, [False, True])
            slots = [actual.spans.index(span) for span in spans]
            cells = np.isin(actual.cell_slots, slots).all(-1)
            np.testing.assert_allclose(actual.type_margins[slots], types, atol=1e-3)
            # Margins below -7 are not stored.
            margins = np.log(actual.relation_odds.toarray()[cells].clip(min=np.exp(-7)))
            np.testing.assert_allclose(margins, relations.reshape(-1, 2).clip(min=-7), atol=1e-3)
    assert 0.2 < np.mean(filled_slots) < 1
