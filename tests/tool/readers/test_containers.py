"""Archives, folders and lists, whose members must be told apart and keep their meaning."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saving import CHANCE, GUESS, IDS, KINDS, OTHER, PRICE, SHUFFLE, TREES, YES, N, P, close, offered, read, save
from scipy.special import logit

from ensemblelab import Ensemble, InputError, Options

pytestmark = pytest.mark.usefixtures("cli")
NOISE = np.random.default_rng(5).normal(size=(2, N))
STACK = np.stack([P, 0.8 * P + 0.05])


def test_a_stack_in_an_archive_goes_by_its_class_names():
    np.savez("oof.npz", probs=STACK, classes=TREES.astype(str))
    np.savez("test.npz", probs=STACK[..., ::-1], classes=TREES[::-1].astype(str))
    close(Ensemble.fit("oof.npz", TREES[KINDS], "average-probabilities").predict_proba("test.npz"), STACK.mean(0))


def test_an_archive_of_labels_is_no_member():
    save("val/a.csv", prob=CHANCE), np.savez("val/labels.npz", labels=YES)
    assert read("val", YES).schema.names == ["a"]


def test_each_answer_about_two_keys_of_one_member_works():
    ensemble = Ensemble.fit({"a": GUESS}, PRICE, "average")
    np.savez("new.npz", a_test=GUESS + 1, a_sub=GUESS + 2)
    for answer, shift in zip(offered(ensemble.predict, "new.npz"), (2, 1), strict=True):
        close(ensemble.predict("new.npz", options=Options(**answer))["prediction"], GUESS + shift)


@pytest.mark.parametrize(("naming", "suffix"), [("{}/fold{}", ""), ("{}/fold{}/oof", "/oof")])
def test_members_may_have_different_numbers_of_folds(naming, suffix):
    for name, scores, count in ("a", CHANCE, 5), ("b", OTHER, 3):
        for fold in range(count):
            save(f"val/{naming.format(name, fold)}.csv", rows=slice(fold, N, count), id=IDS, prob=scores)
    problem = read(["val/a", "val/b"], save("y.csv", id=IDS, label=YES))
    assert problem.schema.names == [f"a{suffix}", f"b{suffix}"]
    close(problem.output_of(1)[:, 1], OTHER)


def test_two_files_cannot_have_one_name():
    with pytest.raises(InputError, match="one name"):
        read([f"a={save('x.csv', prob=CHANCE)}", f"a={save('z.csv', prob=OTHER)}"], YES)


def test_a_feature_that_is_titled_like_a_fold_is_none():
    ensemble = Ensemble.fit({"a": CHANCE}, YES, "average-probabilities")
    close(ensemble.predict(save("a.csv", prob=CHANCE, val_f1=OTHER))["p_1"], CHANCE)


def test_the_logits_of_two_noisy_folds_are_asked_about():
    ensemble, folds = Ensemble.fit({"a": logit(CHANCE)}, YES), (logit(CHANCE) + NOISE).T
    for rows in 1, 3, N:
        assert {"member_axis": 1} in offered(ensemble.predict, {"a": folds[:rows]})


def test_an_axis_that_is_stated_does_not_excuse_a_flipped_file():
    ensemble = Ensemble.fit({"a": CHANCE}, YES)
    folds = {f"a_fold{n}": fold for n, fold in enumerate([CHANCE, CHANCE**1.1, 1 - CHANCE, CHANCE**0.9])}
    with pytest.raises(InputError, match="do not agree"):
        ensemble.predict(folds, options=Options(member_axis=0))


def test_series_go_by_the_titles_that_they_had_in_the_fit():
    good, poor = pd.Series(GUESS, name="xgb"), pd.Series(PRICE + 50 * NOISE[0], name="lgb")
    ensemble = Ensemble.fit({"first": good, "second": poor}, PRICE)
    close(ensemble.predict([poor, good])["prediction"], ensemble.predict([good, poor])["prediction"])


def test_an_array_that_lacks_a_member_is_not_turned_round():
    scores = np.c_[GUESS, GUESS + NOISE[0], GUESS + NOISE[1]]
    with pytest.raises(InputError, match="2 members"):
        Ensemble.fit(scores, PRICE, "average").predict(scores[:3, :2])


def test_one_members_decimal_comma_is_not_anothers():
    pd.DataFrame({"id": range(N), "pred": GUESS}).to_csv("a.csv", sep=";", decimal=",", index=False)
    ensemble = Ensemble.fit(["a.csv", save("b.csv", id=range(N), pred=GUESS.round())], PRICE, "average")
    Path("b.csv").write_text("".join(f"{n},{guess:.0f}\n" for n, guess in enumerate(GUESS)))
    close(ensemble.predict(["a.csv", "b.csv"])["prediction"], (GUESS + GUESS.round()) / 2)


def test_long_ids_of_two_types_are_not_rounded():
    ids = 2**62 + np.arange(N)
    scores = pd.Series(CHANCE, ids.astype(np.uint64)).iloc[SHUFFLE]
    close(read({"a": scores}, pd.Series(YES, ids)).output_of(0)[:, 1], CHANCE)


def test_a_list_with_a_series_for_each_row_has_no_folds():
    pairs = np.c_[1 - CHANCE, CHANCE]
    ensemble = Ensemble.fit({"a": pairs}, YES, "average-probabilities")
    close(ensemble.predict({"a": list(map(pd.Series, pairs[:3]))})["p_1"], CHANCE[:3])


def test_a_word_that_all_members_have_tells_none_apart():
    ensemble = Ensemble.fit({"a_new": GUESS, "b_new": GUESS + 2}, PRICE, "average")
    close(ensemble.predict({"a_test": GUESS, "b_test": GUESS + 2})["prediction"], GUESS + 1)
