"""Learn from the hearts that a reviewer accepted or corrected, and score on some left out."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from stavos.arrays import Array
from stavos.embedded import local_stages
from stavos.errors import InputError
from stavos.heart.analysis import examine
from stavos.heart.chambers.finder import Finder
from stavos.heart.observation import TRACKED
from stavos.imaging.geometry import iou
from stavos.networks.backend import Models
from stavos.review.outlines import stored_masks
from stavos.review.raw import Recordings
from stavos.review.results import Entry, Results
from stavos.storage.decisions import by_source, read_log
from stavos.storage.results import read_table
from stavos.training.labelled import Annotated, with_polarity

#: One heart in so many is left out for scoring. More hearts than the second would not fit in
#: memory.
_EVERY, _MOST_HEARTS = 5, 60


@dataclass(frozen=True)
class _Reviewed:
    entry: Entry
    heart: int
    corrected: bool

    @property
    def name(self) -> str:
        return self.entry.labels["name"] + f" heart {self.heart}" * (self.heart > 1)


class Lesson:
    def __init__(self, out: Path, elsewhere: Path | None) -> None:
        self._results = Results(out)
        self._recordings, log = Recordings(self._results, elsewhere), by_source(read_log(out))
        hearts = []
        for entry in (one for one in self._results.entries if one.source in log):
            state = self._results.state(entry, log[entry.source])
            for heart, (own, summary) in enumerate(zip(state.own, state.summaries, strict=True), 1):
                if (
                    own
                    and not own.excluded
                    and (own.accepted or own.outline)
                    and summary.ef_percent is not None
                ):
                    hearts.append(_Reviewed(entry, heart, bool(own.outline)))
        if not hearts:
            raise InputError(
                f"{out}: no heart that has an EF was accepted or corrected; use `stavos review`"
            )
        hearts = sorted(hearts, key=lambda one: not one.corrected)[:_MOST_HEARTS]
        left_out = (
            [one.entry for one in hearts[2::_EVERY]]
            if len({one.entry.source for one in hearts}) > 2
            else []
        )
        self._taught = [one for one in hearts if one.entry not in left_out]
        self._left_out = [one for one in hearts if one.entry in left_out]
        if not self._left_out:
            print("With under three recordings, none is left out to score on.", file=sys.stderr)

    @property
    def model(self) -> str:
        """The one that made the results."""
        return self._recordings.origin.model if self._recordings.origin else "compact"

    def _masks(self, one: _Reviewed, chamber: str) -> Iterator[Array]:
        return (mask > 0 for mask in stored_masks(self._results, one.entry, one.heart, chamber))

    def annotated(self, finder: Finder) -> Iterator[Annotated]:
        for one in self._taught:
            frames = read_table(self._results.read(one.entry, "frames.csv", one.heart))
            trusted = (frames["confidence"] >= TRACKED).tolist()
            masks = {
                frame: mask & trusted[frame]
                for frame, mask in enumerate(self._masks(one, "ventricle"))
            }
            atrium = max(
                enumerate(self._masks(one, "atrium")), key=lambda pair: np.count_nonzero(pair[1])
            )
            footage = self._recordings.open(one.entry).footage
            yield with_polarity(
                Annotated(one.name, footage, masks, atrium if atrium[1].any() else None), finder
            )

    def scores(self, model: str) -> dict[str, float]:
        """For each heart that was left out: the mean IoU of the ventricle, found with no help."""
        scores = {}
        for one in self._left_out:
            opened = self._recordings.open(one.entry)
            found = examine(
                local_stages(Models(model)),
                opened.footage,
                replace(opened.settings, guide=None, guide_frame=None, media=False),
            )
            truth = list(self._masks(one, "ventricle"))
            frames = range(0, len(truth), 1 + len(truth) // 50)
            scores[one.name] = max(
                float(np.mean([iou(heart.mask(frame), truth[frame]) for frame in frames]))
                for heart in found.hearts
            )
        return scores
