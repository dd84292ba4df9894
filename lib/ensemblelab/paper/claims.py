"""The paper's claims, each as contrasts on the test images. The overview and the verdicts' notebook share them."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from ensemblelab.ensembles.averaging import Average
from ensemblelab.ensembles.super_learner import SuperLearner
from ensemblelab.ensembles.voting import Vote
from ensemblelab.paper import design
from ensemblelab.paper.design import AVERAGE_AFTER, AVERAGE_BEFORE, DISCRETE_NLL, ORACLE, SUPER_LEARNER, VOTE
from ensemblelab.paper.experiments import Evaluation, evaluate, scores_under
from ensemblelab.paper.verdicts import Claim, Contrast
from ensemblelab.scores.arrays import Array, softmax, true_log_probabilities
from ensemblelab.scores.library import ScoreLibrary

# Table 9's first column repeats Table 8's.
CELLS = {
    column + {2: " checkpoints", 4: " runs"}.get(table, ""): (table, column)
    for table, columns in design.ENSEMBLES.items()
    for column in columns
    if column != "Without GoogLeNet"
}
COLUMNS = {name: design.ENSEMBLES[table][column] for name, (table, column) in CELLS.items()}
EARLY_8, EARLY_110 = "ResNet 8 checkpoints", "ResNet 110 checkpoints"
RUNS_8, RUNS_110 = "ResNet 8 runs", "ResNet 110 runs"
STRONG, WITH_NIN, WITH_WEAK, ALL_NETWORKS = "Without NIN", "With NIN", "With 5 GoogLeNets", "All networks"
AVERAGES = AVERAGE_BEFORE, AVERAGE_AFTER
RIVALS = [method for method in design.PAPER_METHODS if method != SUPER_LEARNER]
VARIANTS = {"probability scale": SuperLearner("simplex", scale="probability"), "M = 1": SuperLearner("l1", bound=1)}
SHARPEN = 100  # the factor on the scores that makes every member over-confident


def evaluate_all(library: ScoreLibrary) -> Evaluation:
    return evaluate(library, COLUMNS, design.PAPER_METHODS | VARIANTS)


def claims(library: ScoreLibrary, outcome: Evaluation, reading: str) -> list[Claim]:
    def right(method: str, column: str) -> Array:
        return outcome.right(method, column, reading)

    def versus(firsts: Iterable[str], seconds: Iterable[str], columns: Iterable[str]) -> list[Contrast]:
        triples = product(firsts, seconds, columns)
        return [Contrast(f"{a} − {b}; {column}", right(a, column), right(b, column)) for a, b, column in triples]

    def change(methods: Iterable[str], first: str, second: str) -> list[Contrast]:
        return [Contrast(f"{m}; {first} − {second}", right(m, first), right(m, second)) for m in methods]

    def shallow_gain(method: str) -> list[Contrast]:
        shallow, deep = (
            right(method, column) - library.right("test", COLUMNS[column]).mean(1) for column in (RUNS_8, RUNS_110)
        )
        return [
            Contrast(f"gain of {method} over its mean member; ResNet 8 − ResNet 110", shallow, deep, classifiers=False)
        ]

    def disagreement(name: str, first: Array, second: Array) -> Contrast:
        return Contrast(
            f"share of images that differ; {name}", first != second, np.zeros(len(first), bool), classifiers=False
        )

    collapse = [
        disagreement(f"{boc}; {column}", *(outcome.predictions[m, column, reading] for m in (boc, DISCRETE_NLL)))
        for boc, column in product((design.BOC_BEFORE, design.BOC_AFTER), COLUMNS)
    ]
    names, labels = list(design.ARCHITECTURES), library.labels("test")
    scores = scores_under(reading, library, "test", list(design.ARCHITECTURES.values()))
    excess = softmax(scores).max(2) - (scores.argmax(2) == labels[:, None])
    losses = -true_log_probabilities(scores, labels)
    overconfident = [Contrast("confidence − accuracy; NIN", excess[:, 0], np.zeros(len(labels)), classifiers=False)] + [
        Contrast(f"confidence − accuracy; NIN − {names[j]}", excess[:, 0], excess[:, j], classifiers=False)
        for j in range(1, len(names))
    ]
    lowest = [
        Contrast(f"cross-entropy; {names[j]} − NIN", losses[:, j], losses[:, 0], classifiers=False)
        for j in range(1, len(names))
    ]
    fitting = (
        scores_under(reading, library, "validation", list(design.ARCHITECTURES.values())),
        library.labels("validation"),
    )
    shares = Vote().fit(*fitting).predict_proba(scores)
    untied = (shares == shares.max(1, keepdims=True)).sum(1) == 1
    sharp = Average("probability").fit(*fitting).predict(SHARPEN * scores)
    as_vote = [disagreement(f"scores × {SHARPEN}; untied votes", sharp[untied], shares.argmax(1)[untied])]

    learner, distinct = [SUPER_LEARNER], [c for c in COLUMNS if c not in (EARLY_8, EARLY_110)]
    without_nin = [column for column in COLUMNS if column != WITH_NIN]
    return [
        Claim("No other method beats the Super Learner", "abstract", "no worse", versus(learner, RIVALS, COLUMNS)),
        Claim(
            "The Super Learner beats the best of separate runs", "4.4", "greater", versus(learner, [ORACLE], distinct)
        ),
        Claim("Voting gains more on shallow networks", "2.2", "greater", shallow_gain(VOTE)),
        Claim("BOC collapses to one member", "2.3", "equal", collapse),
        Claim(
            "The logit scale beats the probability scale",
            "3",
            "greater",
            versus(learner, ["probability scale"], [ALL_NETWORKS]),
        ),
        Claim("A large bound M beats a small one", "3", "greater", versus(learner, ["M = 1"], [ALL_NETWORKS])),
        Claim(
            "On shallow checkpoints the Super Learner beats averaging",
            "4.4.1",
            "greater",
            versus(learner, AVERAGES, [EARLY_8]),
        ),
        Claim(
            "On shallow checkpoints the best one beats voting", "4.4.1", "greater", versus([ORACLE], [VOTE], [EARLY_8])
        ),
        Claim("The Super Learner gains more on shallow networks", "4.4.2", "greater", shallow_gain(SUPER_LEARNER)),
        Claim(
            "On repeated runs averaging matches the Super Learner",
            "4.4.2",
            "equal",
            versus(learner, AVERAGES, [RUNS_8, RUNS_110]),
        ),
        Claim(
            "NLL selects better than error",
            "4.4.2",
            "greater",
            versus([DISCRETE_NLL], [design.DISCRETE_ERROR], [RUNS_8]),
        ),
        Claim("NIN is over-confident, and more so than the rest", "4.4.4", "greater", overconfident),
        Claim("NIN has the lowest cross-entropy", "4.4.4", "greater", lowest),
        Claim("Averaging over-confident members is voting", "4.4.4", "equal", as_vote),
        Claim("NIN hurts averaging", "4.4.4", "greater", change(AVERAGES, STRONG, WITH_NIN)),
        Claim("NIN misleads selection by NLL", "4.4.4", "greater", change([DISCRETE_NLL], STRONG, WITH_NIN)),
        Claim("NIN hardly moves the vote", "4.4.4", "equal", change([VOTE], WITH_NIN, STRONG)),
        Claim("NIN helps the Super Learner", "4.4.4", "greater", change(learner, WITH_NIN, STRONG)),
        Claim("Weak members hurt averaging", "4.4.5", "greater", change(AVERAGES, STRONG, WITH_WEAK)),
        Claim("Weak members hurt voting", "4.4.5", "greater", change([VOTE], STRONG, WITH_WEAK)),
        Claim("Weak members do not hurt the Super Learner", "4.4.5", "no worse", change(learner, WITH_WEAK, STRONG)),
        Claim(
            "With all members the Super Learner beats every method",
            "4.4.6",
            "greater",
            versus(learner, RIVALS, [ALL_NETWORKS]),
        ),
        Claim(
            "Averaging beats voting, except beside NIN", "4.5", "greater", versus([AVERAGE_AFTER], [VOTE], without_nin)
        ),
    ]
