import copy
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

from ensemblelab import Ensemble, SuperLearner, Vote
from ensemblelab.core.errors import InputError
from ensemblelab.pytorch import collect, to_module
from ensemblelab.pytorch.modules import CascadeModule
from ensemblelab.tool.methods.catalogue import METHODS
from ensemblelab.tool.methods.convolution import ConvolutionStack
from ensemblelab.tool.methods.wrappers import OnSubset
from ensemblelab.tool.readers.options import Options

ROWS, NEW = 400, 100
NOISE = {"weak": 1.5, "fair": 1.0, "strong.v2": 0.7}
COSTS = {"weak": 1, "fair": 3, "strong.v2": 9}


class Slice(nn.Module):
    """A member whose scores are a part of the input."""

    def __init__(self, position, finish):
        super().__init__()
        self.position, self.finish = position, finish

    def forward(self, x):
        return self.finish(x[:, self.position])


class Case:
    """Three members of unequal skill, their validation scores, and new inputs."""

    def __init__(self, task="classification", columns=4, finish=lambda x: x):
        rng, rows = np.random.default_rng(0), ROWS + NEW
        if task == "classification":
            labels = rng.choice(columns, rows, p=np.arange(1, columns + 1) / np.arange(1, columns + 1).sum())
            signal = 1.5 * np.eye(columns)[labels]
        elif task == "multilabel":
            labels = 1 * (rng.random((rows, columns)) < 0.25)
            signal = 1.5 * labels - 1
        else:
            labels = rng.integers(1, 6, rows).astype(float)
            signal = labels[:, None] + 0.3
        x = np.stack([signal + rng.normal(0, noise, signal.shape) for noise in NOISE.values()], 1)
        x = torch.tensor(x, dtype=torch.float32)
        self.task, self.new = task, x[ROWS:]
        self.models = {name: Slice(n, finish) for n, name in enumerate(NOISE)}
        self.scores, self.labels = collect(self.models, [(x[:ROWS], labels[:ROWS])], progress=False)

    def fit(self, method, **options):
        with warnings.catch_warnings(action="ignore"):
            return Ensemble.fit(self.scores, self.labels, method, task=self.task, **options)

    def predict(self, ensemble):
        """What `Ensemble.predict` gives: the probabilities or numbers, and the decisions."""
        table = ensemble.predict(collect(self.models, [self.new], progress=False)[0])
        decided = table.filter(regex="^prediction").to_numpy().squeeze()
        if self.task == "regression":
            return table.get("value", table["prediction"]).to_numpy(), decided
        probabilities = table.filter(regex="^p_").to_numpy()
        return probabilities, decided if decided.size else probabilities > 0.5

    def check(self, ensemble):
        module, (expected, decided) = to_module(ensemble, self.models), self.predict(ensemble)
        output = module(self.new)
        assert output.dtype == torch.float32
        np.testing.assert_allclose(output, expected, atol=1e-5)
        np.testing.assert_allclose(module.decide(output), decided, atol=1e-5)
        return module


CASES = {task: Case(task) for task in METHODS}
CLASSES = CASES["classification"]


@pytest.mark.parametrize(("task", "method"), [(task, method) for task in METHODS for method in METHODS[task]])
def test_every_method_predicts_as_its_ensemble_does(task, method, tmp_path):
    CASES[task].fit(method).save(tmp_path / "ensemble.json")
    CASES[task].check(Ensemble.load(tmp_path / "ensemble.json"))


RULES = [("classification", "macro-f1"), ("classification", "qwk"), ("multilabel", "macro-f1"), ("regression", "qwk")]


@pytest.mark.parametrize(("task", "metric"), RULES)
def test_fitted_thresholds_make_the_decision(task, metric):
    case = CASES[task]
    ensemble = case.fit(case.fit("super-learner").schema.task.plain_average, metric=metric)
    module, plain = case.check(ensemble), to_module(case.fit(ensemble.method), case.models)
    assert (module.decide(module(case.new)) != plain.decide(plain(case.new))).any()


