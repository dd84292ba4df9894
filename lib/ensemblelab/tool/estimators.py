"""The V-fold Super Learner over scikit-learn estimators (van der Laan, Polley and Hubbard, 2007)."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, RegressorMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import Bunch, Tags, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from ensemblelab.core.arrays import Array, Floats, as_array, part_of
from ensemblelab.core.combiners import REJECTED, vote_weights
from ensemblelab.core.errors import InputError
from ensemblelab.core.validation import check_finite, row_weights
from ensemblelab.tool.compare.budgets import Budget
from ensemblelab.tool.compare.diagnostics import examined, find_leaks, leak_question, trusted_members
from ensemblelab.tool.compare.ensemble import RECOMMENDED, Ensemble, predict_with
from ensemblelab.tool.compare.folds import Split
from ensemblelab.tool.compare.request import Request
from ensemblelab.tool.compare.submission import winners
from ensemblelab.tool.methods.catalogue import DEFAULT_METHOD, named_method
from ensemblelab.tool.methods.fitting import Prediction
from ensemblelab.tool.metrics.choice import EstimatorClasses, MetricChoice, find_metric
from ensemblelab.tool.readers.patterns import is_whole
from ensemblelab.tool.scores.layout import Layout, MemberLayout
from ensemblelab.tool.scores.problem import Problem
from ensemblelab.tool.scores.rows import Rows
from ensemblelab.tool.scores.task import CLASSIFICATION, MULTILABEL, REGRESSION, Task
from ensemblelab.tool.sklearn_members import ClassifierMember, MultilabelMember, SklearnMember, held_out_scores

MEMBERS = {CLASSIFICATION: ClassifierMember, MULTILABEL: MultilabelMember, REGRESSION: SklearnMember}
MOST_REPEATS = 10  # a larger sample weight is more likely an emphasis, as on a rare class, than a count
PARAMETERS = """
    Parameters
    ----------
    estimators : list of (str, estimator)
        The members. Grid searches reach them as `name__parameter`, and may set one to "drop".
    cv : int, splitter, iterable of splits or "prefit"
        A count gives the folds of `cross_val_predict`, or `GroupKFold`'s if `fit` is given groups. With "prefit", the
        members are fitted already, on other rows.
    method : str or estimator
        How the members are combined, as `compare` names it, or "recommended" for whatever it recommends.
    metric : str, scorer or callable, optional
        What the method is fitted for, and `cv_risks_` measure. By default the NLL, or the MSE.
    n_jobs : int, optional
        The members' fits go through joblib, and so to a Dask cluster under `parallel_config(backend="dask")`.
    trust : sequence of str
        Members that were fitted already, and may be used although they look as if they had seen these rows.

    Attributes
    ----------
    method_ : str
        The method that was fitted.
    weights_ : ndarray
        Along its first axis, in the order of the members.
    cv_risks_ : dict
        Each member's cross-validated value of the metric, by name.
    estimators_, named_estimators_
        The members, refitted on all the rows.
    combiner_ : estimator

    Notes
    -----
    A pickle of a fitted estimator belongs to the release that wrote it, as scikit-learn's own do.
"""


def without_torch(X: Any) -> Any:
    """Turn a torch tensor, which scikit-learn's estimators may not take, into an array."""
    return as_array(X) if hasattr(X, "detach") else X


def with_repeats(problem: Problem, counts: Floats) -> Problem:
    """Turn small whole weights into repeated rows, which is what they mean in scikit-learn.

    Elsewhere only the weights' ratios matter, but how far the default method leaves the average depends on the count.
    """
    if not is_whole(counts) or counts.max() > MOST_REPEATS:
        return problem
    rows = np.repeat(np.arange(len(counts)), counts.astype(int))
    groups = None if problem.groups is None else problem.groups[rows]
    return replace(problem, scores=problem.scores[rows], labels=problem.labels[rows], groups=groups, weights=None)


