"""The table of methods, and all that is read from it."""

import json
from pathlib import Path

import numpy as np
import pytest

import ensemblelab as el
from ensemblelab.cli import main
from ensemblelab.tool.methods.catalogue import METHODS, Complexity, Method
from ensemblelab.tool.metrics.definitions import METRICS
from synthetic import counts, library

X, Y = library()


def test_one_new_row_reaches_help_compare_fit_and_predict(monkeypatch, capsys, tmp_path):
    row = Method(el.SuperLearner("l1", bound=0.5), Complexity.PER_MEMBER)
    monkeypatch.setitem(METHODS["classification"], "bounded", row)
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    words = capsys.readouterr().out.replace(",", " ").split()
    assert {"bounded", *METHODS["regression"], *METRICS["multilabel"]} <= set(words)
    assert "bounded" in el.compare(X[:100], Y[:100], folds=2).table.index
    el.Ensemble.fit(X, Y, "bounded").save(tmp_path / "e.json")
    predicted = el.Ensemble.load(tmp_path / "e.json").predict(X)["prediction"]
    assert (predicted == row.new().fit(X, Y).predict(X)).all()


MINE = """
import numpy as np
from sklearn.linear_model import LogisticRegression
instance = LogisticRegression()
make = lambda: instance
def mean(scores):
    return scores.mean(1)
"""


@pytest.mark.parametrize("name", ["instance", "make", "LogisticRegression", "mean"])
def test_a_method_from_a_file(name, cli):
    Path("mine.py").write_text(MINE)
    np.savez("all.npz", a=X[:, 0], b=X[:, 1], c=X[:, 2], labels=Y)
    rows = json.loads(cli(f"compare all.npz --methods mine.py:{name} --folds 2 --json"))["methods"]
    assert {row["name"]: row["accuracy"] for row in rows}[f"mine.py:{name}"] > 0.7
    for wrong in "best", "mine.py:absent", f"absent.py:{name}", "mine.py:np":
        with pytest.raises(el.InputError):
            el.compare(X, Y, methods=[wrong])


def test_a_stored_ensemble_cannot_run_a_file(tmp_path):
    path, script = tmp_path / "e.json", tmp_path / "mine.py"
    script.write_text("raise SystemExit")
    el.Ensemble.fit(X, Y, "vote").save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"method": f"{script}:mean"}))
    with pytest.raises(el.InputError, match="no classification method"):
        el.Ensemble.load(path)


@pytest.mark.parametrize("task", METHODS)
def test_a_plain_function_is_a_method(task):
    def mean(scores):
        return scores.mean(1)

    x, y = {"classification": (X, Y), "multilabel": (X, np.eye(3)[Y]), "regression": counts()}[task]
    ours = "average" if task == "regression" else "average-logits"
    table = el.compare(x, y, methods=[mean, ours], task=task, folds=2, sample_weight=1 + np.arange(len(y))).table
    metric = "mse" if task == "regression" else "nll"
    assert table[metric]["mean"] == pytest.approx(table[metric][ours])
    with pytest.raises(el.InputError, match="must return"):
        el.compare(x, y, methods=[lambda scores: scores.mean(0)], task=task)


def test_methods_are_named_as_people_write_them():
    table = el.compare(X, Y, methods=["Super Learner", "average_logits", "average", el.Vote()], folds=2).table
    assert {"super-learner", "average-logits", "average-probabilities", "Vote()"} <= set(table.index)
    with pytest.raises(el.InputError, match="Two methods"):
        el.compare(X, Y, methods=[lambda s: s.mean(1), lambda s: s.max(1)])


def test_the_short_table_repeats_no_row_and_the_result_keeps_every_method(cli):
    np.savez("all.npz", a=X[:, 0], b=X[:, 1], c=X[:, 2], labels=Y)
    result = el.compare("all.npz", folds=2)
    short, whole = ([row[0] for row in result.cells(everything)[1:]] for everything in (False, True))
    whole = [name for name in whole if "(repaired)" not in name]
    assert len(short) <= 9 and whole == list(result.table.index) and len(whole) == 23
    short = [name for name in short if name in whole]
    assert {"a", "b", "c", result.average, result.recommendation.name} <= set(short)
    assert not result.table.loc[short, ["accuracy", "nll"]].round(6).duplicated().any()
    assert result.cells()[0][2:5] == ["accuracy", "nll", "ece"]
    first_words = {line.split()[0] for line in cli("compare all.npz --folds 2 --all").splitlines() if line}
    assert set(whole) <= first_words


def test_the_last_line_sets_the_promise_beside_the_test_set(cli):
    np.savez("val.npz", a=X[:200, 0], b=X[:200, 1], labels=Y[:200])
    np.savez("test.npz", a=X[200:, 0], b=X[200:, 1], labels=Y[200:])
    last = cli("compare val.npz --test test.npz --metric nll --methods super-learner").splitlines()[-1]
    promised = el.compare(X[:200, :2], Y[:200], metric="nll", methods=["super-learner"]).table["nll"]["super-learner"]
    p = el.SuperLearner().fit(X[:200, :2], Y[:200]).predict_proba(X[200:, :2])
    delivered = -np.log(p[np.arange(200), Y[200:]]).mean()
    assert 0 < last.index(f"{promised:.4f}") < last.index(f"{delivered:.4f}")


def test_calibration_error_is_a_metric_that_the_prior_does_not_win():
    result = el.compare(X, Y, metric="ece", methods=["super-learner"])
    assert result.table["ece"].is_monotonic_increasing and result.recommendation.beats_prior
