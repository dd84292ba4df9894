"""A table or an archive as a block of candidate scores, before anything is known of its columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ensemblelab.core.arrays import Array, Floats, Integers
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.tool.readers.formats import Arrays
from ensemblelab.tool.readers.names import CLASS_KEYS, LABEL_NAMES, SCORE_KEYS, find_name, is_label_or_score, plain
from ensemblelab.tool.readers.options import Options
from ensemblelab.tool.readers.rows import find_rows, first_of_each_id
from ensemblelab.tool.readers.sheet import Sheet, as_text, from_array
from ensemblelab.tool.readers.targets import Target, side_table
from ensemblelab.tool.scores.classes import Texts, folded
from ensemblelab.tool.scores.problem import MemberSchema, Rows, Schema

MOST_FOLDS = 20  # a longer axis of one member's array is taken to run over the examples


@dataclass(frozen=True)
class Source:
    """The scores of one file or array and, once its columns are sorted out, of one member."""

    name: str
    rows: Rows
    values: Array  # (examples, columns): numbers or, for one member's predicted classes, text
    columns: list[str] | None = None  # their titles
    words: dict[str, Texts] = field(default_factory=dict)  # the columns of text
    layout: str | None = None  # "classes" or "members", if it is known what the columns are
    kind: str | None = None  # if the file says so
    confidences: Floats | None = None  # of the predicted classes
    sheet: Sheet | None = None  # with any labels, folds and groups that stand beside the scores
    label: int | None = None  # that sheet's column of labels
    ignored: tuple[str, ...] = ()  # the columns and keys that were left out
    table_name: str = ""  # by which --join knows its file
    alias: str = ""  # a longer name, with the file's folder or the table's name
    folders: tuple[str, ...] = ()  # above its file, nearest first
    joined: str = ""  # how its rows were matched
    rival_order: Integers | None = None  # of its rows under the other possible join
    order_is_guess: bool = False  # it has no ids, and the files that do have them differ in their order

    @property
    def origin(self) -> str:
        return self.rows.origin

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    def place(self, position: int) -> str:
        return self.rows.place(position) + ("" if self.name in self.origin else f", member {self.name}")

    def take(self, positions: Integers | slice) -> "Source":
        if isinstance(positions, slice) or np.array_equal(positions, np.arange(len(self.rows))):
            return self  # so that a large array is not copied
        return replace(
            self,
            rows=self.rows.take(positions),
            values=self.values[positions],
            words={title: cells[positions] for title, cells in self.words.items()},
            confidences=None if self.confidences is None else self.confidences[positions],
            sheet=self.sheet and self.sheet.take(positions),
            rival_order=None,
        )

    def once_each(self) -> "Source":
        return self.take(first_of_each_id(self.rows, self.values, *self.words.values()))


@dataclass(frozen=True)
class Context:
    """What is already known when scores are read: the options, and perhaps the labels or a fitted ensemble's schema."""

    options: Options
    target: Target | None = None
    schema: Schema | None = None

    @property
    def classes(self) -> frozenset[str]:
        """The folded names of the classes that are known, or else of those that the labels show."""
        known = self.schema.classes.names if self.schema else self.options.classes
        if known is None and self.target:
            return self.target.distinct
        return frozenset(folded(str(name)) for name in known or ())

    @property
    def label_titles(self) -> Sequence[str]:
        """The titles that the labels have here or had at the fit, then those that labels commonly have."""
        own = self.options.label_columns or (self.schema.layout.get("label_columns", ()) if self.schema else ())
        if self.target and not self.target.candidates:
            own = self.target.titles
        return [*own, *LABEL_NAMES] if len(own) == 1 else LABEL_NAMES  # several labels' titles are the scores' too

    def member_named(self, *candidates: str) -> MemberSchema | None:
        position = find_name(candidates, self.schema.names) if self.schema else None
        return self.schema.members[position] if self.schema and position is not None else None

    def are_folds(self, member: MemberSchema | None, columns: int) -> bool:
        """Tell whether a member that was fitted on one column now has too many for them to be its classes."""
        return member is not None and member.has_one_column and columns > max(1, len(self.classes))


def from_table(name: str, sheet: Sheet, context: Context) -> Source:
    """Split a table into its rows' ids, any true labels, and the columns of numbers and of text that remain."""
    target, stored = context.target, context.member_named(name)
    labels = sheet.named(*context.label_titles)
    # However whole or distinct a small batch makes them look, the columns of fitted members are no ids.
    fitted = sheet.named(*stored.titles) if stored else sheet.titled(context.member_named)

    def may_be_scores(column: int) -> bool:
        title = sheet.titles.get(column, "")
        if target and title and not sheet.is_text(column) and target.could_be_predicted_by(sheet.numbers(column)):
            return True
        return is_label_or_score(title)

    rows, rest = find_rows(
        sheet, context.options, target.rows.id_name if target else "", labels + fitted, may_be_scores
    )
    label = None
    if target and sheet.origin == target.sheet.origin:
        rest = [c for c in rest if c not in target.columns]
    else:
        label = label_beside_scores(sheet, [c for c in labels if c not in fitted], rest, fitted, context)
    text = [c for c in rest if c != label and sheet.is_text(c)]
    numeric = [c for c in rest if c != label and c not in text]
    numbers = [sheet.numbers(c) for c in numeric]
    source = Source(
        name,
        rows,
        np.column_stack(numbers or [np.empty((len(rows), 0))]),
        sheet.header and [sheet.titles[c] for c in numeric],
        {sheet.titles.get(c, f"{name}-{c}"): sheet.text(c) for c in text},
        sheet=sheet.without([c for c in numeric if sheet.is_fractional(c)]),
        label=label,
    )
    return source.once_each()


