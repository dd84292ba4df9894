"""The names that people give to columns, keys and files."""

# ruff: noqa: SIM905  (as lists, these would take a line for each word)

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import filterfalse, zip_longest
from pathlib import Path
from typing import Any

from ensemblelab.tool.scores.classes import affixes, without_class

# Titles as `plain` spells them.
ID_NAMES = (
    "id ids rowid sampleid exampleid imageid uid uuid key filename file path image img name sample example row rowids"
).split()
INDEX_NAMES = "", "unnamed0", "index", "idx", "indexlevel0", "rowindex"
LABEL_NAMES = (
    "label labels target targets y ytrue truth groundtruth truelabel trueclass actual class outcome gt true yval ytest "
    "obs observed labelids labelid"
).split()
VAGUE_LABEL_NAMES = "y", "class", "outcome", "obs", "gt"  # features are called so too
FOLD_NAMES = "fold", "folds", "kfold", "cvfold", "foldid"
REPEAT_NAMES = "repeat", "repeats", "rep", "repetition"
SIDE_NAMES = (  # of columns that describe a row, a run or its errors
    "group groups patient subject site user customer split epoch seed step repeat repeats rep repetition "
    "date datetime time timestamp year month week day weight weights sampleweight "
    "correct iscorrect error residual resid loss entropy"
).split()
PREDICTION_NAMES = (
    "prediction predictions pred preds predict predicted ypred yhat response "
    "predictedlabel predictedclass predictionlabel predlabel predclass"
).split()
SCORE_WORDS = re.compile(
    r"p|y|hat|oof|pred(ict(ion|ed)?)?s?|response|prob(a|s|ability|abilities)?|logits?|scores?|conf(idence)?"
)
CONFIDENCE = re.compile("prob|score|conf", re.IGNORECASE)
CLASS_KEYS = "classes", "classnames"
SCORE_KEYS = {  # an archive's keys that name no model, the best first, with the kind that each states
    "": None,  # the one array of a .npy file
    "logits": "logits",
    "logprobs": "log-probabilities",
    "probs": "probabilities",
    "probabilities": "probabilities",
    "scores": None,
    "predictions": None,
    "preds": None,
    "arr0": None,
}
# Titles that give a header away. The labels themselves may be y or true.
KNOWN = {*ID_NAMES, *INDEX_NAMES, *LABEL_NAMES, *FOLD_NAMES, *PREDICTION_NAMES} - {"", "y", "true"}
FOLD_IN_NAME = re.compile(r"[-_. ]*(k?fold|(?<![a-z])(f|cv|split))[-_ =]?\d+(of\d+)?", re.IGNORECASE)
COUNTS_MODELS = re.compile(r"(^|[\W_])(model|member|m|clf|net|run|seed|fold|epoch|learner)[\W_]*$", re.IGNORECASE)
SPLIT_WORDS = (  # by which a member's validation file and its test file differ
    "val valid validation dev oof holdout test new sub submission preds pred prediction predictions train cv"
).split()


@lru_cache(4096)  # a table of a thousand classes asks for each title many times
def plain(name: str) -> str:
    """Return a name without its case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


@lru_cache(4096)
def is_id_like(title: str) -> bool:
    """Tell whether a title has the word id in it, as image_id, patientID and SK_ID_CURR do."""
    has_the_word = "id" in words(title) or bool(re.search(r"[a-z]I[dD]$", title))
    return has_the_word and plain(title) not in (*LABEL_NAMES, *FOLD_NAMES)


def is_generic(title: str, subjects: str = "") -> bool:
    """Tell whether a title says only that its column is a model's output, as prob does, but for these `subjects`."""
    others = set(filterfalse(SCORE_WORDS.fullmatch, words(title)))
    return others < set(words(title)) and others <= {"label", "class", "value", *words(subjects)}


def mentions_score(title: str) -> bool:
    """Tell whether any word of a title marks a model's output, as in xgb_prob and pred2."""
    return any(SCORE_WORDS.fullmatch(word.rstrip("0123456789")) for word in words(title))


