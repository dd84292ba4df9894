"""Plotting helpers. Grey is context; the accent is the thing to look at."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, ScalarFormatter
from numpy.typing import ArrayLike

from ensemblelab.paper.design import ORACLE
from ensemblelab.paper.experiments import Outcome

ACCENT, INK, BLUE, GREY = "#C2410C", "#222222", "#0369A1", "#999999"
STYLE = Path(__file__).with_name("style.mplstyle")
READING_COLOURS = {"as-published": INK, "corrected": ACCENT}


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


def against_published(ax: Axes, table: pd.DataFrame, both: bool = True) -> None:
    """One column of a paper's table, in long form."""
    for offset, (reading, colour) in zip((-0.2, 0.2), READING_COLOURS.items(), strict=True):
        part = table[table["reading"] == reading]
        if both or reading == "corrected":
            dots(ax, part[["reproduced", "low", "high"]], colour, offset * both, f"ours, {reading}" if both else "ours")
    ax.plot(part["published"], range(len(part)), "D", color=GREY, markerfacecolor="white", label="paper")
    name_rows(ax, list(part["row"]))


def ensemble_table(table: pd.DataFrame, outcome: Outcome) -> Figure:
    """Each method's lead over the best base learner, with paired intervals."""
    columns = table.groupby("column", sort=False)
    figure, axes = panels(len(columns), 3.4, sharex=True, sharey=True, squeeze=False)
    for ax, (name, part) in zip(axes[0], columns, strict=True):
        oracle, leads = part[part["row"] == ORACLE]["published"].iloc[0], part[part["row"] != ORACLE].copy()
        ours = [outcome.difference((cell.row, name), (ORACLE, name), cell.reading) for cell in leads.itertuples()]
        leads[["reproduced", "low", "high"]] = 100 * np.array(ours)
        against_published(ax, leads.assign(published=100 * (leads["published"] - oracle)))
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
        ax.set_title(name)
    label = "Test accuracy, in points above the best base learner (paired 95% intervals)"
    if min(ax.dataLim.x0 for ax in axes[0]) < -10:
        ax.set_xscale("symlog", linthresh=2)
        ax.autoscale_view(scaley=False)
        ax.xaxis.set_major_locator(FixedLocator([-50, -20, -5, -2, -1, 0, 1, 2, 5]))
        ax.xaxis.set_major_formatter(ScalarFormatter())
        label += "\nThe scale is logarithmic beyond ±2"
    figure.supxlabel(label, x=0.62, size=9)
    legend(figure, axes[0, 0])
    return figure


def member_table(table: pd.DataFrame) -> Figure:
    columns = table.groupby("column", sort=False)
    figure, axes = panels(len(columns), 2.3, sharex=True)
    for ax, (name, part) in zip(axes, columns, strict=True):
        against_published(ax, part, both=False)
        ax.set(title=name, xlabel="Test accuracy")
    legend(figure, axes[0])
    return figure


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
