"""From masks and signals to the summary, giving no number that the recording cannot support."""

from dataclasses import replace
from typing import Any

import numpy as np

from stavos.heart.atrium import measure_atrium
from stavos.heart.function import mean_function, measure_beats, measure_shapes
from stavos.heart.observation import TRACKED, Activity, Measurements, Observation, Tracking
from stavos.heart.rhythm.alternans import swing
from stavos.heart.rhythm.beats import FASTEST_BPM, NO_BEATS, UNEVEN
from stavos.heart.rhythm.events import Rhythm, read_rhythm
from stavos.heart.rhythm.gaps import frame_gaps, frame_rate
from stavos.heart.wall import judge_wall
from stavos.results import Flag, Status, Summary

#: To be called stopped, a heart must be watched for a whole beat at 20 bpm.
_SHORTEST_STILL_S = 3.0
#: With fewer frames a beat, ED and ES fall between frames.
_FRAMES_A_BEAT = 4.0


def measure(
    observation: Observation, tracking: Tracking | None, atrium: Tracking | None = None
) -> Measurements:
    shapes, times_s = measure_shapes(observation, tracking), observation.times_s
    taken_s = np.delete(times_s, observation.frozen_frames)
    fps, ventricle = frame_rate(taken_s), observation.ventricle
    period_s = ventricle.period_s if ventricle.rate_bpm else 0.0
    # A camera that is still frozen at the end leaves a gap too.
    gaps = frame_gaps(np.union1d(taken_s, times_s[-1:]), period_s)
    raised = {
        Flag.MOVED: observation.moved,
        Flag.FRAME_GAP: bool(gaps),
        Flag.TRUNCATED: observation.truncated,
        Flag.SEVERAL_HEARTS: (observation.heart_count or 0) > 1,
    }

    def summary(status: Status, reason: str, **values: Any) -> Summary:
        return Summary(
            status,
            reason,
            tuple(flag for flag in Flag if raised.get(flag)),
            frame_count=len(times_s),
            fps=frame_rate(times_s),
            um_per_px=observation.um_per_px,
            temperature_c=observation.temperature_c,
            guide_frame=observation.guide_frame,
            heart_count=observation.heart_count,
            **values,
        )

    if len(observation.heart_signal):
        bpm = 60 / period_s if period_s else 0
        raised[Flag.UNDERSAMPLED] = (
            0 < fps * period_s < _FRAMES_A_BEAT or 60 * fps - bpm < FASTEST_BPM
        )
    refusal, rate_bpm = _refusal(observation, fps, len(taken_s) / fps), ventricle.rate_bpm
    if refusal or rate_bpm is None:
        assert refusal
        shapes = shapes if observation.guide_confidence == 1 else measure_shapes(observation, None)
        return Measurements(summary(*refusal), shapes, events=tuple(gaps))
    atrial_shapes = measure_shapes(observation, atrium, "atrium") if atrium else None
    wall = judge_wall(observation, shapes, atrial_shapes)
    if wall.standstill and fps * period_s >= _FRAMES_A_BEAT:
        raised[Flag.AV_BLOCK] = True
        reason = "The atrium beats, and the ventricle stands still."
        atrial = (
            measure_atrium(observation, atrial_shapes, ventricle, None) if atrial_shapes else None
        )
        found = summary(
            Status.NO_BEAT, reason, atrial_rate_bpm=rate_bpm, **(vars(atrial) if atrial else {})
        )
        return Measurements(
            found,
            shapes,
            (),
            tuple(gaps),
            NO_BEATS.times_s,
            ventricle.times_s,
            atrial_shapes if atrial else None,
        )

    rhythm = read_rhythm(
        times_s[np.isfinite(observation.heart_signal)], ventricle, observation.atrium
    )
    ventricle, resolved = wall.beats, wall.resolved
    usable = resolved and fps * period_s >= _FRAMES_A_BEAT
    beats = measure_beats(times_s, ventricle, shapes if usable else None, observation.um_per_px)
    function, atrial = mean_function(tracking, beats, rate_bpm) if tracking else {}, None
    if usable and not function:
        resolved, beats = False, measure_beats(times_s, ventricle, None, None)
    # Where the ventricle is not sure, neither is which chamber is which.
    if function and atrial_shapes:
        own = observation.atrium if rhythm.atrial_rate_bpm else ventricle
        atrial = measure_atrium(observation, atrial_shapes, own, ventricle)
    efs = np.array([beat.ef_percent for beat in beats], float)
    raised[Flag.ALTERNANS] = observation.alternans or swing(efs, fps * period_s) > 0
    pauses = rhythm.of_kind("pause", "arrest")
    longest = max(pauses, key=lambda pause: pause.duration_s, default=None)
    raised[Flag.PAUSE], raised[Flag.IRREGULAR] = bool(pauses), rhythm.irregular
    raised[Flag.AV_BLOCK] = bool(rhythm.of_kind("av_block"))
    raised[Flag.VENTRICLE_UNRESOLVED] = observation.outlined and not resolved
    found = summary(
        Status.BEATING,
        _describe(rate_bpm, rhythm, raised, observation.outlined),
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
        blocked_beat_count=len(rhythm.of_kind("av_block")) if rhythm.atrial_rate_bpm else None,
        **function,
        **(vars(atrial) if atrial else {}),
    )
    if wall.astray:
        shapes = measure_shapes(observation, None)
    elif not resolved:
        shapes = replace(
            shapes, confidence=shapes.confidence * min(observation.guide_confidence, TRACKED / 2)
        )
    events = sorted(rhythm.events + gaps, key=lambda event: event.time_s)
    atrial_s = observation.atrium.times_s if rhythm.atrial_rate_bpm else NO_BEATS.times_s
    return Measurements(
        found,
        shapes,
        tuple(beats),
        tuple(events),
        ventricle.times_s,
        atrial_s,
        atrial_shapes if atrial else None,
    )


