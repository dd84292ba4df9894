"""How often `compare` calls a gain real: where there is none, and where there is one.

    python benchmarks/false_gains.py [flaws] [SCENARIO...] [--seeds 100] [--metric NAME] [--methods A,B]

The scores are synthetic, of 5 members. Under "flaws", they share a fault that one model can be repaired of: they are
too sure, too timid or biased. Where there is no gain, the first member has only that fault, and the others are noisy
copies of it. Where there is one, each member has noise of its own. The seeds take turns at the faults and the sizes.

The other scenarios are of rows that err together, in 2 classes. Where there is no gain, the first member is the true
probability, and the others are noisy copies of it. Where there is one, all the members are such copies.
The labels' table has a patient_id and a date, except under "no such column". Only under "--time" is `compare` told.
Under "another title", the patients' column has a title that does not mark it as an identifier. Under "a feature", the
rows are independent, but each member is biased at each level of a column called education.
"""

import argparse
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, logit, ndtr
from tabulate import tabulate

from ensemblelab import compare

MEMBERS = 5
SCENARIOS: dict[str, dict[str, Any]] = {
    "independent": {},
    "patients, no such column": {"rows": 200, "of_patient": 0.99, "columns": ["label"]},
    "patients": {"rows": 200, "of_patient": 0.99},
    "patients, another title": {"rows": 200, "of_patient": 0.99, "title": "herd"},
    "patients, weakly, another title": {"of_patient": 0.3, "title": "herd"},
    "patients, weakly": {"of_patient": 0.3},
    "dates, no such column": {"memory": 0.97, "columns": ["label"]},
    "dates": {"memory": 0.97},
    "dates, weakly": {"memory": 0.6},
    "dates, --time": {"memory": 0.97, "time": "date"},
    "gain, independent": {"gain": True},
    "gain, independent, --time": {"gain": True, "time": "date"},
    "gain, patients, weakly": {"gain": True, "of_patient": 0.3},
    "gain, a feature": {"gain": True, "feature": True},
}
FLAWS = {"too sure": (3, 0), "too timid": (0.4, 0), "biased": (1, 2), "too sure and biased": (2, -1.5)}  # scale, shift
SIZES = 500, 1000, 2000
TASKS = {  # the number of classes, where 0 is a regression, and the metrics
    2: ("accuracy", "nll", "brier", "ece", "auc", "average-precision", "f1", "balanced-accuracy", "mcc"),
    5: ("accuracy", "nll", "macro-f1", "qwk"),
    0: ("mse", "mae"),
}


def flawed(seed: int, classes: int, gain: bool) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Members that share a fault, as logits or numbers, and the labels."""
    random = np.random.default_rng(seed)
    rows, (scale, shift) = SIZES[seed % len(SIZES)], list(FLAWS.values())[seed % len(FLAWS)]
    if classes:
        rarity = np.linspace(0, 2, classes)
        truth, bias = 2 * random.normal(size=(rows, classes)) - rarity, shift * rarity / 2
        labels = (truth + random.gumbel(size=truth.shape)).argmax(1)
    else:
        truth, bias = 2 * random.normal(size=rows), np.array(shift)
        labels = truth + random.normal(size=rows)
    spreads = [1.5] * MEMBERS if gain else [0, *random.uniform(0.05, 1, MEMBERS - 1)]
    noisy = (truth + spread * random.normal(size=truth.shape) for spread in spreads)
    return {f"m{n}": scale * scores + bias for n, scores in enumerate(noisy)}, labels


def flaws(seeds: int, metric: str | None, methods: list[str] | None) -> None:
    def count(classes: int, name: str, gain: bool) -> int | None:
        if gain and name == "ece":  # one member can be calibrated as well as many
            return None
        stated: dict[str, Any] = {"kind": "logits"} if classes else {"task": "regression", "kind": "values"}
        samples = (flawed(seed, classes, gain) for seed in range(seeds))
        return sum("a real gain" in compare(*each, metric=name, methods=methods, **stated).advice for each in samples)

    rows = [
        (
            f"{classes} classes" if classes else "regression",
            name,
            count(classes, name, False),
            count(classes, name, True),
        )
        for classes, names in TASKS.items()
        for name in names
        if metric in (None, name)
    ]
    print(tabulate(rows, ["task", "metric", f"no gain, of {seeds}", f"a gain, of {seeds}"], "github"), end="\n\n")


def simulate(
    seed: int,
    rows: int = 600,
    of_patient: float = 0,
    memory: float = 0,
    gain: bool = False,
    feature: bool = False,
    title: str = "patient_id",
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """`of_patient` is the share of all noise that a patient's ten rows have in common, `memory` its autocorrelation."""
    random, patient = np.random.default_rng(seed), np.arange(rows) // 10

    def noise() -> np.ndarray:
        series = lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.normal(size=rows + 200))[200:]
        return of_patient**0.5 * random.normal(size=rows)[patient] + (1 - of_patient) ** 0.5 * series

    log_odds = 1.7 * noise()
    labels = ndtr(noise()) < expit(log_odds)
    spreads = [1.2] * MEMBERS if gain else [0] + [0.5] * (MEMBERS - 1)
    order = random.permutation(rows)
    members = {f"m{n}": expit(log_odds + spread * noise())[order] for n, spread in enumerate(spreads)}
    table = pd.DataFrame({title: patient, "date": pd.date_range("2020", periods=rows), "label": 1 * labels})
    if not memory:
        table["date"] = random.permutation(table["date"])
    if feature:
        table["education"] = random.integers(16, size=rows)
        level = table["education"].to_numpy()[order]
        members = {name: expit(logit(p) + random.normal(size=16)[level]) for name, p in members.items()}
    return members, table.iloc[order].reset_index(drop=True)


def claims(scenario: dict[str, Any], seeds: int, **arguments: Any) -> int:
    settings = dict(scenario)
    time, columns = settings.pop("time", None), settings.pop("columns", slice(None))
    samples = (simulate(seed, **settings) for seed in range(seeds))
    results = (compare(members, table[columns], time=time, **arguments) for members, table in samples)
    return sum("a real gain" in result.advice for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="; ".join(SCENARIOS))
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--metric")
    parser.add_argument("--methods", type=lambda text: text.split(","))
    options = parser.parse_args()
    chosen = options.scenarios or ["flaws", *SCENARIOS]
    if "flaws" in chosen:
        flaws(options.seeds, options.metric, options.methods)
    rows = [
        (name, claims(SCENARIOS[name], options.seeds, metric=options.metric, methods=options.methods))
        for name in chosen
        if name != "flaws"
    ]
    if rows:
        print(tabulate(rows, ["rows", f'"a real gain", of {options.seeds}'], "github"))


if __name__ == "__main__":
    main()
