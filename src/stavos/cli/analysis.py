"""demo, analyze, guide and screen."""

import shlex
import sys
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from stavos.cli.options import (
    AddCommand,
    add_model,
    add_out,
    add_reading,
    command,
    count,
    number,
    reading,
)
from stavos.errors import InputError
from stavos.results import Summary
from stavos.runtime.process import interruptible, reuse_memory
from stavos.storage.results import read_summaries

_INPUT = "a video, a stack or a folder of frames"


def add_commands(add: AddCommand) -> None:
    parser = command(add, "demo", demo)
    parser.add_argument("--out", type=Path, default=Path("stavos-demo"), metavar="DIR")

    parser = command(add, "analyze", analyze)
    parser.add_argument("input", type=Path, metavar="INPUT", help=_INPUT)
    parser.add_argument(
        "--guide", type=Path, metavar="FILE", help="your outline: LabelMe, ImageJ ROI or a mask"
    )
    parser.add_argument(
        "--guide-frame", type=int, metavar="N", help="the frame that it outlines, from 0"
    )
    parser.add_argument("--no-media", action="store_true", help="leave out the three GIFs")
    _add_shared(parser)

    parser = command(add, "guide", guide)
    parser.add_argument("input", type=Path, metavar="INPUT", help=_INPUT)
    add_out(parser)
    add_reading(parser)

    parser = command(add, "screen", screen)
    parser.add_argument(
        "folder", type=Path, metavar="FOLDER", help="a robot's folder, or one of videos"
    )
    parser.add_argument("--plate-map", type=Path, metavar="FILE", help="CSV, TSV or xlsx")
    parser.add_argument(
        "--by",
        nargs="+",
        action="extend",
        default=[],
        metavar="COLUMN",
        help="group by these columns of the map, or by `folder`",
    )
    parser.add_argument("--control", metavar="VALUE", help="the group to compare with")
    parser.add_argument(
        "--baseline-loop", type=int, metavar="N", help="the loop that was filmed before the drug"
    )
    parser.add_argument("--q10", type=number, help="also give rates at 28 °C, by this Q10")
    parser.add_argument(
        "--media", action="store_true", help="also draw each recording's three GIFs"
    )
    parser.add_argument(
        "--watch", action="store_true", help="follow a robot that is still writing, until Ctrl-C"
    )
    parser.add_argument(
        "--workers", type=count, metavar="N", help="recordings at a time (default: every core)"
    )
    _add_shared(parser)


def _add_shared(parser: ArgumentParser) -> None:
    add_out(parser)
    add_reading(parser)
    parser.add_argument(
        "--rhythm-only", action="store_true", help="the rhythm alone, with no outlines: faster"
    )
    parser.add_argument(
        "--every-frame",
        action="store_true",
        help="outline every frame in every view, and not key frames alone: for a GPU",
    )
    add_model(parser.add_argument)
    parser.add_argument("--server", metavar="HOST:PORT", help="a gateway to do the work")


def _check_server(options: Namespace) -> None:
    if options.server and (options.model, options.device) != ("compact", "cpu"):
        raise InputError("a server runs its own model; give --model and --device to `stavos serve`")


def _announce(summaries: Sequence[Summary], out: Path) -> None:
    for heart, one in enumerate(summaries, 1):
        print(f"heart {heart}, " * (len(summaries) > 1) + f"{one.status}: {one.reason}")
        if one.ef_percent is not None:
            interval = f"{one.ef_low_percent:.0f} to {one.ef_high_percent:.0f}"
            print(f"EF {one.ef_percent:.1f} % ({interval}), FS {one.fs_minor_percent:.1f} %")
        if one.flags:
            print("flags:", ", ".join(one.flags))
    print(out / "report.html")


def analyze(options: Namespace) -> None:
    """Outline and measure one recording."""
    from stavos.storage.output import RECORDING_FILES, check_writable, write_files

    _check_server(options)
    settings = reading(options) | {"guide": options.guide, "guide_frame": options.guide_frame}
    settings |= {
        "media": not options.no_media,
        "rhythm_only": options.rhythm_only,
        "every_frame": options.every_frame,
    }
    if options.server:
        from stavos.client import Client
        from stavos.recordings.parts import parts_of
        from stavos.settings import Settings
        from stavos.storage.origin import Origin, as_reviewed, save_origin

        check_writable(options.out, RECORDING_FILES)
        chosen = as_reviewed(options.out, Settings.of(**settings), parts_of(options.input))
        with interruptible(), Client(options.server, patience_s=10) as client:
            write_files(options.out, client.fetch(options.input, **vars(chosen)), RECORDING_FILES)
        save_origin(options.out, Origin(options.input, options.model, chosen, options.guide))
    else:
        from stavos import embedded

        reuse_memory()
        embedded.analyze(
            options.input, options.out, model=options.model, device=options.device, **settings
        )
    _announce(read_summaries(lambda name: (options.out / name).read_bytes()), options.out)


