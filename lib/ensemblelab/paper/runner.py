"""Run the notebooks, and keep their results only if they succeed."""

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

import nbformat
import papermill
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

from ensemblelab.errors import InputError
from ensemblelab.files import atomic, write_text
from ensemblelab.paper.article import as_page
from ensemblelab.scores.library import load_library

PACKAGE = Path(__file__).parents[1]
NOTEBOOKS = PACKAGE / "notebooks" if (PACKAGE / "notebooks").is_dir() else PACKAGE.parents[1] / "notebooks"
SUMMARY = re.compile(r"(?<=<!-- summary -->\n).*?(?=<!-- /summary -->)", re.DOTALL)


class NotebookFailed(RuntimeError):
    pass


class OwnInterpreter(AsyncKernelManager):
    """Starts this very Python, whichever kernel the user has installed under the name python3."""

    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(**get_kernel_dict())


def execute(source: Path, parameters: Mapping[str, Any], figures: Path) -> nbformat.NotebookNode:
    """The executed notebook, with nothing in it that changes from run to run."""
    try:
        notebook = papermill.execute_notebook(
            source,
            None,
            {**parameters, "output": str(figures)},
            kernel_name="python3",
            kernel_manager_class=OwnInterpreter,
            progress_bar=False,
            extra_arguments=["--log-level=CRITICAL"],
        )
    except papermill.PapermillExecutionError as error:
        first = next(iter(error.source.splitlines()), "")
        where = f"{source.name} failed in cell {max(1, error.cell_index)} ({first})"
        raise NotebookFailed(f"{where}: {error.ename}: {error.evalue}") from None
    cells, count = [], 0
    for cell in notebook.cells:
        cell.metadata = {"tags": tags} if (tags := cell.metadata.get("tags")) else {}
        if "injected-parameters" in (tags or ()):
            if not parameters:
                continue
            cell.source, cell.id = re.sub(r"(?m)^output = .*\n?", "", cell.source), "injected"
        if cell.cell_type == "code":
            cell.execution_count = count = count + 1
            cell.outputs = merged(cell.outputs, count)
        cells.append(cell)
    notebook.cells = cells
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    return nbformat.from_dict(notebook)


def merged(outputs: list[Any], count: int) -> list[Any]:
    """A stream arrives in pieces that depend on timing."""
    kept: list[Any] = []
    for output in outputs:
        if "execution_count" in output:
            output.execution_count = count
        if kept and output.output_type == kept[-1].output_type == "stream" and output.name == kept[-1].name:
            kept[-1].text += output.text
        else:
            kept.append(output)
    return kept


def reproduce(folder: Path, parameters: Mapping[str, Any], only: Sequence[str] = (), sources: Path = NOTEBOOKS) -> None:
    """Write folder/figures and folder/notebooks. Each notebook gets those of `parameters` that it declares."""
    logging.getLogger("papermill").setLevel(logging.ERROR)
    notebooks = sorted(sources.glob("[0-9]*.ipynb"))
    if unmatched := [start for start in only if not any(path.name.startswith(start) for path in notebooks)]:
        raise InputError(f"No notebook starts with {unmatched[0]!r}: {', '.join(path.stem for path in notebooks)}.")
    chosen = [path for path in notebooks if path.name.startswith(tuple(only) or "")]
    declared = {path: set(papermill.inspect_notebook(path)) - {"output"} for path in chosen}
    known = set().union(*declared.values())
    if unknown := sorted(set(parameters) - known):
        raise InputError(f"No notebook has the parameter {unknown[0]!r}. They have: {', '.join(sorted(known))}.")
    for name, shipped in ("scores", None), ("studies", "studies"):
        if name in known:
            load_library(parameters.get(name), shipped)

    def run(path: Path) -> None:
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as staging:
            notebook = execute(path, {k: v for k, v in parameters.items() if k in declared[path]}, Path(staging))
            for made in Path(staging).iterdir():
                with atomic(folder / "figures" / made.name) as scratch:
                    shutil.copyfile(made, scratch)
        write_text(folder / "notebooks" / path.name, nbformat.writes(notebook) + "\n")
        if path.name.startswith("00_"):
            write_text(folder / "figures" / "article.html", as_page(notebook))
        print(f"{path.stem:<26}{time.perf_counter() - start:5.1f} s", file=sys.stderr)

    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for the kernels: the cores go to notebooks instead
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        list(pool.map(run, chosen))  # a failure cancels those that have not started
    if not parameters and (folder / "notebooks").resolve() == sources.resolve():
        refresh_readme(folder)


def refresh_readme(checkout: Path) -> None:
    """The README's headline is the overview notebook's summary."""
    readme, summary = checkout / "README.md", checkout / "figures" / "summary.md"
    if readme.exists() and summary.exists():
        write_text(readme, SUMMARY.sub(lambda _: summary.read_text("utf-8"), readme.read_text("utf-8")))
