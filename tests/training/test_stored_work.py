"""Training never destroys work, and goes on with the folders that releases wrote.

The archives in stored/ were written by the commits that they are named after. Those called only by a commit hold the
finished run "done" and one epoch of its twin, "begun".
"""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import ensemblelab as el
from ensemblelab.core import store
from ensemblelab.core.data import DeviceData, as_input
from ensemblelab.core.recipes import Architecture
from ensemblelab.core.step import Speed
from ensemblelab.models.weights import load_network, weights_path
from ensemblelab.training.recipe_file import read_recipe_file
from ensemblelab.training.run import Run
from ensemblelab.training.worker import train_task
from ensemblelab.training.workspace import Workspace
from tiny import BRIEF, RESNET, SETTINGS, digits, train, train_here

DATA, STORED = digits(), Path(__file__).with_name("stored")
OTHER_DATA = replace(DATA, images=255 - DATA.images)
SECOND = replace(BRIEF, name="second", seed=1)
DONE = replace(RESNET, name="done", architecture=Architecture("resnet", 8, 0.25, 2))
BEGUN = replace(DONE, name="begun")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.npz")}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    assert train_here(folder, [BRIEF], [SECOND]) == {}
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "library")


@pytest.mark.parametrize(
    ("recipe", "data", "named"),
    [
        (replace(BRIEF, rate=0.05), DATA, r"resnet \(rate was 0.1 and is now 0.05\)"),
        (replace(BRIEF, flip="never"), DATA, "flip"),
        (replace(BRIEF, architecture=replace(BRIEF.architecture, width=1.0)), DATA, "width was 0.5"),
        (BRIEF, OTHER_DATA, r"resnet, second \(the images"),
        (replace(BRIEF, name="new"), OTHER_DATA, r"resnet, second \(the images"),
        (BRIEF, replace(DATA, splits=DATA.splits | {"test": slice(900, 1040)}), "splits"),
    ],
)
def test_a_finished_run_is_not_replaced_or_dropped_unasked(folder, recipe, data, named):
    before = contents(folder)
    with pytest.raises(el.InputError, match=f"{named}.*--replace"):
        Workspace.create(folder, "tiny", [recipe], data)
    assert contents(folder) == before


def test_a_folder_holds_one_profile(folder):
    with pytest.raises(el.InputError, match="'tiny'"):
        Workspace.create(folder, "other", [BRIEF], DATA, replace=True)


def test_replace_discards_only_what_differs(folder):
    kept = store.member_path(folder, "second").stat().st_ino
    train(folder, [replace(BRIEF, rate=0.05), SECOND], may_replace=True)
    assert el.load_library(folder).record("resnet")["recipe"]["rate"] == 0.05
    assert store.member_path(folder, "second").stat().st_ino == kept


def test_other_data_replace_every_member(folder):
    Workspace.create(folder, "tiny", [BRIEF], OTHER_DATA, replace=True)
    library = el.load_library(folder, partial=True)
    assert (library.names, library.unfinished) == ([], ["resnet"])


def test_runs_that_were_not_chosen_stay_listed_as_they_are(folder):
    changed = [replace(BRIEF, rate=0.05), replace(BRIEF, name="third")]
    assert train(folder, changed, only=["third"]).unfinished == ["resnet"]
    library = el.load_library(folder)
    assert library.names == ["resnet", "second", "third"] and library.record("resnet")["recipe"]["rate"] == 0.1


def test_a_lost_index_loses_no_member(folder):
    (folder / store.INDEX).unlink()
    with pytest.raises(el.InputError, match="--replace"):
        Workspace.create(folder, "tiny", [replace(BRIEF, rate=0.05)], DATA)
    Workspace.create(folder, "tiny", [BRIEF], DATA)
    assert el.load_library(folder).names == ["resnet", "second"]


def test_a_checkpoint_is_not_lost_to_other_data(tmp_path):
    train_here(tmp_path, [replace(BRIEF, epochs=2)], deadline=0)
    with pytest.raises(el.InputError, match="--replace"):
        Workspace.create(tmp_path, "tiny", [BRIEF], OTHER_DATA)


def test_a_run_that_another_command_finished_meanwhile_is_kept(tmp_path):
    late = replace(BRIEF, rate=0.05)
    workspace = Workspace.create(tmp_path, "tiny", [late], DATA)
    train_here(tmp_path, [BRIEF])
    assert "--replace" in train_task([[late]], workspace, SETTINGS)["resnet"]
    assert el.load_library(tmp_path).record("resnet")["recipe"]["rate"] == 0.1


def test_added_scores_outlive_training(folder):
    library = el.load_library(folder)
    library.add("outside", {split: library.logits(split).mean(1) for split in ("validation", "test")})
    with pytest.raises(el.InputError, match="added from elsewhere"):
        Workspace.create(folder, "tiny", [replace(BRIEF, name="outside")], DATA)
    Workspace.create(folder, "tiny", [BRIEF], DATA)
    assert el.load_library(folder).names == ["resnet", "second", "outside"]


