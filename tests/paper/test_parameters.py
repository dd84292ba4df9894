"""The notebooks' parameters. Their cells are called here on a few hundred rows, with no kernel and no drawing."""

from dataclasses import replace
from functools import cache
from itertools import product

import nbformat
import numpy as np
import pandas as pd
import pytest
from IPython.display import Image
from scipy import stats
from sklearn.metrics import confusion_matrix

from conftest import ROOT
from ensemblelab import Ensemble, InputError, load_library
from ensemblelab.core import store
from ensemblelab.core.library import MissingScores
from ensemblelab.paper.output import Output
from ensemblelab.paper.parameters import chosen_groups, chosen_library, chosen_members, names_in
from synthetic import pet_tables

ROWS = {"validation": 200, "test": 400, "shifted": 200}
pytestmark = pytest.mark.filterwarnings("ignore::ensemblelab.EnsembleWarning")  # so few rows can be separable
FIRST_MEMBER = """
from sklearn.base import BaseEstimator
from scipy.special import softmax

class First(BaseEstimator):
    def fit(self, X, y):
        return self

    def predict_proba(self, X):
        return softmax(X[:, 0], axis=1)
"""


@cache
def shipped_library():
    return load_library(shipped="short")


def small_library(folder, names=None, dataset="CIFAR-10"):
    """The first rows of the shipped library. `names` maps the members to keep to their new names."""
    shipped = shipped_library()
    names = names or {name: name for name in shipped.names}
    labels = {split: shipped.labels(split)[:rows] for split, rows in ROWS.items()}
    store.write_index(folder, replace(shipped.index, profile="mine", dataset=dataset, members={}, labels=labels))
    for old, new in names.items():
        record = shipped.record(old) | {"name": new, "labels": {s: store.label_checksum(y) for s, y in labels.items()}}
        record["recipe"] = record["recipe"] | {"name": names[record["recipe"]["name"]]}
        logits = {split: shipped.member(old).logits[split][:rows] for split, rows in ROWS.items()}
        store.add_member(folder, store.StoredMember(record, logits))
    return load_library(folder)


def add_outsider(library):
    library.add("outsider", {split: library.logits(split)[:, :2].mean(1) for split in ("validation", "test")})


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Calls a notebook's cells with these parameters, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Output, "figure", lambda *_: Image(b"", format="png"))
    (tmp_path / "mine.py").write_text(FIRST_MEMBER)

    def run(number, **parameters):
        namespace = {}
        for cell in nbformat.read(next(ROOT.glob(f"notebooks/{number}_*.ipynb")), 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, namespace)
            if "parameters" in cell.metadata.get("tags", ()):
                assert set(parameters) <= set(namespace)
                namespace |= parameters
        return namespace

    return run


def table(name):
    return pd.read_csv(f"figures/{name}.csv")


@pytest.mark.parametrize(("notebook", "number"), [("02", 2), ("03", 4), ("05", 8), ("06", 9), ("07", 10)])
def test_an_added_method_gets_its_row_without_a_published_value(notebook, number, call, tmp_path):
    library = small_library(tmp_path / "scores")
    call(notebook, scores="scores", methods="greedy-selection, mine.py:First")
    cells = table(f"table_{number:02}")
    added = cells["row"].isin(["greedy-selection", "mine.py:First"])
    assert cells["row"].nunique() == 11 and (cells["published"].isna() == added).all()
    first = {2: "resnet8-run0-epoch70", 4: "resnet8-run0", 10: "resnet8-run0-epoch70"}.get(number, "vgg16")
    ours = cells[cells["row"] == "mine.py:First"]["reproduced"].iloc[0]
    assert ours == pytest.approx(library.right("test", [first]).mean(), abs=1e-4)


@pytest.mark.parametrize(("notebook", "number"), [("02", 1), ("03", 3), ("04", 5), ("05", 6)])
def test_an_added_member_gets_its_row_without_a_published_value(notebook, number, call, tmp_path):
    add_outsider(small_library(tmp_path / "scores"))
    call(notebook, scores="scores", members="vgg16,outsider")
    row = table(f"table_{number:02}").query("row == 'outsider'")
    assert len(row) == 2 and row["published"].isna().all() and row["reproduced"].notna().all()


def test_tables_5_and_10_take_in_a_member_that_was_added_to_the_library_or_only_those_named(call, tmp_path):
    add_outsider(small_library(tmp_path / "scores"))
    call("04", scores="scores")
    assert list(table("table_05")["row"].unique()[6:]) == ["outsider"]
    call("07", scores="scores")
    assert len(table("weights")) == 27 and table("table_10")["published"].notna().all()
    call("07", scores="scores", members=["nin", "outsider"])
    assert list(table("weights")["member"]) == ["nin", "outsider"] and table("table_10")["published"].isna().all()


@pytest.mark.parametrize("seeds", [{}, {"resnet8-run2": "cat2"}], ids=["all different", "two seeds"])
@pytest.mark.parametrize(
    ("notebook", "written", "parameters"),
    [
        ("01", "library_beside_paper", {}),
        ("14", "super_learner_variants", {"seeds": 1}),
        ("11", "voting_diversity", {"methods": "mine.py:First"}),
        ("09", "shifted", {"repeats": 1, "methods": "mine.py:First"}),
    ],
)
def test_the_other_notebooks_run_whatever_the_members_are_called(notebook, written, parameters, seeds, call, tmp_path):
    names = {"nin": "ant", "vgg16": "bee", "resnet8-run1": "cat1"} | seeds
    small_library(tmp_path / "scores", names, dataset="animals")
    call(notebook, scores="scores", **parameters)
    assert set(table(written)["library"]) == {"mine"}


