"""The one check of new scores: is each member as it was in the fit, alone and beside the others?

Only gross differences count, since data do drift. A change that all the members share passes, unless it takes them
beyond anything that they could give.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ensemblelab.core.arrays import Array, Floats, subsample
from ensemblelab.core.errors import InputError, listed
from ensemblelab.core.probabilities import are_probabilities
from ensemblelab.tool.compare.agreement import FEWEST_TO_DISAGREE, Peer
from ensemblelab.tool.compare.diagnostics import trust_flag
from ensemblelab.tool.compare.score_ranges import (
    CERTAIN,
    FACTOR,
    FEWEST_ROWS,
    MOST_ROWS,
    ScoreRange,
    comparable,
    saved_scores,
)
from ensemblelab.tool.scores.kinds import FILLS
from ensemblelab.tool.scores.problem import Problem

UNHEARD_OF = 1000  # times beyond a member's extremes, which no drift explains
OUTSIDE = 0.1  # the share of odd rows that an unusual choice of examples cannot explain
SELDOM = 0.25  # a member that was certain more often, as a tree is, may well be so on a whole batch of easy rows
BY_LUCK = 1e-9  # a member that mostly gives 0, as neighbours do for a rare class, may do so in a whole small batch
RARELY = 0.02  # rounding alone makes a member certain this often

Faults = Iterator[tuple[int, str]]  # a member, and what has become of its scores


def check_new_scores(problem: Problem, ranges: Sequence[ScoreRange], members: Sequence[int]) -> None:
    """Ask about the first of these members whose new scores look spoilt."""
    fitted, rows = {member: ranges[member] for member in members}, subsample(len(problem.scores), MOST_ROWS)
    for find in turned_to_probabilities, beyond_their_reach, unlike_themselves, apart_from_peers:
        for member, change in find(problem, fitted, rows):
            name = problem.schema.names[member]
            raise InputError(
                f"The new scores of {name} {change}. That is unlike those of the fit, which were {fitted[member]}. "
                f"Correct them or, if they are right, pass {trust_flag(name)}."
            )


def turned_to_probabilities(problem: Problem, fitted: Mapping[int, ScoreRange], rows: Array | slice) -> Faults:
    """Find members that were logits in the fit, and would now get a second softmax."""
    for member in fitted:
        own, scores = problem.schema.members[member], problem.scores[rows, member]
        if own.kind != "logits" or own.declared:
            continue
        is_margin = problem.schema.task.exclusive and own.has_one_column
        if is_margin:  # it is held as that of the second class, so it has been negated if it is about the first
            scores = scores[:, 1:] if own.order[0] == problem.schema.classes.names[1] else -scores[:, 1:]
        if are_probabilities(scores, exclusive=problem.schema.task.exclusive and not is_margin):
            yield member, "are probabilities, and no longer logits"


def beyond_their_reach(problem: Problem, fitted: Mapping[int, ScoreRange], rows: Array | slice) -> Faults:
    """Find regressors with even one prediction that is far larger, or far smaller, than any in the fit."""
    if not problem.schema.task.numeric:
        return
    largest = max((max(-old.lowest, old.highest) for old in fitted.values()), default=0)
    most = UNHEARD_OF * largest or np.inf  # members that only gave zeros have no scale
    for member, old in fitted.items():
        scores = problem.scores[:, member]
        sizes = np.abs(scores)
        keeps_off_zero = (
            old.lowest > old.low / 10 > 0
        )  # as prices do; other members may come as near to it as they like
        least = old.lowest / UNHEARD_OF if keeps_off_zero else 0
        is_beyond = (sizes > most) | ((sizes < least) & (sizes > 0))  # a prediction may have been clipped to 0
        is_far_below = scores < min(0, 2 * old.lowest - old.highest)
        if is_far_below.any():  # a trend may go there too, but not to exactly −999
            is_beyond |= is_far_below & np.isin(scores, FILLS)
        if is_beyond.any():
            row = int(is_beyond.argmax())
            yield member, f"have a filler or another scale, with {scores[row]:.4g} at {problem.rows.place(row)}"


def unlike_themselves(problem: Problem, fitted: Mapping[int, ScoreRange], rows: Array | slice) -> Faults:
    """Find members whose scores, taken together, look summed over folds, unfilled, or turned into votes."""
    if len(problem.scores) < FEWEST_ROWS:
        return
    saved = {member: saved_scores(problem, member, rows) for member in fitted}
    new_ranges = {member: ScoreRange.of(*saved[member]) for member in fitted}
    # A forest may give 0 to a whole batch of clear negatives, but then the other members hardly vary either.
    are_narrow = [2 * new.width < fitted[m].width for m, new in new_ranges.items() if new.lowest < new.highest]
    rows_are_alike = bool(are_narrow) and all(are_narrow)
    for member, new in new_ranges.items():
        old, (numbers, _) = fitted[member], saved[member]
        is_bounded = problem.schema.members[member].kind not in ("logits", "values")
        if is_blanked(old, new, len(numbers)) and not rows_are_alike:
            yield member, "are all zeros, fillers or hard votes"
        elif is_partly_unfilled(old, numbers, is_bounded):
            yield member, "are zeros or fillers in many rows, as if those were never filled"
        elif is_rescaled(old, new, numbers, is_bounded):
            yield member, f"are on another scale, {new}, as when folds are summed or a logarithm is not undone"


def apart_from_peers(problem: Problem, fitted: Mapping[int, ScoreRange], rows: Array | slice) -> Faults:
    """Find members that have left most of their peers. Of two that have parted, the one that moved comes first."""
    if len(problem.scores) < FEWEST_TO_DISAGREE and not problem.schema.task.numeric:
        return  # only numbers can show a fault in so few rows
    standard = {
        member: (comparable(problem, member, rows, old) - old.means) / old.deviation
        for member, old in fitted.items()
        if old.peers
    }
    scores, found = problem.scores[rows], []
    for member, own in standard.items():
        peers = [peer for peer in fitted[member].peers if peer.member in standard]
        left: list[Peer] = []
        size = fitted[member].size
        for asked, peer in enumerate(peers):
            if 2 * (asked - len(left)) >= len(peers):
                break  # it has stayed with half of them, so the rest cannot matter
            is_off_scale = peer.is_out_of_scale(scores[:, member], scores[:, peer.member], size)
            if is_off_scale or peer.disagrees(own, standard[peer.member]):
                left.append(peer)
        if 2 * len(left) > len(peers):
            others = listed(problem.schema.names[peer.member] for peer in left)
            causes = "on another scale, flipped, in another order of rows, or with a second sigmoid or softmax"
            moved = abs(np.square(own).mean() - 1)
            found.append((moved, member, f"no longer agree with those of {others}, as if they were {causes}"))
    for _, member, change in sorted(found, reverse=True):
        yield member, change


def are_many(rows: Array | np.bool_) -> bool:
    return bool(rows.sum() >= max(FEWEST_ROWS / 2, OUTSIDE * rows.size))


def is_blanked(fitted: ScoreRange, new: ScoreRange, rows: int) -> bool:
    """Tell whether every row is now zeros or a vote, where the fit had real scores."""
    is_unfilled = new.lowest == new.highest and fitted.blank**rows < BY_LUCK
    return new.blank == 1 and (fitted.blank < SELDOM or is_unfilled)


def is_partly_unfilled(fitted: ScoreRange, numbers: Floats, is_bounded: bool) -> bool:
    """Tell whether a member that hardly gave zeros now gives them in many rows."""
    # A probability of 0 has become its floor, so it is only nearly 0.
    zeros = ((np.abs(numbers) < CERTAIN * fitted.size) | np.isin(numbers, FILLS)).all(1)
    # Rounding makes zeros of small probabilities too, but scatters them.
    are_in_blocks = np.diff(zeros).mean() < zeros.var() / 2  # in a random order, it would be twice the variance
    are_suspect = are_in_blocks or not (is_bounded or fitted.blank)
    return fitted.blank < RARELY and are_many(zeros) and bool(are_suspect)


def is_rescaled(fitted: ScoreRange, new: ScoreRange, numbers: Floats, is_bounded: bool) -> bool:
    """Tell whether the scores were multiplied by something, and have left the range of the fit."""
    if is_bounded:  # they shrink and grow with a class's share, but then keep their extremes
        return new.exceeds(fitted) and new.highest > FACTOR * fitted.highest
    changed_sign = fitted.lowest > 0 > new.highest
    is_outside = ((numbers < fitted.lowest) | (numbers > fitted.highest)).any(1)
    return (new.exceeds(fitted) or fitted.exceeds(new) or changed_sign) and are_many(is_outside)
