"""Which columns of a table hold a member's scores: those of the fit or, if renamed, the only ones that can."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ensemblelab.core.errors import InputError, Question
from ensemblelab.tool.readers.files.sheet import Sheet, which_column
from ensemblelab.tool.readers.names import (
    CONFIDENCE,
    FOLD_IN_NAME,
    LABEL_NAMES,
    PREDICTION_NAMES,
    SIDE_NAMES,
    class_sets,
    find_name,
    is_generic,
    lists_classes,
    mentions_score,
    plain,
    top_columns,
)
from ensemblelab.tool.readers.tables.rows import free_columns
from ensemblelab.tool.scores.classes import affixes, folded, has_named_columns
from ensemblelab.tool.scores.layout import Layout, MemberLayout


def columns_of(member: MemberLayout, sheet: Sheet, among: Sequence[int], layout: Layout) -> list[list[int]]:
    """Return the member's columns among these, or else in a table of its own. There is a list for each of its folds."""
    ignored = sheet.named(*(title.removeprefix(f"{member.name}/") for title in layout.tables.ignore))
    free = [c for c in among or free_columns(sheet, layout.tables) if c not in ignored]
    columns = {sheet.titles[c]: c for c in among or sheet.titles if c not in ignored}
    as_named = [member.name] if member.name in sheet.titles_of(free) and len(member.titles) < 2 else []
    for fitted in member.titles, as_named:
        if fitted and columns.keys() >= set(fitted):
            if len(sheet.titled(set(fitted).__contains__)) > len(fitted):
                raise InputError(f"{sheet.origin} has a column of {member.name} twice. Remove one.")
            return [without_rival(member, sheet, [columns[title] for title in fitted], free, layout)]
    if not free:
        raise InputError(f"{sheet.origin} has no column of scores for {member.name}. See --ignore NAME/COLUMN.")

    folds = defaultdict(list)
    for column in free:
        title = sheet.titles.get(column, "")
        fold = None if re.fullmatch(r"[fF]\d+", title) else FOLD_IN_NAME.search(title)  # F1 may be a horizon
        folds[fold and plain(fold[0])].append(column)
    rest = folds.pop(None, [])
    # A column such as `prob` is the mean that the user made of the folds, or stands beside a val_f1 that is no fold.
    if not folds or any(is_output(sheet.titles[c], member, layout) for c in of_its_type(member, sheet, rest)):
        return [renamed_columns(member, sheet, rest, layout)]
    return [renamed_columns(member, sheet, own, layout) for own in folds.values()]


def renamed_columns(member: MemberLayout, sheet: Sheet, free: list[int], layout: Layout) -> list[int]:
    """Return the member's columns in a table that has other titles than the fit's had, or none."""
    classes, titles = layout.classes.names, {c: sheet.titles.get(c, "") for c in free}
    is_single = member.has_one_column or (member.kind == "labels" and layout.task.exclusive)
    if not has_named_columns(sheet.titles_of(free)):
        return free if sheet.titles else after_ids(sheet, free, 1 if is_single else len(classes))

    sets = class_sets(titles, set(map(folded, classes)))
    if len(sets) > 1:  # logit_cat and prob_cat
        sets = {stem: own for stem, own in sets.items() if member.kind[:4] in stem.casefold()}
    if len(sets) == 1 and member.kind != "labels":
        return without_rival(member, sheet, sets.popitem()[1], free, layout)
    top = top_columns(titles) if layout.task.exclusive and member.kind != "labels" else []
    if top and (len(classes) > 2 or member.kind == "top-k" or is_confidence(member, sheet, top, layout)):
        return top
    columns = possible_columns(member, sheet, free, layout)
    names = sheet.titles_of(columns)
    if is_single and len(set(names)) > 1 and has_named_columns(names):  # numbered ones may be folds
        raise which_column(sheet, columns, f"the scores of {member.name}")
    return without_rival(member, sheet, columns, free, layout)


def after_ids(sheet: Sheet, columns: list[int], width: int) -> list[int]:
    """Leave out the ids with which a table without a header begins. Its scores should have this `width`."""
    while len(columns) > 1 and not sheet.is_fractional(columns[0]):
        spare = len(columns) - width
        # Among nothing but whole numbers, several spare columns may be folds.
        if not (sheet.is_text(columns[0]) or spare == 1 or (spare > 1 and sheet.is_fractional(columns[-1]))):
            break
        columns = columns[1:]
    return columns


