"""Members, labels, folds and groups, aligned and ready to combine."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ensemblelab.errors import InputError, listed
from ensemblelab.readers.classes import find_classes, refuse_gaps
from ensemblelab.readers.formats import MAX_NUMBERS
from ensemblelab.readers.members import is_votes, read_member, votes_of
from ensemblelab.readers.names import find_name, without_split
from ensemblelab.readers.options import ALL, Options
from ensemblelab.readers.rows import match, reference_rows
from ensemblelab.readers.sources import with_distinct_names
from ensemblelab.readers.tables import Source
from ensemblelab.readers.targets import Target, grouping
from ensemblelab.readers.tasks import find_task, holds_members, label_names
from ensemblelab.scores.arrays import Floats
from ensemblelab.scores.classes import Classes, folded
from ensemblelab.scores.problem import MemberSchema, Problem, Provenance, Rows, Schema
from ensemblelab.scores.task import Task

MAX_MEMBERS = 1000


def assemble(sources: list[Source], target: Target, options: Options) -> Problem:
    """Decide the task, the classes and each member's kind from these files."""
    task = find_task(target, sources, options)
    members = one_for_each_member(sources, target, task, options)
    return fill(find_schema(members, target, task, options), list(members), target, options)


def one_for_each_member(sources: list[Source], target: Target, task: Task, options: Options) -> list[Source]:
    labels = set(map(folded, set(target.classes()))) if task.exclusive else set()
    members = []
    for source in sources:
        members += source.each_column() if holds_members(source, task, labels, options, len(sources) == 1) else [source]
    if not 1 <= len(members) <= MAX_MEMBERS:
        raise InputError(f"There are {len(members):,} members; the limits are 1 and {MAX_MEMBERS:,}.")
    return with_distinct_names(members)


def find_schema(sources: list[Source], target: Target, task: Task, options: Options) -> Schema:
    if unknown := set(options.kinds) - {ALL, *(source.name for source in sources)}:
        raise InputError(f"--kind names {listed(unknown)}, but the members are {listed(s.name for s in sources)}.")
    declared = {source.name: options.kinds.get(source.name, options.kinds.get(ALL, "")) for source in sources}
    members = [MemberSchema(name, kind, bool(kind)) for name, kind in declared.items()]
    if not task.exclusive:
        return Schema(task, Classes([] if task.numeric else label_names(target, sources)), members)
    labels, wide = target.classes(), [source for source in sources if source.width > 1]
    votes = [votes_of(source) for source in sources if is_votes(source, declared[source.name])]
    if options.classes is None:
        refuse_gaps(labels, votes, wide, target.rows)
    return Schema(task, find_classes(labels, votes, wide, options.classes), members)


def assemble_like(
    schema: Schema, sources: list[Source], target: Target | None, options: Options, needed: Sequence[bool] | None = None
) -> Problem:
    """Read more rows of known members, in the same way as before."""
    parts: list[Source] = []
    for source in sources:
        is_member = source.single or source.width == 1 or find_member(source, schema.names) is not None
        columns = [] if is_member else source.each_column()
        parts += columns if any(find_member(c, schema.names) is not None for c in columns) else [source]
    slots: list[Source | None] = [None] * len(schema.members)
    spare = []
    for source in with_distinct_names(parts):
        position = find_member(source, schema.names)
        if position is None:
            spare.append(source.name)
        elif (taken := slots[position]) is not None:
            raise InputError(f"{taken.origin} and {source.origin} both match {schema.names[position]}. Pass only one.")
        else:
            slots[position] = source
    wanted = needed if needed is not None and any(needed) else [needed is None] * len(slots)
    missing = [name for name, slot, want in zip(schema.names, slots, wanted, strict=True) if want and slot is None]
    if missing or not any(slots):
        others = f" These match no member: {listed(spare)}." if spare else ""
        raise InputError(f"No scores for {listed(missing or schema.names)}.{others} Name a file's member as NAME=FILE.")
    if any(wanted):
        slots = [slot if want else None for slot, want in zip(slots, wanted, strict=True)]
    problem = fill(schema, slots, target, options)
    unused = [f"Not members of this ensemble, so not used: {listed(spare)}."] if spare else []
    return replace(problem, notes=problem.notes + unused)


