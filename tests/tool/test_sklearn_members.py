"""Members see the user's own labels, and may be whatever StackingClassifier accepts."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs, make_classification, make_multilabel_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import f1_score, log_loss, make_scorer, mean_squared_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import ensemblelab as el

pytestmark = pytest.mark.filterwarnings("ignore::ensemblelab.EnsembleWarning")
X, Y = make_classification(120, 5, weights=[0.7], flip_y=0.1, random_state=0)
X4, Y4 = make_classification(160, 6, n_informative=4, n_classes=4, n_clusters_per_class=1, class_sep=2, random_state=0)
WORDS = np.array(["ant", "bee", "cod", "doe"])
GROUPS = np.arange(120) % 12


class OnlyNumbers(LogisticRegression):
    """Refuses any labels but 0 to K - 1, as XGBoost does."""

    def fit(self, X, y):
        if sorted(set(y)) != list(range(len(set(y)))):
            raise ValueError("Invalid classes")
        return super().fit(X, y)


def risk(member, x, y, metric=None, cv=3, **given):
    return el.SuperLearnerClassifier([("it", member)], cv=cv, metric=metric).fit(x, y, **given).cv_risks_["it"]


def held_out(member, x, y, method="predict_proba"):
    """By a literal loop, with each fold's rows in their places."""
    folds = list(StratifiedKFold(3).split(x, y))
    parts = [getattr(member.fit(x[fitting], y[fitting]), method)(x[held]) for fitting, held in folds]
    return np.concatenate(parts)[np.concatenate([held for _, held in folds]).argsort()]


@pytest.mark.parametrize("labels", [[2, 1], [-1, 1], ["legit", "fraud"], [False, True], [3.0, 1.0]])
def test_class_weight_favours_the_class_that_it_names(labels):
    y, member = np.array(labels)[Y], LogisticRegression(class_weight={labels[1]: 5})
    assert risk(member, X, y) == pytest.approx(log_loss(y, held_out(member, X, y)))


@pytest.mark.parametrize(
    "metric", [f1_score, "f1", make_scorer(f1_score), make_scorer(lambda y, called: f1_score(y, called))]
)
def test_f1_is_of_the_class_1(metric):
    expected = f1_score(2 - Y, held_out(GaussianNB(), X, 2 - Y, "predict"))
    assert risk(GaussianNB(), X, 2 - Y, metric) == pytest.approx(expected)


def test_f1_of_words_asks_for_the_positive_class():
    with pytest.raises(el.InputError, match="pos_label"):
        risk(GaussianNB(), X, WORDS[Y], "f1")


@pytest.mark.parametrize(("known", "shown"), [(2 * Y - 1, 2 * Y - 1), (WORDS[Y], WORDS[Y]), (Y, WORDS[Y])])
def test_a_fitted_member_is_read_by_its_own_classes(known, shown):
    fitted = LogisticRegression().fit(X[:40], known[:40])
    expected = pytest.approx(log_loss(Y, fitted.predict_proba(X)))
    assert risk(FrozenEstimator(fitted), X, shown) == expected
    assert risk(fitted, X, shown, cv="prefit") == expected


def test_a_fitted_member_of_other_classes_is_refused():
    with pytest.raises(el.InputError, match="ant, bee"):
        risk(FrozenEstimator(LogisticRegression().fit(X, WORDS[Y])), X, WORDS[Y + 2])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "y", [WORDS[Y4], np.r_[1, np.array([0, 2, 3, 4])[Y4[1:]]]], ids=["words", "a class of one row"]
)
def test_a_member_that_takes_only_numbers(y):
    assert risk(OnlyNumbers(), X4, y) == pytest.approx(risk(LogisticRegression(), X4, y))


@pytest.mark.filterwarnings("ignore")
def test_a_search_whose_scorer_takes_only_numbers():
    search = GridSearchCV(LogisticRegression(), {"C": [1e-6, 1]}, scoring="f1", cv=2)
    assert risk(search, X, WORDS[Y]) == pytest.approx(risk(search, X, Y))


