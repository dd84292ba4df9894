from collections import OrderedDict, UserDict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from ensemblelab import compare
from ensemblelab.core.errors import InputError
from ensemblelab.pytorch import collect

Y = torch.arange(60) % 3
X = 2 * torch.eye(3)[Y] + torch.randn(60, 3, generator=torch.Generator().manual_seed(0))
IDS, MASK = torch.arange(60), torch.full_like(X, 2)


class Returns(nn.Module):
    def __init__(self, function=lambda x: x):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Masked(nn.Module):
    def forward(self, tokens, mask):
        return tokens * mask / 2


class Transformer(nn.Module):
    """Called as Hugging Face's models are: with labels, its first output would be a loss."""

    def forward(self, input_ids=None, attention_mask=None, labels=None):
        assert labels is None
        return OrderedDict(logits=input_ids * attention_mask / 2, hidden_states=None)


class TakesAnything(nn.Module):
    def forward(self, input_ids, **others):
        return input_ids * others["attention_mask"] / 2


def test_a_shuffling_loader_leaves_the_members_and_labels_aligned():
    loader = DataLoader(TensorDataset(X, Y), 16, shuffle=True, generator=torch.Generator().manual_seed(1))
    scores, labels = collect({"in place": Returns(lambda x: x.mul_(2)), "plain": Returns()}, loader)
    order = [X[:, 0].tolist().index(value) for value in scores["plain"][:, 0].tolist()]
    assert order != sorted(order) == list(range(60))
    np.testing.assert_array_equal(scores["in place"], 2 * X[order])
    np.testing.assert_array_equal(labels, Y[order])
    result = compare(scores, labels, methods=["average-logits"])
    assert result.table["accuracy"]["plain"] == pytest.approx((X.argmax(1) == Y).float().mean().item())


@pytest.mark.parametrize(
    ("model", "batch"),
    [
        (Returns(), (X, Y)),
        (Returns(), {"image": X, "label": Y, "id": IDS, "path": ["a.png"] * 60}),
        (Masked(), [X, MASK, Y]),
        (Masked(), ((X, MASK), Y)),
        (Masked(), ({"mask": MASK, "tokens": X}, Y)),
        (Transformer(), UserDict(input_ids=X, attention_mask=MASK, idx=IDS, labels=Y)),
        (TakesAnything(), {"input_ids": X, "attention_mask": MASK, "target": Y}),
        (Returns(lambda x: (x, "attention")), (X, Y)),
        (Returns(lambda x: {"out": x}), (X, Y)),
        (Returns(lambda x: SimpleNamespace(logits=x)), (X, Y.numpy())),
    ],
)
def test_every_form_of_batch_and_output_gives_the_same_arrays(model, batch):
    scores, labels = collect({"model": model}, [batch])
    np.testing.assert_array_equal(scores["model"], X)
    np.testing.assert_array_equal(labels, Y)


@pytest.mark.parametrize("batch", [X, [X], {"image": X}])
def test_a_test_loader_needs_no_labels(batch):
    scores, labels = collect([Returns(lambda x: x.bfloat16())], [batch])
    assert labels is None
    np.testing.assert_array_equal(scores["member-0"], X.bfloat16().float())


def test_an_ambiguous_batch_is_refused_until_it_is_unpacked():
    for batch in (X, Y, IDS), {"image": X, "label": Y, "target": IDS}, {"left": X, "right": X, "label": Y}:
        with pytest.raises(InputError, match="unpack"):
            collect({"model": Returns()}, [batch])
    _, labels = collect({"model": Returns()}, [(X, IDS, Y)], unpack=lambda batch: (batch[0], batch[2]))
    np.testing.assert_array_equal(labels, Y)


def test_models_are_scored_in_evaluation_mode_and_left_as_they_were():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(0.5), nn.Dropout(0.5).eval())
    scores, _ = collect({"model": model}, [(X, Y)], device="cpu")
    np.testing.assert_allclose(scores["model"], X, atol=1e-4)
    with pytest.raises(RuntimeError):
        collect({"model": model}, [(X[:, :2], Y)])
    assert [layer.training for layer in model.modules()] == [True, True, True, False]
    assert model[0].num_batches_tracked == 0


def test_each_batch_goes_to_the_device_of_its_model():
    model = Returns(lambda x: torch.full((len(x), 1), float(x.is_meta)))
    model.register_buffer("anchor", torch.zeros(1, device="meta"))
    assert collect({"model": model}, [(X, Y)])[0]["model"].all()


def test_progress_is_shown_unless_it_is_declined(capsys):
    for progress in True, False:
        collect({"model": Returns()}, [(X, Y)], progress=progress)
        assert bool(capsys.readouterr().err) == progress


@pytest.mark.parametrize(
    ("models", "loader"),
    [
        (Returns(), [(X, Y)]),
        ({}, [(X, Y)]),
        ({"function": torch.relu}, [(X, Y)]),
        ({"model": Returns()}, []),
        ({"model": Returns()}, [(X, Y[:5])]),
        ({"model": Returns(lambda x: x[..., None])}, [(X, Y)]),
        ({"model": Returns(lambda x: {"boxes": x, "masks": x})}, [(X, Y)]),
    ],
)
def test_unusable_input_is_refused(models, loader):
    with pytest.raises(InputError):
        collect(models, loader)


class Keys(nn.Module):
    """It notes what it gets beside its features."""

    def forward(self, pixel_values=None, input_values=None, attention_mask=None, **kwargs):
        self.seen = set(kwargs) | ({"attention_mask"} if attention_mask is not None else set())
        return torch.zeros(4, 3)


TEXT = {"input_ids": torch.ones(4, 3), "token_type_ids": torch.ones(4, 3), "attention_mask": torch.ones(4, 3)}
PIXELS = {"pixel_values": torch.ones(4, 3, 8, 8)}


@pytest.mark.parametrize(
    ("batch", "seen"),
    [
        (PIXELS | TEXT, set()),
        (PIXELS | {"inputs_embeds": torch.ones(4, 5, 2), "attention_mask": torch.ones(4, 5)}, set()),
        ({"input_values": torch.ones(4, 9), "attention_mask": torch.ones(4, 9)}, {"attention_mask"}),
        ({"input_values": torch.ones(4, 9)} | TEXT, set()),
        (TEXT, set(TEXT)),
    ],
)
def test_a_model_gets_no_mask_of_another_input(batch, seen):
    model = Keys()
    collect({"model": model}, [batch], progress=False)
    assert model.seen == seen


@pytest.mark.parametrize("container", [list, tuple])
def test_several_tensors_are_one_argument_where_forward_has_no_room_for_more(container):
    class Views(nn.Module):
        def forward(self, views, *, scale=1):
            return scale * (views[0] - views[1])

    class Pair(nn.Module):
        def forward(self, first, second):
            return first - second

    views = container(torch.randn(2, 6, 3))
    scores, _ = collect({"views": Views(), "pair": Pair()}, [(views, torch.arange(6) % 3)], progress=False)
    for each in scores.values():
        np.testing.assert_array_equal(each, views[0] - views[1])
