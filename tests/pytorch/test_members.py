"""Members as they really come, in `collect` and in the served module."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn

from ensemblelab import Ensemble, InputError
from ensemblelab.pytorch import collect, layers, to_module

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
RANDOM = torch.Generator().manual_seed(0)
Y = torch.arange(201) % 3
X = 1.5 * torch.eye(3)[Y].repeat(1, 2) + torch.randn(201, 6, generator=RANDOM)
MASK = torch.rand(201, 6, generator=RANDOM) + 0.5
ROWS = {0: torch.export.Dim.DYNAMIC}
MEAN = ((X[:, :3] + X[:, 3:]) / 2).softmax(1)


class Half(nn.Module):
    """Its scores are one half of the masked input, unless its dropout is on."""

    def __init__(self, half):
        super().__init__()
        self.dropout = nn.Dropout()
        self.register_buffer("chosen", torch.eye(6)[:, 3 * half : 3 * half + 3])

    def forward(self, tokens, mask):
        return self.dropout(tokens / mask) @ self.chosen


class Trains(Half):
    def train(self, data=None):
        raise AssertionError("A training run began.")


class Squeezes(Half):
    def forward(self, tokens, mask):
        return super().forward(tokens, mask).squeeze()


def halves(kind=Half):
    return {"a": kind(0), "b": kind(1)}


def exported(model, *arguments, **keywords):
    return torch.export.export(model.eval(), arguments, keywords, dynamic_shapes=(ROWS, ROWS)).module()


FORMS = {
    "traced": lambda half: torch.jit.trace(Half(half).eval(), (X, MASK)),
    "scripted": lambda half: torch.jit.script(Half(half)),
    "frozen": lambda half: torch.jit.freeze(torch.jit.script(Half(half).eval())),
    "exported": lambda half: exported(Half(half), X, MASK),
    "exported by keyword": lambda half: exported(Half(half), tokens=X, mask=MASK),
    "compiled": lambda half: torch.compile(Half(half), backend="eager"),
    "parallel": lambda half: nn.DataParallel(Half(half)),
    "with a train that trains": Trains,
    "inside another": lambda half: nn.DataParallel(Trains(half)),
    "squeezing": Squeezes,
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_of_module_is_scored_and_served(form):
    models = {"a": FORMS[form](0), "b": FORMS[form](1)}
    tuples = list(zip((X * MASK).split(100), MASK.split(100), Y.split(100), strict=True))  # the last has one row
    dicts = [{"mask": mask, "tokens": tokens, "idx": labels, "label": labels} for tokens, mask, labels in tuples]
    for loader in tuples, dicts:
        scores, labels = collect(models, loader, progress=False)
        np.testing.assert_allclose(np.hstack([scores["a"], scores["b"]]), X, atol=1e-5)
    module = to_module(Ensemble.fit(scores, labels, "average-logits"), models).train().eval()
    torch.testing.assert_close(module(X * MASK, MASK), MEAN)
    torch.testing.assert_close(module(tokens=(X * MASK)[:1], mask=MASK[:1]), MEAN[:1])


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("squeeze", [lambda x: x.squeeze(), lambda x: x.squeeze(0), lambda x: x.squeeze(1)])
def test_one_squeezed_column_keeps_its_rows(squeeze):
    scores, _ = collect({"a": Applies(squeeze)}, X[:, :1].split(100), progress=False)
    np.testing.assert_array_equal(scores["a"].ravel(), X[:, 0])


def test_a_member_that_was_exported_for_one_size_of_batch_is_named():
    model = torch.export.export(Half(0).eval(), (X, MASK)).module()
    with pytest.raises(InputError, match=r"fixed .*dynamic_shapes"):
        collect({"fixed": model}, [(X[:5], MASK[:5])], progress=False)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("record", [torch.jit.trace, lambda model, inputs: torch.export.export(model, inputs).module()])
@pytest.mark.parametrize("layer", [nn.Dropout(0.1), nn.BatchNorm1d(6)])
def test_a_graph_that_was_recorded_in_training_mode_is_refused(record, layer):
    model = nn.Sequential(nn.Dropout(0.0), layer)
    with pytest.raises(InputError, match="training mode"):
        collect({"a": record(model.train(), (X,))}, [X], progress=False)
    layer.eval()
    np.testing.assert_allclose(collect({"a": record(model, (X,))}, [X], progress=False)[0]["a"], model(X).detach())


class Optional(nn.Module):
    def forward(self, input_ids, mask=None, lengths=None, head_mask=None):
        return input_ids


@pytest.mark.parametrize(
    "batch",
    [
        {"input_ids": X, "attention_mask": MASK},
        {"input_ids": X, "length": Y},
        {"tokens": X, "mask": MASK},
        (X, MASK),
    ],
)
def test_no_input_is_dropped_in_silence(batch):
    with pytest.raises(InputError, match="mask"):
        collect({"a": Optional()}, [batch], progress=False)


def test_what_a_member_has_no_use_for_is_left_out():
    batch = {"input_ids": X, "mask": MASK, "token_type_ids": MASK, "special_tokens_mask": MASK, "idx": Y}
    np.testing.assert_array_equal(collect({"a": Optional()}, [batch], progress=False)[0]["a"], X)


TEXTS = [f"row {row}" for row in range(len(X))]


def reads_texts(half):
    return Applies(lambda texts: X[[int(text[4:]) for text in texts], 3 * half : 3 * half + 3])


def cascade(scores, labels):
    ensemble = Ensemble.fit(scores, labels, "cascade", costs=dict(zip(scores, (1, 4), strict=True)), budget=3.5)
    assert len(set(ensemble.model.cost(np.stack(list(scores.values()), 1)))) == 2
    return ensemble, ensemble.predict(scores).filter(regex="^p_").to_numpy()


@pytest.mark.parametrize("batch", [(TEXTS, Y), [tuple(TEXTS), Y], {"sentence": TEXTS, "idx": Y, "label": Y}])
def test_members_may_take_lists_of_strings(batch):
    models = {"a": reads_texts(0), "b": reads_texts(1)}
    ensemble, expected = cascade(*collect(models, [batch], progress=False))
    np.testing.assert_allclose(to_module(ensemble, models)(TEXTS), expected, atol=1e-5)
    assert collect(models, [TEXTS[:2]], progress=False)[1] is None


def test_each_member_may_have_its_own_inputs():
    models = {"a": reads_texts(0), "b": Half(1)}
    inputs = {"a": TEXTS, "b": {"tokens": X * MASK, "mask": MASK}}
    scores, labels = collect(models, [inputs | {"labels": Y}], progress=False)
    np.testing.assert_allclose(np.hstack([scores["a"], scores["b"]]), X, atol=1e-5)
    ensemble, expected = cascade(scores, labels)
    module = to_module(ensemble, models)
    for output in module(inputs), module(**inputs):
        np.testing.assert_allclose(output, expected, atol=1e-5)
    with pytest.raises(InputError, match="none for b"):
        module({"a": TEXTS})


@pytest.fixture(scope="module")
def fitted():
    return cascade(*collect(halves(), [(X * MASK, MASK, Y)], progress=False))


@pytest.mark.parametrize("by_keyword", [False, True])
def test_exported_inputs_keep_their_names(fitted, by_keyword):
    ensemble, expected = fitted
    inputs = {"tokens": X * MASK, "mask": MASK}
    arguments, keywords = ((), inputs) if by_keyword else (tuple(inputs.values()), {})
    module = pickle.loads(pickle.dumps(copy.deepcopy(to_module(ensemble, halves()))))
    program = torch.export.export(module, arguments, keywords, dynamic_shapes={"tokens": ROWS, "mask": ROWS})
    assert program.graph_signature.user_inputs == ("tokens", "mask")
    np.testing.assert_allclose(program.module()(*arguments, **keywords), expected, atol=1e-5)


def test_a_cascade_with_its_members_own_inputs_runs_in_onnx_runtime(fitted):
    onnxruntime = pytest.importorskip("onnxruntime")
    ensemble, expected = fitted
    inputs = {name: {"tokens": X * MASK, "mask": MASK.clone()} for name in "ab"}
    shapes = {name: {"tokens": ROWS, "mask": ROWS} for name in "ab"}
    program = torch.onnx.export(to_module(ensemble, halves()), kwargs=inputs, dynamic_shapes=shapes, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    feed = {f"{name}_{key}": value[:7].numpy() for name, own in inputs.items() for key, value in own.items()}
    np.testing.assert_allclose(session.run(None, feed)[0], expected[:7], atol=1e-4)


@pytest.mark.parametrize("method", ["vote", "average-then-temperature", "super-learner"])
def test_the_members_alone_follow_a_cast_to_half_precision(method):
    scores = {"a": X[:, :3].half().numpy(), "b": X[:, 3:].half().numpy()}
    ensemble = Ensemble.fit(scores, Y, method)
    module = to_module(ensemble, halves()).half()
    output = module(X.half(), torch.ones_like(X).half())
    np.testing.assert_allclose(output, ensemble.predict(scores).filter(regex="^p_"), atol=1e-5)
    assert {buffer.dtype for buffer in module.float().buffers()} == {torch.float32}


def test_no_float64_goes_to_a_device_that_lacks_it(fitted, monkeypatch):
    monkeypatch.setattr(layers, "WITHOUT_FLOAT64", "meta")  # it stands in for Apple's "mps"
    module = to_module(fitted[0], halves())
    assert module.to("cpu").combine.numbers0.dtype == torch.float64
    assert {(buffer.is_meta, buffer.dtype) for buffer in module.to("meta").buffers()} == {(True, torch.float32)}


def test_two_hugging_face_models_with_their_own_tokenizers():
    transformers = pytest.importorskip("transformers")
    sources = {"minilm": "sentence-transformers/all-MiniLM-L6-v2", "gpt2": "distilbert/distilgpt2"}
    texts = [f"The {thing} was {word}." for thing in ("film", "old hotel") for word in ("good", "bad", "a joy", "dull")]
    models, inputs = {}, {}
    torch.manual_seed(0)  # for the heads, which are new
    for name, source in sources.items():
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(source)
            tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
            classifier = transformers.AutoModelForSequenceClassification
            models[name] = classifier.from_pretrained(source, num_labels=2, pad_token_id=tokenizer.pad_token_id)
        except OSError as error:
            pytest.skip(f"{source} cannot be downloaded: {error}")
        inputs[name] = tokenizer(texts, padding=True, return_tensors="pt")
    scores, labels = collect(models, [inputs | {"labels": torch.arange(8) % 2}], progress=False)
    with torch.no_grad():
        logits = torch.stack([models[name](**inputs[name]).logits for name in sources])
        served = to_module(Ensemble.fit(scores, labels, "average-logits"), models)(inputs)
    torch.testing.assert_close(served, logits.mean(0).softmax(1))
