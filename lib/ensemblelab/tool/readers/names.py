"""The names that people give to columns, keys and files."""

# ruff: noqa: SIM905  (as lists, these would take a line for each word)

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from ensemblelab.tool.scores.classes import affixes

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


def is_generic(title: str) -> bool:
    """Tell whether a title says only that its column is a model's output, as prob and predicted_class do."""
    meaningful = [word for word in words(title) if word not in ("label", "class", "value")]
    return bool(meaningful) and all(map(SCORE_WORDS.fullmatch, meaningful))


def mentions_score(title: str) -> bool:
    """Tell whether any word of a title marks a model's output, as in xgb_prob and pred2."""
    return any(SCORE_WORDS.fullmatch(word.rstrip("0123456789")) for word in words(title))


@lru_cache(4096)
def titles_output_of(title: str, member: str, subjects: tuple[str, ...] = ()) -> bool:
    """Tell whether a title names a member's output, as xgb_prob and pred_price do, but not pred_std or walk_score."""
    neutral = {"label", "class", "value", "mean", "test", "target", *words(" ".join((member, *subjects)))}
    own = set(words(without_fold(title))) - neutral
    if own <= {"y"}:  # it has no word for an output, but may be the member's name
        return without_split(title) == without_split(member) != ""
    says_so = plain(title) in PREDICTION_NAMES or words(title)[0] == "predicted"
    return says_so or all(word == "forecast" or SCORE_WORDS.fullmatch(word) for word in own)


@lru_cache(4096)
def is_label_or_score(title: str) -> bool:
    return plain(title) in LABEL_NAMES or mentions_score(title)


def lists_classes(title: str) -> bool:
    """Tell whether a title is that of a predicted class, as prediction and timm's index_0 and index_1 are."""
    return bool(re.fullmatch(r"(index|label|class|top|pred)\d*", plain(title))) or plain(title) in PREDICTION_NAMES


@lru_cache(4096)
def without_fold(name: str) -> str:
    """Return what resnet_fold0, fold1-resnet and resnet_f2 share."""
    return FOLD_IN_NAME.sub("", name).lstrip("-_ ")


@lru_cache(4096)
def without_split(name: str) -> str:
    """Return what resnet_val and test-ResNet share."""
    return " ".join(word for word in words(name) if word not in SPLIT_WORDS)


def names_of_files(paths: Sequence[Path]) -> list[str]:
    """Name each file by its stem. Files of one stem take their folder too, or else whatever parts of theirs differ."""
    parts = defaultdict(set)
    for path in paths:
        parts[stem(path)].add(path.absolute().parts)
    names = []
    for path in paths:
        own, own_parts, namesakes = stem(path), path.absolute().parts, parts[stem(path)]
        if len(namesakes) == 1:
            names.append(own)
        elif len({other[-2] for other in namesakes}) == len(namesakes):
            names.append(f"{own_parts[-2]}/{own}")
        else:  # gbm/0/predictions.csv and forest/0/predictions.csv
            depths = range(-len(own_parts), 0)
            differing = [d for d in depths if len({other[max(d, -len(other))] for other in namesakes}) > 1]
            names.append("/".join(own_parts[d] for d in differing))
    return names


def stem(path: Path) -> str:
    return re.sub(r"(\.[A-Za-z]+)?(\.(gz|zip|bz2|xz|zst))?$", "", path.name, count=1, flags=re.IGNORECASE) or path.name


@lru_cache(16)
def by_stem(names: tuple[str, ...]) -> dict[str, list[int]]:
    positions = defaultdict(list)
    for position, name in enumerate(names):
        positions[without_split(name)].append(position)
    return dict(positions)


def find_name(candidates: Sequence[str], names: Sequence[str]) -> int | None:
    """Return the position of the one name that a candidate spells, exactly or else but for words such as test."""
    for candidate in candidates:
        if candidate in names:
            return names.index(candidate)
    for candidate in filter(None, candidates):
        # xgb_new_test is nearer to xgb_new_val than to xgb_val.
        by_distance = defaultdict(list)
        for position in by_stem(tuple(names)).get(without_split(candidate), ()):
            own, given = set(words(names[position])), set(words(candidate))
            # In the fit, "new" told one model from another, unless every member had it.
            if "new" not in own - given or all("new" in words(name) for name in names):
                by_distance[len(own ^ given)].append(position)
        nearest = by_distance[min(by_distance, default=0)]
        if len(nearest) == 1:
            return nearest[0]
    return None


def shared_name(titles: Sequence[str]) -> str:
    """Return a single column's title, or what several titles share: "rf" of rf_cat and rf_dog."""
    if len(titles) == 1:
        return titles[0]
    return "".join(affixes(*titles)).strip("_-. :")
