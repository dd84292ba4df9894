"""Executing one notebook, and saving it without destroying anyone's edits."""

import ast
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from ipykernel.kernelspec import get_kernel_dict
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from nbformat import NotebookNode

from ensemblelab.core.files import write_text


class OwnInterpreter(AsyncKernelManager):
    """Starts this very Python, whichever kernel the user has installed under the name python3."""

    @property
    def kernel_spec(self) -> KernelSpec:
        return KernelSpec(**get_kernel_dict())


def without_folders(source: str) -> str:
    """The injected parameters, less the runner's own folders. With black installed, one may span several lines."""
    assignments = map(ast.unparse, ast.parse(source).body)
    return "\n".join(line for line in assignments if not line.startswith(("output =", "tables =")))


def execute(source: Path, parameters: Mapping[str, Any]) -> NotebookNode:
    """The executed notebook, with nothing in it that changes from run to run."""
    notebook = papermill.execute_notebook(
        source,
        None,
        dict(parameters),
        kernel_name="python3",
        kernel_manager_class=OwnInterpreter,
        progress_bar=False,
        coalesce_streams=True,  # how printed text is cut into pieces depends on timing
        extra_arguments=["--log-level=CRITICAL"],
    )
    for cell in list(notebook.cells):
        if "injected-parameters" in cell.metadata.tags:
            cell.source = without_folders(cell.source)
            cell.id = digest(cell.source)
            if not cell.source:
                notebook.cells.remove(cell)
        # Timings go, and so does the empty list of tags that papermill gives every cell.
        cell.metadata = {k: v for k, v in cell.metadata.items() if k not in ("papermill", "execution") and v != []}
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate(code_cells, 1):  # the cell that was removed had a number too
        for part in cell, *cell.outputs:
            if "execution_count" in part:
                part.execution_count = count
    del notebook.metadata["papermill"]
    notebook.metadata.language_info = {"name": "python"}
    return nbformat.from_dict(notebook)


def digest(content: object) -> str:
    """A short checksum of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def cells_digest(notebook: NotebookNode) -> str:
    """A checksum of what a person writes: the cells without their outputs, or the parameters that `execute` added."""
    written = [cell for cell in notebook.cells if cell.get("id") != digest(cell.source)]
    return digest([(c.cell_type, c.source, c.metadata.get("tags", []), c.get("attachments", {})) for c in written])


def has_edits(path: Path, replacement: NotebookNode) -> bool:
    """Whether the file has cells that are neither those of its replacement, nor those that `save` left in it."""
    try:
        present = nbformat.reads(path.read_bytes(), 4)
    except FileNotFoundError:
        return False
    except (ValueError, AttributeError, nbformat.ValidationError):  # no longer a notebook, so somebody changed it
        return True
    return cells_digest(present) not in (cells_digest(replacement), present.metadata.get("cells_digest"))


def save(notebook: NotebookNode, source: Path, folder: Path) -> Path:
    """Writes the executed `source` into a folder, and returns where: under another name, if edits would be lost."""
    path = folder / source.name
    while has_edits(path, notebook):
        path = path.with_name(f"regenerated-{path.name}")
    if path.resolve() != source.resolve():  # so that a later version may replace this copy while it is unedited
        notebook.metadata["cells_digest"] = cells_digest(notebook)
    write_text(path, nbformat.writes(notebook) + "\n")
    return path
