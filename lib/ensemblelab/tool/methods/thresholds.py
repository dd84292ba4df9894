"""Fitting the rules that turn probabilities, or numbers, into the decisions that a metric scores best.

A metric of decisions is a ragged function of a threshold, and its highest tooth is mostly luck. So each threshold
goes to the top of the smoothed curve, and only if that gains more than the raggedness could explain.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ensemblelab.core.arrays import Array, Floats, Integers, part_of, subsample, top_class
from ensemblelab.tool.methods.rules import Cuts, Offsets, Rule, Thresholds, position_of
from ensemblelab.tool.methods.state import State, require, stored
from ensemblelab.tool.metrics.definitions import METRICS, Metric, Takes
from ensemblelab.tool.scores.task import CLASSIFICATION, MULTILABEL, REGRESSION, Task

MOST_CLASSES = 30  # beyond it, confusion matrices are large, and no class gets a threshold of its own
GRID = 33  # candidates for each threshold
MOST_ROWS = 50_000  # more would not move a threshold by a step of the grid
FEWEST_EXAMPLES = 10  # of a class that gets a threshold of its own
SMOOTHING = 0.25  # the kernel's width, as a share of the grid, for one example
CAUTION = 0.5  # the standard errors that a move must gain


class Judge:
    """Scores decisions by calling the metric on each set. Higher is better."""

    def __init__(self, metric: Metric, labels: Array, sample_weight: Floats | None) -> None:
        self.metric, self.labels = metric, labels
        self.counts = np.ones(len(labels)) if sample_weight is None else sample_weight

    def scores(self, candidates: Iterable[Array]) -> Floats:
        return np.array([self.metric.score(self.labels, decisions, self.counts) for decisions in candidates])

    def sweep(self, grid: Floats, turns: Floats, before: Array, after: Array) -> Floats:
        """Scores each point of a rising grid. A row's decision changes where the point is above its turn."""
        return self.scores(np.where(turns < point, after, before) for point in grid)


class ConfusionJudge(Judge):
    """A much faster judge, for a metric that can be prepared once, on the cells of a confusion matrix."""

    def __init__(self, metric: Metric, labels: Integers, sample_weight: Floats | None, classes: int) -> None:
        super().__init__(metric, labels, sample_weight)
        self.cells, self.first_cells = classes**2, labels * classes
        self.value = metric.prepare(*np.divmod(np.arange(self.cells), classes))

    def _scores_of(self, confusions: Floats) -> Floats:
        """Scores (candidates, cells) as `Metric.oriented` would, for values that lie between −1 and 1."""
        values = self.value(confusions).round(12)
        return np.fmax(values if self.metric.greater_is_better else -values, -np.inf)

    def _confusion(self, decisions: Integers) -> Array:
        return np.bincount(self.first_cells + decisions, self.counts, self.cells)

    def scores(self, candidates: Iterable[Array]) -> Floats:
        return self._scores_of(np.array([self._confusion(decisions) for decisions in candidates]))

    def sweep(self, grid: Floats, turns: Floats, before: Array, after: Array) -> Floats:
        first_changed = self.first_cells + self.cells * grid.searchsorted(turns, "right")
        size = self.cells * (len(grid) + 1)
        waiting, changed = (  # (points + 1, cells): the rows that change at each point, or at none
            np.bincount(first_changed + side, self.counts, size).reshape(-1, self.cells) for side in (before, after)
        )
        return self._scores_of(changed.cumsum(0)[:-1] + waiting[::-1].cumsum(0)[-2::-1])


def class_judge(metric: Metric, labels: Integers, sample_weight: Floats | None, classes: int) -> Judge:
    """Makes the quickest judge that this metric allows."""
    if metric.vectorised and classes <= MOST_CLASSES:
        return ConfusionJudge(metric, labels, sample_weight, classes)
    return Judge(metric, labels, sample_weight)