def label_beside_scores(
    sheet: Sheet, titled: list[int], rest: list[int], fitted: list[int], context: Context
) -> int | None:
    """Return the column of true labels, among those `titled` so. In a submission, that title is the prediction's."""
    target = context.target
    # Among classes, a column with fractions is a score.
    labels = [c for c in titled if c in rest and not (context.classes and sheet.is_fractional(c))]
    if not labels:
        return None

    def is_prediction(column: int) -> bool:
        title = sheet.titles[column]
        if column in fitted or is_label_or_score(title) or sheet.is_fractional(column):
            return True
        if sheet.is_text(column) and not sheet.is_text(labels[0]):
            return False  # words do not predict numbers
        if target:  # what the labels' own file has too, such as a store's number, describes the row
            return target.is_among_scores or not target.sheet.named(title)
        return bool(context.classes)  # it may be votes

    has_other_scores = any(is_prediction(c) for c in rest if c != labels[0])
    return labels[0] if has_other_scores else None


def stacking_axis(name: str, shape: tuple[int, ...], origin: str, context: Context) -> int | None:
    """Return the axis along which an array holds several members or, if it is a fitted member's, several folds."""
    stored = context.member_named(name)
    examples = len(context.target.rows) if context.target else None
    members = len(context.schema.members) if context.schema else None
    if len(shape) == 1:
        return None
    if len(shape) == 2:
        if examples and shape[0] != examples == shape[1]:
            return 0
        if context.are_folds(stored, shape[1]):
            return 0 if not examples and shape[0] <= MOST_FOLDS < shape[1] else 1
        was_stacked = context.member_named(f"{name}-0") and not examples
        return 0 if was_stacked and shape[0] == members != shape[1] else None

    if context.options.member_axis is not None:
        return context.options.member_axis
    if examples:
        fits = [shape[1] == examples, shape[0] == examples]
    elif stored:
        fits = [length <= MOST_FOLDS for length in shape[:2]]
    else:
        fits = [length == members for length in shape[:2]]
    if sum(fits) != 1:
        answers = {f"it holds {shape[axis]} members or folds": {"member_axis": axis} for axis in (0, 1)}
        raise Question(f"{origin} has the shape {shape}, which does not show the axis of its examples.", answers)
    return fits.index(True)


def from_block(name: str, array: Array, origin: str, context: Context) -> list[Source]:
    """Read one array: a member, a table of members, or a stack of members or folds."""
    if array.ndim not in (1, 2, 3) or not array.size or array.dtype.kind not in "fiubUSO":
        raise InputError(f"{origin} is {array.dtype} of shape {array.shape}; expected (examples, classes) numbers.")
    axis = stacking_axis(name, array.shape, origin, context)
    if axis is not None:
        prefix = f"{name}_fold" if context.member_named(name) else f"{name}-"
        layers = enumerate(np.moveaxis(array, axis, 0))
        parts = [from_block(f"{prefix}{n}", layer, f"{origin}[{n}]", Context(context.options)) for n, layer in layers]
        return [replace(part, layout="classes") for [part] in parts]
    if array.dtype.kind in "USO":
        return [from_table(name, from_array(array, origin), context)]
    return [Source(name, Rows(origin, np.arange(1, len(array) + 1)), array.reshape(len(array), -1))]


def from_arrays(name: str, arrays: Arrays, origin: str, context: Context) -> Iterator[Source]:
    """Read an archive: a key for each member, or one such as "logits", and perhaps ids, labels and class names."""
    side = side_table(arrays, origin, context.options, labels=False)
    class_key = next((key for key in arrays if plain(key) in CLASS_KEYS), None)
    reserved = class_key, *context.options.ignore, *(side.titles.values() if side else ())
    keys = [key for key in arrays if key not in reserved and plain(key) not in LABEL_NAMES]
    if not keys and not (context.target and context.target.rows.origin == origin):
        raise InputError(f"{origin} has no scores, only {listed(arrays) or 'nothing'}.")

    # If the keys say only what kind of score they hold, as "logits" and "probs" do, they are one model's.
    generic = [key for known in SCORE_KEYS for key in keys if plain(key) == known]
    is_one_model = len(generic) == len(keys)
    if is_one_model:
        keys = generic[:1]
    for key in keys:
        member, place = name if is_one_model else key, f"{origin}[{key}]" if key else origin
        for source in from_block(member, arrays[key], place, context):
            source = replace(source, kind=SCORE_KEYS.get(plain(key)))
            if is_one_model:
                source = replace(source, ignored=tuple(generic[1:]))
            else:
                source = replace(source, alias=f"{name}/{source.name}")
            if class_key and source.width == arrays[class_key].size:
                source = replace(source, columns=list(as_text(arrays[class_key])))
            if side:
                if len(side.frame) != len(source.rows):
                    raise InputError(f"{source.origin} has {len(source.rows):,} rows, and its ids or labels do not.")
                rows = replace(find_rows(side, context.options)[0], origin=source.origin)
                source = replace(source, rows=rows, sheet=side, label=next(iter(side.named(*LABEL_NAMES)), None))
            yield source.once_each()
