"""Other people's hardware, as far as a CPU can stand in for it."""

import os
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import torch

import ensemblelab as el
from ensemblelab.core import step
from ensemblelab.core.data import DeviceData, Shape, epoch_plan, sample_weights
from ensemblelab.core.profiles import PROFILES
from ensemblelab.core.recipes import Sample
from ensemblelab.core.step import Speed, Stepper
from ensemblelab.models.footprint import gib_needed
from ensemblelab.training import devices, slurm
from ensemblelab.training.planning import plan
from ensemblelab.training.run import Run
from ensemblelab.training.slurm import Resumable, Slurm
from ensemblelab.training.workspace import Workspace
from tiny import NIN, RESNET, SETTINGS, digits, train, train_here

DATA = digits()
PAIR = [replace(recipe, epochs=1, sample=Sample(64)) for recipe in (RESNET, NIN)]
EVERY_KIND = {
    f"{profile}-{recipe.architecture.family}": recipe
    for profile in ("paper", "short", "modern")
    for recipe in sorted(PROFILES[profile](), key=lambda recipe: -recipe.architecture.depth)
}


@pytest.fixture
def meta(monkeypatch):
    """A device without values, on which the fused optimisers of the CUDA path are allowed."""
    for optimiser in torch.optim.Adam, torch.optim.SGD:
        monkeypatch.setitem(optimiser.__init__.__globals__, "_device_dtype_check_for_fused", lambda *_, **__: None)

    def fused_update(*arguments, **options):  # PyTorch has no meta kernel that takes the rate as a tensor
        given = torch.utils._pytree.tree_leaves((arguments, options))
        assert all(value.is_meta for value in given if isinstance(value, torch.Tensor))

    monkeypatch.setattr(torch, "_fused_sgd_", fused_update)
    monkeypatch.setattr(torch, "_fused_adam_", fused_update)
    return DeviceData(DATA, torch.device("meta"))


@pytest.mark.parametrize("recipe", EVERY_KIND.values(), ids=EVERY_KIND)
def test_a_step_reads_no_value_and_leaves_nothing_on_the_cpu(recipe, meta, monkeypatch):
    recipe = replace(recipe, sample=Sample(640))
    steps = epoch_plan(recipe, sample_weights(recipe, DATA), 0)
    with torch.device("meta"):  # only so that the network's weights need not be drawn
        network = step.build(recipe.architecture)
    stepper = Stepper(recipe, meta, len(steps), Speed(), lambda *_: network)
    stepper.begin_epoch(steps, np.ones(len(steps)), recipe.scales[0])
    stepper.step()
    assert all(tensor.is_meta for tensor in stepper.tensors()) and stepper.logits("test").shape == (200, 10)


def test_the_meta_device_would_notice(meta, monkeypatch):
    monkeypatch.setattr(step, "resize", lambda x, scale: x * x.max().item())
    with pytest.raises(RuntimeError, match="meta"):
        Stepper(RESNET, meta, 1, Speed())


def test_nothing_calls_cuda_on_another_device(tmp_path, monkeypatch):
    """On a Mac, even torch.cuda.stream(None) asks MPS for a current_device that it does not have."""
    import_module("torch._dynamo")  # before the patch, or the compiler would keep the patched functions for later tests

    for name in "stream", "Stream", "set_device", "synchronize", "empty_cache", "current_device":
        monkeypatch.setattr(torch.cuda, name, lambda *_, name=name: pytest.fail(f"torch.cuda.{name} was called"))
    assert train_here(tmp_path, PAIR) == {}


@pytest.mark.parametrize("optimiser", ["sgd", "adam", "muon"])
def test_the_unfused_updates_of_mps_agree_with_the_fused(optimiser, monkeypatch):
    def weights_after_two_steps():
        stepper = Stepper(recipe, DeviceData(DATA, torch.device("cpu")), 2, Speed())
        stepper.begin_epoch(epoch_plan(recipe, sample_weights(recipe, DATA), 0)[:2], np.array([0.01, 0.005]))
        stepper.step()
        stepper.step()
        return torch.cat([p.detach().flatten() for p in stepper.network.parameters()])

    recipe, make = replace(RESNET, optimiser=optimiser), step.make_optimiser
    fused = weights_after_two_steps()
    monkeypatch.setattr(step, "make_optimiser", lambda *arguments, fused: make(*arguments, fused=False))
    assert (weights_after_two_steps() - fused).abs().mean() < 1e-5


