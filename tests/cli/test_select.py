import json
from pathlib import Path

import pytest

import ovo_jax
from ovo_jax import Document
from tests import support

TEXTS = [
    "Kernels are used for speech recognition.",
    "KERNELS are used for speech  recognition!",
    "We train trees for parsing.",
    "Tagging needs neural nets.",
    support.CORPUS[0].text,
]


@pytest.fixture
def run_select(run_cli, sentence_run):
    documents = (Document(id=f"t{n}", text=t, metadata={"n": n}) for n, t in enumerate(TEXTS))
    ovo_jax.write("pool.jsonl", documents)
    return lambda *flags: run_cli("select", f"--run={sentence_run}", "pool.jsonl", *flags)


def test_skips_trained_assigned_and_duplicate_texts(run_select):
    assert run_select("--count=1", "--to=label_studio", "--output=first.json")[0] == 0
    (task,) = json.loads(Path("first.json").read_text())
    assert "predictions" in task and "VERSUS" in Path("first.config.xml").read_text()

    assert run_select("--count=9", "--exclude=first.json", "--output=second.jsonl")[0] == 0
    documents = ovo_jax.read("second.jsonl")
    numbers = [task["data"]["n"], *(document.metadata["n"] for document in documents)]
    assert sorted(numbers) in ([0, 2, 3], [1, 2, 3])

    status, _, stderr = run_select(
        "--count=1", "--exclude=first.json,second.jsonl", "--output=a.json"
    )
    assert status == 2 and "Every text is" in stderr


def test_output_cannot_replace_an_excluded_file(run_select):
    stderr = run_select("--count=1", "--exclude=data/dev.json", "--output=data/dev.json")[2]
    assert "one of the inputs" in stderr