def restore_rule(task: Task, state: State, classes: int) -> Rule:
    """Takes up a rule's `state`. One that no fit could have left raises InputError."""
    if task == MULTILABEL:
        thresholds = stored(state, "thresholds", (classes,))
        require(0 <= thresholds.min() <= thresholds.max() <= 1, "thresholds", "between 0 and 1")
        return Thresholds(thresholds)
    if task == CLASSIFICATION and "cuts" not in state:
        return Offsets(stored(state, "offsets", (classes,)))
    # A regression has no classes, and its levels are any whole numbers.
    levels = stored(state, "levels", (classes or None,))
    require(set(levels) == set(range(classes)) if classes else not (levels % 1).any(), "levels", "classes")
    cuts = stored(state, "cuts", (len(levels) - 1,))
    require(bool((np.diff(cuts) >= 0).all()), "cuts", "in rising order")
    return Cuts(cuts, levels.astype(np.int64))


def best_on(grid: Floats, now: float, scores_at: Callable[[Floats], Floats], examples: int) -> float:
    """Finds the top of the smoothed curve, or keeps `now` if moving there is not worth it."""
    if grid[0] >= grid[-1] or not np.isfinite(curve := scores_at(grid)).all():
        return now
    # The more examples, the narrower the kernel; a cube root is the rate at which a threshold can be learnt.
    smooth = gaussian_filter1d(curve, SMOOTHING * len(grid) * examples ** (-1 / 3), mode="nearest")
    best, here = smooth.argmax(), np.abs(grid - now).argmin()
    # Each step of the curve comes from other rows, so their norm is about the standard error of the move's gain.
    steps = np.diff(curve[min(best, here) : max(best, here) + 1])
    before = smooth[here] if grid[0] <= now <= grid[-1] else scores_at(np.array([now]))[0]
    return float(grid[best]) if smooth[best] - before > CAUTION * np.linalg.norm(steps) else now


def quantiles(values: Floats, shares: list[float]) -> Floats:
    """Works as `np.quantile` does, whose overhead would be most of a fit."""
    return np.interp(np.array(shares) * (len(values) - 1), np.arange(len(values)), np.sort(values))


def own_offset(k: int, logs: Floats, offsets: Floats, labels: Integers, judge: Judge) -> float:
    """Finds the best offset of class k, with the others as they are. `logs` is (examples, classes)."""
    others = logs + offsets
    others[:, k] = -np.inf
    rivals, inside = top_class(others), labels == k
    needed = others[np.arange(len(logs)), rivals] - logs[:, k]  # the offset above which a row goes to class k
    # The grid spans most rows of either side, but an infinitely sure member must not stretch it beyond ±6.
    ends = np.concatenate([quantiles(needed[side], [0.05, 0.95]) for side in (inside, ~inside)])
    low, high = np.clip([ends.min(), ends.max()], offsets[k] - 6, offsets[k] + 6)
    curve = partial(judge.sweep, turns=needed, before=rivals, after=np.full(len(rivals), k))
    return best_on(np.linspace(low, high, GRID), offsets[k], curve, min(inside.sum(), (~inside).sum()))


