"""With a deadline, training finishes whole runs, in the order that completes the paper's tables."""

import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

import ensemblelab as el
from ensemblelab.cli import paper
from ensemblelab.core.data import DeviceData
from ensemblelab.core.profiles import PROFILES
from ensemblelab.core.recipes import Sample
from ensemblelab.core.step import Speed, Stepper
from ensemblelab.training import launcher, worker
from ensemblelab.training.planning import plan
from ensemblelab.training.run import Run
from ensemblelab.training.workspace import Workspace
from tiny import BRIEF, SETTINGS, digits, in_this_process, train, train_here

DATA = DeviceData(digits(), torch.device("cpu"))
ENDLESS = replace(BRIEF, name="endless", epochs=50_000, sample=Sample(640))


@pytest.mark.parametrize("at_once", [1, 4, 32])
def test_one_of_each_network_comes_first_and_repeats_last(at_once):
    names = [recipe.name for (wave,) in plan(PROFILES["paper"](), at_once) for recipe in wave]
    assert set(names[:7]) == {"nin", "vgg16", "resnet8-run0", "resnet32", "resnet44", "resnet56", "resnet110-run0"}
    assert names[7:12] == [f"googlenet-run{n}" for n in range(5)]


def test_the_estimate_counts_every_step_and_changes_nothing(tmp_path, monkeypatch):
    recipe = replace(BRIEF, epochs=10, sample=Sample(640), scales=(0.5, 1.0))
    run = Run(recipe, DATA, Workspace.create(tmp_path, "tiny", [recipe], DATA.source), Speed())
    before, clock, real = [tensor.clone() for tensor in run.stepper.tensors()], [0.0], Stepper.step

    def step_of_known_length(stepper):
        clock[0] += stepper.scale
        real(stepper)

    monkeypatch.setattr(Stepper, "step", step_of_known_length)
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    steps, scoring = 20 * (5 * 0.5 + 5 * 1), (10 * 200 + 420) / 3 / 6400
    assert run.estimate_seconds() == pytest.approx(steps * (1 + scoring))
    assert all(torch.equal(*pair) for pair in zip(before, run.stepper.tensors(), strict=True))


def test_a_wave_holds_the_first_runs_that_finish_together(tmp_path, monkeypatch):
    """The runs share a device, so each takes as long as all of them together."""
    hours, built = {"a": 4, "b": 3, "c": 5, "d": 1, "e": 3}, []
    real = worker.RunGroup.add

    def add(group, recipe):
        built.append((group, threading.current_thread()))
        real(group, recipe)

    monkeypatch.setattr(worker.RunGroup, "add", add)
    monkeypatch.setattr(Run, "estimate_seconds", lambda _: 3600 * sum(hours[name] for name in built[0][0].runs))
    wave = [replace(BRIEF, name=name) for name in hours]
    assert train_here(tmp_path, wave, deadline=time.time() + 10 * 3600, only_in_time=True) == {}
    assert el.load_library(tmp_path, partial=True).names == ["a", "b", "d"]
    assert {thread for _, thread in built} == {threading.current_thread()}


def test_a_run_that_cannot_finish_waits_for_those_that_can(tmp_path, monkeypatch):
    """And then gets the time that is left. Here the deadline comes as soon as that begins."""

    def hurried(tasks, devices, workspace, settings):
        settings = settings if settings.only_in_time else replace(settings, deadline=0)
        return in_this_process(tasks, devices, workspace, settings)

    monkeypatch.setattr(launcher, "run_processes", hurried)
    outcome = train(tmp_path, [ENDLESS, BRIEF], at_once=1, settings=replace(SETTINGS, deadline=time.time() + 300))
    assert (outcome.failures, outcome.unfinished) == ({}, ["endless"])
    assert (tmp_path / "work/endless.checkpoint.npz").exists()


def test_a_deadline_stops_at_a_checkpoint(tmp_path):
    recipe = replace(BRIEF, epochs=3)
    workspace = Workspace.create(tmp_path, "tiny", [recipe], DATA.source)
    assert not Run(recipe, DATA, workspace, Speed()).train(deadline=0)
    assert len(Run(recipe, DATA, workspace, Speed()).curve) == 1
    assert Run(replace(recipe, rate=0.2), DATA, workspace, Speed()).curve == []


def test_reproduce_follows_a_partly_trained_library(cli, monkeypatch, tmp_path):
    np.savez("d.npz", train_images=DATA.source.images[:60, ::4, ::4], train_labels=DATA.source.labels[:60] % 2)
    calls = []
    monkeypatch.setattr(paper, "regenerate", lambda *arguments: calls.append(arguments) or 0)
    cli("train --profile smoke --dataset d.npz --out mine --reproduce results --minutes 0")
    assert calls == []
    cli("train --dataset d.npz --out mine --reproduce results --only nin vgg16")  # the folder knows its profile
    library = el.load_library(calls[0][1]["scores"], partial=True)
    assert (library.profile, library.names) == ("smoke", ["nin", "vgg16"])
