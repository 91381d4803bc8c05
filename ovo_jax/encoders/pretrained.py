"""Loads pretrained encoders from the Hugging Face Hub or from a directory."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import flax.serialization
import flax.traverse_util
import msgspec
import numpy as np
import safetensors.numpy
import tokenizers

from ovo_jax import files
from ovo_jax.encoders.config import EncoderConfig
from ovo_jax.encoders.hf_conversion import convert_hf_config, convert_hf_params
from ovo_jax.encoders.hub import find_encoder_file, split_revision
from ovo_jax.encoders.tokenizer import SpecialTokenIds, Tokenizer
from ovo_jax.encoders.transformer import Encoder
from ovo_jax.errors import InputError
from ovo_jax.nn.params import ModuleDef, Params

logger = logging.getLogger(__name__)

# In `marker_init_token_ids`, it selects a random embedding instead of a copy of a token's.
RANDOM_INIT_ID = -1

_WEIGHT_FILENAMES = ("model.safetensors", "flax_model.msgpack")
_SHARD_INDEX_FILENAME = "model.safetensors.index.json"
_PYTHON_TOKENIZER_ADVICE = (
    "Choose an encoder that has a tokenizer.json, such as FacebookAI/xlm-roberta-base."
)


class _ShardIndex(msgspec.Struct):
    weight_map: dict[str, str]  # Each parameter's file name.


@dataclasses.dataclass(frozen=True)
class PretrainedEncoder:
    """A pretrained transformer, before markers are added to it.

    Attributes:
        config: Its architecture.
        tokenizer: Its tokenizer.
        params: Its float32 NumPy parameters, by their paths in `Encoder`.
    """

    config: EncoderConfig
    tokenizer: Tokenizer
    params: Params

    def build_encoder(
        self,
        marker_init_token_ids: Sequence[int] = (),
        dtype: str = "float32",
        remat: bool = False,
        seed: int = 0,
    ) -> Encoder:
        """Builds an `Encoder` with the pretrained parameters and new marker embeddings.

        Args:
            marker_init_token_ids: For each marker, the token whose embedding initializes it, or
                `RANDOM_INIT_ID`.
            dtype: The dtype of matmul operands.
            remat: Whether to recompute each layer in the backward pass.
            seed: The seed of the random marker embeddings.
        """
        token_ids = np.array(marker_init_token_ids, int)
        embeddings = self.params["word_embeddings"][token_ids]
        random_embeddings = np.random.default_rng(seed).normal(scale=0.02, size=embeddings.shape)
        is_random = token_ids == RANDOM_INIT_ID
        embeddings[is_random] = random_embeddings[is_random]
        module_def = ModuleDef(Encoder(self.config, len(token_ids), dtype, remat))
        return module_def.merge_params(self.params | {"marker_embeddings": embeddings})


def load_encoder(name: str) -> PretrainedEncoder:
    """Loads a transformers model, and logs the weights in its file that are not used.

    Args:
        name: A directory, or else a Hugging Face Hub id with an optional `@REVISION`.

    Raises:
        InputError: If a download fails, a file is missing or damaged, the architecture is
            unsupported, or a weight is missing or has the wrong shape.
    """
    if (path := find_encoder_file(name, "config.json")) is None:
        raise InputError(f"The encoder {name!r} has no config.json. Name a transformers model.")
    try:
        hf_config = {"model_type": "bert"} | msgspec.json.decode(files.read_text(path), type=dict)
        config = convert_hf_config(name, hf_config)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from None
    params = _convert_params(name, _read_hf_params(name), config)
    return PretrainedEncoder(config, _read_tokenizer(name, hf_config, config), params)


def _read_hf_params(name: str) -> Params:
    if (path := find_encoder_file(name, *_WEIGHT_FILENAMES, _SHARD_INDEX_FILENAME)) is None:
        raise InputError(
            f"The encoder {name!r} has neither {' nor '.join(_WEIGHT_FILENAMES)}. If it has only "
            "pytorch_model.bin, load it with transformers and call save_pretrained on a new "
            "directory."
        )
    if path.name != _SHARD_INDEX_FILENAME:
        return _read_weight_file(path)
    try:
        index = msgspec.json.decode(files.read_text(path), type=_ShardIndex)
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None
    params: Params = {}
    for filename in sorted(set(index.weight_map.values())):
        if (shard_path := find_encoder_file(name, filename)) is None:
            raise InputError(f"The encoder {name!r} lacks {filename}, which {path.name} lists.")
        params |= _read_weight_file(shard_path)
    return params


def _read_weight_file(path: Path) -> Params:
    try:
        if path.suffix == ".safetensors":
            return safetensors.numpy.load_file(path)
        tree = flax.serialization.msgpack_restore(path.read_bytes())
        return flax.traverse_util.flatten_dict(tree, sep=".")
    except (safetensors.SafetensorError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Download it again.") from None


def _convert_params(name: str, hf_params: Params, config: EncoderConfig) -> Params:
    shapes = ModuleDef(Encoder(config, 0, "float32")).shapes
    params, unused_names = {}, []
    for hf_name, hf_array in hf_params.items():
        for path, array in convert_hf_params(hf_name, hf_array, config):
            if path in shapes:
                params[path] = np.ascontiguousarray(array, np.float32)
            else:
                unused_names.append(hf_name)
    if missing_paths := shapes.keys() - params.keys():
        raise InputError(
            f"{name} lacks weights: {_join_names(missing_paths)}. "
            f"Unused: {_join_names(unused_names)}."
        )
    if mismatched_paths := [path for path in shapes if params[path].shape != shapes[path]]:
        raise InputError(
            f"In {name}, config.json does not match the shape of {_join_names(mismatched_paths)}."
        )
    if unused_names:
        logger.info("Unused weights of %s: %s.", name, _join_names(unused_names))
    return params


def _read_tokenizer(name: str, hf_config: dict[str, Any], config: EncoderConfig) -> Tokenizer:
    import transformers

    location, revision = split_revision(name)
    try:
        hf_tokenizer = transformers.AutoTokenizer.from_pretrained(
            location,
            revision=revision,
            config=transformers.CONFIG_MAPPING[hf_config["model_type"]].from_dict(hf_config),
        )
    except ImportError as error:  # Such as MeCab. The `tokenizers` backend needs no other package.
        raise InputError(
            f"The tokenizer of {name!r} runs in Python ({error}). {_PYTHON_TOKENIZER_ADVICE}"
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the tokenizer of {name!r}: {error}") from error
    if (backend := getattr(hf_tokenizer, "backend_tokenizer", None)) is None:
        raise InputError(
            f"The tokenizer of {name!r}, {type(hf_tokenizer).__name__}, runs in Python. "
            + _PYTHON_TOKENIZER_ADVICE
        )
    vocabulary = backend.get_vocab()
    # Without tokenizer files, transformers builds a vocabulary of only the special tokens.
    if not len(hf_tokenizer.all_special_ids) < len(vocabulary) <= config.vocab_size:
        raise InputError(
            f"The tokenizer of {name!r} has {len(vocabulary)} tokens, but vocab_size is "
            f"{config.vocab_size}. The directory needs the encoder's tokenizer.json or vocab.txt."
        )
    # With only a vocab.txt, as in cased SciBERT, transformers lowercases even a cased vocabulary.
    is_cased = sum(token.istitle() for token in vocabulary) > len(vocabulary) / 100
    if is_cased and isinstance(backend.normalizer, tokenizers.normalizers.BertNormalizer):
        backend.normalizer.lowercase = False
    is_wordpiece = isinstance(backend.model, tokenizers.models.WordPiece)
    special_token_ids = SpecialTokenIds(
        cls=hf_tokenizer.cls_token_id,
        sep=hf_tokenizer.sep_token_id,
        mask=hf_tokenizer.mask_token_id,
        unknown=hf_tokenizer.unk_token_id,
        space=None if is_wordpiece else vocabulary.get("▁", vocabulary.get("Ġ")),
    )
    return Tokenizer(backend, special_token_ids)


def _join_names(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"
