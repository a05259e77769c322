"""Whether what changes in a place is a heart, and whether a heart could have gone unseen."""

import cv2
import numpy as np

from stavos.arrays import Array
from stavos.heart.locating.periodicity import Maps
from stavos.heart.locating.sites import Site, Sites
from stavos.heart.observation import Activity
from stavos.heart.rhythm.beats import CONVINCING, UNEVEN, Beats
from stavos.recordings.footage import Footage

#: How far an edge would have to shift to make a change, in thumbnail pixels. Noise and codecs
#: reach the first, what is left of shaking the second, and a wall passes the third.
_TRACE_PX, _SHAKE_PX, _WALL_PX = 0.05, 0.13, 0.18
#: A twitch shifts this far, and changes the square root of light by this much.
_TWITCH_PX, TWITCH = 0.3, 0.01
#: A place stands alone if it changes this many times as much as the rest of the frame. Convincing
#: beats on a steady stage need only the second.
_ALONE, _WEAK = 10, 2.5
#: A heart moves its wall this many times as far as most of the picture, unless it fills that.
_EVEN = 2.2
#: As shares of the picture's contrast, these could hide a faint heart: noise or change that was no
#: beat, over so many frames, and a beat of the stage or the lamp that was taken out.
_NOISE, _NOISE_FRAMES, _CHANCE, _DROWNED = 0.3, 120, 0.1, 0.08
#: A codec could too, if slow change is this many times the noise, and somewhere this large.
_SLOW, _BLOCKS = 1.4, 0.0043
#: In a frame smaller than this a heart may span only one or two of a codec's blocks of 16 px, and
#: the codec may erase its beat outright.
_FEW_BLOCKS_PX = 480
#: The least power of a beat, over that which noise has in any one rhythm.
_CLEAR_OF_NOISE = 10
#: No vessel has this share of the power that its heart has at its peak.
_VESSEL = 0.12
_NEARLY = CONVINCING * 2 / 3
#: Beats are locked to others if they keep one phase this well.
_LOCKED = 0.85