def fit_offsets(labels: Integers, probabilities: Floats, judge: Judge) -> Offsets:
    """Sets the offsets in proportion to how rarely each class is predicted, and then moves one at a time."""
    classes, logs = probabilities.shape[1], np.log(probabilities.clip(min=1e-9))
    counts, offsets = np.bincount(labels, minlength=classes), np.zeros(classes)
    if classes == 2:
        offsets[1] = own_offset(1, logs, offsets, labels, judge) if counts.all() else 0
        return Offsets(offsets)
    rarity = -np.log(probabilities.mean(0) + 1 / len(labels))
    rarity -= rarity.min()

    def curve(powers: Floats) -> Floats:
        return judge.scores((logs + power * rarity).argmax(1) for power in powers)

    offsets += rarity * best_on(np.linspace(-0.25, 1.75, 17), 0, curve, len(labels) // classes + 1)
    if classes <= MOST_CLASSES:
        for k in np.flatnonzero((counts >= FEWEST_EXAMPLES) & (counts < len(labels))):
            offsets[k] = own_offset(int(k), logs, offsets, labels, judge)
    return Offsets(offsets)


def own_cut(n: int, cuts: Floats, positions: Floats, levels: Integers, judge: Judge, examples: int) -> float:
    """Finds the best place for cut n, between its neighbours."""
    lowest, highest = quantiles(positions, [0.01, 0.99])
    low = cuts[n - 1] if n else min(cuts[n], lowest)
    high = cuts[n + 1] if n + 1 < len(cuts) else max(cuts[n], highest)
    below = np.delete(cuts, n).searchsorted(positions)  # each row's level, once the cut has reached it
    turns = np.nextafter(positions, -np.inf)
    curve = partial(judge.sweep, turns=turns, before=levels[below + 1], after=levels[below])
    return best_on(np.linspace(low, high, GRID // 2), cuts[n], curve, examples)


def fit_cuts(truth: Floats, positions: Floats, steps: Floats, levels: Integers, judge: Judge) -> Cuts:
    """Places cuts on `positions` between the levels, which lie at `steps` on the scale of `truth`.

    Kappa is highest when predictions spread as widely as the truth does, which an expected value never does. So the
    cuts start where that stretch puts them, and then move one at a time.
    """
    middles = (steps[1:] + steps[:-1]) / 2
    centre, spread = positions.mean(), (middles - truth.mean()) * (positions.std() / (truth.std() or 1))

    def curve(stretches: Floats) -> Floats:
        return judge.scores(levels[np.searchsorted(centre + spread / stretch, positions)] for stretch in stretches)

    cuts = centre + spread / best_on(np.linspace(0.5, 1.5, 11), 1, curve, len(truth))
    if len(levels) <= MOST_CLASSES:
        for n, middle in enumerate(middles):
            if (examples := min((truth < middle).sum(), (truth > middle).sum())) >= FEWEST_EXAMPLES:
                cuts[n] = own_cut(n, cuts, positions, levels, judge, examples)
    return Cuts(cuts, levels)


def binary_version(metric: Metric) -> Metric | None:
    """Gives the metric that a multi-label metric takes of each label."""
    return METRICS[CLASSIFICATION].get("f1" if metric.key == "macro-f1" else metric.key)


def needs_rule(metric: Metric) -> bool:
    """Tells whether the metric scores decisions. Accuracy needs no rule: the most probable class is its best."""
    return metric.takes == Takes.DECISIONS and metric.key != "accuracy"


def fit_class_rule(metric: Metric, labels: Integers, predicted: Floats, weights: Floats | None) -> Offsets | Cuts:
    """Fits cuts on the expected rank where the metric cares how far off a class is, and offsets otherwise."""
    judge = class_judge(metric, labels, weights, predicted.shape[1])
    if not metric.ordinal or predicted.shape[1] == 2:
        return fit_offsets(labels, predicted, judge)
    levels = np.array(metric.order or range(predicted.shape[1]))
    ranks = np.arange(len(levels), dtype=np.float64)
    return fit_cuts(ranks[levels.argsort()][labels], position_of(predicted, levels), ranks, levels, judge)


def fit_thresholds(metric: Metric, labels: Array, predicted: Floats, weights: Floats | None) -> Thresholds | None:
    """Fits a threshold for each label, on the rows where that label is known."""
    binary = binary_version(metric)
    if binary is None:
        return None
    thresholds = np.full(labels.shape[1], 0.5)
    for n, (truth, p) in enumerate(zip(labels.T, predicted.T, strict=True)):
        if (known := truth >= 0).any():
            truth, pair = truth[known].astype(int), np.stack([1 - p[known], p[known]]).T
            rule = fit_offsets(truth, pair, class_judge(binary, truth, part_of(weights, known), 2))
            thresholds[n] = 1 / (1 + np.exp(rule.offsets[1]))
    return Thresholds(thresholds)


def fit_rounding(metric: Metric, targets: Floats, predicted: Floats, weights: Floats | None) -> Cuts | None:
    """Fits the cuts at which a regression's numbers are rounded to the whole-number targets."""
    levels = np.unique(targets).astype(np.int64)
    if len(levels) < 2:
        return None
    return fit_cuts(targets, predicted, 1.0 * levels, levels, Judge(metric, targets, weights))


def fit_rule(
    task: Task, metric: Metric, labels: Array, predicted: Floats, sample_weight: Floats | None = None
) -> Rule | None:
    """Fits the rule that turns these predictions into the metric's best decisions, if it needs one."""
    if not needs_rule(metric):
        return None
    rows = subsample(len(labels), MOST_ROWS)
    fits: dict[str, Callable] = {CLASSIFICATION: fit_class_rule, MULTILABEL: fit_thresholds, REGRESSION: fit_rounding}
    return fits[task](metric, labels[rows], predicted[rows], part_of(sample_weight, rows))
