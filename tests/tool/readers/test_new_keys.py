"""New rows whose keys or labels are not as those of the fit were."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saving import CHANCE, GUESS, IDS, KINDS, PRICE, SHUFFLE, YES, N, P, close, offered, read, save

from ensemblelab import Ensemble, InputError, Options, compare
from ensemblelab.tool.readers.read.reading import read as read_by

pytestmark = pytest.mark.usefixtures("cli")
DAYS = np.repeat(pd.date_range("2025-03-01", periods=N // 4).astype(str), 4)
SHOPS = np.tile([11, 12, 13, 14], N // 4)
PANEL = {"day": DAYS, "shop": SHOPS}
WITHIN_DAYS = np.lexsort([SHUFFLE, DAYS])
RENAMED = [{"day": DAYS, "branch": SHOPS}, {"branch": SHOPS, "when": pd.to_datetime(DAYS)}]
UNLIKE = [
    {"branch": SHOPS, "when": pd.to_datetime(DAYS).strftime("%d.%m.%Y")},
    {"id": DAYS + "/" + SHOPS.astype(str)},
    {"day": DAYS, "branch": np.char.add("S", SHOPS.astype(str))},
]


@pytest.fixture
def panel(cli):
    files = [save("a.csv", PANEL, pred=GUESS), save("b.csv", PANEL, rows=SHUFFLE, pred=2 * PRICE - GUESS)]
    return Ensemble.fit(files, save("y.csv", PANEL, target=PRICE), "average"), files


def labelled(ensemble, files, labels, **options):
    return read_by(files, ensemble.schema, Options(**options), labels)


@pytest.mark.parametrize("keys", RENAMED)
def test_a_renamed_key_is_known_by_its_values(panel, keys):
    ensemble, files = panel
    close(ensemble.predict(files, save("like.csv", keys, WITHIN_DAYS, target=0))["target"], PRICE[WITHIN_DAYS])
    close(labelled(ensemble, files, save("t.csv", keys, WITHIN_DAYS, target=PRICE)).scores[:, 0], GUESS[WITHIN_DAYS])
    close(read("a.csv", "t.csv", groups="shop").scores[:, 0], GUESS[WITHIN_DAYS])
    save("b.csv", keys, WITHIN_DAYS, pred=2 * PRICE - GUESS)
    close(ensemble.predict(files)["prediction"], PRICE)


@pytest.mark.parametrize("keys", UNLIKE)
def test_rows_that_are_named_in_two_ways_are_asked_about(panel, keys):
    ensemble, files = panel
    (answer,) = offered(ensemble.predict, files, save("like.csv", keys, target=0))
    close(ensemble.predict(files, "like.csv", Options(**answer))["target"], PRICE)
    (answer,) = offered(labelled, ensemble, files, save("t.csv", keys, target=PRICE))
    close(labelled(ensemble, files, "t.csv", **answer).scores.mean(1), PRICE)  # b is still joined to a by its keys


def test_a_file_without_names_for_its_rows_still_joins_by_position(panel):
    ensemble, files = panel
    save("b.csv", PANEL, pred=2 * PRICE - GUESS)
    close(ensemble.predict(files, save("like.csv", target=np.zeros(N)))["target"], PRICE)
    close(
        labelled(ensemble, files, pd.Series(PRICE, range(500, 500 + N))).labels,
        PRICE,
    )


def test_renamed_keys_with_the_same_values_are_not_paired():
    row, column = np.divmod(np.arange(100), 10)
    file = save("a.csv", shop=row, item=column, pred=GUESS[:100])
    ensemble = Ensemble.fit(file, save("y.csv", shop=row, item=column, target=PRICE[:100]), "average")
    assert offered(ensemble.predict, file, save("like.csv", product=row, branch=column, target=0))


def test_a_sample_with_numbers_for_dates_must_run_in_their_order():
    days = pd.date_range("2025", periods=N).astype(str)
    ensemble = Ensemble.fit(save("a.csv", date=days, pred=GUESS), PRICE, "average")
    close(ensemble.predict("a.csv", save("like.csv", id=np.arange(N), target=0))["target"], GUESS)
    by_id, _ = offered(ensemble.predict, save("a.csv", rows=SHUFFLE, date=days, pred=GUESS), "like.csv")
    close(ensemble.predict("a.csv", "like.csv", Options(**by_id))["target"], GUESS)


@pytest.mark.parametrize(("scores", "labels"), [(GUESS, PRICE), (1 * (CHANCE > 0.5), YES)], ids=["numbers", "votes"])
@pytest.mark.parametrize("given", [None, "a.csv"])
def test_a_members_predictions_are_no_test_labels(scores, labels, given):
    fitted = read(save("a.csv", id=IDS, pred=scores), save("y.csv", id=IDS, target=labels))
    with pytest.raises(InputError, match="scores of a, not labels"):
        read_by(save("a.csv", id=IDS, target=scores), fitted.schema, Options(), given)


def test_a_sample_submission_among_the_scores_has_no_test_labels():
    fitted = read(save("test/a.csv", id=IDS, pred=GUESS), save("y.csv", id=IDS, target=PRICE))
    save("test/other.csv", id=IDS, target=0)
    with pytest.raises(InputError, match="sample submission"):
        read_by("test", fitted.schema, Options(), None)
    save("test/other.csv", id=IDS, target=PRICE)
    close(read_by("test", fitted.schema, Options(), None).labels, PRICE)


@pytest.mark.parametrize("label", [0, 3])
def test_test_rows_may_all_have_one_label(label):
    rows = label == KINDS
    result = compare({"a": P}, KINDS, test_scores={"a": P[rows]}, test_labels=KINDS[rows], methods=["vote"])
    assert result.recommendation.name
    assert read_by({"a": P[rows]}, read({"a": P}, KINDS).schema, Options(), KINDS[rows]).groups is None


@pytest.mark.parametrize(("title", "options"), [("patient_id", {}), ("id", {"groups": "id"})])
def test_a_second_visit_is_a_row_of_its_own(title, options):
    ensemble = Ensemble.fit(save("a.csv", {title: IDS}, visit=1, prob=CHANCE), YES, "average-probabilities")
    visits = {title: IDS[np.arange(N) // 2], "visit": np.arange(N) % 2}
    table = ensemble.predict(save("a.csv", visits, prob=CHANCE), options=Options(**options))
    assert list(table)[:2] == [title, "visit"]
    close(table["p_1"], CHANCE)
    close(
        ensemble.predict("a.csv", save("like.csv", visits, SHUFFLE, target=0.5), Options(**options))["target"],
        CHANCE[SHUFFLE],
    )


def test_an_id_that_a_sample_repeats_is_filled_each_time():
    ensemble, rows = Ensemble.fit({"a": GUESS}, PRICE, "average"), np.r_[SHUFFLE, 7, 7, 30]
    for scored in slice(None), rows:
        table = ensemble.predict(
            save("a.csv", rows=scored, id=IDS, pred=GUESS), save("like.csv", rows=rows, id=IDS, target=0)
        )
        close(table["target"], GUESS[rows])


@pytest.mark.parametrize("ignored", [[], ["day"], ["shop"], ["day", "shop", "run_id"]])
def test_an_older_ensemble_carries_the_keys_that_were_its_times_and_groups(panel, ignored):
    ensemble, files = panel
    ensemble.save("e.json")
    document = json.loads(Path("e.json").read_text()) | {"version": 4, "layout": {"ignore": ignored}, "tables": {}}
    Path("e.json").write_text(json.dumps(document))
    table = Ensemble.load("e.json").predict(files)
    assert table[list(PANEL)].values.tolist() == [[day, str(shop)] for day, shop in zip(DAYS, SHOPS, strict=True)]
    close(table["prediction"], PRICE)


def test_the_layout_is_reported():
    problem = read(save("a.csv", id=IDS, forecast=GUESS), PRICE)
    assert problem.provenance[0].columns == ["forecast"]
    assert problem.remarks == ["The rows are named by id."]


def test_a_total_below_a_panel_is_pointed_out():
    with pytest.raises(InputError, match="line 121 looks like a summary"):
        read(save("a.csv", day=[*DAYS[:-1], "Total"], shop=SHOPS, pred=GUESS), PRICE[:-1])


def test_a_feature_that_never_repeats_does_not_take_the_keys_place():
    files = save("a.csv", PANEL, fare=PRICE + CHANCE, prob=CHANCE), save("y.csv", PANEL, fare=PRICE + CHANCE, label=YES)
    table = Ensemble.fit(*files, "average-probabilities").predict(save("a.csv", PANEL, prob=CHANCE))
    assert list(table)[:2] == list(PANEL)


def test_the_title_of_a_copy_of_the_labels_is_free_in_new_files():
    ensemble = Ensemble.fit(save("a.csv", price=PRICE, pred=GUESS), PRICE, "average")
    close(ensemble.predict(save("a.csv", price=GUESS))["prediction"], GUESS)
    close(labelled(ensemble, {"a": GUESS}, save("t.csv", price=PRICE)).labels, PRICE)


def test_stating_the_time_again_does_not_change_the_join():
    days = pd.date_range("2025", periods=N).astype(str)
    ensemble = Ensemble.fit(save("a.csv", date=days, pred=GUESS), PRICE, "average", time="date")
    files = save("a.csv", rows=SHUFFLE, id=days, pred=GUESS), save("t.csv", date=days, target=PRICE)
    close(labelled(ensemble, *files, time="date").scores[:, 0], GUESS)


@pytest.mark.parametrize("rows", [slice(1), slice(5)])
def test_a_note_does_not_name_a_single_row(rows):
    new, sample = save("a.csv", rows=rows, note="fine", pred=GUESS), save("like.csv", rows=rows, id=IDS, target=0)
    close(Ensemble.fit({"a": GUESS}, PRICE, "average").predict(new, sample)["target"], GUESS[rows])
