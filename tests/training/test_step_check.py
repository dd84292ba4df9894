"""Fast steps are held against eager ones. On a CPU, stand-ins play the compiler and the graph, rightly and wrongly."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest
import torch

import ensemblelab as el
from ensemblelab.core import step
from ensemblelab.core.data import DeviceData, epoch_plan, sample_weights
from ensemblelab.core.profiles import get_recipe
from ensemblelab.core.recipes import Sample
from ensemblelab.core.step import Speed, Stepper
from ensemblelab.models.building import build_any
from ensemblelab.training import step_check, worker
from ensemblelab.training.step_check import fastest_stepper
from tiny import BRIEF, NIN, RESNET, digits, needs_gpu, train_here

DATA = DeviceData(digits(), torch.device("cpu"))
BOTH = Speed(compile=True, graph=True)


def right_block(block, x):
    return block(x)


def wrong_output(block, x):
    return 1.2 * block(x)


def wrong_gradient(block, x):
    y = block(x)
    return 0.9 * y + 0.1 * y.detach()


def not_finite(block, x):
    return block(x) * torch.nan


def failing(block, x):
    raise RuntimeError("the compiler gave up")


def right_replay(stepper):
    stepper._step()


def frozen_batch(stepper):
    stepper.cursor.zero_()
    stepper._step()


def frozen_rate(stepper):
    stepper.rates.fill_(stepper.rates[0].item())
    stepper._step()


def lost_statistics(stepper):
    before = [buffer.clone() for buffer in stepper.network.buffers()]
    stepper._step()
    for buffer, value in zip(stepper.network.buffers(), before, strict=True):
        buffer.copy_(value)


@pytest.fixture
def pretend(monkeypatch):
    def use(compiled, replay):
        monkeypatch.setattr(step, "compiled_apply", lambda: compiled)
        monkeypatch.setattr(Stepper, "_capture", lambda self: SimpleNamespace(replay=lambda: replay(self)))

    return use


def fastest(recipe, speed=BOTH):
    return fastest_stepper(recipe, DATA, epoch_plan(recipe, sample_weights(recipe, DATA.source), 0), speed)


@pytest.mark.parametrize(
    ("compiled", "replay", "expected"),
    [
        *((wrong, right_replay, Speed(graph=True)) for wrong in (wrong_output, wrong_gradient, not_finite, failing)),
        *((right_block, wrong, Speed(compile=True)) for wrong in (frozen_batch, frozen_rate, lost_statistics)),
        (wrong_gradient, frozen_rate, Speed()),
    ],
)
def test_the_fastest_form_that_agrees_is_used(pretend, compiled, replay, expected):
    pretend(compiled, replay)
    with pytest.warns(UserWarning):
        assert fastest(RESNET).speed == expected


@pytest.mark.parametrize("recipe", [RESNET, NIN, replace(RESNET, optimiser="muon", scales=(0.5, 1.0))])
def test_a_right_step_is_kept_with_its_dropout_and_its_start(pretend, recipe):
    pretend(right_block, right_replay)
    checked, fresh = fastest(recipe), fastest(recipe, Speed())
    assert checked.speed == BOTH and str(checked.network) == str(fresh.network)
    assert all(torch.equal(*pair) for pair in zip(checked.tensors(), fresh.tensors(), strict=True))


def test_dropout_hides_no_fault(pretend):
    pretend(wrong_gradient, right_replay)
    with pytest.warns(UserWarning):
        assert fastest(NIN).speed == Speed(graph=True)


def other_rounding(block, x):
    """Right, but rounded only once, as a compiled block nearly is."""
    with torch.autocast("cpu", enabled=False):
        return block(x.float()).bfloat16().float()


def transposed_gradients(stepper):
    kernels = [weight for weight in stepper.network.parameters() if weight.ndim == 4]
    hooks = [kernel.register_hook(lambda gradient: gradient.transpose(2, 3)) for kernel in kernels]
    stepper._step()
    for hook in hooks:
        hook.remove()


@pytest.mark.parametrize("run", ["resnet32", "resnet56", "resnet110-run0", "nin", "vgg16", "googlenet-run0"])
def test_the_papers_networks_pass_with_other_rounding_and_fail_with_transposed_gradients(run, pretend):
    """The steps are in bf16, whose noise is what could hide a fault."""
    recipe = get_recipe(run)
    network = replace(recipe.architecture, width=0.25 if run == "vgg16" else 1)  # in full, it would need gigabytes
    recipe = replace(recipe, architecture=network, batch=8, sample=Sample(24), scales=(0.5,))
    plan, speed = epoch_plan(recipe, sample_weights(recipe, DATA.source), 0), replace(BOTH, bf16=True)
    reference = step_check.EagerReference(recipe, DATA, plan, bf16=True)
    pretend(other_rounding, right_replay)
    stepper = Stepper(recipe, DATA, len(plan), speed, step_check.build_without_dropout)
    reference.check(stepper)
    stepper.graphs[0.5].replay = lambda: transposed_gradients(stepper)
    with pytest.raises(step_check.Disagreement, match="updates"):
        reference.check(stepper)


@needs_gpu
def test_on_cuda_a_network_that_reads_a_value_back_trains_without_a_graph(monkeypatch):
    def reading_back(*arguments):
        network = build_any(*arguments)
        network[0].register_forward_hook(lambda _, __, output: output + 0 * output.sum().item())
        return network

    data = DeviceData(digits(), torch.device("cuda"))
    plan = epoch_plan(RESNET, sample_weights(RESNET, data.source), 0)
    with torch.cuda.stream(torch.cuda.Stream()):
        with monkeypatch.context() as patch, pytest.warns(UserWarning, match="synchroniz"):
            patch.setattr(step_check, "build_any", reading_back)
            assert fastest_stepper(RESNET, data, plan, Speed(graph=True)).speed == Speed()
        assert fastest_stepper(RESNET, data, plan, Speed(graph=True)).speed == Speed(graph=True)


def test_rounding_in_bf16_is_no_disagreement(pretend):
    pretend(right_block, right_replay)
    assert fastest(replace(BRIEF, batch=8), replace(BOTH, bf16=True)).speed == replace(BOTH, bf16=True)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the capture must fail")
def test_a_run_says_and_records_the_form_that_it_used(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(worker, "announced_speed", lambda *_: BOTH)
    monkeypatch.setattr(step, "compiled_apply", lambda: failing)
    with pytest.warns(UserWarning) as caught:
        assert train_here(tmp_path, [BRIEF]) == {}
    assert "the compiler gave up" in str(caught[0].message) and str(Speed()) in capsys.readouterr().out
    assert el.load_library(tmp_path).record("resnet")["speed"] == vars(Speed())


def test_every_thread_may_compile_many_kinds_of_block(monkeypatch):
    graphs = []

    def counting_backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=counting_backend))
    compiled = step.compiled_apply.__wrapped__()
    with ThreadPoolExecutor(1) as pool:
        list(pool.map(lambda width: compiled(torch.nn.Linear(width, 1), torch.ones(width)), range(2, 12)))
    torch.compiler.reset()
    assert len(graphs) == 10  # torch's own limit is 8


def test_cudnn_searches_only_in_the_precision_that_will_train(monkeypatch):
    searching = {}

    def noting_trial(stepper, *_, **__):
        searching[stepper.speed.bf16] = torch.backends.cudnn.benchmark
        return {}

    monkeypatch.setattr(step_check, "trial", noting_trial)
    monkeypatch.setattr(Stepper, "_warm_up", lambda _: None)  # emulated bf16 is slow
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    step_check.EagerReference(RESNET, DeviceData(digits(), torch.device("cpu")), [None], bf16=True)
    assert searching == {False: False, True: True}
