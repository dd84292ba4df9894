"""Rules that turn probabilities, or numbers, into decisions. `thresholds` fits them.

Like the forms of `core.predictors`, each takes arrays or tensors. Its fields are what ensemble.json stores.
"""

from dataclasses import dataclass

from ensemblelab.core.arrays import Floats, Integers, namespace, top_class
from ensemblelab.tool.methods.state import State


class Rule:
    """Calling a rule on a method's output gives the decisions."""

    def __call__(self, predicted: Floats) -> Integers:
        raise NotImplementedError

    def state(self) -> State:
        return {field: numbers.tolist() for field, numbers in vars(self).items()}


@dataclass(frozen=True)
class Offsets(Rule):
    """The class whose log-probability plus its offset is highest. For two classes, this is a threshold."""

    offsets: Floats

    def __call__(self, predicted: Floats) -> Integers:
        factors = namespace(predicted).exp(self.offsets - self.offsets.max())
        return top_class(predicted.clip(min=1e-9) * factors)  # an offset keeps some hold on a class without votes


@dataclass(frozen=True)
class Thresholds(Rule):
    """A rule that gives a row each label whose probability is above that label's threshold."""

    thresholds: Floats

    def __call__(self, predicted: Floats) -> Integers:
        return 1 * (predicted > self.thresholds)


@dataclass(frozen=True)
class Cuts(Rule):
    """The level between whose cuts the number, or the expected rank of the class, falls."""

    cuts: Floats
    levels: Integers  # the classes, or the whole numbers, from lowest to highest

    def __call__(self, predicted: Floats) -> Integers:
        return self.levels[(position_of(predicted, self.levels) > self.cuts[:, None]).sum(0)]


def position_of(predicted: Floats, levels: Integers) -> Floats:
    """Gives the number itself, or the expected rank of the class."""
    return predicted if predicted.ndim == 1 else (predicted * levels.argsort()).sum(1)
