"""From a decoded recording to each heart's rhythm, and then to its crop and its guide."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stavos.arrays import Floats
from stavos.errors import InputError
from stavos.heart.chambers.finder import Finder
from stavos.heart.chambers.guide_choice import choose_guide
from stavos.heart.chambers.mean_beat import usual_cycles
from stavos.heart.chambers.naming import Wall, atrium_beside, lies_on_beat, name_chambers
from stavos.heart.locating.search import Heart, Search
from stavos.heart.observation import (
    Activity,
    Crop,
    Description,
    Observation,
    Prepared,
    PreparedHeart,
)
from stavos.heart.preview import PREVIEW_ZOOM, preview_of
from stavos.heart.rhythm.alternans import pictures_alternate
from stavos.heart.rhythm.gaps import frozen_frames
from stavos.heart.rhythm.patch import PATCH_PX
from stavos.imaging.geometry import CROP_DIAMETERS, Window, compose, invert, scale_of
from stavos.imaging.steadying import SteadyView
from stavos.outlines.frames import frame_of
from stavos.outlines.reading import Outline, read_outline
from stavos.recordings.footage import Footage
from stavos.settings import Settings
from stavos.storage.hashes import sha256_of

#: The embryo `moved` if its heart travelled this share of the ventricle's diameter in this time.
#: Mounted embryos creep more slowly, which is followed and needs no flag.
_JUMP_DIAMETERS, _JUMP_S = 0.1, 0.5
#: The whole heart lies within a window this many times as wide as its ventricle.
_HEART_DIAMETERS = 3
#: What lets through less than this share of the light is an eye, and no ventricle.
_OPAQUE = 0.25
MAX_CROP_BYTES = 900_000_000


def prepare(
    footage: Footage, settings: Settings, load_finder: Callable[[], Finder], model: Description
) -> Prepared:
    times_s, outline, guide_frame = footage.times_s(settings.fps), None, settings.guide_frame
    if settings.guide:
        outline = read_outline(
            settings.guide.name,
            settings.guide.content,
            footage.shape,
            has_planes=settings.plane is not None,
        )
        guide_frame = frame_of(outline, settings.guide.name, guide_frame, footage)
    if guide_frame is not None and guide_frame >= len(footage):
        raise InputError(f"guide frame {guide_frame} is past the last frame, {len(footage) - 1}")
    if len(footage) * model.crop_px**2 * (3 if model.crop_in_colour else 1) > MAX_CROP_BYTES:
        raise InputError(
            f"{len(footage)} frames are too many for this model's {model.crop_px} px crop"
        )

    view, frozen, around = SteadyView(footage), frozen_frames(footage.thumbnails), None
    if outline:
        around = Window.around(
            outline.mask, _HEART_DIAMETERS, invert(view.frame_motions()[guide_frame])
        )
    activity, hearts = Search(footage, view, times_s, ~frozen).run(
        around, guide_frame if outline else None
    )
    height, width = footage.shape
    whole = Window((width - 1) / 2, (height - 1) / 2, max(height, width) / PREVIEW_ZOOM)
    recording = Observation(
        name=footage.recording.name,
        times_s=times_s,
        height_px=height,
        width_px=width,
        activity=activity,
        poses=compose(view.frame_motions(), whole.placement(1)).ravel(),
        um_per_px=settings.um_per_px or footage.recording.um_per_px,
        temperature_c=footage.recording.temperature_c,
        truncated=footage.truncated,
        pixel_aspect=footage.recording.pixel_aspect,
        frozen_frames=tuple(np.flatnonzero(frozen).tolist()),
        heart_count={Activity.BEATING: len(hearts), Activity.EMPTY: 0}.get(activity),
        outlined=not settings.rhythm_only,
    )
    finder, prepared = None if settings.rhythm_only else load_finder(), []
    for heart in list[Heart | None](hearts) or [None]:
        observation, crop = _with_rhythm(recording, heart) if heart else recording, None
        if finder:
            drawn = outline and replace(outline, frame=guide_frame)
            observation, crop = _with_guide(
                footage, view, observation, heart, finder, model, drawn, guide_frame
            )
        moved = observation.moved or _jumped(observation.poses.reshape(-1, 2, 3), times_s)
        observation = replace(observation, moved=moved)
        prepared.append(
            PreparedHeart(observation, crop, preview_of(footage, observation, settings.media))
        )
    files = sorted(footage.recording.files)
    input_sha256 = sha256_of(files) if files else ""
    return Prepared(tuple(prepared), input_sha256, finder.sha256 if finder else "")


def _with_rhythm(recording: Observation, heart: Heart) -> Observation:
    times_s, seen = recording.times_s, heart.seen(recording.times_s)
    observation = replace(
        recording,
        poses=compose(heart.motions, heart.window.placement(1)).ravel(),
        ventricle=heart.ventricle,
        heart_signal=np.where(seen, heart.signals.values[:, 0], np.nan),
    )
    if recording.activity is not Activity.BEATING:
        return observation
    centre = heart.window.through(heart.motions[0])
    return replace(
        observation,
        x_px=round(centre.x_px, 1),
        y_px=round(centre.y_px, 1),
        moved=int(np.count_nonzero(~seen)) > len(recording.frozen_frames),
        atrium=heart.atrium,
        alternans=not heart.atrium.rate_bpm
        and pictures_alternate(times_s, heart.signals, heart.ventricle),
    )


def _with_guide(
    footage: Footage,
    view: SteadyView,
    observation: Observation,
    heart: Heart | None,
    finder: Finder,
    model: Description,
    drawn: Outline | None,
    guide_frame: int | None,
) -> tuple[Observation, Crop | None]:
    """By the user's outline, or else by the finder's."""
    times_s, motions = observation.times_s, heart.motions if heart else view.frame_motions()
    heart = heart if observation.activity is Activity.BEATING else None
    chambers = name_chambers(footage, view, times_s, heart, finder) if heart else None
    if drawn:
        wall, confidence = Wall(drawn.mask, invert(motions[drawn.frame])), 1.0
    elif chambers:
        wall, confidence = Wall(chambers.ventricle, chambers.placement), chambers.agreement
    else:
        return observation, None
    window, size = Window.around(wall.mask > 0.5, CROP_DIAMETERS, wall.placement), model.crop_px
    observation = replace(
        observation,
        poses=compose(motions, window.placement(1)).ravel(),
        guide_confidence=confidence,
    )
    signal: Floats = np.empty(0)
    cycles = signal
    if heart:
        atrium, atrium_signal = atrium_beside(times_s, heart, wall, chambers)
        observation = replace(
            observation,
            atrium=atrium,
            atrium_signal=atrium_signal,
            guide_beats=lies_on_beat(times_s, heart, wall),
        )
        inside = wall.within(heart.window.placement(PATCH_PX), PATCH_PX)
        signal, cycles = heart.signals.within(inside**2)[:, 0], usual_cycles(heart.ventricle)
    frames = footage.crops(
        observation.placements(size), size, grey=not model.crop_in_colour, detail=0.7
    )
    if chambers and chambers.negated:
        frames = 255 - frames
    scores, (guide_frame, *alternates), mask = choose_guide(
        frames,
        window.placement(size),
        wall,
        None if drawn else chambers,
        cycles,
        times_s,
        guide_frame,
        signal,
    )
    light = frames[guide_frame][mask > 127].mean() / (np.percentile(frames[guide_frame], 90) + 1)
    if chambers and not (drawn or chambers.negated) and light < _OPAQUE:
        observation = replace(observation, guide_confidence=0.0)
    crop = Crop(frames.reshape(*frames.shape[:3], -1), guide_frame, mask, tuple(alternates))
    return replace(observation, sta_scores=scores, guide_frame=guide_frame), crop


def _jumped(poses: Floats, times_s: Floats) -> bool:
    edges = poses @ np.array([[0.25, -0.25, 0, 0], [0, 0, 0.25, -0.25], [1, 1, 1, 1]])
    later = np.minimum(np.searchsorted(times_s, times_s + _JUMP_S), len(times_s) - 1)
    travel_px = np.linalg.norm(edges[later] - edges, axis=1).max()
    return bool(travel_px > _JUMP_DIAMETERS * scale_of(poses[0]) / CROP_DIAMETERS)
