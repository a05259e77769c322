"""Every heart in a recording, with its beats; or why there is none."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.locating.embryo import holds_embryo
from stavos.heart.locating.evidence import TWITCH, activity_at, is_part, may_be_erased, would_show
from stavos.heart.locating.periodicity import CELL, periodicity, waves
from stavos.heart.locating.reading import read_beats
from stavos.heart.locating.sites import Site, Sites
from stavos.heart.locating.sway import Sway, in_step
from stavos.heart.locating.text import is_text, keeps_a_clocks_time
from stavos.heart.locating.tone import holds_tone
from stavos.heart.observation import Activity
from stavos.heart.rhythm.alternans import pictures_alternate
from stavos.heart.rhythm.beats import CLEAR, CONVINCING, NO_BEATS, Beats
from stavos.heart.rhythm.conduction import chamber_beats
from stavos.heart.rhythm.patch import PATCH_PX, Patch, Signals
from stavos.imaging.geometry import Window, compose, invert, reduction, resample, scale_of
from stavos.imaging.steadying import SteadyView
from stavos.recordings.footage import Footage

MAX_HEARTS = 32
#: The search ends once this many sites have held no further heart.
_MOST_MISSES = 6
#: A heart changes its shape. What is this much a mere shift may be sway that steadying missed.
_RIGID = 0.8
#: Rounding changes the square root of light by less than this, with only seven grey levels.
_ROUNDING = 0.035
#: A heart that covers this share of the frame drags the steadying along with its own beat. Such a
#: motion is no even sway, and counts as one of at most so many thumbnail pixels.
_FILLS, _DRAGGED_PX = 0.8, 0.9
#: A heart drives a cell if this share of what repeats there keeps step with it.
_DRIVEN = 0.3
#: A cell with less than this share of a site's power is faint.
_FAINT = 0.1
#: A site with this many times the power of its noise holds some other change too.
_ABOVE_NOISE = 1.3
#: A heart whose window is more thumbnail pixels across than this needs no closer look.
_SMALL_PX = 48
#: Beats last if they span this share of the recording.
_LASTING = 2 / 3


@dataclass(frozen=True)
class Heart:
    """A place that moves, and may be found to beat."""

    site: Site
    #: In the reference frame, and T x 2 x 3 from there to each frame.
    window: Window
    motions: Floats
    signals: Signals
    ventricle: Beats
    #: The share of the change along some courses in time that a shift of the whole place explains.
    shifting: Callable[[Floats], float]
    sway: Sway
    atrium: Beats = NO_BEATS
    alternans: bool = False

    def seen(self, times_s: Floats) -> Array:
        """Whether each frame shows what the heart does."""
        unclear = np.searchsorted(self.ventricle.unclear_s, times_s) % 2 == 1
        return np.asarray(np.isfinite(self.signals.values[:, 0]) & ~unclear)


def find_hearts(
    footage: Footage,
    view: SteadyView,
    times_s: Floats,
    shown: Array,
    guide: Window | None = None,
    guide_frame: int | None = None,
) -> tuple[Activity, list[Heart]]:
    """As `Search.run`. Where no heart is found, one may be too small for the view: look closer."""
    found = activity, hearts = Search(footage, view, times_s, shown).run(guide, guide_frame)
    if activity is Activity.BEATING or not (closer := footage.closer()):
        return found
    search = Search(footage, SteadyView(footage, closer), times_s, shown)
    verdict, small = search.run(guide, guide_frame)

    def is_borne_out(heart: Heart) -> bool:
        """A closer look has more places in which to be fooled, so it takes more evidence."""
        beats, side_px = heart.ventricle, heart.window.side_px / footage.thumbnail_factor
        glimpsed = len(small) == 1 and any(beats.counts_as(one.ventricle) for one in hearts)
        strong = side_px < _SMALL_PX and beats.evidence > 2 * CONVINCING
        pointed = guide is not None and beats.is_convincing and beats.likeness > CLEAR
        return (glimpsed or strong or pointed) and not beats.in_doubt

    if verdict is Activity.BEATING and all(map(is_borne_out, small)):
        return verdict, small

    def is_hinted(heart: Heart) -> bool:
        """Chance makes a few beats here and there, but seldom all through a recording."""
        beats = heart.ventricle
        lasting = beats.evidence > 0 and np.ptp(beats.times_s) > _LASTING * np.ptp(times_s)
        return bool(heart.site.period_s and (lasting or beats.is_convincing))

    if any(map(is_hinted, small)) and not hearts:
        return Activity.UNCLEAR, small[:1]
    murky = verdict is Activity.MURKY and not guide
    if activity is Activity.STILL and (murky or search.holds_tone()):
        return Activity.MURKY, []
    return found


class Search:
    def __init__(self, footage: Footage, view: SteadyView, times_s: Floats, shown: Array) -> None:
        """`shown` says of each frame whether the camera really took it."""
        self._footage, self._view, self._times_s, self._shown = footage, view, times_s, shown
        self._to_frame = view.to_frame
        #: Courses in time that were found to be the stage's, the lamp's or the codec's.
        self._nuisance = view.flicker
        self._drowned = 0.0
        self._guided = False
        self._map()

    def _map(self) -> None:
        frames = np.flatnonzero(self._shown)
        self._maps = periodicity(self._view, self._times_s, frames, self._nuisance)
        # Not through `self`: that cycle would keep all the frames until the next collection.
        footage, to_frame = self._footage, self._to_frame
        self._sites = Sites(
            self._maps,
            self._view,
            lambda at, flat: is_text(footage, at.through(to_frame), frames, flat),
        )

    def run(
        self, guide: Window | None = None, guide_frame: int | None = None
    ) -> tuple[Activity, list[Heart]]:
        """Hearts from left to right; or if none beats, the place that moves without beating.

        With the window around a user's guide, that heart alone.
        """
        hearts, restless, misses = list[Heart](), list[Heart](), 0
        chance, self._guided = self._drowned, guide is not None
        if guide:
            self._sites.only(guide.through(invert(self._to_frame)))
        while misses < _MOST_MISSES and len(hearts) < MAX_HEARTS and (site := self._sites.next()):
            found = self._watch(site, guide_frame)
            kind = self._kind(found) if found else None
            if found and kind is Activity.BEATING:
                owner = next((one for one in hearts if self._belongs(found, one)), None)
                hearts += [] if owner else [found]
                misses += bool(owner)
                self._explain(owner or found, found)
                if guide:
                    break
                continue
            first = not (hearts or restless or self._drowned)
            if found and first and kind is Activity.STILL and found.ventricle.is_convincing:
                self._take_out(found, chance)
                return self.run(guide, guide_frame)
            misses += 1
            restless += [found] if found and kind is Activity.UNCLEAR else []
            above = self._maps.changing[site.cells] / (self._maps.noise[site.cells] + 1e-30)
            chance = max(chance, site.power) if np.median(above) > _ABOVE_NOISE else chance
        if hearts:
            hearts += self._doubtful(restless, hearts)
            hearts.sort(key=lambda one: (one.window.x_px, one.window.y_px))
            return Activity.BEATING, [self._with_chambers(one) for one in hearts]
        if restless:
            return Activity.UNCLEAR, restless[:1]
        if not guide and self._drowned < TWITCH**2 and not (embryo := holds_embryo(self._view)):
            return Activity.MURKY if embryo is None else Activity.EMPTY, []
        count, erasing = int(self._shown.sum()), may_be_erased(self._footage)
        zoom = self._footage.thumbnail_factor / scale_of(self._to_frame)
        clear = would_show(
            self._maps, self._sites, count, chance, self._drowned, erasing=erasing, zoom=zoom
        )
        return Activity.STILL if clear else Activity.MURKY, []

    def _doubtful(self, restless: list[Heart], hearts: list[Heart]) -> list[Heart]:
        """A second heart that is not sure must not vanish beside one that is."""
        least = _FAINT * max(one.site.power for one in hearts)
        return [
            replace(one, ventricle=replace(one.ventricle, in_doubt=True))
            for one in restless
            if one.site.power > least
            and one.ventricle.evidence > 3 * CONVINCING
            and not any(self._belongs(one, heart) for heart in hearts)
            and not self._is_foreign(one)
        ][:1]

    def holds_tone(self) -> bool:
        frames = np.flatnonzero(self._shown)
        return holds_tone(self._view, self._times_s, frames, self._sites.possible)

    def _take_out(self, found: Heart, chance: float) -> None:
        """A beat of the stage or the lamp may drown a faint heart, so map again without it."""
        courses = waves(self._times_s, found.ventricle.times_s, 3)
        self._nuisance = np.column_stack([self._nuisance, courses])
        self._drowned = max(chance, found.site.power)
        self._map()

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
        weights = resample(
            np.sqrt(np.minimum(power / (_FAINT * site.power), 1)), to_cells, PATCH_PX
        )

        sway = Sway(self._times_s, view.motions @ [site.window.x_px, site.window.y_px, 1])
        signals, beats = read_beats(
            self._times_s, patch, weights, site.period_s, self._nuisance, sway
        )
        return Heart(site, window, motions, signals, beats, partial(patch.shifting, weights), sway)

    def _kind(self, found: Heart) -> Activity:
        site, beats = found.site, found.ventricle
        sway = found.sway.with_px(beats)
        if not found.sway.hertz and self._sites.within(site.window).mean() > _FILLS:
            sway = min(sway, _DRAGGED_PX)
        kind = activity_at(site, beats, self._maps, self._sites, sway, self._guided)
        return Activity.UNCLEAR if kind is Activity.BEATING and self._is_foreign(found) else kind

    def _is_foreign(self, found: Heart) -> bool:
        """Whether its beats are a clock's, the stage's or the lamp's."""
        beats = found.ventricle
        clock = keeps_a_clocks_time(self._footage, found.window, self._times_s, beats)
        rigid = found.shifting(waves(self._times_s, beats.times_s, 1)) > _RIGID
        return rigid or self._follows_lamp(found) or (clock and not self._guided)

    def _follows_lamp(self, found: Heart) -> bool:
        """Rounding to grey levels leaves a trace of a flicker that no division takes out."""
        light = self._footage.thumbnails[:, ::4, ::4].mean((1, 2))[:, None] - self._footage.black
        lamp = light / (light.mean() + 1e-30)
        locked = in_step(self._times_s, lamp, found.ventricle, 4)
        trace = np.sqrt(found.site.power)
        return bool(trace < _ROUNDING and locked > max(_RIGID * lamp.std(), 2 * trace))

    def _belongs(self, found: Heart, heart: Heart) -> bool:
        return is_part(found.site, found.ventricle, heart.site, heart.ventricle, self._maps)

    def _explain(self, heart: Heart, found: Heart) -> None:
        """Leave out the cells that this heart accounts for."""
        window, maps = found.site.window, self._maps
        driven = maps.in_step(heart.ventricle.times_s) > _DRIVEN * maps.repeating
        faint = cv2.blur(np.maximum(maps.repeating, 0), (5, 5)) < _FAINT * heart.site.power
        self._sites.close(
            self._sites.within(window) | (driven & (faint | self._sites.within(window, 2)))
        )
        self._sites.only_repeating()
        for motion in found.motions[:: -(-len(found.motions) // 16)]:  # and where it jumped to
            moved = window.through(compose(invert(self._to_frame), compose(motion, self._to_frame)))
            self._sites.close(self._sites.within(moved))

    def _with_chambers(self, heart: Heart) -> Heart:
        cells = heart.signals.by_cell(self._times_s, heart.ventricle)
        ventricle, atrium = chamber_beats(self._times_s, heart.signals, cells, heart.ventricle)
        if atrium.rate_bpm:
            own, its = (
                heart.shifting(waves(self._times_s, one.times_s, 1)) for one in (ventricle, atrium)
            )
            stage = its > max(_RIGID * (1 / 3 if heart.sway.hertz else 3 / 4), 2 * own)
            if stage or self._kind(replace(heart, ventricle=atrium)) is not Activity.BEATING:
                return replace(heart, ventricle=replace(heart.ventricle, in_doubt=True))
            return replace(heart, ventricle=ventricle, atrium=atrium)
        alternans = pictures_alternate(self._times_s, heart.signals, cells, ventricle)
        halved = ventricle.evidence < 3 * CONVINCING and heart.sway.doubles(ventricle)
        ventricle = replace(ventricle, in_doubt=ventricle.in_doubt or alternans is None or halved)
        return replace(heart, ventricle=ventricle, alternans=bool(alternans))
