"""What must hold for any task, format and flag. Each test draws its files from a seed."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saving import close
from scipy.special import expit, softmax

from ensemblelab import Ensemble, Options, compare
from ensemblelab.tool.readers.infer.layout import read_validation
from ensemblelab.tool.readers.read.reading import read

pytestmark = pytest.mark.usefixtures("cli")
FITTED, NEW = slice(0, 150), slice(150, 180)
TASKS = "numbers", "counts", "one column", "two columns", "logits", "labels"
FORMATS = "csv", "txt", "parquet", "csv.zip", "frames"  # a .txt file is German
NAMINGS = "id", "customer", "date", "store and date", "id and date"
WORLDS = list(enumerate(product(TASKS, NAMINGS)))
each_world = pytest.mark.parametrize(
    "world", WORLDS, ids=[f"{task}, by {naming}" for _, (task, naming) in WORLDS], indirect=True
)


@dataclass
class World:
    """Two members' scores, with the plain average that they must give."""

    random: np.random.Generator
    identity: pd.DataFrame
    beside: pd.DataFrame
    labels: pd.DataFrame
    members: dict
    expected: np.ndarray
    method: str

    def saved(self, folder, rows, shuffle=False):
        """Save each member in a format of its own, or keep them all as DataFrames."""
        frames = {}
        for name, scores in self.members.items():
            frame = pd.concat([self.identity, self.beside, scores], axis=1).iloc[rows]
            if shuffle:
                frame = frame.sample(frac=1, random_state=self.random).sample(frac=1, axis=1, random_state=self.random)
            frames[name] = frame.reset_index(drop=True)
        formats = self.random.choice(FORMATS, len(frames))
        if "frames" in formats:
            return frames
        Path(folder).mkdir(exist_ok=True)
        files = [f"{folder}/{name}.{suffix}" for name, suffix in zip(frames, formats, strict=True)]
        for frame, file in zip(frames.values(), files, strict=True):
            if file.endswith("parquet"):
                frame.to_parquet(file)
            else:
                frame.to_csv(file, index=False, **({"sep": ";", "decimal": ","} if file.endswith("txt") else {}))
        return files

    def truth(self, rows):
        return pd.concat([self.identity, self.labels], axis=1).iloc[rows].reset_index(drop=True)

    def fitted(self, **arguments):
        ensemble = Ensemble.fit(self.saved("val", FITTED), self.truth(FITTED), self.method, **arguments)
        ensemble.save("e.json", replace=True)
        return Ensemble.load("e.json")

    def check(self, table, rows):
        """The table must name these rows, in any order, and have their averages."""
        titles = list(self.identity)[:1] if "id" in self.identity else list(self.identity)
        assert set(table.columns[: len(titles)]) == set(titles)
        expected = pd.DataFrame(self.expected, pd.MultiIndex.from_frame(self.identity[titles].astype(str))).iloc[rows]
        named = pd.MultiIndex.from_frame(table[titles].astype(str))
        assert sorted(named) == sorted(expected.index)
        close(table.iloc[:, -expected.shape[1] :], expected.loc[named])