def test_a_device_that_cannot_compute_is_one_message(cli, monkeypatch):
    if not torch.backends.mps.is_available():
        assert "cannot compute on mps" in cli("train --device mps", status=2)
    assert "--device must be" in cli("train --device tpu", status=2)

    def too_old(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors")

    monkeypatch.setattr(devices, "has_gpu", lambda: True)
    monkeypatch.setattr(torch, "ones", too_old)
    assert cli("train --device cuda:7", status=2).count("\n") == 1


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_job_that_was_promised_a_gpu_fails_without_one(tmp_path):
    with pytest.raises(el.InputError, match="sees none"):
        Resumable()([[RESNET]], Workspace.create(tmp_path, "tiny", [RESNET], DATA), replace(SETTINGS, device="cuda"))


def test_a_run_that_is_out_of_memory_is_retried_alone(tmp_path, monkeypatch):
    real, crowded = Stepper.step, [True]

    def step_unless_crowded(self):
        if self.recipe.name == "nin" and crowded and crowded.pop():
            raise torch.OutOfMemoryError
        real(self)

    monkeypatch.setattr(Stepper, "step", step_unless_crowded)
    assert train_here(tmp_path, PAIR) == {} and not crowded
    assert el.load_library(tmp_path).names == ["resnet", "nin"]


def test_a_rehearsal_meets_every_shape_that_training_scores_and_changes_nothing(tmp_path):
    def shapes_scored(action):
        shapes = set()
        network = run.stepper.network
        with network.register_forward_pre_hook(lambda _, inputs: shapes.add(inputs[0].shape)):
            action()
        return shapes

    recipe = replace(PAIR[0], epochs=2, scales=(0.5, 1.0))
    run = Run(
        recipe, DeviceData(DATA, torch.device("cpu")), Workspace.create(tmp_path, "tiny", [recipe], DATA), Speed()
    )
    before = [tensor.clone() for tensor in run.stepper.tensors()]
    rehearsed = shapes_scored(run.rehearse)
    assert all(map(torch.equal, before, run.stepper.tensors())) and not list(tmp_path.rglob("members/*"))
    assert len(rehearsed) > 2 and shapes_scored(run.train) == rehearsed


def test_the_forecast_waits_for_the_second_epoch(tmp_path):
    recipe, epochs_done = replace(PAIR[0], epochs=4), []
    run = Run(
        recipe, DeviceData(DATA, torch.device("cpu")), Workspace.create(tmp_path, "tiny", [recipe], DATA), Speed()
    )
    run.train(forecast=lambda run: epochs_done.append(len(run.curve)))
    assert epochs_done == [2]


@pytest.mark.parametrize(("allowed", "processes", "threads"), [("", 2, 4), ("3", 2, 3), ("3", 4, 2), ("", 16, 1)])
def test_processes_share_the_cores_within_the_users_limit(monkeypatch, allowed, processes, threads):
    monkeypatch.setattr(devices, "cores", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", allowed)
    assert devices.threads_each(processes) == threads


def test_waves_follow_each_networks_need():
    recipes = [*PROFILES["modern"](), *PROFILES["paper"]()]
    needs = {recipe.name: gib_needed(recipe, Shape()) for recipe in recipes}
    assert 6.5 < needs["wrn-run0"] < 8.5 and needs["resnet8-run0"] < 1
    for gib in 3, 7, 22:
        waves = [wave for (wave,) in plan(recipes, 32, 1, {name: need / gib for name, need in needs.items()})]
        assert sorted(recipe.name for wave in waves for recipe in wave) == sorted(needs)
        assert all(len(wave) == 1 or sum(needs[recipe.name] for recipe in wave) <= gib for wave in waves)
    assert len(waves) <= 4


def test_the_sbatch_script_has_the_users_options_and_no_wckey():
    from submitit.slurm.slurm import _make_sbatch_string

    cluster = Slurm(
        options={"mem": "32G", "account": "lab", "gres": "gpu:a100:1", "cpus-per-task": "9", "exclusive": True}
    )
    lines = _make_sbatch_string("true", "logs", **cluster.parameters("paper")).splitlines()
    wanted = "mem=32G", "account=lab", "gres=gpu:a100:1", "cpus-per-task=9", "exclusive"
    assert {f"#SBATCH --{option}" for option in wanted} <= set(lines)
    assert not any(word in line for line in lines for word in ("wckey", "gpus-per-node", "cpus-per-task=4"))


@pytest.mark.parametrize(
    "sacct",
    ["echo 'Slurm accounting storage is disabled' >&2; false", "echo 'JobID|State|NodeList'; echo '7|SUSPENDED|a'"],
    ids=["no accounting", "suspended"],
)
@pytest.mark.parametrize("gone", ["true", "echo 'Invalid job id specified' >&2; false"], ids=["empty", "forgotten"])
def test_the_wait_for_a_job_without_a_result_ends_when_it_leaves_the_queue(tmp_path, monkeypatch, gone, sacct):
    """The queue shows the job, then does not answer twice, and then has lost it."""
    looks = tmp_path / "looks"
    scripts = {
        "sbatch": "echo Submitted batch job 7",
        "srun": "true",
        "sacct": sacct,
        "squeue": f"echo >> {looks}; case $(($(wc -l < {looks}))) in 1) echo 7;; 2|3) false;; *) {gone};; esac",
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm.time, "sleep", lambda seconds: None)
    outcome = train(tmp_path / "out", [RESNET], slurm=Slurm(gpus=0))
    assert list(outcome.failures) == outcome.unfinished == ["resnet"] and len(looks.read_text()) == 5
