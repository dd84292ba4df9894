import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import roc_auc_score

from ensemblelab.tool.methods.catalogue import METHODS, output
from synthetic import PETS, library, pet_tables

X, Y = library(examples=600)


def task_arrays(task):
    random = np.random.default_rng(0)
    if task == "regression":
        return X[..., 0], X[:, :, 0].mean(1) + random.normal(size=len(Y))
    if task == "multilabel":
        return X, np.where(random.random((len(Y), 3)) < 0.1, -1, np.eye(3)[Y])
    return X, Y


@pytest.mark.parametrize(("task", "method"), [(task, method) for task in METHODS for method in METHODS[task]])
def test_fit_then_predict_gives_the_estimators_own_answer(cli, task, method):
    scores, labels = task_arrays(task)
    for j in range(4):
        np.save(f"m{j}_val.npy", scores[:400, j])
        np.save(f"m{j}_test.npy", scores[400:, j])
    np.save("y.npy", labels[:400])
    files = "m0_val.npy m1_val.npy m2_val.npy m3_val.npy"
    cli(f"fit {files} --labels y.npy --uncertain ignore --method {method} --out e.json")
    cli("predict e.json m3_test.npy m1_test.npy m2_test.npy m0_test.npy --out p.csv")
    expected = output(METHODS[task][method].new().fit(scores[:400], labels[:400]), scores[400:])
    written = pd.read_csv("p.csv").filter(regex="prediction" if task == "regression" else "p_").to_numpy()
    np.testing.assert_allclose(written.reshape(expected.shape), expected, atol=1e-6)


@pytest.fixture
def pets(cli):
    for name, table in zip(("a", "b", "y"), pet_tables(), strict=True):
        table.to_csv(f"{name}.csv", index=False)
    cli("fit a.csv b.csv --labels y.csv --out e.json")
    return pet_tables()


def test_the_json_and_the_table(cli, pets):
    result = json.loads(cli("compare a.csv b.csv --labels y.csv --json"))
    assert {"average-logits", "average-probabilities", "vote", "super-learner"} <= {
        m["name"] for m in result["methods"]
    }
    assert all({"name", "accuracy", "nll", "versus_average"} <= set(e) for e in result["members"] + result["methods"])
    assert {reading["kind"] for reading in result["readings"]} == {"probabilities"}
    paragraphs = cli("compare a.csv b.csv --labels y.csv").split("\n\n")
    assert "a.csv" in paragraphs[0] and result["recommendation"]["name"] in paragraphs[-1]


def test_version_1_of_ensemble_json_opens(cli, pets):
    members = [{"name": name, "kind": "probabilities", "declared": False} for name in "ab"]
    stored = {"format": "ensemblelab-ensemble", "version": 1, "task": "classification", "method": "weighted-average"}
    stored |= {"classes": PETS, "classes_ordered": True, "members": members, "weights": [0.25, 0.75]}
    Path("old.json").write_text(json.dumps(stored))
    pets[1][::-1].to_csv("b.csv", index=False)
    cli("predict old.json a.csv b.csv --out p.csv")
    predictions = pd.read_csv("p.csv")
    assert predictions.columns.tolist() == ["id", "prediction", "p_bird", "p_cat", "p_dog"]
    np.testing.assert_allclose(predictions.iloc[:, 2:], 0.25 * pets[0][PETS] + 0.75 * pets[1][PETS], atol=3e-6)


def test_a_failed_command_names_the_cause_and_keeps_the_old_output(cli, pets):
    Path("p.csv").write_text("precious")
    np.save("b.npy", X[:60, 0])
    pets[1].rename(columns={"dog": "fox"}).to_csv("fox.csv", index=False)
    stored = Path("e.json").read_text()
    Path("cut.json").write_text(stored[:50])
    Path("new.json").write_text(stored.replace('"version": 5', '"version": 6'))
    Path("short.json").write_text(json.dumps(json.loads(stored) | {"weights": [1]}))
    for arguments, cause in {
        "e.json a.csv": r"\bb\b",
        "e.json a.csv b.npy": r"\bb\b.*probabilities",
        "e.json a.csv b=fox.csv": r"fox\.csv.*fox",
        "e.json a.csv b=absent.csv": "absent.csv",
        "cut.json a.csv b.csv": "cut.json",
        "new.json a.csv b.csv": "version 6",
        "short.json a.csv b.csv": "weights",
    }.items():
        assert re.search(cause, cli(f"predict {arguments} --out p.csv", status=2))
    assert "'best'" in cli("fit a.csv --labels y.csv --method best --out e.json", status=2)
    assert "a.csv" in cli("predict e.json a.csv b.csv --out a.csv", status=2)
    assert Path("p.csv").read_text() == "precious"


