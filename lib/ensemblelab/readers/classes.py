"""Deciding what the classes are, and which column and label means which."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ensemblelab.ensembles.base import Integers
from ensemblelab.errors import InputError
from ensemblelab.readers.names import listed
from ensemblelab.readers.sheet import INTEGER, Texts
from ensemblelab.readers.sources import Source

GIVE_ORDER = "List the classes in the columns' order with --classes."


def exact(name: str) -> str:
    number = re.fullmatch(r"([-+]?\d+)(\.0+)?", name := name.strip())
    return str(int(number[1])) if number else name


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", exact(name).casefold())


def in_order(names: Iterable[str]) -> list[str]:
    unique = list(names)
    return sorted(unique, key=int) if all(map(INTEGER.fullmatch, unique)) else sorted(unique, key=folded)


def affixes(columns: Sequence[str]) -> tuple[str, str]:
    """What all the names start and end with, up to a separator or a digit: "prob_" of prob_cat and prob_cow."""
    start, end = os.path.commonprefix(columns), os.path.commonprefix([name[::-1] for name in columns])[::-1]  # noqa: RUF071
    numbered = re.match(r"\D*", start)
    if not (numbered and all(re.match(r"\d", name[numbered.end() :]) for name in columns)):
        numbered = re.match(r"(.*[\W_])?", start)
    suffix = re.search(r"([\W_].*)?$", end)
    return numbered[0] if numbered else "", suffix[0] if suffix else ""


def spellings(columns: Sequence[str]) -> list[list[str]]:
    """The column names as they stand, and without their shared prefix and suffix."""
    prefix, suffix = affixes([name.casefold() for name in columns])
    return [list(columns), [name[len(prefix) : len(name) - len(suffix)] for name in columns]]


def numbering(columns: Sequence[str] | None) -> list[int] | None:
    """The columns' order if their names only count them, from 0 or from 1."""
    names = spellings(columns)[1] if columns else []
    if not names or not all(map(INTEGER.fullmatch, names)):
        return None
    numbers = np.array([int(name) for name in names])
    counts = numbers.min() in (0, 1) and np.array_equal(np.sort(numbers) - numbers.min(), np.arange(len(numbers)))
    return numbers.argsort().tolist() if counts else None


@dataclass(frozen=True)
class Classes:
    names: list[str]
    ordered: bool = True  # whether unnamed columns may be taken to follow `names`

    @property
    def key(self) -> Callable[[str], str]:
        """Letter case is ignored, unless it is all that tells two classes apart."""
        return folded if len(set(map(folded, self.names))) == len(self.names) else exact

    def encode(self, cells: Texts, place: Callable[[int], str]) -> Integers:
        """Class names, or numbers that count the classes from 0, as positions in `names`."""
        codes, distinct = pd.factorize(cells)
        key = self.key
        lookup = {key(name): position for position, name in enumerate(self.names)}
        if not any(map(INTEGER.fullmatch, self.names)) and all(INTEGER.fullmatch(exact(cell)) for cell in distinct):
            self.require_order(place(0))
            lookup = {str(position): position for position in range(len(self.names))}
        positions = np.array([lookup.get(key(cell), -1) for cell in distinct])[codes]
        if positions.min() < 0:
            at = int(positions.argmin())
            raise InputError(
                f"{place(at)}: {cells[at]!r} is not one of the classes ({listed(self.names)}). "
                "Correct it or the scores' columns, or list the classes with --classes."
            )
        return positions

    def require_order(self, origin: str) -> None:
        if not self.ordered:
            raise InputError(f"{origin} does not name its classes, and their order is ambiguous. {GIVE_ORDER}")

    def columns_of(self, source: Source) -> tuple[list[int] | slice, str]:
        """Which of the source's columns holds each class, and how that was decided."""
        key = self.key
        wanted = [key(name) for name in self.names]
        for spelling in spellings(source.columns) if source.columns else []:
            positions = {key(name): position for position, name in enumerate(spelling)}
            if len(spelling) == len(wanted) and set(positions) == set(wanted):
                return [positions[name] for name in wanted], "by name"
        order = numbering(source.columns)
        if source.width != len(wanted) or (source.columns and order is None):
            has = f"the columns {listed(source.columns)}" if source.columns else f"{source.width} columns"
            raise InputError(
                f"{source.origin} has {has}, but the classes are {listed(self.names)}. "
                "Give it one column for each class, or list the classes with --classes."
            )
        self.require_order(source.origin)
        return order or slice(None), f"by {'number' if order else 'position'} ({listed(self.names, 4)})"

    def positive(self, source: Source) -> tuple[int, str]:
        """The class that a binary model's one column scores: the one in its name, or else the second."""
        title = self.key(source.columns[0]) if source.columns else ""
        for position in 1, 0:
            name = re.escape(self.key(self.names[position]))
            prefix = r"(p|probs?|proba|probability|logit|score|pred|is|class)\W*"
            if title != "0" and re.fullmatch(f"({prefix})?{name}\\W*(prob|proba|probability|score|logit)?", title):
                return position, f"for {self.names[position]}, by name"
        self.require_order(source.origin)
        return 1, f"for {self.names[1]}, the second class"


