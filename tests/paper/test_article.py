import re
import shutil
from html.parser import HTMLParser

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from scipy.special import log_softmax
from test_conclusions import calls_of
from test_parameters import call, small_library  # noqa: F401

from conftest import ROOT
from ensemblelab import InputError, load_library
from ensemblelab.paper import fitting_sets
from ensemblelab.paper.article import as_page
from ensemblelab.paper.conclusions import NOTICE
from independent import scipy_weights

ARTICLE = nbformat.read(ROOT / "notebooks/00_overview.ipynb", 4)
PROSE = "\n".join(cell.source for cell in ARTICLE.cells if cell.cell_type == "markdown")
COMPUTED = "\n".join(out["data"].get("text/markdown", "") for cell in ARTICLE.cells for out in cell.get("outputs", ()))


def test_the_article_is_one_page_without_code():
    tags = []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    Reader().feed(page := as_page(ARTICLE))
    names, images = {tag for tag, _ in tags}, [attributes for tag, attributes in tags if tag == "img"]
    assert {"math", "table", "blockquote"} <= names and not {"script", "link", "pre"} & names
    assert len(images) >= 2 and all(image["src"].startswith("data:image/png") and image["alt"] for image in images)
    assert "Abstract." in page and not re.search(r"load_library|\$|url\(|\*\*", page)


@pytest.mark.parametrize("kind", ["Figure", "Table"])
def test_figures_and_tables_are_numbered_in_order_and_referred_to(kind):
    numbers = re.findall(rf"\*\*{kind} (\d+)\.\*\*", COMPUTED)
    assert numbers and numbers == [str(n) for n in range(1, len(numbers) + 1)]
    assert set(re.findall(rf"(?<![Tt]heir )(?<!\*){kind} (\d+)", PROSE + COMPUTED)) == set(numbers)


def test_the_references_are_the_works_that_are_cited():
    text, references = PROSE.split("## References")
    entries = re.findall(r"(?m)^- ((?:van der )?\w+).*?\((\d{4})\)", references)
    cited = re.findall(
        r"((?:van der )?[A-Z]\w+)(?: et al\.| and \w+|, \w+ and [\w ]+?)?,? \(?(\d{4})\)", text + COMPUTED
    )
    assert entries and set(entries) == set(cited)


def test_the_lead_over_the_top_k_follows_from_the_scores_by_scipy_alone():
    library = load_library(shipped="paper")
    members = ["vgg16", "resnet32", "resnet44", "resnet56", "resnet110-run0", *(f"googlenet-run{n}" for n in range(5))]
    logits = np.concatenate([library.logits(split, members) for split in ("validation", "test")])
    labels = np.concatenate([library.labels(split) for split in ("validation", "test")])

    def losses(scores, rows):
        return -log_softmax(scores[rows], axis=2)[np.arange(rows.sum()), :, labels[rows]].mean(0)

    differences = []
    for rows in fitting_sets(labels):
        averages = logits[:, losses(logits, rows).argsort()].cumsum(1) / np.arange(1, 11)[:, None]
        top_k = averages[:, losses(averages, rows).argmin()]
        weighted = scipy_weights(logits[rows], labels[rows]) @ logits
        accuracies = [np.mean(scores[~rows].argmax(1) == labels[~rows]) for scores in (weighted, top_k)]
        differences.append(accuracies[0] - accuracies[1])
    leads = pd.read_csv(ROOT / "figures/leaving_out.csv", index_col=["experiment", "library"])["Super Learner − top k"]
    assert leads["five + 5 GoogLeNets", "paper"] == pytest.approx(np.mean(differences), abs=1e-4)


@pytest.fixture
def tables(tmp_path):
    """The committed tables, but with one number that the prose quotes changed."""
    folder = shutil.copytree(ROOT / "figures", tmp_path / "run/figures")
    gains = pd.read_csv(folder / "leaving_out.csv")
    gains.assign(**{"Super Learner": 0.03}).to_csv(folder / "leaving_out.csv", index=False)
    return folder


def test_a_number_that_no_longer_matches_its_table_stops_the_article(call, tables):  # noqa: F811
    with pytest.raises(AssertionError, match=r"this run gives \[3\.0\]"):
        call("00", tables=str(tables))


def test_the_prose_is_withdrawn_if_a_notebook_that_it_quotes_had_other_parameters(call, tables, capsys):  # noqa: F811
    (tables.parent / "notebooks").mkdir()
    injected = new_code_cell("margin = 0.01", metadata={"tags": ["injected-parameters"]})
    nbformat.write(new_notebook(cells=[injected]), tables.parent / "notebooks/08_verdicts.ipynb")
    call("00", tables=str(tables))
    assert NOTICE in capsys.readouterr().out


def test_tables_about_another_library_are_refused(call, tables, tmp_path):  # noqa: F811
    small_library(tmp_path / "scores", {"nin": "nin"})
    with pytest.raises(InputError, match="paper library, not mine"):
        call("00", scores="scores", tables=str(tables))


def test_every_figure_in_the_readmes_findings_is_one_that_the_article_asserts():
    """The README quotes the article's own phrases, so `scripts/restate.py` keeps both up to date."""
    readme = (ROOT / "README.md").read_text("utf-8")
    findings = " ".join(readme.partition("## What we found")[2].partition("\n## ")[0].split())
    for call_of_stated in calls_of("stated", ARTICLE.cells):
        phrase = call_of_stated.args[0].value
        assert phrase not in findings or phrase in readme  # a line break inside would hide it from that script
        findings = findings.replace(phrase, "")
    assert "Super Learner" in findings and re.findall(r"\d\.\d+", findings) == []
