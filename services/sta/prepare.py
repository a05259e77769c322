"""From a decoded recording to the heart's crop, its guide and its chambers' signals."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from imagecodecs import jpeg8_encode

from stavos.arrays import Array, Floats
from stavos.beats import find_pulses
from stavos.clip import Clip, Crop, Preview, Scene
from stavos.cycle import PHASES, phase_weights, usual_cycles
from stavos.errors import InputError
from stavos.geometry import (
    CROP_DIAMETERS,
    VIEWS,
    Window,
    compose,
    cut,
    invert,
    largest_blob,
    reduction,
    scale_of,
    to_grey,
)
from stavos.outlines import read_outline
from stavos.recordings.footage import Footage
from stavos.services.sta.chambers import MEAN_BEAT_PX, MEAN_BEAT_ZOOM, Chambers, Finder
from stavos.services.sta.guides import frame_of
from stavos.services.sta.search import find_activity, holds_embryo
from stavos.services.sta.signals import SIGNAL_PX, Pulse
from stavos.settings import Settings
from stavos.sharpness import sta_score
from stavos.steadying import SteadyView

#: The embryo `moved` if its heart travelled this share of the ventricle's diameter in this time.
#: Mounted embryos creep more slowly, which is followed and needs no flag.
_JUMP_DIAMETERS, _JUMP_S = 0.1, 0.5
#: An atrium that the ventricle overlaps changes in two ways, and would seem to beat twice.
_COHERENT_ATRIUM = 0.4
MAX_CROP_BYTES = 900_000_000
_PREVIEW_ZOOM = 1.4
#: A GIF shows this much of a recording, at no more frames a second than browsers play.
_MEDIA_S, _MEDIA_FPS = 30.0, 25.0
#: Without GIFs, the report still shows this much.
_GLIMPSE_S, _GLIMPSE_FPS = 1.5, 16.0


@dataclass(frozen=True)
class Prepared:
    clip: Clip
    crop: Crop | None
    preview: Preview


@dataclass(frozen=True)
class _Heart:
    """What was found of a beating heart, in the reference frame."""

    window: Window
    pulse: Pulse
    signal: Floats
    cycles: Floats
    chambers: Chambers | None


@dataclass(frozen=True)
class _Wall:
    """A mask from 0 to 1 and its placement in the reference frame."""

    mask: Array
    placement: Floats

    def within(self, placement: Floats, size_px: int) -> Array:
        padded = np.pad(self.mask.astype(np.float32), 1)
        inner = compose(invert(self.placement), placement) + np.array([[0, 0, 1], [0, 0, 1]])
        return cut(padded, inner, size_px)


def prepare(
    footage: Footage, settings: Settings, finder: Finder, crop_px: int, in_colour: bool
) -> Prepared:
    times_s = footage.times_s(settings.fps)
    outline, guide_frame = None, settings.guide_frame
    if settings.guide:
        outline = read_outline(settings.guide.name, settings.guide.content, footage.shape)
        guide_frame = frame_of(outline, settings.guide.name, guide_frame, footage)
    if guide_frame is not None and guide_frame >= len(footage):
        raise InputError(f"guide frame {guide_frame} is past the last frame, {len(footage) - 1}")
    if len(footage) * crop_px**2 * (3 if in_colour else 1) > MAX_CROP_BYTES:
        raise InputError(f"{len(footage)} frames are too many for this model's {crop_px} px crop")

    view = SteadyView(footage)

    def drawn() -> _Wall | None:
        if outline is None or guide_frame is None:
            return None
        return _Wall(outline.mask, invert(view.frame_motions()[guide_frame]))

    heart = _find_heart(footage, view, times_s, finder, drawn(), guide_frame if outline else None)
    wall, motions = drawn(), view.frame_motions()  # the search may have found further motion
    confidence = 1.0 if wall else 0.0
    if wall is None and heart and heart.chambers:
        wall = _Wall(heart.chambers.ventricle, heart.chambers.placement)
        confidence = heart.chambers.agreement

    height, width = footage.shape
    window = Window((width - 1) / 2, (height - 1) / 2, max(height, width) / _PREVIEW_ZOOM)
    if wall:
        window = Window.around(wall.mask > 0.5, CROP_DIAMETERS, wall.placement)
    elif heart:
        window = heart.window
    poses = compose(motions, window.placement(1))
    clip = Clip(
        name=footage.recording.name,
        times_s=times_s,
        height_px=height,
        width_px=width,
        scene=Scene.ACTIVE if heart else Scene.STILL if wall or holds_embryo(view) else Scene.EMPTY,
        poses=poses.ravel(),
        um_per_px=settings.um_per_px or footage.recording.um_per_px,
        temperature_c=footage.recording.temperature_c,
        truncated=footage.truncated,
        moved=_jumped(poses, times_s) or bool(heart and not heart.pulse.seen.all()),
        guide_confidence=confidence,
    )
    if heart:
        clip = _with_signals(clip, heart, wall)
    crop = None
    if wall:
        frames = footage.crops(clip.placements(crop_px), crop_px, grey=not in_colour, detail=0.7)
        placement = window.placement(crop_px)
        proposed = heart if outline is None else None
        scores, (guide_frame, *alternates), mask = _guide(
            frames, placement, wall, proposed, times_s, guide_frame
        )
        crop = Crop(frames.reshape(*frames.shape[:3], -1), guide_frame, mask, tuple(alternates))
        clip = replace(clip, sta_scores=scores, guide_frame=guide_frame)
    return Prepared(clip, crop, _preview(footage, clip, settings.media))


def _jumped(poses: Floats, times_s: Floats) -> bool:
    edges = poses @ np.array([[0.25, -0.25, 0, 0], [0, 0, 0.25, -0.25], [1, 1, 1, 1]])
    later = np.minimum(np.searchsorted(times_s, times_s + _JUMP_S), len(times_s) - 1)
    travel_px = np.linalg.norm(edges[later] - edges, axis=1).max()
    return bool(travel_px > _JUMP_DIAMETERS * scale_of(poses[0]) / CROP_DIAMETERS)


def _find_heart(
    footage: Footage,
    view: SteadyView,
    times_s: Floats,
    finder: Finder,
    drawn: _Wall | None,
    drawn_on: int | None,
) -> _Heart | None:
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
        return _Heart(window, pulse, signal, np.empty((0, 2)), None)

    cycles = usual_cycles(beats)
    weights = phase_weights(times_s, cycles)
    used = np.flatnonzero(weights.any(0))
    wide = replace(window, side_px=MEAN_BEAT_ZOOM * window.side_px).placement(MEAN_BEAT_PX)
    crops = footage.crops(compose(motions, wide), MEAN_BEAT_PX, used.tolist())
    steady = (weights[:, used] / view.gains[used]).astype(np.float32)
    return _Heart(window, pulse, signal, cycles, finder(np.tensordot(steady, crops, 1), wide))


def _with_signals(clip: Clip, heart: _Heart, wall: _Wall | None) -> Clip:
    clip = replace(clip, heart_signal=heart.signal, ventricle_signal=heart.signal)
    if wall is None:
        return clip
    placement = heart.window.placement(SIGNAL_PX)
    ventricle = wall.within(placement, SIGNAL_PX)
    atrium = np.zeros_like(ventricle)
    if heart.chambers:
        atrium = _Wall(heart.chambers.atrium, heart.chambers.placement).within(placement, SIGNAL_PX)
    # Where the two overlap, a pixel speaks for neither.
    own = cv2.blur(ventricle, (3, 3)) ** 2 * (1 - atrium)
    if own.max() > 0.1:
        clip = replace(clip, ventricle_signal=heart.pulse.signal(own)[0])
    own = atrium**2 * (1 - cv2.blur(ventricle, (3, 3))) ** 2
    if own.max() < 0.15:
        return clip
    signal, coherence = heart.pulse.signal(own)
    return replace(clip, atrium_signal=signal) if coherence >= _COHERENT_ATRIUM else clip


def _guide(
    frames: Array,
    placement: Floats,
    wall: _Wall,
    proposed: _Heart | None,
    times_s: Floats,
    chosen: int | None,
) -> tuple[Floats, list[int], Array]:
    """Every frame's STA score, the guide frame and its alternates, and their coverage (uint8)."""
    size_px = frames.shape[1]
    full = wall.within(placement, size_px)
    if proposed is None or proposed.chambers is None:
        assert chosen is not None
        scores = np.array([sta_score(to_grey(frame), full > 0.5) for frame in frames])
        return scores, [chosen], np.round(255 * full).astype(np.uint8)

    by_phase = [
        _Wall(mask, wall.placement).within(placement, size_px)
        for mask in proposed.chambers.ventricle_by_phase
    ]
    fullest = proposed.chambers.fullest_phase
    starts_s, ends_s = proposed.cycles.T
    cycle = np.clip(np.searchsorted(starts_s, times_s, "right") - 1, 0, None)
    progress = (times_s - starts_s[cycle]) / (ends_s - starts_s)[cycle]
    phases = np.round(progress * PHASES).astype(int) % PHASES
    pairs = zip(frames, phases, strict=True)
    scores = np.array([sta_score(to_grey(frame), by_phase[phase] > 0.5) for frame, phase in pairs])
    if chosen is None:
        # The finder is surest of the full ventricle, so the guide is the sharpest full frame.
        astray = np.abs((progress * PHASES - fullest + PHASES / 2) % PHASES - PHASES / 2)
        astray += PHASES * ((progress < 0) | (progress > 1) | ~proposed.pulse.seen)
        candidates = np.flatnonzero(astray <= max(0.5, astray.min()))
        sharpest = int(candidates[scores[candidates].argmax()])
        others = candidates[candidates != sharpest]
        spread = others[
            np.linspace(0, len(others), min(VIEWS - 1, len(others)), endpoint=False, dtype=int)
        ]
        return scores, [sharpest, *spread.tolist()], _sharpen(full)
    if phases[chosen] != round(fullest) % PHASES and by_phase[phases[chosen]].max() > 0.6:
        full = by_phase[phases[chosen]]
    return scores, [chosen], _sharpen(full)