def test_a_regression_for_rmsle_is_combined_on_its_scale():
    case = Case("regression", finish=lambda x: x[:, 0])
    case.check(case.fit("super-learner", metric="rmsle"))


OUTPUTS = {
    "probabilities": ("classification", 4, lambda x: x.softmax(1)),
    "probabilities with zeros": ("classification", 4, lambda x: (x - 1e3 * (x < x.mean(1, True) - 1)).softmax(1)),
    "log-probabilities": ("classification", 4, lambda x: x.log_softmax(1)),
    "masked logits": ("classification", 4, lambda x: x.masked_fill(x < x.mean(1, True) - 1, -torch.inf)),
    "infinite log-odds": ("classification", 2, lambda x: (x[:, 1] - x[:, 0]) / ((x[:, 1] - x[:, 0]).abs() < 3)),
    "two logits": ("classification", 2, lambda x: x),
    "one logit": ("classification", 2, lambda x: x[:, 1] - x[:, 0]),
    "tied logits": ("classification", 2, lambda x: (x[:, 1] - x[:, 0]).clamp(-0.7, 1.3)),
    "one probability": ("classification", 2, lambda x: (x[:, 1:] - x[:, :1]).sigmoid()),
    "saturated probabilities of labels": ("multilabel", 3, lambda x: (9 * x).sigmoid()),
}


@pytest.mark.parametrize("output", OUTPUTS)
def test_any_kind_of_output_is_read_as_its_scores_were(output):
    case = Case(*OUTPUTS[output])
    case.check(case.fit("super-learner"))


@pytest.mark.parametrize(
    ("columns", "finish", "stated"),
    [
        (4, lambda x: x[:, [2, 0, 3, 1]], {"options": Options(order=dict.fromkeys(NOISE, ("2", "0", "3", "1")))}),
        (2, lambda x: x[:, 0] - x[:, 1], {"options": Options(order=dict.fromkeys(NOISE, ("0",)))}),
        (2, lambda x: x.softmax(1)[:, 0], {"positive": 0}),
    ],
)
def test_a_members_own_order_of_classes_is_kept(columns, finish, stated):
    case = Case("classification", columns, finish)
    module = case.check(case.fit("average-logits", **stated))
    np.testing.assert_allclose(module(case.new), case.new.mean(1).softmax(1), atol=1e-4)


@pytest.mark.parametrize("output", ["tied logits", "saturated probabilities of labels"])
def test_tied_scores_get_their_mid_rank(output):
    case = Case(*OUTPUTS[output])
    case.check(case.fit("average-ranks"))


@pytest.mark.parametrize(
    "limits", [{"method": "discrete-super-learner"}, {"method": "class-weights", "max_members": 1}]
)
def test_members_of_weight_zero_are_left_out(limits):
    ensemble = CLASSES.fit(**limits)
    assert list(CLASSES.check(ensemble).members) == [CLASSES.models["strong.v2"]]
    assert to_module(ensemble, {"strong.v2": CLASSES.models["strong.v2"]}).names == ["strong.v2"]


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_rows_prediction_does_not_depend_on_its_batch(output):
    case, rng = Case(*OUTPUTS[output]), np.random.default_rng(0)
    # Among the rows are some that are far surer than any of the fit's, and one that is all NaN.
    new = case.new[:24] * torch.tensor(rng.choice([1, 1, 5, 30], (24, 1, 1)), dtype=torch.float32)
    others = torch.cat([new, torch.full_like(new[:1], torch.nan)])
    for method in rng.permutation(list(METHODS[case.task]))[:5]:
        ensemble = case.fit(str(method))
        module = to_module(ensemble, case.models)
        alone = torch.cat([module(row[None]) for row in new])
        for size in 2, 3, 25:
            rows = torch.from_numpy(rng.permutation(25)[:size])
            real = rows < 24
            torch.testing.assert_close(module(others[rows])[real], alone[rows[real]], atol=1e-5, rtol=0)
        table = ensemble.predict(collect(case.models, [new], progress=False)[0], trust=list(NOISE))
        if method != "average-ranks":  # which turns float32's rounding of saturated scores into steps
            np.testing.assert_allclose(alone, table.filter(regex="^p_"), atol=1e-4)


