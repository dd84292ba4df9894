"""Which row is which."""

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
    YES,
    N,
    P,
    by_class,
    close,
    offered,
    read,
    save,
)

from ensemblelab import Ensemble, InputError, Options, compare

pytestmark = pytest.mark.usefixtures("cli")
SPELLINGS = {
    "SK_ID_CURR": 100_000 + 7 * np.arange(N),
    "customer_no": 5000 + 3 * np.arange(N),
    "video": ["-0DLPzsiXXE", "--abc", "@someone", "+1 555", "007", "NA", *IDS[6:]],
    "paper": [f"0704.{n:04}" for n in range(N)],
    "section": [f"{n // 20}.{n % 20}" for n in range(N)],
    "hash": [str(10**19 + 11 * n) for n in range(N)],
}


@pytest.mark.parametrize("title", SPELLINGS)
def test_ids_of_any_spelling_join_and_come_back_as_they_were(cli, title):
    ids = {title: SPELLINGS[title]}
    save("y.csv", ids, TARGET=YES), save("val/a.csv", ids, SHUFFLE, prob=CHANCE), save("sample.csv", ids, TARGET=0.5)
    save("test/a.csv", ids, SHUFFLE[::-1], prob=OTHER)
    cli("fit val --labels y.csv --method average-probabilities --out e.json")
    cli("predict e.json test --like sample.csv --out s.csv")
    written = pd.read_csv("s.csv", dtype=str, keep_default_na=False)
    assert written[title].tolist() == list(map(str, ids[title]))
    close(written["TARGET"].astype(float), OTHER)


@pytest.mark.parametrize("formula", ["=A1", "-cmd|calc", "@SUM(1)", "+f(x)"])
def test_an_id_that_a_spreadsheet_could_run_is_refused_in_a_submission(formula):
    ensemble, sample = Ensemble.fit({"a": CHANCE}, YES), save("sample.csv", id=[formula, *IDS[1:]], target=0.5)
    with pytest.raises(InputError, match="spreadsheet could run"):
        ensemble.predict({"a": CHANCE}, like=sample)


def test_a_sample_as_a_frame_keeps_its_columns():
    sample = pd.DataFrame({"id": IDS, "target": 0.5})
    table = Ensemble.fit({"a": CHANCE}, YES, "average-probabilities").predict({"a": OTHER}, like=sample)
    pd.testing.assert_frame_equal(table, sample.assign(target=OTHER), check_dtype=False)


def test_an_index_that_restarts_proves_no_order():
    halves = [pd.Series(part, name="prob") for part in (CHANCE[:60], CHANCE[60:])]
    pd.concat(halves).to_csv("a.csv")
    (answer,) = offered(read, "a.csv", YES)
    close(read("a.csv", YES, **answer).output_of(0)[:, 1], CHANCE)
    close(read({"a": CHANCE}, pd.Series(YES, pd.concat(halves).index)).output_of(0)[:, 1], CHANCE)


def test_rows_that_a_sampler_repeated_count_once():
    padded = [*SHUFFLE, *SHUFFLE[:5]]
    np.savez("b.npz", logits=LOGITS[padded], ids=IDS[padded].astype(str))
    files = [save("a.csv", by_class(LOGITS, "logit_"), padded, id=IDS), "b.npz"]
    close(read(files, save("y.csv", id=IDS, label=KINDS)).scores, np.stack([LOGITS] * 2, 1))


def test_tidymodels_calls_the_fold_id():
    names = np.array(["no", "yes"])
    for name, p, order in ("a", CHANCE, SHUFFLE), ("b", OTHER, SHUFFLE[::-1]):
        columns = {".pred_class": names[1 * (p > 0.5)], ".pred_no": 1 - p, ".pred_yes": p, ".row": np.arange(N) + 1}
        save(f"{name}.csv", columns | {"class": names[YES], ".config": "m1"}, order, id=[f"Fold{n % 4}" for n in order])
    problem = read(["a.csv", "b.csv"])
    close(problem.output_of(1)[:, 1], OTHER[SHUFFLE])
    assert "id" not in problem.beside


