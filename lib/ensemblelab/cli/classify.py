"""predict on images, and export: the commands that put a trained library to use."""

from __future__ import annotations

import gzip
import shlex
import warnings
from argparse import Namespace
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemblelab.cli.console import say
from ensemblelab.core.errors import InputError
from ensemblelab.core.files import atomic, csv_text, is_standard_output

if TYPE_CHECKING:
    from ensemblelab.core.library import ScoreLibrary
    from ensemblelab.tool.compare.ensemble import Ensemble

ENSEMBLE_HELP = "with a library: an ensemble.json that was fitted on it (default: the recommended ensemble)"


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a trained library's ensemble as one ONNX file")
    parser.add_argument("library", type=Path, metavar="LIBRARY", help="a folder that train wrote")
    parser.add_argument("--ensemble", dest="ensemble_file", type=Path, metavar="FILE", help=ENSEMBLE_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="model.onnx")
    parser.add_argument("--replace", action="store_true", help="even if it is no earlier export")
    parser.set_defaults(run=run_export)


def require(extra: str, *modules: str) -> None:
    if absent := [name for name in modules if not find_spec(name)]:
        raise InputError(f"This needs {', '.join(absent)}. Install the extra, from a clone: pip install '.[{extra}]'")


def trained_members(folder: Path) -> ScoreLibrary:
    """Load a library without the members that were scored elsewhere, since it has no networks for those."""
    from ensemblelab.core.library import load_library

    library = load_library(folder, partial=True)
    added = [name for name in library.names if "recipe" not in library.record(name)]
    for name in added:
        del library.members[name], library.index.members[name]
    return library


def chosen_ensemble(folder: Path, file: Path | None = None) -> Ensemble:
    from ensemblelab.tool.compare.ensemble import Ensemble

    return Ensemble.load(file) if file else Ensemble.fit(trained_members(folder), method="recommended")


def described(ensemble: Ensemble) -> str:
    names = ", ".join(ensemble.weights)
    return f"{ensemble.method} of {names}" if len(ensemble.weights) > 1 else f"{names} alone"


def say_what_is_next(folder: Path) -> None:
    """End a training with the recommended ensemble's test accuracy, and the commands that use it."""
    from ensemblelab.core.intervals import proportion

    library = shlex.quote(str(folder))
    with warnings.catch_warnings(action="ignore"):  # `compare` gives them, with their context
        try:
            ensemble = chosen_ensemble(folder)
        # The training itself has succeeded, even with too few validation images, or on a machine that has only torch.
        except (InputError, ImportError) as error:
            return say(f"No ensemble can be recommended: {error}")
        test = ensemble.read(folder)
    accuracy, low, high = proportion(ensemble.model.predict(test.scores) == test.labels)
    say(
        f"The recommended ensemble is {described(ensemble)}.\n"
        f"On {len(test.labels):,} test images its accuracy is {accuracy:.3f} (95% interval {low:.3f} to {high:.3f}).\n"
        f"To classify new images:    ensemblelab predict {library} NEW_IMAGES/ --out predictions.csv\n"
        f"To write one ONNX file:    ensemblelab export {library} --out model.onnx\n"
        f"To see the other choices:  ensemblelab compare {library}",
        aside=False,
    )


def find_images(given: list[str]) -> tuple[list[str], list[str]]:
    """Return the images' paths, and their ids: each one's path below the folder that was given, or else its name."""
    from ensemblelab.images.files import image_id, images_under

    paths, ids = [], []  # as text, which takes a fifth of the memory of a Path
    for source in map(Path, given):
        folder, found = (source, images_under(source)) if source.is_dir() else (source.parent, [source])
        for path in found:
            paths.append(str(path))
            ids.append(image_id(path, folder))
    if not paths:
        raise InputError(f"There are no images in {', '.join(given)}.")
    if len(given) > 1 and len(set(ids)) < len(ids):  # as with monday/1.jpg and tuesday/1.jpg
        ids = [image_id(Path(path)) for path in paths]
    return paths, ids


def library_files(folder: Path, arguments: Namespace) -> list[Path]:
    """Return the files that a command reads, which its result must not replace."""
    if not (folder / "library.npz").exists():
        raise InputError(f"{folder} is no trained library. Name the --out folder of `ensemblelab train` first.")
    return [*folder.rglob("*.npz"), *filter(None, [arguments.ensemble_file])]


def predict_images(folder: Path, arguments: Namespace) -> None:
    """Classify image files, and write the table a batch at a time."""
    require("train", "torch", "PIL")
    import numpy as np

    from ensemblelab.serving.classifier import ImageClassifier
    from ensemblelab.tool.compare.outputs import PREDICTIONS, check_output
    from ensemblelab.tool.scores.problem import Problem, Rows
    from ensemblelab.training.devices import find_devices

    out = arguments.out
    if arguments.like or out.suffix == ".zip":
        raise InputError("Predictions for images go into a .csv or .csv.gz file, without --like.")
    inputs = library_files(folder, arguments)
    paths, ids = find_images(arguments.files)
    check_output(out, PREDICTIONS, chain(inputs, map(Path, paths)), arguments.replace)
    ensemble = chosen_ensemble(folder, arguments.ensemble_file)
    classifier = ImageClassifier(folder, ensemble, skip=not arguments.spread)  # the spread needs every member's answer
    opener: Any = gzip.open if out.suffix == ".gz" else open
    with atomic(out) as scratch, opener(scratch, "wt", encoding="utf-8", newline="") as file:
        for batch, logits in classifier.scores(paths, find_devices("")[0]):
            rows = Rows(str(folder), np.arange(len(logits)), ids=np.array(ids[batch], dtype=object))
            table = ensemble.predict(Problem(ensemble.schema, logits, np.empty(0), rows, []), spread=arguments.spread)
            file.write(csv_text(table, header=batch.start == 0))
    say(f"Wrote {out}: {len(paths):,} images, by {described(ensemble)}.", aside=is_standard_output(out))


def run_export(arguments: Namespace) -> None:
    require("export", "torch", "PIL", "onnx", "onnxscript", "onnxruntime")
    from ensemblelab.serving.classifier import ImageClassifier
    from ensemblelab.tool.compare.outputs import ONNX, check_output

    folder, out = arguments.library, arguments.out
    check_output(out, ONNX, library_files(folder, arguments), arguments.replace)
    ensemble = chosen_ensemble(folder, arguments.ensemble_file)
    say(f"Exporting {described(ensemble)}.")
    try:
        content = ImageClassifier(folder, ensemble).to_onnx()
    except InputError:
        if ensemble.method != "cascade":
            raise
        # torch cannot trace some networks, such as ConvNeXt, on a number of rows that depends on the data.
        content = ImageClassifier(folder, ensemble, skip=False).to_onnx()
        say("This cascade's skipping cannot be exported, so the file runs every member on every image.")
    with atomic(out) as scratch:
        scratch.write_bytes(content)
    say(f"Wrote {out}: {len(content) / 1e6:,.1f} MB. It agrees with predict.", aside=is_standard_output(out))
