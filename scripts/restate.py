"""Bring the numbers in the notebooks' conclusions up to date, after a method or a library has changed.

    python scripts/restate.py [NN...]

It runs the notebooks that start with NN, or all of them, and rewrites each phrase that they pass to `stated`: in the
code, in the prose and, for the article, in the README. It prints each change, since a new number may need a new
sentence. An `assert` that no longer holds stops it. Afterwards, run ./run_all.sh to renew the outputs.
"""

import os
import re
import sys
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import nbformat
import numpy as np
from nbformat import NotebookNode
from numpy.typing import ArrayLike

from ensemblelab import paper

ROOT = Path(__file__).parents[1]
NUMBER = re.compile(r"[−+-]?\d+(?:,\d{3})*(?:\.\d+)?")


def restated(text: str, *values: ArrayLike, scale: float = 1) -> str:
    """Put these values in place of a phrase's numbers, in the same style."""
    remaining = list(scale * np.hstack(values))

    def written(old: re.Match[str]) -> str:
        decimals = len(old[0].partition(".")[2])
        sign = "+" if old[0].startswith("+") else ""
        return f"{round(remaining.pop(0), decimals) + 0.0:{sign},.{decimals}f}".replace("-", "−")

    return NUMBER.sub(written, text)


def changed_phrases(notebook: NotebookNode) -> dict[str, str]:
    """Run a notebook's code, and return the new form of each phrase whose numbers have moved."""
    phrases: dict[str, str] = {}

    def record(text: str, *values: ArrayLike, scale: float = 1) -> None:
        new = restated(text, *values, scale=scale)
        if phrases.setdefault(text, new) != new:
            raise ValueError(f"{text!r} is stated twice, with different values. Quote more of each sentence.")

    namespace = {"__name__": "__main__"}
    with patch.object(paper, "stated", record), redirect_stdout(StringIO()):
        for cell in notebook.cells:
            if cell.cell_type == "code":
                exec(cell.source, namespace)
    return {old: new for old, new in phrases.items() if old != new}


def with_phrases(text: str, phrases: dict[str, str]) -> str:
    """Replace all the phrases in one pass, the longest first, and never part of a longer number."""
    if not phrases:
        return text
    any_phrase = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    return re.sub(rf"(?<![\d.−])(?:{any_phrase})(?!\.?\d)", lambda old: phrases[old[0]], text)


def main(starts: list[str]) -> None:
    os.chdir(ROOT)  # so that the article reads the tables that the other notebooks have just written
    article, *others = sorted(Path("notebooks").glob("[0-9]*.ipynb"))
    for path in *others, article:
        if not path.name.startswith(tuple(starts) or ""):
            continue
        notebook = nbformat.read(path, 4)
        phrases = changed_phrases(notebook)
        for old, new in phrases.items():
            print(f"{path.stem}: {old}  →  {new}")
        for cell in notebook.cells:
            if "shipped" in cell.metadata.get("tags", ()):
                cell.source = with_phrases(cell.source, phrases)
        nbformat.write(notebook, path)
        if path == article:
            readme = Path("README.md")
            readme.write_text(with_phrases(readme.read_text("utf-8"), phrases), "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
