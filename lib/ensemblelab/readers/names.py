"""The names that people give to columns, keys and files."""

import re

ID_NAMES = (
    *("id", "ids", "rowid", "sampleid", "exampleid", "imageid", "uid", "uuid", "key", "filename", "file", "path"),
    *("image", "img", "name", "sample", "example", "row"),
)
INDEX_NAMES = "", "unnamed0", "index", "idx", "indexlevel0"
LABEL_NAMES = (
    *("label", "labels", "target", "targets", "y", "ytrue", "truth", "groundtruth", "truelabel", "trueclass"),
    *("actual", "class", "outcome", "gt", "true", "yval", "ytest"),
)
FOLD_NAMES = "fold", "folds", "kfold", "cvfold", "foldid"
PREDICTION_NAMES = "prediction", "predictions", "pred", "predicted", "ypred", "predictedlabel", "predictedclass"
SCORE_KEYS = {
    "logits": "logits",
    "logprobs": "log-probabilities",
    "probs": "probabilities",
    "probabilities": "probabilities",
    "scores": None,
    "predictions": None,
    "preds": None,
    "arr0": None,
}
KNOWN = {*ID_NAMES, *INDEX_NAMES, *LABEL_NAMES, *FOLD_NAMES, *PREDICTION_NAMES} - {"", "y", "true"}
SPLIT_WORDS = {"val", "valid", "validation", "dev", "oof", "holdout", "test", "new", "sub", "submission", "preds"}


def plain(name: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def without_split(name: str) -> str:
    """What "resnet_val" and "test-ResNet" share."""
    return " ".join(word for word in re.split(r"[\W_]+", name.casefold()) if word and word not in SPLIT_WORDS)
