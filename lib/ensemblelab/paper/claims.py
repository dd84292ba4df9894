"""The paper's claims, each with its own words and the contrasts that test them."""

import pandas as pd

from ensemblelab.ensembles.super_learner import SuperLearner
from ensemblelab.errors import InputError
from ensemblelab.paper import design, verdicts
from ensemblelab.paper.design import AVERAGE_AFTER, AVERAGE_BEFORE, DISCRETE_NLL, ORACLE, SUPER_LEARNER, VOTE
from ensemblelab.paper.evidence import MemberEvidence, MethodEvidence
from ensemblelab.paper.experiments import CORRECTED, Evaluation, evaluate
from ensemblelab.paper.verdicts import Claim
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
MIXED = [name for name, (table, _) in CELLS.items() if table >= 8]  # of several architectures
AVERAGES = AVERAGE_BEFORE, AVERAGE_AFTER
RIVALS = [method for method in design.PAPER_METHODS if method != SUPER_LEARNER]
VARIANTS = {  # two pairs, each of which differs in one thing
    "logit scale": SuperLearner("simplex"),
    "probability scale": SuperLearner("simplex", scale="probability"),
    "M = 100": SuperLearner("l1", bound=100),
    "M = 1": SuperLearner("l1", bound=1),
}
RESAMPLES = 20


def evaluate_all(library: ScoreLibrary, resamples: int = RESAMPLES) -> Evaluation:
    if resamples == 1 or resamples < 0:
        raise InputError(f"resamples must be 0, or at least 2; got {resamples}.")
    everyone = {ALL_NETWORKS: design.all_members(library)}
    tables = evaluate(library, COLUMNS | everyone, design.PAPER_METHODS, resamples=resamples)
    variants = evaluate(library, everyone, VARIANTS, [CORRECTED], resamples)
    models, predictions = tables.models | variants.models, tables.predictions | variants.predictions
    return Evaluation(tables.labels, models, predictions, tables.refits | variants.refits)


def judged(library: ScoreLibrary, outcome: Evaluation, alpha: float, margin: float) -> pd.DataFrame:
    return verdicts.judge_all({r: claims(library, outcome, r) for r in outcome.readings}, alpha, margin)


def claims(library: ScoreLibrary, outcome: Evaluation, reading: str) -> list[Claim]:
    methods, members = MethodEvidence(outcome, reading), MemberEvidence(library, reading)
    # Section 3 is about logits. Fed with probabilities, its contrasts would measure only the mix-up.
    on_logits = MethodEvidence(outcome, CORRECTED)
    return [
        *about_the_methods(methods, members, on_logits),
        *about_one_network(methods, members),
        *about_overconfidence(methods, members),
        *about_weak_members(methods),
    ]


def about_the_methods(methods: MethodEvidence, members: MemberEvidence, on_logits: MethodEvidence) -> list[Claim]:
    return [
        Claim(
            "No other method beats the Super Learner",
            "abstract",
            "no worse",
            methods.versus([SUPER_LEARNER], RIVALS, COLUMNS),
            "Across all of our experiments, the Super Learner achieved best performance among all the ensemble methods",
        ),
        Claim(
            "Averaging after the softmax beats averaging before",
            "2.1",
            "greater",
            methods.versus([AVERAGE_AFTER], [AVERAGE_BEFORE], MIXED),
            "It is more reasonable to average after the softmax transformation",
        ),
        Claim(
            "Shallow networks disagree more",
            "2.2",
            "greater",
            members.shallow_disagree_more(),
            "shallow networks usually give more diverse prediction compared to deeper networks",
        ),
        Claim(
            "Voting gains more on shallow networks",
            "2.2",
            "greater",
            methods.larger_gain(VOTE, RUNS_8, RUNS_110),
            "majority voting would yield a greater improvement over base learners with a library of shallow networks",
        ),
        Claim(
            "BOC collapses to one member",
            "2.3",
            "equal",
            methods.differ([design.BOC_BEFORE, design.BOC_AFTER], DISCRETE_NLL, COLUMNS),
            "the posterior weight is usually dominated by only one hypothesis",
            exceptions=2,
        ),
        Claim(
            "The logit scale beats the probability scale",
            "3",
            "greater",
            on_logits.versus(["logit scale"], ["probability scale"], [ALL_NETWORKS]),
            "stacking on the logit scale usually gives much better performance in practice",
        ),
        Claim(
            "A large bound M beats a small one",
            "3",
            "greater",
            on_logits.versus(["M = 100"], ["M = 1"], [ALL_NETWORKS]),
            "imposing large M leads to better practical performance",
        ),
    ]


