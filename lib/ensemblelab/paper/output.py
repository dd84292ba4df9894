"""Where a notebook's tables and figures go. Each is written whole, and says which library it is about."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from IPython.display import Image, display
from matplotlib.figure import Figure

from ensemblelab.core.arrays import Array
from ensemblelab.core.files import atomic, write_csv, write_text
from ensemblelab.core.intervals import Interval
from ensemblelab.display.prose import Text, as_latex, fixed, literal, plus_minus, show
from ensemblelab.paper.published_tables import Cell, paired_differences
from ensemblelab.paper.readings import CORRECTED, READING_LABELS

LIBRARY_LABELS = {"paper": "full recipes", "paper-cpu": "full recipes, on a CPU", "short": "short schedule"}
STAMPS = {
    "paper": "our networks, trained by the full recipes; library: paper",
    "short": "our networks, trained on a short schedule; library: short",
    "paper and short": "our networks, by the full recipes and on a short schedule; libraries: paper, short",
    "quick": "quick library: scaled-down stand-ins, not the paper's full networks",
    "smoke": "smoke library: barely trained stand-ins, for rehearsal only",
    "pretrained": "pretrained library: frozen backbones with linear heads",
    "studies": "studies library: small networks trained on 10,000 images",
}


@dataclass(frozen=True)
class Output:
    """Writes into `folder`, and marks each table and figure with the library that it is about.

    Parameters
    ----------
    folder : str or Path
    profile : str
        The library's name.
    dataset : str
    """

    folder: str | Path
    profile: str
    dataset: str = "CIFAR-10"

    @property
    def stamp(self) -> str:
        """The words that name the library, under each figure and after each table's caption."""
        stamp = STAMPS.get(self.profile, self.profile)
        return stamp if self.dataset == "CIFAR-10" else f"{stamp}; on {self.dataset}"

    def path(self, file: str) -> Path:
        """Where a file of this name goes."""
        return Path(str(self.folder), file)  # papermill turns `-p output 2031` into a number

    def csv(self, name: str, frame: pd.DataFrame, digits: int = 4) -> None:
        """Writes a table without showing it. A column of intervals becomes three columns."""
        columns = {}
        if frame.index.name:
            frame = frame.reset_index()
        for title, column in frame.items():
            if any(isinstance(cell, Interval) for cell in column):
                ends = np.array([np.broadcast_to(cell, 3) for cell in column])  # a missing cell is missing three times
                columns[title], columns[f"{title} low"], columns[f"{title} high"] = ends.T
            else:
                columns[title] = column.tolist()
        columns["library"] = columns.pop("library", self.profile)  # a table of several libraries names each row's
        table = pd.DataFrame(columns)
        write_csv(table, self.path(f"{name}.csv"), float_format=lambda value: fixed(value, digits))

    def table(self, name: str, frame: pd.DataFrame, caption: str, digits: int = 4) -> Text:
        """Writes a table as CSV and LaTeX, and returns it for display."""
        self.csv(name, frame, digits)
        return self.typeset(name, frame, caption, digits)

    def typeset(self, name: str, frame: pd.DataFrame, caption: str, digits: int = 4) -> Text:
        """Writes a table as LaTeX alone, and returns it for display. The names of its rows and columns stay text."""
        write_text(self.path(f"{name}.tex"), f"% {' '.join(self.stamp.split())}\n{as_latex(frame, digits)}")
        escaped = frame.rename(index=literal, columns=literal)
        return show(escaped, digits, f"{caption} *({self.stamp})*")

    def paper_table(
        self,
        number: int,
        long: pd.DataFrame,
        caption: str,
        both: bool = False,
        values: Mapping[Cell, Array] | None = None,
    ) -> Text:
        """Writes the result of `beside_published`, and shows it in the paper's layout.

        The CSV has both readings, and the page only the single softmax, unless `both`. Given each cell's `values` on
        the test images, this also writes the rows' paired differences. If `long` has a `library` column, the cells
        that come from another library than this one are marked.
        """
        name = f"table_{number:02}"
        # The paper prints four decimals, but five for a few cells of Table 7.
        as_printed = long["published"].map(lambda value: f"{value:.5f}".removesuffix("0"), na_action="ignore")
        long = long.assign(published=as_printed.astype(object).fillna(""), library=long.get("library", self.profile))
        self.csv(name, long)
        if values:
            pairs = paired_differences(number, values)
            self.csv(f"{name}_differences", pairs.merge(long[["column", "library"]].drop_duplicates()))

        beside_paper = long["reading"].nunique() > 1  # another data set has one reading, and no published value
        both = both and beside_paper
        several = long["column"].nunique() > 1
        wide: dict[str, dict[str, str]] = {}
        for cell in long[both | (long["reading"] == CORRECTED)].itertuples():
            row = wide.setdefault(cell.row, {})
            prefix = f"{cell.column}: " if several else ""
            if beside_paper:
                row[f"{prefix}paper"] = cell.published or "–"
            title = READING_LABELS[cell.reading] if both else "ours"
            source = "" if cell.library == self.profile else f" ({cell.library} library)"
            row[prefix + title + source] = plus_minus((cell.reproduced, cell.low, cell.high))
        frame = pd.DataFrame(list(wide.values()), index=list(wide)).fillna("")
        margin = " ± is half a 95% interval." if long["low"].notna().any() else ""
        return self.typeset(name, frame, f"**Table {number}.** {caption}{margin}")

    def figure(self, name: str, figure: Figure) -> Image:
        """Writes a figure as PNG and PDF, with the same bytes on every run, and returns a preview."""
        figure.text(1, -0.005, self.stamp, ha="right", va="top", size=7.5, color="#666666")
        figure.draw_without_rendering()  # the layout is most of the work, so all three files share one
        for legend in figure.legends:  # or it would follow the edge of the cropped picture, up into the headline
            legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
        bounds, preview = figure.get_tightbbox().padded(0.1), io.BytesIO()
        # While a figure has any layout engine, even "none", matplotlib draws it twice for each file.
        with matplotlib.rc_context({"figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
            for suffix, metadata in (  # without dates and versions, which would change the bytes
                ("png", {"Software": None}),
                ("pdf", {"CreationDate": None, "Producer": None, "Creator": None}),
            ):
                with atomic(self.path(f"{name}.{suffix}")) as scratch:
                    figure.savefig(scratch, dpi=200, bbox_inches=bounds, metadata=metadata)
            figure.savefig(preview, format="png", dpi=100, bbox_inches=bounds, metadata={"Software": None})
        return Image(preview.getvalue())

    def captioned(self, name: str, figure: Figure, caption: str, number: int | None = None) -> Text:
        """Shows the figure, and returns its caption, which nbval then compares."""
        caption = " ".join(caption.split())
        image = self.figure(name, figure)
        image.alt = caption.partition(". ")[0]
        display(image)
        label = f"Figure {number}" if number else "Figure"
        return Text(f"**{label}.** {caption}")
