"""Pauses, premature beats, AV block and variability, from the beat times of both chambers."""

from dataclasses import dataclass

import numpy as np

from stavos.arrays import Floats
from stavos.heart.rhythm.beats import EARLY, PAUSE_PERIODS, UNEVEN, Beats
from stavos.heart.rhythm.conduction import unanswered_s
from stavos.heart.rhythm.gaps import blind_steps
from stavos.results import Event

#: At a clip's edge a cut-off beat goes uncounted, so silence there must last longer.
_EDGE_PAUSE_PERIODS = 2.2
#: A less early beat shows by the rest after it, which is this much longer than its own interval.
_REBOUND_PERIODS = 0.27


@dataclass(frozen=True)
class Rhythm:
    events: list[Event]
    irregular: bool
    atrial_rate_bpm: float | None
    longest_interval_s: float
    sdnn_ms: float | None
    rmssd_ms: float | None
    arrhythmia_index: float
    timing_noise_ms: float

    def of_kind(self, *kinds: str) -> list[Event]:
        return [event for event in self.events if event.kind in kinds]


def read_rhythm(seen_s: Floats, ventricle: Beats, atrium: Beats) -> Rhythm:
    """`seen_s` has the times of the frames that show the heart. There must be two intervals."""
    intervals = np.diff(ventricle.times_s)
    ordered = np.sort(ventricle.intervals_s)
    period_s = float(ordered[(len(ordered) - 1) // 2])
    if ordered[(len(ordered) - 1) // 2] < 0.7 * ordered[len(ordered) // 2] and len(ordered) > 4:
        period_s = float(ordered.mean())  # long and short in turn
    # Two times, each rounded to a frame: what the frame rate alone can put into an interval.
    noise_s = float(np.median(np.diff(seen_s)) / np.sqrt(6))

    paused = ventricle.whole & (intervals > PAUSE_PERIODS * period_s)
    early = ventricle.whole & (intervals < min(EARLY * period_s, period_s - 2 * noise_s))
    running = np.where(ventricle.whole & ~paused, intervals, np.nan)
    rests = np.fmax(*(np.append(running, [np.nan] * by)[by:] for by in (1, 2)))
    rebound = rests - running > max(_REBOUND_PERIODS * period_s, 3 * noise_s)
    hasty = rebound & (running < (1 - UNEVEN) * period_s) & (rests > (1 + UNEVEN) * period_s)
    early |= hasty & ~np.append(early[1:], False)
    events = [
        Event("pause", float(ventricle.times_s[i] + period_s), float(intervals[i] - period_s))
        for i in np.flatnonzero(paused)
    ]
    events += [
        Event("premature", float(ventricle.times_s[i + 1]), 0.0) for i in np.flatnonzero(early)
    ]
    silences = _edge_silences(seen_s, ventricle.times_s, period_s)
    blocked, atrial_rate = _conduction(ventricle, atrium)

    normal = ventricle.whole & ~paused & ~early & ~np.append(False, early[:-1])
    successive = np.diff(intervals)[normal[1:] & normal[:-1]]
    spread_s = float(np.nanstd(running))
    return Rhythm(
        events=sorted(events + silences + blocked, key=lambda event: event.time_s),
        irregular=bool(early.any() or spread_s > max(UNEVEN * period_s, 1.2 * noise_s)),
        atrial_rate_bpm=atrial_rate,
        longest_interval_s=max(
            [float(ordered[-1])] + [one.duration_s + period_s for one in silences]
        ),
        sdnn_ms=1000 * float(np.std(intervals[normal], ddof=1)) if normal.sum() > 2 else None,
        rmssd_ms=1000 * float(np.sqrt(np.mean(successive**2))) if len(successive) > 1 else None,
        arrhythmia_index=float(np.std(ordered, ddof=1) / np.median(ordered)),
        timing_noise_ms=1000 * noise_s,
    )


def _edge_silences(seen_s: Floats, beats_s: Floats, period_s: float) -> list[Event]:
    """Pauses that an end of the clip or a gap cuts off. Their lengths are lower bounds."""
    events = []
    for run in np.split(seen_s, np.flatnonzero(blind_steps(seen_s, period_s)) + 1):
        inside = beats_s[(beats_s >= run[0]) & (beats_s <= run[-1])]
        for start_s, end_s in (
            [(run[0], inside[0]), (inside[-1], run[-1])] if len(inside) else [(run[0], run[-1])]
        ):
            if end_s - start_s > _EDGE_PAUSE_PERIODS * period_s:
                due_s = start_s + (period_s if start_s > run[0] else 0)
                kind = "arrest" if end_s == seen_s[-1] else "pause"
                events.append(Event(kind, float(due_s), float(end_s - start_s - period_s)))
    return events


def _conduction(ventricle: Beats, atrium: Beats) -> tuple[list[Event], float | None]:
    """Atrial beats that the ventricle did not follow, and the atrial rate if it can be trusted."""
    skipped_s = unanswered_s(ventricle, atrium) if atrium.rate_bpm else None
    if skipped_s is None:
        return [], None
    blocked, period_s = [Event("av_block", float(one), 0.0) for one in skipped_s], atrium.period_s
    first_s, last_s = ventricle.times_s[[0, -1]] + [-period_s, period_s]
    checked = (atrium.times_s[:-1] > first_s) & (atrium.times_s[1:] < last_s)
    return blocked, Beats(atrium.times_s, atrium.whole & checked).rate_bpm
