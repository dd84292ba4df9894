"""compare, fit and predict: the commands for a user's own models."""

import re
import shlex
import textwrap
from argparse import SUPPRESS, Action, ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemblelab.cli.classify import ENSEMBLE_HELP, predict_images, thumbnails_for
from ensemblelab.cli.console import deliver, say
from ensemblelab.cli.file_flags import add_file_flags, names, options_from_flags
from ensemblelab.core.errors import InputError, listed, printable
from ensemblelab.core.files import is_standard_output
from ensemblelab.tool.scores.problem import Problem

if TYPE_CHECKING:
    from ensemblelab.tool.compare.output import Output
    from ensemblelab.tool.readers.options import Options

# The arguments, beside the scores, that may name a file to read.
OTHER_INPUTS = (
    *("labels", "test_labels", "ensemble", "like", "costs"),
    *("folds", "time", "groups", "test_groups", "weights", "test_weights"),
)
BUDGET = (
    "the most that the members' costs may add up to; for a cascade, the most that an example may cost on average. "
    "A library's costs are its FLOPs, as in --budget 700e6"
)


class HelpWithTables(Action):
    """A --help that also lists every method and metric. Their tables are slow to import, so only this reads them."""

    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> None:
        from ensemblelab.tool.methods.catalogue import METHODS
        from ensemblelab.tool.metrics.definitions import METRICS

        lines = [parser.format_help()]
        for title, table in ("methods", METHODS), ("metrics", METRICS):
            lines.append(f"{title}:")
            for task, rows in table.items():
                line = f"  {task}: {', '.join(rows)}"
                lines.append(textwrap.fill(line, 78, subsequent_indent="    ", break_on_hyphens=False))
        deliver("\n".join(lines))
        parser.exit()


def add_goal(parser: ArgumentParser) -> None:
    """Add the flags that `compare` and `fit` share, so that the one stores what the other recommends."""
    parser.add_argument("-h", "--help", action=HelpWithTables, nargs=0, default=SUPPRESS, help="show this help")
    parser.add_argument("--metric", metavar="NAME", help="one of those below, or a scikit-learn scorer's name")
    parser.add_argument("--weights", "--sample-weight", metavar="COLUMN|FILE", help="how much each row counts")
    parser.add_argument("--max-members", type=int, metavar="N", help="use no more members than this")
    parser.add_argument("--costs", metavar="FILE", help="two columns: each member's name, and its cost to serve")
    parser.add_argument("--budget", type=float, metavar="B", help=BUDGET)
    parser.add_argument("--trust", type=names, default=(), metavar="A,B,...", help="members that only look wrong")
    group = parser.add_argument_group("how the recommendation is made")
    group.add_argument("--methods", type=names, metavar="A,B,...", help="only these, beside the plain average")
    group.add_argument("--folds", metavar="N|COLUMN|FILE", help="default: the labels' fold column, or 5")
    group.add_argument("--groups", metavar="COLUMN|FILE", help="rows that belong together, such as a patient's")
    group.add_argument("--seed", type=int, default=0, help="for folds and resamples")


def destination(name: str) -> Path:
    """Read the name of a file to write, where a dash stands for the standard output."""
    return Path("/dev/stdout" if name == "-" else name)


def add_replace(parser: ArgumentParser) -> None:
    parser.add_argument("--replace", action="store_true", help="write over a file that is not our own, untouched")


