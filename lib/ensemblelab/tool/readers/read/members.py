"""Finding each fitted member among new tables and arrays, by its name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple, cast

import numpy as np

from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.files.blocks import Block
from ensemblelab.tool.readers.files.opening import from_python, which_axis
from ensemblelab.tool.readers.files.sheet import Sheet
from ensemblelab.tool.readers.names import find_name, shared_name, without_fold, without_split, words
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.tables.rows import free_columns
from ensemblelab.tool.scores.classes import folded, without_class
from ensemblelab.tool.scores.layout import Layout


class Claim(NamedTuple):
    """A block that goes by a member's name, or some columns of one."""

    block: Block
    columns: list[int] | None = None
    is_fold: bool = False


Claims = dict[int, list[Claim]]  # by the member's position: its one block, or one for each of its folds


def claimed_blocks(
    blocks: list[Block], layout: Layout, options: Options, needed: Sequence[bool]
) -> tuple[Claims, list[str]]:
    """Return where each needed member's scores are, and the names that match no member."""
    names = layout.names
    found: Claims = defaultdict(list)
    spare = []
    blocks = with_series_named(blocks, layout)
    for block in blocks:
        claims = list(named_claims(block, layout, options)) or list(stacked_claims(block, layout, options))
        for position, claim in claims:
            found[position].append(claim)
        if not claims:
            spare.append(block)
    wanted = list(compress(range(len(names)), needed or names))
    if spare or not found.keys() >= set(wanted):
        spare = add_wide_tables(found, blocks, spare, layout)

    unused = [block.name for block in spare]
    missing = [names[n] for n in wanted if n not in found]
    if missing or not found:
        others = f" These match no member: {listed(unused)}." if unused else ""
        raise InputError(f"No scores for {listed(missing or names)}.{others} Name a file's member as NAME=FILE.")
    for position, own in found.items():
        found[position] = chosen = one_reading(names[position], own, options)
        unused += [claim.block.name for claim in own if claim.is_fold and not chosen[0].is_fold]
    return {n: found[n] for n in wanted or sorted(found)}, unused  # an ensemble that needs no member still needs rows


def one_reading(name: str, claims: list[Claim], options: Options) -> list[Claim]:
    """Return the member's one block, or else its folds. Ask if several of them could be meant."""
    claims = [claim for claim in claims if claim.block.origin not in options.ignore] or claims
    readings = [[claim] for claim in claims if not claim.is_fold]
    folds = [claim for claim in claims if claim.is_fold]
    if folds and not (readings and is_mean_of(readings[0][0].block, folds[0].block)):
        readings.append(folds)
    if len(readings) == 1:
        return readings[0]
    origins, choices = [claim.block.origin for claim in claims], {}
    for reading in readings:
        own = [claim.block.origin for claim in reading]
        choices[f"it is {listed(own, 2)}"] = {"ignore": [origin for origin in origins if origin not in own]}
    raise Question(f"{readings[0][0].block.origin} and {readings[1][0].block.origin} both match {name}.", choices)


def is_mean_of(block: Block, fold: Block) -> bool:
    """Tell whether a block can be the mean that the user made of the folds, and not the validation scores."""
    first, second = (len(b.content.lines if isinstance(b.content, Sheet) else b.content) for b in (block, fold))
    return first == second and not {"oof", "val", "valid", "validation", "train"} & set(words(block.name))


def with_series_named(blocks: list[Block], layout: Layout) -> list[Block]:
    """Give each Series in a list to the member whose name it has, or whose name it had in the fit."""
    titles = [[*b.content.titles.values()][-1] for b in blocks if b.axis == 0 and isinstance(b.content, Sheet)]
    if len(set(titles)) < len(blocks):
        return blocks
    fitted, named = ["".join(member.titles) for member in layout.members], []
    for block, title in zip(blocks, titles, strict=True):
        position = fitted.index(title) if fitted.count(title) == 1 else find_name([title], layout.names)
        named.append(block if position is None else replace(block, name=layout.names[position]))
    return named


