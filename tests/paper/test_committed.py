"""The committed notebooks and tables. None is run here: nbval does that."""

import re
import subprocess
import sys
from itertools import product

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output
from scipy import stats
from scipy.special import softmax

from conftest import ROOT, shared
from ensemblelab import load_library
from ensemblelab.core.library import DATA
from independent import scipy_weights

NOTEBOOKS = {path.stem: nbformat.read(path, 4) for path in sorted((ROOT / "notebooks").glob("[0-9]*.ipynb"))}
STRONG = ["vgg16", "resnet32", "resnet44", "resnet56", "resnet110-run0"]
WEAK = [f"googlenet-run{n}" for n in range(5)]
COLUMNS = {
    2: {
        "ResNet 8": [f"resnet8-run0-epoch{epoch}" for epoch in (70, 80, 90, 100)],
        "ResNet 110": [f"resnet110-run0-epoch{epoch}" for epoch in (70, 85, 100, 115)],
    },
    4: {f"ResNet {depth}": [f"resnet{depth}-run{n}" for n in range(4)] for depth in (8, 110)},
    8: {"Without NIN": STRONG, "With NIN": [*STRONG, "nin"]},
    9: {"Without GoogLeNet": STRONG, "With 3 GoogLeNets": STRONG + WEAK[:3], "With 5 GoogLeNets": STRONG + WEAK},
    10: {"All networks": None},
}


def prose(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def committed_table(number):
    return pd.read_csv(ROOT / f"figures/table_{number:02}.csv")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebooks_are_committed_executed_with_their_default_parameters(name):
    """nbval passes anything in a notebook that has no outputs."""
    cells = [cell for cell in NOTEBOOKS[name].cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert cells[0].metadata.tags == ["parameters"] and "injected-parameters" not in cells[1].metadata.get("tags", [])
    assert all(output.output_type in ("execute_result", "display_data") for output in outputs(NOTEBOOKS[name]))


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_each_notebook_has_figures_and_each_figure_a_caption(name):
    shown = [output.data for output in outputs(NOTEBOOKS[name])]
    after_figures = [shown[n + 1] for n, data in enumerate(shown) if "image/png" in data]
    assert after_figures and all("text/markdown" in data for data in after_figures)


def test_every_quotation_is_in_its_source():
    sources = " ".join(" ".join(shared(f"paper/{name}.txt").read_text("utf-8").split()) for name in ("paper", "slides"))
    quotes = [quote for notebook in NOTEBOOKS.values() for quote in re.findall(r"(?m)^> (.+)", prose(notebook))]
    assert quotes and [quote for quote in quotes if quote not in sources] == []


def test_nbval_fails_when_a_stored_number_changes(tmp_path):
    def cell(stored):
        data = dict.fromkeys(["text/plain", "text/markdown"], stored)
        result = new_output("execute_result", data, execution_count=1)
        source = "from ensemblelab.display.prose import say\nsay('0.9000')"
        return new_code_cell(source, execution_count=1, outputs=[result])

    nbformat.write(new_notebook(cells=[cell("0.9000"), cell("0.9001")]), tmp_path / "changed.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "changed.ipynb"]
    assert "1 failed, 1 passed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout


@pytest.mark.parametrize("number", range(1, 11))
def test_each_csv_holds_the_numbers_that_nbval_checks(number):
    texts = [o.data.get("text/markdown", "") for notebook in list(NOTEBOOKS.values())[1:8] for o in outputs(notebook)]
    (shown,) = [text for text in texts if text.startswith(f"**Table {number}.**")]
    lines = {line.split("|")[1].strip(): line for line in shown.splitlines() if line.startswith("|")}
    cells = committed_table(number).query("reading == 'corrected' or @number in (6, 7, 8)")
    assert all(f"{cell.reproduced:.4f}" in lines[cell.row] for cell in cells.itertuples())


@pytest.mark.parametrize("number", range(1, 11))
def test_every_published_cell_is_copied_and_has_a_value_beside_it(number):
    ours = committed_table(number)
    theirs = pd.read_csv(DATA / "published.csv").query(f"table == {number}")[["row", "column", "value"]]
    for reading in "as-published", "corrected":
        cells = ours[ours["reading"] == reading][["row", "column", "published"]]
        assert sorted(cells.to_numpy().tolist()) == sorted(theirs.to_numpy().tolist())
    assert ours["reproduced"].notna().all()


@pytest.mark.parametrize("number", range(1, 11))
def test_only_the_resnet_110_runs_come_from_another_library_and_they_are_marked(number):
    borrowed = committed_table(number).query("library != 'paper'")
    is_lacking = number in (3, 4) and bool(load_library(shipped="paper").unfinished)
    assert set(borrowed["column"]) == ({"ResNet 110"} if is_lacking else set())
    assert ("ours (short library)" in (ROOT / f"figures/table_{number:02}.tex").read_text("utf-8")) == is_lacking


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5, 6, 8, 9, 10])
def test_the_saved_differences_are_those_of_the_tables_cells(number):
    cells = committed_table(number).set_index(["row", "column", "reading"])["reproduced"]
    for pair in pd.read_csv(ROOT / f"figures/table_{number:02}_differences.csv").itertuples():
        expected = cells[pair.row, pair.column, pair.reading] - cells[pair.rival, pair.column, pair.reading]
        assert pair.low <= pair.difference <= pair.high and pair.difference == pytest.approx(expected, abs=1.1e-4)


@pytest.mark.parametrize("number", COLUMNS)
def test_the_tables_values_follow_from_the_shipped_scores(number):
    """By SciPy alone, with none of our combiners."""
    table = committed_table(number)
    ours = table.set_index(["row", "column", "reading"])["reproduced"]
    for (column, members), reading in product(COLUMNS[number].items(), ("as-published", "corrected")):
        (source,) = table[table["column"] == column]["library"].unique()
        library = load_library(shipped=source)
        squashed = np.array([reading == "as-published" and name != "nin" for name in members or library.names])[:, None]
        splits = [library.logits(split, members) for split in ("validation", "test")]
        validation, test = (np.where(squashed, softmax(logits, 2), logits) for logits in splits)
        predictions = {
            "Unweighted average (before softmax)": test.mean(1).argmax(1),
            "Unweighted average (after softmax)": softmax(test, 2).mean(1).argmax(1),
            "Majority vote": stats.mode(test.argmax(2), axis=1).mode,
            "Super Learner": (scipy_weights(validation, library.labels("validation")) @ test).argmax(1),
        }
        for row, predicted in predictions.items():
            accuracy = (predicted == library.labels("test")).mean()
            assert ours[row, column, reading] == pytest.approx(accuracy, abs=4e-4 if row == "Super Learner" else 1e-9)
