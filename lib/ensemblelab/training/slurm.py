"""Runs as a Slurm job array, through submitit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ensemblelab.errors import InputError
from ensemblelab.training.worker import Assignment, Failures, Settings, train_task
from ensemblelab.training.workspace import Workspace


class Resumable:
    """submitit calls `checkpoint` on pre-emption or at the time limit, and requeues the job with what it returns."""

    def __call__(self, task: Assignment, workspace: Workspace, settings: Settings) -> Failures:
        return train_task(task, workspace, settings)

    def checkpoint(self, *arguments: Any) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *arguments)  # the same call: it resumes from the run's own checkpoint


@dataclass(frozen=True)
class Slurm:
    partition: str | None = None
    minutes: int = 120
    gpus: int = 1
    cpus: int = 4

    def run(self, tasks: Sequence[Assignment], workspace: Workspace, settings: Settings) -> Failures:
        """Submit one job for each task, and wait for them all."""
        import submitit

        workspace = replace(workspace, folder=workspace.folder.resolve())
        settings = replace(settings, data=settings.data.resolve(), threads=self.cpus)
        try:
            executor = submitit.SlurmExecutor(workspace.folder / "work" / "slurm", max_num_timeout=50)
            executor.update_parameters(
                job_name=f"ensemblelab-{workspace.index.profile}",
                partition=self.partition,
                time=self.minutes,
                gpus_per_node=self.gpus or None,
                cpus_per_task=self.cpus,
                signal_delay_s=min(90, 15 * self.minutes),
                setup=["export CUDA_DEVICE_MAX_CONNECTIONS=32"],
            )
            jobs = executor.map_array(Resumable(), tasks, [workspace] * len(tasks), [settings] * len(tasks))
        except RuntimeError as error:
            raise InputError(f"Slurm did not take the jobs: {str(error).strip()}") from None
        print(f"Submitted Slurm job {jobs[0].job_id.partition('_')[0]}, of {len(jobs)} tasks.", flush=True)
        failures: Failures = {}
        for task, job in zip(tasks, jobs, strict=True):
            try:
                failures |= job.result()
            except RuntimeError:
                reason = f"Slurm job {job.job_id} failed; see {job.paths.stderr}"
                failures |= {recipe.name: reason for wave in task for recipe in wave}
        return failures
