"""Which column has the labels, and whether the members are predictions of it."""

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
    close,
    offered,
    read,
    save,
)

from ensemblelab import Ensemble, InputError, compare

pytestmark = pytest.mark.usefixtures("cli")
NOISE = np.random.default_rng(1).normal(size=(4, N))
SIZE = (PRICE / 100 + 0.1 * NOISE[0]).round(2)
COIN, STRONG = 1 * (NOISE[1] > 0), 1 * (CHANCE > 0.3)  # a feature that is noise, and one that the scores follow
PROVED = {  # the labels' file, the members' column and their scores, and the column that must be chosen
    "diamonds": ({"x": SIZE + 1, "y": SIZE, "price": PRICE, "z": SIZE / 2}, {"price": GUESS}, "price"),
    "a feature called class": ({"Class": KINDS, "Survived": YES, "sex": STRONG}, {"Survived": CHANCE}, "Survived"),
    "a feature called target": ({"source": KINDS, "target": SHUFFLE % 9, "cost": PRICE}, {"cost": GUESS}, "cost"),
    "only features of 0 and 1": ({"sex": COIN, "Churned": YES, "member": STRONG}, {"Churned": CHANCE}, "Churned"),
    "voters": ({"y": SIZE, "species": TREES[KINDS], "age": SHUFFLE % 7}, {"species": TREES[P.argmax(1)]}, "species"),
    "a strong feature": ({"sex": STRONG, "label": YES}, {"prob": CHANCE}, "label"),
    "a strong feature beside y": ({"lag": GUESS + NOISE[2], "y": PRICE}, {"pred": GUESS}, "y"),
    "a copied feature": ({"target": YES, "sex": STRONG}, {"sex": STRONG, "prob": CHANCE}, "target"),
    "noise": ({"age": SHUFFLE % 50, "sex": COIN, "target": YES}, {"prob": CHANCE[SHUFFLE]}, "target"),
    "text classes": ({"class": TREES[KINDS], "sex": COIN}, dict(zip(TREES, P.T, strict=True)), "class"),
}


@pytest.mark.parametrize(("labels", "scores", "title"), PROVED.values(), ids=PROVED)
def test_the_members_prove_the_labels_column(labels, scores, title):
    problem = read(save("a.csv", {"id": IDS} | scores, SHUFFLE), save("y.csv", {"id": IDS} | labels))
    assert problem.remarks == [f"The labels are y.csv, column {title!r}."]
    assert pd.Series(problem.labels).groupby(labels[title]).nunique().max() == 1


ASKED = {
    "diamonds": ({"x": SIZE + 1, "y": SIZE, "z": SIZE / 2, "price": PRICE}, GUESS, "price"),
    "coordinates": ({"x": NOISE[3], "y": PRICE + 30 * NOISE[2], "z": PRICE}, GUESS, "z"),
    "a feature called class": ({"class": KINDS, "survived": YES}, CHANCE, "survived"),
    "a feature called label": ({"label": TREES[KINDS], "sales": PRICE}, GUESS, "sales"),
    "the last of many": ({f"x{n}": np.roll(KINDS, n) for n in range(12)} | {"Churned": YES}, CHANCE, "Churned"),
    "two of 0 and 1": ({"sex": COIN, "Churned": YES}, CHANCE, "Churned"),
}


@pytest.mark.parametrize(("labels", "scores", "title"), ASKED.values(), ids=ASKED)
def test_the_likeliest_column_is_offered_first(labels, scores, title):
    assert offered(read, {"a": scores}, pd.DataFrame(labels))[0] == {"label_columns": [title]}


def test_the_test_labels_are_the_same_column_if_they_have_it():
    files = save("a.csv", price=GUESS), save("y.csv", y=SIZE, price=PRICE)
    for labels in save("t.csv", y=SIZE, price=PRICE), save("u.csv", target=PRICE):
        result = compare(*files, test_scores={"a": GUESS}, test_labels=labels, methods=["average"])
        assert result.members[0].metrics["mse"] == pytest.approx(np.mean((GUESS - PRICE) ** 2))


def test_a_wide_table_whose_y_is_a_feature_is_asked_about():
    with pytest.raises(InputError, match="--label-column"):
        read(save("oof.csv", y=SIZE, price=PRICE, xgb=GUESS))


def test_several_quantities_are_refused_as_such():
    with pytest.raises(InputError, match="one target at a time"):
        read({"a": np.c_[GUESS, SIZE]}, np.c_[PRICE, SIZE])


