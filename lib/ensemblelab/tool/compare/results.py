"""What `compare` returns, as a DataFrame, as JSON and as text."""

import html
import json
import math
import textwrap
from collections import defaultdict
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from tabulate import tabulate

from ensemblelab.core.errors import InputError, listed, printable
from ensemblelab.core.intervals import Interval, written
from ensemblelab.tool.compare.cross_validation import CrossValidation
from ensemblelab.tool.compare.ensemble import Ensemble
from ensemblelab.tool.compare.per_example import per_example
from ensemblelab.tool.compare.recommendation import Recommendation
from ensemblelab.tool.compare.table import Entry, Table
from ensemblelab.tool.metrics.definitions import Metric
from ensemblelab.tool.scores.layout import Layout
from ensemblelab.tool.scores.problem import Problem, Provenance

WIDTH = 116  # of the text, about that of the table
ALWAYS_SHOWN = "accuracy", "nll", "ece"  # for classes and labels; `table` has the other metrics too
VERSUS = "versus_best_member", "versus_average"


def number(value: float) -> str:
    """Write a score with four decimals, or with four significant digits if it is large or tiny."""
    if math.isnan(value):
        return "undefined"
    return f"{value:.4f}" if abs(value) < 100 and not 0 < abs(value) < 1e-3 else f"{value:.4g}"


def difference_text(difference: Interval) -> str:
    return written(difference) if any(difference) else "0"  # a baseline, against itself


