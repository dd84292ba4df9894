"""Worker processes on this machine, which end with their launcher."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from multiprocessing.context import BaseContext

import torch

from ensemblelab.display.progress import tell
from ensemblelab.training.worker import Assignment, Failures, Settings, train_task
from ensemblelab.training.workspace import Workspace


def exit_with_parent(lifeline: Connection | None = None) -> None:
    """End this worker as soon as its launcher dies, or closes the lifeline. Else it would keep its runs locked."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher answers Ctrl-C, once for all
    warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            wait([lifeline or parent.sentinel])
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def process_context(device: str) -> BaseContext:
    """Choose how workers start. On Linux they are forked, to import torch once, but a GPU's driver forbids that."""
    if device != "cpu" or sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    multiprocessing.set_forkserver_preload(["torch", "torch._dynamo"])  # optimisers import the second
    return multiprocessing.get_context("forkserver")


def run_processes(
    tasks: list[Assignment], devices: Sequence[str], workspace: Workspace, settings: Settings
) -> Failures:
    """Train the tasks in one process for each entry of `devices`. One that dies is replaced, and costs one task."""
    if settings.in_this_process:
        failures = {name: why for task in tasks for name, why in train_task(task, workspace, settings).items()}
        torch.set_flush_denormal(False)  # NumPy computes in this thread next
        return failures
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")  # the default of 8 would serialise some streams
    context = process_context(devices[0])
    lifeline, our_end = context.Pipe(duplex=False)
    queue, failures = iter(tasks), Failures()

    def serve(slot: int) -> None:
        with ProcessPoolExecutor(1, context, exit_with_parent, (lifeline,)) as process:
            while not our_end.closed and (task := next(queue, None)):
                own = settings if task is tasks[0] else replace(settings, work_ahead=0)  # one forecast for all
                try:
                    failures.update(process.submit(train_task, task, workspace, own, devices[slot], slot).result())
                except BrokenProcessPool:
                    names = (recipe.name for wave in task for recipe in wave)
                    failures.update(dict.fromkeys(names, "its process was killed, perhaps for lack of memory"))
                    return serve(slot)

    with lifeline, ThreadPoolExecutor(len(devices)) as pool, our_end:
        list(pool.map(serve, range(min(len(devices), len(tasks)))))
    return failures
