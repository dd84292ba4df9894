"""Calling a user's module on a batch, whatever it takes and returns."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from inspect import Parameter
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ensemblelab.core.errors import InputError, listed
from ensemblelab.pytorch.user_modules import device_of, parameters_of, required_inputs

ID_KEYS = "id", "idx", "index"  # of the rows' numbers, which Hugging Face's data sets keep beside the text
MASK = re.compile("mask|attn|pad")  # as in attention_mask, attn and src_key_padding


class Call(NamedTuple):
    """The arguments of one forward pass."""

    positional: tuple[Any, ...]
    named: dict[str, Any]

    def map(self, function: Callable[[Any], Any]) -> "Call":
        """Apply the function to each tensor or list that has a row for each example."""
        return Call(*map_rows(function, [list(self.positional), self.named]))

    def has_one_row(self) -> bool:
        lengths: list[int] = []
        self.map(lambda rows: lengths.append(len(rows)))
        return lengths[:1] == [1]


def is_list_of_examples(value: Any) -> bool:
    """Tell a list of texts or pictures, which is one argument, from a list of arguments."""
    if not isinstance(value, tuple | list) or not value:
        return False
    return not any(isinstance(item, Tensor | np.ndarray | Mapping | tuple | list | Number | None) for item in value)


def map_rows(function: Callable[[Any], Any], value: Any) -> Any:
    """Copy nested tuples, lists and mappings, applying the function to whatever has rows."""
    if (isinstance(value, Tensor) and value.ndim) or is_list_of_examples(value):
        return function(value)
    if isinstance(value, Mapping):
        return {key: map_rows(function, item) for key, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)([map_rows(function, item) for item in value])
    return value


def moved(tensor: Tensor, device: torch.device | None) -> Tensor:
    """Move a tensor. Unlike `Tensor.to`, this leaves no device in an exported graph when there is nowhere to go."""
    return tensor if device is None or device == tensor.device else tensor.to(device)


def calls_for(models: Mapping[str, nn.Module], inputs: Any) -> list[Call]:
    """Return each model's arguments: from its own entry, if the batch has entries by the models' names."""
    entries = inputs if isinstance(inputs, Mapping) else {}
    # A model called "image" whose forward takes `image` is given that argument, like any other.
    named = [name for name in models if name in entries and name not in parameters_of(models[name])]
    if not named:
        return [call_for(name, model, inputs) for name, model in models.items()]
    if lacking := [name for name in models if name not in entries]:
        raise InputError(f"The batch has inputs for {listed(named)}, but none for {listed(lacking)}.")
    return [call_for(name, model, entries[name]) for name, model in models.items()]


def call_for(name: str, model: nn.Module, inputs: Any) -> Call:
    """Return one model's arguments. A tuple gives them by position, and a mapping by name."""
    if isinstance(inputs, Mapping):
        return call_by_name(name, model, inputs)
    if isinstance(inputs, tuple | list) and not is_list_of_examples(inputs):
        kinds = [parameter.kind for parameter in parameters_of(model).values()]
        room = sum(kind <= Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
        if len(inputs) <= room or Parameter.VAR_POSITIONAL in kinds:  # otherwise it is one argument, such as views
            return Call(tuple(inputs), {})
    return Call((inputs,), {})


def call_by_name(name: str, model: nn.Module, inputs: Mapping[str, Any]) -> Call:
    """Give a model what its `forward` has a use for, out of a batch that may also hold ids and paths."""
    parameters = parameters_of(model)
    tensors = {key: value for key, value in inputs.items() if isinstance(value, Tensor)}
    foreign = foreign_sequences(tensors, parameters).difference(required_inputs(model))
    inputs, tensors = ({key: each[key] for key in each if key not in foreign} for each in (inputs, tensors))
    arguments = {key: value for key, value in inputs.items() if key in parameters}
    if not arguments:
        # forward(x) meets {"image": ..., "path": ...}, or forward(texts) meets {"sentence": ..., "idx": ...}.
        matrices = [key for key in tensors if tensors[key].ndim > 1]
        features = matrices or [key for key in inputs if key not in ID_KEYS]
        if len(features) == 1:
            return Call((inputs[features[0]],), {})
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        arguments = tensors | arguments
    lacks_one = any(key not in arguments for key in required_inputs(model))
    unfilled = [key for key in parameters if key not in inputs]
    unasked = [key for key in tensors if key not in parameters]
    if not arguments or lacks_one or is_misnamed(unasked, unfilled, list(parameters.keys() - unfilled)):
        raise InputError(
            f"{name} takes {listed(parameters)}, but the batch has {listed(inputs)}. "
            "Rename them, or say which are the inputs with collect's `unpack`."
        )
    return Call((), arguments)


def foreign_sequences(tensors: Mapping[str, Tensor], parameters: Mapping[str, Parameter]) -> set[str]:
    """Find a mask of shape (n, tokens) that belongs to inputs which the model does not name, and those inputs.

    Beside a text model, a ViT would otherwise apply the text's attention_mask to its patches.
    """
    masks = {key for key in tensors if MASK.search(key)}
    own, foreign = (tensors.keys() & parameters.keys()) - masks, set()
    for mask in masks:
        if own and tensors[mask].ndim == 2:
            length = tensors[mask].shape[1]
            # Tokens, their embeddings and spectrograms have the mask's length on some axis. Images have more axes.
            covered = {key for key, tensor in tensors.items() if tensor.ndim <= 3 and length in tensor.shape[1:]}
            if covered - masks and not covered & own:
                foreign |= covered
    return foreign


def is_misnamed(unasked: list[str], unfilled: list[str], filled: list[str]) -> bool:
    """Tell whether a tensor that the model does not ask for is meant for an optional parameter that gets nothing.

    forward(input_ids, mask=None) would drop an attention_mask, and pool over the padding. But a model that has its
    mask may leave others unfilled, as Hugging Face's leave head_mask.
    """
    has_mask = any(map(MASK.search, filled))
    if not has_mask and any(map(MASK.search, unasked)) and any(map(MASK.search, unfilled)):
        return True
    return any(get_close_matches(key, unfilled, cutoff=0.85) for key in unasked)  # such as length and lengths


def scores_in(name: str, output: Any) -> Tensor:
    """Find the scores in a model's output: a tensor, the `logits` of a mapping or an object, or a tuple's first."""
    if isinstance(output, Mapping) and "logits" in output:
        output = output["logits"]
    elif isinstance(output, Mapping) and len(output) == 1:
        [output] = output.values()
    elif not isinstance(output, Tensor) and hasattr(output, "logits"):
        output = output.logits
    elif isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, Tensor):
        found = f"the keys {listed(output)}" if isinstance(output, Mapping) else f"a {type(output).__name__}"
        raise InputError(f"{name} returned {found}, and no `logits`. Wrap it in a module that returns its scores.")
    return output


