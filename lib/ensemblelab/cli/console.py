"""Messages beside a command's real output. Nobody need be reading them."""

import io
import os
import re
import sys
from typing import TextIO

from ensemblelab.core.errors import printable

# Messages spell each answer as a flag and then, in brackets, as Python.
IN_PYTHON = re.compile(r" \[(trust=\[.*?\]|replace=True)\]", re.DOTALL)


def for_terminal(message: object) -> str:
    """Leave out of an error or a warning what only a Python program could use."""
    return printable(IN_PYTHON.sub("", str(message)))


def print_any_text() -> None:
    """Print what the console's code page lacks as an escape, such as \\u043c."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def silence(stream: TextIO) -> None:
    """Discard a broken stream's output, since Python would flush it at exit and fail a second time."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def say(message: str, aside: bool = True) -> None:
    stream = sys.stderr if aside else sys.stdout
    try:
        print(message, file=stream, flush=True)
    except OSError:
        silence(stream)


def deliver(result: str) -> None:
    """Print a command's real output. If that fails, so does the command."""
    try:
        print(result, flush=True)
    except OSError as error:
        silence(sys.stdout)
        raise type(error)(error.errno, f"Standard output cannot be written: {error.strerror}.") from None
