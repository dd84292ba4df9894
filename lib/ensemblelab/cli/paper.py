"""reproduce and train: the commands for the paper."""

import json
import math
import re
import sys
import time
from argparse import ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemblelab.cli.classify import announce_ensemble, answers_so_far, require
from ensemblelab.cli.console import say
from ensemblelab.core.errors import InputError, listed, printable
from ensemblelab.core.profiles import PROFILES

if TYPE_CHECKING:
    from ensemblelab.core.data import Dataset
    from ensemblelab.core.recipes import Recipe
    from ensemblelab.images.datasets import Loader
    from ensemblelab.training.launcher import TrainingResult
    from ensemblelab.training.run_choice import Runs

# The notebook parameter through which each profile's library reaches the notebooks.
LIBRARY_PARAMETERS = dict.fromkeys(("paper", "short", "quick", "smoke"), "scores")
LIBRARY_PARAMETERS |= {"studies": "studies", "pretrained": "pretrained"}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def sbatch_option(text: str) -> tuple[str, str | bool]:
    """An empty value, as in "exclusive=", is an option that takes none."""
    if not (option := re.fullmatch(r"([A-Za-z][\w-]*)=(.*)", text)):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return option[1], option[2] or True


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("reproduce", help="regenerate every table and figure of the study")
    parser.add_argument("folder", type=Path, metavar="DIR", help="gets figures/ and notebooks/")
    scores = "a score library's folder, or a shipped one's name (default: paper)"
    parser.add_argument("--scores", type=Path, metavar="DIR", help=scores)
    parser.add_argument("--only", nargs="+", default=(), metavar="NN", help="the notebooks that start with these")
    parser.add_argument("-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"))
    parser.set_defaults(run=run_reproduce)

    parser = commands.add_parser("train", help="train the networks that a score library lacks")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--profile", choices=PROFILES, help="default: that of --out, else paper with a GPU, else short")
    what.add_argument("--recipes", type=Path, metavar="FILE.toml", help="your own runs")
    forms = "cifar10 (the default), cifar100, fashion-mnist, a folder of class folders, a .csv table or an .npz file"
    parser.add_argument("--dataset", default="cifar10", metavar="NAME|PATH", help=forms)
    parser.add_argument("--label-column", metavar="NAME", help="of a table with more than file names and labels")
    parser.add_argument("--image-size", type=positive, metavar="N", help="resize the images to N × N")
    flips = parser.add_mutually_exclusive_group()
    flips.add_argument("--flip", action="store_true", default=None, help="mirror your own images at random, too")
    flips.add_argument("--no-flip", action="store_false", default=None, dest="flip", help="never mirror an image")
    parser.add_argument("--data", type=Path, default="data", metavar="ROOT", help="for downloads (%(default)s)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: scores/PROFILE, or scores/DATASET-PROFILE")
    parser.add_argument("--only", nargs="+", default=(), metavar="RUN", help="names or patterns, such as 'resnet8-*'")
    parser.add_argument("--minutes", type=float, help="train the runs that finish in this time, then checkpoint")
    parser.add_argument("--replace", action="store_true", help="renew finished runs whose recipe or data changed")
    parser.add_argument("--at-once", type=positive, metavar="N", help="networks on each GPU, or CPU processes")
    parser.add_argument("--device", default="", help="cpu, cuda, cuda:N or mps (default: every CUDA GPU, or the CPU)")
    parser.add_argument("--no-graph", action="store_true", help="do not capture CUDA graphs")
    parser.add_argument("--no-compile", action="store_true", help="do not use torch.compile")
    parser.add_argument("--reproduce", type=Path, metavar="DIR", help="then regenerate the results into DIR/PROFILE")
    parser.add_argument("--cluster", choices=("local", "slurm"), default="local")
    slurm = parser.add_argument_group("with --cluster slurm")
    slurm.add_argument("--partition")
    slurm.add_argument("--time", type=positive, default=120, metavar="MINUTES", help="of each job (%(default)s)")
    slurm.add_argument("--gpus", type=int, choices=(0, 1), default=1, help="of each job (%(default)s)")
    slurm.add_argument("--cpus", type=positive, default=4, help="of each job (%(default)s)")
    more = "any sbatch option, such as mem=32G, account=lab or qos=long; may be repeated"
    slurm.add_argument(
        "--slurm", type=sbatch_option, nargs="+", action="extend", default=[], metavar="KEY=VALUE", help=more
    )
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
    parameters = {"scores": str(arguments.scores)} if arguments.scores else {}
    for name, text in arguments.parameter:
        parameters[name] = text
        with suppress(ValueError):
            parameters[name] = json.loads(text)
    return regenerate(arguments.folder, parameters, arguments.only)


def summary(data: "Dataset") -> str:
    """Describe the images as they were read, so that a stray folder which became a class is seen at once."""
    sizes = ", ".join(f"{len(data.labels_of(split)):,} {split}" for split in ("train", "validation", "test"))
    if data.splits["validation"] == data.splits["train"]:  # pretrained heads are validated out of fold
        sizes = f"{len(data.labels_of('train')):,} to train and cross-validate, {len(data.labels_of('test')):,} test"
    shape = " × ".join(map(str, data.images.shape[1:]))
    return f"Data: {data.name}, {len(data.classes)} classes, {shape}; {sizes}.\nClasses: {listed(data.classes, 30)}."


