"""Square windows on a frame, and the shapes inside them.

Coordinates are (x, y), and whole numbers are pixel centres. A *placement* is the 2 x 3 affine
matrix that takes a crop's pixel to the frame's pixel.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from stavos.arrays import Array, Floats

#: A crop's side in ventricle diameters: room for a guide drawn at end-systole to fill.
CROP_DIAMETERS = 1.9
#: How far pixel centres move when an image is halved.
_HALF_PIXEL = np.array([[0, 0, 0.25], [0, 0, 0.25]])


@dataclass(frozen=True)
class Window:
    """A square in a frame, which may reach past the frame's edge."""

    x_px: float
    y_px: float
    side_px: float

    def placement(self, size_px: int) -> Floats:
        step = self.side_px / size_px
        half = step * (size_px - 1) / 2
        return np.array([[step, 0, self.x_px - half], [0, step, self.y_px - half]])

    def through(self, placement: Floats) -> "Window":
        """The same square in the frame that `placement` leads to."""
        x, y = (placement @ [self.x_px, self.y_px, 1]).tolist()
        return Window(x, y, self.side_px * scale_of(placement))

    @classmethod
    def around(cls, mask: Array, diameters: float, placement: Floats | None = None) -> "Window":
        """The window centred on a mask; `placement` says where the mask lies in the frame."""
        moments = cv2.moments(mask.astype(np.float32))
        centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        major, minor = axes(mask)
        # A long, thin chamber needs more room than its area suggests.
        side = diameters * max(np.sqrt(major * minor), 0.7 * major)
        window = cls(float(centre[0]), float(centre[1]), float(side))
        return window if placement is None else window.through(placement)


def scale_of(placement: Floats) -> float:
    """Frame pixels in one crop pixel."""
    return math.hypot(placement[0, 0], placement[1, 0])


def compose(outer: Floats, inner: Floats) -> Floats:
    """`inner`, then `outer`. Either may be a stack of matrices."""
    product: Floats = outer[..., :2] @ inner
    product[..., 2] += outer[..., 2]
    return product


def invert(placement: Floats) -> Floats:
    return np.asarray(cv2.invertAffineTransform(placement), dtype=float)


def reduction(factor: float) -> Floats:
    """The placement of an image that was shrunk by `factor`."""
    return np.array([[factor, 0, (factor - 1) / 2], [0, factor, (factor - 1) / 2]])