@pytest.mark.parametrize("rule", ["majority", "unanimity"])
def test_a_vote_keeps_its_rejections(rule):
    ensemble = CLASSES.fit(Vote(rule))
    module, expected = to_module(ensemble, CLASSES.models), ensemble.model.predict(CLASSES.new.numpy())
    assert (expected == -1).any()
    np.testing.assert_array_equal(module.decide(module(CLASSES.new)), expected)


def test_a_module_takes_whatever_its_members_take():
    class Named(Slice):
        def forward(self, tokens, mask):
            return {"logits": tokens[:, self.position] * mask}

    ensemble = CLASSES.fit("cascade", costs=COSTS, budget=6)
    module = to_module(ensemble, {name: Named(n, None) for n, name in enumerate(NOISE)})
    mask = torch.rand(NEW, 1) + 0.5
    batch, expected = {"tokens": CLASSES.new / mask[..., None], "mask": mask}, CLASSES.predict(ensemble)[0]
    for output in module(batch), module(**batch), module(*batch.values()), module(batch["tokens"], mask=mask):
        np.testing.assert_allclose(output, expected, atol=1e-5)


def test_a_cascade_runs_each_member_only_on_the_rows_that_need_it():
    ensemble, models, rows = CLASSES.fit("cascade", costs=COSTS, budget=6), copy.deepcopy(CLASSES.models), []
    for name, model in models.items():
        model.register_forward_hook(lambda _, inputs, output, name=name: rows.append(COSTS[name] * len(output)))
    module, costs = to_module(ensemble, models), ensemble.model.cost(CLASSES.new.numpy())
    assert len(set(costs)) == 3
    together = module(CLASSES.new)
    assert sum(rows) == costs.sum()
    for row in costs.argmin(), costs.argmax():
        rows.clear()
        torch.testing.assert_close(module(CLASSES.new[[row]]), together[[row]])
        assert sum(rows) == costs[row] and all(rows)
    rows.clear()
    torch.testing.assert_close(to_module(ensemble, models, skip=False)(CLASSES.new), together)
    assert sum(rows) == NEW * costs.max()


def test_a_cascade_of_some_members_skips_too():
    inner = CLASSES.fit("cascade", costs=COSTS, budget=6)
    scores = {"spare": CLASSES.scores["weak"][::-1], **CLASSES.scores}
    with warnings.catch_warnings(action="ignore"):
        wide = Ensemble.fit(scores, CLASSES.labels, "average-logits")
    model = OnSubset(inner.model, [1, 2, 3]).fit(np.stack(list(scores.values()), 1), CLASSES.labels)
    module = CLASSES.check(replace(wide, model=model))
    assert isinstance(module, CascadeModule)
    assert "spare" not in module.names


class Sharpened(SuperLearner):
    def _combine(self, logits):
        return super()._combine(2 * logits)


@pytest.mark.parametrize("estimator", [LogisticRegression(), Sharpened()])
def test_an_estimator_without_a_form_of_ours_is_refused(estimator):
    with pytest.raises(InputError, match="own estimator"):
        to_module(CLASSES.fit(estimator), CLASSES.models)


def test_models_that_are_not_the_fitted_ones_are_refused():
    probabilities = Case(finish=lambda x: x.softmax(1))
    narrow = Case(columns=3, finish=lambda x: x[:, :3]).models
    for fitted, models in [
        (CLASSES, {"weak": CLASSES.models["weak"]}),
        (CLASSES, narrow),
        (CLASSES, probabilities.models),
        (probabilities, CLASSES.models),
    ]:
        with pytest.raises(InputError, match=r"weak|fair"):
            to_module(fitted.fit("average-logits"), models)(CLASSES.new)
    with pytest.raises(InputError, match=r"Ensemble\.fit"):
        to_module(SuperLearner(), CLASSES.models)


