"""The classes of a task, and which column or label means which."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemblelab.core.arrays import Array, Integers
from ensemblelab.core.errors import InputError, Question, listed

Texts = NDArray[np.object_]  # of strings
INTEGER = re.compile(r"[-+]?\d+")
CONVENTIONAL_PAIRS = (  # the second is the positive class
    *(("0", "1"), ("-1", "1"), ("no", "yes"), ("n", "y"), ("false", "true")),
    *(("negative", "positive"), ("neg", "pos"), ("healthy", "sick")),
)
WORD_BREAK = re.compile(r"[\W_]+|(?<=[^\W\d_])(?=\d)")  # punctuation, or between the letter and the digit of p1
SCORE_OF = "(p|probs?|proba|probability|logit|score|pred|is|class)"


@lru_cache(4096)
def exact(name: str) -> str:
    """Return a class's name with whole numbers in one spelling: +1, 01 and 1.0 are all 1."""
    number = re.fullmatch(r"([-+]?\d+)(\.0+)?", name := name.strip())
    return str(int(number[1])) if number else name


@lru_cache(4096)  # each file of each prediction asks for the same classes
def folded(name: str) -> str:
    """Return a class's name without the differences that typing makes: case, spacing and Unicode forms."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", exact(name)).casefold())


@lru_cache(64)
def affixes(*columns: str) -> tuple[str, str]:
    """Return what all the titles start and end with: "prob_" of prob_cat and prob_cow, and "p" of p10 and p11."""
    start = os.path.commonprefix(columns)  # noqa: RUF071
    end = os.path.commonprefix([title[::-1] for title in columns])[::-1]  # noqa: RUF071
    prefix = re.split(r"\d", start)[0]
    if not all(re.match(r"\d", title.removeprefix(prefix)) for title in columns):
        prefix = re.sub(r"[^\W_]*$", "", start)  # a class's first letters, such as the c of cat and cow, stay with it
    return prefix, re.sub(r"^[^\W_]*", "", end)


def spellings(columns: Sequence[str]) -> list[list[str]]:
    """Return the titles as they stand, and without their shared prefix and suffix."""
    prefix, suffix = affixes(*map(str.casefold, columns))
    return [list(columns), [name[len(prefix) : len(name) - len(suffix)] for name in columns]]


def numbering(columns: Sequence[str] | None) -> list[int] | None:
    """Return the columns' order if their titles only count them, from 0 or from 1."""
    names = spellings(columns)[1] if columns else []
    if not names or not all(map(INTEGER.fullmatch, names)):
        return None
    numbers = np.array([int(name) for name in names])
    counts = numbers.min() in (0, 1) and np.array_equal(np.sort(numbers) - numbers.min(), np.arange(len(numbers)))
    return numbers.argsort().tolist() if counts else None


def has_named_columns(columns: Sequence[str] | None) -> bool:
    """Tell whether columns have titles that do more than count them."""
    return bool(columns) and numbering(columns) is None


def without_class(title: str, classes: Collection[str]) -> str | None:
    """Return what is left of a title without the folded class at its end or start: "rf" of rf_cat, or of cat_rf."""
    if folded(title) in classes:
        return ""
    breaks = list(WORD_BREAK.finditer(title))
    for gap in breaks:  # the longest class first: "not spam" before "spam"
        if folded(title[gap.end() :]) in classes:
            return title[: gap.start()]
    for gap in reversed(breaks):
        if folded(title[: gap.start()]) in classes:
            return title[gap.end() :]
    return None


