"""A stranger's images, networks and recipes."""

import http.client
import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_digits

import ensemblelab as el
from ensemblelab.core import networks
from ensemblelab.core.data import Dataset, DeviceData, as_input, cifar10, epoch_plan, sample_weights, standard_splits
from ensemblelab.core.profiles import PROFILES
from ensemblelab.core.recipes import Architecture
from ensemblelab.core.step import Speed, Stepper
from ensemblelab.images.datasets import DEBIAN_FASHION, Loader
from ensemblelab.models.custom import Custom, custom_network
from ensemblelab.models.weights import load_network
from ensemblelab.training.recipe_file import read_recipe_file
from ensemblelab.training.run_choice import adapted, runs_for, runs_from_file
from tiny import train_here

DIGITS = load_digits()
KEEP = np.flatnonzero(DIGITS.target < 5)
IMAGES, LABELS = np.kron(DIGITS.images[KEEP] * 15, np.ones((2, 2))).astype(np.uint8)[:, :, 1:-1], DIGITS.target[KEEP]
EXAMPLE = Path(__file__).parents[2] / "docs/recipes.toml"


def load(path, side=None):
    return Loader.of(str(path), side)(Path())


def save_folder(folder, rows=range(100)):
    for row in rows:
        (folder / f"digit {LABELS[row]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[row]).save(folder / f"digit {LABELS[row]}/{row}.PNG")


@pytest.fixture
def archive(tmp_path):
    parts = {"train_images": IMAGES[:700], "train_labels": LABELS[:700, None]}
    np.savez(tmp_path / "digits.npz", **parts, test_images=IMAGES[700:], test_labels=LABELS[700:])
    return tmp_path / "digits.npz"


def test_an_archive_gets_a_seeded_stratified_validation_split(archive):
    data = load(archive)
    assert data.shape == (1, 5, (16, 14)) and data.checksum == load(archive).checksum
    assert np.bincount(data.labels[data.splits["validation"]]).tolist() == [14] * 5
    assert (data.images[data.splits["test"], ..., 0] == IMAGES[700:]).all()
    pairs = sorted(zip(map(bytes, data.images), data.labels, strict=True))
    assert pairs == sorted(zip(map(bytes, np.ascontiguousarray(IMAGES)), LABELS, strict=True))


def test_other_layouts_of_an_archive_are_the_same_data(archive, tmp_path):
    floats = IMAGES[:, None] / 255
    np.savez(
        tmp_path / "other.npz",
        Train_Images=floats[:700],
        train_labels=np.eye(5)[LABELS[:700]],
        test_images=floats[700:],
        test_labels=1.0 * LABELS[700:],
    )
    assert load(tmp_path / "other.npz").checksum == load(archive).checksum


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train_labels": np.ones((700, 14))}, "one class for each"),
        ({"test_labels": LABELS[700:] + 1}, "too few training images of 5"),
        ({"test_images": IMAGES[700:, :8]}, "different shapes"),
        ({"train_images": IMAGES[:700] - 0.5}, "runs from -0.5"),
        ({"val_images": IMAGES}, "lacks val_labels"),
    ],
)
def test_a_faulty_archive_is_named(archive, change, message):
    np.savez(archive, **dict(np.load(archive)) | change)
    with pytest.raises(el.InputError, match=message):
        load(archive)


def test_a_folder_as_people_keep_it(tmp_path):
    save_folder(tmp_path)
    clean = load(tmp_path)
    assert clean.shape == (1, 5, (16, 14)) and clean.classes[0] == "digit 0"
    assert sorted(zip(map(bytes, clean.images), clean.labels, strict=True)) == sorted(
        zip(map(bytes, np.ascontiguousarray(IMAGES[:100])), LABELS, strict=False)
    )
    for junk in ".ipynb_checkpoints/a.png", "digit 0/._0.PNG", "digit 0/Thumbs.db", "README.txt":
        (tmp_path / junk).parent.mkdir(exist_ok=True)
        (tmp_path / junk).write_text("junk")
    assert load(tmp_path).checksum == clean.checksum
    Image.new("RGBA", (50, 40), "red").save(tmp_path / "digit 1/colour.png")
    assert load(tmp_path).shape == (3, 5, (16, 14)) and load(tmp_path, 8).shape.size == (8, 8)


def test_a_folder_with_its_own_splits_and_deep_images(tmp_path):
    save_folder(tmp_path / "Train")
    (tmp_path / "test/digit 3").mkdir(parents=True)
    Image.fromarray(np.tile(np.uint16([0, 2048]), (16, 7))).save(tmp_path / "test/digit 3/x-ray.png")
    data = load(tmp_path)
    assert data.labels[data.splits["test"]].tolist() == [3] and set(data.images[-1].ravel()) == {0, 255}


