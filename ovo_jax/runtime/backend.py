"""The settings that depend on the platform. No other module asks JAX which platform it is on."""

import os
from typing import Any, Literal

import jax
import msgspec
import numpy as np

Precision = Literal["auto", "bfloat16", "float32"]
FusedAttention = Literal["xla", "cudnn"]

_MAX_UNOPTIMIZED_HIDDEN_SIZE = 64
_MIN_TUNED_HIDDEN_SIZE = 384
_MAX_INFERENCE_THREADS = 4  # Each thread needs separate XLA temporary memory.


class Backend(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that differs between a CPU and an accelerator.

    Attributes:
        is_cpu: Whether the operations in `ovo_jax.ops` use their CPU-specific forms.
        tokens_per_batch: The size of an inference batch, per device.
        batches_per_call: The number of inference batches in one call of the compiled function.
        chunk_characters: The number of input characters that an extractor reads ahead.
        inference_thread_count: The number of threads that dispatch inference to a mesh of one
            device. A larger mesh needs one thread, so that all devices see one call order.
        has_native_bfloat16: Whether the device has bfloat16 matmul instructions.
        fused_attention: The implementation of `jax.nn.dot_product_attention` for the calls that
            need no attention weights, or None to materialize the logits in every call.
    """

    is_cpu: bool
    tokens_per_batch: int
    batches_per_call: int
    chunk_characters: int
    inference_thread_count: int
    has_native_bfloat16: bool = True
    fused_attention: FusedAttention | None = None

    def get_compiler_options(self, hidden_size: int, dtype: str) -> dict[str, Any]:
        """Returns `jax.jit`'s `compiler_options` for an encoder of `hidden_size` and `dtype`."""
        if not self.is_cpu:
            return {}
        if hidden_size <= _MAX_UNOPTIMIZED_HIDDEN_SIZE:
            # XLA can take many minutes to optimize a tiny model's step, for no gain in speed.
            return {"xla_backend_optimization_level": 0}
        if hidden_size < _MIN_TUNED_HIDDEN_SIZE:
            return {}
        # XLA's kernel library gets only the matmuls, because its fused reductions are slow.
        options = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
        return options | ({"xla_cpu_prefer_vector_width": 512} if dtype == "bfloat16" else {})

    def resolve_precision(self, precision: Precision) -> str:
        """Returns the dtype name for `precision`: `auto` is bfloat16 if native, else float32."""
        if precision != "auto":
            return precision
        return "bfloat16" if self.has_native_bfloat16 else "float32"


def get_backend() -> Backend:
    """Returns the settings for JAX's default platform. The first call initializes that platform."""
    platform = jax.default_backend()
    if platform != "cpu":
        is_fused = os.environ.get("OVO_FUSED_ATTENTION") == "1"
        return Backend(
            is_cpu=False,
            tokens_per_batch=16384,  # An accelerator is fastest once it is saturated.
            batches_per_call=1,
            chunk_characters=400_000,
            inference_thread_count=1,
            has_native_bfloat16=platform != "gpu" or _has_gpu_bfloat16(),
            fused_attention="cudnn" if is_fused and platform == "gpu" else None,
        )
    return Backend(
        is_cpu=True,
        tokens_per_batch=1024,  # A CPU is fastest while a batch fits in its cache.
        batches_per_call=8,  # They share XLA's temporary memory, which amortizes mapping it.
        chunk_characters=50_000,
        # One call per core has 25% more throughput than splitting each operation across cores.
        inference_thread_count=min(_count_available_cores(), _MAX_INFERENCE_THREADS),
        has_native_bfloat16=_has_cpu_bfloat16(),
    )


def _count_available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _has_cpu_bfloat16() -> bool:
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    return bool(features.get("AVX512BF16"))


def _has_gpu_bfloat16() -> bool:
    capability = getattr(jax.devices()[0], "compute_capability", "0")
    return capability.startswith("gfx") or float(capability) >= 8  # AMD, or Ampere and later.
