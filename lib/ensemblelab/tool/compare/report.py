"""A comparison as one self-contained HTML page with plots, or its table as CSV or LaTeX."""

import base64
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ensemblelab.core.errors import InputError
from ensemblelab.core.files import csv_text
from ensemblelab.display import plots
from ensemblelab.display.prose import as_latex
from ensemblelab.tool.compare.results import Comparison, describe_provenance, number, printable
from ensemblelab.tool.methods.catalogue import DEFAULT_METHOD

REPORTS = ".html", ".csv", ".tex"  # the suffixes that `report_text` knows
Thumbnail = Callable[[str], bytes | None]  # from an example's id to a small JPEG, if it has one
MOST_ROWS = 60  # of a plot, beyond which its names cannot be read
MOST_CORRELATED = 12  # members in the table of correlations, which must fit on a page
LISTED_EXAMPLES = 20
COLOURS = {"recommended": plots.ACCENT, "method": plots.INK, "member": plots.GREY}


def short(name: str) -> str:
    """Fit a name on a plot's axis, keeping both its ends, since runs often differ only in the last characters."""
    name = printable(name).replace("\n", " ")
    return name if len(name) <= 36 else f"{name[:17]}…{name[-17:]}"


def differences(comparison: Comparison) -> Figure:
    """Plot each member's and method's difference from the two baselines, with its interval."""
    entries = comparison.ranked()[:MOST_ROWS]
    colours = [
        plots.ACCENT if entry is comparison.recommended else COLOURS.get(entry.role, plots.GREY) for entry in entries
    ]
    figure, axes = plots.panels(2, 1.2 + 0.19 * len(entries), sharey=True)
    baselines = {"versus_best_member": "the best member (repaired, for methods)", "versus_average": "the plain average"}
    for ax, (key, baseline) in zip(axes, baselines.items(), strict=True):
        plots.dots(ax, [getattr(entry, key) for entry in entries], colours)
        plots.name_rows(ax, [short(entry.title) for entry in entries])
        ax.axvline(0, color=plots.GREY, linewidth=0.8)
        ax.set_title(f"Against {baseline}")
        ax.set_xlabel(f"Difference in {comparison.metric.name}", parse_math=False)
    for label, colour in COLOURS.items():
        axes[0].scatter([], [], s=16, color=colour, label=label)
    plots.legend(figure, axes[0])
    return figure


def weights(comparison: Comparison) -> Figure:
    """Plot the default method's weights, whichever is recommended. With several labels, there is a dot for each."""
    # The user's `methods` may leave the default out. The best that has weights then serves: the average always does.
    entry = min(comparison.methods, key=lambda entry: (not entry.has_weights, entry.name != DEFAULT_METHOD))
    values = np.asarray(entry.weights).reshape(len(comparison.members), -1)
    order = np.argsort(-values.mean(1).round(6), kind="stable")[:MOST_ROWS]
    figure, ax = plots.panels(height=1 + 0.19 * len(order))
    ax.barh(range(len(order)), values.mean(1)[order], height=0.6, color=plots.ACCENT)
    if values.shape[1] > 1:
        ax.plot(values[order], range(len(order)), ".", color=plots.INK)
    plots.name_rows(ax, [short(comparison.schema.names[position]) for position in order])
    ax.set_xlabel(f"Weight in {entry.name}, fitted on all validation rows")
    return figure


def out_of_fold_cells(c: Comparison) -> list[list[str]]:
    """Tabulate each out-of-fold score, which the recommendation rests on, beside the test score."""
    name = c.metric.name
    rows = [(e.title, e.out_of_fold[name], e.metrics[name]) for e in c.ranked()]
    rows.sort(key=lambda row: -c.metric.oriented(row[1]))
    return [["name", f"{name}, out of fold", "on the test rows"], *([a, number(x), number(y)] for a, x, y in rows)]


def correlation_cells(c: Comparison) -> list[list[str]]:
    """Tabulate how the best members' residuals correlate, as a triangle whose columns are numbered as its rows."""
    scorer, names = c.validation.scorer, c.schema.names
    leading = sorted(names, key=lambda name: -scorer.oriented(scorer.members[name]))[:MOST_CORRELATED]
    correlations = scorer.error_correlations([names.index(name) for name in leading])
    body = []
    for n, (name, row) in enumerate(zip(leading, correlations, strict=True), start=1):
        body.append([f"{n}. {name}", *(f"{r:.2f}".replace("nan", "") for r in row[:n])])
    return [["", *map(str, range(1, len(body) + 1))], *body]


def example_cells(c: Comparison) -> list[list[Any]]:
    """List the examples whose labels look most wrong, under a header."""
    first = c.per_example.head(LISTED_EXAMPLES).round(4)
    return [list(first), *first.to_numpy(object).tolist()]


def calibration_lines(c: Comparison) -> dict[str, Any]:
    """Place the curves of the best member, as it was saved, and of the recommendation in a square of side 100."""
    saved = next(entry for entry in c.members if entry.name == c.best_member)
    curves = {entry.title: np.asarray(entry.calibration) for entry in (saved, c.recommended)}
    ends = np.concatenate(list(curves.values())) if c.schema.task.numeric else np.arange(2.0)
    low, size = ends.min(), np.ptp(ends) or 1
    lines = [
        {
            "name": name,
            "points": [(round(100 * x, 1), round(100 - 100 * y, 1)) for x, y in (curve - low) / size],
            "gap": number(np.abs(curve[:, 0] - curve[:, 1]).mean()),
        }
        for name, curve in curves.items()
    ]
    return {"lines": lines, "low": f"{low:.3g}", "high": f"{low + size:.3g}"}


def embedded(figure: Figure) -> str:
    """Encode a figure as the text of a PNG, which the page can hold itself."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160)
    return base64.b64encode(image.getvalue()).decode()


def thumbnails(c: Comparison, thumbnail: Thumbnail) -> list[str]:
    """Encode the picture of each listed example, or give an empty text where there is none."""
    ids = c.per_example.iloc[:LISTED_EXAMPLES, 0]
    return [base64.b64encode(thumbnail(str(each)) or b"").decode() for each in ids]


def page(comparison: Comparison, thumbnail: Thumbnail | None) -> str:
    with matplotlib.style.context(plots.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the table beside the plot has every name in full
        images = {"differences": embedded(differences(comparison)), "weights": embedded(weights(comparison))}
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text("utf-8"), autoescape=True)
    return template.render(
        c=comparison,
        images=images,
        readings=[*describe_provenance(comparison.readings), *comparison.remarks],
        out_of_fold=out_of_fold_cells(comparison),
        used=[["member", "weight"], *([name, f"{weight:.3f}"] for name, weight in comparison.fitted.weights.items())],
        examples=example_cells(comparison),
        pictures=thumbnails(comparison, thumbnail) if thumbnail else [],
        correlations=correlation_cells(comparison),
        calibration=calibration_lines(comparison),
    )


def report_text(comparison: Comparison, suffix: str, thumbnail: Thumbnail | None = None) -> str:
    """Write the report in the format of a file with this suffix. A name without one gets the page."""
    match suffix.lower():
        case ".html" | "":
            return page(comparison, thumbnail)
        case ".csv":
            return str(csv_text(comparison.table.reset_index()))
        case ".tex":
            header, *rows = comparison.cells(everything=True)
            return as_latex(pd.DataFrame(rows, columns=header).set_index(header[0]))
    raise InputError(f"A report cannot be a {suffix} file. End its name in {' or '.join(REPORTS)}.")
