"""Renders tables as Markdown, and their paired differences as plots, from the result files."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from experiments.tables.layout import Column, Row, Table
from experiments.tables.published import read_published_scores
from experiments.tables.trials import ExperimentRunner
from ovo_jax import files
from ovo_jax.evaluation import paired

_INTRODUCTION = """\
# Tables at the `{size}` size

`python -m experiments.tables page --size={size}` writes this page from `experiments/results/`.
[Results](results.md) describes the method and interprets the scores.

A cell holds our mean ± the standard deviation over runs, then the published score in square
brackets. A Δ row holds the mean difference from the baseline runs with the same seeds, and its 95%
confidence interval. Scores are on test data unless they say dev. "No data" means that the runs
lacked a source, such as the licensed TACRED. The [last section](#not-run) lists rows without a run.
"""
_MISSING_ROWS_INTRODUCTION = """\
## Not run

Each line needs a GPU, or else hours to days on a CPU. Its command also takes
[`--sources` and `--benchmark`](results.md#running-a-table).
"""


def write_page(
    path: Path, size: str, tables: Mapping[str, Table], runner: ExperimentRunner
) -> None:
    """Writes a Markdown page with every table.

    Args:
        path: The page. Its SVG plots are written to the directory with the same stem.
        size: The size that `tables` was built for.
        tables: The tables by name.
        runner: Locates the result files.
    """
    sections, missing_lines = [_INTRODUCTION.format(size=size)], []
    for name, table in tables.items():
        missing_rows = [row for row in table.rows if not _count_finished_trials(row, runner)]
        if missing_rows:
            missing_lines.append(_format_missing_rows(name, size, table, missing_rows))
        baselines = [row.baseline for row in table.rows]
        if all(row in missing_rows or row in baselines for row in table.rows):
            continue
        markdown = format_markdown(name, table, runner)
        sections.append(f"## {table.title}\n\n`{name}`. {table.caption}\n\n{markdown}\n")
        if plot := _plot_differences(table, runner):
            _write_svg(path.with_suffix("") / f"{name}.svg", plot)
            sections.append(f"![The paired differences]({path.stem}/{name}.svg)\n")
    if missing_lines:
        sections += [_MISSING_ROWS_INTRODUCTION, "".join(missing_lines)]
    files.write_text(path, iter(["\n".join(sections)]))


def format_markdown(name: str, table: Table, runner: ExperimentRunner) -> str:
    """Returns the rows of `table` that have results, with the published scores of `name`."""
    rows = (row for row in table.rows if _count_finished_trials(row, runner))
    lines = [
        ["", "Runs", *(column.title for column in table.columns)],
        ["---", *["--:"] * (1 + len(table.columns))],
        *(cells for row in rows for cells in _iter_row_lines(name, table, row, runner)),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _count_finished_trials(row: Row, runner: ExperimentRunner) -> int:
    return sum(map(runner.has_result, row.trials))


def _format_missing_rows(name: str, size: str, table: Table, rows: Sequence[Row]) -> str:
    titles = "all rows" if len(rows) == len(table.rows) else "; ".join(row.title for row in rows)
    is_licensed = any(trial.corpus == "ace05" for trial in table.trials)
    command = f"python -m experiments.tables {name} --size={size}"
    return f"- {table.title}{', which is licensed' * is_licensed}: {titles}. `{command}`\n"


def _iter_row_lines(
    table_name: str, table: Table, row: Row, runner: ExperimentRunner
) -> Iterator[list[str]]:
    """Yields the cells of the row's means, and then those of its differences if it has any."""
    published = read_published_scores(table_name).get(row.published_title or row.title, {})
    finished_count, trial_count = _count_finished_trials(row, runner), len(row.trials)

    def format_cell(column: Column) -> str:
        text = "no data"
        if values := [value for value in _read_values(row, column, runner) if value is not None]:
            text = paired.summarize_values(values).format_percent(column.scale)
        return f"{text} [{published[column.title]}]" if column.title in published else text

    progress = f"{finished_count} of " if finished_count < trial_count else ""
    yield [row.title, f"{progress}{trial_count}", *map(format_cell, table.columns)]
    differences = [_compute_difference(row, column, runner) for column in table.columns]
    if first_difference := next(filter(None, differences), None):
        cells = (
            difference.format_percent(column.scale) if difference else ""
            for difference, column in zip(differences, table.columns, strict=True)
        )
        yield ["Δ", str(first_difference.pairs), *cells]


def _read_values(row: Row, column: Column, runner: ExperimentRunner) -> list[Any]:
    """Returns the column's metric for each trial, or None where it is missing."""
    values: list[Any] = [runner.read_scores(trial) for trial in row.trials]
    for key in f"{row.path_prefix}/{column.path}".strip("/").split("/"):
        values = [value.get(key) if value else None for value in values]
    return values


def _compute_difference(
    row: Row, column: Column, runner: ExperimentRunner
) -> paired.Difference | None:
    if row.baseline is None:
        return None
    baseline_values = _read_values(row.baseline, column, runner)
    pairs = zip(baseline_values, _read_values(row, column, runner), strict=True)
    complete_pairs = [pair for pair in pairs if None not in pair]
    return paired.compute_paired_difference(complete_pairs) if complete_pairs else None


def _plot_differences(table: Table, runner: ExperimentRunner) -> Figure | None:
    columns = [column for column in table.columns if column.title in table.plotted_columns]
    rows = [
        row
        for row in table.rows
        if any(_compute_difference(row, column, runner) for column in columns)
    ]
    if not rows:
        return None
    plot = Figure((2 + 1.8 * len(columns), 0.9 + 0.25 * len(rows)), layout="constrained")
    subplots = plot.subplots(1, len(columns), sharex=True, sharey=True)
    for axes, column in zip(subplots, columns, strict=True):
        axes.axvline(0, color="gray", linewidth=0.8)
        axes.set_xlabel(f"Δ {column.title}")
        axes.spines[["top", "right"]].set_visible(False)
        for row_index, row in enumerate(rows):
            if difference := _compute_difference(row, column, runner):
                mean, interval, _ = difference
                half_width = interval and column.scale * (interval[1] - mean)
                axes.errorbar(column.scale * mean, row_index, xerr=half_width, fmt="oC0", ms=4)
    subplots[0].set_yticks(range(len(rows)), [row.title for row in rows])
    subplots[0].set_ylim(len(rows) - 0.5, -0.5)
    return plot


def _write_svg(path: Path, plot: Figure) -> None:
    """The output is deterministic, and has text elements instead of glyph outlines."""
    with (
        files.write_file_atomically(path) as temporary_path,
        matplotlib.rc_context({"svg.hashsalt": "", "svg.fonttype": "none"}),
    ):
        plot.savefig(temporary_path, format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
