"""The stored ResNet 8 that stands behind the manual's section on the paper's recipes."""

import subprocess
import sys

from conftest import ROOT
from ensemblelab import load_library
from ensemblelab.training.profiles import paper


def table_cells(text):
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in text.splitlines() if line[:2] == "| "]


def test_the_run_followed_the_recipe_as_it_stands():
    library = load_library(ROOT / "benchmarks/paper-run", partial=True)
    recipe = next(recipe for recipe in paper() if recipe.name == "resnet8-run0")
    stored = {name: library.record(name) for name in library.names}
    assert {name: record["epochs"] for name, record in stored.items()} == recipe.members
    assert {record["recipe_digest"] for record in stored.values()} == {recipe.digest}


def test_the_manual_has_the_table_that_the_script_prints():
    printed = subprocess.check_output([sys.executable, ROOT / "benchmarks/paper_recipe.py"], text=True)
    section = (ROOT / "docs/benchmarks.md").read_text("utf-8").partition("## The paper's recipes")[2]
    table = next(paragraph for paragraph in section.split("\n\n") if paragraph.startswith("|"))
    assert table_cells(printed) == table_cells(table)
