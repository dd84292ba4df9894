"""Which columns of a table are which member. A column is left out only if it is stated or proved to be none."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, subsample
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.files.source import Source
from ensemblelab.tool.readers.infer.label_column import NOISE, fit
from ensemblelab.tool.readers.infer.top_classes import top_classes
from ensemblelab.tool.readers.names import (
    COUNTS_MODELS,
    LABEL_NAMES,
    PREDICTION_NAMES,
    SIDE_NAMES,
    class_sets,
    is_generic,
    mentions_score,
    plain,
    shared_name,
)
from ensemblelab.tool.readers.options import COLUMN_CHOICES, Options
from ensemblelab.tool.readers.patterns import FEWEST_ROWS, find_distributions, is_whole, same_partition
from ensemblelab.tool.readers.tables.target import Target
from ensemblelab.tool.scores.classes import affixes, folded, has_named_columns, without_class
from ensemblelab.tool.scores.task import Task


class Columns:
    """The columns of one table, which go by their positions, with those of text last.

    A *model* here is a set of columns that are one member's scores of the classes. A *single* is a column that is a
    member by itself: a binary score, a number or a vote.
    """

    def __init__(self, table: Source, task: Task, target: Target, options: Options, has_twin: bool) -> None:
        self.table, self.task, self.target, self.classes = table, task, target, target.classes(options)
        self.label_titles = set(map(plain, (*options.label_columns[: len(target.columns) == 1], *LABEL_NAMES)))
        self.has_twin = has_twin  # another table has the same titles, so each is probably one model's
        self.titles = [*(table.columns or [""] * table.width), *table.words]
        self.cells: list[Array] = [*table.values.T, *table.words.values()]
        self.sampled_rows = subsample(len(table.rows), 2000)
        self.sample = table.values[self.sampled_rows]
        self.named = has_named_columns(table.columns)

        self.text = set(range(table.width, len(self.titles)))
        self.whole = set(compress(range(table.width), map(is_whole, self.sample.T)))
        self.votes = set(filter(self.are_classes, self.text | self.whole))
        self.stated: set[int] = set()  # to be members
        self.stems: dict[int, str] = {}  # of the columns that are named after a class: "rf" of rf_cat
        for column, title in enumerate(self.titles):
            if title in options.kinds or options.columns == "members":
                self.stated.add(column)
            if self.named and not task.numeric and (stem := without_class(title, self.classes)) is not None:
                self.stems[column] = stem

    def titles_of(self, columns: list[int]) -> list[str]:
        return [self.titles[column] for column in columns]

    def are_classes(self, column: int) -> bool:
        known, cells = self.classes.union(map(str, range(len(self.classes)))), self.cells[column][:200]
        hits = sum(folded(str(cell).removeprefix("LABEL_")) in known for cell in cells)
        return self.task.exclusive and 2 * hits > len(cells)

    def is_output(self, column: int) -> bool:
        """Tell whether a column's title says only that it is a model's output, as prob and p_fraud do."""
        return is_generic(self.stems.get(column) or self.titles[column])

    def is_prediction(self, column: int) -> bool:
        """Tell whether a column is titled as an output, or as the labels are, which is how a submission has it."""
        return self.is_output(column) or plain(self.titles[column]) in self.label_titles

    def is_feature(self, column: int, has_a_model: bool = False) -> bool:
        """Tell whether the labels' file has this column too, and it is not what the table predicts."""
        labels = self.target.sheet
        is_shared = self.named and labels.origin != self.table.origin and labels.named(self.titles[column])
        return bool(is_shared) and (has_a_model or not (column in self.votes or self.is_prediction(column)))

    def is_constant(self, column: int) -> bool:
        return len(self.sample) >= FEWEST_ROWS and len(pd.unique(self.cells[column])) == 1

    def is_free(self, column: int) -> bool:
        """Tell whether a column's title leaves it free to be a score, as date and entropy do not."""
        return column in self.stated or column in self.stems or plain(self.titles[column]) not in SIDE_NAMES

    def members(self) -> list[Source]:
        """Return the table's members, or ask about the columns that could be one."""
        everything = list(range(len(self.titles)))
        free = list(filter(self.is_free, everything)) or everything
        if self.task.exclusive and not self.table.columns_are:
            cells = {self.titles[c]: self.cells[c] for c in free if not self.is_feature(c)}
            if member := top_classes(self.table, cells, self.target, self.classes):
                return [member]
        models = self.models(sorted(set(free) - self.text - self.stated))
        others = sorted(set(free).difference(*models))
        singles, reasons = [], {}
        for column in others:
            # A table's only column is its member, unless it is a key, such as a store's number.
            has_rival = len(free) > 1 or (column in self.whole and self.is_feature(column))
            if column not in self.stated and has_rival and (reason := self.why_no_member(column, models, others)):
                reasons[column] = reason
            else:
                singles.append(column)
        doubtful = [c for c in singles if c not in self.stated and self.is_doubtful(c, models, singles)]
        if not models and not any(map(self.is_prediction, singles)):  # a table with a column for each member
            doubtful += filter(self.predicts_the_labels, set(everything) - set(free))
        if doubtful:
            raise self.question(doubtful, bool(models))
        return list(self.sources([*models, *([c] for c in singles)], reasons))

    def sources(self, members: list[list[int]], reasons: dict[int, str]) -> Iterator[Source]:
        """Name a member after its table if it is alone there, and otherwise after its columns."""
        left_out = sorted(set(range(len(self.titles))).difference(*members))
        ignored = {self.titles[c] or f"column {c + 1}": reasons.get(c, "describes the rows") for c in left_out}
        table = replace(self.table, words={}, ignored=self.table.ignored | ignored)
        for columns in members:
            titles = list(filter(None, self.titles_of(columns)))
            if len(columns) == 1:
                source = replace(table, columns=titles, values=self.cells[columns[0]][:, None])
            else:
                source = replace(
                    table,
                    columns=titles,
                    values=table.values[:, columns] if len(columns) < table.width else table.values,
                )
            if len(members) > 1 or table.columns_are == "members":
                name = shared_name(titles) if titles and (self.named or len(columns) == 1) else ""
                source = replace(
                    source,
                    name=name or f"{table.name}-{columns[0] // len(columns)}",
                    parents=(table.name,),
                    columns=titles if self.named else [],  # numbers that count the members name no classes
                    axis=None if table.flat else 1,  # an array has its examples first
                )
            yield source

    def question(self, columns: list[int], beside_models: bool) -> InputError:
        titles = self.titles_of(columns)
        shown = listed(self.titles[c] or c + 1 for c in columns)
        message = f"{self.table.origin}: the columns {shown} may be no scores."
        if not all(titles):
            return InputError(f"{message} Remove them, or add a header.")
        as_members = {"kinds": dict.fromkeys(titles, "KIND")} if beside_models else {"columns": "members"}
        return Question(message, {"they are not": {"ignore": titles}, "each is a member": as_members})

    def models(self, columns: list[int]) -> list[list[int]]:
        """Find the sets of columns that are named for every class, or sum to 1, or else can only be one model."""
        if self.named:  # a constant is a setting, unless it is the zeros of a class that is never predicted
            columns = [c for c in columns if c in self.stems or not self.is_constant(c) or not self.cells[c][0]]
        if self.task.numeric or len(columns) < 2:
            return []
        runs = find_distributions(self.sample[:, columns]) if self.task.exclusive else []
        if not runs and COUNTS_MODELS.search(affixes(*self.titles_of(columns))[0]):
            return []  # in model_0 and model_1, the numbers are no classes
        if found := self.named_by_class(columns, bool(runs)) or [columns[run] for run in runs]:
            return found
        if self.named:  # an age beside them is no class
            columns = sorted(set(columns) - self.whole) or columns
        return [columns] if len(columns) > 1 and self.are_one_model(columns) else []

    def named_by_class(self, columns: list[int], has_distribution: bool) -> list[list[int]]:
        """Find sets of columns such as rf_cat, rf_dog and knn_cat, knn_dog."""
        sets = class_sets(
            {c: self.titles[c] for c in columns if c in self.stems and len(self.classes) > 1}, self.classes
        )

        # Beside rf_cat and rf_dog, rf_fox is a class that no label shows. Then only the sums can find the models.
        for column in set(columns).difference(*sets.values()):
            if self.task.exclusive and any(stem in self.titles[column] for stem in sets if stem or has_distribution):
                return []
        models = list(sets.values())
        predictions = {self.sample[:, model].argmax(1).tobytes() for model in models}
        if len(predictions) == 1 and all(map(is_generic, sets)):  # one model, saved as both logit_* and prob_*
            return models[:1]
        return models

    def are_one_model(self, columns: list[int]) -> bool:
        """Decide about columns that neither sum to 1 in every row nor name every class."""
        sample = np.nan_to_num(self.sample[:, columns], posinf=2, neginf=-1)
        if not self.task.exclusive or probability_rows(sample).mean() > 0.5:
            return True  # a score for each label, or probabilities with some bad rows that will be pointed out
        if self.votes.issuperset(columns) or self.table.columns_are == "members":
            return False  # a table of voters, or a DataFrame that was passed in place of a mapping
        if len(self.classes) > 2 or self.table.kind:
            return True  # one column could not score so many classes, or the archive's key is "logits"

        # With two classes, two columns may be one model's logits or two models' scores.
        in_range = bool(probability_rows(sample, exclusive=False).all())
        if self.named:  # xgb and lgb are models, unless they are a pair of logits that other files have too
            return len(columns) == 2 and self.has_twin and not in_range
        if len(columns) == 2:
            return True  # the labels will show if both rise with the same class
        if in_range and not self.has_twin:
            return False  # one array with each member's probability
        raise Question(f"{self.table.origin} has {len(columns)} columns for two classes of labels.", COLUMN_CHOICES)

    def why_no_member(self, column: int, models: list[list[int]], others: list[int]) -> str | None:
        """Return the proof, if there is one, that a column outside the models is no member of its own."""
        cells, title, target = self.cells[column], self.titles[column], self.target
        is_vote = column in self.votes
        has_a_model = bool(models) or any(map(self.is_prediction, set(others) - {column}))
        if column in self.text and not is_vote:
            return "text"
        if has_a_model and is_vote and plain(title) in PREDICTION_NAMES:
            return "the predicted class"
        if self.is_output(column) and not models:
            return None
        if self.is_output(column) and column in self.stems:  # prob_cat beside logit_cat
            return "repeats the scores"
        if self.is_constant(column) and (has_a_model or column in self.whole):  # a constant fraction may be a baseline
            return "constant"
        if self.is_feature(column, has_a_model):
            return "stands beside the labels too"
        truth = target.cells if column in self.text and len(target.columns) == 1 else target.as_numbers
        if truth is not None and len(cells) >= FEWEST_ROWS and np.array_equal(cells, truth):
            return "a copy of the labels"
        sampled = cells[self.sampled_rows]
        for model in models:  # its confidence, one of its columns, or its predicted class under other names
            scores = self.sample[:, model]
            is_copy = any(np.array_equal(sampled, other) for other in (scores.max(1), *scores.T))
            if is_copy or same_partition(sampled, scores.argmax(1)):
                return "repeats the scores"
        most_for_one_column = 1 + self.task.exclusive
        if not self.task.numeric and len(self.classes) > most_for_one_column and self.named and not is_vote:
            return "cannot score every class"
        return None

    def is_doubtful(self, column: int, models: list[list[int]], singles: list[int]) -> bool:
        """Tell whether a column that could be a member is unlike the other scores of its table."""
        if models or len(singles) == 1:
            return bool(models)
        if any(map(self.is_output, singles)):  # beside `prob`, xgb_prob is a member, but `age` may not be
            return not (mentions_score(self.titles[column]) or column in self.stems)
        if column not in self.whole or column in self.votes:
            return False
        # What is left are whole numbers that are no classes: rounded predictions, or else a feature.
        if self.task.numeric:
            return not self.target.could_be_predicted_by(self.cells[column])
        return bool(self.votes.intersection(singles)) or not self.whole.issuperset(singles)

    def predicts_the_labels(self, column: int) -> bool:
        """Tell whether a column such as `entropy` may be a model of that name. Weights follow the labels by design."""
        if column in self.text | self.whole or "weight" in plain(self.titles[column]) or len(self.target.columns) > 1:
            return False
        scores = np.nan_to_num(self.cells[column])[:, None]
        return fit(self.target.sheet, self.target.columns[0], scores, 1) > 2 * NOISE / len(scores)
