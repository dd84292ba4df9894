"""Rules that turn probabilities, or numbers, into the decisions that a metric scores best.

A metric of decisions is a ragged function of a threshold, and its highest tooth is mostly luck. So each threshold
goes to the top of the smoothed curve, and only if that gains more than the raggedness could explain.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ensemblelab.ensembles.checks import State, require, stored
from ensemblelab.scores.arrays import Array, Floats, Integers, evenly, part_of, top_class
from ensemblelab.scores.task import CLASSIFICATION, Task
from ensemblelab.stats.metrics import METRICS, Metric, Takes

Judge = Callable[[Array], float]  # decisions -> merit
GRID = 33  # candidates for each threshold
MOST_ROWS = 50_000
MOST_CLASSES = 30  # beyond it, the offsets only follow the classes' frequencies
FEWEST_EXAMPLES = 10  # of a class that gets a threshold of its own
SMOOTHING, CAUTION = 0.25, 0.5  # the kernel's width as a share of the grid for one example; standard errors to gain


@dataclass(frozen=True)
class Offsets:
    """The class whose log-probability plus its offset is highest. For two classes, this is a threshold."""

    offsets: Floats

    def decide(self, predicted: Floats) -> Integers:
        return top_class(predicted.clip(min=1e-9) * np.exp(self.offsets - self.offsets.max()))

    def state(self) -> State:
        return {"offsets": self.offsets.tolist()}


@dataclass(frozen=True)
class Thresholds:
    """For each label, whether its probability is above its threshold."""

    thresholds: Floats

    def decide(self, predicted: Floats) -> Integers:
        return 1 * (predicted > self.thresholds)

    def state(self) -> State:
        return {"thresholds": self.thresholds.tolist()}


@dataclass(frozen=True)
class Cuts:
    """The level between whose cuts the number, or the expected rank of the class, falls."""

    cuts: Floats
    levels: Integers  # the classes, or the whole numbers, from lowest to highest

    def decide(self, predicted: Floats) -> Integers:
        return self.levels[np.searchsorted(self.cuts, position_of(predicted, self.levels))]

    def state(self) -> State:
        return {"cuts": self.cuts.tolist(), "levels": self.levels.tolist()}


Rule = Offsets | Thresholds | Cuts


def position_of(predicted: Floats, levels: Integers) -> Floats:
    return predicted if predicted.ndim == 1 else predicted @ levels.argsort().astype(np.float64)


def restore_rule(task: Task, state: State, classes: int) -> Rule:
    if "cuts" in state or task.numeric:
        levels = stored(state, "levels", (None if task.numeric else classes,))
        require(not (levels % 1).any() and (task.numeric or set(levels) == set(range(classes))), "levels", "classes")
        cuts = stored(state, "cuts", (len(levels) - 1,))
        require(bool((np.diff(cuts) >= 0).all()), "cuts", "in rising order")
        return Cuts(cuts, levels.astype(np.int64))
    if task.exclusive:
        return Offsets(stored(state, "offsets", (classes,)))
    thresholds = stored(state, "thresholds", (classes,))
    require(0 <= thresholds.min() <= thresholds.max() <= 1, "thresholds", "between 0 and 1")
    return Thresholds(thresholds)


def best_on(grid: Floats, now: float, merit: Callable[[float], float], examples: int) -> float:
    """The top of the smoothed curve, or `now` if moving there is not worth it."""
    curve = np.array([merit(point) for point in grid])
    if not np.isfinite(curve).all() or grid[0] >= grid[-1]:
        return now
    smooth = gaussian_filter1d(curve, SMOOTHING * len(grid) * examples ** (-1 / 3), mode="nearest")
    best, here = smooth.argmax(), np.abs(grid - now).argmin()
    steps = np.diff(curve[min(best, here) : max(best, here) + 1])
    before = smooth[here] if grid[0] <= now <= grid[-1] else merit(now)
    return float(grid[best]) if smooth[best] - before > CAUTION * np.linalg.norm(steps) else now


def own_offset(k: int, logs: Floats, offsets: Floats, labels: Integers, judge: Judge) -> float:
    others = logs + offsets
    others[:, k] = -np.inf
    rivals = top_class(others)
    needed = others[np.arange(len(logs)), rivals] - logs[:, k]  # the offset above which a row goes to class k
    ends = np.concatenate([np.quantile(needed[side], [0.05, 0.95]) for side in (labels == k, labels != k)])
    low, high = np.clip([ends.min(), ends.max()], offsets[k] - 6, offsets[k] + 6)
    examples = min((labels == k).sum(), (labels != k).sum())
    return best_on(
        np.linspace(low, high, GRID), offsets[k], lambda to: judge(np.where(needed < to, k, rivals)), examples
    )


def fit_offsets(labels: Integers, probabilities: Floats, judge: Judge) -> Offsets:
    """First in proportion to how rarely each class is predicted, and then one class at a time."""
    classes, logs = probabilities.shape[1], np.log(probabilities.clip(min=1e-9))
    counts, offsets = np.bincount(labels, minlength=classes), np.zeros(classes)
    if classes == 2:
        offsets[1] = own_offset(1, logs, offsets, labels, judge) if counts.all() else 0
        return Offsets(offsets)
    rarity = -np.log(probabilities.mean(0) + 1 / len(labels))
    rarity -= rarity.min()
    grid = np.linspace(-0.25, 1.75, 17)
    offsets += rarity * best_on(
        grid, 0, lambda power: judge((logs + power * rarity).argmax(1)), len(labels) // classes + 1
    )
    for k in np.flatnonzero((counts >= FEWEST_EXAMPLES) & (counts < len(labels))) if classes <= MOST_CLASSES else ():
        offsets[k] = own_offset(int(k), logs, offsets, labels, judge)
    return Offsets(offsets)


def fit_cuts(truth: Floats, positions: Floats, steps: Floats, levels: Integers, judge: Judge) -> Cuts:
    """`steps` are the levels on the scale of `truth`.

    Kappa is highest when predictions spread as widely as the truth does, which an expected value never does. So the
    cuts start where that stretch puts them, and then move one at a time.
    """
    middles = (steps[1:] + steps[:-1]) / 2
    shrinkage = positions.std() / (truth.std() or 1)

    def merit(cuts: Floats) -> float:
        return judge(levels[np.searchsorted(cuts, positions)])

    def stretched(stretch: float) -> Floats:
        return positions.mean() + (middles - truth.mean()) * shrinkage / stretch

    cuts = stretched(best_on(np.linspace(0.5, 1.5, 11), 1, lambda stretch: merit(stretched(stretch)), len(truth)))
    for n in range(len(cuts)) if len(levels) <= MOST_CLASSES else ():
        low = cuts[n - 1] if n else min(cuts[n], np.quantile(positions, 0.01))
        high = cuts[n + 1] if n + 1 < len(cuts) else max(cuts[n], np.quantile(positions, 0.99))
        examples = min((truth < middles[n]).sum(), (truth > middles[n]).sum())
        if examples >= FEWEST_EXAMPLES:
            moved = lambda to: merit(np.concatenate([cuts[:n], [to], cuts[n + 1 :]]))  # noqa: B023, E731
            cuts[n] = best_on(np.linspace(low, high, GRID // 2), cuts[n], moved, examples)
    return Cuts(cuts, levels)


def binary_version(metric: Metric) -> Metric | None:
    """What a multi-label metric is for one label."""
    return METRICS[CLASSIFICATION].get("f1" if metric.key == "macro-f1" else metric.key)


def fit_thresholds(metric: Metric, labels: Array, predicted: Floats, sample_weight: Floats | None) -> Thresholds:
    thresholds = np.full(labels.shape[1], 0.5)
    for n, (truth, p) in enumerate(zip(labels.T, predicted.T, strict=True)):
        if (known := truth >= 0).any():
            pair = np.stack([1 - p[known], p[known]]).T
            rule = fit_rule(CLASSIFICATION, metric, truth[known].astype(int), pair, part_of(sample_weight, known))
            thresholds[n] = 1 / (1 + np.exp(rule.offsets[1])) if isinstance(rule, Offsets) else 0.5
    return Thresholds(thresholds)


def needs_rule(metric: Metric) -> bool:
    """The most probable class is already the best for accuracy."""
    return metric.takes == Takes.DECISIONS and metric.key != "accuracy"


def fit_rule(
    task: Task, metric: Metric, labels: Array, predicted: Floats, sample_weight: Floats | None = None
) -> Rule | None:
    if not needs_rule(metric):
        return None
    rows = evenly(len(labels), MOST_ROWS)
    labels, predicted, sample_weight = labels[rows], predicted[rows], part_of(sample_weight, rows)

    def judge(decisions: Array) -> float:
        return metric.merit(labels, decisions, sample_weight)

    if task.numeric:
        levels = np.unique(labels).astype(np.int64)
        return fit_cuts(labels, predicted, 1.0 * levels, levels, judge) if len(levels) > 1 else None
    if not task.exclusive:
        binary = binary_version(metric)
        return fit_thresholds(binary, labels, predicted, sample_weight) if binary else None
    if metric.key != "qwk" or predicted.shape[1] == 2:
        return fit_offsets(labels, predicted, judge)
    levels = np.array(metric.order or range(predicted.shape[1]))
    ranks = np.arange(len(levels), dtype=np.float64)
    return fit_cuts(ranks[levels.argsort()][labels], position_of(predicted, levels), ranks, levels, judge)
