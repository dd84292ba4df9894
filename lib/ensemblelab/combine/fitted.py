"""A fitted ensemble, its ensemble.json, and its predictions."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.combine.methods import find_method, output
from ensemblelab.errors import InputError
from ensemblelab.files import write_text
from ensemblelab.readers.inputs import read_like
from ensemblelab.readers.options import Options
from ensemblelab.scores.classes import Classes
from ensemblelab.scores.kinds import KINDS
from ensemblelab.scores.problem import MemberSchema, Problem, Schema

FORMAT, VERSION = "ensemblelab-ensemble", 1


@dataclass(frozen=True)
class Ensemble:
    """A fitted method, with the members and classes that new scores must match.

    Attributes
    ----------
    method : str
    schema : Schema
    model : estimator
    """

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
            **self.model.state(),
        }
        write_text(path, json.dumps(document, indent=2, ensure_ascii=False, allow_nan=False) + "\n")

    @classmethod
    def load(cls, path: Path) -> "Ensemble":
        try:
            document = json.loads(path.read_bytes())
            if document["format"] != FORMAT:
                raise ValueError(f"its format is {document['format']!r}")
            if document["version"] != VERSION:
                raise InputError(f"{path} has version {document['version']}; this release reads {VERSION}. Upgrade it.")
            classes = Classes([str(name) for name in document["classes"]], document["classes_ordered"])
            schema = Schema(document["task"], classes, [MemberSchema(**member) for member in document["members"]])
            if not all(isinstance(m.name, str) and m.kind in (*KINDS, "values") for m in schema.members):
                raise ValueError("a member has an unknown kind")
            model = find_method(schema.task, document["method"]).new()
        except OSError as error:
            raise InputError(f"{path} cannot be opened: {error.strerror}. Check the path.") from None
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not an ensemble that `ensemblelab fit` wrote ({error}). Fit again.") from None
        try:
            model.restore(document, len(schema.members), len(classes.names))
        except InputError as error:
            raise InputError(f"{path}: {error}. Fit again.") from None
        return cls(document["method"], schema, model)

    def read(self, scores: Any, options: Options = Options()) -> Problem:  # noqa: B008
        """New scores, in any form that `compare` takes. Members of weight 0 may be left out."""
        return read_like(self.schema, scores, options, needed=self.model.needed.tolist())

    def predict(self, problem: Problem) -> pd.DataFrame:
        """Ids, then the predicted class and each class's probability (or each label's, or the number)."""
        predicted, rows, classes = output(self.model, problem.scores), problem.rows, self.schema.classes.names
        columns: dict[str, Any] = {rows.id_name or "id": np.arange(len(rows)) if rows.ids is None else rows.ids}
        return pd.DataFrame(columns | self.schema.task.columns(predicted, classes))
