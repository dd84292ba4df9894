"""Keeps every released import working. Each warns, and names the new home."""

import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

# A released module, or module:name, and where it is now. A new home without a name keeps the old name.
MOVES = {
    "budgets": "combine.budgets",
    "comparison": "combine.comparison",
    "crossfit": "combine.crossfit",
    "diagnostics": "combine.diagnostics",
    "display.diagrams": "paper.diagrams",
    "display.output": "paper.output",
    "diversity": "stats.diversity",
    "fitted": "combine.fitted",
    "intervals": "stats.intervals",
    "library": "scores.library",
    "methods": "combine.methods",
    "metrics": "stats.metrics",
    "readers.kinds": "scores.kinds",
    "reproduce": "paper.runner",
    "results": "combine.results",
    "store": "scores.store",
    "comparison:METRICS": "stats.metrics",
    "comparison:MetricChoice": "stats.choice",
    "comparison:find_metric": "stats.choice",
    "comparison:RESAMPLES": "combine.scoring",
    "comparison:Scored": "combine.scoring",
    "comparison:Scorer": "combine.scoring",
    "crossfit:assign_folds": "stats.folds",
    "crossfit:numbered": "stats.folds",
    "comparison:rank": "combine.ranking",
    "comparison:with_groups": "combine.request",
    "comparison:recommend": "combine.advice",
    "diagnostics:errors_of": "_retired",
    "display.plots:READING_COLOURS": "_retired",
    "display.plots:against_published": "paper.figures",
    "display.plots:ensemble_table": "paper.figures",
    "display.plots:member_table": "paper.figures",
    "display.prose:agreement": "paper.output",
    "ensembles.base:BLOCK": "scores.arrays",
    "ensembles.base:class_first": "scores.arrays",
    "ensembles.base:given_weights": "ensembles.checks",
    "ensembles.base:check_option": "errors",
    "ensembles.base:pool": "scores.arrays",
    "ensembles.base:softmax": "scores.arrays",
    "ensembles.base:thread_pools": "ensembles.threads",
    "ensembles.base:true_log_probabilities": "scores.arrays",
    "fitted:FORMAT": "combine.storage",
    "fitted:VERSION": "combine.storage",
    "fitted:STATE": "_retired",
    "fitted:restore": "_retired",
    "fitted:state_of": "_retired",
    "methods:plain_average": "_retired",
    "metrics:calibration_error": "stats.calibration",
    "metrics:from_callable": "stats.choice",
    "metrics:reliability": "stats.calibration",
    "paper.claims:SHARPEN": "_retired",
    "paper.claims:EVERYONE": "paper.claims:ALL_NETWORKS",
    "paper.design:EVERYONE": "paper.design:ALL_MEMBERS",
    "paper.design:METHODS": "paper.design:PAPER_METHODS",
    "paper.experiments:Outcome": "paper.experiments:Evaluation",
    "readers.classes:affixes": "scores.classes",
    "readers.members:Member": "scores.problem:MemberSchema",
    "readers.members:Reading": "scores.problem:Provenance",
    "readers.names:listed": "errors",
    "readers.options:TASKS": "scores.task",
    "readers.sheet:INTEGER": "scores.classes",
    "readers.sources:member_axis": "readers.archives",
    "readers.sources:with_side_table": "readers.archives",
    "readers.sources:from_sheet": "_retired",
    "store:Member": "scores.store:StoredMember",
    "training.launcher:Outcome": "training.launcher:TrainingResult",
    "training.datasets:cifar10": "training.sources",
    "training.networks:measure": "training.costs",
    "training.worker:Task": "training.worker:Assignment",
}
PREFIX = "ensemblelab."


def warn(old: str, new: str, stacklevel: int) -> None:
    message = f"{PREFIX}{old} has moved to {PREFIX}{new}.".replace(":", ".")
    warnings.warn(message, DeprecationWarning, stacklevel=stacklevel + 1)


def look_up(module: str, name: str) -> Any:
    """The `__getattr__` of a module that has moved, or has lost some of its names."""
    if target := MOVES.get(f"{module}:{name}"):
        home, _, new_name = target.partition(":")
        warn(f"{module}:{name}", f"{home}:{new_name or name}", stacklevel=2)
        return getattr(import_module(PREFIX + home), new_name or name)
    if module in MOVES and name == "__all__":
        stayed = [key for key in vars(import_module(PREFIX + MOVES[module])) if not key.startswith("_")]
        return stayed + [old.partition(":")[2] for old in MOVES if old.startswith(f"{module}:")]
    if module in MOVES and not name.startswith("__"):
        return getattr(import_module(PREFIX + MOVES[module]), name)
    raise AttributeError(f"module {PREFIX + module!r} has no attribute {name!r}")


def forward(module: ModuleType) -> None:
    vars(module)["__getattr__"] = partial(look_up, module.__name__.removeprefix(PREFIX))


class MovedModule(Loader):
    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.removeprefix(PREFIX)
        warn(old, MOVES[old], stacklevel=2)
        forward(module)


class ThinnedModule(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        forward(module)


class Finder(MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if not name.startswith(PREFIX):
            return None
        module = name.removeprefix(PREFIX)
        if module in MOVES:
            return ModuleSpec(name, MovedModule())
        spec = PathFinder.find_spec(name, path) if any(old.startswith(f"{module}:") for old in MOVES) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = ThinnedModule(name, spec.loader.path)
        return spec


def install() -> None:
    sys.meta_path.insert(0, Finder())