class Several(nn.Module):
    """Many modules in one graph, since each export takes seconds."""

    def __init__(self, modules):
        super().__init__()
        self.each = nn.ModuleList(modules)

    def forward(self, inputs):
        return [output for module, x in zip(self.each, inputs, strict=True) for output in module(x)]


def test_every_form_and_rule_survives_export_and_runs_in_onnx_runtime():
    onnxruntime = pytest.importorskip("onnxruntime")
    forms = "class-weights", "logistic-stacking", "average-then-temperature", "weighted-vote", "average-ranks"
    fits = [(CLASSES, CLASSES.fit(method, max_members=2)) for method in (*forms, ConvolutionStack((3,), steps=5))]
    fits += [(CASES[task], CASES[task].fit("super-learner", metric=metric, max_members=2)) for task, metric in RULES]
    fits += [(CASES["regression"], CASES["regression"].fit("super-learner", metric="rmsle"))]
    fits += [(case, case.fit("shrunk-super-learner")) for case in CASES.values()]
    for output, method in [
        ("one probability", "average-ranks"),
        ("probabilities with zeros", "average-logits"),
        ("masked logits", "average-logits"),
    ]:
        case = Case(*OUTPUTS[output])
        fits.append((case, case.fit(method, max_members=1)))
    several = Several([to_module(ensemble, case.models, decisions=True) for case, ensemble in fits]).eval()

    examples = [case.new[:3].clone() for case, _ in fits]
    program = torch.export.export(several, (examples,), dynamic_shapes=([{0: torch.export.Dim.DYNAMIC}] * len(fits),))
    session = onnxruntime.InferenceSession(torch.onnx.export(program, verbose=False).model_proto.SerializeToString())
    feed = {given.name: case.new.numpy() for given, (case, _) in zip(session.get_inputs(), fits, strict=True)}
    expected = [part for case, ensemble in fits for part in case.predict(ensemble)]
    for outputs in program.module()([case.new for case, _ in fits]), session.run(None, feed):
        for output, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(output, wanted, atol=1e-4)


def test_an_exported_cascade_still_skips():
    onnxruntime = pytest.importorskip("onnxruntime")

    class Picky(Slice):
        """Indexes out of bounds, and so fails, if it is run on a row that is marked with a large number."""

        def forward(self, x):
            return x[:, self.position] + torch.zeros(1, 4)[(x[:, 2, 0] > 100).long()]

    ensemble = CLASSES.fit("cascade", costs=COSTS, budget=6)
    expected, early = CLASSES.predict(ensemble)[0], ensemble.model.cost(CLASSES.new.numpy()) < 13
    marked = CLASSES.new.clone()
    marked[early, 2, 0] = 1000
    module = to_module(ensemble, CLASSES.models | {"strong.v2": Picky(2, None)})
    program = torch.export.export(module, (marked[:3],), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    session = onnxruntime.InferenceSession(torch.onnx.export(program, verbose=False).model_proto.SerializeToString())
    for rows in slice(None), early, [early.argmax()], [early.argmin()]:
        np.testing.assert_allclose(program.module()(marked[rows]), expected[rows], atol=1e-4)
        np.testing.assert_allclose(session.run(None, {"inputs": marked[rows].numpy()})[0], expected[rows], atol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_skipping_that_cannot_be_exported_is_refused():
    ensemble = CLASSES.fit("cascade", costs=COSTS, budget=6)
    models = {name: Slice(n, lambda x: torch.stack(list(x))) for n, name in enumerate(NOISE)}  # these loop over rows
    example = (CLASSES.new[:2],)
    for exporter in torch.export.export, torch.jit.trace:
        with pytest.raises(InputError, match="skip=False"):
            exporter(to_module(ensemble, models), example)
    program = torch.export.export(to_module(ensemble, models, skip=False), example)
    np.testing.assert_allclose(program.module()(*example), CLASSES.predict(ensemble)[0][:2], atol=1e-4)
