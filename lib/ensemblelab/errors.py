"""The package's one error and one warning, and the wording that their messages share."""

from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave us is unusable. The message names it and says what to do."""


class EnsembleWarning(UserWarning):
    """A result was computed, but deserves a second look."""


def listed(names: Iterable[object], most: int = 8) -> str:
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def check_option(name: str, value: object, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}.")
