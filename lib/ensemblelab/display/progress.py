"""What training shows while it runs."""

import sys
from contextlib import suppress

from tqdm import tqdm


def tell(message: str) -> None:
    """Print a line above any progress bars, even if nobody is reading."""
    with suppress(OSError):
        tqdm.write(message)
        sys.stdout.flush()


def progress_bar(name: str, unit: str, total: int, done: int = 0, position: int = 0) -> tqdm:
    """Return a bar that shows only on a terminal."""
    return tqdm(total=total, initial=done, desc=name, unit=unit, position=position, leave=False, disable=None)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
