"""The package's one error and one warning, and the wording that their messages share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any


class InputError(ValueError):
    """Something that the user gave us is unusable. The message names it and says what to do."""


class Question(InputError):
    """The input has several possible meanings, and only the user knows which is right.

    Attributes
    ----------
    cause : str
    choices : mapping
        From each meaning to the fields of `Options` that state it.
    """

    def __init__(self, cause: str, choices: Mapping[str, Mapping[str, Any]]) -> None:
        super().__init__(cause, choices)
        self.cause, self.choices = cause, choices

    def worded(self, spell: Callable[[Mapping[str, Any]], str]) -> str:
        """Put the question, with each answer's fields as `spell` writes them."""
        answers = [f"If {meaning}, pass {spell(fields)}." for meaning, fields in self.choices.items()]
        return " ".join([self.cause, *answers])

    def __str__(self) -> str:
        return self.worded(as_options)


def as_options(fields: Mapping[str, Any]) -> str:
    arguments = ", ".join(f"{field}={value!r}" for field, value in fields.items())
    return f"options=Options({arguments})"


class EnsembleWarning(UserWarning):
    """A result was computed, but deserves a second look."""


def listed(names: Iterable[object], most: int = 8) -> str:
    """Join names with commas, and count those beyond the first few."""
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def printable(text: str) -> str:
    """Spell out control characters, so that a user's text cannot drive the terminal."""
    controls = [c for c in set(text) if not c.isprintable() and c != "\n"]
    return text.translate({ord(c): repr(c)[1:-1] for c in controls})


def check_option(name: str, value: object, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
