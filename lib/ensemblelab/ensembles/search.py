"""Searching among plain averages of the members, by any measure of merit."""

from collections.abc import Callable

import numpy as np

from ensemblelab.errors import InputError
from ensemblelab.scores.arrays import Floats

Merit = Callable[[Floats], float]  # of an average; higher is better
PATIENCE = 10  # additions without a new best, after which a costly search ends


def greedy_weights(members: Floats, merit: Merit, rounds: int, patience: int | None = None) -> Floats:
    """Caruana et al. (2004): keep adding, with replacement, the member that helps most. Members come first."""
    if rounds < 1:
        raise InputError(f"rounds must be at least 1; got {rounds!r}.")
    total, picks, merits = np.zeros(members.shape[1:]), [], []
    for size in range(1, rounds + 1):
        candidates = [merit((total + member) / size) for member in members]
        picks.append(int(np.argmax(candidates)))
        merits.append(max(candidates))
        total += members[picks[-1]]
        if patience and size - (np.argmax(merits) + 1) >= patience:
            break
    kept = picks[: np.argmax(merits) + 1]
    return np.bincount(kept, minlength=len(members)) / len(kept)


def top_weights(members: Floats, merit: Merit, most: int | None = None) -> Floats:
    """Equal weights on the k members that are best alone, for the k whose average is best."""
    order = np.argsort([-merit(member) for member in members], kind="stable")[:most]
    total, merits = np.zeros(members.shape[1:]), []
    for size, member in enumerate(order, start=1):
        total += members[member]
        merits.append(merit(total / size))
    kept = order[: np.argmax(merits) + 1]
    return np.bincount(kept, minlength=len(members)) / len(kept)
