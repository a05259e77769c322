"""Spread a few outlines over every frame of a beating heart.

Optical flow is accurate between frames of the same phase and nearly blind to the contraction. So
each outline is first carried to its own phase of every other beat. Between two such anchors, flow
is chained from both ends and the two outlines are blended, which leaves the size of the
contraction to the outlines and only its course to the images.
"""

from itertools import pairwise

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.geometry import iou, pixel_grid, sample, signed_distance

#: The two chains must agree this well, or the frames between their anchors get no label.
MIN_AGREEMENT = 0.6
#: An anchor is nearer its outlined frame than this share of the way to the least like frame.
_SAME_PHASE = 0.35


def spread(crops: Array, outlines: dict[int, Array]) -> dict[int, Floats]:
    """Signed distances by frame, from RGB crops and the coverage (0 to 1) of outlined frames."""
    # Blood barely absorbs red, so that channel shows the wall.
    red = crops[..., 0].astype(np.float32)
    banded = np.stack(
        [cv2.GaussianBlur(one, (0, 0), 0.7) - cv2.GaussianBlur(one, (0, 0), 4) for one in red]
    )
    walls = np.clip(128 + 40 * banded / (banded.std() + 1e-6), 0, 255).astype(np.uint8)
    engine = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    x, y = pixel_grid(*crops.shape[1:3])

    def carry(distance: Floats, source: int, target: int) -> Floats:
        flow = engine.calc(walls[target], walls[source], None)  # type: ignore[call-overload]
        flow = cv2.GaussianBlur(flow, (0, 0), 4)
        return sample(distance, x + flow[..., 0], y + flow[..., 1])

    region = np.any([mask > 0.5 for mask in outlines.values()], 0)
    region = cv2.dilate(region.astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    looks = np.stack([cv2.GaussianBlur(one, (0, 0), 2)[region].ravel() for one in crops])
    looks = looks.astype(np.float32)

    labels = {frame: signed_distance(mask) for frame, mask in outlines.items()}
    for frame in outlines:
        for twin in _same_phase(looks, frame):
            if twin not in labels:
                labels[twin] = carry(labels[frame], frame, twin)
    anchors = sorted(labels)
    usual = np.percentile(np.diff(anchors), 75) if len(anchors) > 1 else 0
    for first, last in pairwise(anchors):
        if last - first > 1.5 * usual:  # an anchor is missing, so the beat's course is unknown
            continue
        forward, backward = {first: labels[first]}, {last: labels[last]}
        for step in range(1, last - first):
            forward[first + step] = carry(forward[first + step - 1], first + step - 1, first + step)
            backward[last - step] = carry(backward[last - step + 1], last - step + 1, last - step)
        course = looks[last] - looks[first]
        for frame in range(first + 1, last):
            if iou(forward[frame] > 0, backward[frame] > 0) >= MIN_AGREEMENT:
                by_look = (looks[frame] - looks[first]) @ course / (course @ course + 1e-6)
                by_time = (frame - first) / (last - first)
                share = float(0.7 * np.clip(by_look, 0, 1) + 0.3 * by_time)
                labels[frame] = (1 - share) * forward[frame] + share * backward[frame]
    return labels


def _same_phase(looks: Array, frame: int) -> list[int]:
    """In each other beat, the frame that is most like this one."""
    unlike = np.square(looks - looks[frame]).mean(1)
    near = np.flatnonzero(unlike <= _SAME_PHASE * np.percentile(unlike, 90))
    runs = np.split(near, np.flatnonzero(np.diff(near) > 1) + 1)
    return [int(run[unlike[run].argmin()]) for run in runs if frame not in run]