def run_exported(name: str, model: Any, call: Call) -> Any:
    """Call a module from torch.export, which takes each argument only as it was exported: by position or by name."""
    values = dict(zip(parameters_of(model), call.positional, strict=False)) | call.named
    _, keywords = model._in_spec.unflatten([None] * model._in_spec.num_leaves)
    positional = [values[key] for key in parameters_of(model) if key not in keywords]
    try:
        return model(*positional, **{key: values[key] for key in keywords})
    except (AssertionError, RuntimeError) as error:  # above all a last batch that is smaller than the example
        raise InputError(f"{name} cannot take this batch ({error}). Give torch.export `dynamic_shapes`.") from error


def run(name: str, model: nn.Module, call: Call) -> Tensor:
    """Return the model's scores. It gets its own copy of the batch, since some normalise their input in place."""
    device = device_of(model)
    call = call.map(lambda rows: moved(rows, device).clone() if isinstance(rows, Tensor) else rows[:])
    is_exported = getattr(model, "_in_spec", None) is not None
    output = run_exported(name, model, call) if is_exported else model(*call.positional, **call.named)
    scores = scores_in(name, output)
    # A model that ends in squeeze() drops the axis of the rows when a last batch has only one.
    if scores.ndim < 2 and not torch.compiler.is_exporting() and call.has_one_row():
        return scores.reshape(1, -1).squeeze(1)
    if scores.ndim not in (1, 2):
        raise InputError(f"{name} returned the shape {tuple(scores.shape)}, where (examples, classes) is needed.")
    return scores
