"""Whether an outline follows the wall of the ventricle whose beats the pixels showed."""

from dataclasses import dataclass, replace

import numpy as np

from stavos.arrays import Floats
from stavos.heart.observation import TRACKED, Observation, Shapes
from stavos.heart.rhythm.beats import Beats
from stavos.heart.rhythm.fitting import likenesses
from stavos.heart.rhythm.motion import STEPS, Motion

#: The wall is resolved if the finder's views agree on it, and it is this many pixels across.
_SURE_GUIDE, _NARROWEST_PX = 0.85, 20.0
#: The area of a wall that is really followed gives beats this alike: where it is a lone chamber
#: that the finder guessed, and where an atrium or the user bears it out.
_WALL_ALIKE = 0.97, 0.9
#: A wall whose area changes by less than this share is only nudged by the atrium. To say so, the
#: finder must be this sure of it.
_STILL_WALL, _PLAIN_GUIDE = 0.025, 0.8
#: An atrium empties at least this much faster than it fills; a ventricle fills the faster.
_ATRIAL_HASTE = 1.3


@dataclass(frozen=True)
class Judgement:
    #: The pixels' beats, all shifted alike to the middle of the ejection if the wall is resolved.
    beats: Beats
    resolved: bool = False
    #: The outline is of something that does not beat, and is no ventricle.
    astray: bool = False
    #: What beats is the atrium: the ventricle's wall is in plain sight, and does not move.
    standstill: bool = False


def judge_wall(observation: Observation, shapes: Shapes, atrium: Shapes | None) -> Judgement:
    beats, confidence = observation.ventricle, observation.guide_confidence
    tracked = (shapes.confidence >= TRACKED) & np.isfinite(observation.heart_signal)
    astray = not observation.guide_beats and confidence < 1
    if tracked.sum() < 6:
        return Judgement(beats, astray=astray)
    areas, atrium_seen = shapes.area_px2[tracked], observation.atrium.is_convincing
    in_sight = (
        confidence >= _SURE_GUIDE and np.median(shapes.minor_axis_px[tracked]) >= _NARROWEST_PX
    )
    low, high = np.percentile(areas, [1, 99])
    alike, ejections_s = area_beats(times_s := observation.times_s[tracked], areas, beats)
    if 1 - low / high < _STILL_WALL:
        vouched = atrium_seen or (confidence == 1 and not observation.guide_beats)
        plain = in_sight and vouched and min(tracked.mean(), confidence) > _PLAIN_GUIDE
        return Judgement(beats, astray=confidence < 1 and not plain, standstill=bool(plain))
    if atrium and not atrium_seen:  # its wall may show what its pixels did not
        its = atrium.area_px2[tracked]
        in_turn = (its - its.mean()) @ areas < 0
        atrium_seen = bool(in_turn and area_beats(times_s, its, beats)[0] >= _WALL_ALIKE[0])
    follows = alike >= _WALL_ALIKE[atrium_seen or confidence == 1]
    if not (
        follows and in_sight and (atrium_seen or (not astray and _haste(areas) < _ATRIAL_HASTE))
    ):
        return Judgement(beats, astray=astray and not (follows and atrium_seen))
    return Judgement(replace(beats, times_s=ejections_s), True)


def area_beats(times_s: Floats, areas: Floats, beats: Beats) -> tuple[float, Floats]:
    """How alike a chamber's area is in these beats, and when it is half way through emptying."""
    motion = Motion(times_s, areas[:, None], beats.period_s)
    marks = motion.places(beats.times_s)
    each, shown = motion.around(marks[motion.run_of(marks) >= 0])
    alike = float(np.median(likenesses(each, shown))) if len(each) > 1 else 0
    turns = np.exp(2j * np.pi * (np.arange(STEPS) / STEPS - 0.5))
    falling = np.minimum(each.sum(0)[:, 0], 0) ** 2 @ turns
    return alike, beats.times_s + np.angle(falling) / (2 * np.pi) * beats.period_s


def _haste(areas: Floats) -> float:
    """How much faster a chamber empties than it fills. A lone one may be the atrium."""
    steps = np.diff(areas)
    rises, falls = steps[steps > 0], -steps[steps < 0]
    return float(falls @ falls * rises.sum() / (rises @ rises * falls.sum() + 1e-30))
