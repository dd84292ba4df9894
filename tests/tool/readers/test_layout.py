"""New files that could be read in another way than those of the fit were."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saving import CHANCE, GUESS, IDS, KINDS, OTHER, PRICE, SHUFFLE, TREES, YES, N, P, by_class, close, offered, save
from scipy.stats import rankdata

from ensemblelab import Ensemble, InputError, Options

pytestmark = pytest.mark.usefixtures("cli")
FRAUD = np.where(YES, "fraud", "legit")
DAYS = {"date": pd.date_range("2024-01-01", periods=N // 3).repeat(3), "store": np.arange(N) % 3}


def averaged(scores, labels, **arguments):
    method = "average" if labels is PRICE else "average-probabilities"
    Ensemble.fit(scores, labels, method, **arguments).save("e.json", replace=True)
    return Ensemble.load("e.json")


@pytest.mark.parametrize("rows", [slice(1), slice(3), slice(30)])
def test_forecasts_for_other_days_are_not_joined_by_position(rows):
    files = [save(f"{name}.csv", DAYS, forecast=GUESS, y=PRICE) for name in "ab"]
    ensemble = Ensemble.fit(files, method="average", time="date", options=Options(ignore=["none"]), groups="store")
    later = np.arange(N)[rows] + 30
    with pytest.raises(InputError, match="lacks"):
        ensemble.predict([save("a.csv", DAYS, rows, forecast=GUESS), save("b.csv", DAYS, later, forecast=GUESS)])
    with pytest.raises(InputError, match="lacks"):
        ensemble.predict(
            [save(f"{name}.csv", DAYS, rows, forecast=GUESS) for name in "ab"], save("s.csv", DAYS, later, y=0)
        )


@pytest.mark.parametrize("title", ["patient", "patient_id"])
@pytest.mark.parametrize("patients", [IDS[:1], IDS[:9], IDS[:3].repeat(3)])
def test_predictions_carry_the_groups_that_name_them(title, patients):
    ensemble = averaged(save("a.csv", {title: IDS[: N // 4].repeat(4)}, prob=CHANCE), YES, groups=title)
    table = ensemble.predict(save("a.csv", {title: patients}, prob=CHANCE[: len(patients)]))
    assert table.iloc[:, 0].tolist() == list(patients)


def test_a_series_that_had_one_day_in_the_fit_may_have_several():
    ensemble = averaged(save("a.csv", unique_id=IDS, ds="2024-01-01", pred=GUESS), PRICE)
    new = save("a.csv", unique_id=IDS[:2].repeat(2), ds=["2024-01-02", "2024-01-03"] * 2, pred=GUESS[:4])
    assert list(ensemble.predict(new)) == ["unique_id", "ds", "prediction"]


def test_one_column_after_two_is_asked_about_unless_it_names_its_class():
    ensemble = averaged(save("a.csv", fraud=CHANCE, legit=1 - CHANCE), FRAUD)
    for new in save("a.csv", probability=OTHER), {"a": OTHER}:
        fraud, legit = offered(ensemble.predict, new)
        close(ensemble.predict(new, options=Options(**fraud))["p_fraud"], OTHER)
        close(ensemble.predict(new, positive=legit["positive"])["p_legit"], OTHER)
    close(ensemble.predict(save("a.csv", p_legit=OTHER))["p_legit"], OTHER)


def test_a_title_that_names_the_other_class_stands_before_the_stored_order():
    ensemble = averaged({"a": CHANCE}, FRAUD, options=Options(order={"a": ["fraud"]}))
    close(ensemble.predict(save("a.csv", p_legit=1 - CHANCE))["p_fraud"], CHANCE)
    close(ensemble.predict(save("a.csv", legit=1 - CHANCE, fraud=CHANCE))["p_fraud"], CHANCE)


@pytest.mark.parametrize("rows", [2, 5, 10, 21])
@pytest.mark.parametrize("axis", [0, 1])
def test_folds_are_told_from_rows_by_their_agreement(rows, axis):
    folds = np.stack([GUESS[:rows] * share for share in (0.99, 1, 1.01, 1, 1)], axis)
    np.savetxt("a.csv", folds, delimiter=",")
    for new in {"a": folds}, {"a": pd.DataFrame(folds)}, "a.csv":
        close(averaged({"a": GUESS}, PRICE).predict(new)["prediction"], GUESS[:rows])


@pytest.mark.parametrize("folds", [GUESS[:50].reshape(5, 10), np.full((5, 1), 500.0), np.tile(GUESS[:10], (25, 1))])
def test_a_shape_that_proves_nothing_is_asked_about(folds):
    ensemble = averaged({"a": GUESS}, PRICE)
    for axis, answer in enumerate(offered(ensemble.predict, {"a": folds})):
        close(ensemble.predict({"a": folds}, options=Options(**answer), trust=["a"])["prediction"], folds.mean(axis))


def test_a_stack_keeps_its_axis_when_it_has_as_many_rows_as_members():
    stack = np.stack([P, P**2 / (P**2).sum(1, keepdims=True)])
    np.save("oof.npy", stack), np.save("test.npy", stack[:, :2])
    close(averaged("oof.npy", KINDS).predict("test.npy").filter(like="p_"), stack.mean(0)[:2])
    close(averaged(list(stack), KINDS).predict(list(stack[:, :2])).filter(like="p_"), stack.mean(0)[:2])


def test_one_row_without_its_axis():
    close(averaged({"a": GUESS}, PRICE).predict({"a": 510.0})["prediction"], [510])
    close(averaged({"a": P}, KINDS).predict({"a": P[0]}).filter(like="p_"), P[:1])
    with pytest.raises(InputError, match=r"\(1, 2\)"):
        averaged({"a": np.c_[1 - CHANCE, CHANCE]}, YES).predict({"a": [0.3, 0.7]})


@pytest.mark.parametrize("other", ["xgb_new", "xgb_cv", "train_xgb"])
def test_a_member_whose_name_has_a_word_for_a_split(other):
    ensemble = Ensemble.fit({"xgb_val": CHANCE, f"{other}_val": OTHER}, YES, "super-learner")
    expected = ensemble.predict({"xgb_val": CHANCE, f"{other}_val": OTHER})
    pd.testing.assert_frame_equal(ensemble.predict({f"{other}_test": OTHER, "xgb_test": CHANCE}), expected)


def test_the_mean_of_folds_votes_is_the_mean_of_their_probabilities():
    for votes, labels in (1 * (CHANCE > 0.5), YES), (np.eye(4)[P.argmax(1)], KINDS):
        ensemble, folds = averaged({"a": votes}, labels), [np.roll(votes, n, 0) for n in range(3)]
        each = [ensemble.predict_proba({"a": fold}) for fold in folds]
        close(ensemble.predict_proba({"a": np.mean(folds, 0)}), np.mean(each, 0))
        close(ensemble.predict_proba({f"a_fold{n}": fold for n, fold in enumerate(folds)}), np.mean(each, 0))


def test_folds_may_order_their_columns_differently():
    columns = by_class(P, classes=list(TREES))
    files = [save("a_fold0.csv", columns), save("a_fold1.csv", dict(reversed(columns.items())))]
    close(averaged({"a": P}, TREES[KINDS]).predict_proba(files), P)


@pytest.mark.parametrize("prefix", ["logit_", ""])
def test_a_new_class_is_not_left_out(prefix):
    ensemble = averaged(save("a.csv", by_class(np.log(P) + 1, prefix, list(TREES))), TREES[KINDS])
    new = save("a.csv", by_class(np.c_[np.log(P), CHANCE], prefix, [*TREES, "fir"]))
    assert offered(ensemble.predict, new) == [{"ignore": [f"{prefix}fir"]}]


def test_a_renamed_column_among_others_is_asked_about():
    ensemble = averaged(save("a.csv", id=IDS, prob=CHANCE), YES)
    new = save("a.csv", id=IDS, first=OTHER, second=CHANCE)
    close(ensemble.predict(new, options=Options(**offered(ensemble.predict, new)[1]))["p_1"], CHANCE)


@pytest.mark.parametrize(("fitted", "new"), [("{:,.2f}", "2,918"), ("german", "2.918")])
def test_the_fits_number_format_settles_a_lone_mark(fitted, new):
    cells = [f"{5 * guess:,.2f}" for guess in GUESS]
    if fitted == "german":
        cells = [cell.translate(str.maketrans(",.", ".,")) for cell in cells]
    pd.DataFrame({"id": IDS, "pred": cells}).to_csv("a.csv", sep=";", index=False)
    Ensemble.fit("a.csv", 5 * PRICE, "average").save("e.json")
    for content in f"id;pred\nr1;{new}\n", "id,pred\nr1,2918.0\n":
        Path("a.csv").write_text(content)
        assert Ensemble.load("e.json").predict("a.csv")["prediction"].tolist() == [2918]


@pytest.mark.parametrize("header", ["", "species\n"])
def test_a_rare_vote_in_the_first_line_is_no_header(header):
    Path("a.csv").write_text(header + "yew\n" + "ash\n" * 9)
    assert averaged({"a": TREES[P.argmax(1)]}, TREES[KINDS]).predict("a.csv")["prediction"].tolist()[:2] == [
        "yew",
        "ash",
    ]


@pytest.mark.parametrize("ranks", [rankdata(CHANCE), rankdata(CHANCE.round(1)), CHANCE.argsort().argsort()])
def test_ranks_are_not_taken_for_logits(ranks):
    with pytest.raises(InputError, match="ranks"):
        Ensemble.fit({"a": ranks}, YES)


def test_an_ensemble_of_version_4_that_was_fitted_by_time_joins_on_it():
    ensemble = Ensemble.load(Path(__file__).parents[1] / "compare/stored/sales/version-4.json")
    days = pd.date_range("2025-01-01", periods=N)
    files = [save("ets.csv", day=days, pred=GUESS / 5), save("naive.csv", rows=SHUFFLE, day=days, pred=GUESS / 5)]
    close(ensemble.predict(files, trust=["ets", "naive"])["prediction"], GUESS / 5)


@pytest.mark.parametrize("labels", [KINDS, TREES[KINDS], pd.DataFrame(1 * (P > 0.1), columns=TREES)])
def test_columns_that_lose_titles_of_another_order_are_asked_about(labels):
    titles = range(4) if labels is KINDS else TREES
    ensemble = averaged({"a": pd.DataFrame(P, columns=titles).iloc[:, [1, 2, 3, 0]]}, labels)
    as_fitted, as_sorted = offered(ensemble.predict, {"a": P})
    close(ensemble.predict_proba({"a": P[:, [1, 2, 3, 0]]}, Options(**as_fitted)), P)
    close(ensemble.predict_proba({"a": P}, Options(**as_sorted)), P)


def test_a_column_that_comes_twice_is_refused():
    with pytest.raises(InputError, match="twice"):
        averaged(pd.DataFrame({"a": CHANCE}), YES).predict(pd.DataFrame(np.c_[CHANCE, OTHER], columns=["a", "a"]))


def test_a_stated_axis_of_members_holds_for_an_array_in_python():
    ensemble = averaged(np.stack([CHANCE, OTHER]), YES, options=Options(member_axis=0))
    close(ensemble.predict(np.stack([CHANCE, OTHER])[:, :2])["p_1"], (CHANCE + OTHER)[:2] / 2)


def test_a_list_of_as_many_arrays_as_rows_is_asked_about_after_a_fit_by_name():
    ensemble = averaged({"a": CHANCE, "b": OTHER}, YES)
    close(ensemble.predict([CHANCE, OTHER])["p_1"], (CHANCE + OTHER) / 2)
    by_member, _ = offered(ensemble.predict, [CHANCE[:2], OTHER[:2]])
    close(ensemble.predict([CHANCE[:2], OTHER[:2]], options=Options(**by_member))["p_1"], (CHANCE + OTHER)[:2] / 2)
