import json
import logging

import msgspec
import numpy as np
import pytest
import safetensors.numpy

from ovo_jax import InputError
from ovo_jax.encoders.config import EncoderConfig, Rotary
from ovo_jax.encoders.pretrained import RANDOM_INIT_ID, load_encoder
from ovo_jax.encoders.tokenizer import SpecialTokenIds
from ovo_jax.nn.params import flatten_params
from tests import support


@pytest.fixture(scope="module")
def two_layer_encoder(tmp_path_factory):
    return load_encoder(str(support.write_encoder(tmp_path_factory.mktemp("encoder"))))


def test_flax_weights_load_by_name_and_unused_ones_are_logged(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "ovo_jax"):
        params = load_encoder(str(support.write_encoder(tmp_path))).params
    hf_params = support.make_flax_params()
    for path, hf_name in {
        "layers.1.query.kernel": "encoder.layer.1.attention.self.query.kernel",
        "layers.0.attention_output.kernel": "encoder.layer.0.attention.output.dense.kernel",
        "layers.0.contract.kernel": "encoder.layer.0.output.dense.kernel",
        "layers.1.output_norm.scale": "encoder.layer.1.output.LayerNorm.scale",
        "type_embeddings": "embeddings.token_type_embeddings.embedding",
    }.items():
        np.testing.assert_array_equal(params[path], hf_params[hf_name])
    assert "pooler.dense.bias, pooler.dense.kernel" in caplog.text


def test_marker_embeddings_are_copied_or_random(tiny_encoder):
    params = flatten_params(tiny_encoder.build_encoder([7, RANDOM_INIT_ID]))
    copied, random = params["marker_embeddings"]
    np.testing.assert_array_equal(copied, params["word_embeddings"][7])
    assert random.std() == pytest.approx(0.02, rel=0.4)


def test_a_missing_weight_is_named(tmp_path):
    hf_params = support.make_flax_params()
    del hf_params["encoder.layer.1.intermediate.dense.bias"]
    with pytest.raises(InputError, match=r"lacks weights: layers\.1\.expand\.bias\."):
        load_encoder(str(support.write_encoder(tmp_path, hf_params)))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "deberta-v2"}, "is a 'deberta-v2' model"),
        ({"position_embedding_type": "relative_key"}, "relative_key"),
        ({"model_type": "modernbert", "embedding_dropout": 0.3}, "embedding_dropout"),
        (
            {"model_type": "modernbert", "rope_scaling": {"rope_type": "linear", "factor": 2.0}},
            "rope_type': 'linear'",
        ),
        ({"hidden_act": "swish"}, "swish"),
        ({"intermediate_size": 40}, r"shape of layers\.0\.contract\.kernel"),
    ],
)
def test_an_unsupported_or_inconsistent_config_is_rejected(config, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_encoder(str(support.write_encoder(tmp_path, **config)))


@pytest.mark.parametrize(
    ("filename", "message"),
    [
        ("config.json", "no config.json"),
        ("flax_model.msgpack", "save_pretrained"),
        ("vocab.txt", "tokenizer"),
    ],
)
def test_an_incomplete_directory_is_rejected(filename, message, tmp_path):
    (support.write_encoder(tmp_path) / filename).unlink()
    with pytest.raises(InputError, match=message):
        load_encoder(str(tmp_path))


def test_a_cased_vocabulary_is_not_lowercased(tmp_path):
    vocabulary = [*support.VOCABULARY[:-2], "Trees", "Nets"]
    tokenizer = load_encoder(str(support.write_encoder(tmp_path, vocabulary=vocabulary))).tokenizer
    words = ["Trees", "trees"]
    assert tokenizer.encode_words(words) == [[vocabulary.index(word)] for word in words]


@pytest.mark.parametrize(
    "config",
    [EncoderConfig(9, 8, 1, 1, 8, 8), Rotary(1e4, 1e3, 3, 4), SpecialTokenIds(0, 1, 2, 3)],
    ids=lambda config: type(config).__name__,
)
def test_stored_settings_reject_unknown_keys(config):
    with pytest.raises(msgspec.ValidationError, match="unknown field `renamed`"):
        msgspec.convert(msgspec.to_builtins(config) | {"renamed": 1}, type(config))


def test_config_without_a_model_type_is_bert(tmp_path, two_layer_encoder):
    config = {key: value for key, value in support.ENCODER.items() if key != "model_type"}
    (support.write_encoder(tmp_path) / "config.json").write_text(json.dumps(config))
    assert load_encoder(str(tmp_path)).config == two_layer_encoder.config


def test_sharded_weights_are_merged(tmp_path, two_layer_encoder):
    (support.write_encoder(tmp_path) / "flax_model.msgpack").unlink()
    weight_map = {}
    for index, (name, array) in enumerate(support.make_flax_params().items()):
        weight_map[name] = f"model-{index}.safetensors"
        safetensors.numpy.save_file({name: array}, tmp_path / weight_map[name])
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    np.testing.assert_equal(load_encoder(str(tmp_path)).params, two_layer_encoder.params)


@pytest.mark.parametrize("word_tokenizer_type", ["basic", "mecab"])
def test_python_tokenizer_is_refused(word_tokenizer_type, tmp_path):
    settings = {
        "tokenizer_class": "BertJapaneseTokenizer",
        "word_tokenizer_type": word_tokenizer_type,
    }
    (support.write_encoder(tmp_path) / "tokenizer_config.json").write_text(json.dumps(settings))
    with pytest.raises(InputError, match="runs in Python"):
        load_encoder(str(tmp_path))
