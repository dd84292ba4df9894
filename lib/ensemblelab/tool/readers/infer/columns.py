"""Which columns of a table are which member. A column is left out only if it is stated or proved to be none."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ensemblelab.core.arrays import Floats
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.infer.column import Column, columns_in
from ensemblelab.tool.readers.infer.label_column import NOISE, fit
from ensemblelab.tool.readers.infer.top_classes import top_classes
from ensemblelab.tool.readers.names import (
    COUNTS_MODELS,
    PREDICTION_NAMES,
    class_sets,
    is_generic,
    mentions_score,
    plain,
    shared_name,
)
from ensemblelab.tool.readers.options import COLUMN_CHOICES, Options
from ensemblelab.tool.readers.patterns import FEWEST_ROWS, find_distributions, same_partition
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.classes import affixes, has_named_columns
from ensemblelab.tool.scores.task import Task

Columns = list[Column]
COPY_OF_LABELS = "a copy of the labels"


def samples(columns: Columns) -> Floats:
    return np.array([column.sample for column in columns]).T


class Table:
    """The columns of one table.

    A *model* here is a set of columns that are one member's scores of the classes. A *single* is a column that is a
    member by itself: a binary score, a number or a vote.
    """

    def __init__(self, source: Source, task: Task, target: Target, options: Options, has_twin: bool) -> None:
        self.source, self.task, self.target, self.classes = source, task, target, target.classes(options)
        self.has_twin = has_twin  # another table has the same titles, so each is probably one model's
        self.columns, self.named = list(columns_in(source, task, target, options)), has_named_columns(source.columns)

    def members(self) -> list[Source]:
        """Return the table's members, or ask about the columns that could be one."""
        free = [c for c in self.columns if not c.is_side] or self.columns
        may_list_classes = self.task.exclusive and not self.source.columns_are
        if may_list_classes and (member := top_classes(self.source, free, self.target, self.classes)):
            return [member]
        models = self.models([c for c in free if not (c.is_text or c.is_stated)])
        in_models, singles, reasons = set(chain(*models)), [], dict.fromkeys(self.columns, "describes the rows")
        others = [c for c in free if c not in in_models]
        for column in others:
            # A table's only column is its member, unless it is a key, such as a store's number.
            has_rival = len(free) > 1 or (column.is_whole and column.is_feature)
            reasons[column] = self.why_no_member(column, models, others) if has_rival and not column.is_stated else ""
            if not reasons[column]:
                singles.append(column)
        self.ask_about([c for c in self.columns if self.is_doubtful(c, models, singles)], bool(models))
        ignored = {c.title or f"column {c.number + 1}": why for c, why in reasons.items() if why and c not in in_models}
        return list(self.sources([*models, *([c] for c in singles)], ignored))

    def sources(self, members: list[Columns], ignored: dict[str, str]) -> Iterator[Source]:
        """Name a member after its table if it is alone there, and otherwise after its columns."""
        table = replace(self.source, words={}, ignored=self.source.ignored | ignored)
        for columns in members:
            titles, is_all = [c.title for c in columns if c.title], len(columns) == table.width > 1
            values = table.values if is_all else np.column_stack([c.cells for c in columns])
            source = replace(table, columns=titles, values=values)
            if len(members) > 1 or table.columns_are == "members":
                name = shared_name(titles) if titles and (self.named or len(columns) == 1) else ""
                source = replace(
                    source,
                    name=name or f"{table.name}-{columns[0].number // len(columns)}",
                    parents=(table.name,),
                    columns=titles if self.named else [],  # numbers that count the members name no classes
                    axis=None if table.flat else 1,  # an array has its examples first
                )
            yield source

    def ask_about(self, doubtful: Columns, beside_models: bool) -> None:
        titles = [c.title for c in doubtful]
        message = (
            f"{self.source.origin}: the columns {listed(c.title or c.number + 1 for c in doubtful)} may be no scores."
        )
        if not all(titles):
            raise InputError(f"{message} Remove them, or add a header.")
        if titles:
            as_members = {"kinds": dict.fromkeys(titles, "KIND")} if beside_models else {"columns": "members"}
            raise Question(message, {"they are not": {"ignore": titles}, "each is a member": as_members})

    def models(self, columns: Columns) -> list[Columns]:
        """Find the sets of columns that are named for every class, or sum to 1, or else can only be one model."""
        if self.named:  # a constant is a setting, unless it is the zeros of a class that is never predicted
            columns = [c for c in columns if c.stem is not None or not c.is_constant or not c.cells[0]]
        if self.task.numeric or len(columns) < 2:
            return []
        runs = find_distributions(samples(columns)) if self.task.exclusive else []
        if not runs and COUNTS_MODELS.search(affixes(*(c.title for c in columns))[0]):
            return []  # in model_0 and model_1, the numbers are no classes
        if found := self.named_by_class(columns, bool(runs)) or [columns[run] for run in runs]:
            return found
        if self.named:  # an age beside them is no class
            columns = [c for c in columns if not c.is_whole] or columns
        return [columns] if len(columns) > 1 and self.are_one_model(columns) else []

    def named_by_class(self, columns: Columns, has_distribution: bool) -> list[Columns]:
        """Find sets of columns such as rf_cat, rf_dog and knn_cat, knn_dog."""
        sets = class_sets({c: c.title for c in columns if self.named and len(self.classes) > 1}, self.classes)
        models = list(sets.values())
        # Beside rf_cat and rf_dog, rf_fox is a class that no label shows. Then only the sums can find the models.
        for column in set(columns).difference(*models):
            if self.task.exclusive and any(stem in column.title for stem in sets if stem or has_distribution):
                return []
        predictions = {samples(model).argmax(1).tobytes() for model in models}
        is_saved_twice = len(predictions) == 1 and all(map(is_generic, sets))  # as both logit_* and prob_*
        return models[:1] if is_saved_twice else models

    def are_one_model(self, columns: Columns) -> bool:
        """Decide about columns that neither sum to 1 in every row nor name every class."""
        sample = np.nan_to_num(samples(columns), posinf=2, neginf=-1)
        if not self.task.exclusive or probability_rows(sample).mean() > 0.5:
            return True  # a score for each label, or probabilities with some bad rows that will be pointed out
        if all(c.is_vote for c in columns) or self.source.columns_are == "members":
            return False  # a table of voters, or a DataFrame that was passed in place of a mapping
        if len(self.classes) > 2 or self.source.kind:
            return True  # one column could not score so many classes, or the archive's key is "logits"

        # With two classes, two columns may be one model's logits or two models' scores.
        in_range = bool(probability_rows(sample, exclusive=False).all())
        if self.named:  # xgb and lgb are models, unless they are a pair of logits that other files have too
            return len(columns) == 2 and self.has_twin and not in_range
        if len(columns) == 2 or (in_range and not self.has_twin):
            return len(columns) == 2  # the labels will show if both rise with one class; more are each a member
        raise Question(f"{self.source.origin} has {len(columns)} columns for two classes of labels.", COLUMN_CHOICES)

    def why_no_member(self, column: Column, models: list[Columns], others: Columns) -> str:
        """Return the proof, if there is one, that a column outside the models is no member of its own."""
        has_a_model = bool(models) or any(c.is_prediction for c in others if c is not column)
        if column.is_text and not column.is_vote:
            return "text"
        if has_a_model and column.is_vote and plain(column.title) in PREDICTION_NAMES:
            return "the predicted class"
        if column.is_output and not models:
            return ""
        if column.is_constant and (has_a_model or column.is_whole):  # a constant fraction may be a baseline
            return "constant"
        if column.is_feature or (column.is_shared and has_a_model):
            return "stands beside the labels too"
        truth = self.target.cells if column.is_text and len(self.target.columns) == 1 else self.target.as_numbers
        if len(column.cells) >= FEWEST_ROWS and np.array_equal(column.cells, truth):  # type: ignore[arg-type]
            return COPY_OF_LABELS
        # Its confidence, one of its columns, its predicted class under other names, or prob_cat beside logit_cat:
        for scores in map(samples, models):
            is_copy = any(np.array_equal(column.sample, other) for other in (scores.max(1), *scores.T))
            if (
                is_copy
                or same_partition(column.sample, scores.argmax(1))
                or (column.is_output and column.stem is not None)
            ):
                return "repeats the scores"
        if not self.task.numeric and len(self.classes) > 1 + self.task.exclusive and self.named and not column.is_vote:
            return "cannot score every class"
        return ""

    def is_doubtful(self, column: Column, models: list[Columns], singles: Columns) -> bool:
        """Tell whether a column that is taken for a member is unlike the others, or one that is not is like them."""
        if column not in singles:
            has_a_column_for_each_member = not models and not any(c.is_prediction for c in singles)
            return column.is_side and has_a_column_for_each_member and self.predicts_the_labels(column)
        if column.is_stated or models or len(singles) == 1:
            return bool(models) and not column.is_stated
        if any(c.is_output for c in singles):  # beside `prob`, xgb_prob is a member, but `age` may not be
            return not mentions_score(column.title) and column.stem is None
        if not column.is_whole or column.is_vote:
            return False
        # What is left are whole numbers that are no classes: rounded predictions, or else a feature.
        if self.task.numeric:
            return not self.target.could_be_predicted_by(column.cells)
        return any(c.is_vote or not c.is_whole for c in singles)

    def predicts_the_labels(self, column: Column) -> bool:
        """Tell whether a column such as `entropy` may be a model of that name. Weights follow the labels by design."""
        if column.is_text or column.is_whole or "weight" in plain(column.title) or len(self.target.columns) > 1:
            return False
        scores = np.nan_to_num(column.cells)[:, None]
        return fit(self.target.sheet, self.target.columns[0], scores, 1) > 2 * NOISE / len(scores)
