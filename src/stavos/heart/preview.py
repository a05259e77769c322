"""The pictures behind the overlay, the page's viewer and the M-mode."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.observation import Activity, Crop, Observation, Preview
from stavos.heart.rhythm.events import read_rhythm
from stavos.imaging.geometry import Window, compose, invert, scale_of
from stavos.imaging.jpeg import to_jpeg
from stavos.recordings.footage import Footage

PREVIEW_ZOOM = 1.55
#: A GIF shows this much of a recording, at no more frames a second than browsers play.
MEDIA_S, _MEDIA_FPS = 30.0, 25.0
#: The page shows two beats, and a stretch around so many events, each in at most so many frames.
_EVENTS, _STRETCH_FRAMES = 4, 28


def preview_of(footage: Footage, observation: Observation, media: bool) -> Preview:
    times_s, size_px = observation.times_s, 288 if media else 192
    start = observation.guide_frame or 0
    indexes = np.unique(np.concatenate([frames for _, frames in stretches(observation, start)]))
    if media:
        indexes = np.union1d(indexes, media_frames(times_s))
    window = _whole_heart(observation)
    placements = compose(observation.poses.reshape(-1, 2, 3), window.placement(size_px))
    some = indexes[:: -(-len(indexes) // 4)]
    expose = footage.exposure(np.stack([footage.piece(i, placements[i], size_px) for i in some]))

    def jpeg(index: int) -> bytes:
        picture = expose(footage.piece(index, placements[index], size_px))
        _blacken_outside(picture, placements[index], footage.shape)
        return to_jpeg(picture, 88)

    with ThreadPoolExecutor(2 if media else 1) as pool:
        return Preview(tuple(pool.map(jpeg, indexes)), indexes, window, start)


def _blacken_outside(picture: Array, placement: Floats, shape: tuple[int, int]) -> None:
    """Where a crop repeats the frame's edge."""
    square = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]])
    frame = invert(placement) @ (square * [[shape[1]], [shape[0]], [1]] - [[0.5], [0.5], [0]])
    inside = np.zeros(picture.shape[:2], np.uint8)
    cv2.fillConvexPoly(inside, frame.T.round().astype(np.int32), 1)
    if not inside.all():
        picture[inside == 0] = 0


def media_frames(times_s: Floats) -> Array:
    ticks = np.floor(times_s[times_s < MEDIA_S] * _MEDIA_FPS + 1e-6)
    return np.unique(ticks, return_index=True)[1]


def stretches(observation: Observation, start: int) -> list[tuple[str, Array]]:
    """The frames that the page shows: usual beats from `start`, unnamed; then each event."""
    times_s, beats = observation.times_s, observation.ventricle
    beating = observation.activity is Activity.BEATING and beats.rate_bpm
    period_s = beats.period_s if beating else 0.75
    start_s = times_s[start] - period_s / 4
    start_s = max(0, min(start_s, times_s[-1] - 2 * period_s))
    spans = [("", start_s, start_s + 2 * period_s)]
    if beating:
        seen_s = times_s[np.isfinite(observation.heart_signal)]
        for one in read_rhythm(seen_s, beats, observation.atrium).events:
            if len(spans) <= _EVENTS and (len(spans) == 1 or one.time_s > spans[-1][2]):
                end_s = one.time_s + min(one.duration_s, 4 * period_s)
                spans.append((one.kind, one.time_s - 1.3 * period_s, end_s + period_s))
    found = []
    for kind, *span_s in spans:
        first, last = np.searchsorted(times_s, span_s).clip(0, len(times_s) - 1).tolist()
        found.append((kind, np.arange(first, last + 1, 1 + (last - first) // _STRETCH_FRAMES)))
    return found


def _whole_heart(observation: Observation) -> Window:
    if not len(observation.atrium_poses):
        return Window(0, 0, PREVIEW_ZOOM)
    ventricle, atrium = (
        one[:6].reshape(2, 3) for one in (observation.poses, observation.atrium_poses)
    )
    inner = compose(invert(ventricle), atrium)
    half = 0.46 * scale_of(inner)
    low, high = np.minimum(inner[:, 2] - half, -0.46), np.maximum(inner[:, 2] + half, 0.46)
    x, y = ((low + high) / 2).tolist()
    return Window(x, y, max(PREVIEW_ZOOM, float((high - low).max())))


def mmode_of(crop: Crop, negated: bool) -> Array:
    """S x T: the line through the ventricle's centre along its minor axis, in each frame."""
    moments, (count, size) = cv2.moments(crop.guide_mask), crop.frames.shape[:2]
    centre = np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1)
    major = 0.5 * np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"])
    along, across = np.arange(size) - (size - 1) / 2, np.array([[-1], [0], [1]])
    x = np.round(centre[0] - along * np.sin(major) + across * np.cos(major))
    y = np.round(centre[1] + along * np.cos(major) + across * np.sin(major))
    rows, columns = (one.clip(0, size - 1).astype(int) for one in (y, x))
    lines = crop.frames[:, rows, columns].reshape(count, 3, size, -1).mean((1, 3)).T
    return np.ascontiguousarray(255 - lines if negated else lines, np.uint8)
