"""The command line. Each command imports what it needs when it runs."""

import argparse
import sys
import warnings
from collections.abc import Sequence

from ensemblelab import __version__
from ensemblelab.cli import classify, combine, paper
from ensemblelab.cli.console import for_terminal, print_any_text, say, silence
from ensemblelab.cli.file_flags import as_flags
from ensemblelab.core.errors import InputError, Question


def main(arguments: Sequence[str] | None = None) -> int:
    print_any_text()
    parser = argparse.ArgumentParser(
        prog="ensemblelab", description="Combine models, and reproduce a study of ensembles."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    combine.add_commands(commands)
    paper.add_commands(commands)
    classify.add_commands(commands)
    typed = list(sys.argv[1:] if arguments is None else arguments)
    if not typed:
        parser.print_help(sys.stderr)
        return 2
    options = parser.parse_args(typed, argparse.Namespace(typed=typed))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {for_terminal(message)}")
            return int(options.run(options) or 0)
    except BrokenPipeError:
        silence(sys.stdout)
        return 141  # as if by SIGPIPE
    except Question as question:
        say(f"ensemblelab: {for_terminal(question.worded(as_flags))}")
    except InputError as error:
        say(f"ensemblelab: {for_terminal(error)}")
    except OSError as error:
        say(f"ensemblelab: {error if error.filename else error.strerror or error}")
    except MemoryError:
        say("ensemblelab: out of memory. Use fewer rows or members.")
    except KeyboardInterrupt:
        say("ensemblelab: interrupted")
        return 130
    return 2
