"""Counts the FLOPs that a model needs, and measures the FLOP rate that the device can sustain."""

import functools
import math
import time
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ovo_jax.batching.windows import Window
from ovo_jax.models.interface import TaskModel
from ovo_jax.models.onepass.model import OnePassModel
from ovo_jax.nn.params import flatten_params
from ovo_jax.ops.linalg import matmul
from ovo_jax.runtime.backend import get_backend

# Paths of the kernels that are not applied once per candidate.
_NON_CANDIDATE_PREFIXES = (
    "encoder.",
    "projections.entity.",
    "channels.",
    "unet.layers.",
    "evidence_",
    "span_scorer.",
    "pair_encoder.span_projection.",
    "pair_encoder.context_projection.",
    "grid_layers.0.word_attention.key_value.",
)
# The number of times that the grid's side has been halved, at each of the U-Net's convolutions.
_UNET_DEPTHS = 0, 0, 1, 1, 2, 2, 1, 1, 0, 0


def count_forward_flops(model: TaskModel, windows: Sequence[Window]) -> float:
    """Returns the matmul FLOPs that a forward pass of `model` over `windows` requires.

    The count excludes padding, repeated tokens, and the last layer's states that no head reads.
    """
    config = model.encoder.config
    kernel_sizes = {
        path: array.size for path, array in flatten_params(model).items() if path.endswith("kernel")
    }
    layer_size = sum(
        size for path, size in kernel_sizes.items() if path.startswith("encoder.layers.0.")
    )
    head_size = sum(
        size for path, size in kernel_sizes.items() if not path.startswith(_NON_CANDIDATE_PREFIXES)
    )

    def count_multiplications(window: Window) -> float:
        token_count = window.token_count
        reads_all_tokens = window.pooling_groups or isinstance(model, OnePassModel)
        unread_count = 0 if reads_all_tokens else token_count - len(np.unique(window.token_indices))
        state_count = (
            config.num_hidden_layers * (token_count + window.marker_ids.size) - unread_count
        )
        attention_count = 2 * config.hidden_size * token_count / window.chunk_count
        unet_count = sum(
            kernel_sizes.get(f"unet.layers.{index}.linear.kernel", 0)
            * (math.isqrt(len(window)) >> depth) ** 2
            for index, depth in enumerate(_UNET_DEPTHS)
        )
        return state_count * (layer_size + attention_count) + len(window) * head_size + unet_count

    return 2.0 * sum(count_multiplications(window) for window in windows if len(window))


def measure_peak_flop_rate(dtype: str) -> float:
    """Returns the device's best FLOPs per second on BERT-base's largest matmul, in `dtype`."""
    row_count, in_features, out_features = 2048 if get_backend().is_cpu else 32768, 768, 3072
    inputs, kernel = (
        jnp.asarray(np.random.default_rng(0).normal(size=shape), dtype)
        for shape in ((row_count, in_features), (in_features, out_features))
    )
    jitted_matmul = jax.jit(functools.partial(matmul, dtype=dtype))
    seconds = []
    for _ in range(30):
        start_time = time.perf_counter()
        jitted_matmul(inputs, kernel).block_until_ready()
        seconds.append(time.perf_counter() - start_time)
    return 2 * row_count * in_features * out_features / min(seconds)
