"""From masks and signals to the summary, giving no number that the recording cannot support."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from stavos.arrays import Floats
from stavos.beats import ALIKE, NO_BEATS, Beats, find_beats
from stavos.clip import TRACKED, Clip, Measurements, Scene, Shapes, Tracking
from stavos.results import Beat, Flag, Status, Summary
from stavos.services.analytics.function import Pumping, measure_beats, measure_shapes
from stavos.services.analytics.rhythm import Rhythm, frame_gaps, read_rhythm

#: To be called stopped, a heart must be watched for a whole beat at 20 bpm.
_SHORTEST_STILL_S = 3.0
#: No larva's heart is faster, so a faster alias of the measured rate can be ruled out.
_FASTEST_BPM = 360.0
#: With fewer frames a beat, ED and ES fall between frames.
_FRAMES_A_BEAT = 4.0
#: The wall is resolved if the finder's views agree on it, and it is this many pixels across.
_SURE_GUIDE = 0.72
_NARROWEST_PX = 20.0


def measure(clip: Clip, tracking: Tracking | None) -> Measurements:
    shapes, times_s = measure_shapes(clip, tracking), clip.times_s

    steps = np.diff(times_s)
    fps = float(1 / steps[steps < 1.75 * np.median(steps)].mean())
    ventricle, seen_s, resolved = _ventricle_beats(clip, shapes)
    period_s = float(np.median(ventricle.intervals_s)) if ventricle.rate_bpm else 0.0
    gaps = frame_gaps(times_s, period_s)
    raised = {Flag.MOVED: clip.moved, Flag.FRAME_GAP: bool(gaps), Flag.TRUNCATED: clip.truncated}

    def summary(status: Status, reason: str, **values: Any) -> Summary:
        return Summary(
            status,
            reason,
            tuple(flag for flag in Flag if raised.get(flag)),
            frame_count=len(times_s),
            fps=fps,
            um_per_px=clip.um_per_px,
            temperature_c=clip.temperature_c,
            guide_frame=clip.guide_frame,
            **values,
        )

    rate_bpm = ventricle.rate_bpm
    refusal = _refusal(clip, ventricle, fps)
    raised[Flag.UNDERSAMPLED] = bool(rate_bpm) and (
        fps * period_s < _FRAMES_A_BEAT or 60 * fps - 60 / period_s < _FASTEST_BPM
    )
    if refusal or rate_bpm is None:
        assert refusal
        return Measurements(summary(*refusal), shapes, events=tuple(gaps))

    atrium = find_beats(times_s, clip.atrium_signal) if len(clip.atrium_signal) else NO_BEATS
    atrium = atrium if atrium.likeness >= ALIKE else NO_BEATS
    rhythm = read_rhythm(seen_s, ventricle, atrium)
    usable = resolved and fps * period_s >= _FRAMES_A_BEAT
    beats = measure_beats(times_s, ventricle, shapes if usable else None, clip.um_per_px)
    function = _mean_function(beats, rate_bpm)
    pauses = rhythm.of_kind("pause", "arrest")
    longest = max(pauses, key=lambda pause: pause.duration_s, default=None)
    raised[Flag.PAUSE], raised[Flag.IRREGULAR] = bool(pauses), rhythm.irregular
    raised[Flag.AV_BLOCK] = bool(rhythm.of_kind("av_block"))
    raised[Flag.VENTRICLE_UNRESOLVED] = not function and (usable or not resolved)
    found = summary(
        Status.BEATING,
        _describe(rate_bpm, rhythm, raised),
        heart_rate_bpm=rate_bpm,
        atrial_rate_bpm=rhythm.atrial_rate_bpm,
        beat_count=len(ventricle.times_s),
        pause_count=len(pauses),
        longest_interval_s=rhythm.longest_interval_s,
        sdnn_ms=rhythm.sdnn_ms,
        rmssd_ms=rhythm.rmssd_ms,
        arrhythmia_index=rhythm.arrhythmia_index,
        timing_noise_ms=rhythm.timing_noise_ms,
        longest_pause_s=longest and longest.duration_s,
        longest_pause_time_s=longest and longest.time_s,
        blocked_beat_count=rhythm.atrial_rate_bpm and len(rhythm.of_kind("av_block")),
        **function,
    )
    if not resolved:
        shapes = replace(
            shapes, confidence=shapes.confidence * min(clip.guide_confidence, TRACKED / 2)
        )
    events = sorted(rhythm.events + gaps, key=lambda event: event.time_s)
    atrial_s = atrium.times_s if rhythm.atrial_rate_bpm else NO_BEATS.times_s
    return Measurements(found, shapes, tuple(beats), tuple(events), ventricle.times_s, atrial_s)


def _ventricle_beats(clip: Clip, shapes: Shapes) -> tuple[Beats, Floats, bool]:
    """The beats, the times of the frames behind them, and whether the wall was resolved.

    The outline's area is the better witness, since the atrium's blood may lie over the ventricle.
    It is believed only if the pixels, which know nothing of the network, bear it out.
    """
    if not len(clip.ventricle_signal):
        return NO_BEATS, clip.times_s, False
    seen = np.isfinite(clip.ventricle_signal)
    by_pixels = find_beats(clip.times_s, clip.ventricle_signal)
    tracked = seen & (shapes.confidence >= TRACKED)
    by_area = find_beats(clip.times_s, np.where(tracked, shapes.area_px2, np.nan))
    if (
        clip.guide_confidence < _SURE_GUIDE
        or not by_area.rate_bpm
        or not by_pixels.rate_bpm
        or by_area.likeness < ALIKE
        or np.median(shapes.minor_axis_px[tracked]) < _NARROWEST_PX
    ):
        return by_pixels, clip.times_s[seen], False
    ratio = np.median(by_area.intervals_s) / np.median(by_pixels.intervals_s)
    if abs(ratio - 1) < 0.15:
        # The pixels also give the rhythm where the outline was lost, or is the noisier.
        if tracked.sum() < seen.sum() or by_area.likeness < min(0.95, by_pixels.likeness):
            return _timed_as(by_pixels, by_area), clip.times_s[seen], True
        return by_area, clip.times_s[tracked], True
    if abs(ratio - round(ratio)) < 0.2 and ratio > 1:  # the pixels show a faster atrium
        return by_area, clip.times_s[tracked], True
    return by_pixels, clip.times_s[seen], False


def _timed_as(beats: Beats, other: Beats) -> Beats:
    """The same beats, shifted to the phase at which `other` times them."""
    period_s = np.median(beats.intervals_s)
    lags = other.times_s[:, None] - beats.times_s
    nearest = np.take_along_axis(lags, np.abs(lags).argmin(1)[:, None], 1)
    lag_s = np.angle(np.exp(2j * np.pi * nearest / period_s).sum()) / (2 * np.pi) * period_s
    return replace(beats, times_s=beats.times_s + lag_s)


def _refusal(clip: Clip, beats: Beats, fps: float) -> tuple[Status, str] | None:
    """Why there is no rate, if there is none."""
    length_s = len(clip.times_s) / fps
    short = f"The clip of {length_s:.1f} s is too short for a rate"
    if clip.scene is Scene.EMPTY:
        return Status.EMPTY, "There is no embryo in view."
    if clip.scene is Scene.STILL:
        if length_s < _SHORTEST_STILL_S:
            return Status.UNRELIABLE, f"{short}, or to call the heart stopped."
        return Status.NO_BEAT, f"There is an embryo, and nothing in it beats in {length_s:.1f} s."
    if beats.rate_bpm is None:
        return Status.UNRELIABLE, f"{short}: it shows motion, but fewer than three beats."
    period_s = float(np.median(beats.intervals_s))
    alias_bpm = 60 * fps - 60 / period_s
    # An alias that leaves this many even frames a beat needs a heart in step with the camera.
    if fps * period_s < 2.4 or (alias_bpm < _FASTEST_BPM and (fps * period_s < 7 or beats.unevenness > 0.1)):
        return (
            Status.UNRELIABLE,
            f"{fps:.3g} frames a second are too few to tell this heart's rate.",
        )
    if fps * period_s < _FRAMES_A_BEAT and np.abs(beats.intervals_s / period_s - 1).max() > 0.5:
        return Status.UNRELIABLE, f"{fps:.3g} frames a second are too few to count these beats."
    if not beats.is_convincing:
        return Status.UNRELIABLE, "Something moves, but it does not repeat as a heartbeat does."
    return None


def _mean_function(beats: list[Beat], rate_bpm: float) -> dict[str, float | None]:
    """Means over the beats that were tracked, if there are two and they are no rarity."""
    measured = [beat for beat in beats if beat.ef_percent is not None]
    if len(measured) < max(min(2, len(beats) - 1), 0.25 * len(beats)):
        return {}
    means: dict[str, float | None] = {}
    for name in (*(field.name for field in fields(Pumping)), "systole_s", "diastole_s"):
        values = [getattr(beat, name) for beat in measured]
        centre = np.median if name.endswith("_s") else np.mean  # a pause is no usual diastole
        means[name] = None if None in values else float(centre(values))
    efs = np.array([beat.ef_percent for beat in measured], float)
    return means | {
        "cardiac_output_nl_min": means["sv_nl"] and means["sv_nl"] * rate_bpm,
        "ef_sd_percent": float(efs.std(ddof=1)) if len(efs) > 1 else None,
        "measured_beat_count": len(measured),
    }


def _describe(rate_bpm: float, rhythm: Rhythm, raised: dict[Flag, bool]) -> str:
    notes = [f"The ventricle beats at {rate_bpm:.1f} bpm"]
    if pauses := rhythm.of_kind("pause"):
        longest = max(pauses, key=lambda pause: pause.duration_s)
        others = f" (the longest of {len(pauses)} pauses)" if len(pauses) > 1 else ""
        notes.append(f"it pauses for {longest.duration_s:.1f} s at {longest.time_s:.1f} s{others}")
    notes += [
        f"it stops at {one.time_s:.1f} s and does not start again"
        for one in rhythm.of_kind("arrest")
    ]
    if blocked := rhythm.of_kind("av_block"):
        notes.append(f"it fails to follow {len(blocked)} of the atrium's beats")
    remarks = {
        Flag.IRREGULAR: "its rhythm is irregular",
        Flag.UNDERSAMPLED: "the frame rate is low for this heart",
        Flag.VENTRICLE_UNRESOLVED: "its wall cannot be followed, so pump function is not given",
    }
    return "; ".join(notes + [text for flag, text in remarks.items() if raised[flag]]) + "."
