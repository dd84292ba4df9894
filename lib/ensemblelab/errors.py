"""The package's one error and one warning."""


class InputError(ValueError):
    """Something that the user gave us is unusable. The message names it and says what to do."""


class EnsembleWarning(UserWarning):
    """A result was computed, but deserves a second look."""
