import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

from conftest import shared
from ensemblelab import load_library
from ensemblelab.display import plots
from ensemblelab.paper import design
from ensemblelab.paper.article import as_page
from ensemblelab.paper.experiments import libraries_beside
from ensemblelab.paper.output import agreement
from ensemblelab.scores.library import DATA, complete_profiles
from ensemblelab.stats.intervals import Interval

ROOT = Path(__file__).parents[2]
NOTEBOOKS = {path.stem: nbformat.read(path, 4) for path in sorted((ROOT / "notebooks").glob("*.ipynb"))}


def prose(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def test_every_quotation_is_in_its_source():
    sources = " ".join(" ".join(shared(f"paper/{name}.txt").read_text("utf-8").split()) for name in ("paper", "slides"))
    in_notebooks = [quote for notebook in NOTEBOOKS.values() for quote in re.findall(r"(?m)^> (.+)", prose(notebook))]
    quotes = [*pd.read_csv(ROOT / "figures/verdicts.csv")["quote"], *in_notebooks]
    assert in_notebooks and [quote for quote in quotes if quote not in sources] == []


@pytest.mark.parametrize("name", list(NOTEBOOKS)[1:])
def test_each_figure_has_a_caption_and_each_notebook_a_lesson(name):
    assert "## What we learn" in prose(NOTEBOOKS[name])
    for cell in NOTEBOOKS[name].cells:
        shown = [output["data"] for output in cell.get("outputs", ())]
        if shown and "image/png" in shown[0]:
            assert shown[1]["text/markdown"].startswith("**Figure.** ")


def test_the_article_is_one_page_without_code():
    tags = []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    Reader().feed(page := as_page(NOTEBOOKS["00_overview"]))
    names, images = {tag for tag, _ in tags}, [attributes for tag, attributes in tags if tag == "img"]
    assert {"math", "table", "blockquote"} <= names and not {"script", "link", "pre"} & names
    assert len(images) == 2 and all(image["src"].startswith("data:image/png") and image["alt"] for image in images)
    assert "Abstract." in page and not re.search(r"load_library|\$|url\(|\*\*", page)


def test_what_agreement_says_is_true_of_any_numbers():
    random, said = np.random.default_rng(0), set()
    for effect, half, paper in random.normal(0, 0.004, (2000, 3)):
        low, high = effect - abs(half), effect + abs(half)
        truths = {
            "agrees in sign with": low * paper > 0 and high * paper > 0,
            "has the opposite sign to": low * paper < 0 and high * paper < 0,
            "is above": low > paper,
            "is below": high < paper,
            "is too uncertain to confirm": low <= min(0, paper) and max(0, paper) <= high,
            "is consistent with": low <= paper <= high,
        }
        verdict = agreement(Interval(effect, low, high), paper).split("**")[1]
        said.add(verdict)
        assert truths[verdict]
    assert said == set(truths)


@pytest.mark.parametrize("values", [[0.1, 3], [-40, -0.2], [-0.003, 0.001], [0, 0.5]])
def test_differences_have_ticks_on_both_sides_of_zero(values):
    _, ax = plots.panels()
    plots.dots(ax, [[value] * 3 for value in values], limit=6)
    plots.about_zero(ax, limit=6)
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    assert ticks[0] < 0 < ticks[-1]
    assert [text.get_text() for text in ax.texts] == (["−40.0"] if -40 in values else [])


def test_the_libraries_that_are_judged_side_by_side(tmp_path):
    library = load_library(shipped="quick")
    assert set(libraries_beside(library)) == set(complete_profiles())
    assert list(libraries_beside(library, "none")) == ["quick"]
    shutil.copytree(DATA / "quick", tmp_path / "again")
    assert list(libraries_beside(library, str(tmp_path / "again"))) == ["quick", "quick-2"]


def test_the_headlines_top_k_follows_from_the_scores():
    library = load_library()
    ranked = np.array(design.ALL_MEMBERS)[
        np.argsort(-library.right("validation", design.ALL_MEMBERS).mean(0), kind="stable")
    ]

    def accuracy(split, k):
        odds = np.exp(library.logits(split, ranked[:k]))
        return ((odds / odds.sum(2, keepdims=True)).sum(1).argmax(1) == library.labels(split)).mean()

    k = max(range(1, 27), key=lambda k: accuracy("validation", k))
    row = next(line for line in (ROOT / "figures/summary.md").read_text("utf-8").splitlines() if "top k" in line)
    assert row.split("|")[4].split()[0] == f"{accuracy('test', k):.4f}"
