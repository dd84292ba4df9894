"""Delimited text: finding the separator, the title, the header and the data."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain, compress, islice, takewhile, zip_longest
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes
from pandas.io.common import get_handle

from ensemblelab.core.errors import InputError
from ensemblelab.tool.readers.files.numbers import NUMBER, decimal_mark, is_number
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import ID_NAMES, KNOWN, is_generic, is_id_like, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.scores.classes import INTEGER, folded

MAX_BYTES = 1 << 30
SAMPLE = 200  # rows that decide the dialect
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
SPACES, NO_SEPARATOR = r"\s+", "\x1f"
JSON = re.compile(r'\s*(\[\s*($|[-\d.]+\s*,|[\["{])|\{\s*($|"))')
Row = tuple[int, list[str]]  # a line's number from 0, and its cells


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
    lines = list(islice(filter(re.compile(r"[^\s,;]").search, stream), SAMPLE))
    if not lines:
        raise InputError(f"{path} is empty.")
    if JSON.match(lines[0]):
        raise InputError(f"{path} is JSON. Save it as CSV, or with numpy.save.")
    quoting = csv.QUOTE_NONE if has_plain_quotes(stream) else csv.QUOTE_MINIMAL
    separator, rows = find_separator(stream, lines, quoting, options)
    header, body = find_header(rows, options)
    if not body:
        raise InputError(f"{path} has a header but no rows.")
    numbers = numbers_by_column(body)
    parsed = set() if as_written else decimal_columns(header, numbers, options)
    frame = read_body(path, stream, body, len(header), parsed, sep=separator, quoting=quoting)

    columns, titles = [], []
    for column, (_, cells) in enumerate(frame.items()):
        title = header[column : column + 1]
        if not any(title) and cells.isna().all():
            continue  # a spreadsheet leaves empty columns
        if header and not title:
            line = cells.first_valid_index()
            raise InputError(f"{path}, line {line}: more cells than the header's {len(header)}. Correct that line.")
        columns.append(cells.to_numpy())
        titles += title
    written = "\n".join(numbers.values())
    decimal = (decimal_mark(written) if "," in written else None) or options.decimal  # one column speaks for the sheet
    cells_by_column, line_numbers = dict(enumerate(columns)), frame.index.to_numpy()
    return Sheet(str(path), cells_by_column, line_numbers, dict(enumerate(titles)), "line", decimal, separator)


def has_plain_quotes(stream: IO[str]) -> bool:
    """Tell whether tabs alone part the cells, as in GLUE: each line has its tabs, though one leaves a quote open."""
    stream.seek(0)
    counts, is_open = set(), False
    for line in filter(str.strip, stream):
        counts.add(line.count("\t"))
        if len(counts) > 1 or 0 in counts:
            return False
        is_open |= line.count('"') % 2 == 1
    return is_open


def first_rows(stream: IO[str], separator: str, quoting: Any) -> list[Row]:
    """Return the first rows that are not empty."""
    stream.seek(0)
    lines: Iterable[str] = stream
    if separator == SPACES:
        lines, separator = map(str.strip, map(str.expandtabs, stream)), " "
    csv.field_size_limit(MAX_BYTES)  # under a wrong separator, a line of thousands of classes is one cell
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting), 0
    rows: list[Row] = []
    for cells in reader:
        if any(map(str.strip, cells)):
            rows.append((start, list(map(str.strip, cells))))
        if len(rows) == SAMPLE:
            break
        start = reader.line_num
    return rows


def numbers_by_column(body: list[Row]) -> dict[int, str]:
    """Return the sampled cells that hold numbers, as one text for each column."""
    columns = enumerate(zip_longest(*(cells for _, cells in body[:50]), fillvalue=""))
    return {column: "\n".join(filter(NUMBER.fullmatch, cells)) for column, cells in columns}


def decimal_columns(header: list[str], numbers: dict[int, str], options: Options) -> set[int]:
    """Return the columns to parse at once. The rest stay text, so that ids such as 007 and 1.10 stay as they are."""
    names = *ID_NAMES, plain(options.id_column or "id")
    ids = [c for c, title in enumerate(header) if plain(title) in names or is_id_like(title)]
    titled = np.flatnonzero(header).tolist()
    if not ids and len(titled) > 1:  # the first column may be ids under any title
        ids = titled[:1]
    return {column for column, text in numbers.items() if decimal_mark(text) == "."} - set(ids)


def usual_width(rows: Iterable[list[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def is_one_column(lines: list[str], options: Options) -> bool:
    """Tell whether lines such as "0,25" are single numbers with a decimal comma, or have no separator at all."""
    first, *rest = map(str.strip, lines)
    if not all(map(NUMBER.fullmatch, rest)) or re.search(" |,.*,", "\n".join(rest)):
        return False
    if not re.search("[,;|\t]", first) or (options.decimal == "," and is_number(first)):
        return True  # under one title, or as stated
    are_probabilities = all(map(re.compile(r"0,\d+|\d,\d+[eE]-\d+|[01](,0+)?").fullmatch, rest))
    return are_probabilities and max(map(len, rest), default=0) > 3  # 0,1 and 1,0 are one-hot rows


def find_separator(stream: IO[str], lines: list[str], quoting: int, options: Options) -> tuple[str, list[Row]]:
    """Return the first separator that splits most lines, and the first rows as it splits them."""
    separators = ["\t", ";", "|", ",", SPACES]
    if is_one_column(lines, options):
        separators.clear()
    elif all(map(re.compile(r"\s*\S+( +-?\d+,\d+(e.\d+)?){2,}\s*").fullmatch, lines[-50:][1:] or lines)):
        separators.remove(",")  # decimal commas between spaces
    for separator in separators:
        rows = first_rows(stream, separator, quoting)
        tail = [cells for _, cells in rows[-50:]]  # below any title
        if usual_width(tail) > 1 and (separator != SPACES or spaces_part_cells(tail)):
            return separator, rows
    return NO_SEPARATOR, first_rows(stream, NO_SEPARATOR, quoting)


def spaces_part_cells(rows: list[list[str]]) -> bool:
    """Tell numbers, or an id and its label, from a printed vector or the words of "great white shark"."""
    last = rows[-1]
    is_id_and_label = len(last) == 2 and len({row[0] for row in rows}) == len(rows)
    return "[" not in "".join(last) and (sum(map(is_number, last)) >= 2 or is_id_and_label)


def find_header(rows: list[Row], options: Options) -> tuple[list[str], list[Row]]:
    """Return the header, if there is one, and the sampled rows of data below it. Titles and comments are skipped."""
    lines = [cells for _, cells in rows]
    width, last = usual_width(lines), lines[-1]

    def is_title(cells: list[str]) -> bool:
        is_padded = not any(cells[1:]) and sum(map(bool, last)) > 1  # a spreadsheet writes "Results,,,"
        return not is_number(cells[0]) and (len(cells) < width or is_padded)

    def above_numbers(cells: list[str]) -> list[str]:
        return list(compress(cells, map(NUMBER.fullmatch, last)))

    def has_words(cells: list[str]) -> bool:
        return not all(map(is_number, above_numbers(cells)))

    start = len(list(takewhile(is_title, lines[:-1])))
    familiar = [at for at in range(start, len(lines)) if any(map(is_familiar_title, lines[at]))]
    is_familiar = len(familiar) == 1 and familiar[0] < 10  # a word that comes again is a cell, such as a class
    if is_familiar:
        start = familiar[0]
    while not is_familiar and start + 2 < len(lines) and has_words(lines[start]):
        # Of several lines of words above the numbers, the last is the header.
        following = lines[start + 1]
        comes_again = any(following[0] == cells[0] != "" for cells in lines[start + 2 :])  # data, with a bad cell
        if comes_again or any(map(NUMBER.fullmatch, above_numbers(following))):
            break
        start += 1

    first, is_header = lines[start], options.header
    if is_header is None:
        classes = set(map(folded, map(str, options.classes or ())))
        is_header = is_familiar or has_words(first) or looks_like_header(first, lines[start + 1 :], classes)
    if is_header:
        titles = [title.replace("\n", " ") for title in first]
        return [titles[0].lstrip("# "), *titles[1:]], rows[start + 1 :]  # numpy.savetxt starts it with "# "
    above = lines[start - 1]
    if start and width > 2 and len(above) == width - 1 and not is_number(above[-1]):
        return ["", *above], rows[start:]  # R leaves the row names' column out of the header
    return [], rows[start:]


def is_familiar_title(cell: str) -> bool:
    return not is_number(cell) and (plain(cell) in KNOWN or (len(cell) > 1 and is_generic(cell)))


def looks_like_header(first: list[str], body: list[list[str]], classes: Collection[str]) -> bool:
    """Tell whether a first row is a header, where no words above numbers give it away."""
    columns = list(zip_longest(*body, fillvalue=""))
    if not columns:
        return False
    if first[0] == "" and len(first) > 1 and all(first[1:]) and all(columns[0]):
        return True  # pandas leaves its index without a title
    for cell, column in zip(first, columns, strict=False):
        if is_number(cell) or folded(cell) in classes:
            continue
        below = set(map(folded, column))
        if (3 * len(below) <= len(column) or below.issubset(classes)) and folded(cell) not in below:
            return True  # "species" above cat, dog, cat
    if not all(map(INTEGER.fullmatch, first)) or sorted(map(int, first)) != list(range(len(first))):
        return False
    whole = list(map(INTEGER.fullmatch, chain(*body)))  # pandas' 0,1,2 stands above fractions
    return not any(whole) or (len(first) > 2 and not all(whole))


def read_body(
    path: Path, stream: IO[str], body: list[Row], least: int, parsed: set[int], **dialect: Any
) -> pd.DataFrame:
    """Parse all the rows, each with the number of its line as its index."""
    width, first = max(least, *(len(cells) for _, cells in body)), body[0][0]
    stream.seek(0)
    for _ in range(first):
        stream.readline()
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):  # a word among the numbers
            frame: pd.DataFrame = pd.read_csv(
                stream,
                names=range(width),
                dtype=dict.fromkeys(set(range(width)) - parsed, object),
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