@dataclass(frozen=True)
class Classes:
    """The names of a task's classes, or of a multi-label task's labels."""

    names: list[str]
    ordered: bool = True  # whether unnamed columns may be taken to follow `names`
    positive: str | None = None  # of two classes, where the user or a column's name said which
    ranked: bool = False  # the user listed `names`, so they run from lowest to highest
    text: bool = False  # the labels were strings in Python, though they may look like numbers

    @cached_property
    def labels(self) -> Array:
        """The classes in the type that the user gave them: numbers, truth values or strings."""
        # A number would not keep the spelling of 01, +1 or 1.10, and a very long one would be rounded.
        if not self.text and all(re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d*[1-9])?", name) for name in self.names):
            return np.asarray(pd.to_numeric(self.names))
        if not self.text and set(self.names) == {"False", "True"}:
            return np.array([name == "True" for name in self.names])
        return np.array(self.names, object)

    @cached_property
    def known_positive(self) -> int | None:
        """The position of the positive class, if it was stated or the two classes are a conventional pair."""
        if self.positive is not None:
            return self.names.index(self.positive)
        keys = [folded(name) for name in self.names]
        return next((keys.index(pair[1]) for pair in CONVENTIONAL_PAIRS if sorted(pair) == sorted(keys)), None)

    def with_positive(self, name: object) -> "Classes":
        """Return the classes with that one as the positive one, if one is named."""
        if name is None:
            return self
        if len(self.names) != 2:
            raise InputError(f"--positive is for two classes, and there are {len(self.names)}.")
        return replace(self, positive=self.names[self.positions_of([str(name)], 1)[0]])

    def lowest_first(self, purpose: str) -> list[int]:
        """Return the classes' positions in rising order, with the positive one of two last, or ask for `purpose`."""
        if len(self.names) == 2:
            if (positive := self.known_positive) is None:
                meanings = {f"it is {name}": {"positive": name} for name in self.names}
                raise Question(f"{purpose} depends on which class is the positive one.", meanings)
            return [1 - positive, positive]
        with suppress(ValueError):
            return np.argsort([float(name) for name in self.names]).tolist()  # type: ignore[no-any-return]
        if not self.ranked:
            message = f"{purpose} depends on the order of the classes, so list them from lowest to highest."
            raise Question(message, {f"that is {' < '.join(self.names)}": {"classes": self.names}})
        return list(range(len(self.names)))

    @cached_property
    def key(self) -> Callable[[str], str]:
        """The function by which names are compared. It ignores letter case, unless that tells two classes apart."""
        return folded if len(set(map(folded, self.names))) == len(self.names) else exact

    def encode(self, cells: Texts, place: Callable[[int], str]) -> Integers:
        """Turn class names, or numbers that count the classes from 0, into positions in `names`."""
        codes, distinct = pd.factorize(cells)
        if not set(distinct) & set(self.names):
            distinct = [cell.removeprefix("LABEL_") for cell in distinct]  # how Hugging Face spells a class number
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

    def positions_of(self, names: Sequence[str], count: int) -> list[int]:
        """Return the positions of classes that the user named, who must name `count` different ones."""
        keys, given = list(map(self.key, self.names)), [self.key(str(name)) for name in names]
        if not len(set(given) & set(keys)) == len(given) == count:
            raise InputError(f"{listed(names)} should name {count} of the classes, which are {listed(self.names)}.")
        return [keys.index(key) for key in given]

    def require_order(self, origin: str) -> None:
        if not self.ordered:
            orders = {f"it is {listed(names)}": {"classes": names} for names in (self.names, sorted(self.names))}
            raise Question(f"{origin} does not name its classes, and their order is ambiguous.", orders)

    def columns_of(self, origin: str, titles: Sequence[str] | None, width: int) -> tuple[list[int], str]:
        """Return which of a table's columns holds each class, and how that was decided."""
        key = self.key
        wanted = [key(name) for name in self.names]
        for spelling in spellings(titles or []):
            positions = {key(name): position for position, name in enumerate(spelling)}
            if len(spelling) == len(wanted) and set(positions) == set(wanted):
                return [positions[name] for name in wanted], "by name"
        order = numbering(titles)
        if width != len(wanted) or (titles and order is None):
            has = f"the columns {listed(titles)}" if titles else f"{width} columns"
            raise InputError(
                f"{origin} has {has}, but the classes are {listed(self.names)}. "
                "Give it one column for each class, or say which class each column is with --order."
            )
        self.require_order(origin)
        return order or list(range(width)), f"by {'number' if order else 'position'} ({listed(self.names, 4)})"

    def named_in(self, title: str) -> int | None:
        """Return which of two classes a single column is named after, as p_fraud, is_fraud and xgb_fraud are."""
        title, names = folded(title), [folded(name) for name in self.names]
        is_conventional = replace(self, positive=None).known_positive is not None
        for position in sorted((0, 1), key=lambda position: -len(names[position])):  # "not spam" before "spam"
            name = re.escape(names[position])
            if title != "0" and re.fullmatch(rf"(\W*{SCORE_OF}\W*?)*{name}\W*({SCORE_OF}\W*)*", title):
                return position
            # Among other words, only a distinctive name counts: not the 1 of model_1, or the "no" of no_aug.
            is_telling = not is_conventional and len(name) > 2 and not names[position].isdecimal()
            if is_telling and re.search(rf"(?<!not.)(?<!non.)(?<!no.)\b{name}\b", title):
                return position
        return None