def test_an_unreadable_image_or_an_empty_class_is_named_before_training(cli, tmp_path):
    save_folder(tmp_path / "images")
    (cut := tmp_path / "images/digit 0/0.PNG").write_bytes(cut.read_bytes()[:60])
    assert "digit 0/0.PNG is not a readable image" in cli("train --profile smoke --dataset images", status=2)
    (tmp_path / "images/unicorn").mkdir()
    assert "unicorn holds no images" in cli("train --profile smoke --dataset images", status=2)
    assert not (tmp_path / "scores").exists()


@pytest.mark.skipif(not DEBIAN_FASHION.exists(), reason="needs Debian's dataset-fashion-mnist")
def test_fashion_mnist():
    data = load("Fashion-MNIST")
    assert data.shape == (1, 10, (28, 28)) and data.statistics[0] == pytest.approx([0.286], abs=1e-3)
    assert [np.bincount(data.labels[data.splits[s]]).tolist() for s in ("validation", "test")] == [
        [500] * 10,
        [1000] * 10,
    ]


def test_cifar_10_and_its_recipes_stay_as_the_shipped_libraries_had_them(cifar_root):
    data = cifar10(cifar_root)
    assert all(adapted(recipe, data) == recipe for profile in PROFILES.values() for recipe in profile())
    for name in "short", "studies":
        library = el.load_library(shipped=name)
        for recipe in PROFILES[name]():
            assert library.record(recipe.name)["fingerprint"].startswith(f"{recipe.digest}-{data.checksum}")


@pytest.mark.parametrize("profile", [name for name in PROFILES if name != "pretrained"])
@pytest.mark.parametrize(("shape", "classes"), [((28, 28, 1), 5), ((40, 36, 3), 100)])
def test_every_profile_steps_on_any_data(profile, shape, classes):
    images = np.random.default_rng(0).integers(256, size=(32, *shape), dtype=np.uint8)
    data = Dataset(
        "noise", list(map(str, range(classes))), images, np.arange(32) % classes, standard_splits(12, 10, 10)
    )
    device = DeviceData(data, torch.device("cpu"))
    for recipe in {r.architecture.family: adapted(r, data) for r in PROFILES[profile]()}.values():
        narrow = replace(recipe, architecture=replace(recipe.architecture, width=0.0625))
        plan = epoch_plan(recipe, sample_weights(recipe, data), 0, shape[:2])
        stepper = Stepper(narrow, device, len(plan), Speed())
        stepper.begin_epoch(plan, np.full(len(plan), 1e-3))
        stepper.step()
        assert stepper.total_loss.isfinite() and stepper.logits("shifted").shape == (10, classes)


def test_the_documented_recipes_train_and_compare(cli, archive):
    Path("r.toml").write_text(EXAMPLE.read_text().replace("epochs = 3", "epochs = 1"))
    cli(["train", "--recipes", "r.toml", "--dataset", archive, "--no-flip", "--out", "out", "--device", "cpu"])
    library = el.load_library("out")
    assert library.names == ["resnet-run0", "resnet-run1", "nin", "shufflenet"]
    assert library.record("nin")["recipe"]["flip"] == "never"

    Path("nets.py").write_text(
        "from torch import nn\n"
        "def dense(classes, hidden):\n"
        "    return nn.Sequential(nn.Flatten(), nn.LazyLinear(hidden), nn.ReLU(), nn.Linear(hidden, classes))\n"
    )
    Path("more.toml").write_text(
        '[[run]]\nname = "dense"\nnetwork = "nets:dense"\narguments = {hidden = 32}\nepochs = 8'
    )
    cli(["train", "--recipes", "more.toml", "--dataset", archive, "--no-flip", "--out", "out"])
    library, result = el.load_library("out"), json.loads(cli("compare out --json --methods vote"))
    accuracies = dict(zip(library.names, library.right("test").mean(0), strict=True))
    assert {member["name"]: member["accuracy"] for member in result["members"]} == pytest.approx(accuracies)
    assert len(accuracies) == 5 and accuracies["dense"] > 0.8
    for name in "dense", "resnet-run0":
        logits = load_network(Path("out"), name)(as_input(torch.from_numpy(IMAGES[700:, ..., None]))).detach()
        np.testing.assert_allclose(logits, library.logits("test", [name])[:, 0], atol=0.3, rtol=0.03)
    np.savez("b.npz", train_images=255 - IMAGES, train_labels=LABELS)
    assert "holds scores on digits.npz" in cli("train --recipes more.toml --dataset b.npz --out out", status=2)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('network = "resnet"\nepoch = 3', "no key 'epoch'. Did you mean 'epochs'"),
        ('network = "resnet"\n[default]', "no key 'default'"),
        ('network = "resnet"\nepochs = 0', "epochs: Input should be greater than 0"),
        ('network = "resnet"\nflip = true', "flip: Input should be 'random'"),
        ('network = "resnett"', "got 'resnett'"),
        ('network = "vgg"\ndepth = 11', "a depth of 16"),
        ('network = "nowhere:net"', "No module named 'nowhere'"),
        ('network = "torch.nn:Flatten"', "should be (2, 5)"),
        ('network = "nin"\n[[run]]\nname = "A"\nnetwork = "nin"', "the name a is taken"),
    ],
)
def test_a_faulty_recipe_is_named(cli, archive, lines, message):
    Path("r.toml").write_text(f'[[run]]\nname = "a"\n{lines}')
    assert message in cli(["train", "--recipes", "r.toml", "--dataset", archive], status=2)


