"""Which columns of a table hold a member's scores: those of the fit or, if renamed, the only ones that can."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ensemblelab.core.arrays import Floats
from ensemblelab.core.errors import InputError, Question
from ensemblelab.core.probabilities import ROUNDING
from ensemblelab.tool.readers.files.sheet import Sheet, which_column
from ensemblelab.tool.readers.names import (
    CONFIDENCE,
    FOLD_IN_NAME,
    LABEL_NAMES,
    SIDE_NAMES,
    lists_classes,
    mentions_score,
    plain,
    titles_output_of,
)
from ensemblelab.tool.readers.tables.rows import free_columns
from ensemblelab.tool.scores.classes import affixes, folded, has_named_columns, without_class
from ensemblelab.tool.scores.layout import Layout, MemberLayout


def columns_of(member: MemberLayout, sheet: Sheet, columns: list[int] | None, layout: Layout) -> list[list[int]]:
    """Return the member's columns among these, or in a table of its own. There is a list for each of its folds."""
    if ignored := [title.removeprefix(f"{member.name}/") for title in layout.tables.ignore]:
        sheet = sheet.without(sheet.named(*ignored))
        columns = columns and [column for column in columns if column in sheet.columns]
    titles = dict(zip(sheet.titles.values(), sheet.titles, strict=True))
    if member.titles and titles.keys() >= set(member.titles):
        as_fitted = [titles[title] for title in member.titles]
        if len(sheet.titled(set(member.titles).__contains__)) > len(as_fitted):
            raise InputError(f"{sheet.origin} has a column of {member.name} twice. Remove one.")
        if columns is None and len(titles) > len(as_fitted) + sheet.levels:
            refuse_new_class(member, sheet, as_fitted, layout)
            refuse_decision(member, sheet, as_fitted, free_columns(sheet, layout.tables), layout)
        return [as_fitted]

    folds = defaultdict(list)
    for column in free_columns(sheet, layout.tables) if columns is None else columns:
        title = sheet.titles.get(column, "")
        fold = None if re.fullmatch(r"[fF]\d+", title) else FOLD_IN_NAME.search(title)  # F1 may be a horizon
        folds[fold and plain(fold[0])].append(column)
    rest = folds.pop(None, [])
    if member.name in sheet.titles_of(rest):
        return [[titles[member.name]]]
    # A column such as `prob` beside the folds' is the mean that the user made.
    if folds and not of_its_type(member, sheet, outputs_among(member, sheet, rest, layout)):
        return [renamed_columns(member, sheet, own, layout) for own in folds.values()]
    return [renamed_columns(member, sheet, rest, layout)]


def refuse_new_class(member: MemberLayout, sheet: Sheet, as_fitted: list[int], layout: Layout) -> None:
    """Ask about a column that is titled like those of the classes, as p_fox is beside p_cat and p_dog."""
    prefix, suffix = affixes(*member.titles)
    if len(as_fitted) == 1 or not layout.task.exclusive or not (prefix or suffix or member.kind == "logits"):
        return  # bare probabilities show a new class by their sums
    for column in set(free_columns(sheet, layout.tables)) - set(as_fitted):
        title = sheet.titles[column]
        is_alike = title.startswith(prefix) and title.endswith(suffix) and (prefix or not mentions_score(title))
        if is_alike and plain(title) not in SIDE_NAMES and sheet.is_fractional(column):
            message = f"{sheet.origin} has the column {title!r}, but {member.name} was fitted without such a class."
            raise Question(message, {"it is no class": {"ignore": [title]}})


def refuse_decision(member: MemberLayout, sheet: Sheet, taken: list[int], free: list[int], layout: Layout) -> None:
    """Ask about a `prediction` of whole numbers beside a column with fractions, since it may now be the class."""
    if len(taken) > 1 or layout.task.numeric or member.kind == "labels" or of_its_type(member, sheet, taken):
        return
    if lists_classes(sheet.titles[taken[0]]) and (rivals := of_its_type(member, sheet, free)):
        raise which_column(sheet, rivals + taken, f"the scores of {member.name}")


def renamed_columns(member: MemberLayout, sheet: Sheet, free: list[int], layout: Layout) -> list[int]:
    """Return the member's columns in a table that has other titles than the fit's had, or none."""
    if not free:
        hint = "To ignore a column for one member alone, write NAME/COLUMN." * bool(layout.tables.ignore)
        raise InputError(f"{sheet.origin} has no column of scores for {member.name}. {hint}".strip())
    count = len(layout.classes.names)
    is_single = member.has_one_column or (member.kind == "labels" and layout.task.exclusive)
    if not sheet.titles:
        has_ids = len(free) > (1 if is_single else count) and not sheet.is_fractional(free[0])
        return free[has_ids:]
    if not has_named_columns(sheet.titles_of(free)):
        return free
    titled = class_columns(member, sheet, free, layout) or top_columns(member, sheet, free, layout)
    if titled and member.kind != "labels":
        return titled

    columns = possible_columns(member, sheet, free, layout)
    titles = sheet.titles_of(columns)
    if is_single and len(set(titles)) > 1 and has_named_columns(titles):  # numbered ones are classes, or folds
        raise which_column(sheet, columns, f"the scores of {member.name}")
    refuse_decision(member, sheet, columns, free, layout)
    return columns


