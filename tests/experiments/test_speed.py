"""Checks that the PyTorch baselines and the FLOP count match our models. Nothing is timed."""

import dataclasses

import numpy as np
import pytest
import torch
import transformers
from flax import nnx
from msgspec.structs import replace
from torch.utils.flop_counter import FlopCounterMode

from experiments.speed import pytorch_documents, pytorch_onepass, pytorch_sentences
from experiments.speed.flops import count_forward_flops
from experiments.speed.pytorch_variants import DOCUMENT_MODELS
from ovo_jax.nn.params import flatten_params
from tests import support

PROJECTION_SIZE, BLOCK_SIZE = 32, 8


@pytest.fixture(scope="module")
def pytorch_encoder(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pytorch_encoder")
    transformers.BertModel(transformers.BertConfig(**support.ENCODER)).save_pretrained(directory)
    return str(directory)


def build_document_model(encoder, model_name):
    """Returns the first stage and its model."""
    sizes = {"width": PROJECTION_SIZE, "block": BLOCK_SIZE}
    sizes |= {"unet_width": 8} if model_name == "docunet" else {}
    stage = support.build_stages(encoder, model_name, support.DOCUMENT_SCHEMA, **sizes)[0]
    return stage, stage.build_model(encoder.build_encoder(stage.marker_init_token_ids), nnx.Rngs(0))


def count_head_kernel_values(params):
    return sum(
        np.prod(array.shape)
        for path, array in params.items()
        if array.ndim > 1 and not path.startswith("encoder.")
    )


def has_finite_gradients(module):
    return all(p.grad.isfinite().all() for p in module.parameters() if p.requires_grad)


@pytest.mark.parametrize(("model_name", "stage_name"), list(pytorch_sentences.TRAINING_LAYOUTS))
def test_sentence_baseline_trains_on_the_same_candidates(
    model_name, stage_name, tiny_encoder, pytorch_encoder
):
    schema = replace(support.SCHEMA, tags=("NN",) * (model_name == "spert_pl"))
    stages = support.build_stages(tiny_encoder, model_name, schema)
    (stage,) = (stage for stage in stages if stage.name == stage_name)
    documents = [replace(d, tags=("NN",) * len(d.words)) for d in support.segment_documents()]
    layout = pytorch_sentences.TRAINING_LAYOUTS[model_name, stage_name]
    layout = dataclasses.replace(layout, sequence_length=40)

    examples = pytorch_sentences.build_examples(stage, documents, layout)
    batch = pytorch_sentences.collate_examples(examples, layout)

    expected = map(pytorch_sentences.get_labels, stage.build_training_windows(documents))
    assert batch["labels"][batch["labels"] >= 0].tolist() == np.concatenate([*expected]).tolist()
    baseline = pytorch_sentences.SentenceModel(pytorch_encoder, model_name, stage)
    baseline(batch).backward()
    assert has_finite_gradients(baseline)


@pytest.mark.parametrize("model_name", ["docunet", "eider", "kd"])
def test_document_baseline_trains_as_many_head_weights(model_name, tiny_encoder, pytorch_encoder):
    stage, model = build_document_model(tiny_encoder, model_name)
    baseline = DOCUMENT_MODELS[model_name](pytorch_encoder, stage)
    baseline(pytorch_documents.build_examples(stage, support.DOCUMENTS)).backward()
    assert has_finite_gradients(baseline)
    expected = count_head_kernel_values(flatten_params(model))
    assert count_head_kernel_values(dict(baseline.named_parameters())) == expected


def test_onepass_baseline_trains_as_many_head_weights(tiny_encoder, pytorch_encoder):
    (stage,) = support.build_stages(tiny_encoder, "onepass", preset="small", task__max_width=3)
    baseline = pytorch_onepass.OnePass(pytorch_encoder, stage)
    windows = stage.build_training_windows(support.segment_documents())
    baseline(pytorch_onepass.collate_windows(windows, pytorch_onepass.TRAINING_LAYOUT)).backward()
    assert has_finite_gradients(baseline)
    expected = count_head_kernel_values(
        flatten_params(stage.build_model(tiny_encoder.build_encoder(), None))
    )
    assert count_head_kernel_values(dict(baseline.named_parameters())) == expected


def test_flop_count_equals_pytorchs(tiny_encoder):
    stage, model = build_document_model(tiny_encoder, "atlop")
    window = stage.build_training_windows(support.DOCUMENTS)[0]
    fields = support.ENCODER | {"num_hidden_layers": tiny_encoder.config.num_hidden_layers}
    config = transformers.BertConfig(**fields, attn_implementation="eager")
    encoder = transformers.BertModel(config, add_pooling_layer=False)
    with FlopCounterMode(display=False) as counter:
        encoder(torch.zeros((1, window.token_count), dtype=torch.long))
        for in_features, out_features in [
            (config.hidden_size, 2 * PROJECTION_SIZE),
            (PROJECTION_SIZE * BLOCK_SIZE, len(stage.labels) + 1),
        ]:
            torch.nn.Linear(in_features, out_features)(torch.zeros(len(window), in_features))
    assert count_forward_flops(model, [window]) == counter.get_total_flops()


def test_flop_count_includes_each_unet_convolution(tiny_encoder):
    stage, model = build_document_model(tiny_encoder, "docunet")
    window = stage.build_training_windows(support.DOCUMENTS)[0]
    window = window.select_candidates(np.zeros(9 * 9, int))
    with FlopCounterMode(display=False) as counter:
        for layer, side in zip(model.unet.layers, (9, 9, 4, 4, 2, 2, 4, 4, 9, 9), strict=True):
            patch_size, out_channels = layer.linear.kernel.shape
            convolution = torch.nn.Conv2d(patch_size // 9, out_channels, 3, padding=1)
            convolution(torch.zeros(convolution.in_channels, side, side))
    total_flops = count_forward_flops(model, [window])
    model.unet.layers = nnx.List()
    assert total_flops - count_forward_flops(model, [window]) == counter.get_total_flops()
