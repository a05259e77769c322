"""The compact STAVOS that ships.

It matches templates and decodes through CBAM stages as the paper's network does. Its decoder gives
a flow, and the mask is the guide's outline carried along that flow. So it measures the wall's
motion whatever the heart's health, keeps the guide's convention, and cannot drift.

A larva is clear, so skin that lies still shows through the wall that moves, and would hold the
outline back. The network therefore follows two layers: the frame, and the frame less the clip's
mean picture, from which all that lies still is gone. Both fade out a little beyond the guide's
outline, so that neither the other chamber nor the frame's edge can sway the result.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stavos.networks.decoder import Stage
from stavos.networks.flow import Blur, Correlation, LucasKanade, Warp, resize, slopes
from stavos.networks.matching import Matcher, unit
from stavos.networks.mobilenet import MobileNet
from stavos.networks.stavos import Prediction, Stavos, Tensors

#: Log odds for each pixel of distance from the outline.
_EDGE_SLOPE = 3.0


class Compact(Stavos):
    kind = "compact-2"
    crop_px = 80
    # Grey alone: colour cameras and grey ones get the same outline, and red blood cannot lead it.
    in_colour = False
    averages_same_phase = True
    sees_context = True
    sharpening = 1.0

    def __init__(self) -> None:
        super().__init__()
        self.encoder = MobileNet().requires_grad_(False)
        self._layers = layers = 1 + self.sees_context
        self.detail = nn.Conv2d(layers, 8 * layers, 6, 2, 2)
        with torch.no_grad():  # each layer's texture starts from that layer alone
            self.detail.weight[:4] *= torch.eye(layers).repeat_interleave(4 // layers, 0)[
                ..., None, None
            ]
        self.texture = nn.Conv2d(8 * layers, 4, 3, padding=1)
        self.detail4 = nn.Conv2d(8 * layers, 16, 4, 2, 1)
        self.embed4 = nn.Conv2d(24 + 16, 16, 1)
        self.detail8 = nn.Conv2d(16, 24, 4, 2, 1)
        self.embed8 = nn.Conv2d(40 + 24, 32, 1)
        self.matcher = Matcher(80, 32)
        self.correlate = Correlation(self.crop_px // 8)
        self.stage16 = Stage(2 * 80, 10 + 2 + 1 + 25 + 8, 64, 22, gate_width=4)
        self.stage8 = Stage(2 * 32, 22 + 25 + 1 + 8, 48, 16, gate_width=4)
        self.stage4 = Stage(2 * 16, 16 + 6 * layers + 3, 24, 8, stride=1, gate_width=4)
        self.filling = nn.Conv2d(3, 8, 4, 2, 1)
        self.judge = nn.Sequential(nn.Linear(64 + 2 * layers, 32), nn.ReLU(), nn.Linear(32, 1))
        self.warp2, self.warp4 = (Warp(self.crop_px // stride, self.crop_px) for stride in (2, 4))
        self.blur = Blur(self.crop_px)
        self.local = LucasKanade(self.crop_px // 4, reach=0.8)
        self.wide = LucasKanade(self.crop_px // 4, reach=1.6)

    def encode(self, frames: Tensor) -> Tensors:
        grey = frames.permute(0, 3, 1, 2).float()
        if self.sees_context:
            grey, near = grey[:, :2], grey[:, 2:] / 255
            level = (grey * near).sum((2, 3), keepdim=True) / (near.sum((2, 3), keepdim=True) + 1)
            grey = level + near * (grey - level)
        shade = functional.avg_pool2d(grey[:, :1], 4)
        shade = (shade / (shade.mean((2, 3), keepdim=True) + 1) + 0.15).log()
        grey = grey - grey.mean((2, 3), keepdim=True)
        grey = grey / (grey[:, :1].square().mean((2, 3), keepdim=True) + 1).sqrt()
        tap4, tap8, tap16 = (0.25 * tap for tap in self.encoder(grey[:, :1]))
        if self.sees_context:
            grey = torch.cat([grey[:, :1], grey[:, :1] - grey[:, 1:]], 1)
        # The wall is faint beside an eye or an oil drop, so fine detail is scaled by its
        # neighbourhood's contrast.
        fine = grey - self.blur(grey)
        fine = fine / (self.blur(fine.abs()) + 0.03)
        detail = self.detail(fine)
        detail4 = torch.relu(self.detail4(torch.relu(detail)))
        embed4 = self.embed4(torch.cat([tap4, detail4], 1))
        embed8 = self.embed8(torch.cat([tap8, self.detail8(embed4)], 1))
        texture = (detail[:, :4] + self.texture(torch.relu(detail))).float().contiguous()
        return self.matcher.key(tap16), tap16, embed8, embed4, texture, shade

    def _by_layer(self, maps: Tensor) -> Tensor:
        """Each layer's share of the channels, as a row of its own."""
        return maps.reshape(-1, maps.shape[1] // self._layers, *maps.shape[2:])

    def _joined(self, maps: Tensor) -> Tensor:
        return maps.reshape(-1, maps.shape[1] * self._layers, *maps.shape[2:])

    def decode(
        self, features: Tensors, guide: Tensors, distance: Tensor, scores: Tensor, previous: Tensor
    ) -> Prediction:
        _, tap16, embed8, embed4, texture, shade = features
        _, guide16, guide8, guide4, guide_texture, guide_shade = guide
        shape4 = functional.avg_pool2d(distance, 4) / 12
        shape8, shape16 = (functional.avg_pool2d(shape4, factor) for factor in (2, 4))
        # Where blood has left and where it has arrived looks alike in every embryo.
        change = 3 * torch.tanh(5 * (shade - guide_shade))
        side = torch.tanh(3 * shape4)
        filling = torch.relu(self.filling(torch.cat([change, change * side, side], 1)))
        matches = 2 * self.correlate(unit(embed8, 1), unit(guide8, 1))
        hidden8 = self.stage16(
            torch.cat([tap16, guide16], 1),
            scores,
            previous,
            shape16,
            functional.avg_pool2d(matches, 2),
            functional.avg_pool2d(filling, 2),
        )
        hidden4 = self.stage8(torch.cat([embed8, guide8], 1), hidden8, matches, shape8, filling)

        # Flows are fractions of a pixel, which bf16 would round away.
        with torch.autocast(distance.device.type, enabled=False):
            coarse = 8 * self.local.smooth(resize(hidden8[:, :2].float(), self.crop_px // 4))
            # The crop is centred on the ventricle, so one number can shrink the whole outline.
            within = (side + 1) / (side + 1).sum((2, 3), keepdim=True)
            squeeze = (hidden4[:, 2:3].float() * within).sum((2, 3), keepdim=True)
            middle = coarse + 4 * self.local.smooth(hidden4[:, :2].float())
            middle = middle + 24 * squeeze * self.warp4.centres
            texture = self._by_layer(texture)
            slope_x, slope_y = slopes(texture, 2)

            def terms(flow: Tensor) -> Tensor:
                warped = self._by_layer(self.warp2(guide_texture, flow.detach()))
                return self.local.terms(texture, slope_x, slope_y, warped)

            first = terms(middle)
            shape = self.warp4(shape4, middle.detach())
            energy = torch.cat([first[:, :1] + first[:, 2:3], first[:, 5:]], 1)
            local, wide, energy = map(self._joined, (self.local(first), self.wide(first), energy))
            clues = local, wide, 0.5 * (energy + 0.01).log(), shape
            warped4 = self.warp4(guide4, middle.detach())
        inside = (shape + 0.5).clamp(0, 1)
        hidden = self.stage4(
            torch.cat([embed4, warped4], 1), hidden4, *clues, inside, change
        ).float()
        with torch.autocast(distance.device.type, enabled=False):
            flow = middle + 2 * self.local.smooth(hidden[:, :2])
            # The network says which cells show the wall itself, not blood or the skin above it.
            trust = 4 * torch.sigmoid(2 * hidden[:, 2 : 2 + self._layers] - 1)
            trusted = self._joined(self._by_layer(trust) * terms(flow))
            flow = flow + self.wide(torch.stack(trusted.chunk(self._layers, 1)).sum(0))
            logits = resize(_EDGE_SLOPE * self.warp2(distance, flow), self.crop_px)

            evidence = torch.cat(
                [hidden4.float(), hidden[:, 3:], energy.log1p(), flow.abs() / 8], 1
            )
            evidence = (evidence * inside).sum((2, 3)) / (inside.sum((2, 3)) + 1)
            whole = torch.cat([hidden8[:, 6:], matches], 1).float().mean((2, 3))
            confidence = self.judge(torch.cat([evidence, whole], 1))[:, 0].sigmoid()
        return Prediction(logits, confidence, (middle, flow))


class OneLayer(Compact):
    """The network in model folders of format 1."""

    kind = "compact"
    crop_px = 96
    sees_context = False
