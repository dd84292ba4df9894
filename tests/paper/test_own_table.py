"""A researcher's way to a table of their own: their methods, their members and LaTeX."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from test_parameters import call, small_library, table  # noqa: F401

from ensemblelab import InputError, SuperLearner
from ensemblelab.core import store
from ensemblelab.display.prose import as_latex
from ensemblelab.paper import METHOD_COLOURS, with_methods

pytestmark = pytest.mark.filterwarnings("ignore::ensemblelab.EnsembleWarning")  # so few rows can be separable
RULES = """
import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

instance = LogisticRegression()
make = lambda: instance
median = lambda logits: np.median(logits, axis=1)
trimmed = lambda logits, cut=1: np.sort(logits, axis=1)[:, cut:-cut].mean(1)
wrong_axis = lambda logits: logits.mean(0)
probabilities = lambda logits: softmax(logits, 2).mean(1)
undefined = lambda logits: np.nan * logits[:, 0]
"""
AWKWARD = ["R&D 50% #1_a", r"\input{x} $y^2$ ~z", "[1] first", "*best* <a|b> −1"]


@pytest.fixture
def rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.py").write_text(RULES)
    library = small_library(tmp_path / "scores")
    return library.logits("test", ["nin", "vgg16", "resnet32"]), library.labels("test")


@pytest.mark.parametrize("name", ["instance", "make", "LogisticRegression", "median", "trimmed"])
def test_a_method_from_a_file_is_an_estimator_or_a_maker_of_one_or_a_plain_function(name, rules):
    (method,) = with_methods(f"rules.py:{name}", {}).values()
    assert method.fit(*rules).score(*rules) > 0.85


@pytest.mark.parametrize("name", ["wrong_axis", "probabilities", "undefined"])
def test_a_function_that_returns_no_row_of_logits_is_refused(name, rules):
    (method,) = with_methods(f"rules.py:{name}", {}).values()
    with pytest.raises(InputError, match="must return logits"):
        method.fit(*rules).score(*rules)


@pytest.mark.parametrize("methods", ["best", "rules.py:absent", "absent.py:median", {"Super Learner": "vote"}])
def test_an_unknown_method_or_a_taken_label_is_refused(methods, rules):
    with pytest.raises(InputError):
        with_methods(methods, {"Super Learner": SuperLearner()})


def test_the_shrunk_super_learner_keeps_its_colour_under_any_name():
    with_methods('{"Ours": "shrunk-super-learner"}', {})
    assert (
        METHOD_COLOURS.pop("Ours") == METHOD_COLOURS["shrunk-super-learner"] == METHOD_COLOURS["Shrunk Super Learner"]
    )


def test_a_labelled_function_gets_its_row_its_differences_and_escaped_latex(call, rules, tmp_path):  # noqa: F811
    logits, labels = rules
    call("07", scores="scores", members="nin,vgg*,resnet32", methods={"R&D_50%": "rules.py:median"})
    median, mean = (np.mean(rule(logits, axis=1).argmax(1) == labels) for rule in (np.median, np.mean))
    assert table("table_10").set_index(["row", "reading"])["reproduced"]["R&D_50%", "corrected"] == pytest.approx(
        median
    )
    pairs = table("table_10_differences").set_index(["row", "rival", "reading"])["difference"]
    assert pairs["R&D_50%", "Unweighted average (before softmax)", "corrected"] == pytest.approx(median - mean)
    latex = (tmp_path / "figures/table_10.tex").read_text("utf-8")
    assert r"\toprule" in latex and rf"R\&D\_50\% & – & {median:.4f}" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_whatever_the_names_are(tmp_path):
    frame = pd.DataFrame([AWKWARD] * 4, pd.Index(AWKWARD, name=AWKWARD[2]), AWKWARD)
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(start + as_latex(frame) + r"\end{document}", "utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("lacking", [[], ["resnet110-run3"]], ids=["whole", "lacking one"])
def test_the_repeats_of_resnet_110_take_their_place_once_a_paper_library_has_them(lacking, call, tmp_path):  # noqa: F811
    library = small_library(tmp_path / "scores")
    store.write_index(library.folder, replace(library.index, profile="paper"))
    for name in lacking:
        store.member_path(library.folder, name).unlink()
    call("07", scores="scores")
    assert len(table("weights")) == 26 - len(lacking) and table("table_10")["published"].notna().all()
    call("03", scores="scores")
    sources = table("table_04").groupby("column")["library"].first().to_dict()
    assert sources == {"ResNet 8": "paper", "ResNet 110": "short" if lacking else "paper"}
