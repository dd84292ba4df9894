"""Which columns of a table hold a member's scores: those of the fit or, if they were renamed, those that must."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from ensemblelab.core.errors import InputError, Question
from ensemblelab.tool.readers.files.sheet import Sheet, which_column
from ensemblelab.tool.readers.names import (
    CONFIDENCE,
    FOLD_IN_NAME,
    LABEL_NAMES,
    PREDICTION_NAMES,
    SIDE_NAMES,
    lists_classes,
    mentions_score,
    plain,
)
from ensemblelab.tool.readers.tables.rows import free_columns
from ensemblelab.tool.scores.classes import affixes, folded, has_named_columns, without_class
from ensemblelab.tool.scores.layout import Layout, MemberLayout


def columns_of(member: MemberLayout, sheet: Sheet, columns: list[int] | None, layout: Layout) -> list[list[int]]:
    """Return the member's columns among these, or in a table of its own. There is a list for each of its folds."""
    titles = dict(zip(sheet.titles.values(), sheet.titles, strict=True))
    if member.titles and titles.keys() >= set(member.titles):
        as_fitted = [titles[title] for title in member.titles]
        if len(sheet.titled(set(member.titles).__contains__)) > len(as_fitted):
            raise InputError(f"{sheet.origin} has a column of {member.name} twice. Remove one.")
        if columns is None and len(titles) > len(as_fitted) + sheet.levels:
            refuse_new_class(member, sheet, as_fitted, layout)
        return [as_fitted]

    folds = defaultdict(list)
    for column in free_columns(sheet, layout.tables) if columns is None else columns:
        fold = FOLD_IN_NAME.search(sheet.titles.get(column, ""))
        folds[fold and plain(fold[0])].append(column)
    rest = folds.pop(None, [])
    if member.name in sheet.titles_of(rest):
        return [[titles[member.name]]]
    # A column such as `prob` beside the folds' is the mean that the user made.
    if folds and not any(map(mentions_score, sheet.titles_of(rest))):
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


def renamed_columns(member: MemberLayout, sheet: Sheet, free: list[int], layout: Layout) -> list[int]:
    """Return the member's columns in a table that has other titles than the fit's had, or none."""
    count = len(layout.classes.names)
    is_single = member.has_one_column or (member.kind == "labels" and layout.task.exclusive)
    if not sheet.titles:
        has_ids = len(free) > (1 if is_single else count) and not sheet.is_fractional(free[0])
        return free[has_ids:]
    if free and not has_named_columns(sheet.titles_of(free)):
        return free
    titled = class_columns(member, sheet, free, layout) or top_columns(member, sheet, free, layout)
    if titled and member.kind != "labels":
        return titled

    for is_possible in tests_for(member, sheet, layout):
        if has_named_columns(sheet.titles_of(free)):  # numbered ones are all classes, or all folds
            free = list(filter(is_possible, free)) or free
    if not free:
        raise InputError(f"{sheet.origin} has no column of scores for {member.name}.")
    if is_single and len(free) > 1 and has_named_columns(sheet.titles_of(free)):
        raise which_column(sheet, free, f"the scores of {member.name}")
    return free


def tests_for(member: MemberLayout, sheet: Sheet, layout: Layout) -> list[Callable[[int], bool]]:
    """Return what sets a member's columns apart from the others, the surest sign first."""
    labels = sheet.named(*layout.tables.label_columns, *LABEL_NAMES)
    side, decided = sheet.named(*SIDE_NAMES), sheet.named(*PREDICTION_NAMES)
    outputs = sheet.titled(mentions_score)
    if len(layout.classes.names) == 2:
        outputs += sheet.titled(lambda title: layout.classes.named_in(title) is not None)
    is_voter = member.kind == "labels"
    return [
        lambda column: is_voter or not sheet.is_text(column),
        lambda column: column not in side,
        lambda column: column in outputs and column not in labels,
        lambda column: (column in decided) == (is_voter or layout.task.numeric),  # beside `prob`, a class
        lambda column: sheet.is_fractional(column) != is_voter,
    ]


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
    # Of two classes, a `score` beside a `label` is that of the positive one, unless the fit found otherwise.
    says_so = sheet.named("confidence", "prediction_score") or member.kind == "top-k"
    if not layout.task.exclusive or (len(layout.classes.names) == 2 and (member.has_one_column or not says_so)):
        return []
    for _, classes in sorted(lists.items(), reverse=True):  # prediction before label, which may be the truth
        if len(classes) == len(confidences):
            return classes + confidences
    return []
