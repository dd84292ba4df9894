import io
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ensemblelab as el
from ensemblelab.tool.compare.report import report_text
from synthetic import library

X, Y = library(examples=600)


HOSTILE = "<img src=x onerror=document.title=1>$^$"


@pytest.fixture
def report(cli):
    np.savez("all.npz", **{HOSTILE: X[:, 0], "plain": X[:, 1], "labels": Y})
    cli("compare all.npz --methods super-learner --report report.html")
    return Path("report.html").resolve()


def test_the_report_is_self_contained_and_escaped(report):
    page = report.read_text()
    assert page.count("<img") == page.count('src="data:image/png') == 2
    markup = re.sub(r"data:image/png;base64,[\w+/=]+", "", page).replace("http-equiv", "")
    assert markup.rstrip().endswith("</html>")
    assert not re.search(r"http|//|href=|url\(|@import|<script|<link", markup)


def test_the_report_in_a_browser(report, tmp_path):
    if not (browser := shutil.which("google-chrome") or shutil.which("chromium")):
        pytest.skip("needs Chrome or Chromium on PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    page = subprocess.check_output([browser, *flags, "--dump-dom", report.as_uri()], text=True, timeout=120)
    assert "<title>Ensemble comparison</title>" in page
    assert "<td>&lt;img src=x" in page


def test_the_report_lists_twenty_examples(report):
    section = report.read_text().partition("Examples to look at")[2].partition("</table>")[0]
    assert section.count("<tr") == 1 + 20
    assert "p_label" in section


@pytest.fixture(scope="module")
def comparison():
    names = ["=1+1", r"\input{x}_$%&#~^", "[a|b]", "*"]
    return el.compare(X, Y, names=names, metric="nll", methods=["super-learner"])


def test_the_table_as_csv(comparison):
    table = pd.read_csv(io.StringIO(report_text(comparison, ".CSV")), index_col="name")
    pd.testing.assert_frame_equal(table, comparison.table.rename({"=1+1": "'=1+1"}))
    with pytest.raises(el.InputError, match=r"\.tex"):
        report_text(comparison, ".pdf")


def test_the_table_as_latex_keeps_names_as_text(comparison, tmp_path):
    table = report_text(comparison, ".tex")
    assert r"input\{x\}\_\$\%\&\#" in table and r"\input" not in table
    assert f"{comparison.table['nll']['super-learner']:.4f}" in table
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{table}\end{{document}}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


def test_thumbnails_stand_beside_the_examples_that_have_one(comparison):
    second = str(comparison.per_example.iloc[1, 0])
    page = report_text(comparison, ".html", {second: b"picture"}.get)
    assert re.findall(r'alt="(\w+)" src="data:image/jpeg;base64,(.*?)"', page) == [(second, "cGljdHVyZQ==")]
    assert ">image<" not in report_text(comparison, ".html", lambda _: None)
