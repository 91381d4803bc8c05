"""Runs the steps of docs/workflow.md as they are written, at a tiny size."""

import json
import re
import shlex
from pathlib import Path

from flax.traverse_util import flatten_dict

import ovo_jax
from tests import support
from tests.support.language_model import serve_language_model

PAGE = (Path(__file__).parents[1] / "docs/workflow.md").read_text(encoding="utf-8")
STEPS = PAGE.split("\n## ")[1]


def list_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", STEPS, re.DOTALL)


def review_tasks(tasks_path):
    """Submits the gold labels of the first task, and exports the tasks as Label Studio does."""
    ovo_jax.write("gold.json", support.CORPUS, "label_studio")
    gold_by_text = {t["data"]["text"]: t for t in json.loads(Path("gold.json").read_text())}
    tasks = json.loads(tasks_path.read_text())
    (annotation,) = gold_by_text[tasks[0]["data"]["text"]]["annotations"]
    tasks[0].update(id=1, annotations=[annotation | {"parent_prediction": 1, "lead_time": 9}])
    Path(tasks_path.name.replace("tasks", "review")).write_text(json.dumps(tasks))


def test_documented_steps_lead_from_texts_to_a_queried_graph(run_cli, encoder_directory, capsys):
    Path("schema.yaml").write_text(*list_code_blocks("yaml"))
    Path("texts").mkdir()
    for document in support.CORPUS:
        Path("texts", f"{document.id}.txt").write_text(document.text)
    settings = support.get_tiny_settings("onepass", {"epochs": 100, "least_steps": 0, "dropout": 0})
    train_flags = [f"--encoder={encoder_directory}", "--preset=small"]
    train_flags += [f"--config.{k}={v}" for k, v in flatten_dict(settings, sep=".").items()]

    with serve_language_model() as (url, _):
        script = "".join(list_code_blocks("sh")).replace("http://localhost:8080", url)
        for line in script.replace("\\\n", "").splitlines():
            _, command, *arguments = shlex.split(line)
            status, _, stderr = run_cli(command, *arguments, *train_flags * (command == "train"))
            assert status == 0, stderr
            if "--to=label_studio" in arguments:
                review_tasks(Path(arguments[-1].removeprefix("--output=")))
    exec(*list_code_blocks("python"), {})

    selected_ids = {task["id"] for task in json.loads(Path("tasks2.json").read_text())}
    assert selected_ids == {"texts/b.txt", "texts/c.txt", "texts/d.txt"}
    assert "`MODEL` labeled 3 of 4 training texts" in Path("runs/first/README.md").read_text()
    assert "`MODEL` labeled 2 of 4 training texts" in Path("runs/second/README.md").read_text()
    assert "neural nets is used for speech recognition" in capsys.readouterr().out