def guide(options: Namespace) -> None:
    """Write the STA frame with our outline, to correct in LabelMe."""
    from stavos.embedded import LocalStages
    from stavos.heart.chambers.proposal import guide_files
    from stavos.settings import Settings
    from stavos.storage.output import write_files

    files = guide_files(LocalStages(), options.input, Settings(**reading(options)))
    write_files(options.out, files)
    print(f"Correct {options.out / files[-1].name} in LabelMe, and pass it to --guide.")


def screen(options: Namespace) -> None:
    """Analyse a plate and compare its treatments. The same command resumes."""
    from stavos.experiments import screening
    from stavos.experiments.plate import Design
    from stavos.settings import Settings

    _check_server(options)
    names = ("folder", "out", "plate_map", "q10", "model", "device", "server", "workers", "watch")
    ways = {name: getattr(options, name) for name in ("media", "rhythm_only", "every_frame")}
    design = Design.of(options.by, options.control, options.baseline_loop)
    job = screening.Screening(
        settings=Settings(**reading(options), **ways),
        design=design,
        **{name: getattr(options, name) for name in names},
    )
    with interruptible():
        plate = screening.screen(job, _Progress(), partial(print, file=sys.stderr))
    for one in plate.wells:
        if one.summary.status == "failed":
            print(f"failed: {one.summary.reason}", file=sys.stderr)
    verdicts = Counter(one.summary.status for one in plate.wells)
    print(", ".join(f"{total} {status}" for status, total in verdicts.most_common()))
    print(options.out / "report.html")


class _Progress:
    """One line that rewrites itself on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._started = self._shown = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        now, live = time.monotonic(), sys.stderr.isatty()
        if done == 0:
            self._started = now
            print(f"{total} recordings to analyse", file=sys.stderr)
        elif live or done == total or now - self._shown > 5:
            minutes, seconds = divmod(round((now - self._started) / done * (total - done)), 60)
            end = "\r" if live and done < total else "\n"
            print(f"{done}/{total} done, {minutes}:{seconds:02} left  ", end=end, file=sys.stderr)
            self._shown = now


def demo(options: Namespace) -> None:
    """Analyse a drawn heart and a small drawn plate, whose answers are known."""
    import csv
    from tempfile import TemporaryDirectory

    from stavos import embedded
    from stavos.experiments import screening
    from stavos.phantom import film, plate
    from stavos.settings import File
    from stavos.storage.output import RECORDING_FILES, check_writable, write_files

    check_writable(options.out, (*RECORDING_FILES, "phantom.avi"))
    drawn, video = film.film(film.DEMO), options.out / "phantom.avi"
    folder, out = options.out / "phantom plate", options.out / "plate"
    with TemporaryDirectory(prefix="stavos-") as name:
        film.write_video(Path(name, video.name), drawn.frames, drawn.times_s)
        write_files(options.out, [File.read(Path(name, video.name))])
        plate.write_plate(
            wells := Path(name, "plate"), 3, 6, conditions={"A06": "pause", "B04": "empty"}
        )
        write_files(folder, [File.read(one) for one in sorted(wells.iterdir())])
    found = embedded.analyze(video, options.out, um_per_px=film.DEMO_UM_PER_PX, media=True)
    _announce([found.summary], options.out)
    print(f"It was drawn with {drawn.rate_bpm:.1f} bpm and EF {drawn.ef_percent:.1f} %.\n")
    screening.screen(screening.Screening(folder, out, plate_map=folder / "layout.csv"), _Progress())
    with (out / "dose_response.csv").open(encoding="utf-8") as file:
        fit = next(row for row in csv.DictReader(file) if row["metric"] == "heart_rate_bpm")
    ec50 = f"{float(fit['ec50']):.2f}" if fit["ec50"] else "none"
    print(f"The plate's drug was drawn with an EC50 of {plate.EC50:g}; found: {ec50}.")
    print(out / "report.html")
    print(
        "\nTo look through its hearts and correct them: "
        f"{_program()} review {shlex.quote(str(out))}"
    )


def _program() -> str:
    """As it was called, since it may not be on the path."""
    return shlex.quote(sys.argv[0]) if Path(sys.argv[0]).stem == "stavos" else "stavos"