def add_outputs(parser: ArgumentParser) -> None:
    """Add the flags that say what `compare` shows. They do not change what it recommends."""
    parser.add_argument("--test", nargs="+", metavar="FILE", help="the same members' scores on a test set")
    parser.add_argument("--test-labels", metavar="FILE")
    parser.add_argument("--test-groups", metavar="COLUMN|FILE", help="default: the --groups column")
    parser.add_argument("--test-weights", metavar="COLUMN|FILE", help="default: the --weights column")
    parser.add_argument("--all", action="store_true", help="print every method, not only the best")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="also write a page (.html) or the table (.csv, .tex)"
    )
    parser.add_argument(
        "--examples", type=Path, metavar="FILE.csv", help="also list the rows, likely wrong labels first"
    )
    add_replace(parser)


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("compare", help="rank your models and the ways to combine them", add_help=False)
    add_file_flags(parser, labelled=True)
    add_goal(parser)
    add_outputs(parser)
    parser.set_defaults(run=run_compare)

    parser = commands.add_parser("fit", help="fit one method, and store it", add_help=False)
    add_file_flags(parser, labelled=True)
    choices = "one of those below, or recommended (default: shrunk-super-learner)"
    parser.add_argument("--method", metavar="NAME", help=choices)
    add_goal(parser)
    parser.add_argument("--out", "-o", type=destination, required=True, metavar="ensemble.json")
    add_replace(parser)
    parser.set_defaults(run=run_fit)

    parser = commands.add_parser("predict", help="apply a stored ensemble to new scores, or a library to images")
    either = "a stored ensemble; or a folder that train wrote, and then each FILE is an image or a folder of them"
    parser.add_argument("ensemble", type=Path, metavar="ensemble.json|LIBRARY", help=either)
    parser.add_argument("--ensemble", dest="ensemble_file", type=Path, metavar="FILE", help=ENSEMBLE_HELP)
    add_file_flags(parser, labelled=False)
    for flag in "--groups", "--weights":
        parser.add_argument(flag, metavar="COLUMN", help="a column that is neither an id nor a score")
    parser.add_argument("--like", metavar="sample_submission.csv", help="take this file's columns, ids and order")
    parser.add_argument("--spread", action="store_true", help="add a column for how far the members disagree")
    parser.add_argument(
        "--trust", type=names, default=(), metavar="A,B,...", help="members whose new scores only look odd"
    )
    parser.add_argument("--out", "-o", type=destination, required=True, metavar="predictions.csv")
    add_replace(parser)
    parser.set_defaults(run=run_predict)


def goal_of(arguments: Namespace) -> dict[str, Any]:
    """Gather the arguments that `compare` and `prepare` share."""
    keys = "metric", "methods", "max_members", "costs", "budget", "trust", "folds", "seed"
    goal = {key: getattr(arguments, key) for key in keys} | {"progress": True}
    if arguments.folds and arguments.folds.isdecimal():
        goal["folds"] = int(arguments.folds)
    return goal


def fit_command(arguments: Namespace) -> str:
    """Spell the command that stores what this `compare` recommends: what was typed, without the flags for output."""
    left_out = ArgumentParser(add_help=False)
    add_outputs(left_out)
    _, words = left_out.parse_known_args(arguments.typed[1:])
    words = [re.sub(r"^--method\b", "--methods", word) for word in words]  # only `compare` takes it as short for that
    return shlex.join(["ensemblelab", "fit", *words, "--method", "recommended", "--out", "ensemble.json"])


def claim(arguments: Namespace, path: Path, suffixes: Sequence[str]) -> "Output":
    """Check that a result may be written to this path."""
    from ensemblelab.tool.compare.output import Output
    from ensemblelab.tool.readers.files.opening import expand

    given = vars(arguments)
    scores = expand([*arguments.files, *(given.get("test") or ())], earlier_results(arguments))
    inputs = [file for _, file in scores] + [Path(given[key]) for key in OTHER_INPUTS if given.get(key)]
    return Output.claim(path, suffixes, inputs, arguments.replace)


def earlier_results(arguments: Namespace) -> list[Path]:
    """List what an earlier run wrote to this command's outputs. Such a file is no member, even in their folder."""
    from ensemblelab.tool.compare.output import is_ours

    paths = [vars(arguments).get(key) for key in ("out", "report", "examples")]
    return [path for path in paths if path and is_ours(path)]