def describe_provenance(readings: list[Provenance]) -> list[str]:
    """Write one line for each set of members that were read alike."""
    alike = defaultdict(list)
    for r in readings:
        how = f"{r.kind}; rows {r.rows}" + (f"; classes {r.classes}" if r.classes else "")
        if r.columns:
            how += f"; scores in {listed(r.columns, 3)}"
        if r.decimal:
            how += f"; decimal mark {r.decimal!r}"
        source = r.file if r.name in r.file or r.file.endswith(" split") else f"{r.name} ({r.file})"
        alike[how + (f"; ignored {listed(r.ignored)}" if r.ignored else "")].append(source)
    return [f"{', '.join(dict.fromkeys(sources))}: {how}" for how, sources in alike.items()]


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found. Print it for the table and the advice.

    Attributes
    ----------
    table : DataFrame
        Every member and method, best first, with paired 95% intervals. The methods that cannot be recommended are
        fitted when this, or `methods`, is first asked for.
    members, methods : list of Entry
        The same, with each method's weights.
    recommendation : Recommendation
        Its `name`, its out-of-fold `value`, what a `repair` of the best member gives, and the `gain` that combining
        adds to that.
    ensemble : Ensemble
        The recommendation, fitted on all the validation rows. If a member may have leaked, this raises InputError
        until you leave that member out or trust it.
    per_example : DataFrame
        A row for each labelled example, with likely wrong labels first: its `id`, its `label`, the recommendation's
        held-out `prediction`, the probability `p_label` that this gives to the label (for numbers, its `error`), and
        the `spread` of the members' own predictions. With test rows, `split` says which each is.
    readings : list of Provenance
        How each member's scores were read.
    warnings : list of str
    """

    schema: Layout
    metric: Metric
    validation: CrossValidation
    test: Problem | None
    rows: Table
    best_member: str  # out of fold, after its repair
    average: str
    readings: list[Provenance]
    remarks: list[str]  # on how the labels were read
    notes: list[str]  # the warnings about the input
    fitted: Ensemble  # handed out as `ensemble`
    question: str  # about a member that may have leaked, if there is one
    conditions: list[str]
    command: str = ""  # that stores the recommendation, if the scores came from the command line

    @property
    def ensemble(self) -> Ensemble:
        if self.question:
            raise InputError(self.question)
        return self.fitted

    @cached_property
    def per_example(self) -> pd.DataFrame:
        return per_example(self.rows.contest.winner, self.test)

    @cached_property
    def recommendation(self) -> Recommendation:
        return self.rows.contest.recommendation(self.advise)

    @property
    def test_examples(self) -> int | None:
        return len(self.test.labels) if self.test else None

    @property
    def members(self) -> list[Entry]:
        return self.rows.members

    @property
    def methods(self) -> list[Entry]:
        return self.rows.methods

    @property
    def warnings(self) -> list[str]:
        return self.notes + self.rows.warnings

    def ranked(self, everything: bool = True) -> list[Entry]:
        """List the rows that are shown: the members, the best one repaired, and the leading methods or all of them."""
        repaired = [self.rows.repaired] if self.recommendation.repaired_by else []
        return self.rows.best_first(self.members + repaired + self.rows.leading(everything))

    @property
    def table(self) -> pd.DataFrame:
        """Every member and method by name, best first."""
        rows = []
        for entry in self.rows.best_first(self.members + self.methods):
            row: dict[str, Any] = {"name": entry.name, "role": entry.role, **entry.metrics}
            for key in VERSUS:
                row |= dict(zip((key, f"{key}_low", f"{key}_high"), getattr(entry, key), strict=True))
            rows.append(row)
        return pd.DataFrame(rows).set_index("name")

    @property
    def setting(self) -> str:
        """The sentences above the table, which say what was scored and how."""
        what = self.schema.task.describe(len(self.schema.classes.names))
        problem, folds = self.validation.problem, len(self.validation.splits)
        groups = "" if problem.groups is None else f" in {len(set(problem.groups)):,} groups"
        scored = f"on {self.test_examples:,} test rows" if self.test else f"out of fold ({folds} folds)"
        costs = filter(None, (entry.cost for entry in self.rows.candidates))
        direction = "higher" if self.metric.greater_is_better else "lower"
        sentences = [
            f"{len(self.members)} members, {len(problem.labels):,} validation rows{groups}, {what}.",
            f"Scored {scored} and ranked by {self.metric.name} ({direction} is better).",
            "Differences are paired, with 95% intervals.",
            "Members are held against the best one as it was saved, and methods against it repaired.",
        ]
        return " ".join([*sentences, *self.conditions, *costs])

    @property
    def recommended(self) -> Entry:
        if self.recommendation.is_member:
            return self.rows.repaired
        return next(entry for entry in self.rows.candidates if entry.name == self.recommendation.name)

    def sign_of(self, difference: Interval) -> int:
        """Return 1 if the whole interval is a gain, −1 if it is all a loss, and otherwise 0."""
        rises = int(difference.low > 0) - int(difference.high < 0)
        return rises if self.metric.greater_is_better else -rises

    @property
    def verdict(self) -> str:
        """What may be said of what combining adds."""
        r = self.recommendation
        if self.sign_of(r.gain) < 1:
            what = "a loss" if self.sign_of(r.gain) else "nothing clear, and could be noise"
            alone = f"{self.rows.repaired.title} alone would do"
            return f", which is {what}. To serve one model, {alone}: add --max-members 1 [max_members=1]"
        if r.folds_split_groups:
            return ", which may not last: the folds part rows that err together. --folds 5 keeps them together"
        if self.sign_of(self.recommended.versus_best_member) < 0:
            return ", but the test rows do not bear it out"
        return ", a real gain" if r.beats_prior else ""

    def challenge(self, everything: bool) -> str:
        """Say which of the table's methods scores better than the recommendation out of fold, if any does."""
        top = self.rows.best_out_of_fold([self.recommended, *self.rows.leading(everything)])
        if self.sign_of(top.lead) > 0:
            caution = "The best of many scores is partly luck, but if that lead matters to you, consider it."
            return f"{top.name} leads {self.recommended.title} by {written(top.lead)} out of fold. {caution}"
        if top is self.recommended:
            return ""
        return f"{top.name} scores best out of fold, but its lead of {written(top.lead)} is within noise."

    def advise(self, everything: bool = False) -> str:
        """Put the recommendation and its evidence in words, for the short table or that of every method."""
        r = self.recommendation
        value = f"({self.metric.name} {number(r.value)} out of fold)"
        repair = f"Out of fold, the best single member, {self.best_member}, gains nothing from a repair."
        if r.repaired_by:
            repair = (
                f"Out of fold, repairing the best single member, {self.best_member}, gives {written(r.repair)}: "
                f"that is {r.repaired_by} fitted to it alone."
            )
        if r.is_member:
            sentences = [f"Use {self.recommended.title} alone {value}: combining adds nothing beyond noise.", repair]
        else:
            combining = f"On the same rows, combining adds {written(r.gain)}{self.verdict}."
            sentences = [f"Use {r.name} {value}.", repair, combining, self.recommended.cost]
        if not r.beats_prior:
            sentences.append(
                "But out of fold the recommendation is not clearly better than giving every row the same prediction, "
                "such as the class prior."
            )
        sentences.append(self.challenge(everything))
        if self.test:
            sentences.append("The test rows had no part in this choice.")
        if self.question:
            sentences = ["This holds only if there is a leak.", *sentences, self.question]
        return " ".join(filter(None, sentences))

    @property
    def advice(self) -> str:
        return self.advise()

    @property
    def outcome(self) -> str:
        """What the recommendation promised, and what the test rows delivered. Empty without test rows."""
        if not self.test:
            return ""
        r, metric = self.recommendation, self.metric.name
        promised, delivered = f"{metric} {number(r.value)}", number(self.recommended.metrics[metric])
        if not r.is_member:
            promised += f" and {written(r.gain)} from combining"
            delivered += f" and {written(self.recommended.versus_best_member)}"
        return f"{r.name} promised {promised} out of fold; the test set delivered {delivered}."

    def cells(self, everything: bool = False) -> list[list[str]]:
        """Write the short table as text, under its header; or the table of every method."""
        metrics = ("mse", "mae") if self.schema.task.numeric else (self.schema.task.default_metric, *ALWAYS_SHOWN)
        shown = dict.fromkeys([self.metric.name, *metrics])
        rows = [["name", "", *shown, f"vs best member ({self.best_member})", f"vs {self.average}"]]
        for e in self.ranked(everything):
            values = (number(e.metrics[name]) for name in shown)
            differences = map(difference_text, (e.versus_best_member, e.versus_average))
            rows.append([e.title, e.role, *values, *differences])
        return rows

    def label_cells(self) -> list[list[str]]:
        """Tabulate each label's AUC under the baselines and the recommendation, for a multi-label task."""
        if not self.recommended.label_auc:
            return []
        wanted = self.best_member, self.average, self.recommendation.name
        aucs = pd.DataFrame({e.name: e.label_auc for e in self.ranked(everything=False)}).filter(dict.fromkeys(wanted))
        return [["AUC by label", *aucs], *map(list, aucs.map(number).itertuples())]

    def to_dict(self) -> dict[str, Any]:
        """Return what `compare --json` prints."""

        def entry(e: Entry) -> dict[str, Any]:
            row: dict[str, Any] = {"name": e.name, "accuracy": None, "nll": None, **e.metrics}  # for every task
            row |= {key: getattr(e, key)._asdict() for key in VERSUS}
            if e.label_auc:
                row["label_auc"] = e.label_auc
            if e.weights is not None:
                row["weights"] = e.weights.tolist()
            if e.cost:
                row["cost"] = e.cost
            if self.test:
                row["out_of_fold"] = e.out_of_fold
            return row

        r = self.recommendation
        result = {
            "task": self.schema.task,
            "metric": self.metric.name,
            "scored_on": "test" if self.test else "out-of-fold",
            "classes": self.schema.classes.names,
            "member_order": self.schema.names,
            "members": [entry(e) for e in self.members],
            "methods": [entry(e) for e in self.methods],
            "best_member": self.best_member,
            "repaired_member": entry(self.rows.repaired),
            "average": self.average,
            "recommendation": {
                "name": r.name,
                "is_member": r.is_member,
                "text": self.advise(everything=True),
                "repaired_by": r.repaired_by or None,
                "outcome": self.outcome or None,
                "weights": self.fitted.weights,
                "command": self.command or None,
            },
            "readings": [asdict(reading) for reading in self.readings],
            "conditions": self.conditions,
            "remarks": self.remarks,
            "warnings": self.warnings,
        }
        # JSON has no NaN or infinity, so an undefined number becomes null.
        return dict(json.loads(json.dumps(result), parse_constant=lambda _: None))

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_text(self, everything: bool = False) -> str:
        """Write what the command prints: with the short table, or with every method."""

        def wrap(text: str, indent: str = "") -> str:
            return textwrap.fill(
                text, WIDTH, initial_indent=indent, subsequent_indent=2 * indent, break_on_hyphens=False
            )

        table = tabulate(self.cells(everything), "firstrow", disable_numparse=True)
        if hidden := len(self.rows.candidates) + len(self.rows.waiting) - len(self.rows.leading(everything)):
            table += f"\n{hidden} more methods: --all, or .table in Python"
        store = f" To store it:\n  {self.command}" if self.command else ""
        parts = [
            "\n".join(["Read:", *(wrap(line, "  ") for line in [*describe_provenance(self.readings), *self.remarks])]),
            wrap(self.setting),
            table,
            tabulate(self.label_cells(), "firstrow", disable_numparse=True),
            *(wrap(f"Warning: {warning}") for warning in self.warnings),
            wrap(f"Recommendation: {self.advise(everything)}") + store,
            self.outcome,
        ]
        return printable("\n\n".join(filter(None, parts)))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        warnings = "".join(f"<p><b>Warning:</b> {html.escape(warning)}</p>" for warning in self.warnings)
        table = tabulate(self.cells(), "firstrow", "html", disable_numparse=True)
        advice = f"<p><b>Recommendation:</b> {html.escape(f'{self.advice} {self.outcome}'.rstrip())}</p>"
        return f"<p>{html.escape(self.setting)}</p>{table}{warnings}{advice}"
