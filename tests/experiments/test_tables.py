import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from absl import flags
from flax.traverse_util import flatten_dict

import ovo_jax
from experiments.results import RESULTS_DIRECTORY
from experiments.tables import __main__ as command
from experiments.tables import page
from experiments.tables.protocols import CROSSRE_DOMAINS
from experiments.tables.published import read_published_scores
from experiments.tables.trials import ExperimentRunner
from ovo_jax.training import debiasing, settings
from tests import support


def run_command(*arguments):
    command.define_flags(flag_values := flags.FlagValues())
    command.run_command(flag_values, flag_values(["tables", *map(str, arguments)])[1:])


def build_overrides(nested_settings, encoder_directory):
    return flatten_dict(nested_settings, sep=".") | {"encoder": str(encoder_directory)}


@pytest.fixture
def corpus_directory(tmp_path):
    for split in ("train", "dev", "test"):
        ovo_jax.write(tmp_path / "corpus" / f"{split}.jsonl", support.CORPUS)
    return tmp_path / "corpus"


def test_command_trains_records_and_prints_the_selected_trial(
    corpus_directory, encoder_directory, plmarker_settings, tmp_path, capsys
):
    overrides = build_overrides(plmarker_settings, encoder_directory)
    arguments = [
        *("ovo2", "--only=ai-plmarker-small-none"),
        *(f"--runs={tmp_path / 'runs'}", f"--results={tmp_path / 'results'}"),
        *(f"--corpus=crossre-{domain}={corpus_directory}" for domain in CROSSRE_DOMAINS),
        *(f"--set={key}={value}" for key, value in overrides.items()),
    ]
    trial_name = "crossre-ai-plmarker-small-none-relations.evaluate_every=5-0-domains-gold"
    run_command(*arguments, "--list")
    assert capsys.readouterr().out.split() == [trial_name]

    run_command(*arguments)
    assert "| ai | 1 | 100.0 | 100.0 [" in capsys.readouterr().out  # Every split was memorized.
    result = json.loads((tmp_path / "results" / f"{trial_name}.json").read_text())
    assert list(result) == ["config", "seed", "commit", "hardware", "scores"]
    assert result["config"]["relations"]["evaluate_every"] == 5  # The trial's, not that of --set.
    assert [path.stem for path in tmp_path.glob("runs/*/*.safetensors")] == ["relations"]

    run_command(*arguments, "--list")
    assert capsys.readouterr().out == ""


def test_core_copies_ovos_entity_weights_and_the_relation_weights_that_it_would_train(
    corpus_directory, encoder_directory, tmp_path
):
    runner = ExperimentRunner(
        runs_directory=tmp_path / "runs",
        corpus_paths={"scierc": corpus_directory},
        overrides=build_overrides(support.get_tiny_settings("pure", {}), encoder_directory),
    )
    trials = {row.title: row.trials[0] for row in command.build_all_tables("small")["ovo1"].rows}
    core_run = runner.train_trial(trials["PURE + CoRE"], None).run
    ovo_run = runner.train_trial(trials["PURE + OVO"], ["entities"]).run
    independent_run = (
        dataclasses.replace(runner, runs_directory=tmp_path / "independent")
        .train_trial(dataclasses.replace(trials["PURE + CoRE"], copied_stages=()), ["relations"])
        .run
    )
    for stage_name, expected_run in {"entities": ovo_run, "relations": independent_run}.items():
        np.testing.assert_equal(
            core_run.read_weights(stage_name), expected_run.read_weights(stage_name)
        )
    assert core_run.read_decoder_params("relations").keys() == {"entity_weight", "label_weight"}


@pytest.mark.parametrize("size", ["small", "paper"])
def test_every_trial_has_a_valid_config_and_every_published_score_has_a_cell(size):
    for name, table in command.build_all_tables(size).items():
        for trial in table.trials:
            settings.resolve_config(trial.model, trial.preset, dict(trial.overrides))
            debiasing.resolve_debias_methods(trial.debias, trial.model)
        published = read_published_scores(name)
        column_titles = {column.title for column in table.columns}
        assert all(scores.keys() <= column_titles for scores in published.values())
        if size == "paper":
            assert published.keys() <= {row.published_title or row.title for row in table.rows}


def test_cells_show_the_mean_and_the_paired_difference_and_missing_rows_get_a_line(tmp_path):
    table = command.build_all_tables("small")["ovo3"]
    runner = ExperimentRunner(results_directory=tmp_path)
    baseline_row, _, _, ovo_row, _ = table.rows
    trials = [*baseline_row.trials, *ovo_row.trials[1:]]
    for trial, f1 in zip(trials, [0.40, 0.50, 0.60, 0.53, 0.61], strict=True):
        result = {"scores": {"test": {"rel": {"f1": f1}}}}
        runner.get_result_path(trial).write_text(json.dumps(result))
    lines = page.format_markdown("ovo3", table, runner).splitlines()[2:]
    assert [(cells[1], cells[4]) for cells in (line.split(" | ") for line in lines)] == [
        ("3", "50.0 ± 10.0 [53.2]"),
        ("2 of 3", "57.0 ± 5.7 [56.1]"),
        ("2", "+2.0 (-10.7 to +14.7)"),  # 12.706 is Student's t for one degree of freedom.
    ]
    page.write_page(tmp_path / "page.md", "small", {"ovo3": table}, runner)
    assert (tmp_path / "page.md").read_text().splitlines()[-1] == (
        "- OVO's Table 3: SciERC: COP; VOP; StableNet and VOP. "
        "`python -m experiments.tables ovo3 --size=small`"
    )


def test_the_page_in_the_docs_matches_the_result_files(tmp_path):
    actual = shutil.copytree(RESULTS_DIRECTORY, tmp_path / "results")
    run_command("page", f"--results={actual}")
    expected = Path(__file__).parents[2] / "docs"
    assert (actual / "tables-small.md").read_bytes() == (expected / "tables-small.md").read_bytes()
    actual_plots, expected_plots = (
        {path.name for path in directory.glob("tables-small/*.svg")}
        for directory in (actual, expected)
    )
    assert actual_plots == expected_plots


def test_overrides_require_a_separate_results_directory():
    with pytest.raises(ovo_jax.InputError, match="--results"):
        run_command("gold", "--set=relations.epochs=1")
