"""Hand-written conclusions, which are about the shipped libraries, and are held to the numbers that they quote.

A conclusion is a Markdown cell and the code cell before it, both tagged `shipped`. docs/notebooks.md has an example.
"""

import re
from dataclasses import dataclass

import numpy as np
from IPython.display import display
from matplotlib.figure import Figure
from nbformat import NotebookNode
from numpy.typing import ArrayLike

from ensemblelab.core.library import DATA, is_complete
from ensemblelab.display.prose import Text

TAG = "shipped"
NOTICE = (
    "> **The conclusions next to this note are not about this run.** They were written by hand about the shipped "
    "scores and the default parameters. Go by the tables and figures."
)
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")


@dataclass(frozen=True)
class Shipped:
    """Whether a notebook's hand-written conclusions are about this run of it.

    Parameters
    ----------
    unless : list
        An entry for each parameter that can change a result. It is true, or not empty, if the parameter was changed.
    """

    unless: list[object]

    def __bool__(self) -> bool:
        # The conclusions were written about a `paper` library of 23 members, so the other three withdraw them too.
        return not (any(self.unless) or is_complete(DATA / "paper"))

    def applies(self) -> bool:
        """Whether they are. If not, this shows a notice, which marks them under papermill and in Jupyter alike."""
        if not self:
            display(Text(NOTICE))
        return bool(self)

    def headline(self, figure: Figure, claim: str) -> Figure:
        """Writes a figure's claim above it, unless this is another run than the one that it was written about."""
        if self:
            figure.text(0.005, 1.02, claim, size=11.5)
        return figure


def stated(text: str, *values: ArrayLike, scale: float = 1) -> None:
    """Assert that the numbers which a conclusion quotes are these values.

    The last decimal may be off by one, since it can differ between processors. Whole numbers must be as rounded.

    Parameters
    ----------
    text : str
        Words of the conclusion, with one number for each value.
    *values : float, Interval or array-like
        An interval counts as three values.
    scale : float
        What the values are multiplied by first: 100 turns accuracies into points.

    Examples
    --------
    >>> stated("by 1.59 points [1.20, 1.98]", (0.0159, 0.0120, 0.0198), scale=100)
    """
    computed = scale * np.hstack(values)
    quoted = NUMBER.findall(text.replace("−", "-"))
    for number, value in zip(quoted, computed, strict=True):
        decimals = len(number.partition(".")[2])
        tolerance = 10.0**-decimals if decimals else 0.5
        if not abs(float(number.replace(",", "")) - value) <= tolerance + 1e-12:
            raise AssertionError(f"The text says {text!r}, but this run gives {computed.round(decimals + 2).tolist()}.")


def without_inapplicable(notebook: NotebookNode) -> NotebookNode:
    """An executed notebook without its hand-written conclusions, if it showed the notice that they do not apply."""
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())]
    if not any(data.get("text/markdown") == NOTICE for data in shown):
        return notebook
    return NotebookNode(notebook, cells=[cell for cell in notebook.cells if TAG not in cell.metadata.get("tags", ())])
