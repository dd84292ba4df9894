"""The check against the labels: would another way of reading a member fit them decisively better?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import MANY_CLASSES, Array, Floats, Integers, subsample
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.core.probabilities import ROUNDING
from ensemblelab.tool.readers.checks.association import Truth, standardised
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.options import COLUMN_CHOICES, Options
from ensemblelab.tool.readers.tables.joins import which_join
from ensemblelab.tool.readers.tables.logits import MemberLogits, read_member
from ensemblelab.tool.readers.tables.target import Target, titled_labels
from ensemblelab.tool.scores.kinds import LINEAR, which_kind
from ensemblelab.tool.scores.layout import Layout, MemberLayout

SAMPLE = 4000  # rows that are enough to judge by
FALSE_PROOF = 1e-2  # a bound on the chance that noise seems to follow the labels


class LabelCheck:
    """A sample of the labels, to hold members against."""

    def __init__(self, layout: Layout, labels: Array, groups: Array | None) -> None:
        self.layout, self.rows = layout, subsample(len(labels), SAMPLE)
        self.ideal = layout.task.ideal(labels[self.rows], len(layout.classes.names))
        self.truth = Truth(standardised(self.ideal), None if groups is None else pd.factorize(groups[self.rows])[0])

    def output(self, logits: Floats) -> Floats:
        return self.layout.task.output(logits).reshape(self.ideal.shape)

    def bears_out(self, logits: Floats) -> bool:
        """Tell whether a member, read so, is clearly better than chance."""
        return self.truth.rises_with(standardised(self.output(logits[self.rows])), FALSE_PROOF)

    def check(self, source: Source, member: MemberLayout, read: MemberLogits) -> None:
        """Ask if the member's rows, sign, kind or classes should be read in another way."""
        if source.rival_order is None and self.is_plainly_right(read.logits):
            return
        scores = standardised(self.output(read.logits[self.rows]))
        if source.rival_order is not None:
            rival = standardised(self.output(read.logits[source.rival_order[self.rows]]))
            if self.truth.rises_with(rival - scores):
                message = (
                    f"{source.origin} was joined to the labels {source.joined}, but fits far better the other way."
                )
                raise which_join(message, source.file)
        if self.layout.task.numeric:
            return

        order = None if member.order_declared else self.truth.better_order(scores)
        as_it_is = {"order": {member.name: self.names_under(np.arange(scores.shape[1]), read)}}
        reordered = scores if order is None else scores[:, order]
        # With two classes, the other sign is also the other order, which has the more helpful question.
        sign_is_best = self.truth.covariance(-scores) > 1.001 * self.truth.covariance(reordered)
        if not member.order_declared and sign_is_best and self.truth.rises_with(-scores):
            message = f"{member.name} is far worse than chance: its lowest scores fit the labels, as losses would."
            raise Question(f"{message} Reverse their sign.", {"they are right as they are": as_it_is})
        if order is not None:
            names = self.names_under(order, read)
            answers: dict[str, Any] = {}
            if len(names) == 1:
                answers[f"{names[0]} is the positive class"] = {"positive": names[0]}
            answers |= {f"it scores {listed(names)}": {"order": {member.name: names}}, "it was read right": as_it_is}
            or_sign = ", or with the other sign, as losses have" if len(order) == 2 else ", estimated here"
            raise Question(
                f"{member.name} fits the labels far better with its classes in another order{or_sign}.", answers
            )
        if member.kind == "logits" and not (member.declared or source.kind):
            self.check_logits(source.take(self.rows), member, read)

    def is_plainly_right(self, logits: Floats) -> bool:
        """Spare a member of many classes the slow search for a better order, if it hardly makes one mistake twice."""
        if not self.layout.task.exclusive or logits.shape[1] < MANY_CLASSES:
            return False
        pairs = pd.DataFrame({"label": self.ideal.argmax(1), "predicted": logits[self.rows].argmax(1)})
        is_right = pairs["label"] == pairs["predicted"]
        return bool(is_right.mean() > 0.1 and (pairs.duplicated() & ~is_right).mean() < 0.03)

    def names_under(self, order: Integers, read: MemberLogits) -> list[str]:
        """Return the class of each of the member's own columns, if its classes were put in that order."""
        return [self.layout.classes.names[k] for k in order.argsort()[read.columns]]

    def check_logits(self, sample: Source, member: MemberLayout, read: MemberLogits) -> None:
        """Ask if what was taken for logits is rough probabilities, as a linear model's are, or two models' logits."""
        values, name, exclusive = sample.values, member.name, self.layout.task.exclusive
        if exclusive and sample.width > 1:
            could_be_probabilities = values.min() >= 0 or np.allclose(values.sum(1), 1, atol=ROUNDING)
        else:
            truth = self.ideal[:, read.columns]
            beats_the_mean = np.nanmean((values - truth) ** 2) < np.nanvar(truth)
            could_be_probabilities = beats_the_mean or ((values >= 0) & (values <= 1)).mean() > 0.6
        if could_be_probabilities:
            rival = read_member(sample, replace(member, kind=LINEAR), self.layout).logits
            own, other = ((self.output(logits) - self.ideal) ** 2 for logits in (read.logits[self.rows], rival))
            if self.truth.is_decisive(np.nansum(own - other, 1)):
                message = f"{sample.origin}: the scores of {name} fit the labels far better as probabilities."
                raise which_kind(message, name, LINEAR, "logits")
        if exclusive and sample.width == 2 and not sample.columns_are and not member.order_declared:
            columns = standardised(np.nan_to_num(values, posinf=0, neginf=0)).T
            if all(self.truth.is_decisive(self.truth.columns[:, 1] * column) for column in columns):
                raise Question(f"Both columns of {sample.origin} rise with the same class.", COLUMN_CHOICES)

    def is_off_scale(self, predictions: Floats) -> bool:
        """Tell whether a regression member follows the labels, but on another scale or with the other sign."""
        # A few wild predictions or labels say nothing about the scale of the rest.
        labels, own = (v.clip(*np.quantile(v, [0.01, 0.99])) for v in (self.ideal[:, 0], predictions[self.rows]))
        if own.std() < min(0.01 * labels.std(), 0.002 * abs(own.mean())):
            return False  # a nearly constant member has no scale, whichever way its last digits lean
        by_rank = standardised(pd.DataFrame({"labels": labels, "own": own}).rank().to_numpy()).prod(1)
        if not self.truth.is_decisive(by_rank, FALSE_PROOF):
            is_faint = own.std() < 0.01 * labels.std() and by_rank.mean() > -0.5  # as a network that has died is
            return not is_faint and self.truth.is_decisive(-by_rank)

        # The logarithms of small counts are not far from the counts, so they get a test of their own.
        if labels.min() >= 0:
            logs = np.log1p(labels)
            error_as_logs = np.mean((own - logs) ** 2)
            if error_as_logs < min(logs.var(), 0.5 * np.mean((np.log1p(own.clip(min=0)) - logs) ** 2)):
                return True
        if np.mean((own - labels) ** 2) < labels.var():
            return False  # it beats the labels' mean, however biased or shrunk it is
        is_shifted = abs(own.mean() - labels.mean()) > 2 * labels.std()  # kelvins for degrees
        is_tiny = np.abs(labels).mean() > 30 * np.abs(own).mean()
        is_shrunk = is_tiny and np.polyfit(own, labels, 1)[0] > 10  # thousands for units, not a cautious model
        is_stretched = own.std() > 3 * labels.std() and np.polyfit(labels, own, 1)[0] > 1.5  # summed folds, not noise
        return bool(is_shifted or is_shrunk or is_stretched)


def check_own_labels(
    source: Source, logits: Floats, target: Target, labels: Array, layout: Layout, options: Options
) -> None:
    """Require labels beside the scores to be the true ones, but for rounding, or the member's own predictions."""
    sheet = source.sheet
    if labels.ndim > 1 or sheet.origin == target.sheet.origin:
        return
    for column in titled_labels(sheet, options)[:1]:
        if layout.task.numeric:
            agree = np.isclose(sheet.numbers(column), labels, rtol=1e-6, atol=1e-3 * labels.std())
        elif sheet.is_fractional(column):
            continue  # among classes, that is a score
        else:
            own = layout.classes.encode(sheet.text(column), source.rows.place)
            agree = (own == labels) | np.array_equal(own, logits.argmax(1))
        if not agree.all():
            at = agree.argmin()
            raise InputError(
                f"The labels differ: {source.rows.place(at)} has {sheet.text(column)[at]!r}, but "
                f"{target.rows.place(at)} has {target.cells[at]!r}. Check that the files hold the same examples."
            )
