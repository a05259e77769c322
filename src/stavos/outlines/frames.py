"""Which frame a user's outline belongs to."""

import cv2
import numpy as np

from stavos.errors import InputError
from stavos.imaging.geometry import shrink
from stavos.outlines.reading import Outline
from stavos.recordings.footage import Footage

#: An embedded picture comes from this recording if it correlates this well with one of its frames.
_SAME_PICTURE = 0.97


def frame_of(outline: Outline, name: str, stated: int | None, footage: Footage) -> int:
    """By --guide-frame, then by the picture that the guide embeds, then by the number it names."""
    if stated is None and outline.picture is not None:
        picture = shrink(outline.picture.astype(np.float32), footage.thumbnail_factor)
        likeness = np.array(
            [
                cv2.matchTemplate(one.astype(np.float32), picture, cv2.TM_CCOEFF_NORMED).item()
                for one in footage.thumbnails
            ]
        )
        if not likeness.max() >= _SAME_PICTURE:
            raise InputError(f"guide {name}: was drawn on a picture that is not in this recording")
        ties = np.flatnonzero(likeness >= likeness.max() - 1e-6).tolist()
        return outline.frame if outline.frame in ties and outline.frame else int(ties[0])
    frame = outline.frame if stated is None else stated
    if frame is None:
        raise InputError(f"guide {name}: does not say which frame it outlines; give --guide-frame")
    return frame
