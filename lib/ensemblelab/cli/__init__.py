"""The command line. Each command imports what it needs when it runs."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

from ensemblelab.cli import models, study
from ensemblelab.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="ensemblelab", description="Combine models, and reproduce a study of ensembles."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    models.add_commands(commands)
    study.add_commands(commands)
    options = parser.parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            return int(options.run(options) or 0)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, OSError) as error:
        print(f"ensemblelab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("ensemblelab: interrupted", file=sys.stderr)
        return 130
