"""Plotting helpers. Grey is context; the accent is the thing to look at."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import ArrayLike

ACCENT, INK, BLUE, GREY = "#C2410C", "#222222", "#0369A1", "#999999"
STYLE = Path(__file__).with_name("style.mplstyle")


def panels(
    columns: int = 1, height: float = 3.0, rows: int = 1, width: float = 7.5, **options: Any
) -> tuple[Figure, Any]:
    matplotlib.style.use(STYLE)
    figure = Figure(figsize=(width, height))
    return figure, figure.subplots(rows, columns, **options)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y")
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def dots(ax: Axes, intervals: ArrayLike, colour: Any = ACCENT, offset: float = 0, label: str | None = None) -> None:
    """One row for each (value, low, high)."""
    value, low, high = np.asarray(intervals, dtype=float).T
    y = np.arange(len(value)) + offset
    ax.hlines(y, low, high, color=colour, linewidth=1)
    ax.scatter(value, y, s=16, color=colour, label=label, zorder=3)


def forest(ax: Axes, intervals: Mapping[str, Sequence[float]], colour: Any = ACCENT, zero: bool = True) -> None:
    dots(ax, list(intervals.values()), colour)
    name_rows(ax, list(intervals))
    if zero:
        ax.axvline(0, color=GREY, linewidth=0.8)


def legend(figure: Figure, ax: Axes) -> None:
    handles, labels = ax.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels))


def band(ax: Axes, x: ArrayLike, intervals: ArrayLike, label: str | None = None) -> None:
    """A line of (value, low, high), with its interval shaded."""
    value, low, high = np.asarray(intervals, dtype=float).T
    (line,) = ax.plot(np.asarray(x), value, "o-", markersize=3, label=label)
    ax.fill_between(np.asarray(x), low, high, color=line.get_color(), alpha=0.12, linewidth=0)


def matrix(ax: Axes, values: np.ndarray, names: Sequence[str]) -> None:
    ax.imshow(values, cmap="Oranges", vmax=1.8 * values.max(), aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        ax.text(column, row, "" if row == column else f"{value:.0f}", ha="center", va="center")
    ax.set_xticks(range(len(names)), names, rotation=40, ha="right")
    ax.set_yticks(range(len(names)), names)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def log_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")


def label_lines(ax: Axes) -> None:
    """Name each labelled line at its right end, moving the names apart where they would collide."""
    lines = [line for line in ax.get_lines() if not str(line.get_label()).startswith("_")]
    ax.autoscale_view()
    to_axes = ax.transScale + ax.transLimits
    ends = sorted(
        ((to_axes.transform(np.asarray(line.get_xydata())[-1])[1], line) for line in lines), key=lambda end: end[0]
    )
    heights = [height for height, _ in ends]
    for n in range(1, len(heights)):
        heights[n] = max(heights[n], heights[n - 1] + 0.065)
    shift = max(0, heights[-1] - 1)
    for height, (_, line) in zip(heights, ends, strict=True):
        ax.text(
            0.99,
            height - shift,
            str(line.get_label()),
            color=line.get_color(),
            transform=ax.transAxes,
            va="center",
            size=8,
        )
