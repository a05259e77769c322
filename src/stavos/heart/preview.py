"""The pictures behind the overlay."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from imagecodecs import jpeg8_encode

from stavos.heart.observation import Observation, Preview
from stavos.recordings.footage import Footage

PREVIEW_ZOOM = 1.4
#: A GIF shows this much of a recording, at no more frames a second than browsers play.
_MEDIA_S, _MEDIA_FPS = 30.0, 25.0
#: Without GIFs, the report still shows this much.
_GLIMPSE_S, _GLIMPSE_FPS = 1.5, 16.0


def preview_of(footage: Footage, observation: Observation, media: bool) -> Preview:
    times_s = observation.times_s
    length_s, fps, size_px = (
        (_MEDIA_S, _MEDIA_FPS, 320) if media else (_GLIMPSE_S, _GLIMPSE_FPS, 192)
    )
    start_s = (
        0 if media else max(0, min(times_s[observation.guide_frame or 0], times_s[-1] - length_s))
    )
    within = np.flatnonzero((times_s >= start_s) & (times_s < start_s + length_s))
    _, firsts = np.unique(np.floor((times_s[within] - start_s) * fps + 1e-6), return_index=True)
    indexes = within[firsts]
    placements = observation.placements(size_px, PREVIEW_ZOOM)
    some = indexes[:: -(-len(indexes) // 8)]
    expose = footage.exposure(np.stack([footage.piece(i, placements[i], size_px) for i in some]))

    def jpeg(index: int) -> bytes:
        picture = expose(footage.piece(index, placements[index], size_px))
        rgb = picture if footage.in_colour else cv2.cvtColor(picture, cv2.COLOR_GRAY2RGB)
        return bytes(jpeg8_encode(rgb, 90))

    with ThreadPoolExecutor(2 if media else 1) as pool:
        return Preview(tuple(pool.map(jpeg, indexes)), indexes, PREVIEW_ZOOM)
