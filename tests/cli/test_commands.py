"""Dispatch, help texts, flag parsing and exit statuses."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ovo_jax import cli
from ovo_jax.models.config import flatten_config
from tests import support

RELEASED_RUN = Path(__file__).parents[1] / "released/format_1/plmarker"


def test_train_records_its_flags(run_cli, encoder_directory):
    Path("data/types.json").write_text('{"relations": {"Versus": {"symmetric": true}}}')
    settings = flatten_config(support.get_tiny_settings("plmarker", {}))
    settings["entities.clip_norm"] = "none"
    status, stdout, stderr = run_cli(
        *("train", "--data=data", "--output=run", f"--encoder={encoder_directory}"),
        *("--debias=vop", "--seed", "3", "--model=plmarker", "--stages=entities", "--dev=none"),
        *(f"--config.{key}={value}" for key, value in settings.items()),
    )
    assert (status, stdout) == (0, "") and "entities: 100%" in stderr
    recipe = json.loads(Path("run/run.json").read_text())["recipe"]
    assert (recipe["preset"], recipe["seed"], recipe["debias"]) == ("small", 3, ["vop"])
    assert recipe["schema"]["symmetric"] == ["VERSUS"]
    assert recipe["config"]["entities"]["clip_norm"] is None


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train --data=data --output=run --epochs=3", "Unknown flag '--epochs'"),
        ("train --data=data --output=run --seed=x", "--seed=x"),
        ("train --data=data --output=run --config.seed", "needs a value"),
        ("train --data=data", "--output is required"),
        ("train --data=absent --output=run", "named corpus (ace05, "),
        ("train --data=data --output=run --model=plmaker", "Did you mean 'plmarker'"),
        ("evaluate --run=data --data=data", "not a run directory"),
        ("evaluate --run=RUN --data=data --predictions=data/train.json", "one of the inputs"),
        ("extract --run=RUN data/dev.json --output=data/dev.json", "one of the inputs"),
        ("extract --run=RUN data/dev.json --output=page.pdf", "name it *.jsonl"),
        ("extract --run=RUN absent.txt", "no file 'absent.txt'"),
        ("score --gold=data/dev.json --predictions=absent.json", "Cannot read absent.json"),
        ("score data/dev.json", "Unexpected argument"),
    ],
)
def test_bad_input_exits_2_with_one_message(command_line, message, run_cli):
    arguments = (word.replace("RUN", str(RELEASED_RUN)) for word in command_line.split())
    status, stdout, stderr = run_cli(*arguments)
    assert (status, stdout) == (2, "") and message in stderr and stderr.count("\n") == 1


@pytest.mark.parametrize("command", ["train", "oodreb build"])
def test_help_shows_a_default_of_zero_but_not_of_false(command, run_cli):
    _, stdout, _ = run_cli(*command.split(), "--help")
    (seed_help,) = (text for text in stdout.split("\n  --") if text.startswith("seed:"))
    assert seed_help.split()[-2:] == ["(default:", "0)"] and "False)" not in stdout


def test_help_and_score_do_not_import_jax(run_cli):
    program = """
import sys
sys.modules["jax"] = None
import ovo_jax
assert ovo_jax.evaluation.attacks.shuffle
assert not {"jinja2", "networkx", "scipy", "tabulate"} & sys.modules.keys()
from ovo_jax import cli
for command in [*cli.COMMANDS, "oodreb evaluate"]:
    assert cli.run([*command.split(), "--help"]) == 0
import ovo_jax.__main__
"""
    arguments = "score", "--gold=data/dev.json", "--predictions=data/dev.json"
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert all(f"Usage: ovo {command}" in result.stdout for command in cli.COMMANDS)
    assert result.stdout.endswith(run_cli(*arguments)[1])