def about_one_network(methods: MethodEvidence, members: MemberEvidence) -> list[Claim]:
    return [
        Claim(
            "On shallow checkpoints the Super Learner beats averaging and voting",
            "4.4.1",
            "greater",
            methods.versus([SUPER_LEARNER], [*AVERAGES, VOTE], [EARLY_8]),
            "For ResNet 8, the SL is substantively better than naive averaging and majority voting",
        ),
        Claim(
            "On shallow checkpoints the best one beats voting",
            "4.4.1",
            "greater",
            methods.versus([ORACLE], [VOTE], [EARLY_8]),
            "The performance of majority voting is even worse than the best base learner",
        ),
        Claim(
            "On deep checkpoints all methods are alike",
            "4.4.1",
            "equal",
            methods.every_pair(design.PAPER_METHODS, EARLY_110),
            "For ResNet 110, the performance for all the meta-learners is similar",
        ),
        Claim(
            "Deep networks vary less between seeds",
            "4.4.2",
            "greater",
            members.shallow_vary_more(),
            "deep neural networks are less sensitive to randomness in the initialization and training",
        ),
        Claim(
            "The Super Learner beats the best of separate runs",
            "4.4.2",
            "greater",
            methods.versus([SUPER_LEARNER], [ORACLE], [RUNS_8, RUNS_110]),
            "improvement (2.54%) compared to deeper networks 1.43% after ensembled by the Super Learner",
        ),
        Claim(
            "The Super Learner gains more on shallow networks",
            "4.4.2",
            "greater",
            methods.larger_gain(SUPER_LEARNER, RUNS_8, RUNS_110),
            "Shallow networks enjoyed more improvement",
        ),
        Claim(
            "On repeated runs averaging matches the Super Learner",
            "4.4.2",
            "equal",
            methods.versus([SUPER_LEARNER], AVERAGES, [RUNS_8, RUNS_110]),
            "Due to the similarity of the models, the SL did not show great improvement",
        ),
        Claim(
            "NLL selects better than error",
            "4.4.2",
            "greater",
            methods.versus([DISCRETE_NLL], [design.DISCRETE_ERROR], [RUNS_8]),
            "the Super Learner using the negative log likelihood loss performs better w.r.t. prediction accuracy",
        ),
    ]


def about_overconfidence(methods: MethodEvidence, members: MemberEvidence) -> list[Claim]:
    return [
        Claim(
            "NIN is over-confident, and more so than the rest",
            "4.4.4",
            "greater",
            members.nin_is_overconfident(),
            "only the NIN net showed the over-confidence",
        ),
        Claim(
            "NIN has the lowest cross-entropy",
            "4.4.4",
            "greater",
            members.nin_is_likeliest(),
            "Network-in-Network model has much lower cross-entropy loss compared to all the other models",
        ),
        Claim(
            "NIN hurts averaging",
            "4.4.4",
            "greater",
            methods.change(AVERAGES, STRONG, WITH_NIN),
            "The unweighted average model was weakened by the NIN net",
        ),
        Claim(
            "NIN misleads selection by NLL",
            "4.4.4",
            "greater",
            methods.change([DISCRETE_NLL], STRONG, WITH_NIN),
            "The over-confident network only weakened discrete SL with negative log-likelihood loss",
        ),
        Claim(
            "NIN hardly moves the vote",
            "4.4.4",
            "equal",
            methods.change([VOTE], WITH_NIN, STRONG),
            "The majority vote algorithm was not influenced too much by the extra candidate",
        ),
        Claim(
            "NIN helps the Super Learner",
            "4.4.4",
            "greater",
            methods.change([SUPER_LEARNER], WITH_NIN, STRONG),
            "adding NIN helped increase the prediction accuracy",
        ),
    ]


def about_weak_members(methods: MethodEvidence) -> list[Claim]:
    return [
        Claim(
            "Weak members hurt averaging",
            "4.4.5",
            "greater",
            methods.change(AVERAGES, STRONG, WITH_WEAK),
            "adding many weaker candidates deteriorated the performance of the unweighted average",
        ),
        Claim(
            "Weak members hurt voting",
            "4.4.5",
            "greater",
            methods.change([VOTE], STRONG, WITH_WEAK),
            "would be dominated if the number of the weak learner was large",
        ),
        Claim(
            "Weak members do not hurt the Super Learner",
            "4.4.5",
            "no worse",
            methods.change([SUPER_LEARNER], WITH_WEAK, STRONG),
            "the prediction accuracy remained stable with the extra weak learning",
        ),
        Claim(
            "With all members the Super Learner beats every method",
            "4.4.6",
            "greater",
            methods.versus([SUPER_LEARNER], RIVALS, [ALL_NETWORKS]),
            "all the other ensemble methods have much worse performance compared to Super Learner",
        ),
        Claim(
            "Averaging beats voting in almost all experiments",
            "4.5",
            "greater",
            methods.versus([AVERAGE_AFTER], [VOTE], COLUMNS),
            "It outperformed majority voting in almost all the experiments",
            exceptions=1,
        ),
    ]