def options_of(arguments: Namespace) -> "Options":
    return replace(options_from_flags(arguments), outputs=earlier_results(arguments))


def run_compare(arguments: Namespace) -> None:
    from ensemblelab.tool.compare.comparison import compare
    from ensemblelab.tool.compare.output import TABLES

    if arguments.report and arguments.report == arguments.examples:
        raise InputError(f"--report and --examples both name {arguments.report}. Give each its own file.")
    if arguments.report:
        from ensemblelab.tool.compare.report import REPORTS, report_text  # Matplotlib is slow to import

        report = claim(arguments, arguments.report, REPORTS)
    if arguments.examples:
        examples = claim(arguments, arguments.examples, TABLES)
    comparison = compare(
        arguments.files,
        arguments.labels,
        test_scores=arguments.test,
        test_labels=arguments.test_labels,
        test_sample_weight=arguments.test_weights,
        test_groups=arguments.test_groups,
        options=options_of(arguments),
        **goal_of(arguments),
    )
    if not comparison.fitted.custom:  # which `fit` could not store
        comparison = replace(comparison, command=fit_command(arguments))
    if arguments.report:
        report.write_text(report_text(comparison, arguments.report.suffix, thumbnails_for(arguments.files)))
    if arguments.examples:
        examples.write_table(comparison.per_example)
    deliver(comparison.to_json() if arguments.json else comparison.to_text(arguments.all))


def say_how_read(problem: Problem) -> None:
    from ensemblelab.tool.compare.results import describe_provenance

    for line in describe_provenance(problem.provenance):
        say(printable(f"Read {line}"))
    for line in problem.remarks:
        say(printable(line))


def wrote(path: Path, what: str) -> None:
    say(printable(f"Wrote {path}: {what}."), aside=is_standard_output(path))


def run_fit(arguments: Namespace) -> None:
    from ensemblelab.tool.compare.ensemble import RECOMMENDED, Ensemble, options_for
    from ensemblelab.tool.compare.request import prepare
    from ensemblelab.tool.methods.catalogue import DEFAULT_METHOD

    claim(arguments, arguments.out, [".json"])
    method = arguments.method or DEFAULT_METHOD
    request = prepare(
        arguments.files, arguments.labels, options_for(method, options_of(arguments)), **goal_of(arguments)
    )
    problem = request.problem
    say_how_read(problem)
    ensemble = Ensemble.of_request(request, method)
    ensemble.save(arguments.out, replace=arguments.replace)

    # Most methods' weights are the same under any metric, so it is named only for what it did decide.
    chosen = f", recommended for {request.metric.name}" if method == RECOMMENDED else ""
    tuned = f", with decisions tuned for {request.metric.name}" if ensemble.rule else ""
    used = f"{ensemble.needed.sum()} of {len(problem.schema.members)} members ({listed(ensemble.weights)})"
    wrote(arguments.out, f"{ensemble.method}{chosen}, using {used}, fitted on {len(problem.rows):,} rows{tuned}")
    if ensemble.cost:
        say(printable(ensemble.cost), aside=is_standard_output(arguments.out))


def run_predict(arguments: Namespace) -> None:
    from ensemblelab.tool.compare.ensemble import Ensemble
    from ensemblelab.tool.compare.output import TABLES
    from ensemblelab.tool.compare.submission import read_sample

    if arguments.ensemble.is_dir() or arguments.ensemble_file:
        return predict_images(arguments.ensemble, arguments)
    ensemble, options = Ensemble.load(arguments.ensemble), options_of(arguments)
    problem = ensemble.read(arguments.files, options, trust=arguments.trust)
    say_how_read(problem)
    sample = read_sample(arguments.like, problem.rows, options) if arguments.like else None
    table = ensemble.predict(problem, sample, options, spread=arguments.spread)
    claim(arguments, arguments.out, TABLES).write_table(table, **(sample.dialect if sample else {}))
    wrote(arguments.out, f"{len(problem.rows):,} rows")