def activity_at(
    site: Site, beats: Beats, maps: Maps, sites: Sites, sway_px: float, guided: bool
) -> Activity:
    """STILL if what changes there is no part of an animal."""
    # Where the map shows no repeat, a few beats must be nearly convincing to count.
    repeats = beats.evidence > (0 if site.period_s or guided else _NEARLY)
    cells, edges = site.cells, sites.edges
    power = maps.in_step(beats.times_s) if repeats else np.maximum(maps.changing - maps.noise, 0)
    shifts = np.sqrt(power / (edges + 0.2 * edges.mean() + 1e-12))
    here, elsewhere = np.percentile(shifts[cells], 80), np.percentile(shifts[sites.textured], 40)
    # Among many places, noise alone makes some beats, but none with this much power.
    faint = (power[cells] * len(maps.times_s) < _CLEAR_OF_NOISE * maps.noise[cells]).all()
    if repeats and faint:
        return Activity.STILL
    if not repeats:
        around = maps.changing[~sites.within(site.window, 1.5) & sites.real]
        usual = np.percentile(around, 95) if len(around) else np.inf
        alone = np.percentile(maps.changing[cells], 90) > _ALONE * usual and here > _TRACE_PX
        twitches = here > _TWITCH_PX and site.power > TWITCH**2
        return Activity.UNCLEAR if alone or twitches else Activity.STILL
    # A weak heart moves its wall no further than shaking does, but little else moves with it.
    apart = (
        _WEAK
        if beats.is_convincing and here > _TRACE_PX and not sway_px > _TRACE_PX
        else _ALONE / 2
    )
    if here < min(_SHAKE_PX, apart * elsewhere):
        return Activity.STILL
    if here < sway_px / 2:  # what a sway leaves lies on every edge, and not in one small place
        near = sites.within(site.window)
        local = near.mean() < 0.25 and power[near].sum() > power[~near].sum() and here > _TRACE_PX
        return Activity.UNCLEAR if local and beats.is_convincing else Activity.STILL
    if guided and beats.evidence > CONVINCING / 2:
        return Activity.BEATING
    spilled = (cv2.dilate(cells.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0) & sites.rim
    if not beats.is_convincing or power[spilled].sum() > 1.5 * power[cells].sum():
        nearly = site.period_s and beats.evidence > _NEARLY
        return Activity.UNCLEAR if here > _TRACE_PX or nearly else Activity.STILL
    alone = here > max(_ALONE * elsewhere, _TRACE_PX / 2) and beats.evidence > CONVINCING * 5 / 3
    alone = alone and beats.unevenness < 2 * UNEVEN  # a codec's block flips at random
    # A sway that was not steadied moves every edge about as far.
    beyond = elsewhere * (sites.within(site.window).mean() < 0.5)
    wall = here > max(_WALL_PX, _EVEN * beyond)
    return Activity.BEATING if wall or alone else Activity.UNCLEAR


def is_part(site: Site, beats: Beats, heart: Site, its_beats: Beats, maps: Maps) -> bool:
    """Whether it is another chamber of that heart, or a vessel or an edge that the heart drives."""
    first, second = site.window, heart.window
    apart_px = np.hypot(first.x_px - second.x_px, first.y_px - second.y_px)
    apart = apart_px / max(first.side_px, second.side_px)
    share = maps.repeating[site.cells].sum() / (maps.repeating[heart.cells].sum() + 1e-30)
    locked = max(_locking(beats, its_beats), _locking(its_beats, beats))
    driven = maps.in_step(its_beats.times_s) > 0.03 * heart.power
    pieces = cv2.connectedComponents(driven.view(np.uint8))[1]
    joined = np.intersect1d(pieces[site.cells], pieces[heart.cells]).any()
    # A chamber lies close by, or beyond a faint one. A vessel or an edge may lie further off, but
    # changes much less.
    reach, most = (
        (0.9 + 0.4 * joined, 0.1 / max(apart, 1) ** 3) if locked > _LOCKED else (0.6, 0.01)
    )
    fills_frame = driven.mean() > 0.4
    faint = share < max(most, 0.03 * (locked > _LOCKED)) and site.power < _VESSEL * heart.power
    return bool(fills_frame or apart < reach or faint)


def may_be_erased(footage: Footage) -> bool:
    """Whether a codec took the camera's noise out of frames so small that a beat may go with it."""
    if max(footage.shape) >= _FEW_BLOCKS_PX:
        return False
    later = range(1, len(footage), -(-len(footage) // 16))
    changed = [np.mean(footage.at_hand(index) != footage.at_hand(index - 1)) for index in later]
    return bool(np.median(changed) < 0.7 and np.ptp(footage.thumbnails, 0).any())


def would_show(
    maps: Maps,
    sites: Sites,
    frame_count: int,
    chance: float,
    drowned: float,
    *,
    erasing: bool,
    zoom: float,
) -> bool:
    """Whether a faint heart's beat would stand out.

    `chance` and `drowned` are powers that were no beat, and `erasing` is `may_be_erased`. The view
    is `zoom` times as fine as the thumbnails.
    """
    contrast = np.sqrt(np.percentile(sites.edges, 90)) + 1e-9
    changes: Array = np.sqrt(maps.changing[sites.searched])
    noise = np.sqrt(np.median(maps.noise[sites.searched]))
    brevity = (_NOISE_FRAMES / frame_count) ** 0.25
    return not (
        sites.may_hide_heart
        or (
            np.median(changes) > _SLOW * noise
            and np.percentile(changes, 90) > (0 if erasing else _BLOCKS)
        )
        or noise * brevity > _NOISE * contrast * zoom
        or np.sqrt(chance) * max(brevity, 1) > _CHANCE * contrast
        or np.sqrt(drowned) > _DROWNED * contrast * zoom
    )


def _locking(slow: Beats, fast: Beats) -> float:
    """1 if the slow beats all come at one phase of the fast ones, and 0 if at any."""
    turns = np.interp(slow.times_s, fast.times_s, np.arange(len(fast.times_s)), np.nan, np.nan)
    turns = turns[np.isfinite(turns)]
    turns = turns[np.append(fast.whole, True)[turns.astype(int)]]  # a gap has no phases
    return float(np.abs(np.exp(2j * np.pi * turns).mean())) if len(turns) else 1.0
