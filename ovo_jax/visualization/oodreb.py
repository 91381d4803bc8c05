"""The OODREB report, as an HTML page and as text for the terminal."""

from collections.abc import Callable, Iterator
from typing import Any

from ovo_jax.evaluation.oodreb.benchmark import IN_DISTRIBUTION
from ovo_jax.evaluation.oodreb.report import Report
from ovo_jax.evaluation.tables import format_table
from ovo_jax.visualization import plots
from ovo_jax.visualization.rendering import format_percent, render_template

_SERIES_KEYS = ("in_distribution", "out_of_distribution")


def render_page(report: Report) -> Iterator[str]:
    """Renders a `report` from `evaluate_system` as HTML, in chunks."""
    return render_template(
        "oodreb",
        report=report,
        table=_build_table(report),
        notes=_list_notes(report),
        plots=_lay_out_plots(report),
    )


def format_summary(report: Report) -> str:
    """Formats the main table and the notes of a `report` from `evaluate_system` as text."""
    headers, *rows = _build_table(report)
    title = f"OODREB, {report['edition']} edition"
    return "\n".join([title, format_table(rows, headers), "", *_list_notes(report)])


def _build_table(report: Report) -> list[list[str]]:
    """Returns the header, and a row for each source and for the pooled sources."""
    metrics_by_row = dict(report["sources"])
    if report["in_distribution"]:
        metrics_by_row = {IN_DISTRIBUTION: report["in_distribution"]["rel"]} | metrics_by_row
    if report["pooled"]:
        metrics_by_row["pooled"] = report["pooled"]
    sample_counts = dict(report["scored_samples"])
    sample_counts["pooled"] = sum(sample_counts[source] for source in report["sources"])
    table = [["", "samples", "P", "R", "F1", "own F1", *(f"{a} F1" for a in report["attacks"])]]
    for name, metrics in metrics_by_row.items():
        rates = [metrics.get(key) for key in ("precision", "recall", "f1", "own_relations_f1")]
        attack_cells = [_format_attack_cell(rows.get(name)) for rows in report["attacks"].values()]
        table.append([name, f"{sample_counts[name]:,}", *map(format_percent, rates), *attack_cells])
    return table


def _format_attack_cell(metrics: dict[str, Any] | None) -> str:
    if metrics is None:
        return format_percent(None)
    suffix = "" if metrics["kept"] is None else f" ({metrics['kept']:.0%})"
    return format_percent(metrics["f1"]) + suffix


def _list_notes(report: Report) -> list[str]:
    notes = []
    for name, coverage in report["coverage"].items():
        if coverage["status"] != "complete":
            notes.append(f"{name} is {coverage['status']}. {coverage['note']}")
        if (scored_count := report["scored_samples"].get(name, 0)) < coverage["samples"]:
            notes.append(
                f"{name}: {scored_count:,} of {coverage['samples']:,} samples were scored."
            )
    if report["unanswered"]:
        notes.append(f"There were no predictions for {', '.join(report['unanswered'])}.")
    if not report["has_unseen_names"]:
        notes.append("The substitute attack was not run: DocRED-HWE's list of names is missing.")
    for task_name, reasons in report.get("invalid_triples", {}).items():
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
        notes.append(f"{task_name}: invalid triples, which count in no score: {counts or 'none'}.")
    for task_name, reasons in report.get("incomplete_responses", {}).items():
        counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())
        notes.append(f"{task_name}: incomplete responses, which a rerun requests again: {counts}.")
    return notes


def _lay_out_plots(report: Report) -> list[plots.ScatterPlot]:
    """Returns the three panels of the paper's Figure 2."""

    def list_points(series: int, compute_x: Callable[[int, int], float]) -> list[plots.Point]:
        return [
            plots.Point(
                x=compute_x(metrics["samples"], relation["training_documents"]),
                y=metrics["samples_f1"],
                label=label + (f" ({relation['expressions']})" if relation["expressions"] else ""),
                tooltip=(
                    f"{label} {relation['name'] or ''}: F1 {format_percent(metrics['samples_f1'])} "
                    f"on {metrics['samples']} samples; "
                    f"{relation['training_documents']} training documents"
                ),
                series=series,
            )
            for label, relation in report["relations"].items()
            if (metrics := relation[_SERIES_KEYS[series]]) and relation["training_documents"]
        ]

    by_count = [list_points(series, lambda _, train_count: train_count) for series in (0, 1)]
    by_ratio = [
        list_points(series, lambda test_count, train_count: test_count / train_count)
        for series in (0, 1)
    ]
    panels = [
        ("By amount of training", "training documents", by_count[0] + by_count[1]),
        ("In distribution", "dev documents per training document", by_ratio[0]),
        ("Out of distribution", "samples per training document", by_ratio[1]),
    ]
    return [plots.lay_out_scatter_plot(*panel) for panel in panels]
