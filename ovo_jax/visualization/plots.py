"""The geometry of scatter plots: F1 against a count or a ratio, and precision against recall."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 410, 12, 262  # In the view box of templates/plots.html.
_CHARACTER_WIDTH, _LINE_HEIGHT = 5.2, 10


class Point(NamedTuple):
    """A data point. Its `label` is drawn if it fits, and `series` selects its color."""

    x: float
    y: float
    label: str
    tooltip: str
    series: int = 0


class Marker(NamedTuple):
    """A point in view box coordinates. Its `label` is empty if it does not fit."""

    x: float
    y: float
    label: str
    tooltip: str
    series: int


class ScatterPlot(NamedTuple):
    """A plot's layout. Each tick is a view box coordinate and its text."""

    title: str
    x_label: str
    markers: list[Marker]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    y_label: str = "F1"


def lay_out_scatter_plot(title: str, x_label: str, points: Sequence[Point]) -> ScatterPlot:
    """Maps points to view box coordinates, with a logarithmic x axis.

    Args:
        title: The caption.
        x_label: The title of the x axis.
        points: The data. Points with x = 0 are omitted. Of two labels that would overlap, only the
            earlier one is drawn.

    Returns:
        The layout.
    """
    points = [point for point in points if point.x > 0]
    exponents = [math.log10(point.x) for point in points] or [0]
    min_exponent = math.floor(min(exponents))
    max_exponent = max(math.ceil(max(exponents)), min_exponent + 1)

    def scale_x(exponent: float) -> float:
        return _scale_x((exponent - min_exponent) / (max_exponent - min_exponent))

    markers = [
        Marker(scale_x(math.log10(p.x)), _scale_y(p.y), p.label, p.tooltip, p.series)
        for p in points
    ]
    for index, marker in enumerate(markers):
        hides_point = any(_hides_point(marker, other) for other in markers)
        if hides_point or any(_overlaps_label(marker, m) for m in markers[:index] if m.label):
            markers[index] = marker._replace(label="")
    x_ticks = [(scale_x(e), f"{10.0**e:,g}") for e in range(min_exponent, max_exponent + 1)]
    return ScatterPlot(title, x_label, markers, x_ticks, _list_percent_ticks(_scale_y))


def lay_out_precision_plot(title: str, points: Sequence[Point]) -> ScatterPlot:
    """Maps `points` of a recall and a precision, both from 0 to 1, to view box coordinates."""
    markers = [Marker(_scale_x(p.x), _scale_y(p.y), "", p.tooltip, p.series) for p in points]
    x_ticks, y_ticks = map(_list_percent_ticks, (_scale_x, _scale_y))
    return ScatterPlot(title, "recall", markers, x_ticks, y_ticks, "P")


def _scale_x(fraction: float) -> float:
    return round(_LEFT + (_RIGHT - _LEFT) * fraction, 1)


def _scale_y(fraction: float) -> float:
    return round(_BOTTOM - (_BOTTOM - _TOP) * fraction, 1)


def _list_percent_ticks(scale: Callable[[float], float]) -> list[tuple[float, str]]:
    return [(scale(percent / 100), str(percent)) for percent in range(0, 101, 25)]


def _hides_point(marker: Marker, other: Marker) -> bool:
    """A label is drawn above its marker and to the right of it."""
    x_distance, y_distance = other.x - marker.x, marker.y - other.y
    return 2 < x_distance < _estimate_label_width(marker) and -2 < y_distance < _LINE_HEIGHT


def _overlaps_label(first: Marker, second: Marker) -> bool:
    left, right = sorted((first, second))
    return abs(left.y - right.y) < _LINE_HEIGHT and right.x - left.x < _estimate_label_width(left)


def _estimate_label_width(marker: Marker) -> float:
    return _CHARACTER_WIDTH * (len(marker.label) + 2)
