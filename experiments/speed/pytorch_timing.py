"""Times the PyTorch baselines, which are batched as their reference implementations are.

They use PyTorch's fastest options for those layouts: fused AdamW, half-precision weights for
extraction, and SDPA attention, except that a CPU trains faster with eager attention (SDPA has no
CPU kernel with dropout). Their times exclude tokenization and decoding.
"""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from more_itertools import chunked
from torch import nn

from ovo_jax.runtime.allocator import trim_glibc_heap

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@dataclasses.dataclass(frozen=True)
class BatchLayout:
    """How a reference implementation batches and pads its examples.

    Attributes:
        batch_size: The number of examples in an optimizer step.
        sequence_length: The padded length of the text. With 0, that of the batch's longest.
        max_candidates: An example's maximum and padded number of candidates. With 0, there is no
            maximum, and examples are padded to the largest number in their batch.
        cpu_micro_batch_size: The number of examples in a forward pass on a CPU, if a whole batch
            exceeds its memory.
    """

    batch_size: int
    sequence_length: int = 0
    max_candidates: int = 0
    cpu_micro_batch_size: int = 0

    @property
    def micro_batch_size(self) -> int:
        return (self.cpu_micro_batch_size if DEVICE == "cpu" else 0) or self.batch_size


class Workload(NamedTuple):
    """A baseline model and its inputs.

    Attributes:
        model: A module with a transformers `encoder`, which maps a collated batch to its loss.
        examples: The inputs, each with a `token_count`.
        layout: How they are batched.
        collate_fn: Builds the model's argument from a list of examples and `layout`. It is timed.
    """

    model: Any
    examples: Sequence[Any]
    layout: BatchLayout
    collate_fn: Callable[[list[Any], BatchLayout], Any] = lambda examples, _: examples


def create_epoch_timer(
    workload: Workload, dtype: str, target_seconds: float
) -> Callable[[float], float]:
    """Prepares to estimate the time of a training epoch from a sample of its steps.

    The batches are sorted by size and divided into equal strata, and one of each is timed.

    Args:
        workload: What to train.
        dtype: "bfloat16" enables autocast.
        target_seconds: The approximate total time of the sampled steps.

    Returns:
        A function from an offset in [0, 1) within each stratum to the epoch's estimated seconds.
    """
    model, examples, layout, collate_fn = workload
    model.to(DEVICE).train()
    model.encoder.set_attn_implementation("eager" if DEVICE == "cpu" else "sdpa")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
    shuffled = [examples[index] for index in np.random.default_rng(0).permutation(len(examples))]
    batches = sorted(
        chunked(shuffled, layout.batch_size),
        key=lambda batch: len(batch) * max(example.token_count for example in batch),
    )

    def time_step(size_quantile: float) -> float:
        start_time = time.perf_counter()
        batch = batches[int(size_quantile * len(batches))]
        for micro_batch in chunked(batch, layout.micro_batch_size):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=dtype == "bfloat16"):
                loss = model(collate_fn(micro_batch, layout))
            loss.backward()
        gradient_norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        gradient_norm.item()  # Synchronizes with the device.
        return time.perf_counter() - start_time

    time_step(0.5)  # Allocates the optimizer state.
    stratum_count = max(round(target_seconds / time_step(0.5)), 2)

    def time_epoch(offset: float) -> float:
        trim_glibc_heap()  # Otherwise the temporary memory of JAX and PyTorch adds up.
        time_step(0.95)  # Maps the memory that the timed steps need.
        seconds = [time_step((index + offset) / stratum_count) for index in range(stratum_count)]
        trim_glibc_heap()
        return len(batches) * float(np.mean(seconds))

    return time_epoch


@torch.inference_mode()
def time_extraction(workload: Workload, dtype: str) -> float:
    """Returns the seconds of a forward pass in `dtype` over `workload`, sorted by length."""
    model, examples, layout, collate_fn = workload
    model.to(DEVICE, getattr(torch, dtype)).eval()
    model.encoder.set_attn_implementation("sdpa")
    sorted_examples = sorted(examples, key=lambda example: example.token_count)
    batches = list(chunked(sorted_examples, layout.micro_batch_size))
    for batch in (batches[0], batches[-1]):  # Warm-up, with and without a full batch.
        model(collate_fn(batch, layout)).item()
    start_time = time.perf_counter()
    for batch in batches:
        model(collate_fn(batch, layout)).item()
    return time.perf_counter() - start_time
