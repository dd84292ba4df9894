"""Correcting, adding and removing photos, and training again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock
from PIL import Image

import ensemblelab as el
from ensemblelab.core.recipes import Recipe, pretrained_backbone
from ensemblelab.images.cache import read_cache
from ensemblelab.models.backbones import Backbone
from ensemblelab.models.weights import load_network
from ensemblelab.serving import recommended
from ensemblelab.serving.classifier import ImageClassifier
from ensemblelab.training import launcher, probe_run, renewal, run_choice, workspace
from tiny import BRIEF, in_this_process, train_here

timm = pytest.importorskip("timm")
TRAIN = "train --recipes r.toml --dataset photos --out mine --device cpu"
RUN = '[[run]]\nname = "{}"\nnetwork = "pretrained"\narguments = {{backbone = "local-dir:net", pixels = 32{}}}\n'


def save_photos(numbers, classes="ab"):
    for shade, name in enumerate(classes):
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        for number in numbers:
            pixels = np.random.default_rng([shade, number]).integers(150, size=(16, 16, 3)) + 20 * shade
            Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{name}/{name}{number}.png")


@pytest.fixture
def photos(cli, monkeypatch):
    monkeypatch.setattr(launcher, "run_processes", in_this_process)
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_convnext"), "net", safe_serialization=True)
    Path("r.toml").write_text(RUN.format("last", "") + RUN.format("inner", ", stages = [-3, -2]"))
    save_photos(range(25))
    return cli


@pytest.fixture
def trained(photos):
    photos(TRAIN)
    return photos


def held_out(split="test"):
    return set(el.load_library("mine").index.ids[split])


def predictions(folder="mine"):
    return ImageClassifier(folder).predict(Path(folder).resolve().parent / "photos").set_index("id")


def test_only_new_photos_are_computed_and_the_changes_are_told(trained, monkeypatch):
    old, before, computed, real = predictions()["prediction"], sorted(held_out()), [], Backbone.features
    monkeypatch.setattr(Backbone, "features", lambda net, images: computed.append(len(images)) or real(net, images))
    Path("photos", before[0]).rename("photos/b/wrong.png")
    Path("photos", before[1]).rename("photos/a/other name.png")
    Path("photos", before[2]).unlink()
    save_photos([30, 31, 32], "a")
    assert "--replace" in trained(TRAIN, status=2)
    said = trained(f"{TRAIN} --replace")

    assert "3 added, 1 relabelled, 1 renamed, 1 removed" in said and computed == [3, 3]
    assert [len(read_cache(folder)) for folder in Path("mine/work/features").iterdir()] == [52, 52]
    shared = {"b/wrong.png": before[0], "a/other name.png": before[1]} | {name: name for name in before[3:]}
    assert held_out() >= set(shared)
    new = predictions()["prediction"]
    old_score = np.mean([old[was] == name[0] for name, was in shared.items()])
    new_score = np.mean([new[name] == name[0] for name in shared])
    assert f"9 test images that both share, the old one scores {old_score:.3f} and this {new_score:.3f}" in said
    assert "Changed" not in trained(TRAIN) and not Path("mine/work/next").exists()


def test_a_new_name_needs_no_training(trained):
    members, name = Path("mine/members/last.npz").stat().st_ino, min(held_out())
    Path("photos", name).rename("photos/a/zzz.png")
    Path("photos").rename("pictures")
    assert "1 renamed" in trained(TRAIN.replace("photos", "pictures"))
    assert Path("mine/members/last.npz").stat().st_ino == members and "a/zzz.png" in held_out()


def test_the_old_model_works_until_the_new_one_is_whole(trained, monkeypatch):
    before, real = predictions(), probe_run.store_member

    def fail_the_second(name, *arguments):
        assert name != "inner"
        real(name, *arguments)

    Path("photos/a/a0.png").rename("photos/b/a0.png")
    with monkeypatch.context() as patch:
        patch.setattr(probe_run, "store_member", fail_the_second)
        trained(f"{TRAIN} --replace", status=1)
    after = predictions().rename(index={"b/a0.png": "a/a0.png"}).sort_index()
    pd.testing.assert_frame_equal(after, before.sort_index(), atol=1e-4)
    said = trained(f"{TRAIN} --replace")
    assert "1 relabelled" in said and "last: loading" not in said and "both share" in said


def test_a_renewal_that_is_killed_while_it_moves_its_files_is_completed(trained, monkeypatch):
    def weights_then_killed(folder, member):
        if member == "inner":
            raise KeyboardInterrupt
        return real(folder, member)

    real = renewal.weights_path
    save_photos([40])
    with monkeypatch.context() as patch:
        patch.setattr(renewal, "weights_path", weights_then_killed)
        trained(f"{TRAIN} --replace", status=130)
    trained(f"{TRAIN} --replace")
    assert len(predictions()) == 52 == len(held_out() | held_out("validation"))


def test_predict_uses_the_stored_ensemble_from_anywhere_without_the_backbones_origin(trained, monkeypatch):
    before, folder = predictions(), Path("mine").resolve()
    monkeypatch.setattr(recommended, "fit_recommended", None)
    shutil.rmtree("net")
    monkeypatch.chdir("photos")
    pd.testing.assert_frame_equal(predictions(folder), before)


def test_two_architectures_with_the_same_weights_have_their_own_features():
    plain, other = (
        Backbone("", 32, blueprint={"model_name": "test_vit", "act_layer": name}) for name in ("gelu", "relu")
    )
    other.load_state_dict(plain.state_dict())
    assert plain.checksum() != other.checksum()


def test_a_releases_library_keeps_its_split_its_backbones_and_then_its_test_photos(cli, monkeypatch):
    """428671e trained it with `--profile pretrained`, while that was the one tiny backbone beside it."""
    shutil.unpack_archive(Path(__file__).with_name("stored") / "428671e-photos.zip")
    recipe = Recipe("tiny", pretrained_backbone("local-dir:net", 32), splits=("validation", "test"))
    monkeypatch.setitem(run_choice.PROFILES, "pretrained", lambda: [recipe])
    released = pd.read_csv("released.csv", index_col="id")
    table = ImageClassifier("mine", "released.json").predict("photos")
    np.testing.assert_allclose(table["p_a"], released["p_a"][table["id"]], atol=1e-4)
    before, command = held_out(), "train --dataset photos --out mine --device cpu"
    assert "loading" not in cli(command)
    save_photos([40, 41])
    assert f"{len(before)} test images that both share" in cli(f"{command} --replace")
    assert held_out() >= before
    assert "bf16" not in json.loads(el.load_library("mine").record("tiny")["recipe"]["architecture"]["arguments"])


NETWORK = "from torch import nn\ndef make(classes):\n    return nn.Sequential(nn.Flatten(), nn.Linear(768, 2), nn.{}())"


def test_a_library_outlives_an_edit_of_its_network_or_names_it(photos):
    Path("own.py").write_text(NETWORK.format("Identity"))
    Path("r.toml").write_text('[[run]]\nname = "own"\nnetwork = "own.py:make"\nepochs = 3\nwarmup = 0')
    photos(TRAIN)
    before = predictions()
    Path("own.py").write_text(NETWORK.format("Sigmoid"))
    pd.testing.assert_frame_equal(predictions(), before)
    next(Path("mine/work").glob("*.py")).unlink()  # as in a library that kept no copy
    for edited in NETWORK.format("Sigmoid"), NETWORK.format("PReLU"):
        Path("own.py").write_text(edited)
        with pytest.raises(el.InputError, match=r"own\.py:make has changed"):
            load_network(Path("mine"), "own")
    Path("own.py").write_text(NETWORK.format("Identity") + "  # only a comment")
    pd.testing.assert_frame_equal(predictions(), before)


def test_a_network_that_is_random_by_design_is_not_taken_for_an_edited_one(photos):
    noisy = "class Noisy(nn.Module):\n    def forward(self, x):\n        return nn.functional.dropout(x)"
    Path("own.py").write_text(NETWORK.replace("nn.{}", "Noisy") + "\n" + noisy)
    Path("r.toml").write_text('[[run]]\nname = "own"\nnetwork = "own.py:make"\nepochs = 3\nwarmup = 0')
    photos(TRAIN)
    assert len(predictions()) == 50


def test_a_machine_without_pydantic_ends_with_the_next_step(trained, monkeypatch):
    def missing(_):
        raise ModuleNotFoundError("No module named 'pydantic'")

    monkeypatch.setattr(recommended, "fit_recommended", missing)
    said = trained(TRAIN)
    assert "ensemblelab compare mine" in said and "pydantic" not in said


def test_waiting_for_a_lock_is_told_and_ends_at_the_deadline(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(workspace, "SILENT_SECONDS", 0)
    with FileLock(tmp_path / "work" / "resnet.lock"):
        assert train_here(tmp_path, [BRIEF], deadline=0) == {}
    assert "resnet: waiting for another command" in capsys.readouterr().out
    assert el.load_library(tmp_path, partial=True).unfinished == ["resnet"]
