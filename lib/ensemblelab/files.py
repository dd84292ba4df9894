"""Writing a file whole or not at all."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

FORMULA = re.compile(r"(?![-+]?[\d.]+([eE][-+]?\d+)?$)\s*[-+=@]|[\t\r]")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def as_text(cell: Any) -> Any:
    """Puts an apostrophe before whatever a spreadsheet would run as a formula. Plain numbers stay as they are."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def write_csv(table: "pd.DataFrame", path: Path, **options: Any) -> None:
    safe = table.assign(**{str(name): table[name].map(as_text) for name in table.select_dtypes(exclude="number")})
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False, header=list(map(as_text, table.columns)), lineterminator="\n", **options)