@lru_cache(4096)
def is_label_or_score(title: str) -> bool:
    return plain(title) in LABEL_NAMES or mentions_score(title)


def lists_classes(title: str) -> bool:
    """Tell whether a title is that of a predicted class, as prediction and timm's index_0 and index_1 are."""
    return bool(re.fullmatch(r"(index|label|class|top|pred)\d*", plain(title))) or plain(title) in PREDICTION_NAMES


@lru_cache(4096)
def without_fold(name: str) -> str:
    """Return what resnet_fold0, fold1-resnet and resnet/f2 share."""
    return FOLD_IN_NAME.sub("", name).strip("-_ /")


@lru_cache(4096)
def without_split(name: str) -> str:
    """Return what resnet_val and test-ResNet share."""
    return " ".join(word for word in words(name) if word not in SPLIT_WORDS)


def names_of_files(paths: Sequence[Path]) -> Iterator[str]:
    """Name each file by its stem. Files of one stem take their folder too, or else whatever parts of theirs differ."""
    by_stem = defaultdict(set)
    for path in paths:
        by_stem[stem(path)].add(path.absolute().parts[::-1])
    for path in paths:
        parts = path.absolute().parts[::-1]
        namesakes = by_stem[stem(path)]
        levels = list(map(set, zip_longest(*namesakes)))  # the files' own names, then their folders', and so on
        if len(namesakes) == 1:
            yield stem(path)
        elif len(levels[1]) == len(namesakes):
            yield f"{parts[1]}/{stem(path)}"
        else:  # gbm/0/predictions.csv and forest/0/predictions.csv
            yield "/".join([part for part, level in zip(parts, levels, strict=False) if len(level) > 1][::-1])


def stem(path: Path) -> str:
    return re.sub(r"(\.[A-Za-z]+)?(\.(gz|zip|bz2|xz|zst))?$", "", path.name, count=1, flags=re.IGNORECASE) or path.name


def find_name(candidates: Sequence[str], names: Sequence[str]) -> int | None:
    """Return the position of the one name that a candidate spells, exactly or else but for words such as test."""
    for candidate in candidates:
        if candidate in names:
            return names.index(candidate)
    all_are_new = all("new" in words(name) for name in names)  # then that word tells none of them apart
    for candidate in filter(None, candidates):
        # xgb_new_test is nearer to xgb_new_val than to xgb_val, and xgb_test is not xgb_new at all.
        by_distance, given = defaultdict(list), set(words(candidate))
        for position, name in enumerate(names):
            if without_split(name) == without_split(candidate) and (
                all_are_new or "new" not in set(words(name)) - given
            ):
                by_distance[len(given.symmetric_difference(words(name)))].append(position)
        nearest = by_distance[min(by_distance, default=0)]
        if len(nearest) == 1:
            return nearest[0]
    return None


def class_sets(titles: Mapping[Any, str], classes: Collection[str]) -> dict[str, list[Any]]:
    """Find the sets of columns that name every folded class, such as rf_cat and rf_dog, by what they share: "rf"."""
    by_stem = defaultdict(list)
    for column, title in titles.items():
        by_stem[without_class(title, classes)].append(column)
    return {stem: own for stem, own in by_stem.items() if stem is not None and len(own) == len(classes)}


def top_columns(titles: Mapping[Any, str], fractional: Collection[Any] = ()) -> list[Any]:
    """Find the columns that list the likeliest classes, followed by as many with the confidences in them."""
    confidences, lists = [], defaultdict(list)
    for column, title in titles.items():
        if column in fractional or CONFIDENCE.search(title):
            confidences.append(column)
        elif lists_classes(title):
            lists[plain(title).rstrip("0123456789")].append(column)
    for _, classes in sorted(lists.items(), reverse=True):  # prediction before label, which may be the truth
        if len(classes) == len(confidences):
            return classes + confidences
    return []


def shared_name(titles: Sequence[str]) -> str:
    """Return a single column's title, or what several titles share: "rf" of rf_cat and rf_dog."""
    if len(titles) == 1:
        return titles[0]
    return "".join(affixes(*titles)).strip("_-. :")
