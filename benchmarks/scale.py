"""`compare` and `fit` at large sizes, beside SciPy's softmax of the same scores; its growth; and its refusals.

    python benchmarks/scale.py [sizes] [calls] [imagenet] [growth] [limits] [--turns N] [--patience SECONDS]

"calls" times the Python call on arrays, and then `.table`, which fits every method. With `--against LIB`, the copy of
ensemblelab in that folder, such as an earlier release's lib, takes turns with this one.
"imagenet" is 50,000 × 10 × 1,000 in float32, which needs 2 GB of disk and 4 GB of memory.

Each command runs in a process of its own, on synthetic files. Time is the clock's and the processors', with any worker
processes. Memory is the peak resident size, the interpreter and its libraries included. Linux only.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing import Process
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from combining import correlated, report

PEER = """
import pathlib, numpy, pandas, scipy.special, sklearn.base
for file in pathlib.Path("scores").iterdir():
    scores = numpy.load(file) if file.suffix == ".npy" else pandas.read_csv(file).to_numpy()
    scipy.special.softmax(scores.astype(float), -1)
"""
CALL = """
import pathlib, resource, sys, time, numpy
from ensemblelab import compare
scores = {file.stem: numpy.load(file) for file in sorted(pathlib.Path("scores").iterdir())}
start = time.process_time()
result = compare(scores, numpy.load("y.npy"), metric="auc" if "auc" in sys.argv else None)
str(result)
print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
result.table
print(time.process_time() - start)
"""
CAP = 2 << 30  # bytes of address space, under which a refusal must still come


class Cost(NamedTuple):
    clock: float
    processor: float
    peak: float  # MB
    status: int


def ensemblelab(command: str) -> list[str]:
    return ["-m", "ensemblelab", *command.split(), "--labels", "y.npy"]


def run(folder: Path, arguments: list[str], patience: int, cap: int = resource.RLIM_INFINITY) -> Cost:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (patience, patience))
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    command, start = [sys.executable, *arguments], time.perf_counter()
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet, preexec_fn=limit)
    _, status, used = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    return Cost(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3, os.waitstatus_to_exitcode(status))


def save(folder: Path, scores: np.ndarray, labels: np.ndarray) -> None:
    np.save(folder / "y.npy", labels)
    for member in range(scores.shape[1]):
        np.save(folder / f"scores/m{member}.npy", scores[:, member])


def binary(folder: Path, rows: int, members: int = 10) -> None:
    logits, labels = correlated(members, rows, 2)
    save(folder, softmax(logits / 4, 2)[..., 1], labels)


def many_classes(folder: Path, rows: int, members: int = 5) -> None:
    save(folder, *correlated(members, rows, 1000, np.float32))


def many_labels(folder: Path, rows: int, labels: int = 100) -> None:
    logits, truth = correlated(5, rows * labels, 2)
    save(folder, (logits[..., 1] - logits[..., 0]).reshape(rows, labels, 5).swapaxes(1, 2), truth.reshape(rows, labels))


def text(folder: Path, rows: int) -> None:
    logits, labels = correlated(5, rows, 10)
    np.save(folder / "y.npy", labels)
    for member in range(5):
        table = pd.DataFrame(softmax(logits[:, member], 1)).add_prefix("p")
        table.to_csv(folder / f"scores/m{member}.csv", index_label="id")


Case = tuple[Callable[[Path, int], None], int, str]  # what writes the files, their rows, and the command
IMAGENET: dict[str, Case] = {"{:,} × 10 × 1,000 classes": (partial(many_classes, members=10), 50_000, "compare")}
CASES: dict[str, Case] = {
    "{:,} × 10 binary, AUC": (binary, 200_000, "compare --metric auc"),
    "{:,} × 5 × 1,000 classes": (many_classes, 10_000, "compare"),
    "{:,} × 5 × 100 labels": (many_labels, 5_000, "compare"),
    "{:,} × 600 binary, fit": (partial(binary, members=600), 5_000, "fit --method recommended --out ensemble.json"),
    "{:,} × 5 × 10 as CSV": (text, 95_000, "compare"),
}


@contextmanager
def written(case: Case) -> Iterator[Path]:
    """Write a case's files, and yield the folder of its scores."""
    write, rows, _ = case
    with tempfile.TemporaryDirectory() as name:
        (scores := Path(name) / "scores").mkdir()
        writer = Process(target=write, args=(scores.parent, rows))  # a child inherits its parent's peak memory
        writer.start()
        writer.join()
        yield scores


