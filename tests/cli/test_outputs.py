"""Submissions, stored ensembles, and where output goes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import ensemblelab as el
from ensemblelab.cli import main
from synthetic import counts, library, pet_tables

COMMAND = f"{sys.executable} -m ensemblelab"


@pytest.fixture
def pets(cli):
    for name, table in zip("aby", pet_tables(), strict=True):
        table.to_csv(f"{name}.csv", index=False)
    cli("fit a.csv b.csv --labels y.csv --method temperature-then-average --out e.json")
    cli("predict e.json a.csv b.csv --out p.csv")
    return pd.read_csv("p.csv")[::-1].reset_index(drop=True)


@pytest.mark.parametrize("titles", [["dog", "bird", "cat"], ["prob_dog", "prob_bird", "prob_cat"]])
def test_a_submission_with_a_column_for_each_class(cli, pets, titles):
    pd.DataFrame({titles[0]: 0, "Image": pets["id"], titles[1]: 1, titles[2]: 0}).to_csv("sample.csv", index=False)
    cli("predict e.json a.csv b.csv --like sample.csv --out s.csv")
    expected = pets[["p_dog", "id", "p_bird", "p_cat"]].set_axis([titles[0], "Image", *titles[1:]], axis=1)
    pd.testing.assert_frame_equal(pd.read_csv("s.csv"), expected)


def test_a_submission_with_one_column_of_classes(cli, pets):
    pd.DataFrame({"id": pets["id"], "Species": "cat"}).to_csv("sample.csv", index=False, sep=";")
    cli("predict e.json a.csv b.csv --like sample.csv --out s.csv")
    assert Path("s.csv").read_text() == pets[["id", "prediction"]].to_csv(
        index=False, sep=";", header=["id", "Species"]
    )
    pd.DataFrame({"id": [*pets["id"], "new"], "Species": "cat"}).to_csv("sample.csv", index=False)
    assert "new" in cli("predict e.json a.csv b.csv --like sample.csv --out s.csv", status=2)


@pytest.mark.parametrize(
    ("flags", "placeholder", "column"),
    [
        ("--metric auc", 0, "p_1"),
        ("--metric nll", 0, "p_1"),
        ("--metric qwk", 0.5, "prediction"),
        ("", 0.5, "p_1"),
        ("", 0, "prediction"),
        ("--task regression --metric mae", 0, "prediction"),
    ],
)
def test_one_column_gets_what_the_metric_scores(cli, flags, placeholder, column):
    logits, labels = library(classes=2)
    x, y = counts(examples=400) if "regression" in flags else (softmax(logits, 2)[..., 1], labels)
    np.savez("all.npz", a=x[:, 0], b=x[:, 1], labels=y)
    ids = [f"{n:05}" for n in range(900, 500, -1)]
    pd.DataFrame({"key": ids, "Survived": placeholder}).to_csv("sample.csv", index=False)
    cli(f"fit all.npz {flags} --out e.json")
    cli("predict e.json all.npz --out p.csv")
    cli("predict e.json all.npz --like sample.csv --out s.csv")
    expected = pd.DataFrame({"key": ids, "Survived": pd.read_csv("p.csv")[column]})
    pd.testing.assert_frame_equal(pd.read_csv("s.csv", dtype={"key": str}), expected)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"temperatures": [1, -1]}, "temperatures"),
        ({"temperatures": [1]}, "temperatures"),
        ({"weights": [2, -1]}, "weights"),
        ({"classes": ["cat", "cat", "dog"]}, "classes"),
        ({"classes_ordered": "yes"}, "classes_ordered"),
        ({"members": [{"name": "a", "kind": "odds"}]}, "kind"),
        ({"members": [{"name": "a", "kind": "logits"}] * 2}, "members"),
        ({"version": 2, "metric": "f1", "rule": {"offsets": [0]}}, "offsets"),
        ({"version": 2, "metric": "qwk", "rule": {"cuts": [1, 0], "levels": [0, 1, 2]}}, "cuts"),
        ({"version": 2, "metric": None, "subset": [0, 5]}, "subset"),
        ({"version": 6}, "version 6"),
    ],
)
def test_an_impossible_ensemble_is_refused_by_its_field(cli, pets, change, field):
    Path("e.json").write_text(json.dumps(json.loads(Path("e.json").read_text()) | change))
    assert field in cli("predict e.json a.csv b.csv --out p.csv", status=2)


def test_every_method_that_the_release_stored_predicts_as_it_did(tmp_path):
    stored = json.loads(Path(__file__).with_name("ensembles_version_1.json").read_text())
    assert len(stored) == 40
    for case in stored:
        (tmp_path / "e.json").write_text(json.dumps(case["file"]))
        table = el.Ensemble.load(tmp_path / "e.json").predict(np.array(case["scores"]))
        np.testing.assert_allclose(table.iloc[:, -1], case["last_column"], atol=1e-12)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_never_ends_in_a_traceback(cli, save):
    x, y = library(examples=12)
    save("good.npz", a=x[:, 0], labels=y)
    good, random, statuses = Path("good.npz").read_bytes(), np.random.default_rng(0), set()
    for at in random.integers(len(good), size=100):
        Path("bad.npz").write_bytes(good[:at] + (random.bytes(2) + good[at + 2 :] if at % 4 else b""))
        statuses.add(main(["fit", "bad.npz", "--method", "vote", "--out", "e.json"]))
    assert statuses == {0, 2}


def test_status_0_means_that_the_file_is_there(pets):
    line = f"set -o pipefail; {COMMAND} fit a.csv b.csv --labels y.csv --out piped.json 2>&1 | true"
    assert subprocess.run(["bash", "-c", line]).returncode == 0
    assert el.Ensemble.load("piped.json").method == "shrunk-super-learner"


def test_output_goes_through_links_and_keeps_the_mode(cli, pets):
    expected = Path("p.csv").read_text()
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    cli("predict e.json a.csv b.csv --out link.csv")
    assert Path("link.csv").is_symlink() and Path("private.csv").read_text() == expected
    assert Path("private.csv").stat().st_mode & 0o777 == 0o600
    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE, text=True) as reader:
        cli("predict e.json a.csv b.csv --out pipe")
        assert reader.communicate(timeout=30)[0] == expected and Path("pipe").is_fifo()
    printed = subprocess.run(f"{COMMAND} predict e.json a.csv b.csv --out /dev/stdout".split(), capture_output=True)
    assert printed.stdout.decode() == expected and b"\r" not in printed.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_destination_is_named(cli, pets):
    assert "/dev/full" in cli("predict e.json a.csv b.csv --out /dev/full", status=2)


def test_a_submission_refuses_a_class_that_a_spreadsheet_would_run(cli):
    scores, labels = {"a": [0.2, 0.7, 0.6, 0.1]}, ["no", "=1+1", "=1+1", "no"]
    ensemble = el.Ensemble.fit(scores, labels, "vote", positive="=1+1")
    with pytest.raises(el.InputError, match="spreadsheet"):
        ensemble.predict(scores, like=pd.DataFrame({"id": range(4), "label": "no"}))


@pytest.mark.parametrize(
    ("flags", "claim"),
    [("--metric auc", ""), ("--metric macro-f1", "tuned for macro-f1"), ("--method recommended", "for accuracy")],
)
def test_fit_names_the_metric_only_for_what_it_decided(cli, pets, flags, claim):
    said = cli(f"fit a.csv b.csv --labels y.csv {flags} --out e.json")
    assert claim in said
    assert (" for " in said) == bool(claim)


def test_the_command_line_gives_no_hints_for_python(cli):
    pd.DataFrame({"a": [0.2, 0.7, 0.6, 0.1], "label": ["x", "z", "x", "z"]}).to_csv("all.csv", index=False)
    said = cli("fit all.csv --out e.json", status=2)
    assert "--positive x." in said
    assert "Options" not in said
