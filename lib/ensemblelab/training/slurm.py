"""Runs as a Slurm job array, through submitit."""

import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import submitit

from ensemblelab.core.errors import InputError
from ensemblelab.training.devices import find_devices
from ensemblelab.training.worker import Assignment, Failures, Settings, train_task
from ensemblelab.training.workspace import Workspace

QUEUE_SECONDS = 10  # between two looks at the queue


class Resumable(submitit.helpers.Checkpointable):
    """A job that is requeued on pre-emption or at its time limit, and then resumes from the run's own checkpoint."""

    def __call__(self, task: Assignment, workspace: Workspace, settings: Settings) -> Failures:
        find_devices(settings.device)  # a job that was promised a GPU and has none must fail, for Slurm too
        return train_task(task, workspace, settings) if time.time() < settings.deadline else {}


@dataclass(frozen=True)
class Slurm:
    """What each job asks of the cluster."""

    partition: str | None = None
    minutes: int = 120
    gpus: int = 1
    cpus: int = 4
    options: Mapping[str, str | bool] = field(default_factory=dict)  # further sbatch options, which win over ours

    def parameters(self, profile: str) -> dict[str, Any]:
        """Return the settings for submitit's executor."""
        options = {key.lstrip("-").replace("-", "_"): value for key, value in self.options.items()}
        asks_for_gpus = any(key == "gres" or key.startswith("gpus") for key in options)
        return {
            "job_name": f"ensemblelab-{profile}",
            "partition": self.partition,
            "time": self.minutes,
            "gpus_per_node": None if asks_for_gpus else self.gpus or None,
            "cpus_per_task": self.cpus,
            "wckey": None,  # some clusters reject submitit's own
            "signal_delay_s": min(90, 15 * self.minutes),  # the warning before the time limit; at most a quarter of it
            "setup": ["export CUDA_DEVICE_MAX_CONNECTIONS=32"],
            "additional_parameters": options,
        }

    def run(self, tasks: Sequence[Assignment], workspace: Workspace, settings: Settings) -> Failures:
        """Submit one job for each task, and wait for them all."""
        workspace = replace(workspace, folder=workspace.folder.resolve())
        settings = replace(
            settings, data=settings.data.resolve(), threads=self.cpus, device="cuda" if self.gpus else "cpu"
        )
        try:
            executor = submitit.SlurmExecutor(workspace.folder / "work" / "slurm", max_num_timeout=50)
            executor.update_parameters(**self.parameters(workspace.index.profile))
            jobs = executor.map_array(Resumable(), tasks, [workspace] * len(tasks), [settings] * len(tasks))
        except RuntimeError as error:
            raise InputError(f"Slurm did not take the jobs: {str(error).strip()}") from None
        array = jobs[0].job_id.partition("_")[0]
        try:
            print(f"Submitted Slurm job {array}, of {len(jobs)} tasks.", flush=True)
            wait_for(array, jobs)
            failures: Failures = {}
            for task, job in zip(tasks, jobs, strict=True):
                failures |= outcome(task, job)
            return failures
        except KeyboardInterrupt:
            cancelled = subprocess.run(["scancel", array], check=False).returncode == 0
            print(f"Cancelled Slurm job {array}." if cancelled else f"To cancel the jobs: scancel {array}", flush=True)
            raise


def is_queued(array: str) -> bool:
    """Tell whether any job of the array still waits or runs. A controller that does not answer is asked again."""
    try:
        queue = subprocess.run(["squeue", "--noheader", f"--jobs={array}"], capture_output=True, text=True, check=False)
    except FileNotFoundError:
        return True
    if queue.returncode:
        return "Invalid job id" not in queue.stderr
    return bool(queue.stdout.strip())


def has_result(job: Any) -> bool:
    """Tell whether a job has left a result or an error. submitit's `done` alone is true of a suspended job too."""
    return bool(job.done() and job.paths.result_pickle.exists())


def wait_for(array: str, jobs: Sequence[Any]) -> None:
    """Wait until the jobs have their results, or have left the queue.

    The array must be absent twice in a row, so that a shared file system has time to show the results.
    """
    absences = 0
    while absences < 2:
        for _ in range(QUEUE_SECONDS):
            if all(has_result(job) for job in jobs):
                return
            time.sleep(1)
        absences = 0 if is_queued(array) else absences + 1


def outcome(task: Assignment, job: Any) -> Failures:
    """Return the failures that a job reports, or all its runs if the job itself failed."""
    cause = " (it ended without a result)"
    if has_result(job):
        try:
            return dict(job.result())
        except RuntimeError as error:
            ours = re.search(r"InputError: (.*)", str(error))
            cause = f" ({ours[1]})" if ours else ""
    reason = f"Slurm job {job.job_id} failed{cause}; see {job.paths.stderr}"
    return {recipe.name: reason for wave in task for recipe in wave}
