"""Find the beating heart, its chambers and their signals."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.chambers.finder import MEAN_BEAT_PX, MEAN_BEAT_ZOOM, Chambers, Finder
from stavos.heart.chambers.mean_beat import phase_weights, usual_cycles
from stavos.heart.locating.search import find_activity
from stavos.heart.observation import Observation
from stavos.heart.rhythm.beats import find_pulses
from stavos.heart.rhythm.signals import SIGNAL_PX, Pulse
from stavos.imaging.geometry import (
    Window,
    compose,
    cut,
    invert,
    reduction,
)
from stavos.imaging.steadying import SteadyView
from stavos.recordings.footage import Footage

#: An atrium that the ventricle overlaps changes in two ways, and would seem to beat twice.
_COHERENT_ATRIUM = 0.4
_USUAL_FPS = 15


@dataclass(frozen=True)
class Heart:
    """What was found of a beating heart, in the reference frame."""

    window: Window
    pulse: Pulse
    signal: Floats
    cycles: Floats
    chambers: Chambers | None

    @property
    def has_bright_blood(self) -> bool:
        """The segmenter is then shown the negative."""
        return bool(self.chambers and self.chambers.negated)


@dataclass(frozen=True)
class Wall:
    """A mask from 0 to 1 and its placement in the reference frame."""

    mask: Array
    placement: Floats

    def within(self, placement: Floats, size_px: int) -> Array:
        padded = np.pad(self.mask.astype(np.float32), 1)
        inner = compose(invert(self.placement), placement) + np.array([[0, 0, 1], [0, 0, 1]])
        return cut(padded, inner, size_px)


def find_heart(
    footage: Footage,
    view: SteadyView,
    times_s: Floats,
    finder: Finder,
    drawn: Wall | None,
    drawn_on: int | None,
) -> Heart | None:
    activity = find_activity(view, times_s) if len(footage) >= 5 else None
    if activity is None:
        return None
    active, faint = activity
    to_frame = reduction(footage.thumbnail_factor)
    window = active.through(to_frame)
    if drawn:  # the user may have outlined one of several hearts
        window = Window.around(drawn.mask, 3, drawn.placement)

    def watch() -> Pulse:
        placements = compose(view.frame_motions(), window.placement(SIGNAL_PX))
        return Pulse(footage.crops(placements, SIGNAL_PX), view.gains, drawn_on)

    pulse = watch()
    if not pulse.seen.all():
        view.follow(window.through(invert(to_frame)), pulse.seen)
        pulse = watch()
    motions = view.frame_motions()
    signal, _ = pulse.signal()
    beats = find_pulses(times_s, signal)
    if faint and not beats.is_convincing:
        return None
    if not beats.whole.any():
        return Heart(window, pulse, signal, np.empty((0, 2)), None)

    cycles = usual_cycles(beats)
    weights = phase_weights(times_s, cycles)
    used = np.flatnonzero(weights.any(0))
    wide = replace(window, side_px=MEAN_BEAT_ZOOM * window.side_px).placement(MEAN_BEAT_PX)
    crops = footage.crops(compose(motions, wide), MEAN_BEAT_PX, used.tolist())
    steady = (weights[:, used] / view.gains[used]).astype(np.float32)
    mean_beat = np.stack([np.tensordot(row[row > 0], crops[row > 0], 1) for row in steady])
    return Heart(window, pulse, signal, cycles, finder(mean_beat, wide))


def has_bright_blood(footage: Footage, finder: Finder) -> bool:
    """As an analysis would decide it, for frames that may have no time base."""
    times_s = np.arange(len(footage)) / _USUAL_FPS
    heart = find_heart(footage, SteadyView(footage), times_s, finder, None, None)
    return bool(heart and heart.has_bright_blood)


def with_signals(observation: Observation, heart: Heart, wall: Wall | None) -> Observation:
    observation = replace(observation, heart_signal=heart.signal, ventricle_signal=heart.signal)
    if wall is None:
        return observation
    placement = heart.window.placement(SIGNAL_PX)
    ventricle = wall.within(placement, SIGNAL_PX)
    atrium = np.zeros_like(ventricle)
    if heart.chambers:
        atrium = Wall(heart.chambers.atrium, heart.chambers.placement).within(placement, SIGNAL_PX)
    # Where the two overlap, a pixel speaks for neither.
    own = cv2.blur(ventricle, (3, 3)) ** 2 * (1 - atrium)
    if own.max() > 0.1:
        observation = replace(observation, ventricle_signal=heart.pulse.signal(own)[0])
    own = atrium**2 * (1 - cv2.blur(ventricle, (3, 3))) ** 2
    if own.max() < 0.15:
        return observation
    signal, coherence = heart.pulse.signal(own)
    return (
        replace(observation, atrium_signal=signal) if coherence >= _COHERENT_ATRIUM else observation
    )
