"""Run the notebooks on a library, and collect their tables and figures."""

import logging
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import papermill
from joblib import cpu_count
from nbclient.exceptions import DeadKernelError

from ensemblelab.core.errors import InputError
from ensemblelab.core.files import atomic, write_text
from ensemblelab.core.library import MissingScores
from ensemblelab.paper.article import as_page
from ensemblelab.paper.conclusions import without_inapplicable
from ensemblelab.paper.notebook import execute, save
from ensemblelab.paper.parameters import chosen_library

PACKAGE = Path(__file__).parents[1]
# A wheel carries the notebooks inside the package; a clone has them at its root.
NOTEBOOKS = PACKAGE / "notebooks" if (PACKAGE / "notebooks").is_dir() else PACKAGE.parents[1] / "notebooks"
MOST_KERNELS = 4  # at once, since each holds a whole library in memory
ARTICLE = "00_"  # how the name starts of the notebook that reads the others' tables


class NotebookFailed(RuntimeError):
    """A cell raised an error, or the kernel died. The message names the notebook."""


def reproduce(folder: Path, parameters: Mapping[str, Any], only: Sequence[str] = (), sources: Path = NOTEBOOKS) -> None:
    """Write folder/figures and folder/notebooks. Each notebook gets those of `parameters` that it declares."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for the kernels: the cores go to notebooks instead
    chosen = choose(sources, only, folder)
    check(parameters, chosen)
    before = written_times(folder)
    articles = [path for path in chosen if path.name.startswith(ARTICLE)]
    others = [path for path in reversed(chosen) if path not in articles]  # the later ones take longest
    # A failure cancels the notebooks that have not started.
    with ThreadPoolExecutor(min(MOST_KERNELS, cpu_count())) as pool:
        finished = list(pool.map(lambda path: run(path, parameters, folder), others))
    for article in articles:
        if all(finished):
            finished.append(run(article, parameters, folder))
        else:
            report(article, "left out: it needs the tables of all the others.")
    if not any(finished) and written_times(folder) == before:
        raise InputError("The library lacks scores that each of these notebooks needs, so nothing was written.")


def choose(sources: Path, only: Sequence[str], folder: Path) -> list[Path]:
    """The notebooks whose names start with any of `only`, and for the article all that have not run into `folder`."""
    notebooks = sorted(sources.glob("[0-9]*.ipynb"))
    only = [start.zfill(2) for start in only]  # 4 means notebook 04
    if unmatched := [start for start in only if not any(path.name.startswith(start) for path in notebooks)]:
        raise InputError(f"No notebook starts with {unmatched[0]!r}: {', '.join(path.stem for path in notebooks)}.")
    starts = tuple(only) or ""  # every name starts with the empty text
    chosen = [path for path in notebooks if path.name.startswith(starts)]
    if any(path.name.startswith(ARTICLE) for path in chosen):
        return [path for path in notebooks if path in chosen or not (folder / "notebooks" / path.name).exists()]
    return chosen


def check(parameters: Mapping[str, Any], notebooks: Sequence[Path]) -> None:
    """Refuses a misspelt parameter or an unreadable library before any notebook starts."""
    known = {name for path in notebooks for name in papermill.inspect_notebook(path)} - {"output", "tables"}
    if unknown := sorted(set(parameters) - known):
        raise InputError(f"No notebook has the parameter {unknown[0]!r}. They have: {', '.join(sorted(known))}.")
    for name in {"scores", "studies"} & set(parameters):
        chosen_library(parameters[name])


def run(source: Path, parameters: Mapping[str, Any], folder: Path) -> bool:
    """Whether the notebook ran to its end. One that stops for want of scores keeps the tables that it had written."""
    start = time.perf_counter()
    declared = papermill.inspect_notebook(source)
    notebook = None
    with tempfile.TemporaryDirectory() as staging:
        given = {**parameters, "output": staging, "tables": str(folder.resolve() / "figures")}
        try:
            notebook = execute(source, {name: value for name, value in given.items() if name in declared})
        except DeadKernelError:
            raise NotebookFailed(f"{source.name} failed: its kernel died, perhaps for want of memory.") from None
        except papermill.PapermillExecutionError as error:
            if error.ename != MissingScores.__name__:
                first_line = error.source.partition("\n")[0]
                where = f"{source.name} failed in cell {max(1, error.cell_index)} ({first_line})"
                raise NotebookFailed(f"{where}: {error.ename}: {error.evalue}") from None
            report(source, f"left out{unwritten_tables(source, Path(staging))}: {error.evalue}")
        for made in Path(staging).iterdir():
            with atomic(folder / "figures" / made.name) as scratch:
                shutil.copyfile(made, scratch)
    if notebook is None:
        return False
    saved = save(notebook, source, folder / "notebooks")
    if source.name.startswith(ARTICLE):
        write_text(folder / "figures" / "article.html", as_page(without_inapplicable(notebook)))
    kept = "" if saved.name == source.name else f". Your edited notebook is kept, and this run is in {saved.name}."
    report(source, f"{time.perf_counter() - start:5.1f} s{kept}")
    return True


def written_times(folder: Path) -> dict[Path, int]:
    """When each table and figure was last written."""
    return {path: path.stat().st_mtime_ns for path in folder.glob("figures/*")}


def unwritten_tables(source: Path, figures: Path) -> str:
    """Those of the paper's tables that a notebook would have written, as words to add to a message."""
    numbers = sorted(map(int, re.findall(r"paper_table\(\D*(\d+)", source.read_text("utf-8"))))
    missing = [f"Table {number}" for number in numbers if not (figures / f"table_{number:02}.csv").exists()]
    return f" ({', '.join(missing)})" if missing else ""


def report(source: Path, outcome: str) -> None:
    """Prints one whole line, whichever thread calls."""
    sys.stderr.write(f"{source.stem:<26}{outcome}\n")
