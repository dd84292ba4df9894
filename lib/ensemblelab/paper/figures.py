"""Our results drawn beside the paper's. A colour always means a method, and a marker a reading."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ensemblelab.display import plots
from ensemblelab.paper import design, verdicts
from ensemblelab.paper.design import ORACLE
from ensemblelab.paper.experiments import AS_PUBLISHED, CORRECTED, Evaluation

METHOD_COLOURS = {
    design.SUPER_LEARNER: plots.ACCENT,
    design.AVERAGE_BEFORE: plots.BLUE,
    design.AVERAGE_AFTER: plots.BLUE,
    design.VOTE: plots.GREEN,
    design.TOP_K: plots.PURPLE,
}
VERDICT_MARKS = {
    verdicts.HOLDS: ("s", plots.INK),
    verdicts.INCONCLUSIVE: ("|", plots.GREY),
    verdicts.FAILS: ("x", plots.INK),
}
LIMIT = 6  # points. A larger difference is written out, so that the usual ones stay visible


def against_published(ax: Axes, table: pd.DataFrame, both: bool = True, limit: float = np.inf) -> None:
    """One column of a paper's table, in long form."""
    ours = {reading: part[["reproduced", "low", "high"]] for reading, part in table.groupby("reading")}
    cells = table[table["reading"] == CORRECTED]
    colours = [METHOD_COLOURS.get(row, plots.INK) for row in cells["row"]]
    both = both and AS_PUBLISHED in ours
    if cells["published"].notna().any():
        plots.dots(ax, cells[["published"] * 3], plots.GREY, -0.28, "paper", marker="D", limit=limit)
    if both:
        plots.dots(ax, ours[AS_PUBLISHED], colours, hollow=True, limit=limit)
        plots.key(ax, f"ours, {AS_PUBLISHED}", hollow=True)
    plots.dots(ax, ours[CORRECTED], colours, 0.28 * both, limit=limit)
    plots.key(ax, f"ours, {CORRECTED}" if both else "ours")
    plots.name_rows(ax, list(cells["row"]))


def ensemble_table(table: pd.DataFrame, outcome: Evaluation) -> Figure:
    """Each method's lead over the best base learner, with paired intervals."""
    columns = table.groupby("column", sort=False)
    height = 1 + 0.38 * (table["row"].nunique() - 1)
    figure, axes = plots.panels(len(columns), height, sharey=True, squeeze=False)
    for ax, (name, part) in zip(axes[0], columns, strict=True):
        oracle, leads = part[part["row"] == ORACLE]["published"].iloc[0], part[part["row"] != ORACLE].copy()
        ours = [outcome.difference((cell.row, name), (ORACLE, name), cell.reading) for cell in leads.itertuples()]
        leads[["reproduced", "low", "high"]] = 100 * np.array(ours)
        against_published(ax, leads.assign(published=100 * (leads["published"] - oracle)), limit=LIMIT)
        ax.set_title(name)
    plots.about_zero(*axes[0], limit=LIMIT)
    figure.supxlabel("Test accuracy, in points above the best base learner (paired 95% intervals)", x=0.62, size=9)
    plots.legend(figure, axes[0, 0])
    return figure


def member_table(table: pd.DataFrame) -> Figure:
    columns = table.groupby("column", sort=False)
    figure, axes = plots.panels(len(columns), 2.3, sharex=True)
    for ax, (name, part) in zip(axes, columns, strict=True):
        against_published(ax, part, both=False)
        ax.set(title=name, xlabel="Test accuracy")
    plots.legend(figure, axes[0])
    return figure


def gains(panels: Mapping[str, Mapping[str, Sequence[Sequence[float]]]], rows: Sequence[str]) -> Figure:
    """`panels[title][method]` has an interval for each row: the method's accuracy minus the best member's."""
    figure, axes = plots.panels(len(panels), 4.3, sharey=True, squeeze=False)
    methods = list(dict.fromkeys(method for panel in panels.values() for method in panel))
    offsets = dict(zip(methods, np.linspace(-0.3, 0.3, len(methods)), strict=True))
    for ax, (title, panel) in zip(axes[0], panels.items(), strict=True):
        for method, leads in panel.items():
            plots.dots(ax, 100 * np.array(leads), METHOD_COLOURS[method], offsets[method], method, limit=LIMIT)
        plots.name_rows(ax, rows)
        ax.grid(False)
        for row in range(0, len(rows), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="#F4F4F4", zorder=0)
        ax.set_title(title)
    plots.about_zero(*axes[0], limit=LIMIT)
    figure.supxlabel("Test accuracy, in points above the best single network", x=0.6, size=9)
    plots.legend(figure, axes[0, -1])
    return figure


def verdict_table(panels: Mapping[str, pd.DataFrame]) -> Figure:
    """Each panel has one row of `verdicts.judge_all` for each claim."""
    figure, axes = plots.panels(len(panels), 6.5, sharey=True, squeeze=False, width=5.5 + 1.4 * len(panels))
    for ax, (title, part) in zip(axes[0], panels.items(), strict=True):
        markers, colours = zip(*part["verdict"].map(VERDICT_MARKS), strict=True)
        plots.dots(ax, 100 * part[["effect", "low", "high"]], colours, marker=markers, limit=LIMIT)
        plots.name_rows(ax, list(part["claim"]))
        ax.set(title=title, xlabel="Effect × 100")
    plots.about_zero(*axes[0], limit=LIMIT)
    for verdict, (marker, colour) in VERDICT_MARKS.items():
        plots.key(axes[0, 0], verdict, colour, marker)
    plots.legend(figure, axes[0, 0])
    return figure