@pytest.mark.parametrize("key", ["weights", "groups", "folds", "time"])
def test_series_join_by_their_index(key):
    values = pd.Series(np.arange(N) // 3 + 1, IDS)
    for labels in pd.Series(YES, IDS), YES:
        problem = read({"a": pd.Series(CHANCE, IDS)}, labels, **{key: values.iloc[SHUFFLE]})
        close(getattr(problem, key).astype(float), values)


def test_compare_joins_weights_by_index():
    weights = pd.Series(np.where((CHANCE > 0.5) == YES, 1.0, 9.0), IDS)
    result = compare(
        {"a": pd.Series(CHANCE, IDS)}, pd.Series(YES, IDS).iloc[SHUFFLE], sample_weight=weights, methods=["vote"]
    )
    assert result.members[0].metrics["accuracy"] == pytest.approx(np.average((CHANCE > 0.5) == YES, weights=weights))


JOINS = {
    "a fresh index on shuffled rows": (pd.Series(CHANCE[SHUFFLE]), pd.Series(YES[SHUFFLE], SHUFFLE), "position"),
    "ids pasted on in another order": (pd.Series(CHANCE, IDS[SHUFFLE]), pd.Series(YES, IDS), "position"),
    "shuffled scores, bare labels": (pd.Series(CHANCE, IDS).iloc[SHUFFLE], YES, "id"),
    "bare scores, shuffled labels": (CHANCE, pd.Series(YES, IDS).iloc[SHUFFLE], "id"),
}


@pytest.mark.parametrize(("scores", "labels", "right"), JOINS.values(), ids=JOINS)
def test_a_better_join_is_asked_about(scores, labels, right):
    assert {"join": {"a": right}} in offered(read, {"a": scores}, labels)
    problem = read({"a": scores}, labels, join={"a": right})
    assert np.sum(problem.scores[:, 0].argmax(1) == problem.labels) == np.sum((CHANCE > 0.5) == YES)


@pytest.mark.parametrize("first", [7, 10**18, 10**19])
def test_ids_too_long_for_a_float_are_sorted_exactly(first):
    ids = pd.Index([str(first + n) for n in range(N)], name="id")
    problem = read({"a": pd.Series(CHANCE, ids).iloc[SHUFFLE]}, YES, join={"a": "id"})
    close(problem.output_of(0)[:, 1], CHANCE)


def test_a_file_without_ids_among_files_in_different_orders_must_prove_its_own():
    labels, shuffled = pd.Series(YES, IDS), pd.Series(OTHER, IDS).iloc[SHUFFLE]
    close(read({"a": CHANCE, "b": shuffled}, labels).output_of(0)[:, 1], CHANCE)
    assert offered(read, {"a": CHANCE[SHUFFLE], "b": shuffled}, labels)


def test_files_that_disagree_on_a_patient_are_not_joined_by_position():
    patients = np.arange(N) // 4
    save("y.csv", patient_id=patients, label=YES)
    assert read(save("a.csv", patient_id=patients, prob=CHANCE), "y.csv").beside["patient_id"].tolist() == [*patients]
    assert offered(read, save("a.csv", rows=SHUFFLE, patient_id=patients, prob=CHANCE), "y.csv")


def test_rows_that_two_columns_name_together():
    keys = {"store": np.arange(N) // 10, "week": np.arange(N) % 10}
    for title in "pred", "turnover":
        problem = read(
            save("a.csv", keys | {title: GUESS}, SHUFFLE),
            save("y.csv", keys, turnover=PRICE),
            label_columns=["turnover"],
        )
        close(problem.output_of(0), GUESS)
        assert (problem.schema.names, problem.provenance[0].rows) == (["a"], "by store, week")
    index = pd.MultiIndex.from_frame(pd.DataFrame(keys))
    close(read({"a": pd.Series(GUESS, index).iloc[SHUFFLE]}, pd.Series(PRICE, index)).output_of(0), GUESS)


UNFILLED = {
    "numbers at 0": (GUESS, PRICE, 0),
    "numbers at nan": (GUESS, PRICE, np.nan),
    "a probability at 0": (CHANCE, YES, 0),
    "probabilities at 0": (P, KINDS, 0),
    "logits at 0": (LOGITS, KINDS, 0),
}


@pytest.mark.parametrize(("scores", "labels", "filler"), UNFILLED.values(), ids=UNFILLED)
@pytest.mark.parametrize("rows", [np.arange(24), SHUFFLE[:24]], ids=["first", "scattered"])
def test_rows_that_were_never_predicted_go_only_when_told(scores, labels, filler, rows):
    scores = scores.copy()
    scores[rows] = filler
    answer = offered(read, {"a": scores}, labels)[0]
    problem = read({"a": scores}, labels, weights=np.arange(N), **answer)
    assert problem.weights.tolist() == np.delete(np.arange(N), rows).tolist()
    close(problem.labels, np.delete(labels, rows))
    assert "24" in problem.remarks[0]


@pytest.mark.parametrize(("scores", "labels"), [(GUESS, PRICE), (CHANCE, YES), (LOGITS, KINDS)])
@pytest.mark.parametrize("fill", [-1, -999])
def test_rows_left_at_another_fill_value_are_asked_about(scores, labels, fill):
    scores, rows = scores.copy(), np.arange(0, N, 5)
    scores[rows] = fill
    drop, keep = offered(read, {"a": scores}, labels)
    assert (drop, keep) == ({"unpredicted": "drop"}, {"unpredicted": "keep"})
    close(read({"a": scores}, labels, **drop).labels, np.delete(labels, rows))


def test_a_margin_that_saturates_at_minus_one_is_a_score():
    margins = (4 * CHANCE - 1.6).clip(min=-1)
    assert len(read({"svm": margins}, YES).labels) == N


def test_text_that_never_repeats_is_not_the_labels():
    save("y.csv", id=IDS, review=[f"review number {n}" for n in range(N)], sentiment=YES)
    close(read(save("a.csv", id=IDS, prob=CHANCE), "y.csv").labels, YES)


def test_batches_that_were_not_joined_are_refused():
    with pytest.raises(InputError, match="batches"):
        read({"a": [LOGITS[:-4], LOGITS[-4:]]}, KINDS)


def test_true_zeros_are_scores():
    forest = np.where(CHANCE < 0.15, 0, CHANCE)
    assert len(read({"forest": forest}, YES).labels) == N


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y%m%d"])
def test_time_in_any_spelling_leaves_out_the_leading_rows(spelling):
    dates = pd.date_range("2024-01-01", periods=N).strftime(spelling)
    save("y.csv", rows=SHUFFLE, id=IDS, day=dates, target=PRICE)
    (
        save("a.csv", id=IDS, pred=np.where(np.arange(N) < 30, 0, GUESS)),
        save("b.csv", rows=slice(20, N), id=IDS, pred=GUESS),
    )
    problem = read(["a.csv", "b.csv"], "y.csv", time="day")
    close(problem.labels[problem.time.argsort()], PRICE[30:])
    assert offered(read, save("b.csv", rows=slice(100), id=IDS, pred=GUESS), "y.csv", time="day")


def test_dates_that_could_have_either_part_first_are_no_time():
    dates = [f"{1 + n % 12:02}/{1 + n // 12:02}/2024" for n in SHUFFLE]
    with pytest.raises(InputError, match="month first"):
        read(save("a.csv", date=dates, target=PRICE, pred=GUESS), time="date")


@pytest.mark.parametrize("mark", [-1, -100, np.nan])
def test_rows_without_a_label_go_only_when_told(mark):
    labels = np.where(np.arange(N) % 30 == 0, mark, KINDS)
    answer = offered(read, {"a": LOGITS}, labels)[0]
    assert read({"a": LOGITS}, labels, **answer).labels.tolist() == np.delete(KINDS, [0, 30, 60, 90]).tolist()


def test_the_stored_layout_holds_for_new_files(cli):
    save("val/a.csv", age=20 + SHUFFLE % 50, prob=CHANCE, ticket=np.arange(N) / 10 + 0.01, label=YES)
    cli("fit val --id-column ticket --ignore age --method average-probabilities --out e.json")
    Path("test").mkdir()
    Path("test/a.csv").write_text("age,prob,ticket\n30,0.25,1.10\n")
    cli("predict e.json test --out p.csv")
    assert Path("p.csv").read_text().splitlines()[1].startswith("1.10,0,0.7")


KEYS = {
    "text": {"product": [f"P{n // 4}" for n in range(N)], "branch": ["ne", "nw", "se", "sw"] * 30},
    "numbers": {"store": np.arange(N) // 10, "item": np.arange(N) % 10},
    "dates": {"store_id": np.arange(N) // 10, "opened": pd.date_range("2024-01-13", periods=10).tolist() * 12},
}


@pytest.mark.parametrize("title", ["pred", "turnover"])
@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_a_sample_is_joined_on_the_columns_that_name_its_rows(keys, title):
    files = [save(f"val/{name}.csv", keys, pred=p) for name, p in (("a", GUESS), ("b", GUESS + 1))]
    ensemble = Ensemble.fit(
        files, save("y.csv", keys, turnover=PRICE), "average", options=Options(label_columns=["turnover"])
    )
    save("test/a.parquet", keys | {title: GUESS}, SHUFFLE), save("test/b.csv", keys | {title: PRICE}, SHUFFLE[::-1])
    close(ensemble.predict("test", save("sample.csv", keys, turnover=0.0))["turnover"], (GUESS + PRICE) / 2)


def test_a_sample_of_other_rows_is_asked_about():
    ensemble, stores = Ensemble.fit({"a": GUESS}, PRICE), np.arange(N) // 10
    for ids in {}, {"id": IDS}:
        for others in stores[SHUFFLE], stores + 50:
            scores, sample = save("a.csv", ids, store=stores, pred=GUESS), save("s.csv", ids, store=others, target=0)
            assert {"join": {"like": "position"}} in offered(ensemble.predict, scores, sample)


def test_a_sample_with_its_coordinates_in_another_order_is_asked_about():
    ensemble, latitude = Ensemble.fit({"a": GUESS}, PRICE, "average"), 50 + np.arange(N) / 100
    latitude[3] = np.nan
    scores, options = save("a.csv", latitude=latitude, pred=GUESS), Options(ignore=["latitude"])
    shuffled = save("shuffled.csv", latitude=latitude[SHUFFLE], target=0)
    assert {"join": {"like": "position"}} in offered(ensemble.predict, scores, shuffled, options)
    close(ensemble.predict(scores, save("alike.csv", latitude=latitude, target=0), options)["target"], GUESS)


def test_a_member_without_ids_could_follow_the_sample_or_the_other_files():
    ensemble = Ensemble.fit({"a": CHANCE, "b": OTHER}, YES, "average-probabilities")
    scores, sample = {"a": pd.Series(CHANCE, IDS).iloc[SHUFFLE], "b": OTHER}, pd.DataFrame({"id": IDS, "target": 0.5})
    by_id, _ = offered(ensemble.predict, scores, sample, trust=["a", "b"])
    close(ensemble.predict(scores, sample, Options(**by_id))["target"], (CHANCE + OTHER) / 2)
    close(ensemble.predict(scores | {"a": pd.Series(CHANCE, IDS)}, sample)["target"], (CHANCE + OTHER) / 2)


def repeated(scores, labels, order):
    noise = np.random.default_rng(0).normal(0, 0.02 * scores.std(), len(order))
    return {"obs": labels[order], "pred": np.abs(scores[order] + noise).clip(max=scores.max())}


IN_TURN = np.tile(np.arange(N), 3)
RESHUFFLED = np.concatenate([SHUFFLE, SHUFFLE[::-1], SHUFFLE[SHUFFLE]])
REPEATS = {
    "caret, numbers": (RESHUFFLED, repeated(GUESS, PRICE, RESHUFFLED) | {"rowIndex": RESHUFFLED + 1}),
    "caret, classes": (RESHUFFLED, repeated(CHANCE, YES, RESHUFFLED) | {"rowIndex": RESHUFFLED + 1}),
    "pandas' index": (RESHUFFLED, {"": RESHUFFLED} | repeated(CHANCE, YES, RESHUFFLED)),
    "only folds": (RESHUFFLED, repeated(GUESS, PRICE, RESHUFFLED) | {"fold": np.arange(3 * N) // 24}),
    "one repeat below another": (IN_TURN, repeated(CHANCE, YES, IN_TURN)),
}


@pytest.mark.parametrize(("examples", "columns"), REPEATS.values(), ids=REPEATS)
def test_examples_that_repeat_count_once(examples, columns):
    problem = read(save("a.csv", columns))
    assert (pd.Series(problem.groups).groupby(examples).nunique() == 1).all()
    assert len(set(problem.groups)) >= N - 2 and problem.folds is None


def test_repeats_that_cannot_be_matched_are_asked_about():
    save("a.csv", repeated(CHANCE, YES, RESHUFFLED), repeat=np.arange(3 * N) // N)
    assert offered(read, "a.csv") == [{"ignore": ["repeat"]}]


@pytest.mark.parametrize("labels", [np.arange(600) % 2, np.arange(600) % 30 + 0.5], ids=["matched pairs", "doses"])
def test_labels_that_repeat_by_design_are_different_examples(labels):
    scores = labels + np.random.default_rng(0).normal(size=(2, 600)) - 0.5
    assert read({"a": scores[0], "b": scores[1]}, labels, kinds={"*": "logits"}).groups is None


def test_keys_join_whatever_their_titles_case_and_order():
    store, item = KEYS["numbers"].values()
    labels = save("y.csv", turnover=PRICE, ITEM=item, Store=store)
    close(read(save("a.csv", rows=SHUFFLE, store=store, item=item, turnover=GUESS), labels).output_of(0), GUESS)


def test_a_bad_first_cell_does_not_make_its_row_the_header():
    with pytest.raises(InputError, match="line 2, column 'sales'"):
        read(save("a.csv", shop=KEYS["text"]["branch"], sales=["#DIV/0!", *GUESS[1:]]), PRICE)
