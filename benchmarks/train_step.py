"""Milliseconds a step for a plain loop and for ours, side by side, and the whole library's projected time.

    python benchmarks/train_step.py [--profile paper] [--steps N] [--no-compile] [--waves]

The images are random, which does not change the time. The projection is for one network at a time. On a GPU the
launcher trains many at once, which is faster still: --waves times three epochs of that, with compiling from scratch.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

from ensemblelab import load_library
from ensemblelab.core.data import Dataset, DeviceData, epoch_plan, sample_weights, steps_per_epoch
from ensemblelab.core.profiles import PROFILES
from ensemblelab.core.recipes import Recipe, Sample
from ensemblelab.core.step import Stepper, best_speed
from ensemblelab.training.devices import describe
from ensemblelab.training.planning import plan_for_devices
from ensemblelab.training.worker import Settings, train_task
from ensemblelab.training.workspace import Workspace
from plain import PlainStepper

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
GPU = DEVICE.type == "cuda"
IMAGES = 45_000 if GPU else 2_560
VALIDATION = 5_000 if GPU else 250  # a CPU scores fewer, and scales the time up
WAVE_EPOCHS = 3


@cache
def random_data(_root: Path | None = None) -> Dataset:
    random, size = np.random.default_rng(0), IMAGES + VALIDATION
    splits = {"train": slice(0, IMAGES), "validation": slice(IMAGES, size), "test": slice(IMAGES, size)}
    return Dataset(
        "random",
        list("0123456789"),
        random.integers(256, size=(size, 32, 32, 3), dtype=np.uint8),
        random.integers(10, size=size),
        splits,
    )


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if GPU:
        torch.cuda.synchronize()
    return time.perf_counter() - start


def first_steps(recipe: Recipe, data: Dataset, steps: int) -> np.ndarray:
    recipe = replace(recipe, sample=Sample(IMAGES))
    return np.resize(epoch_plan(recipe, sample_weights(recipe, data), 0), (steps, 6, recipe.batch))


def time_plain(recipe: Recipe, steps: int) -> float:
    data = random_data()
    stepper, batches = PlainStepper(recipe, data, DEVICE), torch.from_numpy(first_steps(recipe, data, steps)).to(DEVICE)

    def run(count: int) -> None:
        for batch in batches[:count]:
            stepper.step(batch, 1e-4)

    seconds(lambda: run(20 if GPU else 1))
    return seconds(lambda: run(steps)) / steps


def time_ours(recipe: Recipe, steps: int, allow_compile: bool) -> float:
    data = DeviceData(random_data(), DEVICE)
    batches = first_steps(recipe, data.source, steps)
    stepper = Stepper(recipe, data, steps, best_speed(DEVICE, allow_compile))

    def train() -> None:
        stepper.begin_epoch(batches, np.full(steps, 1e-4))
        for _ in range(steps):
            stepper.step()

    return seconds(train) / steps


def time_wave(wave: Sequence[Recipe], allow_compile: bool) -> tuple[float, float, float]:
    """A wave as a worker trains it: the seconds that do not grow with the epochs, those of an epoch, and the peak."""
    wave = [replace(recipe, epochs=WAVE_EPOCHS, checkpoints=(), splits=("validation", "test")) for recipe in wave]
    with tempfile.TemporaryDirectory() as folder:
        workspace, start = Workspace.create(Path(folder), "benchmark", wave, random_data()), time.perf_counter()
        settings = Settings(Path(), random_data, compile=allow_compile)
        if failures := train_task([wave], workspace, settings, str(DEVICE)):
            raise SystemExit(str(failures))
        in_all, library = time.perf_counter() - start, load_library(folder)
    epoch = max(library.record(name)["seconds"] for name in library.names) / WAVE_EPOCHS
    return in_all - WAVE_EPOCHS * epoch, epoch, torch.cuda.max_memory_reserved() / 2**30


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn"), tune) as pool:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder  # so that compiling is always counted
        return pool.submit(function, *arguments).result()


def tune() -> None:
    """Both loops get the same settings as a training worker."""
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--profile", choices=("paper", "quick", "smoke", "modern"), default="paper")
    parser.add_argument("--steps", type=int, default=351 if GPU else 3)
    parser.add_argument("--no-compile", action="store_true")
    parser.add_argument("--waves", action="store_true", help="on a GPU, also time the launcher's waves")
    options = parser.parse_args()
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    recipes, steps = PROFILES[options.profile](), options.steps
    epochs, epoch = recipes[0].epochs, steps_per_epoch(recipes[0], np.ones(recipes[0].sample.images, np.float32))
    print(f"{describe(DEVICE)}; torch {torch.__version__}; {best_speed(DEVICE, not options.no_compile)}\n", flush=True)

    tune()
    if GPU:
        torch.cuda.set_stream(torch.cuda.Stream())  # a graph cannot be captured on the default one
    rows, plain_total, our_total = [], 0.0, 0.0
    for architecture, runs in Counter(recipe.architecture for recipe in recipes).items():
        recipe = next(recipe for recipe in recipes if recipe.architecture == architecture)
        plain, ours = time_plain(recipe, steps), time_ours(recipe, steps, not options.no_compile)
        plain_total += runs * epochs * epoch * plain
        our_total += runs * epochs * epoch * ours
        rows.append((recipe.name.partition("-")[0], runs, 1e3 * plain, 1e3 * ours, plain / ours))
    print(tabulate(rows, ("network", "runs", "plain ms", "our ms", "speed-up"), "github", floatfmt=".2f"))
    print(f"\nThe steps of the {options.profile} library, one network at a time: plain {plain_total / 60:,.1f} min,")
    print(f"ours {our_total / 60:,.1f} min ({plain_total / our_total:.2f}×).", flush=True)

    if GPU and options.waves:
        tasks = plan_for_devices(recipes, [str(DEVICE)], None, random_data())
        waves = [in_new_process(time_wave, wave, not options.no_compile) for (wave,) in tasks]
        fixed, each_epoch, peaks = zip(*waves, strict=True)
        in_waves = sum(fixed) + epochs * sum(each_epoch)
        print(f"In {len(waves)} waves, with validation: {in_waves / 60:,.1f} min ({plain_total / in_waves:.2f}×).")
        print(f"Of that, set-up and compiling take {sum(fixed):.0f} s. The peak memory is {max(peaks):.1f} GiB.")


if __name__ == "__main__":
    main()
