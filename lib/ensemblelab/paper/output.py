"""Where a notebook's tables and figures go. Each is written whole, and says which library it is about."""

import io
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from IPython.display import Image
from matplotlib.figure import Figure

from ensemblelab.display.prose import Text, fixed, plus_minus, points, show
from ensemblelab.errors import InputError
from ensemblelab.files import atomic, write_csv
from ensemblelab.paper.experiments import AS_PUBLISHED, READINGS
from ensemblelab.stats.intervals import Interval

STAMPS = {
    "paper": "paper library: the full networks and recipes",
    "short": "short library: the paper's networks, on our schedule",
    "quick": "quick library: scaled-down stand-ins, not the paper's full networks",
    "smoke": "smoke library: barely trained stand-ins, for rehearsal only",
    "studies": "studies library: small networks trained on 10,000 images",
}


def switch(value: object) -> bool:
    """A notebook's yes-or-no parameter. papermill passes `-p flag false` as a string, which would count as true."""
    answers = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    if str(value).lower() not in answers:
        raise InputError(f"Expected true or false; got {value!r}.")
    return answers[str(value).lower()]


@dataclass(frozen=True)
class Output:
    folder: str | Path
    profile: str

    @property
    def stamp(self) -> str:
        return STAMPS.get(self.profile, self.profile)

    def csv(self, name: str, frame: pd.DataFrame, digits: int = 4) -> None:
        """An Interval in a cell becomes three columns."""
        columns: dict[str, list[object]] = {}
        for title, column in (frame.reset_index() if frame.index.name else frame).items():
            if isinstance(column.iloc[0], Interval):
                columns |= {
                    f"{title}{end}": [cell[n] for cell in column] for n, end in enumerate(("", " low", " high"))
                }
            else:
                columns[str(title)] = column.tolist()
        table = pd.DataFrame(columns).assign(library=self.profile)
        write_csv(table, Path(self.folder) / f"{name}.csv", float_format=lambda value: fixed(value, digits))

    def table(self, name: str, frame: pd.DataFrame, caption: str, digits: int = 4) -> Text:
        self.csv(name, frame, digits)
        return show(frame, digits, f"{caption} *({self.stamp})*")

    def paper_table(self, number: int, long: pd.DataFrame, caption: str, both: bool = True) -> Text:
        """Writes the long form, and shows the paper's layout with our values beside each column."""
        long = long.assign(published=[f"{value:.5f}".removesuffix("0") for value in long["published"]])  # as printed
        self.csv(f"table_{number:02}", long)
        wide: dict[str, dict[str, str]] = {}
        for cell in long.itertuples():
            row, prefix = wide.setdefault(cell.row, {}), f"{cell.column}: " if long["column"].nunique() > 1 else ""
            row[f"{prefix}paper"] = cell.published
            if cell.reading in (READINGS if both else [AS_PUBLISHED]):
                row[prefix + (cell.reading if both else "ours")] = plus_minus((cell.reproduced, cell.low, cell.high))
        frame = pd.DataFrame(list(wide.values()), index=list(wide)).fillna("")
        margin = " ± is half a 95% interval." if long["low"].notna().any() else ""
        return show(frame, caption=f"**Table {number}.** {caption}{margin} *({self.stamp})*")

    def figure(self, name: str, figure: Figure) -> Image:
        figure.text(1, -0.005, self.stamp, ha="right", va="top", size=7.5, style="italic", color="#666666")
        for suffix, metadata in (
            ("png", {"Software": None}),
            ("pdf", {"CreationDate": None, "Producer": None, "Creator": None}),
        ):
            with atomic(Path(self.folder) / f"{name}.{suffix}") as scratch:
                figure.savefig(scratch, dpi=200, bbox_inches="tight", metadata=metadata)
        preview = io.BytesIO()
        figure.savefig(preview, format="png", dpi=100, bbox_inches="tight", metadata={"Software": None})
        return Image(preview.getvalue())


def agreement(difference: Interval, published: float) -> str:
    """Whether a difference has the sign of the paper's. A published one of under 0.1 point counts as none."""
    ours = (difference.low > 0) - (difference.high < 0)
    theirs = int(published >= 0.001) - int(published <= -0.001)
    if ours == theirs:
        verdict = "agrees in sign with" if ours else "is consistent with"
    else:
        verdict = (
            "disagrees with"
            if ours or not difference.low <= published <= difference.high
            else "is too uncertain to confirm"
        )
    return f"{points(difference)}, which **{verdict}** the paper's {fixed(100 * published, 2, '+')}"
