"""Members, labels, folds and groups, aligned and ready to combine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ensemblelab.errors import InputError, listed
from ensemblelab.readers.classes import find_classes
from ensemblelab.readers.members import is_votes, read_member, votes_of
from ensemblelab.readers.names import without_split
from ensemblelab.readers.options import ALL, Options
from ensemblelab.readers.rows import match, reference_rows
from ensemblelab.readers.sources import Source, with_distinct_names
from ensemblelab.readers.targets import Target, grouping
from ensemblelab.readers.tasks import find_task, holds_members, label_names
from ensemblelab.scores.arrays import Floats
from ensemblelab.scores.classes import Classes, folded
from ensemblelab.scores.problem import MemberSchema, Problem, Provenance, Rows, Schema

MAX_MEMBERS = 1000


def assemble(sources: list[Source], target: Target, options: Options) -> Problem:
    """Decide the task, the classes and each member's kind from these files. `sources` is used up."""
    task = find_task(target, sources, options)
    labels = target.classes() if task == "classification" else np.array([], dtype=object)
    seen, alone = set(map(folded, set(labels))), len(sources) == 1
    sources[:] = [
        part for s in sources for part in (s.each_column() if holds_members(s, task, seen, options, alone) else [s])
    ]
    sources[:] = with_distinct_names(sources)
    if not 1 <= len(sources) <= MAX_MEMBERS:
        raise InputError(f"There are {len(sources):,} members; the limits are 1 and {MAX_MEMBERS:,}.")
    if unknown := set(options.kinds) - {ALL, *(source.name for source in sources)}:
        raise InputError(f"--kind names {listed(unknown)}, but the members are {listed(s.name for s in sources)}.")
    declared = {source.name: options.kinds.get(source.name, options.kinds.get(ALL, "")) for source in sources}
    members = [MemberSchema(name, kind, bool(kind)) for name, kind in declared.items()]
    if task == "classification":
        votes = [votes_of(source) for source in sources if is_votes(source, declared[source.name])]
        classes = find_classes(labels, votes, [source for source in sources if source.width > 1], options.classes)
    else:
        classes = Classes(label_names(target, sources) if task == "multilabel" else [])
    slots: list[Source | None] = list(sources)
    sources.clear()
    return fill(Schema(task, classes, members), slots, target, options)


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
    for key in str, without_split:
        for candidate in filter(None, (source.name, source.alias)):
            matches = [position for position, name in enumerate(names) if key(name) == key(candidate)]
            if len(matches) == 1:
                return matches[0]
    return None


def encode_target(target: Target, schema: Schema) -> NDArray[Any]:
    if schema.task == "regression":
        return target.numbers()
    if schema.task == "classification":
        return schema.classes.encode(target.classes(), target.rows.place)
    flags = target.flags()
    return flags[:, schema.classes.columns_of(Source("labels", target.rows, flags, target.names))[0]]


def fill(schema: Schema, slots: list[Source | None], target: Target | None, options: Options) -> Problem:
    """Convert the members one at a time into one array, and let go of each as soon as it is in."""
    reference, notes = reference_rows([source.rows for source in slots if source], target.rows if target else None)
    labels = encode_target(target, schema) if target else np.empty(0)
    folds = groups = None
    if target:
        tables = [(target.sheet, target.rows), *((s.sheet, s.rows) for s in slots if s and s.sheet)]
        folds, groups = (
            grouping(*o, tables, options) for o in (("--folds", options.folds), ("--groups", options.groups))
        )
    small = schema.task == "classification" and all(s.values.dtype in (np.float16, np.float32) for s in slots if s)
    shape = (len(schema.classes.names),) if schema.classes.names else ()
    scores: Floats = np.zeros((len(slots), len(reference), *shape), np.float32 if small else np.float64)
    members, readings = list(schema.members), []
    for position, source in enumerate(slots):
        if source is None:
            continue
        slots[position] = None
        order, joined = match(source.rows, reference)
        values, members[position], matched = read_member(source, members[position], schema.task, schema.classes)
        scores[position] = values[order]
        if target and schema.task == "classification" and source.labels is not None:
            check_labels(source, order, labels, scores[position], schema.classes, reference)
        name, kind = members[position].name, members[position].kind
        readings.append(Provenance(name, source.origin, kind, joined, matched, list(source.ignored)))
    schema = replace(schema, members=members)
    return Problem(schema, scores.swapaxes(0, 1), labels, reference, readings, notes, folds, groups)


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