def possible_columns(member: MemberLayout, sheet: Sheet, free: list[int], layout: Layout) -> list[int]:
    """Return the columns that are titled as the member's output or, if there are none, all that could be it."""
    side, numeric = sheet.named(*SIDE_NAMES), layout.task.numeric
    free = [c for c in free if c not in side and (member.kind == "labels" or not sheet.is_text(c))] or free
    # A submission has its scores under the labels' title, which may also stand over the truth.
    as_labels = set(sheet.named(*layout.tables.label_columns, *LABEL_NAMES)).intersection(free)
    outputs = [c for c in free if c not in as_labels and is_output(sheet.titles[c], member, layout)]
    outputs = outputs or [c for c in free if sheet.titles[c].isdecimal()]  # as pandas titles what has no name
    is_submission = any(numeric or sheet.is_fractional(c) for c in as_labels)
    if not (outputs or is_submission or member.kind == "labels"):
        return sorted(set(free) - as_labels) or free  # no title tells, and scores may be whole numbers too
    if numeric:
        return outputs or sorted(as_labels.union(of_its_type(member, sheet, free)))
    if outputs:
        free = sorted({*outputs, *filter(sheet.is_fractional, as_labels)})
    return of_its_type(member, sheet, free) or free


def is_output(title: str, member: MemberLayout, layout: Layout) -> bool:
    """Tell whether a title names a member's output, as xgb_prob and pred_price do, but not pred_std or walk_score."""
    subjects = " ".join(["mean test target", member.name, *layout.tables.label_columns, *layout.classes.names[:2]])
    if layout.task.numeric and CONFIDENCE.search(title):
        return False  # a `score` beside a price may be a feature
    is_usual = plain(title) in ("forecast", *PREDICTION_NAMES) or find_name([title], [member.name]) == 0
    return is_usual or is_generic(title.rstrip("0123456789"), subjects)


def of_its_type(member: MemberLayout, sheet: Sheet, columns: list[int]) -> list[int]:
    """Return the columns with fractions or, for a member that votes, those without."""
    return [column for column in columns if sheet.is_fractional(column) != (member.kind == "labels")]


def without_rival(member: MemberLayout, sheet: Sheet, taken: list[int], free: list[int], layout: Layout) -> list[int]:
    """Return the columns that were taken, but ask about any other that could be one more class, or the real scores."""
    if layout.task.numeric or member.kind in ("labels", "top-k") or len(free) <= len(taken):
        return taken
    rivals, titles = of_its_type(member, sheet, sorted(set(free).difference(taken))), sheet.titles_of(taken)
    if len(taken) == 1 and rivals and lists_classes(titles[0]) and not sheet.is_fractional(taken[0]):
        raise which_column(sheet, rivals + taken, f"the scores of {member.name}")  # `prediction` may now be the class
    prefix, suffix = affixes(*titles)
    # p_fox stands beside p_cat and p_dog. Bare probabilities would show a new class by their sums.
    if len(taken) > 1 and layout.task.exclusive and (prefix or suffix or member.kind == "logits"):
        for title in sheet.titles_of(rivals):
            is_alike = title.startswith(prefix) and title.endswith(suffix) and (prefix or not mentions_score(title))
            if is_alike and plain(title) not in SIDE_NAMES:
                message = f"{sheet.origin} has the column {title!r}, but {member.name} was fitted without such a class."
                raise Question(message, {"it is no class": {"ignore": [title]}})
    return taken


def is_confidence(member: MemberLayout, sheet: Sheet, pair: list[int], layout: Layout) -> bool:
    """Tell whether a binary score is that of the class beside it, and not that of the positive one, or ask."""
    vote, score = sheet.titles[pair[0]], plain(sheet.titles[pair[-1]])
    if score not in ("score", "confidence", "predictionscore"):
        return False
    numbers = sheet.numbers(pair[-1])
    if numbers.min() < 0.5 or numbers.max() > 1:
        return False
    scored = member.order[0] if member.order else layout.classes.positive or layout.classes.names[1]
    if score != "score" or set(map(folded, sheet.text(pair[0]))) == {folded(scored)}:  # then both readings agree
        return score != "score"
    choices = {
        f"it is the confidence in {vote}": {"kinds": {member.name: "top-k"}},
        f"it scores {scored}": {"ignore": [vote]},
    }
    raise Question(f"{sheet.origin}: the score is never under 0.5.", choices)  # type: ignore[arg-type]