def shrink(image: Array, factor: int) -> Array:
    """Average blocks of `factor` pixels, leaving out an odd remainder at the right and bottom."""
    height, width = image.shape[0] // factor, image.shape[1] // factor
    if factor == 1:
        return image
    whole = image[: height * factor, : width * factor]
    if factor % 2 == 0 and factor > 2:  # OpenCV vectorises halving alone
        return shrink(shrink(whole, 2), factor // 2)
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def to_grey(image: Array) -> Array:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def _span(low: float, high: float, limit: int) -> tuple[int, int]:
    """The start and stop of the pixels that cover this, among `limit`; never empty."""
    start = min(max(math.floor(low), 0), limit - 1)
    return start, min(max(math.ceil(high) + 1, start + 1), limit)


def _bounds(placement: Floats, size_px: int, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of a crop in a frame, with a margin; never empty."""
    reach, bounds = size_px / 2 + 2, []
    for (along_x, along_y, origin), limit in zip(placement.tolist(), shape[1::-1], strict=True):
        middle = origin + (along_x + along_y) * (size_px - 1) / 2
        half = (abs(along_x) + abs(along_y)) * reach
        bounds.append(_span(middle - half, middle + half, limit))
    (left, right), (top, bottom) = bounds
    return left, top, right, bottom


def cut(image: Array, placement: Floats, size_px: int, *, grey: bool = False) -> Array:
    """Resample a crop without aliasing. Outside the image the edge is repeated."""
    left, top, right, bottom = _bounds(placement, size_px, image.shape)
    part = image[top:bottom, left:right]
    part = to_grey(part) if grey else part
    local, scale = placement - np.array([[0.0, 0, left], [0, 0, top]]), scale_of(placement)
    while scale >= 2 and min(part.shape[:2]) >= 2:
        part, local, scale = shrink(part, 2), local / 2 - _HALF_PIXEL, scale / 2
    if scale > 1.2:
        part = cv2.GaussianBlur(part, (3, 3), 0.4 * scale)
    return resample(part, local, size_px)


def resample(image: Array, placement: Floats, size_px: int) -> Array:
    """As `cut`, for a crop of about the image's own scale."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        image, placement, (size_px, size_px), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def paste_rows(
    crop: Array, placement: Floats, shape: tuple[int, int], strip: int = 1
) -> tuple[int, Array]:
    """The strips of rows of `paste` that the mask reaches, and the number of their first row."""
    x, y, wide, tall = cv2.boundingRect((crop > 127).view(np.uint8))
    corners = placement @ [[x - 1, x + wide] * 2, [y - 1] * 2 + [y + tall] * 2, [1] * 4]
    (left, right), (top, bottom) = (
        _span(min(along), max(along), limit)
        for along, limit in zip(corners.tolist(), shape[::-1], strict=True)
    )
    local = placement - np.array([[0, 0, left], [0, 0, top]])
    part = cv2.warpAffine(crop, local, (right - left, bottom - top), flags=cv2.INTER_LINEAR)
    first = top - top % strip
    rows = np.zeros((min(bottom + -bottom % strip, shape[0]) - first, shape[1]), np.uint8)
    cv2.threshold(part, 127, 255, cv2.THRESH_BINARY, rows[top - first : bottom - first, left:right])
    return first, rows


def paste(crop: Array, placement: Floats, shape: tuple[int, int]) -> Array:
    """A soft uint8 mask in crop space, as 0 or 255 in a frame of `shape` (height, width)."""
    top, rows = paste_rows(crop, placement, shape)
    return np.pad(rows, ((top, shape[0] - top - len(rows)), (0, 0)))


def axes(mask: Array, stretch: Floats | None = None) -> tuple[float, float]:
    """Full major and minor axes of the ellipse that has the (soft) mask's second moments.

    `stretch` is 2 x 2, and takes the mask's pixels to the units wanted.
    """
    moments = cv2.moments(mask if mask.dtype == np.uint8 else mask.astype(np.float32))
    if moments["m00"] <= 0:
        return 0.0, 0.0
    second = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    (xx, xy), (_, yy) = second if stretch is None else stretch @ second @ stretch.T
    mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    major, minor = 4 * np.sqrt(np.maximum([mean + spread, mean - spread], 0) / moments["m00"])
    return float(major), float(minor)


def signed_distance(coverage: Array) -> Floats:
    """Pixels from the outline of a mask of 0 to 1, positive inside, finer than a pixel."""
    size = coverage.shape[1], coverage.shape[0]
    fine = cv2.resize(coverage.astype(np.float32), None, fx=2, fy=2) > 0.5
    inside = cv2.distanceTransform(fine.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    outside = cv2.distanceTransform((~fine).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    distance: Array = np.clip(
        np.where(fine, inside - 0.5, 0.5 - outside) / 2, -max(size), max(size)
    )
    distance = cv2.resize(distance, size, interpolation=cv2.INTER_AREA)
    # Whole pixels stay whole, so that a mask of 0 and 1 can be recovered exactly.
    low, high = np.where(coverage >= 1, 0.5, -np.inf), np.where(coverage <= 0, -0.5, np.inf)
    return np.asarray(np.clip(distance, low, high), np.float32)


def largest_blob(mask: Array) -> Array:
    """The largest connected part of a boolean mask, with its holes filled."""
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    blob = np.zeros(mask.shape, np.uint8)
    if contours:
        cv2.drawContours(blob, [max(contours, key=cv2.contourArea)], -1, 1, cv2.FILLED)
    return blob.astype(bool)


def iou(first: Array, second: Array) -> float:
    """Intersection over union of boolean masks; two empty masks agree."""
    union = np.count_nonzero(first | second)
    return float(np.count_nonzero(first & second) / union) if union else 1.0


def transform(matrix: Floats, x: Array, y: Array) -> tuple[Array, Array]:
    """Apply a 2 x 3 matrix to coordinates, keeping them float32."""
    (a, b, c), (d, e, f) = matrix.tolist()
    return a * x + b * y + c, d * x + e * y + f


def turn(angle: float) -> Floats:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def pixel_grid(height: int, width: int) -> tuple[Array, Array]:
    y, x = np.mgrid[:height, :width].astype(np.float32)
    return x, y


def within_frame(placement: Floats, size_px: int, shape: tuple[int, int]) -> tuple[int, int, int]:
    """Left, top and side of a square that holds as much of a crop as lies within a frame."""
    corners = invert(placement) @ [[0, shape[1]] * 2, [0, 0, shape[0], shape[0]], [1] * 4]
    (left, right), (top, bottom) = (_span(one.min() - 2, one.max() + 2, size_px) for one in corners)
    side = max(right - left, bottom - top)
    return min(left, size_px - side), min(top, size_px - side), side


def covered(placement: Floats, size_px: int, shape: tuple[int, ...]) -> Array:
    """Which of a crop's pixels lie within a frame of this shape."""
    x, y = transform(placement, *pixel_grid(size_px, size_px))
    return np.asarray((x > -1) & (x < shape[1]) & (y > -1) & (y < shape[0]))


def sample(image: Array, x: Array, y: Array, border: int = cv2.BORDER_REPLICATE) -> Array:
    """The image at float32 coordinates."""
    return cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=border)


#: The ways to turn and mirror a square; 0 leaves it as it is.
VIEWS = 8


def to_view(image: Array, view: int, axes: tuple[int, int] = (0, 1)) -> Array:
    turned = np.rot90(image, view, axes)
    return np.flip(turned, axes[1]) if view >= VIEWS // 2 else turned


def from_view(image: Array, view: int, axes: tuple[int, int] = (0, 1)) -> Array:
    return np.rot90(np.flip(image, axes[1]) if view >= VIEWS // 2 else image, -view, axes)