@pytest.mark.parametrize("file", ["", "library.npz", "members/resnet.npz"])
def test_out_never_replaces_a_file_of_another_kind(tmp_path, file):
    (path := tmp_path / "out" / file).parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    with pytest.raises(el.InputError, match=path.name):
        Workspace.create(tmp_path / "out", "tiny", [BRIEF], DATA, replace=True)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("damage", ["cut", "another run's", "scores cut"])
def test_the_same_command_repairs_damaged_files(folder, damage):
    path = store.member_path(folder, "resnet") if damage == "scores cut" else weights_path(folder, "resnet")
    path.write_bytes(path.read_bytes()[:100] if "cut" in damage else weights_path(folder, "second").read_bytes())
    with pytest.raises(el.InputError, match=path.name):
        load_network(folder, "resnet")
    assert train(folder, [BRIEF, SECOND]).unfinished == []
    assert load_network(folder, "resnet")(torch.rand(1, 3, 32, 32)).shape == (1, 10)


def test_missing_weights_are_trained_again_only_by_name(folder):
    shutil.rmtree(folder / "work")
    train(folder, [BRIEF, SECOND], may_replace=True)
    assert not list(folder.glob("work/*.npz"))
    train(folder, [BRIEF, SECOND], only=["second"], may_replace=True)
    assert list(folder.glob("work/*.npz")) == [weights_path(folder, "second")]


@pytest.mark.parametrize("commit", ["7782281", "c83104e", "12a1375"])
def test_a_releases_folder_opens_resumes_and_gains_the_shifted_split(commit, tmp_path):
    shutil.unpack_archive(STORED / f"{commit}.zip", tmp_path)
    old = el.load_library(tmp_path, partial=True)
    assert (old.names, old.unfinished) == (["done"], ["begun"])
    network = load_network(tmp_path, "done")

    def assert_scores_of_network(library, split):
        expected = network(as_input(torch.from_numpy(DATA.images_of(split)))).detach()
        np.testing.assert_allclose(library.logits(split, ["done"])[:, 0], expected, atol=0.05)

    assert_scores_of_network(old, "test")
    workspace = Workspace.create(tmp_path, "tiny", [DONE, BEGUN], DATA)
    resumed = Run(BEGUN, DeviceData(DATA, torch.device("cpu")), workspace, Speed())
    assert len(resumed.curve) == 1 and resumed.train()
    assert train(tmp_path, [DONE, BEGUN]).unfinished == []
    new = el.load_library(tmp_path)
    losses = [new.record(name)["curve"]["training_loss"] for name in ("begun", "done")]
    assert losses[0] == pytest.approx(losses[1], abs=0.02)  # another processor rounds differently
    assert_scores_of_network(new, "shifted")
    assert new.record("done") | {"labels": None} == old.record("done") | {"labels": None}
    assert (new.logits("test", ["done"]) == old.logits("test")).all() and new.index.members == old.index.members


def test_a_releases_folder_of_own_images_goes_on_with_its_flips(cli):
    shutil.unpack_archive(STORED / "c83104e-own-images.zip")
    command, first = "train --recipes recipes.toml --dataset images --out library", contents("library/members")
    assert "flip" in cli(f"{command} --no-flip", status=2)
    with Path("recipes.toml").open("a") as file:
        file.write('[[run]]\nname = "more"\nnetwork = "nin"\nwidth = 0.05\nepochs = 1')
    cli(command)
    library = el.load_library("library")
    assert len(library.names) == 3 and first.items() <= contents("library/members").items()
    assert not any("flip" in library.record(name)["recipe"] for name in library.names)  # so it is the default, random


def test_a_second_project_with_the_same_folder_name_is_refused_without_loss(cli):
    shutil.unpack_archive(STORED / "c83104e-own-images.zip")
    shutil.move("library", "scores/images-recipes")
    before = contents("scores")
    Path("images/a/1.png").unlink()
    assert "--replace" in cli("train --recipes recipes.toml --dataset images", status=2)
    assert contents("scores") == before
    cli("train --recipes recipes.toml --dataset images --replace")
    assert el.load_library("scores/images-recipes").names == ["net-run0", "net-run1"]


def test_a_recipe_file_keeps_the_digests_that_c83104e_gave_it(tmp_path):
    (tmp_path / "r.toml").write_text(
        '[[run]]\nname="a"\nnetwork="resnet"\nwidth=1\nrate=1\ndropout=0\nresidual_gain=1\nweight_decay=0\nmomentum=0\n'
        "clip=5\nscales=[0.5,1]\ndrops=[150,100]\ncheckpoints=[50]\nflip='never'\nadam_rate=1\n"
        '[[run]]\nname="b"\nnetwork="vgg"\noptimiser="muon"\nhold=80\nseed=0\nflip="alternate"\nscales=[1]\n'
        "images=500\nwarmup=0\nrepeat=2"
    )
    digests = [recipe.digest for recipe in read_recipe_file(tmp_path / "r.toml")[0]]
    assert digests == ["1ccc95ad11350b84", "1a761b10381980bd", "422f9004349280b0"]
