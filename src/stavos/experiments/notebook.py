"""`stavos.screen`: the command as a function, with its results as tables."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from stavos.experiments import screening
from stavos.experiments.plate import Design
from stavos.settings import Settings
from stavos.storage.results import read_table

_TABLES = ("wells", "groups", "dose_response", "beats")
_FIGURE = "figures/dots_heart_rate_bpm.svg"


@dataclass(frozen=True)
class ScreenResult:
    #: The folder that holds every file, if one was asked for.
    out: Path | None
    _files: dict[str, bytes] = field(repr=False)

    @cached_property
    def wells(self) -> pd.DataFrame:
        return read_table(self._files["wells.csv"])

    @cached_property
    def groups(self) -> pd.DataFrame:
        return read_table(self._files["groups.csv"])

    @cached_property
    def dose_response(self) -> pd.DataFrame:
        return read_table(self._files["dose_response.csv"])

    @cached_property
    def beats(self) -> pd.DataFrame:
        return read_table(self._files["beats.csv"])

    @property
    def _hits(self) -> pd.DataFrame:
        return self.groups[self.groups["hit"].astype(str) == "True"]

    def __repr__(self) -> str:
        verdicts = ", ".join(
            f"{n} {status}" for status, n in Counter(self.wells["status"]).most_common()
        )
        return f"<stavos screen: {verdicts}; {len(self._hits)} hits>"

    def _repr_html_(self) -> str:
        columns = ["group", "background", "loop", "metric", "percent_of_vehicle", "q_value"]
        hits = self._hits[columns].dropna(axis=1, how="all").to_html(index=False, max_rows=20)
        # Matplotlib escapes the text in its pictures.
        picture = self._files.get(_FIGURE, b"").decode()
        svg = picture[picture.find("<svg") :]
        return f"<p>{escape(repr(self)[1:-1])}</p>{svg}{hits * bool(len(self._hits))}"


def screen(
    folder: Path | str,
    out: Path | str | None = None,
    *,
    plate_map: Path | str | None = None,
    by: str | Sequence[str] = (),
    control: str | None = None,
    baseline_loop: int | None = None,
    q10: float | None = None,
    model: Path | str = "compact",
    device: str = "cpu",
    server: str | None = None,
    workers: int | None = None,
    watch: bool = False,
    **settings: Any,
) -> ScreenResult:
    """As `stavos screen`, with its options. Without `out`, the tables alone are kept."""
    with TemporaryDirectory(prefix="stavos-") as scratch:
        job = screening.Screening(
            Path(folder),
            Path(out or scratch),
            Settings(**settings),
            Path(plate_map) if plate_map else None,
            q10,
            str(model),
            device,
            server,
            workers,
            watch,
            Design.of(by, control, baseline_loop),
        )
        screening.screen(job, say=partial(print, file=sys.stderr))
        paths = {name: job.out / name for name in (*(f"{one}.csv" for one in _TABLES), _FIGURE)}
        files = {name: path.read_bytes() for name, path in paths.items() if path.exists()}
    return ScreenResult(job.out if out else None, files)
