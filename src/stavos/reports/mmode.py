"""The M-mode picture: a cut along the ventricle's minor axis, against time."""

import cv2
import numpy as np

from stavos.arrays import Array
from stavos.heart.observation import Observation
from stavos.heart.rhythm.gaps import shortest_gap_s
from stavos.imaging.geometry import scale_of
from stavos.reports.drawing import length_unit, round_step, ticks

_HEIGHT, _LEFT, _BOTTOM = 192, 64, 22
_PX_A_FRAME, _WIDTHS = 3, (480, 4000)


def mmode_png(observation: Observation, lines: Array) -> bytes:
    """`lines` is S x T. Where frames are missing it is black."""
    times_s = observation.times_s
    width = int(np.clip(_PX_A_FRAME * len(times_s), *_WIDTHS))
    at_s = np.linspace(0, times_s[-1], width)
    places = np.interp(at_s, times_s, np.arange(len(times_s)))
    before = places.astype(int).clip(0, len(times_s) - 2)
    share = (places - before).astype(np.float32)
    cut = lines[:, before] * (1 - share) + lines[:, before + 1] * share
    low, high = np.percentile(lines[:, :: 1 + len(times_s) // 32], [0.5, 99.5]).tolist()
    cut = np.clip((cut - low) * (255 / max(high - low, 1)), 0, 255).astype(np.uint8)
    cut[:, np.diff(times_s)[before] > shortest_gap_s(times_s)] = 0
    picture = np.full((_HEIGHT + _BOTTOM, _LEFT + width + 16), 255, np.uint8)
    picture[:_HEIGHT, _LEFT : _LEFT + width] = cv2.resize(cut, (width, _HEIGHT))

    def write(text: str, x: int, y: int) -> None:
        cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.4, 0, 1, cv2.LINE_AA)

    for time_s in ticks(0, float(times_s[-1]), width // 100):
        x = _LEFT + round((width - 1) * time_s / times_s[-1])
        picture[_HEIGHT : _HEIGHT + 4, x] = 0
        write(f"{time_s:g} s", x - 8, _HEIGHT + 17)
    per_px, unit = length_unit(observation.um_per_px)
    side = per_px * scale_of(observation.placements(1)[0])
    bar = round_step(0.4 * side)
    half = round(_HEIGHT * bar / side / 2)
    picture[_HEIGHT // 2 - half : _HEIGHT // 2 + half, _LEFT - 8 : _LEFT - 5] = 0
    write(f"{bar:g} {unit}", 2, _HEIGHT // 2 + 4)
    return cv2.imencode(".png", picture)[1].tobytes()
