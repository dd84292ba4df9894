"""Dates as people write them."""

import re
import warnings
from contextlib import suppress

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ensemblelab.core.arrays import Array
from ensemblelab.tool.scores.classes import Texts

# The start of 2024-01-31, 31.01.24, 31 Jan 2024 or January 31, 2024.
DATE = re.compile(r"\d{4}[-./]\d\d?\b|\d\d?[-./]\d\d?[-./]\d\d|(\d\d?[ -])?[a-z]{3,9}\.?[ -]\d.*\d$", re.IGNORECASE)
SHORT_YEAR = re.compile(r"^\d\d?([-./ ])\w+\1(?=\d\d\b)")  # all that stands before it


def are_dates(cells: Array) -> bool:
    return bool(DATE.match(str(cells[0]).strip()))


def as_dates(cells: Texts) -> list[Array]:
    """Return the ways to read a column as dates: none, one, or more if their parts could change places."""
    if not are_dates(cells):
        return []
    codes, distinct = pd.factorize(cells)
    readings = []
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it cannot put the day where it was told
        for spelling in formats_of(distinct[0]):
            with suppress(ValueError):
                dates = pd.to_datetime(distinct, format=spelling, utc=True)
                readings.append(dates.tz_localize(None).as_unit("us").to_numpy()[codes])
    return readings


def formats_of(date: str) -> list[str]:
    """Return the formats that a date could have. Jan-22 has none, since it may be a month or a day."""
    if re.match(r"\d{4}-\d\d", date):
        return ["ISO8601"]
    if re.search(r"[a-z]{3}.*\d{4}", date, re.IGNORECASE):  # with a month's name and a whole year, nothing is open
        return ["mixed"]
    # pandas recognises only years of four digits, and hours of the morning.
    example, is_short = SHORT_YEAR.subn(r"\g<0>20", re.sub(r"\d+(:[\d:]+ ?)[AP]M", r"10\1AM", date))
    days_first = [False, True]
    if re.match(r"\d{4}|\d\d?\.", date):  # whoever writes full stops puts the day first, unless the year is
        days_first = ["." in date[:3]]
    formats = dict.fromkeys(guess_datetime_format(example, dayfirst) or "" for dayfirst in days_first)
    if re.fullmatch(r"\d\d-\d\d-\d\d", date):  # which may also be 2024-01-31 without its century
        formats["%Y-%m-%d"] = None
    return [spelling.replace("%Y", "%y", is_short) for spelling in formats if "%Y" in spelling]
