"""Linear heads on a frozen backbone. The backbone is tiny and random, and comes from a local folder."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ensemblelab as el
from ensemblelab.core import store
from ensemblelab.core.data import as_input
from ensemblelab.core.profiles import PROFILES
from ensemblelab.core.recipes import Recipe, Sample, pretrained_backbone
from ensemblelab.images import splits
from ensemblelab.images.datasets import Loader
from ensemblelab.models import backbones, head
from ensemblelab.models.weights import load_network
from ensemblelab.training import launcher, probe_run, run_choice
from ensemblelab.training.planning import plan
from ensemblelab.training.workspace import Workspace
from tiny import RESNET, digits, in_this_process, train_here

timm = pytest.importorskip("timm")
DATA = digits()


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(head, "PENALTIES", (1000.0, 30.0))
    monkeypatch.setattr(launcher, "run_processes", in_this_process)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backbone")
    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_convnext"), folder, safe_serialization=True)
    return f"local-dir:{folder}"


@pytest.fixture
def recipe(backbone):
    return Recipe("probe", pretrained_backbone(backbone, 32), sample=Sample(300), splits=("validation", "test"))


@pytest.fixture
def archive(tmp_path):
    rows = np.flatnonzero(DATA.labels < 2)[:100]
    np.savez(tmp_path / "digits.npz", train_images=DATA.images[rows, ::2, ::2, 0], train_labels=DATA.labels[rows])
    return tmp_path / "digits.npz"


@pytest.mark.parametrize("columns", [24, 300])  # fewer than the images, and more
def test_a_head_is_scikit_learns_logistic_regression(columns):
    rng, labels = np.random.default_rng(0), DATA.labels[:200] % 3
    features = DATA.images[:200, 4:28:4, 8:24:4, 0].reshape(200, -1) / 16 @ rng.normal(size=(24, columns))
    features += rng.normal(size=features.shape)
    folds = torch.from_numpy(splits.deal_folds(labels))
    probe = head.fit_probe(torch.tensor(features).float(), torch.from_numpy(labels), folds, 3, 200)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(C=1 / probe.penalty, tol=1e-8)).fit(features, labels)
    ours = probe.head(columns)(torch.tensor(features).float()).softmax(1)
    np.testing.assert_allclose(ours, theirs.predict_proba(features), atol=0.01)
    assert probe.penalty == 30  # the other is far too strong
    held_out = cross_val_predict(
        theirs[1], theirs[0].transform(features), labels, cv=PredefinedSplit(folds.numpy()), method="predict_proba"
    )
    np.testing.assert_allclose(probe.out_of_fold.softmax(1), held_out, atol=0.01)


@pytest.mark.parametrize(("telling", "width"), [(0, 4), (-1, 60)])
def test_inner_stages_are_used_only_if_they_help(telling, width):
    labels = torch.arange(80) % 2
    features = torch.randn(80, 60, generator=torch.Generator().manual_seed(0))
    features[:, telling] += 4 * labels
    probe = head.best_probe(features, {4, 60}, labels, torch.arange(80) // 20, 2, 80)
    assert probe.weight.shape[1] == width and (probe.head(60)(features).argmax(1) == labels).float().mean() > 0.9


def write_run(backbone, name="probe"):
    run = f'[[run]]\nname = "{name}"\nnetwork = "pretrained"\narguments = {{backbone = "{backbone}", pixels = 32}}\n'
    Path("r.toml").write_text(run)


def test_labels_that_can_only_be_memorised_score_no_better_than_chance(cli, backbone):
    rng = np.random.default_rng(0)
    images, labels = rng.integers(256, size=(60, 4, 4), dtype=np.uint8), np.arange(60) % 2
    np.savez("noise.npz", train_images=images.repeat(4, 0), train_labels=labels.repeat(4))
    write_run(backbone)
    cli("train --recipes r.toml --dataset noise.npz --out out")
    right = el.load_library("out").right("validation")
    assert len(right) == 192
    assert right.mean() < 0.68


def test_the_users_own_validation_images_stay_so(cli, backbone, archive):
    np.savez(
        "own.npz", **np.load(archive), val_images=255 - np.load(archive)["train_images"][:6], val_labels=[0, 1] * 3
    )
    write_run(backbone)
    cli("train --recipes r.toml --dataset own.npz --out out")
    assert sorted(el.load_library("out").index.ids["validation"]) == [f"val_images[{row}]" for row in range(6)]


def test_a_network_is_never_validated_on_its_training_images(cli, backbone, archive):
    write_run(backbone)
    cli(f"train --recipes r.toml --dataset {archive} --out out")
    Path("r.toml").write_text('[[run]]\nname = "new"\nnetwork = "resnet"')
    assert "out of fold" in cli(f"train --recipes r.toml --dataset {archive} --out out --replace", status=2)


def test_a_folder_that_began_with_held_out_images_and_drafts_goes_on_so(cli, backbone, monkeypatch):
    for row in range(40):
        Path(f"photos/{row % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(DATA.images[row]).resize((200, 150)).save(f"photos/{row % 2}/{row}.jpg")
    write_run(backbone)
    with monkeypatch.context() as patch:  # as 12a1375 read and recorded them
        patch.setattr(
            run_choice, "loader_for", lambda load, *_: replace(load, largest_side=32, draft=True, seeded=True)
        )
        cli("train --recipes r.toml --dataset photos --out out")
    member = store.read_unchecked(Path("out"), "probe")
    del member.record["reading"], member.record["out_of_fold"]
    store.write_member(Path("out"), member)
    before = Path("out/members/probe.npz").read_bytes()
    write_run(backbone, "second")
    cli("train --recipes r.toml --dataset photos --out out")
    assert Path("out/members/probe.npz").read_bytes() == before
    logits = el.load_library("out").logits("validation")
    assert len(logits) == 4
    np.testing.assert_array_equal(logits[:, 0], logits[:, 1])


def test_a_backbone_of_one_size_names_it_and_uses_the_weights_that_it_is_given():
    with pytest.raises(el.InputError, match="224 pixels"):
        backbones.Backbone("levit_128s", 160)
    first, second = backbones.Backbone("levit_128s", 224), backbones.Backbone("levit_128s", 224)
    for name, parameter in first.named_parameters():
        if "attention_biases" in name or "bn.weight" in name:
            parameter.uniform_(0, 1)
    second.load_state_dict(first.state_dict())
    images = torch.rand(1, 3, 224, 224)
    torch.testing.assert_close(second(images), first.train().eval()(images))


def test_the_profile_trains_on_own_images_and_its_members_load(cli, monkeypatch, recipe, archive):
    few = replace(recipe, sample=Sample(10), splits=(*recipe.splits, "mirrored"))
    monkeypatch.setitem(PROFILES, "pretrained", lambda: [few])
    assert "compare scores/digits-pretrained" in cli(f"train --profile pretrained --dataset {archive}")
    library = el.load_library("scores/digits-pretrained")
    assert set(library.index.labels) == {"validation", "test"} and library.right("test").mean() > 0.8
    assert library.record("probe")["recipe"]["sample"]["images"] == 80 and library.record("probe")["flops"] > 0

    cli(f"train --profile pretrained --dataset {archive} --flip --out flipped")
    library, network = el.load_library("flipped"), load_network(Path("flipped"), "probe")
    images = as_input(torch.from_numpy(Loader.of(str(archive))(Path()).images_of("test")))
    for split, seen in ("test", images), ("mirrored", images.flip(3)):
        np.testing.assert_allclose(library.logits(split)[:, 0], network(seen).detach(), atol=0.3)  # it may be bf16


def test_the_cache_is_the_checkpoint(tmp_path, monkeypatch, recipe):
    seen, real = [], backbones.Backbone.features

    def counting(network, images):
        seen.append(len(images))
        return real(network, images)

    monkeypatch.setattr(backbones.Backbone, "features", counting)
    assert train_here(tmp_path, [recipe], deadline=0) == {} and not (tmp_path / "members").exists()
    assert train_here(tmp_path, [recipe]) == {} and sum(seen) == 700
    first = el.load_library(tmp_path)
    assert first.record("probe")["seconds"] is None  # this sitting's time is not the run's
    shutil.rmtree(tmp_path / "members")
    min(tmp_path.glob("work/features/*/*.npz")).write_bytes(b"cut")
    assert train_here(tmp_path, [recipe]) == {} and 700 < sum(seen) <= 700 + probe_run.CHUNK
    np.testing.assert_allclose(el.load_library(tmp_path).logits("test"), first.logits("test"), atol=0.01)


def test_a_recipe_file_names_a_backbone(cli, backbone, archive):
    run = '[[run]]\nname = "{}"\nnetwork = "pretrained"\narguments = {{backbone = "{}", pixels = 32}}\n'
    Path("r.toml").write_text(run.format("good", backbone) + run.format("bad", "no_such_model"))
    assert "no_such_model" in cli(f"train --recipes r.toml --dataset {archive} --out out", status=1)
    assert el.load_library("out", partial=True).names == ["good"]
    Path("r.toml").write_text('[[run]]\nname = "a"\nnetwork = "pretrained"')
    assert "backbone" in cli(f"train --recipes r.toml --dataset {archive}", status=2)


def test_a_backbone_has_its_device_to_itself():
    waves = [wave for (wave,) in plan([*PROFILES["pretrained"](), RESNET], 32)]
    assert waves == [[RESNET], *([recipe] for recipe in PROFILES["pretrained"]())]


def test_only_the_runs_that_were_asked_for_are_awaited(tmp_path, recipe):
    recipes = [replace(recipe, name=name) for name in "abc"]
    skipped = [Workspace.create(tmp_path, "tiny", recipes, DATA, [recipes[n]]).index.skipped for n in (0, 1, 0)]
    assert skipped == [["b", "c"], ["c"], ["c"]]
    assert Workspace.create(tmp_path, "tiny", recipes, DATA).index.skipped == []
