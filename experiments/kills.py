"""Kills a training job at random times, and compares its weights with an uninterrupted job's.

python -m experiments.kills --kills=20 -- --data=demo --config.joint.epochs=2
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import safetensors.numpy
from absl import app, flags

_KILL_COUNT = flags.DEFINE_integer("kills", 20, "The number of times to send SIGKILL.")
_SEED = flags.DEFINE_integer("kill_seed", 0, "The seed of the delays before the kills.")

_CHECKPOINT_MINUTES = 0.005  # Short enough that many kills interrupt a save.
# The fraction of kills that wait for a new checkpoint. Otherwise all would occur during startup.
_AFTER_CHECKPOINT_FRACTION = 0.85


def _start_training(train_flags: list[str], run_directory: Path) -> subprocess.Popen:
    command = [sys.executable, "-m", "ovo_jax", "train", *train_flags]
    command += [f"--output={run_directory}", f"--checkpoint_minutes={_CHECKPOINT_MINUTES}"]
    with run_directory.with_suffix(".log").open("a") as log:
        return subprocess.Popen(command, stderr=log)


def _finish_training(train_flags: list[str], run_directory: Path) -> dict[str, bytes]:
    """Runs the job to completion, and returns the bytes of each weight array."""
    if _start_training(train_flags, run_directory).wait():
        sys.exit(run_directory.with_suffix(".log").read_text()[-2000:])
    return {
        f"{path.stem}/{name}": array.tobytes()
        for path in run_directory.glob("*.safetensors")
        for name, array in safetensors.numpy.load_file(path).items()
    }


def _list_saved_paths(run_directory: Path) -> set[Path]:
    return {*run_directory.glob("checkpoints/*/steps/*"), *run_directory.glob("*.safetensors")}


def _start_and_kill(train_flags: list[str], run_directory: Path, rng: random.Random) -> int | None:
    """Kills the job after a random delay. Returns its exit status if it ended before that."""
    initial_paths = _list_saved_paths(run_directory)
    process = _start_training(train_flags, run_directory)
    if rng.random() < _AFTER_CHECKPOINT_FRACTION:
        while process.poll() is None and _list_saved_paths(run_directory) <= initial_paths:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 1.5))
    else:
        time.sleep(rng.uniform(0, 6))
    exit_status = process.poll()
    process.kill()
    process.wait()
    return exit_status


def main(argv: list[str]) -> None:
    train_flags, kill_count, rng = argv[1:], _KILL_COUNT.value, random.Random(_SEED.value)
    with tempfile.TemporaryDirectory() as temporary_directory:
        expected = _finish_training(train_flags, Path(temporary_directory, "uninterrupted"))
        run_directory = Path(temporary_directory, "killed")
        for kill_number in range(1, kill_count + 1):
            start_time = time.monotonic()
            if (exit_status := _start_and_kill(train_flags, run_directory, rng)) is not None:
                sys.exit(f"The job ended before kill {kill_number}, with status {exit_status}.")
            seconds = time.monotonic() - start_time
            paths = sorted(p.relative_to(run_directory) for p in _list_saved_paths(run_directory))
            print(f"Kill {kill_number} after {seconds:.1f} s left:", *paths, flush=True)
        if _finish_training(train_flags, run_directory) != expected:
            sys.exit("The weights differ from those of the uninterrupted run.")
        print(f"After {kill_count} kills, all {len(expected)} arrays are bit-identical.")


if __name__ == "__main__":
    app.run(main)