@pytest.fixture
def world(request):
    seed, (task, naming) = request.param
    random, count = np.random.default_rng(seed), NEW.stop
    days = pd.date_range("2024-01-01", periods=count)
    identity = {
        "id": {"id": 1000 + random.permutation(count)},
        "customer": {"customer": [f"c{n}" for n in range(count)]},
        "date": {"date": days},
        "store and date": {"store": np.arange(count) % 3, "date": days[np.arange(count) // 3]},
        "id and date": {"id": [f"r{n}" for n in range(count)], "date": days},
    }[naming]
    beside = {"weight": 1 + random.random(count).round(2)}
    signal = random.normal(size=(count, 3))
    noisy = [3 * signal + random.normal(size=signal.shape) for _ in range(2)]
    method, pets = "average-probabilities", ["bird", "cat", "dog"]
    if task in ("numbers", "counts"):
        digits, method = 2 if task == "numbers" else 0, "average"
        labels = {"target": (3000 + 300 * signal[:, 0]).round(digits)}
        scores = [{"pred": (3000 + 100 * z[:, 0]).round(digits)} for z in noisy]
        expected = np.mean([own["pred"] for own in scores], 0)[:, None]
    elif task == "logits":
        labels, scores = {"label": np.take(pets, signal.argmax(1))}, [dict(zip(pets, z.T, strict=True)) for z in noisy]
        expected = softmax(noisy, 2).mean(0)
    elif task == "labels":
        labels, scores = (
            dict(zip(pets, 1 * (signal.T > 0), strict=True)),
            [dict(zip(pets, expit(z).T, strict=True)) for z in noisy],
        )
        expected = expit(noisy).mean(0)
    else:
        labels, chances = {"label": np.where(signal[:, 0] > 0, "yes", "no")}, expit(noisy)[..., 0].round(2)
        scores = [{"prob": p} if task == "one column" else {"yes": p, "no": 1 - p} for p in chances]
        expected = chances.mean(0)[:, None]
    members = dict(zip(["ridge", "forest"], map(pd.DataFrame, scores), strict=True))
    return World(random, *map(pd.DataFrame, (identity, beside, labels)), members, expected, method)


@each_world
def test_the_layout_reads_the_fits_own_files_as_the_fit_did(world):
    files, labels = world.saved("val", FITTED), world.truth(FITTED)
    problem = read_validation(files, labels, Options())
    again = read(files, problem.schema, Options(), labels)
    np.testing.assert_array_equal(again.scores, problem.scores)
    np.testing.assert_array_equal(again.labels, problem.labels)


@each_world
def test_one_row_gives_what_it_gives_in_a_batch(world):
    ensemble = world.fitted()
    for size in 1, 1, 2, 3, 30:
        rows = NEW.start + world.random.choice(30, size, replace=False)
        world.check(ensemble.predict(world.saved("new", rows)), rows)


@each_world
def test_shuffling_the_rows_and_columns_of_any_file_changes_nothing(world):
    ensemble = world.fitted()
    world.check(ensemble.predict(world.saved("new", NEW, shuffle=True)), NEW)
    sample = world.truth(NEW).sample(frac=1, random_state=world.random)
    sample[list(world.labels)] = 0.5
    sample.to_csv("sample.csv", index=False)
    if world.expected.shape[1] == len(world.labels.columns):  # otherwise the sample's one column gets a class
        world.check(ensemble.predict(world.saved("new", NEW, shuffle=True), like="sample.csv"), NEW)


@each_world
def test_times_groups_and_weights_never_change_how_rows_are_joined(world):
    first, last = world.identity.columns[[0, -1]]
    roles = [{"sample_weight": "weight"}, {"groups": first}, {"groups": last, "sample_weight": "weight"}]
    if last == "date":
        roles.append({"time": "date"})
    files, labels = world.saved("val", FITTED), world.truth(FITTED).sample(frac=1, random_state=world.random)
    plain = read_validation(files, labels, Options())
    for role in roles:
        options = Options(**{key.removeprefix("sample_") + "s" * ("weight" in key): role[key] for key in role})
        np.testing.assert_array_equal(read_validation(files, labels, options).scores, plain.scores)
        world.check(world.fitted(**role).predict(world.saved("new", NEW, shuffle=True)), NEW)


@each_world
def test_test_rows_are_read_by_the_layout_too(world):
    labels = world.truth(NEW).sample(frac=1, random_state=world.random)
    layout = world.fitted().schema
    problem = read(world.saved("new", NEW, shuffle=True), layout, Options(), labels)
    outputs = np.mean([problem.output_of(member) for member in (0, 1)], 0).reshape(30, -1)
    close(outputs[:, -world.expected.shape[1] :], world.expected[labels.index + NEW.start])


@pytest.mark.parametrize("seed", range(12))
def test_what_is_stated_is_obeyed(seed):
    """The scores are noise, and their titles mislead, so only the user's word can give the result."""
    random, pets = np.random.default_rng(seed), ["bird", "cat", "dog"]
    order, kind = random.permutation(pets).tolist(), ["logits", "probabilities"][seed % 2]
    scores, labels = softmax(random.normal(size=(60, 3)), 1), random.choice(pets, 60)
    expected = pd.DataFrame(softmax(scores, 1) if kind == "logits" else scores, columns=order)[pets]
    table = pd.DataFrame(scores, columns=pets).assign(id=random.permutation(60), ticket=np.arange(60) + 500)
    saved = {"a": table if seed % 3 else scores}
    options = Options(kinds={"a": kind}, order={"a": order}, id_column="ticket", join={"a": "position"})
    Ensemble.fit(saved, labels, "average-probabilities", options=options).save("e.json")
    predicted = Ensemble.load("e.json").predict(saved)
    close(predicted.iloc[:, 2:], expected)
    assert predicted.columns[0] == ("ticket" if seed % 3 else "id")

    # What is stated of new files stands before what the fit found.
    found = Ensemble.fit(
        {"a": 3 * np.eye(3)[pd.factorize(labels, sort=True)[0]] + np.log(scores)}, labels, "average-probabilities"
    )
    close(found.predict(saved, options=options, trust=["a"]).iloc[:, 2:], expected)
    tested = compare(saved, labels, test_scores=saved, test_labels=labels, options=options, methods=["vote"])
    assert tested.members[0].metrics["accuracy"] == pytest.approx(np.mean(expected.idxmax(axis=1) == labels))
