"""Text and tables for notebooks, in forms that nbval compares digit for digit."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from inspect import cleandoc

import pandas as pd
from tabulate import tabulate

from ensemblelab.core.intervals import Interval, fixed

# What pandas does not escape. After a line's end, LaTeX would take [ or * for an option, and it misprints the others.
LATEX_SIGNS = str.maketrans({"[": "{[}", "*": "{*}", "<": "$<$", ">": "$>$", "|": "$|$", "−": "$-$"})


@dataclass(frozen=True, repr=False)
class Text:
    """Markdown that a notebook renders, and that nbval compares as plain text."""

    markdown: str

    def __repr__(self) -> str:
        return self.markdown

    def _repr_markdown_(self) -> str:
        return self.markdown


def say(text: str) -> Text:
    """Make a paragraph of text that has computed numbers in it."""
    return Text(cleandoc(text))


def literal(text: object) -> str:
    """Escape a user's words, so that Markdown shows them as they are."""
    # An underscore is markup only at a word's edge, and a bracket only where it would start a link's address.
    return re.sub(r"[\\`*|$]|\b_|_\b|\](?=\()", r"\\\g<0>", html.escape(" ".join(str(text).split()), quote=False))


def as_text(frame: pd.DataFrame, digits: int = 4) -> pd.DataFrame:
    """Write out a table's cells, with fixed decimals and a dash for what is missing. Its index becomes a column."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return "–" if pd.isna(value) else fixed(value, digits)
        return plus_minus(value) if isinstance(value, Interval) else str(value)

    rows = [[str(name), *map(cell, values)] for name, *values in frame.itertuples(name=None)]
    return pd.DataFrame(rows, columns=[str(frame.index.name or ""), *map(str, frame.columns)])


def show(frame: pd.DataFrame, digits: int = 4, caption: str = "") -> Text:
    """Lay out a table under its caption. Its cells are Markdown."""
    table = tabulate(as_text(frame, digits), "keys", "github", disable_numparse=True, showindex=False)
    return Text(f"{caption}\n\n{table}".lstrip())


def as_latex(frame: pd.DataFrame, digits: int = 4) -> str:
    """Write a table as a `tabular` with booktabs' rules, in which every cell stands for itself."""
    styler = as_text(frame, digits).style.hide().format(escape="latex").format_index(escape="latex", axis=1)
    latex = styler.to_latex(hrules=True, column_format="l" + "r" * frame.shape[1])
    return str(latex.translate(LATEX_SIGNS))


def plus_minus(interval: Sequence[float]) -> str:
    """Write a table's cell: the value, and half the width of its interval if it has one."""
    value, low, high = interval
    return fixed(value, 4) + ("" if pd.isna(low) else f" ± {(high - low) / 2:.4f}")


def joined(names: Iterable[str]) -> str:
    """List names as a sentence does: "a, b and c"."""
    *others, last = map(literal, names)
    return f"{', '.join(others)} and {last}" if others else last
