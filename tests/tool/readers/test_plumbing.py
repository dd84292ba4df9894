"""Ordinary files whose faults lay in how they were opened, and what the user states of them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saving import CHANCE, GUESS, IDS, KINDS, OTHER, PRICE, SHUFFLE, YES, N, P, close, offered, read, save
from scipy.special import logit
from sklearn.linear_model import Ridge

from ensemblelab import Ensemble, InputError, Options, compare
from ensemblelab.core.errors import Question

pytestmark = pytest.mark.usefixtures("cli")
UNNEEDED = {
    "images": [{"bytes": b"\x89PNG\0", "path": name} for name in IDS],
    "bytes": [b"\x89PNG\0" + name.encode() for name in IDS],
    "tokens": [[7] * (n % 5) for n in range(N)],
    "embeddings": list(np.c_[CHANCE, OTHER]),
    "structs": [{"start": n, "text": "x"} for n in range(N)],
}


@pytest.mark.parametrize("cells", UNNEEDED.values(), ids=UNNEEDED)
def test_columns_that_are_not_needed_are_never_looked_into(cells):
    for labels in save("y.parquet", image=cells, label=YES), pd.DataFrame({"image": cells, "label": YES}):
        problem = read(save("a.parquet", image=cells, prob=CHANCE), labels)
        close(problem.output_of(0)[:, 1], CHANCE), close(problem.labels, YES)


def test_the_vectors_of_spark():
    vectors = [{"type": 1, "size": None, "indices": None, "values": [1 - p, p]} for p in CHANCE]
    close(read(save("a.parquet", probability=vectors), YES).output_of(0)[:, 1], CHANCE)


@pytest.mark.parametrize("suffix", [".csv.gz", ".zip", ".csv.zip", ".csv.bz2", ".csv.xz"])
def test_compressed_text(suffix):
    problem = read(save(f"a{suffix}", prob=CHANCE), save(f"y{suffix}", label=YES))
    assert problem.schema.names == ["a"]
    close(problem.output_of(0)[:, 1], CHANCE)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%d.%m.%Y", "%d/%m/%y", "%b %d, %Y"])
def test_dates_as_ids_in_any_spelling(spelling):
    days = pd.date_range("2024-01-01", periods=N)
    scores = save("a.parquet", rows=SHUFFLE, id=days, prob=CHANCE)
    close(read(scores, save("y.csv", id=days.strftime(spelling), label=YES)).output_of(0)[:, 1], CHANCE)


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b %Y", "%d-%b-%y", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y"])
def test_times_keep_their_order_across_centuries(spelling):
    months = pd.date_range("1995-01", periods=N, freq="MS") + pd.Timedelta(days=14, hours=13)
    problem = read(
        save("a.csv", rows=SHUFFLE, id=IDS, month=months.strftime(spelling), y=PRICE, pred=GUESS), time="month"
    )
    assert problem.time.argsort().tolist() == SHUFFLE.argsort().tolist()


@pytest.mark.parametrize("spelling", ["%b-%y", "%y-%m-%d"])
def test_a_year_that_could_be_a_day_is_no_time(spelling):
    months = (pd.date_range("2015-01", periods=N, freq="MS") + pd.to_timedelta(KINDS, "D"))[SHUFFLE].strftime(spelling)
    with pytest.raises(InputError, match="Write dates as"):
        read(save("a.csv", id=IDS, month=months, y=PRICE, pred=GUESS), time="month")


def test_a_line_longer_than_the_csv_modules_limit():
    logits = np.random.default_rng(0).normal(size=(3, 6000))
    np.savetxt("a.csv", logits, delimiter=",")
    close(read("a.csv", np.arange(3)).scores[:, 0], logits)


def test_tabs_with_plain_quotes_and_with_quoted_lines():
    lines = [f"{name}\t{chr(34) * (n in (5, 9))}good\t{YES[n]}\n" for n, name in enumerate(IDS)]
    Path("plain.tsv").write_text("id\tsentence\tlabel\n" + "".join(lines))
    pd.DataFrame({"id": IDS, "sentence": 'two\n"lines"', "label": YES}).to_csv("quoted.tsv", sep="\t", index=False)
    for labels in "plain.tsv", "quoted.tsv":
        close(read({"a": CHANCE}, labels).labels, YES)


def test_millions_prove_their_mark():
    Path("a.csv").write_text("id;pred;y\n" + "".join(f"r{n};1.23{n}.567;1.23{n}.500\n" for n in range(9)))
    assert read("a.csv", task="regression").scores[4, 0] == 1_234_567


def test_points_between_thousands_are_stated_proved_or_asked():
    whole = (10 * GUESS).round()
    cells = [f"{value:,.0f}".replace(",", ".") for value in whole]
    pd.DataFrame({"id": IDS, "pred": cells}).to_csv("a.csv", sep=";", index=False)
    comma, point = offered(read, "a.csv", 10 * PRICE)
    close(read("a.csv", 10 * PRICE, **comma).output_of(0), whole)
    close(read("a.csv", PRICE / 100, **point).output_of(0), whole / 1000)
    pd.DataFrame({"id": IDS, "pred": cells, "y": 10 * PRICE}).to_csv("a.csv", sep=";", decimal=",", index=False)
    close(read("a.csv").output_of(0), whole)


@pytest.mark.parametrize(("labels", "error"), [(YES, "#DIV/0!"), (PRICE, "#VALUE!"), (PRICE.round(), "#REF!")])
def test_a_spreadsheets_error_among_the_labels_has_its_line(labels, error):
    with pytest.raises(InputError, match=r"y\.csv, line 9"):
        read({"a": CHANCE}, save("y.csv", id=IDS, label=[*labels[:7], error, *labels[8:]]))


@pytest.mark.parametrize("key", ["groups", "weights", "time", "folds"])
def test_a_file_of_row_values_must_show_their_column(key):
    scores, values = save("a.csv", id=IDS, prob=CHANCE, label=YES), 1 + np.arange(N) // 4
    answer = offered(read, scores, **{key: save("g.csv", rows=SHUFFLE, id=IDS, ward=values, age=SHUFFLE % 9)})[0]
    close(getattr(read(scores, **{key: "g.csv"}, **answer), key).astype(int), values)
    titled = save("g.csv", {"id": IDS, key.rstrip("s"): values, "age": SHUFFLE % 9})
    close(getattr(read(scores, **{key: titled}), key).astype(int), values)


@pytest.mark.parametrize("key", ["groups", "weights", "time"])
def test_a_fresh_index_beside_shuffled_labels_is_asked_about(key):
    labels, values = pd.Series(YES, SHUFFLE), pd.Series(1 + np.arange(N) // 4)
    by_index, by_position = offered(read, {"a": CHANCE}, labels, **{key: values})
    close(getattr(read({"a": CHANCE}, labels, **{key: values}, **by_position), key).astype(int), values)
    close(getattr(read({"a": CHANCE}, labels, **{key: values}, **by_index), key).astype(int), values[SHUFFLE])


@pytest.mark.parametrize(("title", "scores", "labels"), [("entropy", CHANCE, YES), ("week", GUESS, PRICE)])
def test_a_model_that_is_called_like_a_description_is_not_dropped(title, scores, labels):
    table = save("oof.csv", {"y": labels, "xgb": 0.99 * scores, title: scores})
    assert read(table, **offered(read, table)[1]).schema.names == ["xgb", title]
    assert read(save("oof.csv", {"y": labels, "a": scores, "b": scores, title: OTHER[SHUFFLE]})).schema.names == [
        "a",
        "b",
    ]


def test_a_naive_forecast_of_small_counts_is_no_vote():
    rate = 1.5 + np.sin(np.arange(407) * 2 * np.pi / 7)
    sales = np.random.default_rng(0).poisson(rate)
    assert read({"naive": sales[:-7], "ets": rate[7:]}, sales[7:]).schema.task == "regression"


def test_two_numbered_members_are_no_classes():
    assert len(read(save("a.csv", active_model_0=CHANCE, active_model_1=OTHER), YES).schema.names) == 2
    table = save("a.csv", xgb_0=CHANCE, xgb_1=OTHER)
    close(read(table, YES, **offered(read, table, YES)[0]).output_of(0)[:, 1], CHANCE)


def test_options_take_a_count_of_folds():
    assert "3 folds" in str(compare({"a": CHANCE}, YES, methods=["vote"], options=Options(folds=3)))


@pytest.mark.parametrize("members", [[Ridge()], {"a": Ridge()}, [("a", Ridge())]])
def test_estimators_are_sent_to_the_class_that_trains_them(members):
    with pytest.raises(InputError, match="SuperLearnerRegressor"):
        compare(members, PRICE)


def test_python_and_the_command_each_word_a_question(cli):
    save("a.csv", prob=CHANCE, label=np.where(YES, "fraud", "legit"))
    with pytest.raises(Question, match=r"pass options=Options\(positive='fraud'\)\.") as asked:
        read("a.csv")
    said = cli("compare a.csv", status=2)
    assert asked.value.cause in said and "pass --positive fraud." in said
    assert "Options" not in said and "--positive" not in str(asked.value)


@pytest.mark.parametrize("rows", [slice(1), slice(N)])
def test_numbered_classes_after_an_unusual_title_are_a_header(rows):
    ensemble = Ensemble.fit(save("a.csv", {"customer": IDS, 0: 1 - CHANCE, 1: CHANCE}), YES, "average-probabilities")
    table = ensemble.predict(save("a.csv", {"customer": IDS, 0: 1 - OTHER, 1: OTHER}, rows))
    assert table["customer"].tolist() == [*IDS[rows]]
    close(table["p_1"], OTHER[rows])


def test_members_with_decimal_commas_do_not_make_one_number_of_an_id_and_its_label():
    pd.DataFrame({"id": range(N), "prob": CHANCE}).to_csv("a.csv", sep=";", decimal=",", index=False)
    labels = save("y.csv", id=range(N), label=YES)
    result = compare("a.csv", labels, test_scores="a.csv", test_labels=labels, methods=["vote"])
    assert result.members[0].metrics["accuracy"] == pytest.approx(np.mean((CHANCE > 0.5) == YES))


def test_a_feature_does_not_turn_a_confidence_into_a_probability():
    columns = {"ratio": OTHER, "prediction_label": 1 * (CHANCE > 0.5), "prediction_score": abs(CHANCE - 0.5) + 0.5}
    ensemble = Ensemble.fit(save("a.csv", columns), save("y.csv", ratio=OTHER, label=YES), "average-probabilities")
    close(ensemble.predict("a.csv")["p_1"], CHANCE)


def test_whole_predictions_under_a_word_of_the_members_name_are_not_passed_over():
    ensemble = Ensemble.fit(save("a_oof.csv", forecast=GUESS.round()), PRICE, "average")
    close(ensemble.predict(save("a_test.csv", ratio=OTHER, oof=GUESS.round()))["prediction"], GUESS.round())


def test_a_file_without_a_header_may_have_a_date_after_its_ids():
    days = pd.date_range("2024", periods=N)
    pd.DataFrame({"id": IDS, "day": days, "pred": GUESS}).to_csv("a.csv", header=False, index=False)
    close(Ensemble.fit({"a": GUESS}, PRICE, "average").predict("a.csv")["prediction"], GUESS)


def test_two_logits_after_a_fit_on_their_margin_are_the_classes():
    ensemble = Ensemble.fit({"a": logit(CHANCE)}, YES, "average-probabilities")
    close(ensemble.predict({"a": np.log(np.c_[1 - OTHER, OTHER]) + 1.5})["p_1"], OTHER)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_stack_of_votes_as_text(axis):
    votes = np.where(np.stack([CHANCE, OTHER, CHANCE], axis) > 0.5, "yes", "no")
    np.save("oof.npy", votes)
    table = Ensemble.fit("oof.npy", np.where(YES, "yes", "no"), "vote").predict("oof.npy")
    assert table["prediction"].tolist() == votes.take(0, axis).tolist()


def test_a_member_of_a_mapping_can_be_ignored():
    scores = {"a": GUESS, "r": PRICE - GUESS}
    assert read(scores, PRICE, ignore=["r"]).schema.names == ["a"]


@pytest.mark.parametrize(
    ("scores", "labels"), [(P, np.eye(4)[KINDS]), (P**0.5, 1 * (P > 0.1))], ids=["one-hot", "several"]
)
def test_an_archive_may_have_a_column_for_each_label(scores, labels):
    np.savez("net.npz", probs=scores, labels=labels, ids=IDS.astype(str))
    np.savez("y.npz", labels=labels[SHUFFLE], ids=IDS[SHUFFLE].astype(str))
    close(read("net.npz").output_of(0), scores)
    close(read("net.npz", "y.npz").output_of(0), scores[SHUFFLE])
    close(Ensemble.fit("net.npz", method="average-probabilities").predict_proba("net.npz"), scores)


@pytest.mark.parametrize("form", ["csv", "npy"])
@pytest.mark.parametrize(("members", "labels"), [([CHANCE, OTHER, CHANCE**2], YES), ([P, 0.8 * P + 0.05], KINDS)])
def test_members_that_stand_side_by_side_without_titles(form, members, labels):
    save_rows = np.save if form == "npy" else np.savetxt
    save_rows(f"oof.{form}", np.column_stack(members))
    ensemble = Ensemble.fit(f"oof.{form}", labels, "average-probabilities")
    for rows in 1, 3, N:
        save_rows(f"test.{form}", np.column_stack(members)[:rows])
        expected = np.mean(members, 0)[:rows].reshape(rows, -1)
        close(ensemble.predict_proba(f"test.{form}")[:, -expected.shape[1] :], expected)


def test_a_series_without_a_name_has_a_header_too():
    pd.Series(CHANCE, pd.Index(IDS, name="customer")).to_csv("a.csv")
    assert read("a.csv", YES).rows.ids.tolist() == [*IDS]


def test_a_class_that_is_called_like_a_title_is_no_header():
    labels = np.array(["sample", "key", "image"])[KINDS % 3]
    pd.DataFrame({"customer": IDS, "species": labels}).to_csv("y.csv", index=False, header=False)
    assert len(read(save("a.csv", id=IDS, pred=labels[::-1]), "y.csv").labels) == N


def predicted(content, **options):
    Path("a.csv").write_text(content)
    ensemble = Ensemble.fit({"a": GUESS}, PRICE, "average")
    return ensemble.predict("a.csv", options=Options(**options), trust=["a"])["prediction"].tolist()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("customer,0\nc1,550\nc2,560\n", [550, 560]),
        ("ds,0\n2024-01-01,550\n2024-01-02,0\n", [550, 0]),
        ("ds,shop,0\n2024-01-01,1,550\n2024-01-01,2,560\n", [550, 560]),
        ("c0,0\nc1,550.5\nc2,560.5\n", [0, 550.5, 560.5]),
        ("ann,0\nbob,550\neve,0\n", [0, 550, 0]),
        ("549,550,551\n399,400,401\n", [550, 400]),
    ],
)
def test_a_first_line_is_a_header_only_if_it_is_unlike_the_rest(content, expected):
    assert predicted(content) == expected


def test_a_first_line_that_may_be_either_is_asked_about():
    content = "customer,0\nann,550.5\nbob,560.5\n"
    as_header, as_row = offered(predicted, content)
    assert (predicted(content, **as_header), predicted(content, **as_row)) == ([550.5, 560.5], [0, 550.5, 560.5])


def test_whole_numbers_under_an_unknown_title_may_be_the_scores():
    assert {"ignore": ["ratio"]} in offered(predicted, "ratio,mine\n0.5,550\n")


def test_ids_and_whole_numbers_are_not_joined_by_the_fits_decimal_comma():
    pd.DataFrame({"id": range(N), "pred": GUESS}).to_csv("a.csv", sep=";", decimal=",", index=False)
    ensemble = Ensemble.fit("a.csv", PRICE, "average")
    Path("a.csv").write_text("7,550\n8,480\n")
    assert ensemble.predict("a.csv")["prediction"].tolist() == [550, 480]


def test_a_sample_of_one_row_keeps_its_id():
    sample = save("s.csv", customer=["c1"], price=[0])
    assert Ensemble.fit({"a": GUESS}, PRICE, "average").predict({"a": [510.0]}, sample).values.tolist() == [["c1", 510]]


def test_the_command_offers_a_header_flag_that_it_takes(cli):
    Ensemble.fit({"a": GUESS}, PRICE, "average").save("e.json")
    Path("a.csv").write_text("customer,0\nann,550.5\nbob,480.5\n")
    assert "pass --header yes." in cli("predict e.json a.csv --out p.csv", status=2)
    cli("predict e.json a.csv --header yes --out p.csv")
    assert pd.read_csv("p.csv")["customer"].tolist() == ["ann", "bob"]
