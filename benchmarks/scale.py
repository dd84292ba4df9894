"""`compare` at large sizes, against an earlier commit in the same run; its growth; and its refusals.

    python benchmarks/scale.py [against] [growth] [limits] [--commit 7782281] [--turns N] [--patience SECONDS]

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
from collections.abc import Callable
from functools import partial
from multiprocessing import Process
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from combining import correlated, report

ROOT = Path(__file__).parents[1]
CAP = 2 << 30  # bytes of address space, under which a refusal must still come


class Cost(NamedTuple):
    clock: float
    processor: float
    peak: float  # MB
    status: int


def run(source: Path, folder: Path, arguments: str, patience: int, cap: int = resource.RLIM_INFINITY) -> Cost:
    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (patience, patience))
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    command, start = [sys.executable, "-m", "ensemblelab", *arguments.split()], time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(source / "lib")}
    quiet = subprocess.DEVNULL
    child = subprocess.Popen(command, cwd=folder, env=environment, stdout=quiet, stderr=quiet, preexec_fn=limit)
    _, status, used = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    return Cost(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3, os.waitstatus_to_exitcode(status))


def save(folder: Path, scores: np.ndarray, labels: np.ndarray) -> None:
    np.save(folder / "y.npy", labels)
    for member in range(scores.shape[1]):
        np.save(folder / f"scores/m{member}.npy", scores[:, member])


def binary(folder: Path, rows: int) -> None:
    logits, labels = correlated(10, rows, 2)
    save(folder, softmax(logits / 4, 2)[..., 1], labels)


def many_classes(folder: Path, rows: int) -> None:
    save(folder, *correlated(5, rows, 1000, np.float32))


def many_labels(folder: Path, rows: int, labels: int = 200) -> None:
    logits, truth = correlated(5, rows * labels, 2)
    save(folder, (logits[..., 1] - logits[..., 0]).reshape(rows, labels, 5).swapaxes(1, 2), truth.reshape(rows, labels))


def text(folder: Path, rows: int) -> None:
    logits, labels = correlated(5, rows, 10)
    np.save(folder / "y.npy", labels)
    for member in range(5):
        table = pd.DataFrame(softmax(logits[:, member], 1)).add_prefix("p")
        table.to_csv(folder / f"scores/m{member}.csv", index_label="id")


CASES: dict[str, tuple[Callable[[Path, int], None], int, str]] = {
    "{:,} × 10 binary, AUC": (binary, 200_000, "--metric auc"),
    "{:,} × 5 × 1,000 classes": (many_classes, 10_000, ""),
    "{:,} × 5 × 200 labels": (many_labels, 5_000, ""),
    "{:,} × 5 × 20 labels": (partial(many_labels, labels=20), 5_000, ""),
    "{:,} × 5 × 10 as CSV": (text, 95_000, ""),
}


def measure(case: str, rows: int, sources: list[Path], options: argparse.Namespace) -> tuple[float, list[Cost]]:
    """The input's size in MB, and what each source's `compare` costs at its quickest."""
    write, _, flags = CASES[case]
    with tempfile.TemporaryDirectory() as name:
        (scores := Path(name) / "scores").mkdir()
        writer = Process(target=write, args=(scores.parent, rows))  # a child inherits its parent's peak memory
        writer.start()
        writer.join()
        command = f"compare scores --labels y.npy {flags}"
        turns = [[run(s, scores.parent, command, options.patience) for s in sources] for _ in range(options.turns)]
        costs = [min(each) for each in zip(*turns, strict=True)]
        return sum(file.stat().st_size for file in scores.iterdir()) / 1e6, costs


def against(options: argparse.Namespace) -> None:
    table = []
    with tempfile.TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", options.commit, "lib"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        for case, (_, rows, _) in CASES.items():
            size, (old, new) = measure(case, rows, [Path(earlier), ROOT], options)
            name = case.format(rows) + (" (stopped)" if old.status else "") + (" FAILED" if new.status else "")
            speed_ups = old.clock / new.clock, old.processor / new.processor
            table.append((name, size, old.clock, new.clock, *speed_ups, old.peak / size, new.peak / size))
    report(table, "compare", "input MB", "earlier s", "now s", "speed-up", "processor", "earlier peak, inputs", "now")


def growth(options: argparse.Namespace) -> None:
    table = []
    for case, (_, rows, _) in CASES.items():
        (small,), (large,) = (measure(case, size, [ROOT], options)[1] for size in (rows // 5, rows * 2))
        name = case.format(rows // 5) + (" FAILED" if small.status or large.status else "")
        table.append((name, small.clock, large.clock, large.clock / small.clock, small.peak, large.peak))
    report(table, "compare", "s", "s at ten times the rows", "ratio", "peak MB", "at ten times")


def limits(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "y.npy", np.arange(1000) % 2)
        np.save(folder / "members.npy", np.full((1000, 1001), 0.5))
        np.lib.format.open_memmap(folder / "numbers.npy", "w+", np.float32, (3_000_000, 1000))  # sparse on disk
        with (folder / "text.csv").open("wb") as file:
            file.truncate(8 << 30)
        costs = {
            file: run(ROOT, folder, f"compare {file} --labels y.npy --columns members", options.patience, CAP)
            for file in ("members.npy", "numbers.npy", "text.csv")
        }
    report([(file, c.status, c.clock, c.peak) for file, c in costs.items()], "too large", "status", "s", "peak MB")


def main() -> None:
    parts = {"against": against, "growth": growth, "limits": limits}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--commit", default="7782281")
    parser.add_argument("--patience", type=int, default=300, help="processor seconds, after which a run is stopped")
    parser.add_argument("--turns", type=int, default=1, help="runs of each command, taken in turn")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
