"""Each chamber's crop and guide: the user's outline, or else the finder's.

The finder's becomes a polygon on one frame, as a user's is. From there on the two go the same way,
so an outline that a user leaves as it is gives the numbers that it gave before.
"""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, replace

import numpy as np

from stavos.arrays import Floats
from stavos.heart.chambers.creep import followed
from stavos.heart.chambers.finder import Chambers, Finder, Reading
from stavos.heart.chambers.focus import blurred_frames
from stavos.heart.chambers.guide_choice import (
    as_coverage,
    choose_guide,
    coverage_of,
    sta_scores_by_phase,
    wall_at,
)
from stavos.heart.chambers.mean_beat import cycle_progress, usual_cycles
from stavos.heart.chambers.naming import Wall, as_drawn, atrium_beside, lies_on_beat, name_chambers
from stavos.heart.locating.search import Heart
from stavos.heart.observation import Crop, Description, Observation
from stavos.heart.rhythm.patch import PATCH_PX
from stavos.imaging.geometry import (
    CROP_DIAMETERS,
    Window,
    compose,
    invert,
)
from stavos.imaging.steadying import SteadyView
from stavos.outlines.reading import CHAMBERS, Outline, fill_polygon
from stavos.outlines.writing import polygon_of
from stavos.recordings.footage import Footage

#: What lets through less than this share of the light is an eye, and no ventricle.
_OPAQUE = 0.25
#: The finder's crop serves a user's outline if the two differ by less than this share of its side.
_SAME_CROP = 0.06
#: A chamber that was outlined empty is given the finder's room to fill, up to this many times.
_MOST_FILLING = 1.4
#: An atrium is outlined if the finder's views agree this well, and this share of it lies in the
#: open.
_SURE_ATRIUM, _OPEN_ATRIUM = 0.7, 0.45
#: Faster cameras' frames are averaged down to this rate, if a beat then keeps so many frames.
_ENOUGH_FPS, _ENOUGH_FRAMES = 20.0, 12
#: An atrium's area needs fewer key frames than a ventricle's volume does.
_KEY_FRAMES = {"ventricle": 40, "atrium": 20}


@dataclass(frozen=True)
class Guided:
    observation: Observation
    #: By chamber.
    crops: dict[str, Crop]
    #: Whether they are negatives.
    negated: bool = False


@dataclass(frozen=True)
class _Guide:
    poses: Floats
    crop: Crop
    polygon: Floats
    #: In the reference frame.
    wall: Wall


