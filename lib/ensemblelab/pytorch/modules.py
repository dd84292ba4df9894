"""A fitted ensemble and its members as one module."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.predictors import Form
from ensemblelab.pytorch.calling import Call, calls_for, moved, run
from ensemblelab.pytorch.layers import FormLayer, QuorumLayer
from ensemblelab.pytorch.to_logits import ToLogits
from ensemblelab.pytorch.user_modules import Models, by_name, device_of, required_inputs, set_mode
from ensemblelab.tool.methods.other_predictors import Stages, Subset
from ensemblelab.tool.methods.rules import Offsets, Thresholds

if TYPE_CHECKING:  # so that `collect` imports without pandas or scikit-learn
    from ensemblelab.tool.compare.ensemble import Ensemble

QUORUMS = {"majority": 0.5, "unanimity": 1 - 1e-6}  # the share of the vote that a winner must exceed
WITHOUT_SKIPPING = "to_module(..., skip=False) gives the same numbers by running every member on every row."


class EnsembleModule(nn.Module):
    """It takes what its members take, and returns what `Ensemble.predict` does. `to_module` makes one.

    Attributes
    ----------
    names : list of str
        The members that it runs.
    members : torch.nn.ModuleList
        Their modules.
    classes : list of str
        What the columns of its output, and the numbers from `decide`, stand for.
    """

    def __init__(self, ensemble: Ensemble, models: Mapping[str, nn.Module], used: list[int], decisions: bool) -> None:
        super().__init__()
        schema = ensemble.schema
        self.names, self.classes = [schema.names[n] for n in used], list(schema.classes.names)
        if missing := [name for name in self.names if name not in models]:
            raise InputError(f"The ensemble needs {listed(missing)}, but the models are {listed(models)}.")
        self.used, self.all_members, self.decisions = used, len(schema.members), decisions
        self.members = nn.ModuleList(models[name] for name in self.names)
        self.readers = nn.ModuleList(ToLogits(schema.members[n], schema) for n in used)
        self.combine = FormLayer(ensemble.model.form)
        self.rule = decision_rule(ensemble)
        for part in self.readers, self.combine, self.rule:
            part.to(device_of(self.members))
        self.name_inputs()

    def name_inputs(self) -> None:
        """Show exporters the members' own signature, if they all need the same several arguments.

        An exported graph takes its inputs' names from the signature, and would otherwise have `inputs` and `more_0`.
        """
        names, *others = map(required_inputs, self.members)
        if len(names) > 1 and all(other == names for other in others):
            forward: Any = partial(type(self).forward, self)
            own = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=None) for name in names]
            more = Parameter("more", Parameter.VAR_POSITIONAL), Parameter("named", Parameter.VAR_KEYWORD)
            forward.__signature__ = Signature([*own, *more])
            self.forward = forward  # type: ignore[method-assign]

    def train(self, mode: bool = True) -> Self:
        """Set the mode, without calling a member's `train` that is no switch of modes."""
        self.training = mode
        for part in self.readers, self.combine, self.rule, *self.members:
            set_mode(part, mode)
        return self

    def forward(self, inputs: Any = None, *more: Any, **named: Any) -> Tensor | tuple[Tensor, Tensor]:
        predicted = self.combine(self.member_scores(inputs, *more, **named))
        if self.decisions:
            return predicted.float(), self.decide(predicted)
        return predicted.float()

    def decide(self, predicted: Tensor) -> Tensor:
        """Turn this module's output into class numbers, 0 or 1 for each label, or numbers, by the fitted thresholds."""
        return self.rule(predicted)

    def member_scores(self, inputs: Any = None, *more: Any, **named: Any) -> Tensor:
        """Return the logits (n, the ensemble's members, classes), with zeros wherever a member was not asked."""
        if inputs is not None and (more or named):
            calls = [Call((inputs, *more), named)] * len(self.members)
        else:
            calls = calls_for(dict(zip(self.names, self.members, strict=True)), named or inputs)
        answers = self.ask_all(calls)
        scores = [torch.zeros_like(answers[0])] * self.all_members
        for member, answer in zip(self.used, answers, strict=False):  # a cascade may stop early
            scores[member] = answer
        return torch.stack(scores, 1)

    def ask(self, n: int, call: Call) -> Tensor:
        """Return the scores of the n-th member that it runs."""
        return self.readers[n](run(self.names[n], self.members[n], call))

    def ask_all(self, calls: list[Call]) -> list[Tensor]:
        return [self.ask(n, call) for n, call in enumerate(calls)]


