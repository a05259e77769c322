"""From a decoded recording to the heart's crop, its guide and its chambers' signals."""

from dataclasses import replace

import numpy as np

from stavos.arrays import Floats
from stavos.errors import InputError
from stavos.heart.chambers.finder import Finder
from stavos.heart.chambers.guide_choice import choose_guide
from stavos.heart.locating.heart import Wall, find_heart, with_signals
from stavos.heart.locating.search import holds_embryo
from stavos.heart.observation import Activity, Crop, Observation, Prepared
from stavos.heart.preview import PREVIEW_ZOOM, preview_of
from stavos.imaging.geometry import (
    CROP_DIAMETERS,
    Window,
    compose,
    invert,
    scale_of,
)
from stavos.imaging.steadying import SteadyView
from stavos.outlines.frames import frame_of
from stavos.outlines.reading import read_outline
from stavos.recordings.footage import Footage
from stavos.settings import Settings
from stavos.storage.hashes import sha256_of

#: The embryo `moved` if its heart travelled this share of the ventricle's diameter in this time.
#: Mounted embryos creep more slowly, which is followed and needs no flag.
_JUMP_DIAMETERS, _JUMP_S = 0.1, 0.5
MAX_CROP_BYTES = 900_000_000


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

    def drawn() -> Wall | None:
        if outline is None or guide_frame is None:
            return None
        return Wall(outline.mask, invert(view.frame_motions()[guide_frame]))

    heart = find_heart(footage, view, times_s, finder, drawn(), guide_frame if outline else None)
    wall, motions = drawn(), view.frame_motions()  # the search may have found further motion
    confidence = 1.0 if wall else 0.0
    if wall is None and heart and heart.chambers:
        wall = Wall(heart.chambers.ventricle, heart.chambers.placement)
        confidence = heart.chambers.agreement

    height, width = footage.shape
    window = Window((width - 1) / 2, (height - 1) / 2, max(height, width) / PREVIEW_ZOOM)
    if wall:
        window = Window.around(wall.mask > 0.5, CROP_DIAMETERS, wall.placement)
    elif heart:
        window = heart.window
    poses = compose(motions, window.placement(1))
    observation = Observation(
        name=footage.recording.name,
        times_s=times_s,
        height_px=height,
        width_px=width,
        activity=Activity.ACTIVE
        if heart
        else Activity.STILL
        if wall or holds_embryo(view)
        else Activity.EMPTY,
        poses=poses.ravel(),
        um_per_px=settings.um_per_px or footage.recording.um_per_px,
        temperature_c=footage.recording.temperature_c,
        truncated=footage.truncated,
        moved=_jumped(poses, times_s) or bool(heart and not heart.pulse.seen.all()),
        guide_confidence=confidence,
    )
    if heart:
        observation = with_signals(observation, heart, wall)
    crop = None
    if wall:
        frames = footage.crops(
            observation.placements(crop_px), crop_px, grey=not in_colour, detail=0.7
        )
        if heart and heart.has_bright_blood:
            frames = 255 - frames
        placement = window.placement(crop_px)
        proposed = heart if outline is None else None
        scores, (guide_frame, *alternates), mask = choose_guide(
            frames, placement, wall, proposed, times_s, guide_frame, observation.ventricle_signal
        )
        crop = Crop(frames.reshape(*frames.shape[:3], -1), guide_frame, mask, tuple(alternates))
        observation = replace(observation, sta_scores=scores, guide_frame=guide_frame)
    preview = preview_of(footage, observation, settings.media)
    input_sha256 = sha256_of(sorted(footage.recording.files))
    return Prepared(observation, crop, preview, input_sha256, finder.sha256)


def _jumped(poses: Floats, times_s: Floats) -> bool:
    edges = poses @ np.array([[0.25, -0.25, 0, 0], [0, 0, 0.25, -0.25], [1, 1, 1, 1]])
    later = np.minimum(np.searchsorted(times_s, times_s + _JUMP_S), len(times_s) - 1)
    travel_px = np.linalg.norm(edges[later] - edges, axis=1).max()
    return bool(travel_px > _JUMP_DIAMETERS * scale_of(poses[0]) / CROP_DIAMETERS)
