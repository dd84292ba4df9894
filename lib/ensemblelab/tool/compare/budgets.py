"""Which members to keep when inference has a cost."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from ensemblelab.core.arrays import Array, Floats
from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.library import ScoreLibrary
from ensemblelab.core.newton import LogitLoss
from ensemblelab.tool.methods.catalogue import Method, find_method
from ensemblelab.tool.methods.fitting import Examples, Fit, fit_for
from ensemblelab.tool.methods.wrappers import OnSubset
from ensemblelab.tool.metrics.definitions import METRICS, Metric, Takes
from ensemblelab.tool.readers.files.opening import load_table
from ensemblelab.tool.readers.names import find_name
from ensemblelab.tool.readers.options import Options

MemberSet = tuple[int, ...]
FEW_MEMBERS = 8  # up to this many, trying every addition costs little
SLACK = 1 + 1e-9  # so that a budget equal to a sum of costs admits that sum
Costs = str | Path | Mapping[str, float] | Sequence[float]


class SubsetSearch:
    """Forward selection of the members whose Super Learner has the lowest risk.

    Under the NLL of classes, each member is charged 1 / n, as in Akaike's criterion.
    """

    def __init__(self, examples: Examples, metric: Metric, costs: Floats, most: int | None = None) -> None:
        task, self.examples, self.costs, self.most = examples.task, examples, costs, most
        # A metric of decisions changes in steps, and would often tie.
        self.metric = METRICS[task][task.smooth_metric] if metric.takes == Takes.DECISIONS else metric
        self.method = find_method(task, task.stacker, metric)
        self.by_likelihood = task.exclusive and self.metric.key == "nll"
        self.risks: dict[MemberSet, float] = {}
        self.weights: dict[MemberSet, Floats] = {}
        self.gains: dict[MemberSet, Floats] = {}

    def cost(self, subset: MemberSet) -> float:
        return float(self.costs[list(subset)].sum())

    def evaluate(self, subset: MemberSet) -> None:
        """Fit the subset's Super Learner, and note its risk and its weights."""
        if subset in self.risks:
            return
        examples = self.examples
        fit = fit_for(self.metric, self.method.estimator, examples, subset)
        if self.by_likelihood:
            # Rounded, so that near-copies tie on every machine and the first of them wins.
            self.risks[subset] = round(fit.model.estimator_.loss_ + len(subset) / len(examples.labels), 7)
        else:
            predicted = fit.predict(examples.scores).values
            self.risks[subset] = -self.metric.score(examples.labels, predicted, examples.weights)
        self.weights[subset] = fit.model.weights_

    def expected_gains(self, subset: MemberSet) -> Floats:
        """Predict the fall in NLL from adding each member, by one Newton step. This is Rao's score test."""
        if subset not in self.gains:
            objective = LogitLoss(self.examples.scores, self.examples.labels, self.examples.weights)
            point, inside = objective.at(self.weights[subset]), list(subset)
            hessian = objective.hessian(point, exact=True)  # (members, members)
            projection = np.linalg.lstsq(hessian[np.ix_(inside, inside)], hessian[inside])[0]  # (inside, members)
            unexplained = np.diag(hessian) - (hessian[inside] * projection).sum(0)
            self.gains[subset] = point.gradient**2 / (2 * unexplained.clip(min=1e-9))
        return self.gains[subset]

    def additions(self, subset: MemberSet, budget: float) -> list[int]:
        """List the affordable members. Of many, list only those that gain most: outright, and for their cost."""
        if len(subset) == self.most:
            return []
        spare = budget * SLACK - self.cost(subset)
        affordable = np.setdiff1d(np.flatnonzero(self.costs <= spare), subset).tolist()
        if not (affordable and self.by_likelihood and len(self.costs) > FEW_MEMBERS):
            return list(affordable)
        gains = self.expected_gains(subset)[affordable]
        gains_for_cost = gains / self.costs[affordable].clip(min=1e-100)  # a member may cost nothing
        return [affordable[gains.argmax()], affordable[gains_for_cost.argmax()]]

    def leaders(self, budget: float, count: int) -> list[MemberSet]:
        """List the best of the subsets tried so far that are within this budget."""
        affordable = [subset for subset in self.risks if self.cost(subset) <= budget * SLACK]
        return sorted(affordable, key=self.risks.__getitem__)[:count]

    def run(self, total: float) -> list[int]:
        """Find the best subset within this total, by extending the leaders a member at a time until nothing is new."""
        for member in range(len(self.costs)):
            self.evaluate((member,))
        # Smaller budgets have leaders of their own, since several cheap members may beat one that takes it all.
        budgets = np.unique(total * np.array([0.25, 0.5, 0.75, 1]))
        tried = 0
        while tried < len(self.risks):
            tried = len(self.risks)
            for count, budget in enumerate(budgets):
                cheaper = chain.from_iterable(self.leaders(smaller, 1) for smaller in budgets[:count])
                for subset in [*cheaper, *self.leaders(budget, 2)]:
                    for member in self.additions(subset, budget):
                        self.evaluate(tuple(sorted((*subset, member))))
        return list(self.leaders(total, 1)[0])


