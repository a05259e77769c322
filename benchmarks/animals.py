"""Every real recording as a source of cases: its frames, its heart's place, and its true beats."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np

from benchmarks.medaka import DATA, OUTLINED, VIDEOS, outline, reference
from stavos.arrays import Array, Floats
from stavos.imaging.geometry import shrink
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage

#: The whole heart's centre and width in the file's pixels, read off pictures of what beats.
_HEARTS = {
    "N0072": (450, 195, 200),
    "N0076": (370, 250, 220),
    "N0080": (340, 250, 200),
    "N0084": (250, 200, 220),
    "N0094": (380, 260, 220),
    "R0016": (315, 280, 200),
    "R0038": (335, 250, 220),
    "embryo": (225, 275, 130),
    "acquifer_well": (215, 380, 80),
    "fluorescent.tif": (140, 165, 210),
    "snail.mp4": (300, 235, 60),
    "zebrafish_one_beat.tif": (75, 90, 120),
}
ANIMALS = tuple(_HEARTS)
_RATES_BPM = {"embryo": 114.7, "acquifer_well": 172.4, "fluorescent.tif": 90.3}
_ZEBRAFISH_FRAMES_A_BEAT = 34.28


@dataclass(frozen=True)
class Animal:
    name: str
    #: uint8.
    frames: Array
    times_s: Floats
    #: When the ventricle ejects. Where only the rate is known, evenly at that rate.
    beats_s: Floats
    #: x, y and width.
    heart_px: Floats
    #: Where it is outlined: the full ventricle, and how long before an ejection it is fullest.
    ventricle: Array | None = None
    lead_s: float = 0.0
    #: Rhythm flags that the whole recording must have, and that it may have.
    flags: frozenset[str] = field(default_factory=frozenset)
    possible: frozenset[str] = field(default_factory=frozenset)


@cache
def animal(name: str) -> Animal:
    path = next(DATA.glob(f"medaka/{name}.avi" if name in VIDEOS else f"**/{name}"))
    footage = Footage(open_recording(path))
    factor = 2 if max(footage.shape) >= 600 else 1  # so that a thousand cases take minutes
    frames = np.stack([shrink(footage.frame(index), factor) for index in range(len(footage))])
    frames = frames if frames.dtype == np.uint8 else footage.to_bytes(frames)
    heart_px = np.array(_HEARTS[name]) / factor
    if name.startswith("zebrafish"):  # one beat, looped and filmed at 40 fps
        looped = 2 + np.round(2 * np.arange(320) % _ZEBRAFISH_FRAMES_A_BEAT).astype(int)
        beats_s = np.arange(19) * _ZEBRAFISH_FRAMES_A_BEAT / 80
        return Animal(name, frames[looped], np.arange(320) / 40, beats_s, heart_px)
    times_s = footage.times_s()
    if name in _RATES_BPM:
        beats_s = np.arange(0, times_s[-1], 60 / _RATES_BPM[name])
        return Animal(name, frames, times_s, beats_s, heart_px)
    if name == "snail.mp4":
        marked = np.loadtxt(path.with_name("snail_beats.csv"), int, delimiter=",", skiprows=1)
        return Animal(name, frames, times_s, times_s[marked[:, 1]], heart_px)
    beats_s = times_s[[int(frame) for frame in reference(name)["ejection_frames"].split()]]
    ventricle, lead_s = None, 0.0
    if name in OUTLINED:
        frame, mask = outline(name, "ed")
        ventricle = shrink(mask.astype(np.float32), factor)
        lead_s = float(beats_s[beats_s > times_s[frame]][0] - times_s[frame])
    # Whether N0076's hidden atrium went on through its dropped beat is not known.
    possible = frozenset({"av_block"} if name == "N0076" else ())
    return Animal(name, frames, times_s, beats_s, heart_px, ventricle, lead_s, possible=possible)
