"""Contrasts on the test images: between methods, and between networks."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from ensemblelab.paper import design
from ensemblelab.paper.experiments import Evaluation, scores_under
from ensemblelab.paper.verdicts import Contrast
from ensemblelab.scores.arrays import Array, softmax, true_log_probabilities
from ensemblelab.scores.library import ScoreLibrary


def contrast(name: str, first: Array, second: Array, classifiers: bool = True) -> Contrast:
    """Each side has a row for the real fit and then, if it learns, a row for each refit."""
    effects = first.mean(1) - second.mean(1)
    return Contrast(name, first[0], second[0], classifiers, effects[1:] if len(effects) > 1 else None)


@dataclass(frozen=True)
class MethodEvidence:
    outcome: Evaluation
    reading: str

    def predicted(self, method: str, column: str) -> Array:
        cell = method, column, self.reading
        return np.array([self.outcome.predictions[cell], *self.outcome.refits.get(cell, ())])

    def right(self, method: str, column: str) -> Array:
        return np.asarray(self.predicted(method, column) == self.outcome.labels)

    def versus(self, firsts: Iterable[str], seconds: Iterable[str], columns: Iterable[str]) -> list[Contrast]:
        triples = product(firsts, seconds, columns)
        return [contrast(f"{a} − {b}; {c}", self.right(a, c), self.right(b, c)) for a, b, c in triples]

    def every_pair(self, methods: Iterable[str], column: str) -> list[Contrast]:
        return [self.versus([a], [b], [column])[0] for a, b in combinations(methods, 2)]

    def change(self, methods: Iterable[str], first: str, second: str) -> list[Contrast]:
        return [contrast(f"{m}; {first} − {second}", self.right(m, first), self.right(m, second)) for m in methods]

    def larger_gain(self, method: str, first: str, second: str) -> list[Contrast]:
        """Over the best member, as the paper measures it."""
        one, other = (1.0 * self.right(method, c) - self.right(design.ORACLE, c) for c in (first, second))
        return [contrast(f"gain of {method} over the best member; {first} − {second}", one, other, False)]

    def differ(self, methods: Iterable[str], other: str, columns: Iterable[str]) -> list[Contrast]:
        never = np.zeros((1, len(self.outcome.labels)), bool)
        return [
            contrast(f"images that differ; {m}; {c}", self.predicted(m, c) != self.predicted(other, c), never, False)
            for m, c in product(methods, columns)
        ]


@dataclass(frozen=True)
class MemberEvidence:
    library: ScoreLibrary
    reading: str

    def architectures(self) -> Array:
        """NIN first."""
        return scores_under(self.reading, self.library, "test", list(design.ARCHITECTURES.values()))

    def nin_against_the_rest(self, name: str, values: Array) -> list[Contrast]:
        others = list(design.ARCHITECTURES)[1:]
        return [Contrast(f"{name}; NIN − {o}", values[:, 0], values[:, j], False) for j, o in enumerate(others, 1)]

    def nin_is_overconfident(self) -> list[Contrast]:
        scores = self.architectures()
        excess = softmax(scores).max(2) - (scores.argmax(2) == self.library.labels("test")[:, None])
        at_all = Contrast("confidence − accuracy; NIN", excess[:, 0], np.zeros(len(excess)), False)
        return [at_all, *self.nin_against_the_rest("confidence − accuracy", excess)]

    def nin_is_likeliest(self) -> list[Contrast]:
        likelihoods = true_log_probabilities(self.architectures(), self.library.labels("test"))
        return self.nin_against_the_rest("log-likelihood", likelihoods)

    def runs(self) -> list[Array]:
        """The logits of the shallow runs, and of the deep ones."""
        return [self.library.logits("test", members) for members in design.RUNS.values()]

    def shallow_disagree_more(self) -> list[Contrast]:
        shallow, deep = (
            np.mean([a != b for a, b in combinations(logits.argmax(2).T, 2)], axis=0) for logits in self.runs()
        )
        return [Contrast("pairs of runs that disagree; ResNet 8 − ResNet 110", shallow, deep, False)]

    def shallow_vary_more(self) -> list[Contrast]:
        """Four seeds cannot compare the spreads of two test losses, so the spread is taken image by image."""
        labels = self.library.labels("test")
        shallow, deep = (np.exp(true_log_probabilities(logits, labels)).std(1, ddof=1) for logits in self.runs())
        return [Contrast("SD over seeds of the true class's probability; ResNet 8 − ResNet 110", shallow, deep, False)]
