"""How often the rhythm is right, withheld or wrong, on seeded cases with known answers.

Wrong is a rate off by over 4 %, a false or missed rhythm flag, a wrong count of hearts, or a wrong
verdict. It exits with 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tifffile

from benchmarks.cases import RHYTHM_FLAGS, Case, cases
from stavos.runtime.process import core_count

RATE_TOLERANCE = 0.04
MOST_WRONG, MOST_WITHHELD = 0.002, 0.05
#: Reads a stack's name and answers with its summaries, by the names that every release has.
_ANALYST = """
import json, sys, stavos
for line in sys.stdin:
    files = stavos.analyze(line.strip(), **json.loads(sys.argv[1])).files
    names = sorted((name for name in files if name.endswith("summary.json")), reverse=True)
    names = names[:1] + names[:0:-1]
    print(json.dumps([json.loads(files[name]) for name in names]), flush=True)
"""


def judge(case: Case, found: list[dict[str, Any]]) -> tuple[str, str]:
    """`right`, `withheld` or `wrong`, and why. `found` has each heart's summary."""
    statuses = {one["status"] for one in found}
    if statuses == {"unreliable"}:
        return "withheld", found[0]["reason"]
    if not case.hearts:
        return (
            ("right", "") if statuses == {"no_beat"} else ("wrong", f"dead is {found[0]['status']}")
        )
    if statuses & {"no_beat", "empty"}:
        return "wrong", "living is no_beat" if "no_beat" in statuses else "living is empty"
    if len(found) != len(case.hearts):
        return "wrong", f"{len(found)} hearts"
    for truth, one in zip(case.hearts, found, strict=True):
        if one["status"] == "beating":
            (low, high), rate, flags = truth.rates_bpm, one["heart_rate_bpm"], set(one["flags"])
            if not low * (1 - RATE_TOLERANCE) <= rate <= high * (1 + RATE_TOLERANCE):
                return "wrong", f"{rate:.1f} bpm for {low:.1f} to {high:.1f}"
            if missed := truth.flags - flags:
                return "wrong", f"missed {', '.join(sorted(missed))}"
            if false := flags & RHYTHM_FLAGS - truth.flags - truth.possible:
                return "wrong", f"false {', '.join(sorted(false))}"
    return ("withheld", "one of the hearts") if "unreliable" in statuses else ("right", "")


@cache
def _analyst(checkout: Path | None, options: str) -> "subprocess.Popen[str]":
    environment = os.environ | ({"PYTHONPATH": str(checkout / "src")} if checkout else {})
    command, pipe = [sys.executable, "-c", _ANALYST, options], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment)


def _score(options: argparse.Namespace, number: int) -> list[tuple[bool, str, str, str]]:
    analyst = _analyst(
        options.checkout, json.dumps({"rhythm_only": True} if options.rhythm_only else {})
    )
    scores = []
    for case in cases(options.seed, number):
        with TemporaryDirectory() as folder:
            stamps = {"DeltaT": case.times_s.tolist()}
            metadata = {"axes": "TYXS"[: case.frames.ndim], "Plane": stamps}
            tifffile.imwrite(path := Path(folder, "case.ome.tif"), case.frames, metadata=metadata)
            print(path, file=analyst.stdin, flush=True)
            found = json.loads(analyst.stdout.readline())
        scores.append((bool(case.hearts), *judge(case, found), f"{number}: {case.story}"))
    return scores


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=600, help="living cases; each has a dead twin")
    parser.add_argument("--rhythm-only", action="store_true")
    parser.add_argument("--checkout", type=Path, help="score the release in this folder")
    parser.add_argument("--workers", type=int, default=core_count())
    parser.add_argument(
        "--no-worse-than",
        type=int,
        nargs=2,
        metavar=("WRONG", "WITHHELD"),
        help="check against an earlier score of these cases, in place of the targets",
    )
    options = parser.parse_args()
    counts, fatal = Counter[tuple[bool, str]](), 0
    with ProcessPoolExecutor(options.workers) as pool:
        for scores in pool.map(partial(_score, options), range(options.count)):
            for alive, outcome, why, story in scores:
                counts[alive, outcome] += 1
                fatal += why in ("dead is beating", "living is no_beat")
                if outcome != "right":
                    print(f"{outcome}: {why} [{story}]", flush=True)
    for alive, label in ((True, "living"), (False, "dead")):
        print(
            label,
            *(f"{counts[alive, one]} {one}" for one in ("right", "withheld", "wrong")),
            sep="  ",
        )
    print(f"living called no_beat, or dead called beating: {fatal}")
    targets = MOST_WRONG * counts.total(), MOST_WITHHELD * options.count
    most_wrong, most_withheld = options.no_worse_than or targets
    wrong = counts[True, "wrong"] + counts[False, "wrong"]
    return int(bool(fatal or wrong > most_wrong or counts[True, "withheld"] > most_withheld))


if __name__ == "__main__":
    sys.exit(main())
