"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from stavos.errors import InputError

AddCommand = Callable[..., argparse.ArgumentParser]


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see `{self.prog} --help`)")


def command(
    add: AddCommand, name: str, run: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """Its help is the first line of `run`'s docstring."""
    parser = add(name, help=(run.__doc__ or "\n").splitlines()[0], description=run.__doc__)
    parser.set_defaults(run=run)
    return parser


def number(text: str) -> float:
    """Above 0, with a decimal point or comma."""
    try:
        value = float(
            text.replace(",", ".") if not text[-4:].startswith(",") or text[0] == "0" else text
        )
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return value


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_out(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder to write"
    )


def add_model(add: Callable[..., Any]) -> None:
    add(
        "--model",
        default="compact",
        metavar="NAME|PATH",
        help="compact, a model's folder, or a weights file",
    )
    add("--device", default="cpu", choices=("cpu", "cuda"), help="where the segmenter runs")


def add_reading(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fps", type=number, metavar="F", help="overrides the file's frame rate")
    parser.add_argument(
        "--um-per-px", type=number, metavar="X", help="overrides the file's pixel size"
    )
    for axis in ("channel", "plane", "position"):
        parser.add_argument(
            f"--{axis}", type=int, metavar="N", help=f"which {axis}, from 0, if there are several"
        )


def reading(options: argparse.Namespace) -> dict[str, Any]:
    return {
        name: getattr(options, name)
        for name in ("fps", "um_per_px", "channel", "plane", "position")
    }
