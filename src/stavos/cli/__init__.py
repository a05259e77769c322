"""The `stavos` command. Each command imports what it needs only when it runs."""

import gc
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from stavos import __version__
from stavos.cli import analysis, blastocyst, review, serving, training
from stavos.cli.options import Parser
from stavos.errors import InputError, StavosError
from stavos.runtime.process import use_one_thread


def build_parser() -> Parser:
    parser = Parser(
        prog="stavos",
        description="Outline a fish larva's ventricle in every frame; measure rhythm and pumping.",
    )
    parser.add_argument("--version", action="version", version=f"stavos {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for group in (analysis, review, serving, training, blastocyst):
        group.add_commands(commands.add_parser)
    return parser


def run() -> int:
    """`main`, in a process of its own."""
    # Imports make many objects and no garbage, and the last collection frees nothing that we need.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a path that is not UTF-8
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """0 when a verdict was reached, 2 for bad input or usage, 1 for any other fault."""
    use_one_thread()
    try:
        options = build_parser().parse_args(arguments)
        options.run(options)
    except (StavosError, OSError) as error:
        message = (
            f"{error.filename}: {error.strerror}"
            if isinstance(error, OSError) and error.filename
            else str(error)
        )
        print("stavos:", " ".join(message.splitlines()), file=sys.stderr)
        unusable = (
            InputError | PermissionError | FileNotFoundError | NotADirectoryError | FileExistsError
        )
        return 2 if isinstance(error, unusable) else 1
    except KeyboardInterrupt:
        return 130
    return 0