def test_notebook_01_describes_runs_that_have_no_learning_curve(call, tmp_path):
    member = small_library(tmp_path / "scores", {"nin": "head"}).member("head")
    del member.record["curve"]
    store.write_member(tmp_path / "scores", member)
    call("01", scores="scores")
    assert list(table("library")["run"]) == ["head"]


def test_a_partly_trained_library_gives_just_the_tables_whose_members_it_has(call, tmp_path):
    small_library(tmp_path / "scores")
    for name in "resnet44", "resnet8-run3":
        store.member_path(tmp_path / "scores", name).unlink()
    call("02", scores="scores")
    for notebook in "03", "04", "05", "06", "07":
        with pytest.raises(MissingScores):
            call(notebook, scores="scores")
    assert sorted(path.stem for path in tmp_path.glob("figures/table_??.csv")) == ["table_01", "table_02", "table_07"]


def test_on_another_data_set_there_is_one_reading_and_no_published_value(call, tmp_path):
    small_library(tmp_path / "scores", dataset="animals")
    call("05", scores="scores")
    assert set(table("table_08")["reading"]) == {"corrected"} and table("table_08")["published"].isna().all()


def test_members_are_a_list_or_a_text_or_columns_and_a_misspelt_one_is_no_unfinished_one():
    library = shipped_library()
    assert chosen_members(" nin, vgg16,nin,", library, []) == chosen_members(["nin", "vgg16"], library, [])
    assert chosen_groups({"A": "nin,vgg16"}, library, {}) == {"A": ["nin", "vgg16"]}
    with pytest.raises(InputError, match="vg16") as refusal:
        chosen_members("nin,vg16", library, [])
    assert not isinstance(refusal.value, MissingScores)


@pytest.mark.parametrize("text", ["('nin', 'vgg16')", "['nin', 'vgg16']", '["nin", "vgg16"]', ("nin", "vgg16")])
def test_a_tuple_or_a_list_may_arrive_as_its_text(text):
    assert names_in(text) == chosen_members(text, shipped_library(), []) == ["nin", "vgg16"]


def test_a_pattern_matches_the_finished_members_in_order_and_must_match_one():
    library = chosen_library("")
    assert chosen_members("nin,googlenet-*,googlenet-run0", library, []) == [
        "nin",
        *(f"googlenet-run{n}" for n in range(5)),
    ]
    assert chosen_members("[nv]*", library, []) == ["nin", "vgg16"]
    assert chosen_groups("{'Deep': 'resnet110-run?'}", library, {})["Deep"] == [
        n for n in library.names if n[:-1] == "resnet110-run"
    ]
    with pytest.raises(InputError, match=r"alexnet-\*"):
        chosen_members("nin,alexnet-*", library, [])


def test_scores_names_a_folder_before_a_shipped_library_but_the_default_is_always_shipped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert chosen_library("short").profile == "short"
    for folder in "short", "paper":
        small_library(tmp_path / folder, {"nin": "nin"})
    assert [chosen_library(name).profile for name in ("short", "paper", "")] == ["mine", "mine", "paper"]


def test_a_switch_reads_papermills_text(call, tmp_path):
    small_library(tmp_path / "scores", {"nin": "nin"})
    switch = call("01", scores="scores", train="false")["switch"]
    assert [switch(value) for value in ("false", "True", 0)] == [False, True, False]
    with pytest.raises(InputError):
        switch("perhaps")


def test_notebook_13_from_a_users_folder_to_a_submission(call, tmp_path):
    (tmp_path / "mine").mkdir()
    for name, scores in zip(("a", "b", "labels"), pet_tables(), strict=True):
        scores.to_csv(f"mine/{name}.csv", index=False)
    call("13", folder="mine", test="mine")
    ranking = table("your_models")
    assert sorted(ranking.query("role == 'member'")["name"]) == ["a", "b"]
    expected = Ensemble.load("figures/ensemble.json").predict(["mine/a.csv", "mine/b.csv"])
    assert table("submission")["prediction"].tolist() == expected["prediction"].tolist()


def test_notebook_11s_arithmetic_agrees_with_enumeration_and_scipy(call, tmp_path):
    library = small_library(tmp_path / "scores")
    ran = call("11", scores="scores", members="nin,vgg16,resnet32")
    for members in range(1, 7):
        plurality = majority = 0
        for votes in product(range(4), repeat=members):
            chance, counts = np.prod([0.1 if vote else 0.7 for vote in votes]), np.bincount(votes, minlength=4)
            plurality += chance * (counts[0] == counts.max()) / (counts == counts.max()).sum()
            majority += chance * np.heaviside(counts[0] - members / 2, 0.5)
        assert ran["independent_plurality_error"](0.3, members, 4) == pytest.approx(1 - plurality)
        assert ran["independent_majority_error"](0.3, members) == pytest.approx(1 - majority)
    right = library.right("test", ["nin", "vgg16"]).T
    odds = stats.fisher_exact(confusion_matrix(*right))[0]
    assert ran["diversity"](*right)["q"] == pytest.approx((odds - 1) / (odds + 1))
    with np.errstate(invalid="ignore"):  # two perfect members have no errors to compare
        assert np.isnan(ran["diversity"](*np.ones((2, 10), bool))["q"])


def test_folders_may_be_named_by_numbers(call, tmp_path):
    """papermill passes `-p output 2031` as a number."""
    small_library(tmp_path / "7")
    call("04", scores=7, output=2031)
    assert (tmp_path / "2031/table_05.csv").exists()