def named_claims(block: Block, layout: Layout, options: Options) -> Iterator[tuple[int, Claim]]:
    """Yield the member after which a block is named, or of which it is a fold."""
    names = layout.names
    known_as = [block.name, block.alias]
    is_nameless = not without_split(without_fold(block.name))  # predictions.csv and fold0.csv go by their folder
    folders = list(block.folders) if is_nameless else []
    position = find_name(known_as + folders if without_fold(block.name) == block.name else known_as, names)
    if position is not None and block.parts and (layout.members[position].has_one_column or block.parts[0].ndim == 2):
        for n, part in enumerate(block.parts):  # each fold keeps its index and its titles
            fold = from_python(f"{block.origin}[{n}]", part, options)
            yield position, Claim(replace(block, origin=fold.origin, content=cast(Sheet, fold.content)), is_fold=True)
    elif position is not None:
        yield position, Claim(block)
    elif (position := find_name(list(map(without_fold, known_as + folders)), names)) is not None:
        yield position, Claim(block, is_fold=True)


def stacked_claims(block: Block, layout: Layout, options: Options) -> Iterator[tuple[int, Claim]]:
    """Yield the members that the fit numbered after their stack, as oof-0, oof-1 and so on."""
    positions: list[int] = []
    while True:
        position = find_name([f"{block.name}-{len(positions)}", f"{block.alias}-{len(positions)}"], layout.names)
        if position is None:
            break
        positions.append(position)
    if not positions:
        return
    count, content = len(positions), block.content
    if isinstance(content, Sheet):
        free = free_columns(content, layout.tables)
        for n, columns in enumerate(np.reshape(free[len(free) % count :], (count, -1)).tolist()):  # after any ids
            yield positions[n], Claim(block, columns)
        return
    first, shape = layout.members[positions[0]], content.shape
    if shape[1:] == (count * len(layout.classes.names),) and not first.has_one_column:  # they stand side by side
        first, content = replace(first, axis=1), content.reshape(shape[0], count, -1)
    axes = [axis for axis, length in enumerate(content.shape[:2]) if length == count]
    if not axes:
        raise InputError(f"{block.origin} has the shape {shape}, but that of the fit had {count} members.")
    axis = options.member_axis
    if axis is None and first.axis is None and len(axes) == 2:  # versions 1 to 4 stored only an axis that was stated
        raise which_axis(block.origin, shape, "members")
    if axis is None:
        axis = first.axis if first.axis in axes else axes[0]
    for position, layer in zip(positions, replace(block, content=content).layers(axis), strict=True):
        yield position, Claim(layer)


def add_wide_tables(found: Claims, blocks: list[Block], spare: list[Block], layout: Layout) -> list[Block]:
    """Add the columns that are named after members without a file of their own. Return the blocks still unclaimed."""
    taken, used = set(found), set()
    for block in blocks:
        if isinstance(block.content, Sheet):
            for position, columns in columns_by_member(block, block.content, layout).items():
                used.add(block.origin)
                if position not in taken:
                    found[position].append(Claim(block, columns, without_fold(block.name) != block.name))
    return [block for block in spare if block.origin not in used]


def columns_by_member(block: Block, sheet: Sheet, layout: Layout) -> dict[int, list[int]]:
    """Return the columns whose titles name a member, perhaps with a class or a fold: rf, rf_cat or rf_fold0."""
    names, classes = layout.names, set(map(folded, layout.classes.names))
    fitted: dict[str, int] = {}
    for position, member in enumerate(layout.members):
        if len(member.titles) > 1 and shared_name(member.titles) == member.name:
            fitted |= dict.fromkeys(member.titles, position)
    columns = defaultdict(list)
    for column, title in sheet.titles.items():
        stem = without_fold(title)
        is_a_class = folded(title) in classes and title not in names
        spellings = [f"{block.name}/{title}", title, stem, without_class(stem, classes) or ""]
        owner = fitted.get(title, find_name(list(filter(None, spellings)), names))
        if owner is not None and not is_a_class:
            columns[owner].append(column)
    return columns
