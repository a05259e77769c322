"""Every heart in a recording, with its beats; or why there is none."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.locating.embryo import holds_embryo
from stavos.heart.locating.impostors import is_text
from stavos.heart.locating.periodicity import CELL, periodicity, waves
from stavos.heart.locating.sites import Site, Sites
from stavos.heart.observation import Activity
from stavos.heart.rhythm.beats import CLEAR, CONVINCING, DEBUG, NO_BEATS, Beats, find_beats
from stavos.heart.rhythm.conduction import chamber_beats
from stavos.heart.rhythm.patch import PATCH_PX, Patch, Signals
from stavos.imaging.geometry import Window, compose, invert, pixel_grid, reduction, resample
from stavos.imaging.steadying import SteadyView
from stavos.recordings.footage import Footage

MAX_HEARTS = 32
#: The search ends once this many sites have held no further heart.
_MOST_MISSES = 6


@dataclass(frozen=True)
class Heart:
    """A place that moves, and may be found to beat."""

    site: Site
    #: In the reference frame, and T x 2 x 3 from there to each frame.
    window: Window
    motions: Floats
    signals: Signals
    ventricle: Beats
    atrium: Beats = NO_BEATS

    def seen(self, times_s: Floats) -> Array:
        """Whether each frame shows what the heart does."""
        unclear = np.searchsorted(self.ventricle.unclear_s, times_s) % 2 == 1
        return np.asarray(np.isfinite(self.signals.values[:, 0]) & ~unclear)


class Search:
    def __init__(self, footage: Footage, view: SteadyView, times_s: Floats, shown: Array) -> None:
        """`shown` says of each frame whether the camera really took it."""
        self._footage, self._view, self._times_s, self._shown = footage, view, times_s, shown
        self._to_frame = reduction(footage.thumbnail_factor)
        #: Courses in time that were found to be the stage's, the lamp's or the codec's.
        self._nuisance = view.flicker
        self._drowned = 0.0
        self._map()
        self._x, self._y = (
            CELL * axis + (CELL - 1) / 2 for axis in pixel_grid(*self._maps.noise.shape)
        )

    def _map(self) -> None:
        frames = np.flatnonzero(self._shown)
        self._maps = periodicity(self._view, self._times_s, frames, self._nuisance)
        self._sites = Sites(
            self._maps,
            self._view,
            lambda at: is_text(self._footage, at.through(self._to_frame), frames),
        )

    def run(
        self, guide: Window | None = None, guide_frame: int | None = None
    ) -> tuple[Activity, list[Heart]]:
        """Hearts from left to right; or if none beats, the place that moves without beating.

        With the window around a user's guide, that heart alone.
        """
        hearts, restless, misses = list[Heart](), list[Heart](), 0
        chance = self._drowned
        self._guided = guide is not None
        if guide:
            self._sites.only(
                guide.through(invert(self._to_frame)),
                self._within(guide.through(invert(self._to_frame))),
            )
        while misses < _MOST_MISSES and len(hearts) < MAX_HEARTS and (site := self._sites.next()):
            found = self._watch(site, guide_frame)
            kind = self._kind(found) if found else None
            if found is None or kind is not Activity.BEATING:
                misses += 1
                if (
                    found
                    and kind is Activity.STILL
                    and found.ventricle.is_convincing
                    and not (hearts or restless or self._drowned)
                ):
                    # It may drown a faint heart, so the search starts again without it.
                    self._nuisance = np.column_stack(
                        [self._nuisance, waves(self._times_s, found.ventricle.times_s, 3)]
                    )
                    self._drowned = max(chance, site.power)
                    self._map()
                    return self.run(guide, guide_frame)
                if (
                    np.median(
                        self._maps.changing[site.cells] / (self._maps.noise[site.cells] + 1e-30)
                    )
                    > 1.3
                ):
                    chance = max(chance, site.power)
                restless += [found] if found and kind is Activity.UNCLEAR else []
                continue
            owner = next((one for one in hearts if self._belongs(found, one)), None)
            if owner is None:
                hearts.append(found)
            else:
                misses += 1
            self._explain(owner or found, found)
            if guide:
                break
        if hearts:
            hearts.sort(key=lambda one: (one.window.x_px, one.window.y_px))
            return Activity.BEATING, [self._with_chambers(one) for one in hearts]
        if restless:
            return Activity.UNCLEAR, restless[:1]
        if not guide and not holds_embryo(self._view):
            return Activity.EMPTY, []
        return Activity.STILL if self._would_show(chance) else Activity.MURKY, []

    def _within(self, window: Window, sides: float = 1.0) -> Array:
        return np.asarray(
            np.hypot(self._x - window.x_px, self._y - window.y_px)
            < max(sides * window.side_px / 2, CELL)
        )

    def _watch(self, site: Site, known: int | None) -> Heart | None:
        view, shown, window = self._view, self._shown, site.window.through(self._to_frame)

        span = round((site.period_s or 0.6) / float(np.median(np.diff(self._times_s[shown]))))

        def patch_along(motions: Floats) -> Patch:
            crops = self._footage.crops(compose(motions, window.placement(PATCH_PX)), PATCH_PX)
            return Patch(crops, view.gains, shown, span, known)

        patch = patch_along(motions := view.frame_motions())
        if (patch.seen != shown).any():
            motions = view.frame_motions(view.follow(site.window, patch.seen | ~shown))
            patch = patch_along(motions)
        if patch.seen.sum() < 6:
            return None
        power = (self._maps.repeating if site.period_s else self._maps.changing) * self._sites.real
        to_cells = compose(invert(reduction(CELL)), site.window.placement(PATCH_PX))
        weights = resample(np.sqrt(np.minimum(power / (0.1 * site.power), 1)), to_cells, PATCH_PX)
        signals = patch.read(cv2.blur(weights, (5, 5)), self._nuisance)
        return Heart(
            site, window, motions, signals, find_beats(self._times_s, signals.values, site.period_s)
        )

    def _kind(self, found: Heart) -> Activity:
        """STILL if what changes there is no part of an animal."""
        beats, cells, maps, edges = found.ventricle, found.site.cells, self._maps, self._sites.edges
        repeats = beats.evidence > 0
        power = (
            maps.in_step(beats.times_s) if repeats else np.maximum(maps.changing - maps.noise, 0)
        )
        # How far the picture would have to shift to change so much, here and in most other places.
        shifts = np.sqrt(power / (edges + 0.2 * edges.mean() + 1e-12))
        textured = (edges >= np.median(edges)) & self._sites.real
        here, elsewhere = np.percentile(shifts[cells], 80), np.percentile(shifts[textured], 40)
        around = ~self._within(found.site.window, 1.5) & self._sites.real
        alone = (
            np.percentile(maps.changing[cells], 90)
            / (np.percentile(maps.changing[around], 95) + 1e-12)
            if around.any()
            else 1
        )
        above = np.percentile((maps.changing / (maps.noise + 1e-12))[cells], 80)
        DEBUG.setdefault("kinds", []).append(
            dict(
                ev=beats.evidence,
                lk=beats.likeness,
                rate=beats.rate_bpm,
                here=here,
                out=here / (elsewhere + 1e-9),
                alone=alone,
                amp=found.site.power**0.5,
                rep=bool(found.site.period_s),
                above=above,
                moving=self._view.moving,
                noise=np.median(maps.noise) ** 0.5,
                x=found.window.x_px,
                y=found.window.y_px,
            )
        )
        if not repeats:
            return (
                Activity.UNCLEAR
                if (alone > 10 and here > 0.05) or (here > 0.3 and found.site.power > 0.01**2)
                else Activity.STILL
            )
        shifts = self._view.motions @ [found.site.window.x_px, found.site.window.y_px, 1]
        basis = np.linalg.qr(waves(self._times_s, beats.times_s, 1))[0]
        sway = np.linalg.norm(basis.T @ (shifts - shifts.mean(0))) / np.sqrt(len(shifts))
        DEBUG["kinds"][-1]["sway"] = sway
        if (here < 0.13 and here < 5 * elsewhere) or here < 0.5 * sway:
            return Activity.STILL
        if self._guided and beats.evidence > CONVINCING / 2:
            return Activity.BEATING
        spilled = (
            cv2.dilate(cells.astype(np.uint8), np.ones((5, 5), np.uint8)).astype(bool)
            & self._sites.rim
        )
        if not beats.is_convincing or power[spilled].sum() > 1.5 * power[cells].sum():
            return (
                Activity.UNCLEAR
                if here > 0.05 or (found.site.period_s and beats.evidence > CONVINCING * 2 / 3)
                else Activity.STILL
            )
        return (
            Activity.BEATING
            if here > 0.18 or (here > 10 * elsewhere and beats.evidence > 10)
            else Activity.UNCLEAR
        )

    def _driven(self, beats: Beats, share: float) -> Array:
        return np.asarray(self._maps.in_step(beats.times_s) > share * self._maps.repeating)

    def _belongs(self, found: Heart, heart: Heart) -> bool:
        """Whether it is another chamber of that heart, or a vessel or an edge that it drives."""
        first, second = found.site.window, heart.site.window
        apart = np.hypot(first.x_px - second.x_px, first.y_px - second.y_px) / max(
            first.side_px, second.side_px
        )
        ours, theirs = (self._maps.repeating[one.site.cells].sum() for one in (found, heart))
        locked = max(
            _locking(found.ventricle, heart.ventricle), _locking(heart.ventricle, found.ventricle)
        )
        filling = np.mean(self._maps.in_step(heart.ventricle.times_s) > 0.03 * heart.site.power) > 0.4
        DEBUG.setdefault("belongs", []).append(
            (round(apart, 2), round(locked, 2), round(float(ours / theirs), 3))
        )
        return bool(filling or apart < 0.6 or ours < 0.01 * theirs or (locked > 0.85 and (ours < 0.15 * theirs or apart < 0.9)) or (locked > 0.995 and apart < 1.2))

    def _explain(self, heart: Heart, found: Heart) -> None:
        """Leave out the cells that this heart accounts for."""
        window, maps = found.site.window, self._maps
        driven = self._driven(heart.ventricle, 0.3)
        faint = cv2.blur(np.maximum(maps.repeating, 0), (5, 5)) < 0.1 * heart.site.power
        self._sites.close(self._within(window) | (driven & (faint | self._within(window, 2))))
        self._sites.only_repeating()
        for motion in found.motions[:: -(-len(found.motions) // 16)]:  # and where it jumped to
            moved = window.through(compose(invert(self._to_frame), compose(motion, self._to_frame)))
            self._sites.close(self._within(moved))

    def _with_chambers(self, heart: Heart) -> Heart:
        ventricle, atrium = chamber_beats(self._times_s, heart.signals, heart.ventricle)
        if atrium.rate_bpm and self._kind(replace(heart, ventricle=atrium)) is not Activity.BEATING:
            return heart
        return replace(heart, ventricle=ventricle, atrium=atrium)

    def _would_show(self, chance: float) -> bool:
        """Whether a faint heart's beat would stand out of this recording's noise."""
        edges, maps = self._sites.edges, self._maps
        textured = (edges >= np.median(edges)) & self._sites.real
        contrast = np.sqrt(np.percentile(edges, 90)) + 1e-9
        noise, change = (
            np.sqrt(np.percentile(one[textured], 50)) / contrast
            for one in (maps.noise, maps.changing)
        )
        DEBUG["show"] = (
            noise,
            change,
            np.sqrt(chance) / contrast,
            1000 * np.sqrt(chance),
            1000 * np.sqrt(np.percentile(maps.changing[textured], 90)),
            contrast,
        )
        compressed = change > 1.4 * noise and np.percentile(maps.changing[textured], 90) > 0.0043**2
        noisy = noise * (120 / self._shown.sum()) ** 0.25 > 0.3
        return not (
            compressed
            or noisy
            or np.sqrt(chance) > 0.1 * contrast
            or np.sqrt(self._drowned) > 0.06 * contrast
        )


def _locking(slow: Beats, fast: Beats) -> float:
    """1 if the slow beats all come at one phase of the fast ones, and 0 if at any."""
    turns = np.interp(slow.times_s, fast.times_s, np.arange(len(fast.times_s)), np.nan, np.nan)
    turns = turns[np.isfinite(turns)]
    return float(np.abs(np.exp(2j * np.pi * turns).mean())) if len(turns) else 1.0