def possible_columns(member: MemberLayout, sheet: Sheet, free: list[int], layout: Layout) -> list[int]:
    """Return the columns that are titled as the member's output or, if there are none, all that could be it."""
    side = sheet.named(*SIDE_NAMES)
    free = [c for c in free if c not in side and (member.kind == "labels" or not sheet.is_text(c))] or free
    numbered = [c for c in free if titles_output_of(sheet.titles[c].rstrip("0123456789"), member.name)]
    outputs = outputs_among(member, sheet, free, layout) or (numbered if len(numbered) > 1 else [])
    # A submission has its scores under the labels' title, which may also stand over the truth.
    as_labels = [c for c in sheet.named(*layout.tables.label_columns, *LABEL_NAMES) if c in free]
    if layout.task.numeric:
        return outputs or sorted({*of_its_type(member, sheet, free), *as_labels}) or free
    if outputs:
        rivals = [c for c in free if c in as_labels or is_decided_by(sheet, outputs[0], c)]
        free = sorted({*outputs, *filter(sheet.is_fractional, rivals)})
    free = of_its_type(member, sheet, free) or free
    if member.kind == "probabilities" and not outputs:  # a fare is none, though a column with a bad cell may be
        return [c for c in free if not np.any(np.abs(numbers_in(sheet, c) - 0.5) > 0.5 + ROUNDING)] or free
    return free


def is_decided_by(sheet: Sheet, decision: int, score: int) -> bool:
    """Tell whether a column of 0 and 1 only says where a score passes 0.5, as `pred` may beside `churn_prob`."""
    is_same = np.array_equal(numbers_in(sheet, decision), numbers_in(sheet, score) > 0.5)
    return is_same and mentions_score(sheet.titles[score])


def numbers_in(sheet: Sheet, column: int) -> Floats:
    """Return a column's numbers, which are NaN if it has other cells."""
    numbers = sheet.numbers_or_none(column)
    return np.full(len(sheet.lines), np.nan) if numbers is None else numbers


def outputs_among(member: MemberLayout, sheet: Sheet, columns: list[int], layout: Layout) -> list[int]:
    """Return the columns whose titles say that they are the member's output, and nothing else."""
    classes, outputs = layout.classes, []
    subjects = (*layout.tables.label_columns, *classes.names)
    for column in columns:
        title = sheet.titles[column]
        names_a_class = len(classes.names) == 2 and classes.named_in(title) is not None
        is_a_rating = layout.task.numeric and CONFIDENCE.search(title)  # a `score` beside a price may be a feature
        if names_a_class or (titles_output_of(title, member.name, subjects) and not is_a_rating):
            outputs.append(column)
    return outputs


def of_its_type(member: MemberLayout, sheet: Sheet, columns: list[int]) -> list[int]:
    """Return the columns with fractions or, for a member that votes, those without."""
    return [column for column in columns if sheet.is_fractional(column) != (member.kind == "labels")]


def class_columns(member: MemberLayout, sheet: Sheet, free: list[int], layout: Layout) -> list[int]:
    """Return the columns that are named after all the classes, as p_cat and p_dog are."""
    classes, by_stem = set(map(folded, layout.classes.names)), defaultdict(list)
    for column in free:
        by_stem[without_class(sheet.titles[column], classes)].append(column)
    by_stem.pop(None, None)
    sets = {str(stem): own for stem, own in by_stem.items() if len(own) == len(layout.classes.names)}
    if len(sets) > 1:  # logit_cat and prob_cat
        sets = {stem: own for stem, own in sets.items() if member.kind[:4] in stem.casefold()}
    if len(sets) != 1:
        return []
    [columns] = sets.values()
    refuse_new_class(replace(member, titles=tuple(sheet.titles_of(columns))), sheet, columns, layout)
    return columns


def top_columns(member: MemberLayout, sheet: Sheet, free: list[int], layout: Layout) -> list[int]:
    """Return the columns of the likeliest classes, and then those of the confidences in them."""
    confidences, lists = [], defaultdict(list)
    for column in free:
        title = sheet.titles[column]
        if CONFIDENCE.search(title):
            confidences.append(column)
        elif lists_classes(title):
            lists[plain(title).rstrip("0123456789")].append(column)
    for _, classes in sorted(lists.items(), reverse=True):  # prediction before label, which may be the truth
        if len(classes) == len(confidences) and layout.task.exclusive:
            may_score_one_class = len(layout.classes.names) == 2 and member.kind not in ("top-k", "labels")
            if may_score_one_class and not is_confidence(member, sheet, classes[0], confidences[0], layout):
                return []
            return classes + confidences
    return []


def is_confidence(member: MemberLayout, sheet: Sheet, vote: int, score: int, layout: Layout) -> bool:
    """Tell whether a binary score is that of the class beside it, and not that of the positive one, or ask."""
    title, numbers = sheet.titles[score], numbers_in(sheet, score)
    if not ((numbers >= 0.5) & (numbers <= 1)).all():
        return False
    if plain(title) in ("confidence", "predictionscore"):
        return True
    scored = member.order[0] if len(member.order) == 1 else layout.classes.positive or layout.classes.names[1]
    if plain(title) != "score" or set(map(folded, sheet.text(vote))) == {folded(scored)}:  # then both readings agree
        return False
    choices = {
        f"it is the confidence in {sheet.title(vote)}": {"kinds": {member.name: "top-k"}},
        f"it scores {scored}": {"ignore": [sheet.titles[vote]]},
    }
    raise Question(f"{sheet.origin}: {sheet.title(score)} is never under 0.5.", choices)  # type: ignore[arg-type]
