from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

import ensemblelab as el
from ensemblelab.core.data import as_input
from ensemblelab.core.profiles import PROFILES
from ensemblelab.core.recipes import Architecture, Sample
from ensemblelab.core.resampling import samme
from ensemblelab.models.weights import load_network
from ensemblelab.tool.methods import convolution
from ensemblelab.training.planning import choose, plan
from tiny import BRIEF, NIN, RESNET, digits, train_here

DATA, CPU = digits(), torch.device("cpu")
PAPER = {recipe.name: recipe for recipe in PROFILES["paper"]()}


def test_members_learn_and_load_with_their_weights(tmp_path):
    assert train_here(tmp_path, [replace(RESNET, epochs=6, checkpoints=(70,))], [replace(NIN, epochs=1)]) == {}
    library = el.load_library(tmp_path)
    assert library.right("test", ["resnet"]).mean() > 0.6
    assert library.record("resnet-epoch70")["epochs"] == 2.1
    for name in library.names:
        for split in "test", "shifted":
            logits = load_network(tmp_path, name)(as_input(torch.from_numpy(DATA.images_of(split)))).detach()
            np.testing.assert_allclose(logits.softmax(1), softmax(library.logits(split, [name])[:, 0], 1), atol=0.06)


def test_boosting_rounds_learn_from_samme_weights(tmp_path):
    first = replace(RESNET, name="first", epochs=1, sample=Sample(640, "boost"), splits=("pool",))
    second = replace(first, name="second", sample=Sample(640, "boost", after=("first",)))
    assert choose([first, second], ["second"]) == [first, second]
    assert train_here(tmp_path, *plan([first, second], 4)[0]) == {}
    library = el.load_library(tmp_path)
    expected = samme(library.logits("pool", ["first"]).argmax(2), library.labels("pool"), 10).next_weights
    np.testing.assert_allclose(library.member("second").sample, 640 * expected, rtol=1e-6)


def test_failed_runs_are_named_and_the_others_finish(tmp_path):
    wild = replace(NIN, name="wild", optimiser="sgd", rate=1e12)
    huge = replace(RESNET, name="huge", architecture=Architecture("vgg", 16, width=1e12))
    failures = train_here(tmp_path, [wild, huge, BRIEF])
    assert failures.keys() == {"wild", "huge"}
    assert "not finite" in failures["wild"] and "out of memory" in failures["huge"]
    assert [path.name for path in (tmp_path / "members").iterdir()] == ["resnet.npz"]


def test_finished_runs_are_skipped(tmp_path):
    stored = tmp_path / "members/resnet.npz"
    train_here(tmp_path, [BRIEF])
    first = stored.stat().st_ino
    train_here(tmp_path, [BRIEF])
    assert stored.stat().st_ino == first


@pytest.mark.parametrize(("at_once", "gpus", "sizes"), [(30, 1, [18]), (30, 4, [5, 5, 4, 4]), (2, 1, [2] * 9)])
def test_runs_are_dealt_over_the_gpus(at_once, gpus, sizes):
    waves = [wave for (wave,) in plan(list(PAPER.values()), at_once, gpus)]
    assert list(map(len, waves)) == sizes
    assert sorted(recipe.name for wave in waves for recipe in wave) == sorted(PAPER)


def test_the_numpy_backpropagation_agrees_with_torch():
    random = np.random.default_rng(0)
    kernels = [random.normal(size=shape) for shape in [(5, 6), (7, 3), (3, 1)]]
    scores, labels = random.normal(size=(20, 4, 10)), random.integers(10, size=20)
    theirs, x = [torch.tensor(kernel, requires_grad=True) for kernel in kernels], torch.tensor(scores)
    for kernel in theirs[:-1]:
        x = torch.conv1d(x, kernel[:-1].T[..., None], kernel[-1]).relu()
    loss = torch.nn.functional.cross_entropy(torch.conv1d(x, theirs[-1].T[..., None])[:, 0], torch.tensor(labels))
    ours, gradients = convolution.backward(kernels, scores.transpose(0, 2, 1).reshape(-1, 4), labels)
    assert ours == pytest.approx(loss.item())
    for mine, expected in zip(gradients, torch.autograd.grad(loss, theirs), strict=True):
        np.testing.assert_allclose(mine, expected, atol=1e-10)


def test_a_short_run_on_cifar_10(cli, cifar_root, tmp_path):
    cli(["train", "--profile", "smoke", "--data", cifar_root, "--out", "out", "--only", "resnet8-run1"])
    library = el.load_library("out", partial=True)
    assert library.names == ["resnet8-run1"] and "flip" not in library.record("resnet8-run1")["recipe"]
    assert (library.logits("validation")[:, 0].argmax(1) == el.load_library().labels("validation")).mean() > 0.2
