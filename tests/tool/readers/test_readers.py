import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file
from scipy.special import expit, softmax

from ensemblelab import InputError, Options
from ensemblelab.tool.readers.infer.layout import read_validation
from synthetic import PETS, library, pet_tables

A, B, LABELS = pet_tables()
P, Y = A[PETS].to_numpy(), LABELS["label"].map(PETS.index).to_numpy()
CLEAN = A.to_csv(index=False)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LABELS.to_csv("y.csv", index=False)
    np.save("y.npy", Y)


def read(*files, labels="y.csv", **options):
    return read_validation(list(files), labels, Options(**options))


def saved(content, name="a.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def as_saved_by_numpy(**options):
    text = io.StringIO()
    np.savetxt(text, P, **options)
    return text.getvalue()


SAME_SCORES = {
    "clean": CLEAN,
    "tabs": A.to_csv(index=False, sep="\t"),
    "spaces": A.to_string(index=False),
    "european": A.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": A.to_csv(index=False, decimal=",", quoting=1),
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16": A.to_csv(index=False, sep="\t").encode("utf-16"),
    "cp1252 title": f"Résultats, été\n\n{CLEAN}".encode("cp1252"),
    "padded title": f"sep=,\nValidation scores,,,\n,,,\n{CLEAN},,,\n\n",
    "empty rows": CLEAN.replace("\n", "\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "upper case": CLEAN.upper(),
    "shuffled": A.sample(frac=1, random_state=0)[["dog", "id", "bird", "cat"]].to_csv(index=False),
    "index and id": A.to_csv(),
    "index only": A[PETS].to_csv(),
    "r": "bird,cat,dog\n" + A.to_csv(index=False, header=False),
    "prefixes": A.rename(columns=lambda c: f"prob_{c}" if c in PETS else c).to_csv(index=False),
    "suffixes": A.rename(columns=lambda c: f"{c}_score" if c in PETS else c).to_csv(index=False),
    "label and fold beside": A.assign(label=LABELS["label"], fold=Y % 2, note="ok").to_csv(index=False),
    "own prediction beside": A.assign(prediction=P.argmax(1)).to_csv(index=False),
    "no header": A.to_csv(index=False, header=False),
    "numbered header": pd.DataFrame(P).to_csv(index=False),
    "savetxt": as_saved_by_numpy(),
    "savetxt header": as_saved_by_numpy(delimiter=",", header="bird,cat,dog"),
    "savetxt header, with spaces": as_saved_by_numpy(header="bird cat dog"),
    "percent signs": A.to_csv(index=False, float_format=lambda p: f"{100 * p:.4f}%"),
    "percentages": pd.DataFrame(100 * P, columns=PETS).to_csv(index=False),
    "log-probabilities": pd.DataFrame(np.log(P.clip(1e-9)), columns=PETS).to_csv(index=False),
}


@pytest.mark.parametrize("content", SAME_SCORES.values(), ids=SAME_SCORES)
def test_text_as_people_save_it(content):
    problem = read(saved(content))
    np.testing.assert_allclose(problem.output_of(0), P, atol=3e-6)
    assert (problem.labels == Y).all()


SAME_LABELS = {
    "bare names": "\n".join(LABELS["label"]),
    "bare numbers": "\n".join(map(str, Y)),
    "floats": "\n".join(f"{y:.18e}" for y in Y),
    "titled": "Answers for week 3\n\nspecies\n" + "\n".join(map(str, Y)),
    "other names": LABELS.set_axis(["photo", "species"], axis=1).to_csv(index=False),
    "mixed case": LABELS.assign(label=[n.upper() if i % 7 else n for i, n in enumerate(LABELS["label"])]).to_csv(),
    "one-hot": pd.get_dummies(LABELS.set_index("id")["label"], dtype=int).to_csv(),
    "no header": LABELS.to_csv(index=False, header=False),
}


@pytest.mark.parametrize("content", SAME_LABELS.values(), ids=SAME_LABELS)
def test_labels_as_people_save_them(content):
    assert (read(saved(CLEAN), labels=saved(content, "labels.csv")).labels == Y).all()


def test_every_container():
    logits = library(examples=60)[0]
    members = {f"m{j}": logits[:, j].copy() for j in range(4)}
    np.save("first.npy", logits.swapaxes(0, 1))
    np.save("second.npy", logits)
    np.savez("all.npz", **members, labels=Y)
    save_file({**members, "labels": Y}, "all.safetensors")
    for file, labels in ("first.npy", "y.npy"), ("second.npy", "y.npy"), ("all.npz", None), ("all.safetensors",) * 2:
        problem = read(file, labels=labels)
        assert (problem.scores == logits).all() and (problem.labels == Y).all()
    np.savez("probs.npz", probs=P[::-1, ::-1], labels=Y[::-1], ids=A["id"].to_numpy(str)[::-1], classes=PETS[::-1])
    A.set_index("id").iloc[::-1].to_parquet("b.parquet")
    problem = read("probs.npz", "b.parquet", saved(gzip.compress(CLEAN.encode()), "c.csv.gz"), classes=PETS)
    assert problem.schema.names == ["probs", "b", "c"]
    np.testing.assert_allclose(softmax(problem.scores, 2), np.stack([P] * 3, 1), atol=3e-6)


def test_binary_columns_and_a_wide_table():
    odds = np.random.default_rng(0).normal(size=(60, 3)) * 2
    wide = pd.DataFrame({"forest": expit(odds[:, 0]), "svm": odds[:, 1], "rule": 1 * (odds[:, 2] > 0), "target": Y % 2})
    problem = read(saved(wide.to_csv()), labels="a.csv")
    assert [(m.name, m.kind) for m in problem.schema.members] == [
        ("forest", "probabilities"),
        ("svm", "logits"),
        ("rule", "labels"),
    ]
    np.testing.assert_allclose(problem.scores[:, :2, 1] - problem.scores[:, :2, 0], odds[:, :2])
    labels, p = saved("\n".join(np.where(Y % 2, "sick", "healthy")), "y.txt"), wide["forest"]
    files = {"p_healthy\n": 1 - p, "prob\n": p, "0\n": p, "": p}
    for header, values in files.items():
        for decimal in ".,":
            content = header + "\n".join(map(str, values)).replace(".", decimal)
            np.testing.assert_allclose(read(saved(content), labels=labels).output_of(0)[:, 1], p)


@pytest.mark.parametrize("number", ["1 475,5", "1\u00a0475,5", "1.475,5", "1,475.5", "1'475.5"])
def test_thousands_separators(number):
    problem = read(saved("id;model;target\n" + "".join(f"{n};{number};{number}\n" for n in range(9))), labels=None)
    assert (problem.schema.task, problem.scores[0, 0], problem.labels[0]) == ("regression", 1475.5, 1475.5)


def test_files_of_one_name_take_their_folders_names():
    for run in "run1", "run2":
        Path(run).mkdir()
        saved(CLEAN, f"{run}/val.csv")
    assert read("run1/val.csv", "run2/val.csv", "mine=run2/val.csv").schema.names == ["run1/val", "run2/val", "mine"]


def test_a_wildcard_or_folder_may_include_the_labels():
    Path("y.npy").unlink()
    assert read(saved(CLEAN), "y.csv").schema.names == read(".").schema.names == ["a"]


LINES = CLEAN.splitlines()
REFUSED = {
    "empty": ("\n", "a.csv is empty"),
    "header only": (LINES[0], "no rows"),
    "a stray byte": (f"Résultats\n{CLEAN}".encode() + b"\xff", "not text in UTF-8"),
    "cyrillic": (f"Результаты\n{CLEAN}".encode("cp1251"), "not text in UTF-8"),
    "binary": (bytes(range(256)), "a.csv is not text"),
    "repeated id": (CLEAN + "img002,0.2,0.3,0.5", r"line 62 .*'img002' repeats line 4"),
    "missing id": ("\n".join(LINES[:-1]), "lacks the ids img059"),
    "extra id": (CLEAN + "img999,0.2,0.3,0.5", "line 62 .*y.csv lacks this id"),
    "total row": (CLEAN + "Total,20,20,20", "line 62 .*summary"),
    "word": (CLEAN.replace(str(P[1, 1]), "high"), "line 3, column 'cat': 'high' is not a number"),
    "blank": (CLEAN.replace(str(P[1, 1]), ""), "line 3 .*'cat'"),
    "long row": (CLEAN.replace(LINES[2], LINES[2] + ",0.1"), "line 3: more cells"),
    "other classes": (CLEAN.replace("dog", "fox"), "y.csv, line 2 .*'dog' is not one of the classes .bird, cat, fox"),
    "too few rows": (pd.DataFrame(P[1:]).to_csv(index=False), "59 rows and y.csv has 60"),
    "other labels": (A.assign(label=np.roll(LABELS["label"], 1)).to_csv(), "same examples"),
    "one column": (A[["id", "cat"]].to_csv(index=False), "one column for each class"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_broken_text_is_explained(content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_ambiguity_names_the_option_that_settles_it():
    reordered = saved(A[["id", "dog", "cat", "bird"]].to_csv(index=False), "b.csv")
    with pytest.raises(InputError, match="classes="):
        read(saved(CLEAN), reordered, labels="y.npy")
    np.testing.assert_allclose(read("a.csv", reordered, labels="y.npy", classes=PETS).output_of(1), P, atol=3e-6)
    with pytest.raises(InputError, match="no ids"):
        read("a.csv", saved(A[::-1].to_csv(index=False), "b.csv"), labels="y.npy")
    np.save("cube.npy", np.arange(60 * 60 * 3).reshape(60, 60, 3) / 7 - 5)
    with pytest.raises(InputError, match="member_axis="):
        read("cube.npy")
    assert read("cube.npy", member_axis=1).scores[0, 1, 0] == 3 / 7 - 5
    prices = saved("id;price\n" + "".join(f"{n};1,{n:03}\n" for n in range(60)))
    with pytest.raises(InputError, match="decimal="):
        read(prices, labels="y.npy", task="regression")
    assert [read(prices, labels="y.npy", task="regression", decimal=d).scores[2, 0] for d in ",."] == [1.002, 1002]


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled():
    np.save("a.npy", np.array([Trap()]))
    np.savez("a.npz", a=np.array([Trap()]))
    pd.to_pickle(Trap(), "a.pkl")
    pd.to_pickle(Trap(), "a.pt")
    np.array([Trap()]).dump("dumped.npy")
    hints = {
        "a.npy": "astype",
        "a.npz": "astype",
        "a.pkl": "read_pickle",
        "a.pt": "torch.load",
        "dumped.npy": "a pickle",
    }
    for file, hint in hints.items():
        with pytest.raises(InputError, match=hint):
            read(file)
    assert not Path("unpickled").exists()


def test_size_is_judged_from_the_header():
    with Path("big.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**7, 1000)})
    with zipfile.ZipFile("big.npz", "w") as archive:
        archive.write("big.npy")
    for file in "big.npy", "big.npz":
        with pytest.raises(InputError, match="the limit is 1,073,741,824"):
            read(file)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.parquet", "a.safetensors", "a.csv.gz"])
def test_any_truncation_is_explained(name):
    np.save("a.npy", P)
    np.savez_compressed("a.npz", probs=P)
    A.to_parquet("a.parquet")
    A.to_csv("a.csv.gz")
    save_file({"probs": P.copy()}, "a.safetensors")
    whole = Path(name).read_bytes()
    for size in np.linspace(0, len(whole) - 5, 12, dtype=int):
        with pytest.raises(InputError, match=name):
            read(saved(whole[:size], name))