def _sharpen(probability: Array) -> Array:
    """One smooth blob, as coverage from 0 to 255."""
    size = len(probability)
    smooth = cv2.GaussianBlur(probability, (0, 0), size / 64)
    fine = largest_blob(cv2.resize(smooth, None, fx=4, fy=4) > min(0.5, 0.8 * float(smooth.max())))
    return cv2.resize(255 * fine.astype(np.uint8), (size, size), interpolation=cv2.INTER_AREA)


def _preview(footage: Footage, clip: Clip, media: bool) -> Preview:
    times_s = clip.times_s
    length_s, fps, size_px = (
        (_MEDIA_S, _MEDIA_FPS, 400) if media else (_GLIMPSE_S, _GLIMPSE_FPS, 192)
    )
    start_s = 0 if media else max(0, min(times_s[clip.guide_frame or 0], times_s[-1] - length_s))
    within = np.flatnonzero((times_s >= start_s) & (times_s < start_s + length_s))
    _, firsts = np.unique(np.floor((times_s[within] - start_s) * fps + 1e-6), return_index=True)
    indexes = within[firsts]
    placements = clip.placements(size_px, _PREVIEW_ZOOM)
    pictures = footage.crops(placements, size_px, indexes.tolist())
    jpegs = tuple(bytes(jpeg8_encode(picture, 92)) for picture in pictures)
    return Preview(jpegs, indexes, _PREVIEW_ZOOM)
