"""Our results drawn beside the paper's."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, ScalarFormatter

from ensemblelab.display.plots import ACCENT, GREY, INK, dots, legend, name_rows, panels
from ensemblelab.paper.design import ORACLE
from ensemblelab.paper.experiments import Evaluation

READING_COLOURS = {"as-published": INK, "corrected": ACCENT}


def against_published(ax: Axes, table: pd.DataFrame, both: bool = True) -> None:
    """One column of a paper's table, in long form."""
    for offset, (reading, colour) in zip((-0.2, 0.2), READING_COLOURS.items(), strict=True):
        part = table[table["reading"] == reading]
        if both or reading == "corrected":
            dots(ax, part[["reproduced", "low", "high"]], colour, offset * both, f"ours, {reading}" if both else "ours")
    ax.plot(part["published"], range(len(part)), "D", color=GREY, markerfacecolor="white", label="paper")
    name_rows(ax, list(part["row"]))


def ensemble_table(table: pd.DataFrame, outcome: Evaluation) -> Figure:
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
