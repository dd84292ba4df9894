"""The error and the processor time of `train` and `predict` on real photos, beside a script that a user would write.

    python benchmarks/photos.py FOLDER [--photos 300] [--new 300] [--other OTHER_CHECKOUT/lib] [--peers NAME...]

FOLDER has a subfolder for each class. Some of its photos are drawn to train on, and others to be classified. After
that, one photo is moved to another class, and `train --replace` is timed. Every command has one core.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

import ensemblelab
from ensemblelab.images.finding import images_under

PEERS = "convnext_tiny.fb_in22k_ft_in1k", "vit_base_patch14_dinov2.lvd142m"


def seconds_of(*arguments: object, source: Path | None = None) -> float:
    """Run Python, and return the processor time of it and of all its workers."""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(source or "")}
    # Workers that a fork server starts are nobody's children, so the fork server is turned off.
    start = "import multiprocessing as m, runpy; c = m.get_context; m.get_context = lambda _=None: c('spawn'); "
    program = ["-c", start + "runpy.run_module('ensemblelab', run_name='__main__')"] if source else []
    before = os.times()
    subprocess.run([sys.executable, *program, *map(str, arguments)], env=environment, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def error_in(predictions: Path) -> float:
    table = pd.read_csv(predictions, dtype=str)
    return 100 * float(np.mean([Path(name).parent.name for name in table["id"]] != table["prediction"]))


def ours(source: Path, photos: Path, new: Path, scratch: Path) -> list[float]:
    """Return the error, and the seconds to train, to predict, and to train again after one relabelling."""
    library, out = scratch / "library", scratch / "predictions.csv"
    train = "train", "--profile", "pretrained", "--dataset", photos, "--out", library, "--device", "cpu"
    times = [seconds_of(*train, source=source), seconds_of("predict", library, new, "--out", out, source=source)]
    first, *_, last = images_under(photos)
    moved = first.rename(last.with_name(f"moved-{first.name}"))
    times.append(seconds_of(*train, "--replace", source=source))
    moved.rename(first)
    return [error_in(out), *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=300)
    parser.add_argument("--new", type=int, default=300)
    parser.add_argument("--other", type=Path, nargs="*", default=[], help="the lib folder of another version")
    parser.add_argument("--peers", nargs="*", default=PEERS, help="timm's backbones, for photos_by_hand.py")
    arguments = parser.parse_args()

    if hasattr(os, "sched_setaffinity"):  # another version may ignore OMP_NUM_THREADS, and idle threads spin
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    files = list(images_under(arguments.folder))
    order = np.random.default_rng(1).permutation(len(files))[: arguments.photos + arguments.new]
    rows: list[list[object]] = []
    with tempfile.TemporaryDirectory() as folder:
        photos, new = Path(folder, "photos"), Path(folder, "new")
        for position, row in enumerate(order):
            place = (photos if position < arguments.photos else new) / files[row].parent.name
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(files[row], place)
        for number, source in enumerate([Path(ensemblelab.__file__).parents[1], *arguments.other]):
            error, train, predict, again = ours(source.resolve(), photos, new, Path(folder, str(number)))
            rows.append([source, error, train, predict, train + predict, again])
        for backbone in arguments.peers:
            out = Path(folder, "by_hand.csv")
            both = seconds_of(Path(__file__).with_name("photos_by_hand.py"), backbone, photos, new, out)
            rows.append([backbone, error_in(out), None, None, both, None])
    titles = "", "Error, %", "train, s", "predict, s", "Both, s", "After a relabelling, s"
    print(tabulate(rows, titles, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
