"""The flags that say how to read a user's files."""

import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ensemblelab.tool.readers.options import ALL, CHOICES, Options
from ensemblelab.tool.scores.kinds import KINDS
from ensemblelab.tool.scores.task import TASKS

FILES = "score files (CSV, Parquet, .npy, .npz, .safetensors), folders of them, NAME=FILE, or a score library"


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_file_flags(parser: ArgumentParser, labelled: bool) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILES)
    parser.add_argument("--positive", metavar="CLASS", help="of two classes, the one that a single column is about")
    add = parser.add_argument_group("for files that can be read in two ways; a refusal says which to add").add_argument
    if labelled:
        parser.add_argument("--labels", metavar="FILE", help="the true labels (default: a column of the first file)")
        parser.add_argument("--time", metavar="COLUMN|FILE", help="each row's date or step, for a time series")
        add("--task", choices=TASKS)
        add("--classes", type=names, metavar="A,B,...", help="in the order of unnamed columns, and from low to high")
        add("--columns", choices=CHOICES["columns"], help="what a table's columns are")
        add("--blank", choices=CHOICES["blank"], help="what a blank label means")
        add("--uncertain", choices=CHOICES["uncertain"], help="what the label -1 means")
        add("--unpredicted", choices=CHOICES["unpredicted"], help="rows whose scores are missing, or all 0")
    add("--kind", action="append", metavar="[NAME=]KIND", help=f"{', '.join(KINDS)}; in regression, values")
    add("--order", action="append", metavar="[NAME=]A,B,...", help="the class of each of a member's columns")
    add("--join", action="append", metavar="[NAME=]id|position", help="how a file's rows are matched")
    add("--ignore", type=names, action="extend", metavar="NAME[,...]", help="columns, keys or files to leave out")
    add("--label-column", dest="label_columns", type=names, metavar="NAME[,...]")
    add("--id-column", metavar="NAME")
    add("--member-axis", type=int, choices=(0, 1), help="of an array that stacks members or folds")
    add("--header", choices=("yes", "no"))
    add("--decimal", choices=(".", ","), metavar="MARK", help=". or ,")


def by_name(values: list[str] | None) -> dict[str, str]:
    return {name or ALL: value for name, _, value in (text.rpartition("=") for text in values or ())}


def options_from_flags(arguments: Namespace) -> Options:
    given = {key: value for key, value in vars(arguments).items() if value is not None and key != "folds"}
    settings: dict[str, Any] = {field.name: given[field.name] for field in fields(Options) if field.name in given}
    settings |= {
        "kinds": by_name(given.get("kind")),
        "order": {name: names(order) for name, order in by_name(arguments.order).items()},
        "join": by_name(arguments.join),
        "header": {"yes": True, "no": False, None: None}[arguments.header],
    }
    return Options(**settings)


def as_flags(settings: Mapping[str, Any]) -> str:
    """Spell fields of `Options` as the flags that give them."""
    flags = []
    for field, value in settings.items():
        flag = "--" + {"kinds": "kind", "label_columns": "label-column"}.get(field, field).replace("_", "-")
        by_member = value if isinstance(value, Mapping) else {"": value}
        for name, own in by_member.items():
            if isinstance(own, bool):
                own = "yes" if own else "no"
            text = ",".join(own) if isinstance(own, list) else str(own)
            text = f"{name}={text}" if name else text
            joint = "=" if text.startswith("-") else " "  # argparse takes -1 for a flag
            flags.append(flag + joint + shlex.quote(text))
    return " ".join(flags)
