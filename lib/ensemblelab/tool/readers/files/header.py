"""Where the data begin in a text file: below any title, and any header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import chain, compress, takewhile, zip_longest
from pathlib import Path

from ensemblelab.core.errors import Question, listed
from ensemblelab.tool.readers.files.numbers import NUMBER, is_number
from ensemblelab.tool.readers.names import KNOWN, is_generic, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.scores.classes import INTEGER, folded

DIGIT = re.compile(r"\d")
Line = list[str]  # its cells


def usual_width(lines: Iterable[Line]) -> int:
    counts = Counter(map(len, lines))
    return max(counts, key=lambda width: (counts[width], width), default=1)


def find_header(path: Path, lines: list[Line], options: Options) -> tuple[Line, int]:
    """Return the header, if there is one, and the first of these lines that has data."""
    width, is_wide = usual_width(lines), sum(map(bool, lines[-1])) > 1

    def is_title(cells: Line) -> bool:
        is_padded = is_wide and not any(cells[1:])  # a spreadsheet writes "Results,,,"
        return not is_number(cells[0]) and (len(cells) < width or is_padded)

    start = len(list(takewhile(is_title, lines[:-1])))
    familiar = [at for at in range(start, len(lines)) if any(map(is_familiar, lines[at]))]
    is_known = len(familiar) == 1 and familiar[0] < 10  # a word that comes again is a cell, such as a class
    if is_known:
        start = familiar[0]
    while not is_known and is_heading(lines[start + 1 :]):
        start += 1  # of several lines of words above the numbers, the last is the header
    first, above, is_header = lines[start], lines[start - 1], options.header
    if is_header is None:
        is_header = is_known or is_unlike(first, lines[start + 1 :], set(map(folded, map(str, options.classes or ()))))
    if is_header is None:
        choices = {"it is a header": {"header": True}, "it is a row": {"header": False}}
        raise Question(f"{path} begins with {listed(first)}, which may be a header or a row.", choices)
    if is_header:
        titles = [title.replace("\n", " ") for title in first]
        return [titles[0].lstrip("# "), *titles[1:]], start + 1  # numpy.savetxt starts it with "# "
    if start and len(above) == width - 1 > 1 and not is_number(above[-1]):
        return ["", *above], start  # R leaves the row names' column out of the header
    return [], start


def is_familiar(cell: str) -> bool:
    return not is_number(cell) and (plain(cell) in KNOWN or (len(cell) > 1 and is_generic(cell)))


def is_heading(lines: list[Line]) -> bool:
    """Tell whether the first line is surely no data, since it has words above all the numbers."""
    if len(lines) < 2 or any(lines[0][0] == cells[0] != "" for cells in lines[1:]):
        return False  # a first cell that comes again is data, though its line may have a bad cell
    above_numbers = list(compress(lines[0], map(NUMBER.fullmatch, lines[-1])))
    return bool(above_numbers) and not any(map(is_number, above_numbers))


def is_unlike(first: Line, body: list[Line], classes: Collection[str]) -> bool | None:
    """Tell whether a first line is unlike those below it, and so is their header. None means that it may be."""
    columns = list(zip_longest(*body, fillvalue=""))
    for cell, column in zip(first, columns, strict=False):
        below = set(map(folded, column))
        if is_number(cell) or folded(cell) in below:
            continue
        has_few_values = 3 * len(below) <= len(column) or below.issubset(classes)  # "species" above cat, dog, cat
        if NUMBER.fullmatch(column[-1]) or (folded(cell) not in classes and has_few_values):
            return True
    if not columns:
        return False
    if first[0] == "" and len(first) > 1 and all(first[1:]) and all(columns[0]):
        return True  # pandas leaves its index without a title
    return counts_columns(first, columns)


def counts_columns(first: Line, columns: list[tuple[str, ...]]) -> bool | None:
    """Tell whether a first line has the numbers that pandas gives columns, as in 0,1,2 and customer,0."""
    numbers = [(cell, column) for cell, column in zip(first, columns, strict=False) if NUMBER.fullmatch(cell)]
    if not numbers or sorted(cell for cell, _ in numbers) != sorted(map(str, range(len(numbers)))):
        return False
    if len(numbers) == len(first):  # then they must stand above fractions
        whole = list(map(INTEGER.fullmatch, chain(*columns)))
        return not any(whole) or (len(first) > 2 and not all(whole))

    # They may as well be scores of 0 and 1. So the word before them decides: is it a title, or one more id?
    if DIGIT.search(first[0]) or first[0] in columns[0]:
        return False
    if all(map(DIGIT.search, columns[0])):
        return True
    if all(cell in column for cell, column in numbers):
        return False  # they are as common as votes are
    return None
