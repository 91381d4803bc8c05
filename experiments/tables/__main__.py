"""Runs the named tables' missing trials, and prints the tables. `page` writes all of them to docs/.

python -m experiments.tables ovo2 --size=small --sources=sources
python -m experiments.tables page --size=small
"""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import app, flags

from experiments import commands, results
from experiments.tables import onepass, oodreb, ovo, page, protocols
from experiments.tables.layout import Table
from experiments.tables.trials import ExperimentRunner
from ovo_jax.errors import InputError, make_unknown_choice_error
from ovo_jax.runtime.allocator import configure_glibc_malloc

logger = logging.getLogger("ovo_jax.experiments")

_DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def define_flags(flag_values: flags.FlagValues) -> None:
    """Defines the command's flags in `flag_values`."""
    options: dict[str, Any] = {"flag_values": flag_values}
    flags.DEFINE_enum("size", "small", ["small", "paper"], "The presets to use.", **options)
    flags.DEFINE_string("sources", None, "The corpora's directory. Else they download.", **options)
    flags.DEFINE_string("benchmark", None, "The output of `ovo oodreb build`.", **options)
    flags.DEFINE_string("runs", "runs", "The parent of the run directories.", **options)
    flags.DEFINE_string("only", "", "Run only the trials whose names match this regex.", **options)
    flags.DEFINE_bool("list", False, "Only list the trials that have no result file.", **options)
    flags.DEFINE_string("results", None, "Another directory for results and the page.", **options)
    flags.DEFINE_multi_string("corpus", [], "NAME=DIR, which replaces a named corpus.", **options)
    flags.DEFINE_multi_string("set", [], "KEY=VALUE, a setting of every run.", **options)


def build_all_tables(size: str) -> dict[str, Table]:
    """Returns every table by name, for a `size` of "small" or "paper"."""
    return onepass.build_tables() | ovo.build_tables(size) | oodreb.build_tables(size)


def run_command(flag_values: flags.FlagValues, table_names: Sequence[str]) -> None:
    """Runs and prints each table.

    Args:
        flag_values: The parsed flags of `define_flags`.
        table_names: Keys of `build_all_tables`, or "page".

    Raises:
        InputError: If a name is unknown or none is passed, or a flag that a trial needs is missing.
    """
    runner, tables = _create_runner(flag_values), build_all_tables(flag_values.size)
    choices = [*tables, "page"]
    for name in table_names or [""]:
        if name not in choices:
            raise make_unknown_choice_error("table", name, choices)
    for name in table_names:
        if name == "page":
            directory = runner.results_directory if flag_values.results else _DOCS_DIRECTORY
            path = directory / f"tables-{flag_values.size}.md"
            page.write_page(path, flag_values.size, tables, runner)
            continue
        table = tables[name]
        for trial in table.trials:
            if runner.has_result(trial) or not re.search(flag_values.only, trial.name):
                continue
            if flag_values.list:
                print(trial.name)
            else:
                logger.info("Trial %s", trial.name)
                protocols.run_trial(runner, trial)
        if not flag_values.list:
            print(f"{table.title}\n\n{page.format_markdown(name, table, runner)}\n")


def _create_runner(flag_values: flags.FlagValues) -> ExperimentRunner:
    corpus_paths = commands.parse_assignments(flag_values.corpus)
    overrides = commands.parse_assignments(flag_values.set)
    if (corpus_paths or overrides) and not flag_values.results:
        raise InputError("--corpus and --set change what is measured. Pass --results=DIR too.")
    return ExperimentRunner(
        results_directory=Path(flag_values.results or results.RESULTS_DIRECTORY),
        runs_directory=Path(flag_values.runs),
        sources_directory=flag_values.sources and Path(flag_values.sources),
        benchmark_directory=flag_values.benchmark and Path(flag_values.benchmark),
        corpus_paths={name: Path(path) for name, path in corpus_paths.items()},
        overrides=overrides,
    )


def main(argv: list[str]) -> None:
    configure_glibc_malloc()
    with commands.report_like_cli():
        run_command(flags.FLAGS, argv[1:])


if __name__ == "__main__":
    define_flags(flags.FLAGS)
    app.run(main)
