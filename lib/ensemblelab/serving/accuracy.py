"""How well a trained library classifies labelled photos, in sentences."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemblelab.core.errors import listed
from ensemblelab.core.intervals import proportion
from ensemblelab.core.library import load_library
from ensemblelab.images.ledger import Ledger
from ensemblelab.tool.compare.ensemble import Ensemble

CONFUSIONS = 3  # that are named


class Answer(NamedTuple):
    """What an ensemble made of one labelled image."""

    id: str
    key: str | None  # the checksum of its pixels, if the library's ledger has it
    label: str
    prediction: str


def answers_on_test(folder: Path, ensemble: Ensemble) -> list[Answer]:
    library = load_library(folder, partial=True)
    classes, labels = library.index.classes, library.labels("test")
    predictions = ensemble.model.predict(library.logits("test", ensemble.schema.names))
    ids = library.index.ids.get("test", np.arange(len(labels)))
    keys = {photo.id: photo.key for photo in Ledger.read(folder).photos}
    rows = zip(map(str, ids), labels, predictions, strict=True)
    return [Answer(name, keys.get(name), classes[label], classes[prediction]) for name, label, prediction in rows]


def answers_by_folder(table: pd.DataFrame, classes: Sequence[str]) -> list[Answer]:
    """Label each photo of `predict`'s table by the outermost of its folders that is called after a class, if any is."""
    answers = []
    for name, prediction in zip(table["id"], table["prediction"], strict=True):
        if labels := [folder for folder in name.split("/")[:-1] if folder in classes]:
            answers.append(Answer(name, None, labels[0], str(prediction)))
    return answers


def accuracy_of(answers: Sequence[Answer], what: str) -> str:
    accuracy, low, high = proportion(np.array([answer.label == answer.prediction for answer in answers]))
    text = f"On {len(answers):,} {what} its accuracy is {accuracy:.3f} (95% interval {low:.3f} to {high:.3f})."
    mistakes = Counter(f"{each.label} taken for {each.prediction}" for each in answers if each.label != each.prediction)
    commonest = listed(f"{mistake} ({count:,})" for mistake, count in mistakes.most_common(CONFUSIONS))
    return f"{text}\nMost confused: {commonest}." if mistakes else text


def before_and_after(old: Sequence[Answer], new: Sequence[Answer]) -> str:
    """Set two models side by side on the test images that both have, by the new labels."""
    # A library without a ledger knows its photos only by name.
    earlier: Mapping[str | None, str] = {answer.key or answer.id: answer.prediction for answer in old}
    right = []
    for answer in new:
        if prediction := earlier.get(answer.key) or earlier.get(answer.id):
            right.append([prediction == answer.label, answer.prediction == answer.label])
    if not right:
        return "It shares no test image with the old one."
    before, after = np.mean(right, 0)
    return f"On the {len(right):,} test images that both share, the old one scores {before:.3f} and this {after:.3f}."
