"""Training clips for the segmenter: real beats, real frames warped exactly, and phantoms.

Coordinates are in radii of the full ventricle, as in a phantom's scene.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from stavos.arrays import Array, Floats
from stavos.heart.passes import nearness
from stavos.imaging.geometry import (
    CROP_DIAMETERS,
    compose,
    invert,
    pixel_grid,
    sample,
    signed_distance,
    to_grey,
    transform,
    turn,
)
from stavos.imaging.same_phase import Mixing, SamePhase, mix
from stavos.imaging.sharpness import sta_score
from stavos.phantom.scene import Scene, noise
from stavos.phantom.timing import Cycle
from stavos.training.camera import coarser, other_camera, other_grey, tight_frames
from stavos.training.labelled import WINDOW_DIAMETERS, WINDOW_PX, Sequence

_STORED_PX_PER_RADIUS = WINDOW_PX / (2 * WINDOW_DIAMETERS)
TO_STORED = np.column_stack([np.eye(2) * _STORED_PX_PER_RADIUS, np.full(2, (WINDOW_PX - 1) / 2)])
_HEART = np.s_[3 * WINDOW_PX // 10 : -3 * WINDOW_PX // 10]
#: A balanced crop shows at least this share of the ventricle's stored area.
_BALANCE = 0.9
_ATRIUM_SHARE = 0.2


@dataclass(frozen=True)
class Recipe:
    """Shares are of clips. The defaults are section 4.2 of the paper."""

    frames: int = 10
    batch: int = 2
    reversal: float = 0.4
    flip: float = 0.2
    swap_and_attach: float = 0.2
    turn_rad: float = 0.5
    sta_guide: float = 1.0
    #: Clips whose frames come from anywhere in the video, not in a row.
    scattered: float = 0.0
    #: Exact masks over the whole range of contraction, so that weak hearts are not forgotten.
    warped: float = 0.25
    phantom: float = 0.1


#: Short clips of varied frames learn most for each frame, since the guide anchors every step.
SHIPPED = Recipe(
    frames=6,
    batch=8,
    flip=0.5,
    swap_and_attach=0.1,
    turn_rad=np.pi,
    sta_guide=0.25,
    scattered=0.7,
    warped=0.17,
    phantom=0.68,
)


@dataclass(frozen=True)
class Clip:
    """Frames in the order of propagation: the guide, back to the start, then on to the end."""

    frames: Array
    #: T x S x S, from 0 to 1.
    masks: Array
    #: T x 2 x S/4 x S/4 in pixels, and whether it is known.
    flows: Array
    has_flow: bool
    #: T booleans: propagation starts again from the guide; the frame does not show the heart.
    restart: Array
    spoiled: Array
    #: Whether the heart gives off light, so that an analysis would negate the frames.
    bright: bool = False


class ClipMaker:
    def __init__(
        self,
        sequences: list[Sequence],
        recipe: Recipe,
        size_px: int,
        in_colour: bool,
        with_context: bool,
    ) -> None:
        self.sequences, self.recipe, self.size_px = sequences, recipe, size_px
        self._in_colour, self._with_context = in_colour, with_context
        self._grid = pixel_grid(size_px, size_px)
        self._averaged = [
            mix(SamePhase(one.frames[:, _HEART, _HEART]).average(), one.frames) for one in sequences
        ]

    def __call__(self, rng: np.random.Generator, scenes: list[Scene]) -> Clip:
        kind = rng.random()
        if not self.sequences or kind < self.recipe.phantom:
            clip = self._phantom(rng, scenes)
        else:
            clip = self._real(rng, still=kind < self.recipe.phantom + self.recipe.warped)

        def other(still: bool) -> Clip:
            return self._real(rng, still=still) if self.sequences else self._phantom(rng, scenes)

        frames, spoiled = clip.frames, clip.spoiled.copy()
        if rng.random() < self.recipe.swap_and_attach:
            frames = self._attach(rng, clip, other(still=False))
        if rng.random() < 0.06:  # so that the confidence learns what a lost heart looks like
            lost = rng.integers(1, len(frames))
            spoiled[lost] = True
            frames[lost] = self._spoil(rng, frames[lost], other)
        frames = frames if self._in_colour else other_grey(rng, frames)
        frames = other_camera(rng, frames)
        frames = coarser(rng, frames) if rng.random() < 0.3 else frames
        if rng.random() < 0.3:
            views = tight_frames(rng, clip.masks.max(0), rng.uniform(0, 7), len(frames))
            cut = [sample(one, *places) for one, places in zip(frames, views, strict=True)]
            frames = np.stack(cut).reshape(frames.shape)
        # The finder tells bright from dark, and now and then wrongly.
        negated = clip.bright != (rng.random() < (0.15 if clip.bright else 0.04))
        frames = 255 - frames if negated else frames
        if self._with_context:
            weights = rng.dirichlet(np.where(spoiled, 0.1, 4), 1).astype(np.float32)
            mean = mix([Mixing(weights, np.arange(len(frames)))], frames)
            near = nearness(signed_distance(clip.masks[0]))[..., None]
            frames = np.concatenate(np.broadcast_arrays(frames, mean, near), -1)
        return replace(clip, frames=frames, spoiled=spoiled)

    def _view(self, rng: np.random.Generator, centre: Floats, radius: float) -> Floats:
        """A random affine crop around the guide's ventricle: the matrix from its pixels."""
        stretch = np.exp(rng.normal(0, 0.07))
        flips = np.where(rng.random(2) < self.recipe.flip, -1, 1)
        step = 2 * CROP_DIAMETERS * radius * rng.uniform(0.8, 1.15) / self.size_px
        angle = rng.uniform(-1, 1) * self.recipe.turn_rad
        linear = turn(angle) * (step * flips * [stretch, 1 / stretch])
        middle = linear @ np.full(2, (self.size_px - 1) / 2)
        return np.column_stack([linear, centre + rng.normal(0, 0.06, 2) - middle])

    def _deform(
        self,
        rng: np.random.Generator,
        view: Floats,
        centre: Floats,
        anchor: Floats,
        reach: float,
        strength: float,
    ) -> tuple[Array, Array]:
        """Where each pixel looks once the wall has moved; it stays put at `anchor`."""
        x, y = transform(view, *self._grid)
        shrunk = np.exp(strength * (rng.uniform(-0.22, 0.48) + rng.normal(0, 0.06, 2)))
        axis = turn(rng.uniform(0, np.pi))
        linear = turn(rng.normal(0, 0.05) * strength) @ axis @ np.diag(shrunk) @ axis.T - np.eye(2)
        shift = rng.normal(0, 0.07, 2) * strength - linear @ anchor
        dx, dy = transform(np.column_stack([linear, shift]), x, y)
        distance = cv2.magnitude(x + dx - float(centre[0]), y + dy - float(centre[1]))
        fade = np.exp(-np.square(np.maximum(distance - 1.3, 0) / reach))
        ripple = float(0.035 * strength * rng.random())
        dx, dy = (d + ripple * noise(rng, self.size_px / 4, self.size_px) for d in (dx, dy))
        jolt = (rng.normal(0, 0.12, 2) * (rng.random() < 0.15)).tolist()
        return x + fade * dx + jolt[0], y + fade * dy + jolt[1]

    def _order(self, rng: np.random.Generator, scores: list[float]) -> tuple[list[int], Array]:
        count = len(scores)
        by_sta = rng.random() < self.recipe.sta_guide
        guide = int(np.argmax(scores) if by_sta else rng.integers(count))
        order = [*range(guide, -1, -1), *range(guide + 1, count)]
        return order, np.array(order) == guide + 1

    def _real(self, rng: np.random.Generator, *, still: bool) -> Clip:
        number, count = rng.integers(len(self.sequences)), self.recipe.frames
        one = self.sequences[number]
        stored_frames = self._averaged[number] if rng.random() < 0.7 else one.frames
        if still or rng.random() < self.recipe.scattered:
            picks = np.resize(rng.choice(one.labelled, 1 if still else count), count)
        else:
            first = rng.integers(max(1, len(one.labelled) - count + 1))
            picks = one.labelled[np.minimum(first + np.arange(count), len(one.labelled) - 1)]
        picks = picks[::-1] if rng.random() < self.recipe.reversal else picks
        half = np.s_[::2, ::2]
        scores = [sta_score(to_grey(one.frames[i][half]), one.masks[i][half] > 127) for i in picks]
        order, restart = self._order(rng, scores)
        picks = picks[order]

        moments = cv2.moments(one.masks[picks[0]])
        stored = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
        centre = invert(TO_STORED) @ [*stored, 1]
        area = moments["m00"] / 255 / _STORED_PX_PER_RADIUS**2
        for _ in range(10):
            view = self._view(rng, centre, np.sqrt(area / np.pi))
            shown = sample(one.masks[picks[0]], *transform(compose(TO_STORED, view), *self._grid))
            if shown.sum() / 255 * abs(np.linalg.det(view[:, :2])) >= _BALANCE * area:
                break

        # Outlines are drawn tighter or looser than ours, and the network must keep to each.
        looser = np.eye(2) * np.exp(rng.normal(0, 0.05)) + rng.normal(0, 0.03, (2, 2))
        redrawn = np.column_stack([looser, centre - looser @ centre + rng.normal(0, 0.03, 2)])
        strength = rng.choice([0.15, 0.5, 1, 1]) if still else rng.choice([0, 0.3, 0.5])
        reach = float(np.exp(rng.uniform(np.log(0.5), np.log(6))))
        atrium = turn(rng.uniform(0, 7))[0]
        anchor = centre - atrium * rng.uniform(0, 0.8)
        blood = self._blood(rng, centre, atrium) if still and rng.random() < 0.65 else None
        blood = None if one.bright else blood
        places = [transform(view, *self._grid)]
        places += [self._deform(rng, view, centre, anchor, reach, strength) for _ in picks[1:]]
        tissue_above = (
            self._tissue_above(rng, 0.35 if still else 0.8)
            if rng.random() < 0.55
            else np.float32(1)
        )
        bend = rng.uniform(0, 0.12) * cv2.merge([noise(rng, 12, 64) for _ in range(2)])
        frames, masks = [], []
        for pick, (x, y) in zip(picks, places, strict=True):
            dx, dy = cv2.split(sample(bend.astype(np.float32), 8 * x + 32, 8 * y + 32))
            bent = x + dx, y + dy
            frame = sample(stored_frames[pick], *transform(TO_STORED, *bent)) / np.float32(255)
            mask = sample(one.masks[pick], *transform(compose(TO_STORED, redrawn), *bent))
            masks.append(mask / np.float32(255))
            if blood and len(masks) > 1:
                frame *= blood(x, y, masks[-1], 1 - masks[-1].sum() / masks[0].sum())
            frames.append(frame * tissue_above)
        clip = self._clip(frames, masks, view, places if still else None, restart)
        return replace(clip, bright=one.bright)

    def _blood(
        self, rng: np.random.Generator, centre: Floats, atrium: Floats
    ) -> Callable[[Array, Array, Array, float], Array]:
        """Light let through as a warped ventricle pales and an atrium beside it darkens.

        Without it, a network follows the dark blood out of the ventricle.
        """
        paling, darkening = rng.uniform(0, 0.5, 2).tolist()
        lead, size = rng.uniform(0.7, 4), rng.uniform(0.6, 1)
        beside = (centre + atrium * (0.75 + size)).tolist()
        patches = np.exp(0.5 * noise(rng, 10, 64))

        def light(x: Array, y: Array, mask: Array, shrunk: float) -> Array:
            emptied = float(np.clip(lead * shrunk + rng.normal(0, 0.1), -1, 1))
            inside = cv2.blur(mask, (self.size_px // 10,) * 2) ** 2
            dome = np.maximum(1 - (cv2.magnitude(x - beside[0], y - beside[1]) / size) ** 2, 0)
            density = paling * inside - darkening * np.sqrt(dome) * (1 - inside)
            return np.asarray(
                np.exp(emptied * density * sample(patches, 12 * x + 32, 12 * y + 32))[..., None]
            )

        return light

    def _tissue_above(self, rng: np.random.Generator, most: float) -> Array:
        """Another embryo's tissue lying still above this heart, so that none is known by heart."""
        frames = self.sequences[rng.integers(len(self.sequences))].frames
        view = compose(TO_STORED, self._view(rng, rng.uniform(-2.5, 2.5, 2), rng.uniform(0.7, 1.2)))
        tissue = sample(frames[rng.integers(len(frames))], *transform(view, *self._grid))
        return np.asarray(((tissue + np.float32(20)) / 128) ** np.float32(rng.uniform(0.1, most)))

    def _phantom(self, rng: np.random.Generator, scenes: list[Scene]) -> Clip:
        scene, count = scenes[rng.integers(len(scenes))], self.recipe.frames
        scene, beats = scene.averaged(rng.uniform(0.35, 1)), np.arange(-1.0, count)
        scattered = rng.random() < self.recipe.scattered
        phases = rng.random(count) if scattered else rng.random() + np.arange(count) / 9
        order, restart = self._order(rng, rng.random(count).tolist())
        states = Cycle.random(rng, varied=True).contractions(phases[order], 1.0, beats, beats)
        which = int(len(scene.chambers) > 1 and rng.random() < _ATRIUM_SHARE)
        if rng.random() < 0.5:  # an analysis mostly starts from the full chamber
            states[0, :2] = which, 1 - which
        states[:, which] *= rng.choice([1, 1, rng.random()])
        chamber = scene.chambers[which]
        from_own = invert(chamber.to_own(states[0, which]))
        own = np.linalg.svd(from_own[:, :2], compute_uv=False)
        view = self._view(rng, from_own[:, 2], max(np.sqrt(own.prod()), 0.7 * own[0]))
        step = float(np.sqrt(abs(np.linalg.det(view[:, :2]))))
        ripple = rng.choice([0, 0.05]).item() * rng.random()
        frames, masks, places = [], [], []
        for index, state in enumerate(states):
            jolt = rng.normal(0, 0.1, 2) * (index > 0 and rng.random() < 0.15)
            x, y = transform(view + np.column_stack([np.zeros((2, 2)), jolt]), *self._grid)
            if ripple and index:  # no real wall stays an ellipse
                x, y = (one + ripple * noise(rng, self.size_px / 4, self.size_px) for one in (x, y))
            frames.append(scene.draw(state, x, y, rng))
            masks.append(scene.coverage(which, state[which], x, y, step))
            places.append(transform(compose(from_own, chamber.to_own(state[which])), x, y))
        if self.sequences and not scene.dark_ground and rng.random() < 0.3:
            tissue_above = self._tissue_above(rng, 0.8)
            frames = [one * tissue_above for one in frames]
        clip = self._clip(frames, masks, view, places, restart)
        return replace(clip, bright=scene.dark_ground is not None)

    def _clip(
        self,
        frames: list[Array],
        masks: list[Array],
        view: Floats,
        places: list[tuple[Array, Array]] | None,
        restart: Array,
    ) -> Clip:
        """`places` has, for each pixel, where its tissue lies in the guide's scene."""
        cells = self.size_px // 4
        flows = np.zeros((len(frames), 2, cells, cells), np.float32)
        for flow, place in zip(flows, places or [], strict=False):
            for axis, moved in enumerate(transform(invert(view), *place)):
                flow[axis] = cv2.resize(moved - self._grid[axis], (cells, cells))
        spoiled = np.zeros(len(frames), bool)
        return Clip(np.stack(frames), np.stack(masks), flows, bool(places), restart, spoiled)

    def _attach(self, rng: np.random.Generator, clip: Clip, other: Clip) -> Array:
        """Another clip's ventricle, beating beside this one's."""
        shift = np.column_stack([np.eye(2), 0.42 * self.size_px * turn(rng.uniform(0, 7))[0]])
        x, y = transform(shift, *self._grid)
        frames = clip.frames.copy()
        for index, frame in enumerate(frames):
            cover = cv2.blur(sample(other.masks[index], x, y), (5, 5)) * (1 - clip.masks[index])
            frame += cover[..., None] * (sample(other.frames[index], x, y) - frame)
        return frames

    def _spoil(self, rng: np.random.Generator, frame: Array, other: Callable[..., Clip]) -> Array:
        kind = rng.integers(3)
        if kind == 0:
            return cv2.GaussianBlur(frame, (0, 0), self.size_px * rng.uniform(0.06, 0.3))
        if kind == 1:
            shift = self.size_px * rng.uniform(0.35, 0.6) * turn(rng.uniform(0, 7))[0]
            places = transform(np.column_stack([np.eye(2), shift]), *self._grid)
            return sample(frame, *places, cv2.BORDER_REFLECT)
        return np.asarray(other(still=True).frames[0, ::-1])
