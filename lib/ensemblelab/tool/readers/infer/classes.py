"""What the classes are, from the labels and the members' columns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.files.numbers import MISSING
from ensemblelab.tool.readers.files.sheet import as_text
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.infer.members import is_votes
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.classes import INTEGER, Classes, exact, folded, has_named_columns, spellings
from ensemblelab.tool.scores.layout import MemberLayout


def find_classes(target: Target, members: Sequence[tuple[Source, MemberLayout]], options: Options) -> Classes:
    """Return the classes that the user listed or the files show, with the positive one if anything names it."""
    voters = [source for source, member in members if is_votes(source, member.kind)]
    scorers = [replace(s, columns=list(m.order) or s.columns) for s, m in members if not is_votes(s, m.kind)]
    if options.classes is None:
        classes = classes_shown(target, votes_cast(voters, target), [s for s in scorers if s.width > 1])
    else:
        classes = Classes([as_written(str(name)) for name in options.classes], ranked=True)
        if len(set(map(exact, classes.names))) != len(classes.names) or len(classes.names) < 2:
            raise InputError(f"--classes needs at least two names, all different; got {listed(options.classes)}.")
    if target.is_text and (
        are_numbers(classes.names) or classes.labels.dtype != object
    ):  # scikit-learn sorts such labels as text: 1, 10, 2
        classes = replace(classes, text=True, ordered=classes.ranked or classes.names == sorted(classes.names))
    if options.positive is not None or len(classes.names) != 2:
        return classes.with_positive(options.positive)

    # Single columns imply the positive class: by a title such as p_fraud, or as the last of those the user listed.
    scored = {classes.named_in((source.columns or [""])[0]) for source in scorers if source.width == 1}
    if None in scored and classes.ranked:
        return classes.with_positive(classes.names[1])
    named = [classes.names[position] for position in scored if position is not None]
    return classes.with_positive(named[0]) if len(named) == 1 and classes.known_positive is None else classes


def votes_cast(voters: Sequence[Source], target: Target) -> set[str]:
    """Return the classes that were voted for. A voter may add one that no label shows, if most of its votes do."""
    shown = set(target.cells)
    votes: set[str] = set()
    for voter in voters:
        cast = as_text(voter.values[:, 0])
        if np.mean([vote in shown for vote in cast[:1000]]) > 0.5:
            votes.update(cast)
    return votes


def as_written(name: str) -> str:
    """Return a class's name as a submission must have it: 01 and +1 stay, but the 1.0 of a float column is 1."""
    return name if INTEGER.fullmatch(name) else exact(name)


def in_order(names: Collection[str]) -> list[str]:
    return sorted(names, key=int) if are_numbers(names) else sorted(names, key=folded)


def are_numbers(names: Collection[str]) -> bool:
    return all(map(INTEGER.fullmatch, names))


def check_leading_zeros(labels: Collection[str]) -> None:
    """Refuse labels such as 01 and 1, which are one class if a zero was dropped, and two if they are codes."""
    spelt: dict[int, str] = {}
    for label in filter(str.isdecimal, labels):
        other = spelt.setdefault(int(label), label)
        if other != label:
            raise InputError(
                f"The labels have both {other} and {label}, which may be one class or two. "
                "If they are one, list the classes with --classes. If they are two, rename one of them."
            )


def classes_shown(target: Target, votes: set[str], wide: Sequence[Source]) -> Classes:
    """Return the classes that the labels, the votes and the members with a column for each class show together."""
    counts, width = Counter(target.cells.tolist()), max((source.width for source in wide), default=0)
    check_leading_zeros(counts)
    # Cat and cat are one class, unless the members have a column for each, as for handwritten letters.
    key = exact if len(set(map(folded, counts))) < len(counts) <= width else folded
    seen = {key(name): as_written(name) for name, _ in reversed(counts.most_common())}  # the commonest spelling wins

    # 1. Some member's titles cover the labels. They may add classes that no label shows.
    headers = [list(map(exact, names)) for source in wide if source.columns for names in spellings(source.columns)]
    if covering := [names for names in headers if set(seen) <= set(map(key, names))]:
        names = in_order(covering[0])
        if len(set(names)) < len(names):
            raise InputError(f"Two columns of one file name the same class: {listed(covering[0])}. Rename one.")
        all_sorted = all(list(map(key, order)) == list(map(key, names)) for order in covering)
        return Classes([seen.get(key(name), name) for name in names], all_sorted or are_numbers(names))

    has_numbers = any(map(INTEGER.fullmatch, seen))
    for name in counts:  # NA is a gap, unless the members take it for a class, such as North America
        if name.casefold() in MISSING and (has_numbers or not (name in votes or width == len(seen))):
            at = target.rows.place(int((target.cells == name).argmax()))
            raise InputError(f"{at}: the label is missing ({name}). Fill it in or, if it is a class, give --classes.")

    # 2. The labels count the members' columns from 0.
    counted = all(INTEGER.fullmatch(name) and 0 <= int(name) < width for name in seen)
    if named := [source for source in wide if has_named_columns(source.columns)]:
        return from_column_names(named, counted, list(seen.values()))
    if counted:
        return Classes([seen.get(str(n), str(n)) for n in range(width)])

    # 3. The labels and the votes are all that names the classes.
    if not wide:
        seen = {folded(vote): exact(vote) for vote in votes if bool(INTEGER.fullmatch(vote)) == has_numbers} | seen
    names = ["0", "1"] if set(seen) < {"0", "1"} else in_order(seen.values())
    if len(names) < 2 or (wide and len(names) != width):
        scores = f", but {wide[0].origin} has {wide[0].width} columns" if wide else ""
        raise InputError(f"The labels have {len(names)} classes ({listed(names)}){scores}. List them with --classes.")
    return Classes(names, are_numbers(names) or names == sorted(names))  # Zebra sorts before ant, or after it


def from_column_names(sources: Sequence[Source], counted: bool, labels: Sequence[str]) -> Classes:
    """Take the classes from titles that the labels do not use. That works if the labels count them, in one order."""
    first, *others = (spellings(source.columns or [])[1] for source in sources)
    absent = [label for label in labels if folded(label) not in map(folded, first)]
    if not counted and 2 * len(absent) >= len(labels):  # with fewer, encoding the labels will name the first bad row
        raise InputError(
            f"{sources[0].origin} has the columns {listed(first)}, and none for the labels {listed(absent)}. "
            "Say which class each column is with --order or, if the columns are models, pass --columns members."
        )
    for other in others:
        if counted and list(map(folded, other)) != list(map(folded, first)):
            answers = {f"0, 1, ... stand for {listed(order)}": {"classes": order} for order in (first, other)}
            raise Question("The files order their classes differently, and the labels are numbers.", answers)
    return Classes(first)


def label_names(target: Target, sources: Sequence[Source]) -> list[str]:
    """Return the names of a multi-label task's labels: their own, or the scores' if the labels are only numbered."""
    headers = {tuple(source.columns or ()) for source in sources if has_named_columns(source.columns)}
    names = list(headers.pop()) if len(headers) == 1 else []
    return names if len(names) == len(target.names) and not has_named_columns(target.names) else target.names