def test_a_voters_probability_is_its_hit_rate():
    voter = OutputCodeClassifier(GaussianNB(), random_state=0)
    model = el.SuperLearnerClassifier([("voter", voter)], cv=3, method="average-probabilities").fit(X4, WORDS[Y4])
    hit_rate = np.mean(held_out(voter, X4, Y4, "predict") == Y4)
    np.testing.assert_allclose(model.predict_proba(X4).max(1), hit_rate)


ACCEPTED = {
    "a regressor": (Ridge(), X, WORDS[Y], {}),
    "margins": (RidgeClassifier(), X4, WORDS[Y4], {}),
    "a margin for each pair": (SVC(decision_function_shape="ovo"), X4, Y4, {}),
    "a kernel": (SVC(kernel="precomputed"), X @ X.T, Y, {}),
    "sparse rows": (LogisticRegression(), sparse.coo_matrix(X), Y, {}),
    "lists": (GaussianNB(), X.tolist(), WORDS[Y].tolist(), {"cv": None}),
    "categories": (GaussianNB(), pd.DataFrame(X), pd.Series(WORDS[Y], dtype="category"), {}),
    "Arrow": (GaussianNB(), pd.DataFrame(X, dtype="double[pyarrow]"), pd.Series(Y + 1, dtype="int64[pyarrow]"), {}),
    "splits": (GaussianNB(), X, Y, {"cv": list(KFold(3).split(X))}),
}


@pytest.mark.parametrize(("member", "x", "y", "options"), ACCEPTED.values(), ids=ACCEPTED)
def test_what_stacking_accepts_gives_much_the_same_predictions(member, x, y, options):
    members = [("it", member), ("gone", "drop")]
    theirs = StackingClassifier(members, **options).fit(x, y).predict(x)
    ours = el.SuperLearnerClassifier(members, method="super-learner-intercept", **options).fit(x, y).predict(x)
    assert ours.shape == theirs.shape and np.mean(ours == theirs) > 0.85


@pytest.mark.parametrize("member", [KNeighborsClassifier(3), OneVsRestClassifier(GaussianNB()), RidgeClassifier()])
def test_several_labels_for_each_row(member):
    x, y = make_multilabel_classification(90, n_classes=3, random_state=0)
    model = el.SuperLearnerClassifier([("it", member)], method="average-logits", metric="accuracy").fit(x, y)
    assert (model.predict(x) == member.fit(x, y).predict(x)).all()
    assert model.cv_risks_["it"] == pytest.approx(np.mean(cross_val_predict(member, x, y) == y))


def test_several_labels_get_a_recommendation():
    x, y = make_multilabel_classification(200, n_classes=3, random_state=0)
    members = [("neighbours", KNeighborsClassifier()), ("prior", DummyClassifier())]
    model = el.SuperLearnerClassifier(members, method="recommended").fit(x, y)
    assert np.mean(model.predict(x) == y) > np.mean(DummyClassifier().fit(x, y).predict(x) == y) + 0.1


def test_forward_splits_score_only_their_held_out_rows():
    splits = list(TimeSeriesSplit(2).split(X))
    p = np.concatenate([GaussianNB().fit(X[fitting], Y[fitting]).predict_proba(X[held]) for fitting, held in splits])
    assert risk(GaussianNB(), X, Y, cv=iter(splits)) == pytest.approx(log_loss(Y[40:], p), rel=1e-3)