def measure(case: Case, options: argparse.Namespace) -> tuple[float, Cost, Cost]:
    """The input's size in MB, and what `compare` and the peer cost at their quickest."""
    _, rows, command = case
    with written(case) as scores:
        commands = ensemblelab(f"{command} scores"), ["-c", PEER]
        turns = [[run(scores.parent, c, options.patience) for c in commands] for _ in range(options.turns)]
        ours, peer = (min(each) for each in zip(*turns, strict=True))
        if ours.status or peer.status:
            sys.exit(f"{rows:,} rows ended with the statuses {ours.status} and {peer.status}.")
        return sum(file.stat().st_size for file in scores.iterdir()) / 1e6, ours, peer


def sizes(options: argparse.Namespace, cases: dict[str, Case] = CASES) -> None:
    table = []
    for name, case in cases.items():
        size, ours, peer = measure(case, options)
        times = ours.clock, ours.processor, ours.processor / peer.processor
        table.append((name.format(case[1]), size, *times, ours.peak / size))
    report(table, "compare", "input MB", "s", "processor s", "× reading and one softmax", "peak, in inputs")


def calls(options: argparse.Namespace) -> None:
    def call(folder: Path, command: str, lib: Path) -> list[float]:
        one_core = {"PYTHONPATH": str(lib.resolve()), "LOKY_MAX_CPU_COUNT": "1", "OMP_NUM_THREADS": "1"}
        arguments = [sys.executable, "-c", CALL, *command.split()]
        return list(map(float, subprocess.check_output(arguments, cwd=folder, env=os.environ | one_core).split()))

    table, libs = [], [Path(__file__).parents[1] / "lib", *filter(None, [options.against])]
    for name, case in list(CASES.items())[:3]:
        with written(case) as scores:
            turns = [[call(scores.parent, case[2], lib) for lib in libs] for _ in range(options.turns)]
        best = np.min(turns, axis=0)
        for lib, (seconds, peak, everything) in zip(libs, best, strict=True):
            table.append((name.format(case[1]), lib, seconds, best[-1, 0] / seconds, everything, peak))
    report(table, "compare", "of", "processor s", "speed-up", "s with .table", "peak MB")


def imagenet(options: argparse.Namespace) -> None:
    sizes(options, IMAGENET)


def growth(options: argparse.Namespace) -> None:
    table = []
    for name, (write, rows, command) in CASES.items():
        small, large = (measure((write, size, command), options)[1] for size in (rows // 5, rows * 2))
        times = small.processor, large.processor, large.processor / small.processor
        table.append((name.format(rows // 5), *times, small.peak, large.peak))
    report(table, "compare", "processor s", "at ten times the rows", "ratio", "peak MB", "at ten times")


def limits(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "y.npy", np.arange(1000) % 2)
        np.save(folder / "members.npy", np.full((1000, 1001), 0.5))
        np.lib.format.open_memmap(folder / "numbers.npy", "w+", np.float32, (3_000_000, 1000))  # sparse on disk
        with (folder / "text.csv").open("wb") as file:
            file.truncate(8 << 30)
        costs = {
            file: run(folder, ensemblelab(f"compare {file} --columns members"), options.patience, CAP)
            for file in ("members.npy", "numbers.npy", "text.csv")
        }
    report([(file, c.status, c.clock, c.peak) for file, c in costs.items()], "too large", "status", "s", "peak MB")


def main() -> None:
    parts = {"sizes": sizes, "calls": calls, "imagenet": imagenet, "growth": growth, "limits": limits}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--patience", type=int, default=1800, help="processor seconds, after which a run is stopped")
    parser.add_argument("--turns", type=int, default=1, help="runs of each command, taken in turn")
    parser.add_argument("--against", type=Path, metavar="LIB")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
