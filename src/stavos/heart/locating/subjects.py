"""The hearts to examine: those that the search finds, as a guide or a reviewer has it."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.heart.locating.search import Heart, find_hearts
from stavos.heart.observation import Activity
from stavos.imaging.geometry import Window, invert
from stavos.imaging.steadying import SteadyView
from stavos.outlines.frames import frame_of
from stavos.outlines.reading import PLACE, Outline, read_guide
from stavos.recordings.footage import Footage
from stavos.settings import Correction, File, Settings

#: The whole heart lies within a window this many times as wide as one chamber.
_HEART_DIAMETERS = 3
#: A place is a heart's own within this share of the radius of its window.
_NEAR = 0.6


@dataclass(frozen=True)
class Subject:
    activity: Activity
    #: The place that moves, if any does.
    heart: Heart | None
    #: In the first frame.
    window: Window | None
    #: The user's outlines, by chamber.
    drawn: dict[str, Outline]

    @property
    def place(self) -> tuple[float, float] | None:
        return (round(self.window.x_px, 1), round(self.window.y_px, 1)) if self.window else None


def find_subjects(
    footage: Footage, view: SteadyView, times_s: Floats, shown: Array, settings: Settings
) -> list[Subject]:
    """From left to right, and at least one."""

    @cache
    def search(around: Window | None = None, known: int | None = None) -> list[Subject]:
        activity, hearts = find_hearts(footage, view, times_s, shown, around, known)
        found = [Subject(activity, one, one.window.through(one.motions[0]), {}) for one in hearts]
        return found or [Subject(activity, None, around, {})]

    def guided(guide: File | None, stated: int | None) -> list[Subject]:
        if not (drawn := _drawn(footage, guide, stated, settings)):
            return search()
        outline = next(iter(drawn.values()))
        around = Window.around(
            outline.mask, _HEART_DIAMETERS, invert(view.frame_motions()[outline.frame])
        )
        # A heart that is found without the guide keeps the very beats that it has without it.
        own = [one for one in search() if _beats_in(one, outline, times_s)]
        drawn.pop(PLACE, None)
        return [replace((own or search(around, outline.frame))[0], drawn=drawn)]

    subjects = guided(settings.guide, settings.guide_frame)
    if not settings.corrections:
        return subjects
    corrected = [
        one for fix in settings.corrections if fix.guide for one in guided(fix.guide, None)
    ]
    gone = [_meant(subjects, fix) for fix in settings.corrections]
    # A heart that was pointed at may be one that is listed already.
    gone += [_meant(subjects, Correction(*one.place)) for one in corrected if one.place]
    left = [
        one
        for one in subjects
        if one.activity is Activity.BEATING and not any(one is other for other in gone)
    ]
    # Of two corrections that turn out to be of one heart, the later holds.
    last = {one.place: one for one in corrected}
    ordered = sorted([*left, *last.values()], key=lambda one: one.place or (0, 0))
    return ordered or [Subject(Activity.EMPTY, None, None, {})]


def _beats_in(subject: Subject, outline: Outline, times_s: Floats) -> bool:
    heart, frame = subject.heart, outline.frame
    if not heart or subject.activity is not Activity.BEATING or not heart.seen(times_s)[frame]:
        return False
    own, drawn = heart.window.through(heart.motions[frame]), Window.around(outline.mask, 1)
    return bool(np.hypot(own.x_px - drawn.x_px, own.y_px - drawn.y_px) < _NEAR * own.side_px / 2)


def _meant(subjects: list[Subject], fix: Correction) -> Subject | None:
    def apart(one: Subject) -> float:
        """In radii of its window."""
        if not one.window or fix.x_px is None or fix.y_px is None:
            return np.inf
        return float(np.hypot(one.window.x_px - fix.x_px, one.window.y_px - fix.y_px)) / (
            one.window.side_px / 2
        )

    return nearest if apart(nearest := min(subjects, key=apart)) < _NEAR else None


def _drawn(
    footage: Footage, guide: File | None, stated: int | None, settings: Settings
) -> dict[str, Outline]:
    """The guide's outlines, each with its frame."""
    outlines = {}
    if guide:
        read = read_guide(guide.name, guide.content, footage.shape, settings.plane is not None)
        outlines = {
            name: replace(one, frame=frame_of(one, guide.name, stated, footage))
            for name, one in read.items()
        }
    for frame in (stated or 0, *(one.frame or 0 for one in outlines.values())):
        if not 0 <= frame < len(footage):
            raise InputError(f"guide frame {frame} is past the last frame, {len(footage) - 1}")
    return outlines
