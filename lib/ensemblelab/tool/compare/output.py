"""The one rule for which existing files a result may replace: only what we wrote there, and nobody has touched.

The proof is a digest of each result, which is kept in the user's cache folder under the result's path.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from ensemblelab.core.errors import InputError
from ensemblelab.core.files import atomic, csv_text, is_stream, remove_scratch

if TYPE_CHECKING:
    import pandas as pd

TABLES = ".csv", ".tsv", ".txt", ".parquet", ".gz", ".zip"  # the last two hold a table of text


@dataclass(frozen=True)
class Output:
    """A file that a result may be written to. Get one from `Output.claim`, before the work begins."""

    path: Path
    replace: bool

    @classmethod
    def claim(
        cls, path: str | Path, suffixes: Sequence[str], inputs: Iterable[Path] = (), replace: bool = False
    ) -> "Output":
        """Refuse a file that may be someone's data, or whose name promises a format that it would not have.

        Parameters
        ----------
        path : str or Path
        suffixes : sequence of str
            Those of the formats that the result can take. A name without a suffix gets the first.
        inputs : iterable of Path
            The files that the command reads. They are never replaced.
        replace : bool
            Whether the user has allowed any other file to be replaced.
        """
        output = cls(Path(path), replace)
        if output.path.is_dir():
            raise InputError(f"{path} is a folder. Name a file to write.")
        if is_stream(output.path):
            return output
        if output.path.exists() and any(read.exists() and read.samefile(path) for read in inputs):
            raise InputError(f"{path} is one of the inputs, which are never replaced. Write the result elsewhere.")
        # What an archive holds is text, so p.parquet.gz is refused as p.xlsx is.
        if output.path.suffix.lower() not in ("", *suffixes) or output.packed_suffix not in ("", *TABLES[:3]):
            raise InputError(f"{path} names a format that this result cannot take. End it in {' or '.join(suffixes)}.")
        output.check_replaceable()
        remove_scratch(output.path)
        return output

    @property
    def packed_suffix(self) -> str:
        """The suffix of the file inside an archive, such as .tsv for p.tsv.gz. It is empty for any other file."""
        name = Path(self.path.name.lower())
        inner = Path(name.stem).suffix
        names_a_format = inner[1:].isalpha()  # unlike the end of auc_0.95.zip
        return inner if names_a_format and name.suffix in (".gz", ".zip") else ""

    def check_replaceable(self) -> None:
        holds_data = self.path.is_file() and not is_stream(self.path) and self.path.stat().st_size > 0
        if holds_data and not self.replace and not is_ours(self.path):
            raise InputError(
                f"{self.path} already exists, and ensemblelab did not write it, or it has changed since. "
                "To replace it, pass --replace [replace=True]."
            )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch path, whose content becomes the file if the block succeeds."""
        with atomic(self.path) as scratch:
            yield scratch
            self.check_replaceable()  # again, since the user may have edited the file while we worked
            digest = digest_of(scratch)
        if not is_stream(self.path):
            with suppress(OSError):  # without a cache folder, the next run has to ask
                record = record_of(self.path)
                record.parent.mkdir(parents=True, exist_ok=True)
                record.write_bytes(digest)

    def write_text(self, text: str) -> None:
        with self.writing() as scratch:
            scratch.write_text(text, encoding="utf-8", newline="\n")

    def write_table(self, table: "pd.DataFrame", **dialect: Any) -> None:
        """Write a table in the format that the suffix names. `dialect` holds arguments of `csv_text`."""
        suffix = self.path.suffix.lower()
        if ".tsv" in (suffix, self.packed_suffix):
            dialect["sep"] = "\t"
        if suffix == ".zip":  # or pandas would name the table inside after the scratch file
            inner = self.path.stem if self.packed_suffix else f"{self.path.stem}.csv"
            dialect["compression"] = {"method": "zip", "archive_name": inner}
        with self.writing() as scratch:
            if suffix == ".parquet":
                table.to_parquet(scratch, index=False)
            else:
                csv_text(table, scratch, **dialect)


def is_ours(path: Path) -> bool:
    """Tell whether a file is, byte for byte, the last result that we wrote to this path."""
    try:
        return path.is_file() and record_of(path).read_bytes() == digest_of(path)
    except OSError:
        return False


def record_of(path: Path) -> Path:
    return user_cache_path("ensemblelab") / "written" / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()


def digest_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
