"""New files in which `predict` must find a member's scores: it takes the only reading, or asks."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from saving import CHANCE, GUESS, IDS, KINDS, OTHER, PRICE, SHUFFLE, TREES, YES, N, P, by_class, close, offered, save
from scipy.special import expit, logit

from ensemblelab import Ensemble, InputError, Options

pytestmark = pytest.mark.usefixtures("cli")
DECIDED, SURE = 1 * (CHANCE > 0.5), np.maximum(CHANCE, 1 - CHANCE)
NOISE = np.random.default_rng(3).normal(size=(5, N))
CHANCES, GUESSES = expit(logit(CHANCE) + 0.3 * NOISE), GUESS + 4 * NOISE  # of five folds
BY_FOLD = by_class(CHANCES.T, "pred_fold")


def fitted(labels, *others, **columns):
    method = "average" if labels is PRICE else "average-probabilities"
    return Ensemble.fit([save("a.csv", columns, id=IDS), *others], labels, method)


def result(ensemble, scores, **options):
    return ensemble.predict(scores, options=Options(**options)).iloc[:, -1]


def test_the_fits_own_column_can_be_ignored():
    ensemble = fitted(PRICE, pred=GUESS)
    close(result(ensemble, save("a.csv", pred=GUESS, later=GUESS + 3), ignore=["pred"]), GUESS + 3)
    with pytest.raises(InputError, match="no column of scores"):
        result(ensemble, save("a.csv", pred=GUESS), ignore=["pred"])


def test_a_column_can_be_ignored_for_one_member():
    ensemble = fitted(PRICE, save("b.csv", id=IDS, pred=GUESSES[0]), pred=GUESS)
    files = [save("a.csv", id=IDS, pred=GUESS, later=GUESS + 4), save("b.csv", id=IDS, pred=GUESS)]
    close(result(ensemble, files, ignore=["a/pred"]), GUESS + 2)


@pytest.mark.parametrize(
    ("labels", "title", "rival"),
    [
        (YES, "mean", "prob_std"),
        (YES, "target", "risk_score"),
        (YES, "target", "score"),
        (YES, "survived", "fare"),
        (YES, "predicted_risk", "ratio"),
        (PRICE, "price", "score"),
        (PRICE, "target", "pred_error"),
    ],
)
def test_a_word_in_a_title_does_not_choose_between_two_columns(labels, title, rival):
    scores = GUESS if labels is PRICE else CHANCE
    ensemble, new = fitted(labels, oof=scores), save("a.csv", {title: scores, rival: OTHER})
    close(result(ensemble, new, **offered(ensemble.predict, new)[0]), scores)


@pytest.mark.parametrize(
    "columns",
    [
        {"pred_mean": CHANCE, "pred_std": OTHER},
        {"a_prob": CHANCE, "risk_score": OTHER},
        {"prediction": DECIDED, "probability": CHANCE},
        {"label": YES, "note": "fine", "mine": CHANCE},
        {"label": DECIDED, "score": CHANCE},
        {"prediction_label": DECIDED, "prediction_score": SURE},
    ],
    ids=" ".join,
)
def test_the_one_column_that_can_be_meant_is_taken(columns):
    close(result(fitted(YES, oof=CHANCE), save("a.csv", columns)), CHANCE)


@pytest.mark.parametrize("beside", [{"ratio": OTHER}, {"target": YES}])
def test_a_blank_does_not_hand_the_scores_to_another_column(beside):
    with pytest.raises(InputError, match=r"which column|blank"):
        fitted(YES, oof=CHANCE).predict(save("a.csv", beside, mine=np.r_[CHANCE[1:], np.nan]))


def test_numbered_classes_beside_a_feature():
    ensemble = Ensemble.fit({"a": P}, TREES[KINDS], "average-probabilities")
    close(ensemble.predict_proba(save("a.csv", by_class(P, "prob_"), ratio=OTHER)), P)


@pytest.mark.parametrize("beside", [{"pred_std": CHANCES.std(0)}, {"prediction": DECIDED}, {"top_score": OTHER}])
def test_folds_are_averaged_whatever_stands_beside_them(beside):
    close(result(fitted(YES, prob=CHANCE), save("a.csv", BY_FOLD | beside)), CHANCES.mean(0))


@pytest.mark.parametrize("rows", [slice(1), slice(N)])
@pytest.mark.parametrize(("before", "title"), [("prediction", "probability"), ("oof", "mine"), ("oof", "churn_prob")])
def test_a_prediction_that_may_now_be_the_class_is_asked_about(before, title, rows):
    ensemble, new = fitted(YES, **{before: CHANCE}), save("a.csv", {"prediction": DECIDED, title: CHANCE}, rows)
    close(result(ensemble, new, **offered(ensemble.predict, new)[0]), CHANCE[rows])


@pytest.mark.parametrize("before", [{"prob": CHANCE}, {"logit": logit(CHANCE)}, {"no": 1 - CHANCE, "yes": CHANCE}])
def test_a_score_that_is_never_under_a_half_may_be_a_confidence(before):
    names = np.array(["no", "yes"])
    ensemble, new = fitted(names[YES], **before), save("a.csv", label=names[DECIDED], score=SURE)
    as_confidence, _ = offered(ensemble.predict, new)
    close(result(ensemble, new, **as_confidence), CHANCE)
    if "logit" not in before:  # where every row is of the positive class, both readings agree
        close(result(ensemble, save("a.csv", rows=DECIDED == 1, label="yes", score=SURE)), CHANCE[DECIDED == 1])


def test_a_column_that_no_longer_names_the_negative_class_is_asked_about():
    ensemble = fitted(YES, p_0=1 - CHANCE)
    close(result(ensemble, save("a.csv", p_0=1 - CHANCE)), CHANCE)
    as_negative, as_positive = offered(ensemble.predict, save("a.csv", target=CHANCE))
    close(result(ensemble, "a.csv", **as_positive), CHANCE)
    close(result(ensemble, {"a": 1 - CHANCE}, **as_negative), CHANCE)


@pytest.mark.parametrize(("before", "after"), [("logit", "probability"), ("probability", "logit")])
def test_a_title_of_another_kind_is_asked_about(before, after):
    ensemble = fitted(YES, **{before: logit(CHANCE) if before == "logit" else CHANCE})
    as_titled, _ = offered(ensemble.predict, save("a.csv", {after: [0.2, 0.9]}))
    close(result(ensemble, "a.csv", **as_titled), expit([0.2, 0.9]) if after == "logit" else [0.2, 0.9])


@pytest.mark.parametrize(("name", "rows"), [("a_oof", slice(N)), ("a", slice(50))])
def test_a_file_beside_the_folds_that_is_not_their_mean_is_asked_about(name, rows):
    ensemble = fitted(YES, prob=CHANCE)
    for fold, scores in enumerate(CHANCES):
        save(f"test/a_fold{fold}.csv", prob=scores)
    save(f"test/{name}.csv", rows=rows, prob=OTHER)
    as_folds, as_file = offered(ensemble.predict, "test")
    close(result(ensemble, "test", **as_file), OTHER[rows])
    close(result(ensemble, "test", **as_folds), CHANCES.mean(0))


def test_an_older_model_does_not_stand_in_for_a_new_one():
    with pytest.raises(InputError, match="No scores for xgb_new"):
        Ensemble.fit({"xgb_new": CHANCE, "knn": OTHER}, YES).predict({"xgb_test": CHANCE, "knn": OTHER})


@pytest.mark.parametrize(
    ("scores", "labels", "folds"),
    [
        (CHANCE, YES, [*CHANCES[:4], 1 - CHANCE]),
        (CHANCE, YES, [*CHANCES[:3], *(1 - CHANCES[3:])]),
        (GUESS, PRICE, [np.log(GUESS), *GUESSES[:2]]),
        (GUESS, PRICE, [GUESS[SHUFFLE], *GUESSES]),
        (GUESS, PRICE, [np.arange(N), GUESS]),
        (P, KINDS, [P, P, np.roll(P, 1, 1)]),
    ],
    ids=["flipped", "two flipped", "logarithm", "shuffled", "ids", "classes in another order"],
)
def test_a_fold_that_has_left_the_others_is_refused(scores, labels, folds):
    with pytest.raises(InputError, match="do not agree"):
        Ensemble.fit({"a": scores}, labels).predict({f"a_fold{n}": fold for n, fold in enumerate(folds)})


@pytest.mark.parametrize(("prefix", "count"), [("F", 5), ("step_", 3), ("pred_", 2)])
def test_numbered_columns_that_may_be_no_folds_are_asked_about(prefix, count):
    ensemble, new = fitted(YES, prob=CHANCE), save("a.csv", by_class(CHANCES[:count].T, prefix))
    as_folds = offered(ensemble.predict, new)[-1]
    close(result(ensemble, new, **as_folds), CHANCES[:count].mean(0))


@pytest.mark.parametrize("titles", [["pred"] * 2, ["pred"] * 5, ["seed0", "seed1", "seed2"], ["a_0", "a_1", "a_2"]])
def test_columns_that_repeat_or_count_a_model_are_its_folds(titles):
    folds = pd.DataFrame(CHANCES[: len(titles)].T, columns=titles)
    close(result(fitted(YES, prob=CHANCE), {"a": folds}), folds.mean(axis=1))


@pytest.mark.parametrize("by_name", [True, False], ids=["fitted by name", "fitted on a list"])
def test_series_in_a_list_go_by_their_names(by_name):
    table = pd.DataFrame({"good": GUESS, "poor": PRICE + 50 * NOISE[0]})
    ensemble = Ensemble.fit(table if by_name else [table["good"], table["poor"]], PRICE)
    close(result(ensemble, [table["poor"], table["good"]]), result(ensemble, [GUESS, table["poor"].to_numpy()]))


def test_a_list_of_folds_keeps_their_indexes_and_titles():
    series = [pd.Series(fold, IDS).sample(frac=1, random_state=n) for n, fold in enumerate(CHANCES)]
    close(result(fitted(YES, prob=CHANCE), {"a": series})[IDS], CHANCES.mean(0))
    frame = pd.DataFrame(P, columns=TREES)
    ensemble = Ensemble.fit({"a": frame}, TREES[KINDS], "average-probabilities")
    close(ensemble.predict_proba({"a": [frame.iloc[:, ::-1], frame]}), P)


def test_one_row_of_a_table_of_members():
    table = pd.DataFrame({"a": GUESS, "b": GUESSES[0]})
    close(result(Ensemble.fit(table, PRICE, "average"), table.iloc[7, ::-1]), [table.iloc[7].mean()])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_square_stack_is_asked_about_only_if_the_fit_stored_no_axis(axis):
    np.save("oof.npy", np.moveaxis(GUESSES, 0, axis)), np.save("test.npy", np.moveaxis(GUESSES[:, :5], 0, axis))
    ensemble = Ensemble.fit("oof.npy", PRICE, "average")
    close(result(ensemble, "test.npy"), GUESSES.mean(0)[:5])
    members = [replace(member, axis=None) for member in ensemble.schema.members]
    older = replace(ensemble, schema=replace(ensemble.schema, members=members))
    close(result(older, "test.npy", **offered(older.predict, "test.npy")[axis]), GUESSES.mean(0)[:5])


def test_a_key_is_no_member_though_the_scores_are_missing():
    keys = {"date": pd.date_range("2024", periods=N // 3).repeat(3), "store": np.arange(N) % 3}
    with pytest.raises(InputError, match="no column of scores"):
        Ensemble.fit([save("a.csv", keys), save("b.csv", keys, pred=GUESS)], save("y.csv", keys, target=PRICE))
