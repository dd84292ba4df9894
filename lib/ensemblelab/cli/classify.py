"""predict on images, and export: the commands that put a trained library to use."""

from __future__ import annotations

import shlex
import warnings
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemblelab.cli.console import say
from ensemblelab.cli.file_flags import options_from_flags
from ensemblelab.core.errors import InputError, printable
from ensemblelab.core.files import is_standard_output

if TYPE_CHECKING:
    from ensemblelab.serving.accuracy import Answer

ENSEMBLE_HELP = "with a library: an ensemble.json that was fitted on it (default: the one that train announced)"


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


def answers_so_far(folder: Path) -> list[Answer]:
    """Return what a library makes of its test images before it is trained again, if it has a model."""
    with suppress(InputError, ImportError), warnings.catch_warnings(action="ignore"):
        from ensemblelab.serving.accuracy import answers_on_test
        from ensemblelab.serving.recommended import default_ensemble

        return answers_on_test(folder, default_ensemble(folder))
    return []


def announce_ensemble(folder: Path, old: list[Answer]) -> None:
    """End a training: store the recommended ensemble, and give its test accuracy and the commands that use it."""
    library = shlex.quote(str(folder))
    try:
        from ensemblelab.models.weights import ensemble_path
        from ensemblelab.serving.accuracy import accuracy_of, answers_on_test, before_and_after
        from ensemblelab.serving.recommended import described, fit_recommended

        with warnings.catch_warnings(action="ignore"):  # `compare` gives them, with their context
            ensemble = fit_recommended(folder)
        ensemble.save(ensemble_path(folder), replace=True)
    except ImportError:  # a machine that only trains need have no more than torch
        return say(f"To choose an ensemble, run this with the whole package: ensemblelab compare {library}", False)
    except InputError as error:  # the training itself has succeeded, even with too few validation images
        return say(f"No ensemble can be recommended: {error}")
    answers = answers_on_test(folder, ensemble)
    lines = [f"The recommended ensemble is {described(ensemble)}.", accuracy_of(answers, "test images")]
    if old:
        lines.append(before_and_after(old, answers))
    lines += [
        f"To classify new images:    ensemblelab predict {library} NEW_IMAGES/ --out predictions.csv",
        f"To write one ONNX file:    ensemblelab export {library} --out model.onnx",
        f"To look for wrong labels:  ensemblelab compare {library} --report report.html",
    ]
    say(printable("\n".join(lines)), aside=False)


def thumbnails_for(files: list[str]) -> Callable[[str], bytes | None] | None:
    """Return a report's source of thumbnails, if the files are one library that was trained on photos."""
    with suppress(ImportError):  # the tool works without Pillow
        if Path(files[0], "work").is_dir():
            from ensemblelab.images.thumbnails import thumbnails_of

            return thumbnails_of(Path(files[0]))
    return None


def library_files(folder: Path, arguments: Namespace) -> list[Path]:
    """Return the files that a command reads, which its result must not replace."""
    if not (folder / "library.npz").exists():
        raise InputError(f"{folder} is no trained library. Name the --out folder of `ensemblelab train` first.")
    return [*folder.rglob("*.npz"), *filter(None, [arguments.ensemble_file])]


def predict_images(folder: Path, arguments: Namespace) -> None:
    require("train", "torch", "PIL")
    from ensemblelab.serving.accuracy import accuracy_of, answers_by_folder
    from ensemblelab.serving.classifier import NO_ROWS, ImageClassifier
    from ensemblelab.serving.recommended import described
    from ensemblelab.tool.compare.output import TABLES, Output
    from ensemblelab.tool.compare.submission import read_sample
    from ensemblelab.training.devices import find_devices

    named = map(Path, filter(None, [*arguments.files, arguments.like]))
    output = Output.claim(arguments.out, TABLES, [*library_files(folder, arguments), *named], arguments.replace)
    classifier = ImageClassifier(folder, arguments.ensemble_file, find_devices()[0])
    options = options_from_flags(arguments)
    sample = read_sample(arguments.like, NO_ROWS, options) if arguments.like else None
    table = classifier.predict(arguments.files, sample, options, spread=arguments.spread)
    output.write_table(table, **sample.dialect if sample else {})
    lines = [f"Wrote {arguments.out}: {len(table):,} images, by {described(classifier.ensemble)}."]
    if not sample and (answers := answers_by_folder(table, classifier.classes)):
        lines.append(accuracy_of(answers, "images in class folders"))
    say(printable("\n".join(lines)), aside=is_standard_output(arguments.out))


def run_export(arguments: Namespace) -> None:
    require("export", "torch", "PIL", "onnx", "onnxscript", "onnxruntime")
    from ensemblelab.serving.classifier import ImageClassifier
    from ensemblelab.serving.export import OnnxModel
    from ensemblelab.serving.recommended import described
    from ensemblelab.tool.compare.output import Output

    folder, out = arguments.library, arguments.out
    output = Output.claim(out, [".onnx"], library_files(folder, arguments), arguments.replace)
    classifier = ImageClassifier(folder, arguments.ensemble_file, "cpu")
    say(f"Exporting {described(classifier.ensemble)}.")
    try:
        content = OnnxModel(classifier).to_onnx()
    except InputError:
        if classifier.ensemble.method != "cascade":
            raise
        # torch cannot trace some networks, such as ConvNeXt, on a number of rows that depends on the data.
        content = OnnxModel(classifier, skip=False).to_onnx()
        say("This cascade's skipping cannot be exported, so the file runs every member on every image.")
    with output.writing() as scratch:
        scratch.write_bytes(content)
    say(f"Wrote {out}: {len(content) / 1e6:,.1f} MB. It agrees with predict.", aside=is_standard_output(out))