RANDOM = np.random.default_rng(2)
RATE = RANDOM.lognormal(1, 0.8, 2000)
COUNTS, RETURNS = RANDOM.poisson(RATE), RANDOM.normal(size=2000)
CLAIMS = (RANDOM.random(2000) < 0.1) * RANDOM.lognormal(np.log(RATE), 1)
OFF_SCALE = {
    "logarithms": (np.log1p(GUESS), PRICE),
    "labels in logarithms": (GUESS, np.log(PRICE)),
    "logarithms of small counts": (np.log1p(RATE), COUNTS),
    "standardised": ((GUESS - 500) / 60, PRICE),
    "thousands, long tail": (RATE / 1000, RATE * RANDOM.lognormal(0, 0.7, 2000)),
    "summed folds": (5 * GUESS, PRICE),
    "negated": (-GUESS, PRICE),
    "negated around zero": (-0.3 * RETURNS + RANDOM.normal(0, 0.3, 2000), RETURNS),
}
HONEST = {
    "biased": (GUESS + 70, PRICE),
    "shrunk": (500 + (GUESS - 500) / 50, PRICE),
    "noisy": (GUESS + 100 * NOISE[2], PRICE),
    "very noisy": (RETURNS + RANDOM.normal(0, 3.5, 2000), RETURNS),
    "one wild prediction": (np.r_[1e9, GUESS[1:]], PRICE),
    "constant": (np.full(N, 0.5), PRICE),
    "nearly constant, falling": (-5e-5 - 3e-10 * GUESS / 60, PRICE),
    "nearly constant, rising": (0.5 + 1e-8 * GUESS, PRICE),
    "faint, with the other sign": (1e-6 * (RANDOM.normal(size=2000) - 0.3 * RETURNS), RETURNS),
    "counts": (RATE, COUNTS),
    "trained on logarithms": (np.expm1(0.9 * np.log1p(RATE)), COUNTS),
    "low for rare claims": (0.03 * RATE, CLAIMS),
    "faint returns": (0.003 * RETURNS + RANDOM.normal(0, 0.02, 2000), RETURNS),
}


@pytest.mark.parametrize(("scores", "labels"), OFF_SCALE.values(), ids=OFF_SCALE)
def test_a_member_on_another_scale_is_asked_about(scores, labels):
    members = {"a": scores, "b": 1.01 * scores}
    (answer,) = offered(read, members, labels, task="regression")
    close(read(members, labels, task="regression", **answer).output_of(0), scores)


@pytest.mark.parametrize(("scores", "labels"), HONEST.values(), ids=HONEST)
def test_a_poor_member_on_the_right_scale_is_not(scores, labels):
    close(read({"a": scores}, labels, task="regression").output_of(0), scores)


@pytest.mark.parametrize(
    ("losses", "labels"),
    [(80 + 20 * OTHER[:, None] - 3 * LOGITS, KINDS), (-np.log(P), KINDS), (-np.log(np.c_[1 - CHANCE, CHANCE]), YES)],
)
def test_losses_are_asked_about_for_their_sign(losses, labels):
    with pytest.raises(InputError, match="sign"):
        read({"a": losses}, labels)


@pytest.mark.parametrize("error", [lambda e: e, lambda e: -e.round(1), np.abs, np.square])
@pytest.mark.parametrize(("scores", "labels"), [(GUESS, PRICE), (30 * NOISE[0], 30 * NOISE[0] + 60 * NOISE[1])])
def test_a_residual_is_no_member(scores, labels, error):
    assert read(save("oof.csv", y=labels, a_error=error(labels - scores), a=scores)).schema.names == ["a"]
    assert {"ignore": ["r"]} in offered(read, save("oof.csv", y=labels, r=error(labels - scores), a=scores))


def test_the_residual_of_a_probability_is_no_member():
    assert read({"a": CHANCE, "a_resid": YES - CHANCE, "log_loss": OTHER}, YES).schema.names == ["a", "log_loss"]


def test_the_labels_title_does_not_hide_a_label_of_several():
    frame = pd.DataFrame(P, columns=TREES)
    ensemble = Ensemble.fit({"a": frame}, (frame > 0.2).astype(int), "average-probabilities")
    close(ensemble.predict({"a": frame}).filter(like="p_"), P)


def test_an_error_in_percent_is_no_member_even_beside_blank_rows():
    guess = np.where(np.arange(N) < 24, np.nan, GUESS)
    scores = {"a": guess, "a_pct_error": (100 * (guess / PRICE - 1)).round(2), "baseline": np.full(N, 0.5)}
    assert read(scores, PRICE, unpredicted="drop").schema.names == ["a", "baseline"]