class Guides:
    def __init__(
        self, footage: Footage, view: SteadyView, observation: Observation, heart: Heart | None
    ) -> None:
        """`heart` is None where nothing beats."""
        self._footage, self._view, self._observation, self._heart = (
            footage,
            view,
            observation,
            heart,
        )
        times_s = observation.times_s
        self._motions = heart.motions if heart else view.frame_motions()
        self._blurred, self._progress = np.zeros(len(times_s), bool), 0 * times_s
        self._cycles: Floats = np.empty((0, 2))
        self._stride = 1
        if heart:
            self._blurred, cycles = (
                blurred_frames(footage, times_s, heart),
                usual_cycles(heart.ventricle),
            )
            sharp = np.interp(cycles.mean(1), times_s, self._blurred) == 0
            self._cycles = cycles[sharp] if sharp.any() else cycles
            self._motions = followed(footage, times_s, heart, self._cycles)
            self._heart = replace(heart, motions=self._motions)
            self._progress = cycle_progress(times_s, self._cycles)
            longest_s = min(1 / _ENOUGH_FPS, heart.ventricle.period_s / _ENOUGH_FRAMES)
            self._stride = max(1, int(longest_s / np.median(np.diff(times_s)) + 0.01))

    def find(
        self, finder: Finder, model: Description, drawn: Mapping[str, Outline], frame: int | None
    ) -> Guided:
        """`frame` is where the user wants the finder's ventricle to start from."""
        observation, heart, times_s = self._observation, self._heart, self._observation.times_s
        read = None
        if heart:
            read = name_chambers(self._footage, self._view, times_s, heart, self._cycles, finder)
        negated = bool(read and read.bright)
        walls = {
            name: Wall(one.mask, invert(self._motions[one.frame])) for name, one in drawn.items()
        }
        chambers = as_drawn(read, walls) if read and drawn else read
        guides = {}
        for name in CHAMBERS:
            reading: Reading | None = getattr(chambers, name, None)
            if name in drawn or (
                reading and chambers and (name == "ventricle" or _shows(chambers))
            ):
                found = reading and chambers and (reading, chambers.placement)
                start = frame if name == "ventricle" else None
                guides[name] = self._guide(
                    name, found or None, drawn.get(name), start, model, negated
                )
            if "ventricle" not in guides:
                return Guided(observation, {})
        observation = self._with_ventricle(guides["ventricle"], chambers, "ventricle" in drawn)
        if atrium := guides.get("atrium"):
            observation = replace(observation, atrium_poses=atrium.poses)
        if heart:
            atrial = atrium.wall if atrium and "atrium" in drawn else None
            if not atrial and chambers and chambers.atrium:
                atrial = Wall(chambers.atrium.full, chambers.placement)
            beats, signal = atrium_beside(times_s, heart, guides["ventricle"].wall, atrial)
            observation = replace(
                observation,
                atrium=beats,
                atrium_signal=signal,
                guide_beats=lies_on_beat(times_s, heart, guides["ventricle"].wall),
            )
        return Guided(observation, {name: one.crop for name, one in guides.items()}, negated)

    def _guide(
        self,
        name: str,
        found: tuple[Reading, Floats] | None,
        drawn: Outline | None,
        frame: int | None,
        model: Description,
        negated: bool,
    ) -> _Guide:
        windows, size, proposed = [], model.crop_px, not drawn and frame is None
        if found:
            windows.append(Window.around(found[0].full > 0.5, CROP_DIAMETERS, found[1]))
        if drawn:
            windows.append(
                Window.around(drawn.mask, CROP_DIAMETERS, invert(self._motions[drawn.frame]))
            )
        apart = np.abs(np.subtract(astuple(windows[0]), astuple(windows[-1])))
        window = windows[0 if (apart * [1, 1, 0.5] < _SAME_CROP * windows[0].side_px).all() else -1]
        room_px = np.clip(windows[0].side_px, window.side_px, _MOST_FILLING * window.side_px)
        window = replace(window, side_px=float(room_px))
        placements = compose(self._motions, window.placement(size))
        frames = self._footage.crops(placements, size, grey=not model.crop_in_colour, detail=0.7)
        frames = 255 - frames if negated else frames
        if drawn:
            frame, mask, polygon = drawn.frame, drawn.mask, polygon_of(drawn.mask)
        else:
            assert found and self._heart
            wall = wall_at(*found, None if frame is None else self._progress[frame])
            full = wall.within(window.placement(size), size)
            if frame is None:
                inside = wall.within(self._heart.window.placement(PATCH_PX), PATCH_PX)
                signal = np.where(
                    self._blurred, np.nan, self._heart.signals.within(inside**2)[:, 0]
                )
                frame = choose_guide(frames, full, found[0], self._progress, signal)
            polygon = polygon_of(as_coverage(full), placements[frame])
            mask = fill_polygon(polygon, self._footage.shape)
        assert frame is not None
        crop = Crop(
            frames.reshape(*frames.shape[:3], -1),
            frame,
            coverage_of(mask, placements[frame], size),
            _KEY_FRAMES[name],
            self._stride,
            tuple(np.flatnonzero(self._blurred).tolist()),
            proposed,
        )
        wall = Wall(crop.guide_mask / np.float32(255), window.placement(size))
        return _Guide(compose(self._motions, window.placement(1)).ravel(), crop, polygon, wall)

    def _with_ventricle(self, guide: _Guide, chambers: Chambers | None, drawn: bool) -> Observation:
        crop, reading, masks = guide.crop, chambers and chambers.ventricle, [guide.wall.mask]
        confidence, picture = 1.0, crop.frames[crop.guide_frame]
        if chambers and reading and not drawn:
            masks = [
                Wall(one, chambers.placement).within(guide.wall.placement, len(picture))
                for one in reading.by_phase
            ]
            inside = picture[crop.guide_mask > 127]
            light = inside.sum() / (inside.size * (np.percentile(picture, 90) + 1) + 1)
            confidence = min(reading.agreement, 0.99) * (chambers.bright or light > _OPAQUE)
        return replace(
            self._observation,
            poses=guide.poses,
            guide_frame=crop.guide_frame,
            guide_polygon=guide.polygon.ravel(),
            guide_confidence=float(confidence),
            sta_scores=sta_scores_by_phase(
                crop.frames.squeeze(3) if picture.shape[2] == 1 else crop.frames,
                masks,
                self._progress,
            ),
        )


def _shows(chambers: Chambers) -> bool:
    """Whether the atrium can be outlined, and does not hide behind the ventricle."""
    atrium, ventricle = chambers.atrium, chambers.ventricle
    assert atrium
    hidden = (atrium.full * ventricle.full).sum() / atrium.full.sum() if ventricle else 0
    return bool(atrium.agreement >= _SURE_ATRIUM and 1 - hidden >= _OPEN_ATRIUM)
