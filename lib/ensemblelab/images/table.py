"""A user's labelled images, from a table of file names and labels, as competitions give it."""

import os
from pathlib import Path

from ensemblelab.core.errors import InputError, listed
from ensemblelab.images.finding import by_name, image_id, images_under, name_key, only_image
from ensemblelab.images.folders import SPLIT_WORD, Files
from ensemblelab.tool.readers.files.opening import load_table
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import LABEL_NAMES
from ensemblelab.tool.readers.options import Options


def label_column(sheet: Sheet, file_column: int, stated: str | None) -> int:
    """Find the labels by the title that the user gave, as the only other column, or by a usual title."""
    others = [column for column in sheet.columns if column != file_column]
    usual = [column for column in others if column in sheet.named(*LABEL_NAMES)]
    for columns in [sheet.named(stated)] if stated else [others, usual]:
        if len(columns) == 1:
            return columns[0]
    has = listed(map(sheet.title, others)) or "nothing"
    raise InputError(f"Beside its file names, {sheet.origin} has {has}. Name the labels with --label-column.")


def names_test(name: str) -> bool:
    return any(word.startswith("test") for word, _ in SPLIT_WORD.findall(name.lower()))


def check_spellings(classes: list[str], origin: str) -> None:
    """Refuse labels such as cat and Cat, which may or may not be one class. The letters a and A are two."""
    spelled: dict[str, str] = {}
    for name in classes:
        other = spelled.setdefault(name_key(name).rstrip("."), name)
        if other != name and len(name) > 1:
            raise InputError(f"{origin} has the labels {other!r} and {name!r}. Spell them alike, or further apart.")


def listed_files(table: Path, stated_column: str | None) -> tuple[list[str], Files]:
    """Return the classes, and the files with their labels. The images may lie anywhere below the table's folder."""
    sheet, folder = load_table(table, Options(), as_written=True), table.parent
    # A competition's train/1.jpg and test/1.jpg are different photos, and only the first has a label.
    of_test = names_test(table.name)
    names = by_name(path for path in images_under(folder) if of_test or not names_test(image_id(path.parent, folder)))

    def images_called(name: str) -> list[Path]:
        is_path = os.path.isfile(folder / name)  # noqa: PTH113 - `Path.is_file` fails on a long description
        return [folder / name] if is_path else names[name_key(name)]

    # Labels such as 0 and 1 may also be names of files, but of fewer.
    file_column = max(sheet.columns, key=lambda c: sum(bool(images_called(cell)) for cell in set(sheet.text(c))))
    column = label_column(sheet, file_column, stated_column)
    label_of: dict[Path, str] = {}
    for row, (name, label) in enumerate(zip(sheet.text(file_column), sheet.text(column), strict=True)):
        path = only_image(images_called(name), name, sheet.place(row, file_column))
        if not label or label_of.setdefault(path, label) != label:
            raise InputError(f"{sheet.place(row, column)}: {name} needs exactly one label.")
    classes = sorted(set(label_of.values()))
    check_spellings(classes, sheet.origin)
    return classes, {"train": [(path, classes.index(label)) for path, label in label_of.items()]}
