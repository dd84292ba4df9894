"""The paper's members and methods, under the names that its tables use."""

from ensemblelab.ensembles.averaging import Average
from ensemblelab.ensembles.base import Combiner
from ensemblelab.ensembles.selection import BayesOptimal, DiscreteSuperLearner, TopAverage
from ensemblelab.ensembles.super_learner import SuperLearner
from ensemblelab.ensembles.voting import Vote
from ensemblelab.scores.library import ScoreLibrary

ORACLE = "Best base learner"  # chosen on the test set: a yardstick, not a method
SUPER_LEARNER, VOTE = "Super Learner", "Majority vote"
DISCRETE_NLL, DISCRETE_ERROR = "Discrete Super Learner (nll)", "Discrete Super Learner (error)"
BOC_BEFORE, BOC_AFTER = "BOC (before softmax)", "BOC (after softmax)"
AVERAGE_BEFORE, AVERAGE_AFTER = "Unweighted average (before softmax)", "Unweighted average (after softmax)"
PAPER_METHODS: dict[str, Combiner] = {
    SUPER_LEARNER: SuperLearner(),
    DISCRETE_NLL: DiscreteSuperLearner("nll"),
    DISCRETE_ERROR: DiscreteSuperLearner("error"),
    BOC_BEFORE: BayesOptimal("logit"),
    BOC_AFTER: BayesOptimal("probability"),
    AVERAGE_BEFORE: Average("logit"),
    AVERAGE_AFTER: Average("probability"),
    VOTE: Vote(),
}
TOP_K = "Average of the top k"  # not in the paper: what a practitioner would try first
BASELINES: dict[str, Combiner] = {TOP_K: TopAverage("accuracy")}

CHECKPOINTS = {
    "ResNet 8": [f"resnet8-run0-epoch{epoch}" for epoch in (70, 80, 90, 100)],
    "ResNet 110": [f"resnet110-run0-epoch{epoch}" for epoch in (70, 85, 100, 115)],
}
RUNS = {f"ResNet {depth}": [f"resnet{depth}-run{n}" for n in range(4)] for depth in (8, 110)}
ARCHITECTURES = {
    "NIN": "nin",
    "VGG": "vgg16",
    "ResNet 32": "resnet32",
    "ResNet 44": "resnet44",
    "ResNet 56": "resnet56",
    "ResNet 110": "resnet110-run0",
}
STRONG = [name for name in ARCHITECTURES.values() if name != "nin"]
GOOGLENETS = [f"googlenet-run{n}" for n in range(5)]
ALL_MEMBERS = [
    *(name for group in (CHECKPOINTS, RUNS) for names in group.values() for name in names),
    *(name for name in ARCHITECTURES.values() if name != "resnet110-run0"),
    *GOOGLENETS,
]

# Each ensemble table's columns, and their members.
ENSEMBLES = {
    2: CHECKPOINTS,
    4: RUNS,
    8: {"Without NIN": STRONG, "With NIN": [*STRONG, "nin"]},
    9: {
        "Without GoogLeNet": STRONG,
        "With 3 GoogLeNets": STRONG + GOOGLENETS[:3],
        "With 5 GoogLeNets": STRONG + GOOGLENETS,
    },
    10: {"All networks": ALL_MEMBERS},
}


def all_members(library: ScoreLibrary) -> list[str]:
    """The paper's 26, then any that were added to the library."""
    return list(dict.fromkeys([*ALL_MEMBERS, *library.names]))


def all_runs(library: ScoreLibrary) -> list[str]:
    """Those of `all_members` that are finished networks, not checkpoints."""
    return [name for name in all_members(library) if library.record(name)["recipe"]["name"] == name]