class WholeGroups(ClassifierMixin, BaseEstimator):
    """Fails unless it is fitted on whole groups, which are the first feature."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        assert set(np.unique(X[:, 0], return_counts=True)[1]) == {10}
        self.bayes_, self.classes_ = GaussianNB().fit(X, y), np.unique(y)
        return self

    def predict_proba(self, X):
        return self.bayes_.predict_proba(X)

    def predict(self, X):
        return self.bayes_.predict(X)


SEARCH = GridSearchCV(WholeGroups(), {"unused": [0, 1]}, cv=GroupKFold(2), error_score="raise")


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "member",
    [
        WholeGroups(),
        SEARCH,
        make_pipeline(StandardScaler(), SEARCH),
        CalibratedClassifierCV(WholeGroups(), cv=GroupKFold(2)),
    ],
    ids=["alone", "search", "search in a pipeline", "calibration"],
)
def test_groups_stay_whole_in_our_folds_and_in_a_members_own(member, routing):
    with config_context(enable_metadata_routing=routing):
        assert risk(member, np.c_[GROUPS, X], Y, cv=np.int64(3), groups=GROUPS) < np.log(2)


@pytest.mark.parametrize("name", ["sample_weight", "emphasis", None], ids=["routed", "under an alias", "not routed"])
def test_weights_reach_the_last_step_of_a_pipeline(name):
    y, weights = X[:, 0] ** 2 + X[:, 1], np.linspace(0.1, 3, 120)
    plain = make_pipeline(StandardScaler(), Ridge(30))
    predicted = cross_val_predict(plain, X, y, params={"ridge__sample_weight": weights})
    with config_context(enable_metadata_routing=name is not None):
        if name:
            plain[0].set_fit_request(sample_weight=False)
            plain[1].set_fit_request(sample_weight=name)
        model = el.SuperLearnerRegressor([("it", plain)]).fit(X, y, **{name or "sample_weight": weights})
    expected = mean_squared_error(y, predicted, sample_weight=None if name == "emphasis" else weights)
    assert model.cv_risks_["it"] == pytest.approx(expected)


PAIRS = SVC(decision_function_shape="ovo")
X3, Y3 = make_blobs(150, centers=3, cluster_std=1.5, random_state=1)


@pytest.mark.parametrize(
    "member",
    [
        PAIRS,
        make_pipeline(StandardScaler(), PAIRS),
        GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2),
        FrozenEstimator(make_pipeline(StandardScaler(), clone(PAIRS)).fit(X3, Y3)),
        StackingClassifier([("bayes", GaussianNB())], PAIRS),
    ],
    ids=["alone", "in a pipeline", "in a search", "frozen", "on top of a stack"],
)
def test_three_margins_for_three_pairs_are_not_taken_for_classes(member):
    model = el.SuperLearnerClassifier([("svc", member)], method="average-logits").fit(X3, Y3)
    np.testing.assert_array_equal(model.predict(X3), clone(member).fit(X3, Y3).predict(X3))


def test_an_outer_split_cuts_a_kernel_both_ways():
    on_kernel = el.SuperLearnerClassifier([("svc", SVC(kernel="precomputed"))], cv=2)
    on_features = el.SuperLearnerClassifier([("svc", SVC(kernel="linear"))], cv=2)
    np.testing.assert_array_equal(cross_val_predict(on_kernel, X @ X.T, Y), cross_val_predict(on_features, X, Y))


@pytest.mark.parametrize("outer", [GroupKFold(2), 2, None])
def test_groups_for_a_splitter_inside_other_folds_need_routing(outer):
    search = GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=GroupKFold(2))
    model = el.SuperLearnerClassifier([("a", CalibratedClassifierCV(search, cv=outer)), ("b", GaussianNB())], cv=2)
    with pytest.raises(el.InputError, match="enable_metadata_routing"):
        model.fit(X, Y, groups=GROUPS)
    with config_context(enable_metadata_routing=True):
        assert model.fit(X, Y, groups=GROUPS).score(X, Y) > 0.8


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.coo_array])
def test_sparse_labels_are_the_same_as_dense_ones(form):
    x, y = make_multilabel_classification(80, 5, n_classes=3, random_state=0)
    model = el.SuperLearnerClassifier([(f"c{C}", OneVsRestClassifier(LogisticRegression(C=C))) for C in (1, 9)], cv=2)
    np.testing.assert_array_equal(clone(model).fit(x, form(y)).predict_proba(x), model.fit(x, y).predict_proba(x))
