"""Runs each notebook's cells in order, with its parameters set to a tiny size."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import experiments
import ovo_jax
from data_pipelines import catalog
from tests import support


@pytest.fixture
def run_notebook(tmp_path, monkeypatch):
    """Runs a notebook in a temporary directory, and returns its global variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))

    def run_cells(name, **parameters):
        path = Path(experiments.__file__).parent / "notebooks" / f"{name}.ipynb"
        shell = InteractiveShell()
        for cell in json.loads(path.read_text())["cells"]:
            tags = cell["metadata"].get("tags", [])
            if cell["cell_type"] == "code" and "install" not in tags:
                result = shell.run_cell("".join(cell["source"]))
                result.raise_error()
                shell.display_formatter.format(result.result)
            if "parameters" in tags:
                assert parameters.keys() <= shell.user_ns.keys()
                shell.user_ns.update(parameters)
        return shell.user_ns

    return run_cells


def test_custom_data_notebook_exports_a_memorized_fact(run_notebook, encoder_directory):
    ovo_jax.write("annotations", support.CORPUS, "brat")
    variables = run_notebook(
        "custom_data",
        DATA="annotations",
        TEXTS=[support.CORPUS[1].text],
        ENCODER=encoder_directory,
        CONFIG=support.get_tiny_settings("onepass", support.ONEPASS_OVERFIT),
    )
    assert variables["exit_status"] == 0
    assert variables["graph"].size() == 1
    assert "neural nets,Method,USED-FOR,speech recognition" in Path("predictions.csv").read_text()


def test_classifier_notebook_has_lower_feature_variance_and_covariance_with_ovo(run_notebook):
    """OVO does not improve accuracy on this data, so this checks the terms that it minimizes."""
    variables = run_notebook("custom_classifier", STEP_COUNT=300, BATCH_SIZE=32)
    labels, variances, covariances = np.asarray(variables["labels"]), {}, {}
    for name, model in variables["models"].items():
        assert variables["accuracy"][name, "in distribution"] > 0.9
        features = np.asarray(model(variables["inputs"])[0])
        variances[name] = sum(features[labels == label].var(0).sum() for label in set(labels))
        covariances[name] = np.square(np.triu(np.cov(features.T), 1)).sum()
    assert variances["ovo"] < 0.9 * variances["none"]
    assert covariances["ovo"] < 0.8 * covariances["none"]


def test_oodreb_notebook_reports_on_the_available_sources(
    run_notebook, encoder_directory, monkeypatch
):
    train_file = dataclasses.replace(catalog.DOCRED.splits["train"], document_count=None)
    monkeypatch.setitem(catalog.DOCRED.splits, "train", train_file)
    for name in ("train_annotated", "dev"):
        ovo_jax.write(f"sources/docred/{name}.json", support.DOCUMENTS, "docred")
    variables = run_notebook(
        "oodreb",
        DOWNLOAD=False,
        ENCODER=encoder_directory,
        CONFIG=support.get_tiny_settings("atlop", {"epochs": 60, "evaluate_every": 60}),
    )
    assert variables["report"]["in_distribution"]["rel"]["f1"] == 1
    assert "tacred is missing" in Path("report.html").read_text()
