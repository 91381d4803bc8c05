"""Settings, stages and batches for the tiny encoder."""

from typing import NamedTuple

import numpy as np

from ovo_jax.batching.collation import collate_batch
from ovo_jax.batching.packing import BatchShape, pack_windows
from ovo_jax.batching.windows import BatchingPolicy, Window
from ovo_jax.models import MODEL_REGISTRY
from ovo_jax.models.config import override_config
from ovo_jax.models.interface import StageContext
from tests.support.corpora import SCHEMA

DOCUMENT_MODELS = ("atlop", "docunet", "eider", "kd")
OVERFIT = {"epochs": 150, "evaluate_every": 50}
ONEPASS_OVERFIT = {"epochs": 200, "evaluate_every": 200, "dropout": 0}
# Several steps of several rows in an epoch. With a large epsilon, Adam does not magnify rounding.
SHORT_STEPS = {
    "entities": {"epochs": 3, "batch_size": 100, "adam_epsilon": 1e-2},
    "relations": {"epochs": 2, "batch_size": 20, "adam_epsilon": 1e-2},
}


def get_tiny_settings(model, stage_config):
    """Returns settings that suit the tiny encoder, with `stage_config` applied to every stage."""
    batch_sizes = {"joint": 1000} if "spert" in model else {"entities": 1000, "relations": 100}
    sizes = {}
    if model == "onepass":
        batch_sizes, sizes = {"joint": 200}, {"joint.span_size": 16, "joint.pair_size": 32}
    if model in DOCUMENT_MODELS:
        names = ["teacher", "student", "finetune"] if model == "kd" else ["relations"]
        batch_sizes, sizes = dict.fromkeys(names, 4), {"width": 32, "block": 8}
        sizes |= {"docunet": {"unet_width": 8}, "kd": {"axial_layers": 1}}.get(model, {})
    defaults = {"epochs": 2, "learning_rate": 5e-3, "head_learning_rate": 1e-2}
    stages = {
        name: defaults | {"batch_size": size} | stage_config for name, size in batch_sizes.items()
    }
    return (
        stages
        | sizes
        | {
            "precision": "float32",
            "cop.buffer_rows": 32,
            "cop.steps": 3,
            "stablenet.steps": 2,
        }
    )


def build_stages(pretrained, model, schema=SCHEMA, debias=(), preset="paper", **overrides):
    """Builds a model's stages. In the keys of `overrides`, a double underscore stands for a dot."""

    spec = MODEL_REGISTRY[model]
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    context = StageContext(schema, pretrained.tokenizer, pretrained.config, debias)
    return spec.build_stages(override_config(spec.presets[preset], overrides), context)


def make_batch(windows, sequence_length=64, max_candidates=128):
    """Packs all the windows into one batch, under the default policy."""
    shape, policy = BatchShape(1, sequence_length, max_candidates), BatchingPolicy()
    rows = pack_windows(windows, range(len(windows)), shape, policy)
    return collate_batch(windows, rows, shape._replace(row_count=len(rows)), policy)


class RandomFeatures(NamedTuple):
    candidate_id: np.ndarray


def make_random_window(rng, token_count, candidate_count, markers_per_candidate, vocab_size):
    marker_shape = candidate_count, markers_per_candidate
    return Window(
        input_ids=rng.integers(5, vocab_size, token_count),
        marker_ids=vocab_size + rng.integers(0, max(markers_per_candidate, 1), marker_shape),
        marker_position_ids=rng.integers(0, token_count, marker_shape),
        token_indices=rng.integers(0, token_count, (candidate_count, 2)),
        candidate_features=RandomFeatures(rng.integers(1, 2**30, candidate_count)),
    )
