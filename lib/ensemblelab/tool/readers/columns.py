"""Which columns of a table are which member. A column is left out only if it is stated or proved to be none."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemblelab.core.arrays import Array, subsample
from ensemblelab.core.errors import InputError, Question, listed
from ensemblelab.core.probabilities import probability_rows
from ensemblelab.tool.readers.names import PREDICTION_NAMES, SIDE_NAMES, is_generic, mentions_score, plain, without_fold
from ensemblelab.tool.readers.patterns import FEWEST_ROWS, find_distributions, is_whole, same_partition
from ensemblelab.tool.readers.sheet import as_text
from ensemblelab.tool.readers.tables import Context, Source
from ensemblelab.tool.scores.classes import Texts, affixes, folded, has_named_columns, without_class
from ensemblelab.tool.scores.task import Task

TOP_CLASS = re.compile(r"(index|label|class|top|pred)\d*")  # timm's index_0, index_1, ... and the like
MODEL_PREFIX = re.compile(r"(model|member|m|clf|net|run|seed|fold|epoch|learner)[\W_]*", re.IGNORECASE)
LAYOUTS = {"each is a model": {"columns": "members"}, "each is a class": {"columns": "classes"}}


class Columns:
    """The columns of one table, which go by their positions, with those of text last.

    A *model* here is a set of columns that are one member's scores of the classes. A *single* is a column that is a
    member by itself: a binary score, a number or a vote.
    """

    def __init__(self, table: Source, task: Task, context: Context, has_twin: bool) -> None:
        self.table, self.task, self.context, self.classes = table, task, context, context.classes
        self.has_twin = has_twin  # another table has the same titles, so each is probably one model's
        self.titles = [*(table.columns or [""] * table.width), *table.words]
        self.cells: list[Array] = [*table.values.T, *table.words.values()]
        self.sampled_rows = subsample(len(table.rows), 2000)
        self.sample = table.values[self.sampled_rows]
        self.named = has_named_columns(table.columns)
        self.stored = context.member_named(table.name, table.alias, *table.folders[:1])  # if the table is one member's

        self.text = set(range(table.width, len(self.titles)))
        self.whole = {c for c in range(table.width) if is_whole(self.sample[:, c])}
        self.votes = {c for c in self.text | self.whole if task.exclusive and self.are_classes(self.cells[c][:200])}
        self.stated = {c for c, title in enumerate(self.titles) if self.is_stated_member(title)}
        self.stems: dict[int, str] = {}  # of the columns that are named after a class: "rf" of rf_cat
        if self.named and not task.numeric:
            stems = enumerate(without_class(title, self.classes) for title in self.titles)
            self.stems = {c: stem for c, stem in stems if stem is not None}

    def are_classes(self, cells: Array) -> bool:
        known = self.classes | {str(number) for number in range(len(self.classes))}
        return bool(np.mean([folded(str(cell).removeprefix("LABEL_")) in known for cell in cells]) > 0.5)

    def is_stated_member(self, title: str) -> bool:
        options = self.context.options
        is_fitted = not self.stored and self.context.member_named(title, without_fold(title)) is not None
        return is_fitted or title in options.kinds or options.columns == "members"

    def is_output(self, column: int) -> bool:
        """Tell whether a column's title says only that it is a model's output, as prob and p_fraud do."""
        return is_generic(self.stems.get(column) or self.titles[column])

    def is_prediction(self, column: int) -> bool:
        """Tell whether a column is titled as an output, or as the labels are, which is how a submission has it."""
        return self.is_output(column) or plain(self.titles[column]) in map(plain, self.context.label_titles)

    def is_constant(self, column: int) -> bool:
        return len(self.sample) >= FEWEST_ROWS and len(pd.unique(self.cells[column])) == 1

    def members(self) -> list[Source]:
        """Return the table's members, or ask about the columns that could be one."""
        table, everything = self.table, list(range(len(self.titles)))
        if table.columns and not self.named and self.context.are_folds(self.stored, table.width):
            names = [f"{table.name}_fold{c}" for c in range(table.width)]
            return [replace(self.member([c]), name=name, alias=name, columns=None) for c, name in enumerate(names)]
        if fitted := self.as_at_the_fit():
            return self.sources([fitted], {})

        reserved = {*self.stated, *self.stems}
        free = [c for c in everything if c in reserved or plain(self.titles[c]) not in SIDE_NAMES] or everything
        if top_classes := self.top_classes(free):
            return [top_classes]
        models = self.models([c for c in free if c not in self.text and c not in self.stated])
        others = sorted(set(free).difference(*models))
        reasons = {c: self.why_no_member(c, models, others) for c in others if c not in self.stated and len(free) > 1}
        singles = [c for c in others if not reasons.get(c)]
        if doubtful := [c for c in singles if c not in self.stated and self.is_doubtful(c, models, singles)]:
            raise self.question(doubtful, bool(models))
        return self.sources([*models, *([c] for c in singles)], reasons)

    def as_at_the_fit(self) -> list[int]:
        """Find a fitted member's columns by their titles, since a few new rows could show any pattern by chance."""
        stored = self.stored
        if not stored or any(map(self.context.member_named, self.titles)):
            return []
        columns = [c for c, title in enumerate(self.titles) if title in stored.titles]
        others = [self.titles[c] for c in range(self.table.width) if c not in columns and c not in self.whole]
        if stored.has_one_column or len(columns) == len(stored.titles) == 1:
            # A member that was fitted on `pred` may come back as a submission's `price`.
            predictions = [c for c in range(self.table.width) if c in columns or self.is_prediction(c)]
            is_clear = columns or {self.titles[c] for c in predictions}.issuperset(others)
            return predictions if len(predictions) == 1 and is_clear else []
        prefix, suffix = affixes(stored.titles)
        has_new_class = any(title.startswith(prefix) and title.endswith(suffix) for title in others)
        return columns if len(columns) == len(stored.titles) and not has_new_class else []

    def member(self, columns: list[int]) -> Source:
        values, titles = self.table.values, [self.titles[c] for c in columns]
        if len(columns) == 1:
            values = self.cells[columns[0]][:, None]
        elif len(columns) < self.table.width:
            values = values[:, columns]
        return replace(self.table, values=values, columns=titles if all(titles) else None)

    def sources(self, members: list[list[int]], reasons: dict[int, str | None]) -> list[Source]:
        """Name a member after its table if it is alone there, and otherwise after its columns."""
        table, sources = self.table, []
        left_out = sorted(set(range(len(self.titles))).difference(*members))
        ignored = [f"column {self.titles[c] or c + 1!r} ({reasons.get(c, 'describes the rows')})" for c in left_out]
        for columns in members:
            source = replace(self.member(columns), ignored=(*table.ignored, *ignored))
            if len(members) > 1 or table.layout == "members" or (self.context.schema and columns[0] in self.stated):
                name = self.name_of(columns) or f"{table.name}-{columns[0] // len(columns)}"
                titles = source.columns if self.named else None
                source = replace(source, name=name, alias=f"{table.name}/{name}", columns=titles)
            sources.append(source)
        return sources

    def name_of(self, columns: list[int]) -> str:
        """Return a single column's title, or what a model's titles share: "rf" of rf_cat and rf_dog."""
        titles = [self.titles[c] for c in columns]
        if len(titles) == 1:
            return titles[0]
        return "".join(affixes(titles)).strip("_-. :") if self.named else ""

    def question(self, columns: list[int], beside_models: bool) -> InputError:
        titles = [self.titles[c] for c in columns]
        shown = listed(self.titles[c] or c + 1 for c in columns)
        message = f"{self.table.origin}: the columns {shown} may be no scores."
        if not all(titles):
            return InputError(f"{message} Remove them, or add a header.")
        as_members = {"kinds": dict.fromkeys(titles, "KIND")} if beside_models else {"columns": "members"}
        return Question(message, {"they are not": {"ignore": titles}, "each is a member": as_members})

    def top_classes(self, columns: list[int]) -> Source | None:
        """Read a member that lists its likeliest classes and its confidence in each, if the table is such a one."""
        table, target, stored = self.table, self.context.target, self.stored
        numbers = [c for c in columns if c not in self.text]
        scores = [c for c in numbers if c not in self.whole or re.search("prob|score|conf", self.titles[c])]
        if not self.task.exclusive or not scores or table.layout or (stored and stored.order):
            return None

        # index_0, index_1 and label_0, label_1 may each list the classes. Those that are known to be classes go first.
        lists = defaultdict(list)
        for column in sorted(set(columns) - set(scores), key=lambda c: (c not in self.votes, c)):
            title = plain(self.titles[column])
            if TOP_CLASS.fullmatch(title) or title in PREDICTION_NAMES:
                lists[title.rstrip("0123456789")].append(as_text(self.cells[column]))
        if table.sheet and table.label in table.sheet.named("label"):  # so timm and Hugging Face call the prediction
            cells = table.sheet.text(table.label)
            if not (target and np.array_equal(cells, target.cells)):
                lists[""], table = [cells], replace(table, label=None)

        classes = next((cells for cells in lists.values() if len(cells) == len(scores)), None)
        confidences = table.values[:, scores]
        if classes is None or (np.diff(confidences) > 0).any():  # the likeliest class comes first
            return None
        if not probability_rows(np.nan_to_num(confidences), exclusive=False).all():
            if len(scores) > 1:
                raise InputError(f"{table.origin} lists its top classes with logits. Save them with probabilities.")
            return None
        may_be_one_class = len(self.classes) <= 2 and len(scores) == 1 and not (stored and stored.kind == "top-k")
        if may_be_one_class and not is_confidence(confidences[:, 0], classes[0], self.titles[scores[0]]):
            return None
        return replace(table, values=np.column_stack(classes), columns=None, confidences=confidences)

    def models(self, columns: list[int]) -> list[list[int]]:
        """Find the sets of columns that are named for every class, or sum to 1, or else can only be one model."""
        if self.named:  # a constant is a setting, unless it is the zeros of a class that is never predicted
            columns = [c for c in columns if c in self.stems or not self.is_constant(c) or not self.cells[c][0]]
        if self.task.numeric or len(columns) < 2:
            return []
        runs = find_distributions(self.sample[:, columns]) if self.task.exclusive else []
        if not runs and MODEL_PREFIX.fullmatch(affixes([self.titles[c] for c in columns])[0]):
            return []  # in model_0 and model_1, the numbers are no classes
        if found := self.named_by_class(columns, bool(runs)) or [columns[run] for run in runs]:
            return found
        scores = [c for c in columns if c not in self.whole or not self.named] or columns  # not an age beside them
        return [scores] if len(scores) > 1 and self.are_one_model(scores) else []

    def named_by_class(self, columns: list[int], has_distribution: bool) -> list[list[int]]:
        """Find sets of columns such as rf_cat, rf_dog and knn_cat, knn_dog."""
        by_stem = defaultdict(list)
        for column in columns:
            by_stem[self.stems.get(column)].append(column)
        sets = {stem: own for stem, own in by_stem.items() if stem is not None and len(own) == len(self.classes) > 1}

        # Beside rf_cat and rf_dog, rf_fox is a class that no label shows. Then only the sums can find the models.
        other_titles = [self.titles[c] for c in set(columns).difference(*sets.values())]
        for stem in sets:
            is_like_them = [stem in title for title in other_titles if stem or has_distribution]
            if any(is_like_them) and self.task.exclusive and not self.context.schema:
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
        if self.votes.issuperset(columns) or self.table.layout == "members":
            return False  # a table of voters, or a DataFrame that was passed in place of a mapping
        if len(self.classes) > 2 or self.table.kind:
            return True  # one column could not score so many classes, or the archive's key is "logits"

        # With two classes, two columns may be one model's logits or two models' scores.
        if self.context.schema:
            return bool(self.stored) and len(columns) == 2
        in_range = bool(probability_rows(sample, exclusive=False).all())
        if self.named:  # xgb and lgb are models, unless they are a pair of logits that other files have too
            return len(columns) == 2 and self.has_twin and not in_range
        if len(columns) == 2:
            return True  # the labels will show if both rise with the same class
        if in_range and not self.has_twin:
            return False  # one array with each member's probability
        raise Question(f"{self.table.origin} has {len(columns)} columns for two classes of labels.", LAYOUTS)

    def why_no_member(self, column: int, models: list[list[int]], others: list[int]) -> str | None:
        """Return the proof, if there is one, that a column outside the models is no member of its own."""
        cells, title, target = self.cells[column], self.titles[column], self.context.target
        is_vote = column in self.votes
        has_a_model = bool(models) or any(self.is_prediction(c) for c in others if c != column)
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
        if target:
            is_feature = target.rows.origin != self.table.origin and target.sheet.named(title)
            if is_feature and self.named and (has_a_model or not (is_vote or self.is_prediction(column))):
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
        most_for_one_column = 2 if self.task.exclusive else 1
        if not self.task.numeric and len(self.classes) > most_for_one_column and self.named and not is_vote:
            return "cannot score every class"
        return None

    def is_doubtful(self, column: int, models: list[list[int]], singles: list[int]) -> bool:
        """Tell whether a column that could be a member is unlike the other scores of its table."""
        schema, target = self.context.schema, self.context.target
        if models:
            return not schema  # at `predict`, a column that is no fitted member is simply not used
        if len(singles) == 1 or (schema and self.stated):
            return False
        if any(map(self.is_output, singles)):  # beside `prob`, xgb_prob is a member, but `age` may not be
            return not (mentions_score(self.titles[column]) or column in self.stems)
        if column not in self.whole or column in self.votes:
            return False
        # What is left are whole numbers that are no classes: rounded predictions, or else a feature.
        if self.task.numeric:
            return bool(target and not target.could_be_predicted_by(self.cells[column]))
        return bool(self.votes.intersection(singles)) or not self.whole.issuperset(singles)


def is_confidence(scores: Array, predicted: Texts, title: str) -> bool:
    """Tell whether a binary model's score is that of its predicted class, rather than of one fixed class."""
    ranges = pd.Series(scores).groupby(predicted).agg(["min", "max", "size"]).sort_values("min")
    is_thresholded = len(ranges) == 2 and ranges["max"].iloc[0] <= ranges["min"].iloc[1]  # the score decides the class
    if scores.min() >= 0.5:  # as a confidence always is
        return not (is_thresholded and ranges["size"].min() >= FEWEST_ROWS)
    return len(ranges) == 2 and not is_thresholded and bool(re.search("conf|predictionscore", plain(title)))
