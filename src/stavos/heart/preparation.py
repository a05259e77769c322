"""From a decoded recording to each heart's rhythm, and then to its crop and its guide."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stavos.arrays import Array, Floats
from stavos.errors import InputError
from stavos.heart.chambers.finder import Finder
from stavos.heart.chambers.guides import Guided, Guides
from stavos.heart.locating.search import Heart
from stavos.heart.locating.subjects import Subject, find_subjects
from stavos.heart.observation import (
    Activity,
    Description,
    Observation,
    Prepared,
    PreparedHeart,
)
from stavos.heart.preview import PREVIEW_ZOOM, mmode_of, preview_of
from stavos.heart.rhythm.freezes import frozen_frames, standstills
from stavos.heart.rhythm.gaps import blank_frames
from stavos.imaging.geometry import CROP_DIAMETERS, Window, compose, scale_of
from stavos.imaging.steadying import SteadyView
from stavos.recordings.footage import Footage
from stavos.settings import Settings
from stavos.storage.hashes import sha256_of

#: The embryo `moved` if its heart travelled this share of the ventricle's diameter in this time.
#: Mounted embryos creep more slowly, which is followed and needs no flag.
_JUMP_DIAMETERS, _JUMP_S = 0.1, 0.5
#: For each chamber.
MAX_CROP_BYTES = 900_000_000


def prepare(
    footage: Footage, settings: Settings, load_finder: Callable[[], Finder], model: Description
) -> Prepared:
    times_s = footage.times_s(settings.fps)
    if len(footage) * model.crop_px**2 * (3 if model.crop_in_colour else 1) > MAX_CROP_BYTES:
        raise InputError(
            f"{len(footage)} frames are too many for this model's {model.crop_px} px crop"
        )
    view = SteadyView(footage)
    subjects, frozen = _subjects_and_gaps(footage, view, times_s, settings)
    counts = {Activity.BEATING: 1, Activity.EMPTY: 0}
    height, width = footage.shape
    whole = Window((width - 1) / 2, (height - 1) / 2, max(height, width) / PREVIEW_ZOOM)
    recording = Observation(
        name=footage.recording.name,
        times_s=times_s,
        height_px=height,
        width_px=width,
        activity=subjects[0].activity,
        poses=compose(view.frame_motions(), whole.placement(1)).ravel(),
        um_per_px=settings.um_per_px or footage.recording.um_per_px,
        temperature_c=footage.recording.temperature_c,
        truncated=footage.truncated,
        pixel_aspect=footage.recording.pixel_aspect,
        frozen_frames=tuple(np.flatnonzero(frozen).tolist()),
        heart_count=len(subjects) if len(subjects) > 1 else counts.get(subjects[0].activity),
        outlined=not settings.rhythm_only,
    )
    finder = None if settings.rhythm_only else load_finder()
    prepared = []
    for subject in subjects:
        observation = replace(recording, activity=subject.activity)
        if subject.place and (len(subjects) > 1 or subject.activity is Activity.BEATING):
            observation = replace(observation, x_px=subject.place[0], y_px=subject.place[1])
        if subject.window and not subject.heart:  # where a guide lies, and nothing moves
            poses = compose(view.frame_motions(), subject.window.placement(1))
            observation = replace(observation, poses=poses.ravel())
        guided = Guided(
            _with_rhythm(observation, subject.heart) if subject.heart else observation, {}
        )
        if finder:
            beating = subject.heart if subject.activity is Activity.BEATING else None
            guides = Guides(footage, view, guided.observation, beating)
            guided = guides.find(finder, model, subject.drawn, settings.guide_frame)
        prepared.append(_finished(footage, guided, settings))
    files = sorted(footage.recording.files)
    input_sha256 = sha256_of(files) if files else ""
    return Prepared(tuple(prepared), input_sha256, finder.sha256 if finder else "")


def _subjects_and_gaps(
    footage: Footage, view: SteadyView, times_s: Floats, settings: Settings
) -> tuple[list[Subject], Array]:
    """The hearts, and for each frame whether it is one that shows nothing new."""
    blank, stills = blank_frames(footage.thumbnails), standstills(footage.thumbnails)
    assumed = blank | frozen_frames(stills, len(footage))
    subjects = find_subjects(footage, view, times_s, ~assumed, settings)
    hearts = [one.heart for one in subjects if one.heart and one.activity is Activity.BEATING]
    if not hearts:
        return subjects, assumed
    clearest = max((one.ventricle for one in hearts), key=lambda beats: beats.evidence)
    stills = [one.judged(times_s, clearest) for one in stills]
    if ((frozen := blank | frozen_frames(stills, len(footage))) != assumed).any():
        subjects = find_subjects(footage, view, times_s, ~frozen, settings)
    if not all(one.sure for one in stills):
        subjects = [
            replace(one, activity=Activity.STALLED) if one.activity is Activity.BEATING else one
            for one in subjects
        ]
    return subjects, frozen


def _finished(footage: Footage, guided: Guided, settings: Settings) -> PreparedHeart:
    observation = guided.observation
    moved = observation.moved or _jumped(observation.poses.reshape(-1, 2, 3), observation.times_s)
    observation = replace(observation, moved=moved)
    crops = {
        name: replace(one, key_frames=0, stride=1) if settings.every_frame else one
        for name, one in guided.crops.items()
    }
    preview = preview_of(footage, observation, settings.media)
    if "ventricle" in crops:
        preview = replace(preview, mmode=mmode_of(crops["ventricle"], guided.negated))
    return PreparedHeart(observation, crops.get("ventricle"), preview, crops.get("atrium"))


def _with_rhythm(recording: Observation, heart: Heart) -> Observation:
    seen = heart.seen(recording.times_s)
    observation = replace(
        recording,
        poses=compose(heart.motions, heart.window.placement(1)).ravel(),
        ventricle=heart.ventricle,
        heart_signal=np.where(seen, heart.signals.values[:, 0], np.nan),
    )
    if recording.activity is not Activity.BEATING:
        return observation
    return replace(
        observation,
        moved=int(np.count_nonzero(~seen)) > len(recording.frozen_frames),
        atrium=heart.atrium,
        alternans=heart.alternans,
    )


def _jumped(poses: Floats, times_s: Floats) -> bool:
    edges = poses @ np.array([[0.25, -0.25, 0, 0], [0, 0, 0.25, -0.25], [1, 1, 1, 1]])
    later = np.minimum(np.searchsorted(times_s, times_s + _JUMP_S), len(times_s) - 1)
    travel_px = np.linalg.norm(edges[later] - edges, axis=1).max()
    return bool(travel_px > _JUMP_DIAMETERS * scale_of(poses[0]) / CROP_DIAMETERS)
