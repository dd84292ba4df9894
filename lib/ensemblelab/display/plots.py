"""Plotting helpers. Grey is context; the accent is the thing to look at."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, MultipleLocator
from numpy.typing import ArrayLike

ACCENT, INK, BLUE, GREY = "#C2410C", "#222222", "#0369A1", "#999999"
GREEN, PURPLE, GOLD = "#4D7C0F", "#7E22CE", "#CA9A04"
STYLE = Path(__file__).with_name("style.mplstyle")


def panels(
    columns: int = 1, height: float = 3.0, rows: int = 1, width: float = 7.5, **options: Any
) -> tuple[Figure, Any]:
    """Start a figure in the project's style, and return it with its axes. Sizes are in inches."""
    matplotlib.style.use(STYLE)
    figure = Figure(figsize=(width, height))
    return figure, figure.subplots(rows, columns, **options)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Label the rows that `dots` draws, from the top down."""
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y")
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def dots(
    ax: Axes,
    intervals: ArrayLike,
    colour: Any = ACCENT,
    offset: float = 0,
    label: str | None = None,
    *,
    marker: Any = "o",
    hollow: bool = False,
) -> None:
    """Draw each (value, low, high) on a row of its own. `colour` and `marker` are one for all, or one for each."""
    rows = np.asarray(intervals, dtype=float)
    colours, markers = np.broadcast_to(colour, len(rows)), np.broadcast_to(marker, len(rows))
    for row, ((value, low, high), ink, shape) in enumerate(zip(rows, colours, markers, strict=True)):
        y = row + offset
        ax.plot([low, high], [y, y], color=ink, linewidth=1)
        ax.plot(value, y, shape, color=ink, markersize=4, markerfacecolor="white" if hollow else ink, zorder=3)
    if label:
        key(ax, label, colours[0], markers[0], hollow)


def key(ax: Axes, label: str, colour: str = INK, marker: str = "o", hollow: bool = False) -> None:
    """Add an entry to the legend, without drawing anything."""
    ax.plot([], [], marker, color=colour, markersize=4, markerfacecolor="white" if hollow else colour, label=label)


def about_zero(*axes: Axes) -> None:
    """Give axes of differences one linear scale, with a line at zero and a tick on either side of it."""
    low = min(0, *(ax.dataLim.x0 for ax in axes))
    high = max(0, *(ax.dataLim.x1 for ax in axes))
    step = float(np.diff(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high))[0])
    room = 0.04 * (high - low)
    for ax in axes:
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
        ax.set_xlim(min(low, -step) - room, max(high, step) + room)
        ax.xaxis.set_major_locator(MultipleLocator(step))


def legend(figure: Figure, ax: Axes, columns: int | None = None) -> None:
    """Put the legend of one panel above the whole figure."""
    handles, labels = ax.get_legend_handles_labels()
    drawn = figure.legend(handles, labels, loc="outside upper center", ncols=columns or min(4, len(labels)))
    for text in drawn.texts:  # a user's label may have dollar signs
        text.set_parse_math(False)


def band(ax: Axes, x: ArrayLike, intervals: ArrayLike, label: str | None = None, **style: Any) -> None:
    """Draw a line through (value, low, high) triples, and shade their intervals."""
    value, low, high = np.asarray(intervals, dtype=float).T
    (line,) = ax.plot(np.asarray(x), value, marker="o", markersize=3, label=label, **style)
    ax.fill_between(np.asarray(x), low, high, color=line.get_color(), alpha=0.12, linewidth=0)


def log_ticks(ax: Axes) -> None:
    """Label a logarithmic x axis with plain numbers: 1, 3, 10, 30 and so on."""
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")
