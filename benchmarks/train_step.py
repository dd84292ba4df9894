"""Milliseconds a step for a plain loop and for ours, side by side, and the whole library's projected time.

    python benchmarks/train_step.py [--profile paper] [--steps N] [--no-compile]

The images are random, which does not change the time. Each measurement has a fresh process, so that its peak memory
is its own; on a GPU, the last one runs the launcher's real waves, one epoch each.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from typing import Any

import numpy as np
import torch
from tabulate import tabulate

from ensemblelab.training.batches import DeviceData
from ensemblelab.training.datasets import Dataset, epoch_plan, sample_weights, steps_per_epoch
from ensemblelab.training.hardware import best_speed, describe, runs_at_once
from ensemblelab.training.launcher import plan
from ensemblelab.training.plain import PlainStepper
from ensemblelab.training.profiles import PROFILES
from ensemblelab.training.recipes import Recipe, Sample
from ensemblelab.training.step import Stepper

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
GPU = DEVICE.type == "cuda"
IMAGES = 45_000 if GPU else 2_560
VALIDATION = 5_000 if GPU else 250  # a CPU scores fewer, and scales the time up


def random_data() -> Dataset:
    random, size = np.random.default_rng(0), IMAGES + VALIDATION
    splits = {"train": slice(0, IMAGES), "validation": slice(IMAGES, size)}
    return Dataset(
        "random",
        [],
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


def peak_gib() -> float:
    if GPU:
        return torch.cuda.max_memory_reserved() / 2**30
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def first_steps(recipe: Recipe, data: Dataset, steps: int) -> np.ndarray:
    recipe = replace(recipe, sample=Sample(IMAGES))
    return np.resize(epoch_plan(recipe, sample_weights(recipe, data), 0), (steps, 6, recipe.batch))


def time_plain(recipe: Recipe, steps: int) -> tuple[float, float]:
    data = random_data()
    stepper, batches = PlainStepper(recipe, data, DEVICE), torch.from_numpy(first_steps(recipe, data, steps)).to(DEVICE)

    def run(count: int) -> None:
        for batch in batches[:count]:
            stepper.step(batch, 1e-4)

    seconds(lambda: run(20 if GPU else 1))
    return seconds(lambda: run(steps)) / steps, peak_gib()


def time_ours(wave: list[Recipe], steps: int, allow_compile: bool) -> tuple[float, float, float, float]:
    """Seconds to set the wave up, for one step of all its runs, and for their validation; and the peak memory."""
    data = DeviceData(random_data(), DEVICE)
    streams, steppers = [torch.cuda.Stream() if GPU else None for _ in wave], []
    batches = first_steps(wave[0], data.source, steps)
    if GPU:
        torch.cuda.synchronize()  # the streams are about to read the data

    def set_up() -> None:
        speed = best_speed(DEVICE, allow_compile)
        for recipe, stream in zip(wave, streams, strict=True):
            with torch.cuda.stream(stream):
                steppers.append(Stepper(recipe, data, steps, speed))

    def train(stepper: Stepper) -> None:
        stepper.begin_epoch(batches, np.full(steps, 1e-4))
        for _ in range(steps):
            stepper.step()

    def together(work: Callable[[Stepper], object]) -> float:
        def on_stream(stepper: Stepper, stream: Any) -> None:
            with torch.cuda.stream(stream):
                work(stepper)

        with ThreadPoolExecutor(len(wave)) as pool:
            each = pool.map if GPU else map
            return min(seconds(lambda: list(each(on_stream, steppers, streams))) for _ in range(1 + GPU))

    setting_up, step = seconds(set_up), together(train) / steps
    return setting_up, step, together(lambda stepper: stepper.logits("validation")) * 5000 / VALIDATION, peak_gib()


def afresh(function: Callable[..., Any], *arguments: Any) -> Any:
    with tempfile.TemporaryDirectory() as cache, ProcessPoolExecutor(1, get_context("spawn"), tune) as pool:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache  # so that compiling is always counted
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
    options = parser.parse_args()
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")
    recipes, steps = PROFILES[options.profile](), options.steps
    epochs, epoch = recipes[0].epochs, steps_per_epoch(recipes[0], np.ones(recipes[0].sample.images, np.float32))
    print(f"{describe(DEVICE)}; torch {torch.__version__}; {best_speed(DEVICE, not options.no_compile)}\n", flush=True)

    rows, plain_total, our_total = [], 0.0, 0.0
    for architecture, runs in Counter(recipe.architecture for recipe in recipes).items():
        recipe = next(recipe for recipe in recipes if recipe.architecture == architecture)
        plain, plain_peak = afresh(time_plain, recipe, steps)
        setting_up, ours, validation, peak = afresh(time_ours, [recipe], steps, not options.no_compile)
        plain_total += runs * epochs * epoch * plain
        our_total += runs * (setting_up + epochs * (epoch * ours + validation))
        rows.append((recipe.name.partition("-")[0], runs, 1e3 * plain, 1e3 * ours, plain / ours, plain_peak, peak))
    header = "network", "runs", "plain ms", "our ms", "speed-up", "plain peak GiB", "our peak GiB"
    print(tabulate(rows, header, "github", floatfmt=".2f"))

    if GPU:
        waves = [
            afresh(time_ours, wave, steps, not options.no_compile) for (wave,) in plan(recipes, runs_at_once(DEVICE))
        ]
        our_total = sum(setting_up + epochs * (epoch * step + validation) for setting_up, step, validation, _ in waves)
        print(
            f"\n{len(waves)} waves; set-up and compiling {sum(wave[0] for wave in waves):.0f} s; "
            f"peak {max(wave[3] for wave in waves):.1f} GiB"
        )
    print(
        f"\nProjected for the {options.profile} library: plain {plain_total / 60:,.1f} min (steps alone), ours "
        f"{our_total / 60:,.1f} min (with compiling and validation): {plain_total / our_total:.2f}×"
    )


if __name__ == "__main__":
    main()
