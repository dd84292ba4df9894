"""Writing a file whole or not at all."""

import errno
import glob
import os
import re
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Text that a spreadsheet takes for a formula. A signed number or word, such as -1e-5 or +ve, can do no harm.
FORMULA = re.compile(r"(?![-+][\w.-]*(e\+\d+)?\Z)\s*[-+=@]|[\t\r]")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path whose content reaches `path` only if the block succeeds.

    A symbolic link, a pipe or a device is written through, and a file that is replaced keeps its mode.
    """
    try:
        with _into_stream(path) if is_stream(path) else _in_place_of(path.resolve()) as scratch:
            yield scratch
    except BrokenPipeError:
        raise
    except OSError as error:
        raise type(error)(error.errno, f"{path} cannot be written: {error.strerror or error}.") from None


def remove_scratch(path: Path) -> None:
    """Delete what killed writers of this file left behind. Call it only where no other process is writing that file."""
    path = path.resolve()
    for scratch in path.parent.glob(f".{'[0-9a-f]' * 8}.{glob.escape(path.name[-100:])}"):
        scratch.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    return is_standard_output(path) or path.is_fifo() or path.is_char_device()


def is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(1))
    return False


def _open_stream(path: Path) -> IO[bytes]:
    """Open a stream. Standard output is not opened anew, which would truncate a file that it was redirected to."""
    return os.fdopen(os.dup(1), "wb") if is_standard_output(path) else path.open("wb")


@contextmanager
def _into_stream(path: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield (scratch := Path(folder) / path.name)
        with scratch.open("rb") as source, _open_stream(path) as stream:
            shutil.copyfileobj(source, stream)


@contextmanager
def _in_place_of(path: Path) -> Iterator[Path]:
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only")
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name[-100:]}")  # the suffix tells writers the format
    try:
        with suppress(FileNotFoundError):
            mode = stat.S_IMODE(path.stat().st_mode)
            scratch.touch()
            scratch.chmod(mode | stat.S_IWUSR)  # before anything private is in it
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(path, scratch)
        scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


def write_text(path: str | Path, text: str) -> None:
    with atomic(Path(path)) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def csv_text(
    table: "pd.DataFrame", path: Path | None = None, formula: re.Pattern[str] = FORMULA, **options: Any
) -> Any:
    """Return a table as CSV, or write it to `path`, with an apostrophe before text that a spreadsheet would run."""

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and formula.match(cell) else cell

    safe = table.rename(columns=as_text)
    for position, (_, column) in enumerate(table.items()):
        if column.dtype.kind not in "fiub":
            safe.isetitem(position, column.map(as_text))
    return safe.to_csv(path, index=False, lineterminator="\n", **options)


def write_csv(table: "pd.DataFrame", path: Path, **options: Any) -> None:
    """Write what `csv_text` gives, whole or not at all."""
    with atomic(path) as scratch:
        csv_text(table, scratch, **options)
