"""Delimited text: finding its separator, and parsing it."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from itertools import islice, takewhile, zip_longest
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from pandas.io.common import get_handle

from ensemblelab.core.arrays import Array
from ensemblelab.core.errors import InputError
from ensemblelab.tool.readers.files.header import Line, find_header, usual_width
from ensemblelab.tool.readers.files.numbers import NUMBER, decimal_mark, is_number
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import ID_NAMES, is_id_like, plain
from ensemblelab.tool.readers.options import Options

MAX_BYTES = 1 << 30
SAMPLE = 200  # rows that decide the dialect
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
SPACES, NO_SEPARATOR = r"\s+", "\x1f"
JSON = re.compile(r'\s*(\[\s*($|[-\d.]+\s*,|[\["{])|\{\s*($|"))')
PROBABILITY = re.compile(r"0,\d+|\d,\d+[eE]-\d+|[01](,0+)?")  # with a decimal comma
SPACED_COMMAS = re.compile(r"\s*\S+( +-?\d+,\d+(e.\d+)?){2,}\s*")  # several such numbers between spaces
Lines = dict[int, Line]  # by their numbers from 0


def decoded(path: Path) -> str:
    """Return the text of a file, which may be compressed."""
    with get_handle(path.absolute(), "rb", compression="infer", is_text=False) as file:
        data = file.handle.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} holds more than {MAX_BYTES >> 30} GiB of text, the limit. Save it as .npy.")
    text = from_bytes(data, cp_isolation=ENCODINGS, preemptive_behaviour=False).best()
    if text is None or "\0" in str(text):
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as CSV in UTF-8, Parquet, .npy, .npz or .safetensors."
        )
    return str(text)


def read_text(path: Path, options: Options, as_written: bool = False) -> Sheet:
    """Read delimited text, whose first lines decide its dialect. If `as_written`, every cell stays text."""
    stream = io.TextIOWrapper(io.BytesIO(decoded(path).encode()), "utf-8")  # a quarter of the size of a StringIO
    sample = list(islice(filter(re.compile(r"[^\s,;]").search, stream), SAMPLE))
    if not sample:
        raise InputError(f"{path} is empty.")
    if JSON.match(sample[0]):
        raise InputError(f"{path} is JSON. Save it as CSV, or with numpy.save.")
    quoting = csv.QUOTE_NONE if "\t" in sample[-1] and has_plain_quotes(stream) else csv.QUOTE_MINIMAL
    for separator in [*separators_for(sample, options), NO_SEPARATOR]:
        lines = first_lines(stream, separator, quoting)
        if is_parted(list(lines.values())[-50:], separator):  # below any title
            break
    header, start = find_header(path, list(lines.values()), options)
    body = list(lines.values())[start:]
    if not body:
        raise InputError(f"{path} has a header but no rows.")

    numbers = ["\n".join(filter(NUMBER.fullmatch, cells)) for cells in zip_longest(*body[:50], fillvalue="")]
    names = range(max(map(len, [header, *body])))
    texts = names if as_written else set(names) - decimal_columns(header, numbers, options)
    dialect = {"names": names, "dtype": dict.fromkeys(texts, object), "sep": separator, "quoting": quoting}
    frame = read_body(path, stream, list(lines)[start], **dialect)
    columns = used_columns(path, frame, header)
    written, titles = "\n".join(numbers), {column: header[column] for column in columns if header}
    decimal = (decimal_mark(written) if "," in written else None) or options.decimal  # one column speaks for the sheet
    return Sheet(str(path), columns, frame.index.to_numpy(), titles, "line", decimal, separator)


def used_columns(path: Path, frame: Any, header: Line) -> dict[int, Array]:
    """Return the columns that have a title or a cell. A spreadsheet leaves empty ones."""
    used = [c for c in frame if any(header[c : c + 1]) or frame[c].notna().any()]
    if 0 < len(header) <= used[-1]:
        line = frame[used[-1]].first_valid_index()
        raise InputError(f"{path}, line {line}: more cells than the header has. Correct that line.")
    return {column: frame[column].to_numpy() for column in used}


def has_plain_quotes(stream: IO[str]) -> bool:
    """Tell whether tabs alone part the cells, as in GLUE: each line has its tabs, though one leaves a quote open."""
    stream.seek(0)
    tabs, quotes = np.array([(line.count("\t"), line.count('"')) for line in filter(str.strip, stream)]).T
    return not np.ptp(tabs) and any(quotes % 2)


def first_lines(stream: IO[str], separator: str, quoting: Any) -> Lines:
    """Return the cells of the first lines that are not empty."""
    stream.seek(0)
    text: Iterable[str] = stream
    if separator == SPACES:  # the # before the header of numpy.savetxt is no cell
        text, separator = (line.expandtabs().strip().replace("# ", "#", 1) for line in stream), " "
    csv.field_size_limit(MAX_BYTES)  # under a wrong separator, a line of thousands of classes is one cell
    reader, start, lines = csv.reader(text, delimiter=separator, skipinitialspace=True, quoting=quoting), 0, Lines()
    for cells in takewhile(lambda _: len(lines) < SAMPLE, reader):
        if any(map(str.strip, cells)):
            lines[start] = list(map(str.strip, cells))
        start = reader.line_num
    return lines


def decimal_columns(header: Line, numbers: list[str], options: Options) -> set[int]:
    """Return the columns to parse at once. The rest stay text, so that ids such as 007 and 1.10 stay as they are."""
    names, titled = (*ID_NAMES, plain(options.id_column or "id")), np.flatnonzero(header).tolist()
    ids = [c for c in titled if plain(header[c]) in names or is_id_like(header[c])]
    ids = ids or titled[:-1][:1]  # the first of several columns may be ids under any title
    return {column for column, text in enumerate(numbers) if decimal_mark(text) == "." and column not in ids}


def separators_for(lines: list[str], options: Options) -> list[str]:
    """Return the separators to try. A comma is none where it is the decimal mark, as in lines such as "0,25"."""
    first, *rest = map(str.strip, lines)
    if all(map(NUMBER.fullmatch, rest)) and not re.search(" |,.*,", "\n".join(rest)):
        is_stated = options.decimal == "," and not re.search(r"[;\t]|(?<!\d),", first)
        # 0,1 and 1,0 are one-hot rows.
        are_probabilities = all(map(PROBABILITY.fullmatch, rest)) and max(map(len, rest), default=0) > 3
        if is_stated or are_probabilities or not re.search(r"[,;|\s]", first):  # or under a title of one word
            return []
    return [SPACES] if all(map(SPACED_COMMAS.fullmatch, rest[-50:] or lines)) else ["\t", ";", "|", ",", SPACES]


def is_parted(lines: list[Line], separator: str) -> bool:
    """Tell whether most lines have several cells. Spaces must part numbers, or an id and its label, and not words."""
    if usual_width(lines) == 1 or separator != SPACES:
        return usual_width(lines) > 1
    last = lines[-1]
    is_id_and_label = len(last) == 2 and len({cells[0] for cells in lines}) == len(lines)
    return "[" not in "".join(last) and (sum(map(is_number, last)) >= 2 or is_id_and_label)  # nor a printed vector


def read_body(path: Path, stream: IO[str], first: int, **dialect: Any) -> Any:
    """Parse all the rows from this line on, each with the number of its line as its index."""
    stream.seek(0)
    list(islice(stream, first))  # the title and the header
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # a word among the numbers
            frame = pd.read_csv(
                stream,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                **dialect,
            )
    except pd.errors.ParserError as error:
        problem = re.sub(r"(?<=line )\d+", lambda n: str(int(n[0]) + first), str(error).rpartition("error: ")[2])
        raise InputError(f"{path}: {problem.strip()}. Correct that line.") from None
    frame.index += first + 1
    return frame.dropna(how="all")
