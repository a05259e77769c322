"""A screen as its folder holds it, so that its tables can be made again without the recordings."""

import json
from pathlib import Path
from typing import Any

from stavos.errors import InputError
from stavos.experiments.plate import (
    Design,
    Place,
    Plate,
    PlateMap,
    Treatment,
    WellResult,
    well_results,
)
from stavos.results import Status, Summary
from stavos.settings import File
from stavos.storage.results import read_inside, read_summaries

PLATE_FILE = "experiment.json"


def plate_file(plate: Plate) -> File:
    """All but the results, which are in each recording's folder."""
    recordings = {
        one.place.name: {
            "place": vars(one.place),
            "source": one.source,
            "guide": one.guide,
            "failure": one.summary.reason if one.summary.status is Status.FAILED else None,
        }
        for one in plate.wells
    }
    saved = {"format": 1, **vars(plate), "wells": list(recordings.values())}
    return File(PLATE_FILE, json.dumps(saved, default=vars).encode())


def read_plate(out: Path) -> Plate:
    """With each recording's result as it is now."""
    try:
        saved = json.loads(read_inside(out, PLATE_FILE))
        rows, design = saved["plate_map"], saved["design"]
        treatments = (
            Treatment(**one | {"extras": tuple(one["extras"])}) for one in rows["treatments"]
        )
        return Plate(
            saved["name"],
            tuple(row for one in saved["wells"] for row in _rows(out, one)),
            PlateMap(tuple(treatments), tuple(rows["extra_columns"]), rows["dose_unit"]),
            saved["q10"],
            Design(**design | {"by": tuple(design["by"])}),
            saved["release"],
            saved["model_sha256"],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{out}: its results are damaged; run `stavos screen` again") from error


def _rows(out: Path, saved: dict[str, Any]) -> list[WellResult]:
    place, summaries = Place(**saved["place"]), (Summary(Status.FAILED, saved["failure"]),)
    if saved["failure"] is None:
        summaries = read_summaries(lambda name: read_inside(out, f"{place.name}/{name}"))  # type: ignore[assignment]
    return well_results(place, saved["source"], saved["guide"], summaries)
