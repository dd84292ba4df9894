"""Finding each fitted member among new tables and arrays, by its name."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import NamedTuple

from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.files.source import Source, stacking_axis
from ensemblelab.tool.readers.names import find_name, shared_name, stem, without_fold, without_split, words
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.rows import free_columns
from ensemblelab.tool.scores.classes import folded, without_class
from ensemblelab.tool.scores.layout import Layout

VALIDATION_WORDS = {"oof", "val", "valid", "validation", "train"}


class Claim(NamedTuple):
    """A table or an array that goes by a member's name, or the columns of a table that do."""

    source: Source
    is_fold: bool = False
    columns: Sequence[int] = ()
    all_columns: Sequence[int] = ()  # that go by any member's name


Claims = dict[int, list[Claim]]  # by the member's position: its one source, or one for each of its folds


def find_claims(
    sources: list[Source], layout: Layout, options: Options, needed: Sequence[bool]
) -> tuple[Claims, list[Source]]:
    """Return where each needed member's scores are, and the sources that match no member."""
    names, spare, seen = layout.names, {}, Counter[str]()
    found: Claims = defaultdict(list)
    for source in with_series_named(sources, layout):
        own = stem(source.path) if source.path else ""
        if f"{own} (2)" in names and source.name not in names:  # the fit told files of one name apart by their order
            seen[own] += 1
            source = replace(source, name=f"{own} ({seen[own]})".removesuffix(" (1)"))
        claims = named_claims(source, names) or stacked_claims(source, layout, options)
        for position, claim in claims.items():
            found[position].append(claim)
        if not claims:
            spare[source.origin] = source

    wanted, have_files = list(compress(range(len(names)), needed or names)), set(found)
    for source in sources if spare or not have_files.issuperset(wanted) else ():
        for position, claim in column_claims(source, layout).items():
            spare.pop(source.origin, None)
            if position not in have_files:
                found[position].append(claim)
    missing = [names[n] for n in wanted if n not in found]
    if missing or not found:
        others = f" These match no member: {listed(source.name for source in spare.values())}." * bool(spare)
        raise InputError(f"No scores for {listed(missing or names)}.{others} Name a file's member as NAME=FILE.")
    # An ensemble that needs no member still needs rows.
    return {n: one_reading(names[n], found[n]) for n in wanted or sorted(found)}, list(spare.values())


def one_reading(name: str, claims: list[Claim]) -> list[Claim]:
    """Return the member's one source, or else its folds. Ask if several of them could be meant."""
    whole = [claim for claim in claims if not claim.is_fold]
    if len(claims) == 1 or not whole:
        return claims
    lengths = {len(claim.source.sheet.lines) for claim in claims}
    if len(whole) == len(lengths) == 1 and VALIDATION_WORDS.isdisjoint(words(whole[0].source.name)):
        return whole  # it is the mean that the user made of the folds, and not the validation scores
    choices = {f"it is not {source.origin}": {"ignore": [source.origin]} for source, *_ in whole}
    if folds := [claim.source.origin for claim in claims if claim.is_fold]:
        choices["it is not the folds"] = {"ignore": folds}
    raise Question(f"Several files or keys match {name}.", choices)


def with_series_named(sources: list[Source], layout: Layout) -> Iterator[Source]:
    """Give each Series in a list to the member whose name it has, or whose title it had in the fit."""
    titles = [[*own.sheet.titles.values()][-1] for own in sources if own.axis == 0 and own.values is None]
    if len(set(titles)) < len(sources):
        yield from sources
        return
    fitted = ["".join(member.titles) for member in layout.members]
    for source, title in zip(sources, titles, strict=True):
        position = fitted.index(title) if fitted.count(title) == 1 else find_name([title], layout.names)
        yield source if position is None else replace(source, name=layout.names[position])


def named_claims(source: Source, names: list[str]) -> dict[int, Claim]:
    """Return the member after which a source is named, or of which it is a fold."""
    known_as = [source.name, source.alias]
    is_nameless = not without_split(without_fold(source.name))  # predictions.csv and fold0.csv go by their folder
    folders = list(source.parents) if is_nameless else []
    position = find_name(known_as + folders if without_fold(source.name) == source.name else known_as, names)
    if position is not None:
        return {position: Claim(source)}
    position = find_name(list(map(without_fold, known_as + folders)), names)
    return {} if position is None else {position: Claim(source, is_fold=True)}


def stacked_claims(source: Source, layout: Layout, options: Options) -> dict[int, Claim]:
    """Return the members that the fit numbered after their stack, as oof-0, oof-1 and so on."""
    positions: list[int] = []
    while (
        found := find_name([f"{source.name}-{len(positions)}", f"{source.alias}-{len(positions)}"], layout.names)
    ) is not None:
        positions.append(found)
    if not positions:
        return {}
    count, first = len(positions), layout.members[positions[0]]
    axis = first.axis if options.member_axis is None else options.member_axis
    if source.values is None:
        free = free_columns(source.sheet, layout.tables)
        scores = free[len(free) % count :]  # after any ids
        source, axis = replace(source.with_scores(scores, has_votes=first.kind == "labels"), columns=[]), 1
    values = source.values
    if values.shape[1:] == (count * len(layout.classes.names),) and not first.has_one_column:  # they stand side by side
        values, axis = values.reshape(len(values), count, -1), 1
    layers = replace(source, values=values).layers(stacking_axis(source.origin, values.shape, count, axis))
    return dict(zip(positions, map(Claim, layers), strict=True))


def column_claims(source: Source, layout: Layout) -> dict[int, Claim]:
    """Return the members that a table's titles name, perhaps with a class or a fold: rf, rf_cat or rf_fold0."""
    names, classes = layout.names, set(map(folded, layout.classes.names))
    fitted: dict[str, int] = {}
    for position, member in enumerate(layout.members):
        if len(member.titles) > 1 and shared_name(member.titles) == member.name:
            fitted |= dict.fromkeys(member.titles, position)
    columns = defaultdict(list)
    for column, title in source.sheet.titles.items() if source.values is None else ():
        bare = without_fold(title)
        spellings = [f"{source.name}/{title}", title, bare, without_class(bare, classes) or ""]
        owner = fitted.get(title, find_name(list(filter(None, spellings)), names))
        if owner is not None and (title in names or folded(title) not in classes):
            columns[owner].append(column)
    is_fold, every = without_fold(source.name) != source.name, list(chain(*columns.values()))
    return {position: Claim(source, is_fold, own, every) for position, own in columns.items()}
