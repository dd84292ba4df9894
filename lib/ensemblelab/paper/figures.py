"""Our results drawn beside the paper's.

In every notebook a colour means a method, as in METHOD_COLOURS, and anything else is black or grey. A grey diamond is
the paper's number, and a filled circle is ours.
"""

from collections.abc import Mapping
from textwrap import fill

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ensemblelab.core import intervals
from ensemblelab.core.arrays import Array
from ensemblelab.display import plots
from ensemblelab.paper.published_tables import ORACLE, Cell
from ensemblelab.paper.readings import CORRECTED

METHOD_COLOURS = {  # by the names in the tables, and by those that the `methods` parameter takes
    **dict.fromkeys(["Super Learner", "super-learner"], plots.ACCENT),
    **dict.fromkeys(["Shrunk Super Learner", "shrunk-super-learner"], plots.GOLD),
    **dict.fromkeys(["Unweighted average (before softmax)", "Unweighted average (after softmax)"], plots.BLUE),
    "Majority vote": plots.GREEN,
    "Average of the top k": plots.PURPLE,
}
DODGE = 0.28  # of a row's height: how far the paper's marker lies above ours


def against_published(ax: Axes, table: pd.DataFrame) -> None:
    """Draw one column of a table in long form: the paper's values, and ours with the single softmax."""
    single = table[table["reading"] == CORRECTED]
    if single["published"].notna().any():
        plots.dots(ax, single[["published"] * 3], plots.GREY, -DODGE, "the paper", marker="D")
    plots.dots(ax, single[["reproduced", "low", "high"]], [METHOD_COLOURS.get(row, plots.INK) for row in single["row"]])
    plots.key(ax, "ours")
    plots.name_rows(ax, list(single["row"]))


def ensemble_table(table: pd.DataFrame, right: Mapping[Cell, Array]) -> Figure:
    """Draw each method's lead over the best base learner, with paired intervals, and a panel for each column."""
    columns = table.groupby("column", sort=False)
    height = 1 + 0.3 * (table["row"].nunique() - 1)
    figure, (axes,) = plots.panels(len(columns), height, sharey=True, squeeze=False)
    for ax, (name, part) in zip(axes, columns, strict=True):
        oracle = part[part["row"] == ORACLE]["published"].iloc[0]
        leads = part[part["row"] != ORACLE].copy()
        ours = [
            intervals.paired(right[cell.row, name, cell.reading], right[ORACLE, name, cell.reading])
            for cell in leads.itertuples()
        ]
        leads[["reproduced", "low", "high"]] = 100 * np.array(ours)
        against_published(ax, leads.assign(published=100 * (leads["published"] - oracle)))
        ax.set_title(fill(name, 14), parse_math=False)  # a narrow panel holds about so many letters

    # A point is equally wide in every panel, but each reaches only as far to the left as its own losses do.
    plots.about_zero(*axes)
    for ax in axes:
        left, right_end = ax.get_xlim()
        ax.set_xlim(left=max(left, min(1.1 * ax.dataLim.x0, -right_end)))
    axes[0].get_gridspec().set_width_ratios([np.ptp(ax.get_xlim()) for ax in axes])
    figure.supxlabel("Test accuracy, in points above the best base learner (paired 95% intervals)", x=0.62, size=9)
    plots.legend(figure, axes[0])
    return figure