def title_of(profile: str, load: "Loader") -> str:
    is_plain_cifar10 = load.dataset == "cifar10" and not load.side
    return profile if is_plain_cifar10 else f"{load.title}-{profile}"


def out_folder(arguments: Namespace, profile: str, load: "Loader") -> Path:
    return arguments.out or Path("scores") / title_of(profile, load)


def runs_asked_for(arguments: Namespace, load: "Loader") -> "Runs":
    """Find the runs of the profile or the recipe file, and refuse a mistake in them before any download."""
    from ensemblelab.training.devices import find_devices
    from ensemblelab.training.planning import choose
    from ensemblelab.training.run_choice import default_profile, profile_runs, runs_from_file

    on_gpu = arguments.cluster == "slurm" or find_devices(arguments.device)[0].startswith("cuda")
    if arguments.recipes:
        runs = runs_from_file(arguments.recipes, arguments.out)
    else:
        profile = arguments.profile or default_profile(arguments.out, on_gpu)
        runs = profile_runs(profile, load, out_folder(arguments, profile, load))
    if any(recipe.architecture.is_pretrained for recipe in choose(runs.recipes, arguments.only)):
        require("train", "timm")
    return runs


def launch(
    arguments: Namespace, profile: str, recipes: list["Recipe"], load: "Loader", data: "Dataset", out: Path
) -> "TrainingResult":
    """Train the runs that the folder lacks, here or on Slurm, as the flags say."""
    from ensemblelab.training.launcher import train
    from ensemblelab.training.worker import Settings

    deadline = math.inf if arguments.minutes is None else time.time() + 60 * arguments.minutes
    speed_ups = {"compile": not arguments.no_compile, "graph": not arguments.no_graph}
    settings = Settings(arguments.data, load, deadline=deadline, device=arguments.device, **speed_ups)
    slurm = None
    if arguments.cluster == "slurm":
        from ensemblelab.training.slurm import Slurm

        slurm = Slurm(arguments.partition, arguments.time, arguments.gpus, arguments.cpus, dict(arguments.slurm))
    try:
        return train(profile, recipes, out, settings, arguments.only, arguments.at_once, slurm, data, arguments.replace)
    except KeyboardInterrupt:
        say("The checkpoints are kept: the same command resumes.")
        raise


def run_train(arguments: Namespace) -> int:
    on_slurm = arguments.cluster == "slurm"
    require("train", "torch", "torchvision", "filelock")
    if on_slurm:
        require("train", "submitit")
    if (arguments.slurm and not on_slurm) or (arguments.device and on_slurm):
        raise InputError("--slurm needs --cluster slurm, where --gpus takes the place of --device.")
    from ensemblelab.core.store import member_names
    from ensemblelab.images.datasets import Loader
    from ensemblelab.images.ledger import Ledger
    from ensemblelab.training.run_choice import loaded, loader_for, runs_for

    load = Loader.of(arguments.dataset, arguments.image_size, arguments.label_column)
    if not load.is_named and not load.dataset.endswith(".npz"):
        require("train", "imagehash")
    runs = runs_asked_for(arguments, load)
    profile = runs.profile
    out = out_folder(arguments, profile, load)
    load, data = loaded(loader_for(load, runs, out), arguments.data, out)
    recipes = runs_for(runs, data, out, arguments.flip, usually_flips=load.is_named)
    say(printable(f"Training the {profile} profile into {out}.\n{summary(data)}"), aside=False)
    if data.places is not None and (changes := Ledger.read(out).changes(data)):
        say(f"Changed since the last training: {changes}.", aside=False)
    learns_from_mirrors = not all(recipe.architecture.is_pretrained for recipe in recipes)
    is_unmirrored = all(recipe.flip == "never" for recipe in recipes)
    if arguments.flip is None and not load.is_named and learns_from_mirrors and is_unmirrored:
        say("The images are not mirrored; --flip would do that.", aside=False)

    old = answers_so_far(out) if arguments.replace else []
    outcome = launch(arguments, profile, recipes, load, data, out)
    for name, reason in outcome.failures.items():
        print(f"ensemblelab: {name} failed: {reason}", file=sys.stderr)
    status, unfinished = int(bool(outcome.failures)), ", ".join(outcome.unfinished)
    if outcome.is_old:
        print(f"{out} keeps its old model until the same command has finished {unfinished}.")
        return status
    remaining = f" Still to train: {unfinished}." if unfinished else ""
    print(f"{len(recipes) - len(outcome.unfinished)} of {len(recipes)} runs are finished.{remaining}")
    if not member_names(out):
        return status
    if profile != "studies":  # it has no validation split
        announce_ensemble(out, old)
    if arguments.reproduce and profile in LIBRARY_PARAMETERS:
        only = ["17"] if profile == "pretrained" else []
        results = arguments.reproduce / title_of(profile, load)
        status |= regenerate(results, {LIBRARY_PARAMETERS[profile]: str(out.resolve())}, only)
    return status
