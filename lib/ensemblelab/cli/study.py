"""reproduce and train: the commands for the paper."""

import json
import math
import sys
import time
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ensemblelab.errors import InputError
from ensemblelab.training.profiles import PROFILES


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("reproduce", help="regenerate every table and figure of the study")
    parser.add_argument("folder", type=Path, metavar="DIR", help="gets figures/ and notebooks/")
    parser.add_argument("--scores", type=Path, metavar="DIR", help="a score library (default: the shipped one)")
    parser.add_argument("--only", nargs="+", default=(), metavar="NN", help="the notebooks that start with these")
    parser.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    parser.set_defaults(run=run_reproduce)

    parser = commands.add_parser("train", help="train the networks that a score library lacks")
    parser.add_argument(
        "--profile", choices=PROFILES, help="default: paper with a GPU or Slurm, otherwise the shipped one"
    )
    parser.add_argument("--data", type=Path, default="data", metavar="ROOT", help="for CIFAR-10 (%(default)s)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: scores/PROFILE")
    parser.add_argument("--only", nargs="+", default=(), metavar="RUN", help="names or patterns, such as 'resnet8-*'")
    parser.add_argument("--minutes", type=float, help="after this long, stop at the next epoch's end and checkpoint")
    parser.add_argument("--at-once", type=positive, metavar="N", help="networks on each GPU, or CPU processes")
    parser.add_argument("--no-compile", action="store_true", help="do not use torch.compile")
    parser.add_argument("--reproduce", type=Path, metavar="DIR", help="then regenerate the results into DIR/PROFILE")
    parser.add_argument("--cluster", choices=("local", "slurm"), default="local")
    slurm = parser.add_argument_group("with --cluster slurm")
    slurm.add_argument("--partition")
    slurm.add_argument("--time", type=positive, default=120, metavar="MINUTES", help="of each job (%(default)s)")
    slurm.add_argument("--gpus", type=int, choices=(0, 1), default=1, help="of each job (%(default)s)")
    slurm.add_argument("--cpus", type=positive, default=4, help="of each job (%(default)s)")
    parser.set_defaults(run=run_train)


def regenerate(folder: Path, parameters: dict[str, Any], only: Any = ()) -> int:
    from ensemblelab.paper.runner import NotebookFailed, reproduce

    try:
        reproduce(folder, parameters, only)
    except NotebookFailed as error:
        print(f"ensemblelab: {error}", file=sys.stderr)
        return 1
    print(f"Tables and figures are in {folder / 'figures'}, and the notebooks in {folder / 'notebooks'}.")
    return 0


def run_reproduce(arguments: Namespace) -> int:
    parameters = {"scores": str(arguments.scores.resolve())} if arguments.scores else {}
    for name, text in arguments.parameter:
        parameters[name] = text
        with suppress(ValueError):
            parameters[name] = json.loads(text)
    return regenerate(arguments.folder, parameters, arguments.only)


def cpu_profile() -> str:
    from ensemblelab.scores.library import DATA, is_complete

    return "short" if is_complete(DATA / "short") else "quick"


def run_train(arguments: Namespace) -> int:
    on_slurm = arguments.cluster == "slurm"
    if absent := [
        name for name in ("torch", "torchvision", "filelock", *["submitit"] * on_slurm) if not find_spec(name)
    ]:
        raise InputError(f"Training needs {', '.join(absent)}. Install the extra, from a clone: pip install '.[train]'")
    from ensemblelab.training.hardware import has_gpu
    from ensemblelab.training.launcher import train
    from ensemblelab.training.slurm import Slurm
    from ensemblelab.training.worker import Settings

    profile = arguments.profile or ("paper" if on_slurm or has_gpu() else cpu_profile())
    out = arguments.out or Path("scores") / profile
    deadline = math.inf if arguments.minutes is None else time.time() + 60 * arguments.minutes
    settings = Settings(arguments.data, deadline=deadline, compile=not arguments.no_compile)
    slurm = Slurm(arguments.partition, arguments.time, arguments.gpus, arguments.cpus) if on_slurm else None
    recipes = PROFILES[profile]()
    print(f"Training the {profile} profile into {out}.", flush=True)
    outcome = train(profile, recipes, out, settings, arguments.only, arguments.at_once, slurm)
    for name, reason in outcome.failures.items():
        print(f"ensemblelab: {name} failed: {reason}", file=sys.stderr)
    remaining = f" Still to train: {', '.join(outcome.unfinished)}." if outcome.unfinished else ""
    print(f"{len(recipes) - len(outcome.unfinished)} of {len(recipes)} runs are finished.{remaining}")
    if arguments.reproduce and not outcome.unfinished and profile != "modern":
        parameter = "studies" if profile == "studies" else "scores"
        return regenerate(arguments.reproduce / profile, {parameter: str(out.resolve())})
    return int(bool(outcome.failures))