def test_a_stated_number_of_images_holds_even_if_it_is_the_papers(tmp_path):
    run = '[[run]]\nname = "{}"\nnetwork = "nin"\n'
    (tmp_path / "r.toml").write_text(run.format("all") + run.format("some") + "images = 45000")
    data = Dataset("many", ["a"], np.zeros((0, 8, 8, 1), np.uint8), np.zeros(0), standard_splits(54_000, 10, 10))
    recipes = runs_for(runs_from_file(tmp_path / "r.toml", None), data, tmp_path, None, usually_flips=False)
    assert [recipe.sample.images for recipe in recipes] == [54_000, 45_000]


def test_a_device_gives_each_split_as_the_data_set_does():
    data = Dataset("digits", list("01234"), IMAGES[:40, ..., None], LABELS[:40], standard_splits(20, 10, 10))
    device = DeviceData(data, torch.device("cpu"))
    for split in data.splits:
        np.testing.assert_array_equal(device.split(split), data.images_of(split))


def test_one_of_timms_transformers_is_fitted_to_the_images():
    pytest.importorskip("timm")
    network = custom_network(Architecture("custom", factory="timm.models.vision_transformer:test_vit"), 1, 5, (32, 32))
    assert network(torch.zeros(3, 1, 32, 32)).shape == (3, 5)


def test_an_edited_network_is_another_recipe(tmp_path):
    (tmp_path / "r.toml").write_text('[[run]]\nname = "a"\nnetwork = "nets.py:make"')
    digests = set()
    for width in 8, 16:
        (tmp_path / "nets.py").write_text(f"WIDTH = {width}")
        digests.add(read_recipe_file(tmp_path / "r.toml")[0][0].digest)
    assert len(digests) == 2


def test_a_family_needs_only_its_entry_in_the_table(tmp_path, monkeypatch):
    def linear(spec, colours, classes):
        return [networks.Classifier(colours, classes)]

    monkeypatch.setitem(networks.FAMILIES, "linear", networks.Family(linear, default_depth=1))
    (tmp_path / "r.toml").write_text('[[run]]\nname = "a"\nnetwork = "linear"\nepochs = 1\nimages = 128')
    assert train_here(tmp_path, read_recipe_file(tmp_path / "r.toml")[0]) == {}
    assert el.load_library(tmp_path).record("a")["parameters"] == 40


@pytest.mark.parametrize("channels", [1, 3])
def test_a_users_network_never_computes_with_its_channels_last(channels):
    """In that layout, the gradient of a narrow, strided 1×1 convolution corrupts a CPU's memory."""
    network, seen = torch.nn.Sequential(torch.nn.Conv2d(channels, 8, 3), torch.nn.Conv2d(8, 8, 1, 2)), []
    network[1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].is_contiguous()))
    Custom(network)(as_input(torch.zeros(2, 8, 8, channels, dtype=torch.uint8)))
    assert seen == [True]


@pytest.mark.parametrize("error", [http.client.IncompleteRead(b""), EOFError(), tarfile.ReadError()])
def test_a_download_that_breaks_off_is_one_message(error, tmp_path, monkeypatch):
    def break_off(_):
        raise error

    monkeypatch.setattr("torchvision.datasets.CIFAR10.download", break_off)
    with pytest.raises(el.InputError, match="by hand"):
        cifar10(tmp_path)
