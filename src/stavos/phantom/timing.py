"""When a drawn heart's chambers contract."""

from dataclasses import dataclass

import numpy as np

from stavos.arrays import Floats


@dataclass(frozen=True)
class Cycle:
    """Lengths of the parts of a beat, as shares of the period."""

    systole: float = 0.45
    rest: float = 0.15
    filling: float = 0.22
    atrial_systole: float = 0.22
    atrial_filling: float = 0.6
    #: Of the time from the ventricle's first filling to its next beat: when the atrium starts.
    atrial_wait: float = 0.0

    @classmethod
    def random(cls, rng: np.random.Generator, varied: bool = False) -> "Cycle":
        """A medaka's; or if `varied`, perhaps a zebrafish's, whose ventricle fills slowly."""
        systole, filling = rng.uniform(0.3, 0.52), rng.uniform(0.15, 0.3)
        rest = (1 - systole - filling) * rng.uniform(0.3, 0.9)
        atrial = rng.uniform(0.17, 0.32), rng.uniform(0.4, 0.65)
        if not varied:
            return cls(systole, rest, filling, *atrial)
        slower = rest * rng.random()
        return cls(systole, rest - slower, filling + slower, *atrial, rng.uniform(0, 0.35))

    @property
    def lead(self) -> float:
        """From the start of the atrium's emptying to that of the ventricle's."""
        return (1 - self.systole - self.rest) * (1 - self.atrial_wait)

    def contractions(
        self, times_s: Floats, period_s: float, atrial_s: Floats, ventricular_s: Floats
    ) -> Floats:
        """T x 3: ventricle, atrium and bulbus, from 0 (full) to 1 (empty).

        Beats are given by the time at which the ventricle starts to empty, or would if the beat
        were conducted. The atrium empties as the ventricle last filled; the bulbus takes what the
        ventricle ejects.
        """

        def pulses(onsets_s: Floats, rise: float, hold: float, fall: float) -> Floats:
            age = (times_s[:, None] - onsets_s[None]) / period_s
            ramp = np.clip(np.minimum(age / rise, (rise + hold + fall - age) / fall), 0, 1)
            return np.asarray((0.5 - 0.5 * np.cos(np.pi * ramp)).max(1, initial=0))

        lead_s = period_s * self.lead
        return np.column_stack(
            [
                pulses(ventricular_s, self.systole, self.rest, self.filling),
                pulses(atrial_s - lead_s, self.atrial_systole, 0.05, self.atrial_filling),
                1 - pulses(ventricular_s, 0.7 * self.systole, 0.05, 0.55),
            ]
        )