@dataclass(frozen=True)
class Budget:
    """Which members an ensemble may use: those that are trusted, and that the user can afford to serve."""

    costs: Floats
    trusted: Array  # for each member
    total: float = np.inf
    most: int | None = None  # members
    priced: bool = False  # whether the user gave costs or a total
    unit: str = ""  # of the costs, where it is known

    def __str__(self) -> str:
        limits = [f"{self.most} members"] if self.most else []
        if np.isfinite(self.total):
            limits.append(f"a cost of {self.total:g} {self.unit}".rstrip())
        return " and ".join(limits)

    @property
    def affordable(self) -> Array:
        """A mask of the members that could be used alone."""
        return self.trusted & (self.costs <= self.total * SLACK)

    @property
    def binds(self) -> bool:
        """Whether all the trusted members together are more than it allows."""
        costs = self.costs[self.trusted]
        return bool(costs.sum() > self.total * SLACK or len(costs) > (self.most or np.inf))

    def _trusted_members(self) -> list[int] | None:
        return None if self.trusted.all() else np.flatnonzero(self.trusted).tolist()

    def subset(self, examples: Examples, metric: Metric) -> list[int] | None:
        """Choose the members to combine. None stands for all of them."""
        members = self._trusted_members()
        if not self.binds:
            return members
        if members:
            examples = replace(examples, scores=examples.scores.of_members(members))
        with warnings.catch_warnings(action="ignore"):  # about subsets that will not be used
            found = SubsetSearch(examples, metric, self.costs[self.trusted], self.most).run(self.total)
        return np.flatnonzero(self.trusted)[found].tolist()

    def fit(self, method: Method, metric: Metric, examples: Examples, subset: list[int] | None = None) -> Fit:
        """Fit a method within this budget. `subset` saves the search, if it has been run on these examples."""
        if not method.mean_cost:
            return fit_for(metric, method.estimator, examples, subset or self.subset(examples, metric))
        estimator = method.new().set_params(costs=self.costs[self.trusted], budget=self.total, max_members=self.most)
        return fit_for(metric, estimator, examples, self._trusted_members())


def find_budget(
    names: list[str],
    max_members: int | None,
    costs: Costs | None,
    budget: float | None,
    library: ScoreLibrary | None,
    leaked: Sequence[str],
) -> Budget:
    """Make a Budget from the user's arguments. Without `costs`, a library's FLOPs serve."""
    if max_members is not None and not (isinstance(max_members, int | np.integer) and max_members >= 1):
        raise InputError(f"--max-members must be a whole number of 1 or more; got {max_members!r}.")
    total = np.inf if budget is None else budget
    priced = costs is not None or budget is not None
    found = Budget(np.ones(len(names)), ~np.isin(names, leaked), total, max_members, priced)
    if costs is not None:
        found = replace(found, costs=costs_of(names, costs))
    elif library and (flops := flops_of(library)) is not None:
        found = replace(found, costs=flops, unit="FLOPs")
    elif budget is not None:
        raise InputError("--costs and --budget go together, unless a score library has every member's FLOPs.")
    if not found.affordable.any():
        cheapest = np.where(found.trusted, found.costs, np.inf).argmin()
        price = f"{found.costs[cheapest]:g} {found.unit}".rstrip()
        raise InputError(f"A budget of {budget:g} buys no member: {names[cheapest]} costs {price}.")
    return found


def describe_cost(model: Any, names: Sequence[str], unit: str = "") -> str:
    """Say what a fitted cascade costs to serve. For any other model, the text is empty."""
    if isinstance(model, OnSubset):
        return describe_cost(model.estimator_, [names[member] for member in model.members], unit)
    if not hasattr(model, "mean_cost_"):
        return ""
    mean = f"{model.mean_cost_:.4g} {unit}".rstrip()
    return (
        f"The cascade asks {', then '.join(names[member] for member in model.order_)}. A budget bounds only its mean "
        f"cost, which is {mean} an example; the worst case costs {model.worst_cost_:.4g}."
    )


def costs_of(names: list[str], costs: Costs) -> Floats:
    """Read each member's cost from a file of two columns, a mapping by name, or a list in the members' order."""
    pairs: list[tuple[Any, Any]]
    if isinstance(costs, str | Path):
        sheet = load_table(Path(costs), Options())
        if sheet.frame.shape[1] != 2:
            raise InputError(f"{costs} needs two columns: each member's name, and its cost.")
        # The names come first, unless only the second column is text.
        name, cost = (1, 0) if sheet.is_text(1) and not sheet.is_text(0) else (0, 1)
        pairs = list(zip(sheet.text(name), sheet.numbers(cost), strict=True))
    elif hasattr(costs, "items"):
        pairs = list(costs.items())
    else:
        pairs = list(zip(names, costs, strict=True)) if len(costs) == len(names) else []
    found: dict[int, float] = {}
    for title, value in pairs:
        position = find_name([str(title), Path(str(title)).stem], names)  # a title may be the member's file
        if position is not None and found.setdefault(position, value) != value and not np.isnan(value):
            raise InputError(f"The costs list {names[position]} twice. Keep one.")
    values = np.array([found.get(position, np.nan) for position in range(len(names))], dtype=np.float64)
    if missing := list(compress(names, ~np.isfinite(values) | (values < 0))):
        raise InputError(f"The costs need a number of 0 or more for {listed(missing)}.")
    return values


def flops_of(library: ScoreLibrary) -> Floats | None:
    """Return what each member takes for one example, if the library knows it of them all."""
    flops = [library.record(name).get("flops") for name in library.names]
    return np.array(flops, dtype=np.float64) if all(flops) else None
