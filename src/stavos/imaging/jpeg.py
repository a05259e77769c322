"""Grey or RGB pictures as JPEG."""

import cv2
import numpy as np

from stavos.arrays import Array


def to_jpeg(picture: Array, quality: int) -> bytes:
    ordered = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture
    return cv2.imencode(".jpg", ordered, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def from_jpeg(content: bytes) -> Array:
    """As RGB."""
    return np.asarray(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB))