def test_groups_and_folds_from_columns_and_files(cli, pets):
    labels = pets[2].assign(patient_id=np.arange(60) // 4, fold=np.arange(60) // 20)
    labels.to_csv("y.csv", index=False)
    labels[["id", "patient_id"]][::-1].to_csv("patients.csv", index=False)
    by_column = cli("compare a.csv b.csv --labels y.csv --methods super-learner --groups patient_id")
    assert "15 groups" in by_column and "3 folds" in by_column
    by_file = cli("compare a.csv b.csv --labels y.csv --methods super-learner --groups patients.csv")
    assert by_file == by_column.replace("--groups patient_id", "--groups patients.csv")
    labels.assign(fold=np.arange(60) % 2).to_csv("y.csv", index=False)
    assert "--folds" in cli("compare a.csv b.csv --labels y.csv --groups patient_id", status=2)


def test_a_chexpert_like_table(cli):
    names, paths = ["Edema", "Pleural Effusion", "Mass"], [f"patient{n}/view.jpg" for n in range(len(Y))]
    truth = pd.DataFrame(np.eye(3)[Y], columns=names)
    truth.iloc[:40, 0], truth.iloc[40:90, 0] = np.nan, -1
    truth.assign(Path=paths, Sex="Female", Age=Y + 40).to_csv("y.csv", index=False)
    for j in range(2):
        pd.DataFrame(expit(X[:, j]), pd.Index(paths, name="Path"), names).iloc[::-1, ::-1].to_csv(f"m{j}.csv")
    result = json.loads(
        cli("compare m0.csv m1.csv --labels y.csv --blank ignore --uncertain ignore --methods super-learner --json")
    )
    first = next(member for member in result["members"] if member["name"] == "m0")
    assert first["label_auc"]["Edema"] == pytest.approx(roc_auc_score(Y[90:] == 0, X[90:, 0, 0]))
    assert np.shape(result["methods"][0]["weights"]) == (2, 3)


def test_a_regression_table(cli):
    scores, targets = task_arrays("regression")
    pd.DataFrame(scores, columns=list("abcd")).assign(price=targets).to_csv("all.csv", index=False)
    result = json.loads(cli("compare all.csv --label-column price --json"))
    average = next(method for method in result["methods"] if method["name"] == "average")
    assert average["mse"] == pytest.approx(((scores.mean(1) - targets) ** 2).mean())


def test_names_stay_text_in_the_csv(cli):
    classes, ids = ["=1+1", "@cat", "-1"], ["=A1", *range(-59, 0)]
    pd.DataFrame(softmax(X[:60, 0], 1), pd.Index(ids, name="id"), classes).to_csv("a.csv")
    pd.DataFrame({"id": ids, "label": np.array(classes)[Y[:60]]}).to_csv("y.csv", index=False)
    cli("fit a.csv --labels y.csv --out e.json")
    cli("predict e.json a.csv --out p.csv")
    predictions = pd.read_csv("p.csv", dtype=str)
    assert set(predictions["prediction"]) == {"'=1+1", "'@cat", "-1"}
    assert predictions["id"][:2].tolist() == ["'=A1", "-59"]


def test_no_command_but_train_imports_torch(pets):
    script = """
import sys
from ensemblelab.cli import main
import ensemblelab.paper.runner, ensemblelab.paper.verdicts, ensemblelab.paper.output
assert main("compare a.csv b.csv --labels y.csv --methods vote --report r.html".split()) == 0
assert main("predict e.json a.csv b.csv --out p.csv".split()) == 0
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_command_that_compare_offers_is_what_was_typed_without_the_outputs(cli):
    for name, table in zip("aby", pet_tables(), strict=True):
        table.to_csv(f"{name}.csv", index=False)
    typed = "compare --all a.csv b.csv --test a.csv b.csv --test-labels=y.csv --labels y.csv --method vote"
    offered = cli(f"{typed} --report r.html").splitlines()
    command = "fit a.csv b.csv --labels y.csv --methods vote --method recommended --out ensemble.json"
    assert f"  ensemblelab {command}" in offered
    cli(command)


def test_the_version_and_the_bare_command(cli, capsys):
    assert "compare" in cli([], status=2)
    with pytest.raises(SystemExit, match="0"):
        cli("--version")
    assert re.fullmatch(r"ensemblelab \d+\.\d+\.\d+\n", capsys.readouterr().out)
