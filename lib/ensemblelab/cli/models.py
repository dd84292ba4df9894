"""compare, fit and predict: the commands for a user's own models."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ensemblelab.errors import InputError
from ensemblelab.files import write_csv
from ensemblelab.readers.options import ALL, Options
from ensemblelab.scores.task import TASKS

FILES = "score files (CSV, Parquet, .npy, .npz, .safetensors), folders of them, or NAME=FILE"


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_reading(parser: ArgumentParser, labelled: bool) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=FILES)
    group = parser.add_argument_group("for files that can be read in two ways")
    if labelled:
        parser.add_argument("--labels", metavar="FILE", help="the true labels (default: a column of the first file)")
        group.add_argument("--task", choices=TASKS)
        kinds = "logits, probabilities, log-probabilities, percentages or labels; may be repeated"
        group.add_argument("--kind", action="append", metavar="[NAME=]KIND", help=kinds)
        group.add_argument("--classes", type=names, metavar="A,B,...", help="in the order of unnamed columns")
        group.add_argument("--columns", choices=("classes", "members"), help="what a table's columns are")
    group.add_argument("--label-column", type=names, default=(), metavar="NAME[,...]")
    group.add_argument("--id-column", metavar="NAME")
    group.add_argument("--member-axis", type=int, choices=(0, 1), help="of a stacked array")
    group.add_argument("--header", choices=("yes", "no"))
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help=". or ,")


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("compare", help="rank your models and the ways to combine them")
    add_reading(parser, labelled=True)
    parser.add_argument("--test", nargs="+", metavar="FILE", help="the same members' scores on a test set")
    parser.add_argument("--test-labels", metavar="FILE")
    parser.add_argument("--metric", help="accuracy, nll, brier, auc or macro-f1; mse or mae for regression")
    parser.add_argument("--methods", type=names, metavar="A,B,...", help="only these, beside the plain average")
    parser.add_argument("--folds", metavar="N|COLUMN|FILE", help="default: the labels' fold column, or 5")
    parser.add_argument("--groups", metavar="COLUMN|FILE", help="rows that belong together, such as a patient's")
    parser.add_argument("--test-groups", metavar="COLUMN|FILE", help="default: the --groups column")
    parser.add_argument("--seed", type=int, default=0, help="for folds and resamples")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a page with plots")
    parser.set_defaults(run=run_compare)

    parser = commands.add_parser("fit", help="fit one method, and store it")
    add_reading(parser, labelled=True)
    parser.add_argument("--method", default="super-learner", metavar="NAME", help="as compare names it (%(default)s)")
    parser.add_argument("--groups", metavar="COLUMN", help="a column that is neither an id nor a score")
    parser.add_argument("--out", type=Path, required=True, metavar="ensemble.json")
    parser.set_defaults(run=run_fit)

    parser = commands.add_parser("predict", help="apply a stored ensemble to new scores")
    parser.add_argument("ensemble", type=Path, metavar="ensemble.json")
    add_reading(parser, labelled=False)
    parser.add_argument("--groups", metavar="COLUMN", help="a column that is neither an id nor a score")
    parser.add_argument("--out", type=Path, required=True, metavar="predictions.csv")
    parser.set_defaults(run=run_predict)


def reading_options(arguments: Namespace) -> Options:
    given = vars(arguments)
    kinds = [kind.rpartition("=") for kind in given.get("kind") or ()]
    return Options(
        **{
            key: given.get(key)
            for key in ("task", "classes", "columns", "member_axis", "decimal", "id_column", "groups")
        },
        kinds={name or ALL: kind for name, _, kind in kinds},
        header=None if arguments.header is None else arguments.header == "yes",
        label_columns=arguments.label_column,
    )


def check_output(path: Path, arguments: Namespace) -> None:
    from ensemblelab.readers.sources import expand

    given = vars(arguments)
    others = [given.get(key) for key in ("labels", "test_labels", "ensemble", "folds", "groups", "test_groups")]
    inputs = [file for _, file in expand([*arguments.files, *(given.get("test") or ())])] + [
        Path(p) for p in others if p
    ]
    if path.is_dir() or path.resolve() in [file.resolve() for file in inputs]:
        raise InputError(f"{path} is a folder or one of the inputs. Write the result elsewhere.")


def run_compare(arguments: Namespace) -> None:
    from ensemblelab.combine.comparison import compare

    if arguments.report:
        check_output(arguments.report, arguments)
    folds = arguments.folds
    comparison = compare(
        arguments.files,
        arguments.labels,
        test_scores=arguments.test,
        test_labels=arguments.test_labels,
        metric=arguments.metric,
        methods=arguments.methods,
        folds=int(folds) if folds and folds.isdecimal() else folds,
        test_groups=arguments.test_groups,
        options=reading_options(arguments),
        seed=abs(arguments.seed),
        progress=True,
    )
    if arguments.report:
        from ensemblelab.display.report import write_report

        write_report(comparison, arguments.report)
    print(comparison.to_json() if arguments.json else comparison)


def tell(readings: Any, warnings: list[str]) -> None:
    from ensemblelab.combine.results import describe_readings, printable

    for line in *(f"Read {line}" for line in describe_readings(readings)), *(f"Warning: {w}" for w in warnings):
        print(printable(line), file=sys.stderr)


def run_fit(arguments: Namespace) -> None:
    from ensemblelab.combine.diagnostics import diagnose
    from ensemblelab.combine.fitted import Ensemble
    from ensemblelab.readers.inputs import read_problem

    check_output(arguments.out, arguments)
    problem = read_problem(arguments.files, arguments.labels, reading_options(arguments))
    tell(problem.readings, problem.notes + diagnose(problem))
    ensemble = Ensemble.fit(problem, arguments.method)
    ensemble.save(arguments.out)
    used = f"{ensemble.model.needed.sum()} of {len(problem.schema.members)} members"
    print(f"Wrote {arguments.out}: {arguments.method}, using {used}, fitted on {len(problem.rows):,} rows.")


def run_predict(arguments: Namespace) -> None:
    from ensemblelab.combine.fitted import Ensemble

    check_output(arguments.out, arguments)
    ensemble = Ensemble.load(arguments.ensemble)
    problem = ensemble.read(arguments.files, reading_options(arguments))
    tell(problem.readings, problem.notes)
    write_csv(ensemble.predict(problem), arguments.out)
    print(f"Wrote {arguments.out}: {len(problem.rows):,} rows.")
