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
from stavos.imaging.geometry import iou, pixel_grid, sample, signed_distance
from stavos.imaging.same_phase import appearances, in_other_beats

#: The two chains must agree this well, or the frames between their anchors get no label.
MIN_AGREEMENT = 0.6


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
    left, top, wide, tall = cv2.boundingRect(cv2.dilate(region.astype(np.uint8), np.ones((9, 9))))
    pictures = appearances(crops[:, top : top + tall, left : left + wide])

    labels = {frame: signed_distance(mask) for frame, mask in outlines.items()}
    for frame in outlines:
        for other in in_other_beats(pictures, frame):
            if other not in labels:
                labels[other] = carry(labels[frame], frame, other)
    anchors = sorted(labels)
    usual = np.percentile(np.diff(anchors), 75) if len(anchors) > 1 else 0
    for first, last in pairwise(anchors):
        if last - first > 1.5 * usual:  # an anchor is missing, so the beat's course is unknown
            continue
        forward, backward = {first: labels[first]}, {last: labels[last]}
        for step in range(1, last - first):
            forward[first + step] = carry(forward[first + step - 1], first + step - 1, first + step)
            backward[last - step] = carry(backward[last - step + 1], last - step + 1, last - step)
        course = pictures[last] - pictures[first]
        for frame in range(first + 1, last):
            if iou(forward[frame] > 0, backward[frame] > 0) >= MIN_AGREEMENT:
                by_picture = (pictures[frame] - pictures[first]) @ course / (course @ course + 1e-6)
                by_time = (frame - first) / (last - first)
                share = float(0.7 * np.clip(by_picture, 0, 1) + 0.3 * by_time)
                labels[frame] = (1 - share) * forward[frame] + share * backward[frame]
    return labels
