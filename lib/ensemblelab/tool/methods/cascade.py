"""A cascade asks the next member only while it is unsure (Wang et al., 2022)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.utils.validation import check_is_fitted

from ensemblelab.core.arrays import Floats, Integers, class_first, part_of, shares_of, subsample
from ensemblelab.core.combiners import Combiner
from ensemblelab.core.errors import InputError
from ensemblelab.core.member_scores import MemberScores
from ensemblelab.core.newton import LogitLoss, nonnegative_fit
from ensemblelab.core.super_learner import SuperLearner
from ensemblelab.core.validation import as_scores
from ensemblelab.tool.methods.other_predictors import Stages
from ensemblelab.tool.methods.state import State, require, stored

Order = tuple[int, ...]

THRESHOLDS = np.concatenate([[0], expit(np.linspace(-6, 9, 301)), [1]])  # at 0, the first member answers every row
MARGIN = 2.0  # standard errors between the mean cost and the budget, so that new rows keep within it too
PRICE = 0.02  # the share of the Brier score that running every member must gain to be worth its cost
STAGE_CHARGE = 0.5  # in summed Brier score: what a stage must gain to be more than luck
SEARCH_NUMBERS, FEWEST_SEARCH_ROWS = 2_000_000, 1000  # the search looks at that many scores, but no fewer rows
SLACK = 1 + 1e-9  # so that a budget equal to a cost admits it


class Answers(NamedTuple):
    """How one stage would answer each row."""

    sureness: Integers  # the number of thresholds that its top probability reaches
    brier: Floats


class Plan(NamedTuple):
    """A cascade at its best affordable threshold. Plans sort from best to worst."""

    risk: float
    order: Order
    threshold: float


def answers_of(logits: Floats, labels: Integers) -> Answers:
    """Scores a stage from its logits, of shape (classes, examples), which are overwritten."""
    logits -= logits.max(0)
    exponentials = np.exp(logits, out=logits)
    top = 1 / exponentials.sum(0)
    squares = np.einsum("kn,kn->n", exponentials, exponentials) * top**2
    truth = exponentials[labels, np.arange(len(labels))] * top
    return Answers(np.searchsorted(THRESHOLDS, top, side="right"), 1 - 2 * truth + squares)


def best_plan(order: Order, stages: Sequence[Answers], shares: Floats, costs: Floats, budget: float) -> Plan:
    """Tries every threshold at once: a row goes on at those which no stage so far has reached."""

    def going_on(values: Floats, sureness: Integers) -> Floats:
        """Sums, for each threshold, the values of the rows that do not reach it."""
        return np.bincount(sureness, values, len(THRESHOLDS) + 1).cumsum()[:-1]

    spent = costs[list(order)].cumsum()  # by a row that leaves at each stage
    brier = np.full(len(THRESHOLDS), shares @ stages[0].brier)
    cost, squared_cost = np.full_like(brier, spent[0]), np.full_like(brier, spent[0] ** 2)
    sureness = stages[0].sureness
    for n in range(1, len(order)):
        reach = going_on(shares, sureness)
        brier += going_on(shares * (stages[n].brier - stages[n - 1].brier), sureness)
        cost += reach * (spent[n] - spent[n - 1])
        squared_cost += reach * (spent[n] ** 2 - spent[n - 1] ** 2)
        sureness = np.maximum(sureness, stages[n].sureness)

    row_share = shares @ shares  # 1 / n, without sample weights
    standard_error = np.sqrt((squared_cost - cost**2).clip(min=0) * row_share)
    affordable = np.minimum(cost + MARGIN * standard_error, spent[-1]) <= budget * SLACK
    risks = brier * (1 + PRICE * cost / (costs.sum() or 1)) + STAGE_CHARGE * len(order) * row_share
    risks = np.where(affordable, risks.round(9), np.inf)
    return Plan(float(risks.min()), order, float(THRESHOLDS[risks.argmin()]))


class OrderSearch:
    """A greedy search for the order of the members.

    It meets hundreds of sets of members, too many to fit a Super Learner to each. So a set gets the weights that come
    closest to the Super Learner of all the members, which one small least squares problem gives.
    """

    def __init__(self, logits: Floats, labels: Integers, weights: Floats | None, costs: Floats, budget: float) -> None:
        self.labels, self.shares, self.costs, self.budget = labels, shares_of(weights, len(labels)), costs, budget
        self.logits = [class_first(member).astype(np.float32) for member in logits.swapaxes(0, 1)]
        self.known: dict[Order, Answers] = {}
        scores = MemberScores(logits)
        ideal = SuperLearner("nonnegative").fit(scores, labels, weights).weights_
        objective = LogitLoss(scores, labels, weights)
        values, vectors = np.linalg.eigh(objective.hessian(objective.at(ideal), exact=False))
        self.root = (vectors * np.sqrt(values.clip(min=0))).T  # near the ideal, the NLL rises by |root · step|² / 2
        self.target = self.root @ ideal

    def answers(self, members: Order) -> Answers:
        """Scores the stage that pools these members. Many orders share each stage, so it is remembered."""
        if members not in self.known:
            pooled = np.zeros_like(self.logits[0])
            for member, weight in zip(members, nonnegative_fit(self.root[:, members], self.target), strict=True):
                pooled += self.logits[member] * np.float32(weight)
            self.known[members] = answers_of(pooled, self.labels)
        return self.known[members]

    def plan(self, order: Order) -> Plan:
        """Finds the best affordable threshold for this order."""
        stages = [self.answers(tuple(sorted(order[: n + 1]))) for n in range(len(order))]
        return best_plan(order, stages, self.shares, self.costs, self.budget)

    def longer(self, order: Order) -> Iterator[Order]:
        """Yields the orders with one more member: any at the end, or one that is no dearer in front."""
        for member, cost in enumerate(self.costs):
            if member not in order:
                yield (*order, member)
                if cost <= self.costs[order[0]]:
                    yield (member, *order)

    def run(self, most: int) -> Order:
        """Starts from the best affordable member, and adds the one that helps most, for as long as any does."""
        best = min(self.plan((member,)) for member in range(len(self.costs)))
        while len(best.order) < most:
            candidate = min(map(self.plan, self.longer(best.order)))
            if candidate.risk >= best.risk:
                break
            best = candidate
        return best.order


class Cascade(Combiner):
    """Members asked one at a time, until the Super Learner of those asked so far is sure.

    The order and the threshold minimise the Brier score within the budget. The search is not exhaustive.

    Parameters
    ----------
    costs : array-like of shape (members,), optional
        Of running each member on one example; 1 each by default.
    budget : float, optional
        The most that an example may cost on average. A hard one costs more: up to `worst_cost_`. With or without a
        budget, a cascade does not spend what gains almost nothing.
    max_members : int, optional

    Attributes
    ----------
    order_ : ndarray of shape (stages,)
        The members, as they are asked.
    threshold_ : float
        The top probability at which an example leaves.
    weights_ : ndarray of shape (members, stages)
        Each stage's weights for the logits.
    mean_cost_, worst_cost_ : float
        Over the fitting examples, and of an example that reaches the last stage.

    Examples
    --------
    >>> from ensemblelab import load_library
    >>> library, members = load_library(), ["resnet8-run0", "resnet32", "resnet110-run0"]
    >>> logits, labels = library.logits("validation", members), library.labels("validation")
    >>> cascade = Cascade(costs=[24, 138, 506], budget=200).fit(logits, labels)
    >>> cascade.order_.tolist(), cascade.mean_cost_ <= 200, cascade.worst_cost_
    ([0, 1, 2], True, 668.0)
    """

    def __init__(
        self, costs: ArrayLike | None = None, budget: float | None = None, max_members: int | None = None
    ) -> None:
        self.costs = costs
        self.budget = budget
        self.max_members = max_members

    def _limits(self, members: int) -> tuple[Floats, float, int]:
        costs = np.ones(members) if self.costs is None else np.asarray(self.costs, dtype=np.float64)
        budget = np.inf if self.budget is None else self.budget
        most = members if self.max_members is None else self.max_members
        if costs.shape != (members,) or not np.isfinite(costs).all() or costs.min() < 0:
            raise InputError(f"costs must be {members} numbers of 0 or more; got {self.costs!r}.")
        if not costs.min() <= budget * SLACK:
            raise InputError(f"A budget of {budget:g} buys no member: the cheapest costs {costs.min():g}.")
        if most < 1:
            raise InputError(f"max_members must be 1 or more; got {most!r}.")
        return costs, budget, min(most, members)

    def _fit(self, scores: MemberScores, labels: Integers, sample_weight: Floats | None = None) -> None:
        logits = np.asarray(scores)
        self.costs_, budget, most = self._limits(logits.shape[1])
        rows = subsample(len(labels), max(FEWEST_SEARCH_ROWS, SEARCH_NUMBERS // logits[0].size))
        order = OrderSearch(logits[rows], labels[rows], part_of(sample_weight, rows), self.costs_, budget).run(most)

        # The chosen stages get exact weights, on all the rows. The last of them may then not be worth keeping.
        weights, stages = np.zeros((logits.shape[1], len(order))), []
        for n in range(len(order)):
            asked = logits[:, order[: n + 1]]
            fitted = SuperLearner().fit(MemberScores(asked), labels, sample_weight).weights_
            weights[order[: n + 1], n] = fitted
            stages.append(answers_of(class_first(fitted @ asked), labels))
        shares = shares_of(sample_weight, len(labels))
        plan = min(best_plan(order[:n], stages[:n], shares, self.costs_, budget) for n in range(1, len(order) + 1))

        self.order_, self.threshold_ = np.array(plan.order), plan.threshold
        self.weights_ = weights[:, : len(plan.order)]
        self.mean_cost_ = float(np.average(self.cost(logits), weights=sample_weight))

    def cost(self, X: ArrayLike) -> Floats:
        """Return what each example costs: the sum over the members that it reaches."""
        check_is_fitted(self, "weights_")
        return self.costs_[self.order_].cumsum()[MemberScores(as_scores(X)).map(self._exits)]

    def _exits(self, logits: Floats) -> Integers:
        """Finds the stage at which each row leaves."""
        unsure = np.array([still for _, still in self.form.each_stage(logits)])  # (stages, rows)
        return unsure[:-1].cumprod(0).sum(0)

    @property
    def worst_cost_(self) -> float:
        return float(self.costs_[self.order_].sum())

    @property
    def needed(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.weights_)), self.order_)

    @property
    def form(self) -> Stages:
        return Stages(self.order_.tolist(), self.weights_[self.order_].T, self.threshold_)

    def state(self) -> State:
        return {
            "weights": self.weights_.tolist(),
            "order": self.order_.tolist(),
            "threshold": self.threshold_,
            "costs": self.costs_.tolist(),
            "mean_cost": self.mean_cost_,
        }

    def restore(self, state: State, members: int, classes: int) -> None:
        order = stored(state, "order", (None,))
        require(len(set(order) & set(range(members))) == len(order), "order", "a list of members, each once")
        self.order_ = order.astype(np.intp)
        self.weights_ = stored(state, "weights", (members, len(order)))
        within_reach = np.count_nonzero(np.tril(self.weights_[self.order_].T))
        require(within_reach == np.count_nonzero(self.weights_), "weights", "0 for a member that is yet to be asked")
        self.threshold_ = float(stored(state, "threshold", ()))
        require(0 <= self.threshold_ <= 1, "threshold", "between 0 and 1")
        self.costs_, self.mean_cost_ = stored(state, "costs", (members,)), float(stored(state, "mean_cost", ()))
        require(self.costs_.min() >= 0, "costs", "0 or more")