class VFoldSuperLearner(MetaEstimatorMixin, BaseEstimator):
    """What the classifier and the regressor share."""

    _risk: str  # the default metric
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]],
        *,
        cv: Any = 5,
        method: Any = DEFAULT_METHOD,
        metric: MetricChoice = None,
        n_jobs: int | None = None,
        trust: Sequence[str] = (),
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.method = method
        self.metric = metric
        self.n_jobs = n_jobs
        self.trust = trust

    def _given(self) -> dict[str, Any]:
        """Return the members by name, or none if `estimators` is malformed, which only `fit` may refuse."""
        try:
            return dict(self.estimators)
        except (TypeError, ValueError):
            return {}

    def _kept(self) -> dict[str, Any]:
        return {name: member for name, member in self._given().items() if member != "drop"}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters: dict[str, Any] = super().get_params(deep)
        if deep:
            for name, member in self._given().items():
                parameters[name] = member
                if hasattr(member, "get_params"):
                    parameters |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        self.estimators = parameters.pop("estimators", self.estimators)
        if any(name in parameters for name in self._given()):  # whole members are swapped, or dropped
            self.estimators = [(name, parameters.pop(name, member)) for name, member in self.estimators]
        super().set_params(**parameters)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(member).input_tags for member in self._kept().values() if isinstance(member, BaseEstimator)]
        tags.input_tags.allow_nan = all(each.allow_nan for each in inputs)
        tags.input_tags.sparse = all(each.sparse for each in inputs)
        # With this tag, an outer cross-validation cuts a precomputed kernel both ways.
        tags.input_tags.pairwise = any(each.pairwise for each in inputs)
        return tags

    def _named_members(self) -> dict[str, Any]:
        reserved = self.get_params(deep=False)
        names = [name for name in self._given() if "__" not in name and name not in reserved]
        if not isinstance(self.estimators, Collection) or len(names) != len(self.estimators):
            raise InputError(
                "estimators must be (name, estimator) pairs, under distinct names that hold no '__' and are none of "
                f"{', '.join(reserved)}."
            )
        members = self._kept()
        if not members:
            raise InputError("estimators must hold at least one estimator that is not dropped.")
        if isinstance(self.cv, str) and self.cv == "prefit":
            return {name: FrozenEstimator(member) for name, member in members.items()}
        return members

    def get_metadata_routing(self) -> MetadataRouter:
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(**self._kept(), method_mapping=MethodMapping().add(caller="fit", callee="fit"))

    def _fit_parameters(self, names: Sequence[str], given: dict[str, Any]) -> list[dict[str, Any]]:
        """Give each member what it asked for under metadata routing, and otherwise the weights and the groups."""
        given = {key: value for key, value in given.items() if value is not None}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **given)
            return [dict(routed[name]["fit"]) for name in names]
        if others := set(given) - {"sample_weight", "groups"}:
            raise TypeError(f"fit takes {others.pop()} only under sklearn.set_config(enable_metadata_routing=True).")
        return [given] * len(names)

    def _splits(self, X: Any, y: Array, groups: Array | None) -> list[Split]:
        cv = 5 if self.cv is None else self.cv
        if isinstance(cv, str) and cv == "prefit":
            return [(np.arange(len(y)), np.arange(len(y)))]
        if isinstance(cv, Integral) and groups is not None:
            cv = GroupKFold(int(cv))
        rows = np.arange(len(y))
        splits = check_cv(cv, y, classifier=is_classifier(self)).split(X, y, groups)
        return [(rows[fitting], rows[held]) for fitting, held in splits]

    def _targets(self, y: Any) -> tuple[Task, Array, Array, Array]:
        """Check `y`. Return the task, what the members are fitted on, what the method is fitted on, and the classes."""
        raise NotImplementedError

    def fit(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None, **routed: Any
    ) -> Self:
        """Fit the members, and then the method on their held-out scores. `routed` is for metadata routing.

        A classifier's `y` has a class for each row, or a column of 0 and 1 for each label.
        """
        task, y, labels, classes = self._targets(without_torch(y))
        named = self._named_members()
        X, y = indexable(without_torch(X), y)
        validate_data(self, X, skip_check_array=True)
        weights = None
        if sample_weight is not None:
            weights = row_weights(sample_weight, len(y))
            sample_weight = as_array(sample_weight).astype(np.float64)
        groups = None if groups is None else as_array(groups)
        given = {"sample_weight": sample_weight, "groups": groups, **routed}
        schema = Layout(task, EstimatorClasses.of(classes), [MemberLayout(name, "logits") for name in named])
        metric = find_metric(task, self.metric or self._risk, None, schema.classes, labels)
        if self.method != RECOMMENDED:
            named_method(task, self.method, metric)  # a misspelt name is refused before any member is trained
        splits = self._splits(X, y, groups)

        # Each member is fitted on every fold, and once more on all the rows.
        members = [MEMBERS[task](each, classes, get_config()["enable_metadata_routing"]) for each in named.values()]
        jobs = list(zip(members, self._fit_parameters(list(named), given), strict=True))
        folds = [delayed(held_out_scores)(member, X, y, splits, own, self.n_jobs) for member, own in jobs]
        refits = [delayed(member.fit)(X, y, **own) for member, own in jobs]
        results = Parallel(self.n_jobs)(folds + refits)
        held_out, self._members = results[: len(jobs)], results[len(jobs) :]
        self.estimators_ = [member.estimator_ for member in self._members]
        self.named_estimators_ = Bunch(**dict(zip(named, self.estimators_, strict=True)))

        # The method then sees only the held-out scores.
        held = np.concatenate([rows for _, rows in splits])
        labels, weights = labels[held], part_of(weights, held)
        self._scales = np.ones(len(named))
        for position, member in enumerate(self._members):
            if member.votes_:  # a voter's logits give its choice the probability of its hit rate
                choices = held_out[position].argmax(1, keepdims=True)
                self._scales[position] = vote_weights(choices, labels, len(classes), weights)[0]
        scores = self._stacked(held_out)
        # A row that was held out several times is one unit, as a group is.
        units = held if groups is None else groups[held]
        shared: Any = units if 1 < len(set(units)) < len(units) else None
        problem = Problem(schema, scores, labels, Rows("X", held), [], groups=shared, weights=weights)
        self._refuse_leaks(problem, named, splits)
        if sample_weight is not None and self.method != RECOMMENDED:  # whose own folds would part a row's repeats
            problem = with_repeats(problem, sample_weight[held])
        budget = Budget(np.ones(len(named)), np.ones(len(named), bool))
        ensemble = Ensemble.of_request(Request(problem, metric, budget), self.method)
        self.method_, self.combiner_, self.rule_ = ensemble.method, ensemble.model, ensemble.rule
        self.weights_ = getattr(ensemble.model, "weights_", None)
        self.cv_risks_ = {name: metric(labels, task.output(scores[:, m]), weights) for m, name in enumerate(named)}
        return self

    def _refuse_leaks(self, problem: Problem, named: dict[str, Any], splits: list[Split]) -> None:
        """Ask about a member that is too good to be true, unless we kept it from the rows that it was scored on."""
        overlap = any(np.isin(held, fitting).any() for fitting, held in splits)
        doubted = {name for name, member in named.items() if overlap or isinstance(member, FrozenEstimator)}
        doubted -= set(trusted_members(self.trust, list(self._given())))
        if doubted and (leaks := doubted.intersection(find_leaks(problem, *examined(problem), may_be_many=True))):
            raise InputError(leak_question(sorted(leaks)))

    def _stacked(self, each: Sequence[Floats]) -> Floats:
        """Join the members' scores into one array of (examples, members, ...)."""
        scores = np.stack([scale * own for scale, own in zip(self._scales, each, strict=True)], axis=1)
        check_finite(scores)
        return scores

    def _predict(self, X: Any) -> Prediction:
        check_is_fitted(self, "combiner_")
        scores = self._stacked([member.scores(without_torch(X)) for member in self._members])
        return predict_with(self.combiner_, self.rule_, scores)