def find_member(source: Source, names: list[str]) -> int | None:
    """By its own name or, where that says nothing ("predictions.csv"), by a folder's."""
    position = find_name([source.name, source.alias], names)
    return find_name(source.folders, names) if position is None and not without_split(source.name) else position


def encode_target(target: Target, schema: Schema) -> NDArray[Any]:
    if schema.task.numeric:
        return target.numbers()
    if schema.task.exclusive:
        return schema.classes.encode(target.classes(), target.rows.place)
    flags = target.flags()
    return flags[:, schema.classes.columns_of(Source("labels", target.rows, flags, target.names))[0]]


def fill(schema: Schema, slots: list[Source | None], target: Target | None, options: Options) -> Problem:
    """Convert the members one at a time into one array."""
    reference, notes = reference_rows([source.rows for source in slots if source], target.rows if target else None)
    labels = encode_target(target, schema) if target else np.empty(0)
    beside: dict[str, Any] = {}
    if target:
        tables = [(target.sheet, target.rows), *((s.sheet, s.rows) for s in slots if s and s.sheet)]
        for key in "folds", "groups", "weights":
            beside[key] = grouping(f"--{key}", getattr(options, key), tables, options)
    small = schema.task.exclusive and all(s.values.dtype in (np.float16, np.float32) for s in slots if s)
    shape = len(slots), len(reference), *([len(schema.classes.names)] if schema.classes.names else [])
    if math.prod(shape) > MAX_NUMBERS:
        raise InputError(
            f"{' × '.join(map(str, shape))} scores pass the limit of {MAX_NUMBERS:,}. Use fewer rows or, if the labels "
            "are quantities, pass --task regression."
        )
    scores: Floats = np.zeros(shape, np.float32 if small else np.float64)
    members, readings = list(schema.members), []
    for position, source in enumerate(slots):
        if source is None:
            continue
        order, joined = match(source.rows, reference)
        values, members[position], matched = read_member(source, members[position], schema.task, schema.classes)
        scores[position] = values[order]
        if target and source.labels is not None and schema.task.numeric:
            check_targets(source, order, labels, reference)
        elif target and source.labels is not None and schema.task.exclusive:
            check_labels(source, order, labels, scores[position], schema.classes, reference)
        name, kind = members[position].name, members[position].kind
        readings.append(Provenance(name, source.origin, kind, joined, matched, list(source.ignored)))
        notes += [note for note in source.notes if note not in notes]
    schema = replace(schema, members=members)
    return Problem(schema, scores.swapaxes(0, 1), labels, reference, readings, notes, **beside)


def check_targets(source: Source, order: Any, targets: Floats, rows: Rows) -> None:
    """Targets beside the predictions must be the true ones, but for rounding."""
    own = pd.to_numeric(source.labels, errors="coerce")[order]
    if not (close := np.isclose(own, targets, rtol=1e-6, atol=1e-3 * targets.std())).all():
        at = int(close.argmin())
        raise InputError(
            f"The targets differ: {source.rows.place(np.arange(len(own))[order][at])} has {own[at]:g}, but "
            f"{rows.place(at)} has {targets[at]:g}. Check that the files hold the same examples."
        )


def check_labels(
    source: Source, order: Any, labels: NDArray[Any], logits: Floats, classes: Classes, rows: Rows
) -> None:
    """Labels beside the scores must be the true ones, or just the member's own predictions."""
    assert source.labels is not None
    own = classes.encode(source.labels, source.rows.place)[order]
    if (own != labels).any() and (own != logits.argmax(1)).any():
        at = int((own != labels).argmax())
        raise InputError(
            f"{source.rows.place(np.arange(len(own))[order][at])} has the label {classes.names[own[at]]!r}, but "
            f"{rows.place(at)} has {classes.names[labels[at]]!r}. Check that the files hold the same examples."
        )
