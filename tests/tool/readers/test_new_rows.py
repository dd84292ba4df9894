"""Folds' files, and new rows that must be read alike in any batch."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saving import (
    CHANCE,
    GUESS,
    IDS,
    KINDS,
    LOGITS,
    OTHER,
    PRICE,
    SHUFFLE,
    TREES,
    YES,
    N,
    P,
    by_class,
    close,
    offered,
    read,
    save,
)
from scipy.special import logit, softmax

from ensemblelab import Ensemble, InputError, Options
from ensemblelab.tool.readers.read.reading import read as read_by

pytestmark = pytest.mark.usefixtures("cli")
FOLDS = SHUFFLE % 3
NAMINGS = ["{}_fold{}", "{}-Fold-{}_oof", "{}_f{}", "fold{1}_{0}", "{}/fold{}", "fold{1}/{0}", "{}_fold{}/oof"]


def new(fitted, scores, **options):
    return read_by(scores, fitted.schema, Options(**options))


@pytest.mark.parametrize("naming", NAMINGS)
def test_folds_are_concatenated_at_the_fit_and_averaged_for_new_rows(naming):
    for fold in range(3):
        for name, scores in ("a", CHANCE), ("b", OTHER):
            stem = naming.format(name, fold)
            save(f"val/{stem}.csv", rows=fold == FOLDS, id=IDS, prob=scores)
            save(f"test/{stem}.csv", rows=np.roll(np.arange(N), fold), id=IDS, prob=scores * (fold + 1) / 4)
    problem = read("val", save("y.csv", id=IDS, label=YES))
    close(softmax(problem.scores, 2)[..., 1], np.c_[CHANCE, OTHER])
    close(softmax(new(problem, "test").scores, 2)[..., 1], np.c_[CHANCE, OTHER] / 2)
    close(new(problem, "val").output_of(1)[:, 1], OTHER[FOLDS.argsort(kind="stable")])


@pytest.mark.parametrize("ids", [{}, {"id": IDS}], ids=["no ids", "ids"])
def test_folds_that_bring_their_own_labels(ids):
    for fold in range(3):
        save(f"val/a_fold{fold}.csv", ids | by_class(P), fold == FOLDS, label=KINDS)
        arrays = ids | {"logits": LOGITS, "labels": KINDS}
        np.savez(f"val/b_fold{fold}.npz", **{key: np.array(a[fold == FOLDS].tolist()) for key, a in arrays.items()})
    problem, order = read("val"), FOLDS.argsort(kind="stable")
    close(softmax(problem.scores, 2), np.stack([P, P], 1)[order])
    close(problem.labels, KINDS[order])


def test_folds_without_ids_follow_the_labels_folds_or_are_asked_about():
    folds, files = SHUFFLE % 12, [f"a_fold{fold}.npy" for fold in range(12)]
    for fold, file in enumerate(files):
        np.save(file, LOGITS[folds == fold])
    close(read(sorted(files), save("y.csv", kfold=folds, label=KINDS)).scores[:, 0], LOGITS)
    order = folds.argsort(kind="stable")
    (answer,) = offered(read, files, KINDS[order])
    close(read(sorted(files), KINDS[order], **answer).scores[:, 0], LOGITS[order])


@pytest.mark.parametrize("ids", [{}, {"id": IDS}], ids=["no ids", "ids"])
def test_folds_that_all_scored_the_validation_rows_stay_members(ids):
    files = [save("a_fold0.csv", ids, prob=CHANCE, label=YES), save("a_fold1.csv", ids, prob=OTHER, label=YES)]
    for labels in None, YES:
        problem = read(files, labels)
        assert problem.schema.names == ["a_fold0", "a_fold1"]
        close(new(problem, files).scores, problem.scores)


def test_a_fault_in_a_fold_names_its_file_and_line():
    files = [save(f"a_fold{n}.csv", rows=n == FOLDS, id=IDS, prob=CHANCE) for n in range(3)]
    with pytest.raises(InputError, match="lacks the ids"):
        read(files[:2], save("y.csv", id=IDS, label=YES))
    Path(files[1]).write_text(Path(files[1]).read_text() + "r999,0.5\n")
    with pytest.raises(InputError, match=r"line 42 of a_fold1\.csv"):
        read(files, "y.csv")


def test_a_wide_file_has_each_binary_members_folds():
    problem = read(save("oof.csv", id=IDS, label=YES, a=CHANCE, b=OTHER))
    folds = {f"{name}_fold{n}": p * (n + 1) / 4 for name, p in {"a": CHANCE, "b": OTHER}.items() for n in range(3)}
    close(softmax(new(problem, save("test.csv", folds, id=IDS)).scores, 2)[..., 1], np.c_[CHANCE, OTHER] / 2)


def test_the_logits_of_two_folds_are_not_taken_for_two_classes():
    z = logit(CHANCE)
    problem = read({"a": z}, YES)
    close(new(problem, {"a": np.c_[-z, z] / 2}).output_of(0)[:, 1], CHANCE)
    as_classes, _, as_folds = offered(new, problem, {"a": np.c_[z, 1.1 * z]})
    close(new(problem, {"a": np.c_[z, 2 * z]}, **as_classes).output_of(0)[:, 1], CHANCE)
    close(new(problem, {"a": np.c_[0.9 * z, 1.1 * z]}, **as_folds).output_of(0)[:, 1], CHANCE)


SHARES = np.array([0.98, 1.01, 1, 1.01])
BY_FOLD = {
    "columns": lambda folds: {"a": folds},
    "rows": lambda folds: {"a": folds.T},
    "a frame": lambda folds: {"a": pd.DataFrame(folds)},
    "titles": lambda folds: save("a.csv", by_class(folds, "fold_"), id=IDS[: len(folds)]),
    "in a folder called test": lambda folds: save("test/a.csv", by_class(folds, "fold_"), id=IDS[: len(folds)]),
    "a wide table": lambda folds: pd.DataFrame(by_class(folds, "a_fold")),
    "a mapping": lambda folds: by_class(folds, "a_fold"),
}


@pytest.mark.parametrize("form", BY_FOLD)
@pytest.mark.parametrize(("scores", "labels"), [(GUESS, PRICE), (0.9 * CHANCE, YES)], ids=["numbers", "probabilities"])
def test_a_column_for_each_fold_is_averaged(form, scores, labels):
    problem = read({"a": scores}, labels)
    for count in [1, 4, 10, N][form == "rows" :]:  # the shape (4, 1) is asked about
        close(new(problem, BY_FOLD[form](scores[:count, None] * SHARES)).scores, problem.scores[:count])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_stack_of_folds_is_averaged(axis):
    for scores, other, mean in (
        (LOGITS, 0 * LOGITS + 1, LOGITS / 2 + 0.5),
        (np.log(P), np.log(P[::-1]), np.log((P + P[::-1]) / 2)),
    ):
        close(new(read({"a": scores}, KINDS), {"a": np.stack([scores, other], axis)}).scores[:, 0], mean)


@pytest.mark.parametrize(("scores", "cause"), [(P, "sum to 1"), (np.c_[CHANCE, OTHER, 0 * OTHER], "zeros")])
def test_columns_that_are_no_folds_are_not_averaged(scores, cause):
    with pytest.raises(InputError, match=cause):
        new(read({"a": CHANCE}, YES), {"a": scores})


SURE = np.where(CHANCE > 0.8, 1, np.where(CHANCE < 0.1, 0, CHANCE**20))
SPARSE = np.where(P > 0.05, P, 0) / np.where(P > 0.05, P, 0).sum(1, keepdims=True)
with np.errstate(divide="ignore"):
    FORMS = {
        "zeros and ones": ({"prob": SURE}, YES),
        "infinite margins": ({"logit": logit(SURE)}, YES),
        "zeros among classes": (by_class(SPARSE.round(2), "", list(TREES)), TREES[KINDS]),
        "masked logits": (by_class(np.log(SPARSE) + 40 * OTHER[:, None] - 30, "logit_"), KINDS),
        "log-probabilities": (by_class(np.log(SPARSE)), KINDS),
        "top classes": ({"label": TREES[P.argmax(1)], "score": SPARSE.max(1)}, TREES[KINDS]),
        "beside a feature": ({"age": SHUFFLE % 40 + 20, "rf": CHANCE.round(1), "note": "fine"}, YES),
        "votes beside a feature": ({"age": OTHER + 20, "pred": 1 * (CHANCE > 0.5)}, YES),
        "called like an id": ({"image": SURE, "text": OTHER}, YES),
        "whole numbers": ({"store": SHUFFLE % 5, "sales": GUESS.round()}, PRICE),
    }


@pytest.mark.parametrize(("columns", "labels"), FORMS.values(), ids=FORMS)
def test_a_row_is_read_alike_in_any_batch(columns, labels):
    features = {title: columns[title] for title in ("age", "store") if title in columns}
    problem = read(save("a.csv", columns), pd.DataFrame(features | {"target": labels}), unpredicted="keep")
    for rows in [*SHUFFLE[:12, None], SHUFFLE[:3], np.flatnonzero(SURE % 1 == 0)]:
        np.testing.assert_allclose(new(problem, save("a.csv", columns, rows)).scores, problem.scores[rows])


def test_as_many_rows_as_members():
    logits = np.random.default_rng(0).normal(size=(200, 3, 100))
    problem = read(logits, np.arange(200) % 100)
    close(new(problem, logits[:3]).scores, logits[:3])
    close(new(problem, dict(zip(problem.schema.names, logits[:3].swapaxes(0, 1), strict=True))).scores, logits[:3])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(SHUFFLE),
        pd.Index(SHUFFLE % 7),
        pd.date_range("2024", periods=N, tz="UTC"),
        pd.MultiIndex.from_arrays([YES, IDS]),
    ],
)
def test_the_index_of_pandas_is_carried(index):
    problem = read({"a": CHANCE, "b": OTHER}, pd.Series(YES, index))
    assert problem.rows.frame_index.equals(index)
    for scores in pd.DataFrame({"a": CHANCE, "b": OTHER}, index), {"a": CHANCE, "b": pd.Series(OTHER, index)}:
        assert new(problem, scores, join={"*": "position"}).rows.frame_index.equals(index)


def test_ids_keep_their_type():
    frame = pd.DataFrame({"id": 1000 + SHUFFLE, "a": CHANCE})
    assert new(read({"a": CHANCE}, YES), frame).rows.ids.tolist() == frame["id"].tolist()


def test_names_follow_the_order_in_which_folds_were_given():
    files = [save("a_fold1.csv", prob=CHANCE), save("b.csv", prob=OTHER), save("a_fold0.csv", prob=OTHER / 2)]
    ensemble = Ensemble.fit(files, YES, "average-probabilities", names=["x", "y", "z"])
    np.testing.assert_allclose(
        [member.spread for member in ensemble.schema.members], [CHANCE.std(), OTHER.std(), OTHER.std() / 2]
    )


@pytest.mark.parametrize("first", ["top", "index"])
def test_a_class_that_is_called_like_a_list_of_classes(first):
    classes = [first, "vest", "wrap", "zip"]
    file = save("a.csv", by_class(P, "", classes))
    close(new(read(file, np.take(classes, KINDS)), file).output_of(0), P)


def test_a_member_that_is_called_like_its_ids():
    problem = read({"image": CHANCE}, YES)
    close(new(problem, save("image.csv", image=IDS, prob=OTHER)).output_of(0)[:, 1], OTHER)


def test_a_series_of_one_row_keeps_its_index():
    table = Ensemble.fit({"a": GUESS}, PRICE, "average").predict(pd.Series([510.0], ["x"]))
    assert table["prediction"].to_dict() == {"x": 510}