class SuperLearnerClassifier(ClassifierMixin, VFoldSuperLearner):
    __doc__ = f"""Classifiers, weighted on the logit scale by how their out-of-fold predictions do.
    {PARAMETERS}
    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> members = [("bayes", GaussianNB()), ("neighbours", KNeighborsClassifier())]
    >>> model = SuperLearnerClassifier(members).fit(*load_wine(return_X_y=True))
    >>> min(model.cv_risks_, key=model.cv_risks_.get), int(model.weights_.argmax())
    ('bayes', 0)
    """
    _risk = "nll"

    def _targets(self, y: Any) -> tuple[Task, Array, Array, Array]:
        y = validate_data(self, y=y, multi_output=True)
        if issparse(y):  # as MultiLabelBinarizer may give it
            y = y.toarray()
        check_classification_targets(y)
        self._is_multilabel = type_of_target(y) == "multilabel-indicator"
        if self._is_multilabel:
            self.classes_, self._values = np.arange(y.shape[1]), np.array([y.min(), y.max()])
            labels = 1 * (y == y.max())
            return MULTILABEL, labels, labels.astype(float), self.classes_
        y = column_or_1d(y, warn=True)
        self.classes_, labels = np.unique(y, return_inverse=True)
        self._values = self.classes_
        if len(self.classes_) < 2:
            raise InputError("The labels show only one class; at least two are needed.")
        return CLASSIFICATION, y, labels, self.classes_

    def predict_proba(self, X: Any) -> Floats:
        return self._predict(X).values

    def predict(self, X: Any) -> Array:
        probabilities, decisions = self._predict(X)
        if decisions is None:
            decisions = 1 * (probabilities > 0.5) if self._is_multilabel else probabilities.argmax(1)
        if REJECTED in decisions and np.array_equal(self.classes_, np.arange(len(self.classes_))):
            return decisions  # among the classes 0 to K − 1, `Vote` too marks a rejected row with −1
        return winners(self._values, Prediction(probabilities, decisions))


class SuperLearnerRegressor(RegressorMixin, VFoldSuperLearner):
    __doc__ = f"""Regressors, weighted by how their out-of-fold predictions do.
    {PARAMETERS}"""
    _risk = "mse"

    def _targets(self, y: Any) -> tuple[Task, Array, Array, Array]:
        y = validate_data(self, y=y, y_numeric=True)
        return REGRESSION, y, y.astype(float), np.array([])

    def predict(self, X: Any) -> Array:
        values, decisions = self._predict(X)
        return values if decisions is None else decisions