def _refusal(observation: Observation, fps: float, length_s: float) -> tuple[Status, str] | None:
    """Why there is no rate, if there is none."""
    activity, beats = observation.activity, observation.ventricle
    short = f"The clip of {length_s:.1f} s is too short for a rate"
    if activity is Activity.EMPTY:
        return Status.EMPTY, "There is no embryo in view."
    if activity in (Activity.STILL, Activity.MURKY) and length_s < _SHORTEST_STILL_S:
        return Status.UNRELIABLE, f"{short}, or to call the heart stopped."
    if activity is Activity.STILL:
        return Status.NO_BEAT, f"There is an embryo, and nothing in it beats in {length_s:.1f} s."
    if activity is Activity.MURKY:
        return (
            Status.UNRELIABLE,
            "No beat is seen, but noise, compression or shaking could hide a faint one.",
        )
    if activity is Activity.STALLED:
        return (
            Status.UNRELIABLE,
            "The picture stands still for a while, and compression hides whether the heart "
            "paused or the camera froze.",
        )
    if beats.rate_bpm is None:
        return (
            Status.UNRELIABLE,
            f"Something moves, but there are fewer than three beats in {length_s:.1f} s.",
        )
    frames_a_beat = fps * beats.period_s
    # An alias that leaves this many even frames a beat needs a heart in step with the camera.
    may_alias = 60 * (fps - 1 / beats.period_s) < FASTEST_BPM and (
        frames_a_beat < 7 or beats.unevenness > UNEVEN
    )
    uncountable = (
        frames_a_beat < _FRAMES_A_BEAT
        and np.abs(beats.intervals_s / beats.period_s - 1).max() > 0.5
    )
    if may_alias or (activity is Activity.BEATING and (frames_a_beat < 2.4 or uncountable)):
        return (
            Status.UNRELIABLE,
            f"{fps:.3g} frames a second are too few to tell this heart's rate.",
        )
    if activity is Activity.UNCLEAR:
        return (
            Status.UNRELIABLE,
            "Something moves, but it cannot be told from noise or shaking to be a heartbeat.",
        )
    if beats.in_doubt:
        return (
            Status.UNRELIABLE,
            "The heart beats, but some strokes are too unclear to say whether they are beats.",
        )
    return None


def _describe(rate_bpm: float, rhythm: Rhythm, raised: dict[Flag, bool], outlined: bool) -> str:
    subject = "heart" if raised[Flag.VENTRICLE_UNRESOLVED] or not outlined else "ventricle"
    notes = [f"The {subject} beats at {rate_bpm:.1f} bpm"]
    if pauses := rhythm.of_kind("pause"):
        longest = max(pauses, key=lambda pause: pause.duration_s)
        others = f" (the longest of {len(pauses)} pauses)" if len(pauses) > 1 else ""
        notes.append(f"it pauses for {longest.duration_s:.1f} s at {longest.time_s:.1f} s{others}")
    notes += [
        f"it stops at {one.time_s:.1f} s and shows no further beat"
        for one in rhythm.of_kind("arrest")
    ]
    if blocked := rhythm.of_kind("av_block"):
        notes.append(f"it fails to follow {len(blocked)} of the atrium's beats")
    remarks = {
        Flag.IRREGULAR: "its rhythm is irregular",
        Flag.ALTERNANS: "its beats are strong and weak in turn",
        Flag.UNDERSAMPLED: "the frame rate is low for this heart",
        Flag.VENTRICLE_UNRESOLVED: "the ventricle's wall is unclear, so no EF is given",
    }
    return "; ".join(notes + [text for flag, text in remarks.items() if raised[flag]]) + "."
