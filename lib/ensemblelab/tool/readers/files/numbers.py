"""Numbers as people write them."""

import re

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Floats

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "<na>"}
GROUPING = "[ \u00a0\u202f'’](?=\\d{3}(?!\\d))"  # between thousands
DIGITS = rf"(?!0\d+[.,])(\d+(([.,]|{GROUPING})\d{{3}})*([.,]\d*)?|[.,]\d+)"  # neither 0704.0001 nor 01.01.2024
NUMBER = re.compile(rf"[-+−]?({DIGITS}(e[-+]?\d+)?\s?%?|inf(inity)?)", re.IGNORECASE)
WHOLE = re.compile(r"\A(-?\d+)[.,]0{1,2}\Z")  # 3.0 and 3,00, but 3.000 may be three thousand
FRACTION = re.compile(r"[.,]\d*[1-9]|[eE]-|%")

# A mark parts thousands only between one to three digits and exactly three. So each of these proves a decimal comma:
# 1,25 and 0,125 and 1000,125 and 1.000,125. So does 1.000.000, which has the other mark twice.
PROOF = r"{0}(?!\d\d\d(?![\deE]))|(?<![\d.,])0?{0}|\d\d\d\d{0}|{1}\d\d\d[.,]"
PROOFS = {",": re.compile(PROOF.format(",", r"\.")), ".": re.compile(PROOF.format(r"\.", ","))}


def is_number(cell: str) -> bool:
    """Tell whether a cell holds a number, or is a gap where one could be."""
    return bool(NUMBER.fullmatch(cell.strip())) or cell.strip().casefold() in MISSING


def decimal_mark(text: str) -> str | None:
    """Return the decimal mark that some number in the text proves."""
    for mark, proof in PROOFS.items():
        if proof.search(text):
            return mark
    return None


def parsed(cells: pd.Series, mark: str) -> Floats:
    """Return the numbers that text with this decimal mark spells, and NaN for any other cell."""
    other = re.escape(".,".replace(mark, ""))
    thousands = re.compile(rf"{GROUPING}|(?<!\b0){other}(?=\d{{3}}\b)")
    digits = cells.str.replace(thousands, "", regex=True).str.replace(mark, ".").str.replace("−", "-")
    numbers = pd.to_numeric(digits.str.removesuffix("%").str.strip(), errors="coerce")
    values = numbers.to_numpy(np.float64, na_value=np.nan)
    return np.where(cells.str.endswith("%"), values / 100, values)
