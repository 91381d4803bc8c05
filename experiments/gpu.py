"""Checks and times the project on a GPU, within a time limit. This is `make gpu`.

python -m experiments.gpu --sources=sources

Each task runs in a separate process and writes a separate file. A task that has its file is
skipped, so the same command again continues where the limit stopped it.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from absl import app, flags

import ovo_jax
from ovo_jax import corpora
from ovo_jax.models import MODEL_REGISTRY

_SOURCES = flags.DEFINE_string("sources", None, "A directory with SciERC's and DocRED's files.")
_OUTPUT = flags.DEFINE_string("output", "experiments/results/gpu", "The directory to write.")
_TIMEOUT = flags.DEFINE_float("timeout_seconds", 570, "The time limit of all tasks together.")
_REHEARSE = flags.DEFINE_bool("rehearse", False, "Use the CPU, a tiny encoder and the demo corpus.")


class _Task(NamedTuple):
    """A Python module's command line, whose last flag takes the path of the file to write."""

    filename: str
    arguments: list[str]
    is_fused: bool = False


def _iter_tasks(speed_flags: list[str], recipe_flags: list[str]) -> Iterator[_Task]:
    """Yields the most informative tasks first."""

    def build_speed_task(name: str, model: str, *extra_flags: str) -> _Task:
        arguments = [f"--models={model}", *speed_flags, *extra_flags, "--output"]
        return _Task(f"speed-{name}.json", ["experiments.speed", *arguments])

    yield _Task("checks.xml", ["pytest", "--quiet", "tests/ops", "tests/debias", "--junitxml"])
    yield _Task("recipe.json", ["experiments.speed.recipe", *recipe_flags, "--output"])
    yield build_speed_task("onepass", "onepass")
    yield build_speed_task("onepass-fused", "onepass", "--notraining")._replace(is_fused=True)
    yield build_speed_task("onepass-compiled", "onepass", "--notraining", "--torch_compile")
    yield from (build_speed_task(name, name) for name in MODEL_REGISTRY if name != "onepass")


def _write_rehearsal_inputs(directory: Path) -> tuple[list[str], list[str]]:
    """Writes a random encoder and a small corpus. Returns the flags of the two benchmarks."""
    import transformers

    from ovo_jax.models.config import SMALL_ENCODER

    encoder, data = directory / "encoder", directory / "data"
    config = transformers.BertConfig(
        num_hidden_layers=1, hidden_size=64, intermediate_size=64, num_attention_heads=2
    )
    transformers.BertModel(config).save_pretrained(encoder)
    transformers.AutoTokenizer.from_pretrained(SMALL_ENCODER).save_pretrained(encoder)
    for split in ("train", "dev", "test"):
        ovo_jax.write(data / f"{split}.jsonl", corpora.resolve_corpus("demo").read(split)[:8])
    return (
        [f"--data={data}", f"--document_data={data}", f"--encoder={encoder}", "--seconds=0.1"],
        [f"--data={data}", f"--set=encoder={encoder}", "--set=joint.epochs=2"],
    )


def _run_task(task: _Task, path: Path, timeout_seconds: float) -> str:
    """Returns "done", "failed" or "timed out". Only a finished task keeps its file."""
    platforms = "cpu" if _REHEARSE.value else "cuda,cpu"  # JAX then fails if it finds no GPU.
    environment = os.environ | {
        "JAX_PLATFORMS": platforms,
        "OVO_TEST_PLATFORMS": platforms,
        "OVO_FUSED_ATTENTION": str(int(task.is_fused)),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # PyTorch shares the device.
    }
    command = [sys.executable, "-m", *task.arguments, str(path)]
    try:
        process = subprocess.run(command, env=environment, timeout=timeout_seconds)
    except subprocess.TimeoutExpired:
        return "timed out"
    if process.returncode:
        path.unlink(missing_ok=True)
    return "failed" if process.returncode else "done"


def main(_: list[str]) -> None:
    deadline, statuses = time.monotonic() + _TIMEOUT.value, {}
    with tempfile.TemporaryDirectory() as directory:
        source_flags = [f"--sources={_SOURCES.value}"] if _SOURCES.value else []
        task_flags = source_flags, source_flags
        if _REHEARSE.value:
            task_flags = _write_rehearsal_inputs(Path(directory))
        for task in _iter_tasks(*task_flags):
            path, status = Path(_OUTPUT.value, task.filename), "done"
            if not path.exists():
                seconds = deadline - time.monotonic()
                status = _run_task(task, path, seconds) if seconds > 0 else "not started"
            statuses[task.filename] = status
    print(*(f"{name:30}{status}" for name, status in statuses.items()), sep="\n")
    sys.exit("failed" in statuses.values())


if __name__ == "__main__":
    app.run(main)