class CascadeModule(EnsembleModule):
    """It runs each member only on the rows that those before it left unsure."""

    def ask_all(self, calls: list[Call]) -> list[Tensor]:
        if torch.jit.is_tracing():
            raise InputError(
                "A TorchScript trace would record which members this one batch needed. Use torch.export, or "
                f"torch.onnx.export with dynamo=True. Or else: {WITHOUT_SKIPPING}"
            )
        form = self.combine.on_tensors()
        stages: Any = form.form if isinstance(form, Subset) else form
        logits = [self.ask(0, calls[0])]
        unsure = torch.ones_like(logits[0][:, 0], dtype=torch.bool)
        for n in range(1, len(calls)):
            _, still_unsure = stages.stage(torch.stack(logits, 1))
            unsure = unsure & still_unsure
            if torch.compiler.is_exporting():
                logits.append(self.ask_in_graph(n, calls[n], unsure, logits[0]))
            elif unsure.any():
                logits.append(self.ask_some(n, calls[n], unsure, logits[0]))
            else:
                break
        return logits

    def ask_some(self, n: int, call: Call, wanted: Tensor, like: Tensor) -> Tensor:
        """Return the member's logits for the wanted rows, of which there must be one, and zeros for the others."""
        rows = wanted.nonzero()[:, 0]
        torch._check(rows.shape[0] > 0)

        def wanted_rows(values: Any) -> Any:
            if isinstance(values, Tensor):
                return values[moved(rows, values.device)]
            return [values[row] for row in rows.tolist()]

        return torch.zeros_like(like).index_copy(0, rows, self.ask(n, call.map(wanted_rows)))

    def ask_in_graph(self, n: int, call: Call, wanted: Tensor, like: Tensor) -> Tensor:
        """Do as `ask_some`, under a condition that the exported graph keeps: in ONNX, an If node."""
        try:
            return torch.cond(
                wanted.any(), lambda: self.ask_some(n, call, wanted, like), lambda: torch.zeros_like(like)
            )
        except Exception as error:  # Dynamo and the shape solver raise many kinds
            raise InputError(
                f"The cascade's skipping cannot be exported: torch cannot trace {self.names[n]} on a number of rows "
                f"that depends on the data. {WITHOUT_SKIPPING}"
            ) from error


def decision_rule(ensemble: Ensemble) -> nn.Module:
    """Return the fitted thresholds; or else the number as it is, the likeliest class, or the labels above one half."""
    task, classes = ensemble.schema.task, len(ensemble.schema.classes.names)
    vote = getattr(ensemble.model, "estimator_", ensemble.model)  # it is wrapped where it sees only some members
    if getattr(vote, "rule", None) in QUORUMS:
        return QuorumLayer(share=QUORUMS[vote.rule])
    if ensemble.rule:
        return FormLayer(ensemble.rule)
    if task.numeric:
        return nn.Identity()
    if task.exclusive:
        return FormLayer(Offsets(np.zeros(classes)))
    return FormLayer(Thresholds(np.full(classes, 0.5)))


def form_of(ensemble: Ensemble) -> Form:
    """Return the fitted form. A user's subclass may inherit one and predict otherwise, so it is tried on scores."""
    model, schema = ensemble.model, ensemble.schema
    form = getattr(model, "form", None)
    if form and not ensemble.custom:
        return form
    if form:
        columns = () if schema.task.numeric else (len(schema.classes.names),)
        scores = np.random.default_rng(0).normal(scale=3, size=(20, len(schema.members), *columns))
        scores[:, ~ensemble.needed] = 0
        predict = model.predict if schema.task.numeric else model.predict_proba
        if np.allclose(form(scores), predict(scores)):
            return form
    raise InputError(f"{ensemble.method} is your own estimator, which has no torch form. Fit a built-in method.")


def to_module(ensemble: Ensemble, models: Models, *, decisions: bool = False, skip: bool = True) -> EnsembleModule:
    """One module that runs the members and combines them as the ensemble does.

    Parameters
    ----------
    ensemble : Ensemble
        From `Ensemble.fit`, `Ensemble.load` or `compare(...).ensemble`.
    models : mapping of str to torch.nn.Module
        By the members' names. They are shared, not copied, and put in evaluation mode. Those of weight 0 are left
        out, and need not be given.
    decisions : bool
        Return the pair of the output and its `decide`, so that an exported graph has both.
    skip : bool
        Whether a cascade runs each member only on the rows that need it.

    Returns
    -------
    EnsembleModule
        From a batch to float32 probabilities (n, classes or labels), or to a regression's numbers (n,).

    Examples
    --------
    >>> from ensemblelab import Ensemble
    >>> from ensemblelab.pytorch import collect
    >>> models, inputs = {"a": nn.Linear(2, 3), "b": nn.Linear(2, 3)}, torch.randn(30, 2)
    >>> scores, labels = collect(models, [(inputs, torch.arange(30) % 3)], progress=False)
    >>> to_module(Ensemble.fit(scores, labels, "average-logits"), models)(inputs).shape
    torch.Size([30, 3])
    """
    if not hasattr(ensemble, "schema"):
        raise InputError(
            f"Expected an Ensemble, which knows its members' names; got a {type(ensemble).__name__}. "
            "Use Ensemble.fit(scores, labels, method), or compare(...).ensemble."
        )
    form = form_of(ensemble)
    members = np.arange(len(ensemble.needed))
    if isinstance(form, Subset):
        members, form = np.array(form.members), form.form
    if isinstance(form, Stages) and skip:
        return CascadeModule(ensemble, by_name(models), members[form.order].tolist(), decisions).eval()
    used = np.flatnonzero(ensemble.needed).tolist() or [0]  # with no weights at all, one member tells the batch's size
    return EnsembleModule(ensemble, by_name(models), used, decisions).eval()
