"""A fitted ensemble, its ensemble.json, and its predictions."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.ensembles.base import Combiner
from ensemblelab.ensembles.multilabel import PerLabel
from ensemblelab.errors import InputError
from ensemblelab.files import write_text
from ensemblelab.methods import find_method, output
from ensemblelab.readers.classes import Classes
from ensemblelab.readers.inputs import read_like
from ensemblelab.readers.kinds import KINDS
from ensemblelab.readers.members import Member
from ensemblelab.readers.options import Options
from ensemblelab.readers.problem import Problem, Schema

FORMAT, VERSION = "ensemblelab-ensemble", 1
STATE = "weights", "temperatures", "intercept", "quantiles"  # all that any named method predicts from


def state_of(model: Any) -> dict[str, Any]:
    if isinstance(model, PerLabel):
        return {"labels": [state_of(combiner) for combiner in model.combiners_]}
    return {key: getattr(model, f"{key}_").tolist() for key in STATE if hasattr(model, f"{key}_")}


def restore(model: Any, state: dict[str, Any], classes: int) -> Any:
    if isinstance(model, PerLabel):
        model.combiners_ = [restore(type(model.combiner)(**model.combiner.get_params()), s, 2) for s in state["labels"]]
        return model
    for key in state.keys() & STATE:
        setattr(model, f"{key}_", np.array(state[key], dtype=np.float64))
    if isinstance(model, Combiner):
        model.classes_ = np.arange(classes)
    return model


@dataclass(frozen=True)
class Ensemble:
    method: str
    schema: Schema
    model: Any

    @classmethod
    def fit(cls, problem: Problem, method: str = "super-learner") -> "Ensemble":
        model = find_method(problem.schema.task, method).new()
        return cls(method, problem.schema, model.fit(problem.scores, problem.labels))

    def save(self, path: Path) -> None:
        document = {
            "format": FORMAT,
            "version": VERSION,
            "task": self.schema.task,
            "method": self.method,
            "classes": self.schema.classes.names,
            "classes_ordered": self.schema.classes.ordered,
            "members": [vars(member) for member in self.schema.members],
            **state_of(self.model),
        }
        lines = []
        for key, value in document.items():
            items = value if key in ("members", "labels") else None
            text = ",\n    ".join(json.dumps(item, ensure_ascii=False, allow_nan=False) for item in items or [value])
            lines.append(f'  "{key}": ' + (f"[\n    {text}\n  ]" if items else text))
        write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")

    @classmethod
    def load(cls, path: Path) -> "Ensemble":
        try:
            document = json.loads(path.read_bytes())
            if document["format"] != FORMAT:
                raise ValueError(f"its format is {document['format']!r}")
            if document["version"] != VERSION:
                raise InputError(f"{path} has version {document['version']}; this release reads {VERSION}. Upgrade it.")
            classes = Classes([str(name) for name in document["classes"]], document["classes_ordered"])
            schema = Schema(document["task"], classes, [Member(**member) for member in document["members"]])
            if not all(isinstance(m.name, str) and m.kind in (*KINDS, "values") for m in schema.members):
                raise ValueError("a member has an unknown kind")
            model = restore(find_method(schema.task, document["method"]).new(), document, len(classes.names))
            probe = np.zeros(
                (1, len(schema.members), len(classes.names)) if classes.names else (1, len(schema.members))
            )
        except OSError as error:
            raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not an ensemble that `ensemblelab fit` wrote ({error}). Fit again.") from None
        try:
            if not np.isfinite(output(model, probe)).all():
                raise ValueError("a weight is not finite")
        except (ValueError, AttributeError, IndexError, TypeError) as error:
            raise InputError(f"{path}: the weights do not suit its members and classes ({error}). Fit again.") from None
        return cls(document["method"], schema, model)

    def read(self, scores: Any, options: Options = Options()) -> Problem:  # noqa: B008
        """New scores, in any form that `compare` takes. Members of weight 0 may be left out."""
        return read_like(self.schema, scores, options, needed=self.model.needed.tolist())

    def predict(self, problem: Problem) -> pd.DataFrame:
        """Ids, then the predicted class and each class's probability (or each label's, or the number)."""
        predicted, rows, classes = output(self.model, problem.scores), problem.rows, self.schema.classes.names
        columns: dict[str, Any] = {rows.id_name or "id": np.arange(len(rows)) if rows.ids is None else rows.ids}
        if self.schema.task == "regression":
            return pd.DataFrame(columns | {"prediction": predicted})
        if self.schema.task == "classification":
            columns["prediction"] = np.array(classes, dtype=object)[predicted.argmax(1)]
        return pd.DataFrame(columns | {f"p_{name}": column for name, column in zip(classes, predicted.T, strict=True)})