def find_classes(labels: Texts, votes: Sequence[Texts], wide: Sequence[Source], given: Sequence[str] | None) -> Classes:
    """From the labels, any members' predicted classes, and the members that have a column for each class."""
    if given is not None:
        if len(set(map(exact, given))) != len(given) or len(given) < 2:
            raise InputError(f"--classes needs at least two names, all different; got {listed(given)}.")
        return Classes([exact(name) for name in given])
    counts = Counter(labels.tolist())
    width = max((source.width for source in wide), default=0)
    key = exact if len(counts) <= width and len(set(map(folded, counts))) < len(counts) else folded
    seen = {key(name): exact(name) for name, _ in counts.most_common()[::-1]}  # the commonest spelling wins
    named = [
        [exact(name) for name in spelling]
        for source in wide
        for spelling in (spellings(source.columns) if source.columns else [])
        if set(seen) <= set(map(key, spelling))
    ]
    if named:
        names = in_order(named[0])
        if len(set(names)) < len(names):
            raise InputError(f"Two columns of one file name the same class: {listed(named[0])}. Rename one.")
        agree = all(list(map(key, order)) == list(map(key, names)) for order in named)
        return Classes([seen.get(key(name), name) for name in names], agree or all(map(INTEGER.fullmatch, names)))
    counted = all(INTEGER.fullmatch(name) and 0 <= int(name) < width for name in seen)
    if worded := [source for source in wide if source.columns and numbering(source.columns) is None]:
        return from_column_names(worded, counted, list(seen.values()))
    if counted:
        return Classes([str(n) for n in range(width)])
    if not wide:
        numeric = all(map(INTEGER.fullmatch, seen))
        voted = {folded(name): exact(name) for vote in votes for name in set(vote) if name}
        seen = {k: name for k, name in voted.items() if bool(INTEGER.fullmatch(name)) == numeric} | seen
        if set(seen) < {"0", "1"}:
            return Classes(["0", "1"])
    names = in_order(seen.values())
    if len(names) < 2 or (wide and len(names) != width):
        scores = f", but {wide[0].origin} has {wide[0].width} columns" if wide else ""
        raise InputError(f"The labels have {len(names)} classes ({listed(names)}){scores}. {GIVE_ORDER}")
    return Classes(names, all(map(INTEGER.fullmatch, names)) or names == sorted(names))


def from_column_names(sources: Sequence[Source], counted: bool, labels: Sequence[str]) -> Classes:
    """The columns have names that the labels do not use. That works if the labels count them, in one order."""
    first, *others = (spellings(source.columns or [])[1] for source in sources)
    if not counted:
        absent = [label for label in labels if folded(label) not in map(folded, first)]
        if 2 * len(absent) < len(labels):
            return Classes(first)  # encoding the labels will name the first row that has no column
        raise InputError(
            f"{sources[0].origin} has the columns {listed(first)}, and none for the labels {listed(absent)}. "
            "Rename the columns or correct the labels; if the columns are models, pass --columns members."
        )
    for source, names in zip(sources[1:], others, strict=True):
        if list(map(folded, names)) != list(map(folded, first)):
            raise InputError(
                f"{sources[0].origin} and {source.origin} order their classes differently, and the labels are numbers. "
                "List the classes that 0, 1, ... stand for with --classes."
            )
    return Classes(first)
