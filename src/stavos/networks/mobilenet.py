"""The first seven blocks of MobileNetV3-Large, on grey input, with batch norms folded in."""

import torch
from torch import Tensor, nn
from torch.nn import functional

PRETRAINED = "timm/mobilenetv3_large_100.ra_in1k"
#: timm's name; channels in, expanded and out; kernel; stride; squeezed channels.
_BLOCKS = (
    ("0.0", 16, 16, 16, 3, 1, 0),
    ("1.0", 16, 64, 24, 3, 2, 0),
    ("1.1", 24, 72, 24, 3, 1, 0),
    ("2.0", 24, 72, 40, 5, 2, 24),
    ("2.1", 40, 120, 40, 5, 1, 32),
    ("2.2", 40, 120, 40, 5, 1, 32),
    ("3.0", 40, 240, 80, 3, 2, 0),
)


class _Block(nn.Module):
    def __init__(self, narrow: int, wide: int, out: int, kernel: int, stride: int, squeezed: int):
        super().__init__()
        self.expand = nn.Conv2d(narrow, wide, 1) if wide > narrow else None
        self.depthwise = nn.Conv2d(wide, wide, kernel, stride, kernel // 2, groups=wide)
        self.gate = None
        if squeezed:
            reduce, expand = nn.Conv2d(wide, squeezed, 1), nn.Conv2d(squeezed, wide, 1)
            self.gate = nn.Sequential(reduce, nn.ReLU(), expand, nn.Hardsigmoid())
        self.project = nn.Conv2d(wide, out, 1)
        self.activate = nn.Hardswish() if out >= 80 else nn.ReLU()
        self.residual = stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y = x if self.expand is None else self.activate(self.expand(x))
        y = self.activate(self.depthwise(y))
        if self.gate is not None:
            y = y * self.gate(y.mean((2, 3), keepdim=True))
        projected: Tensor = self.project(y)
        return x + projected if self.residual else projected


class MobileNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 16, 3, 2, 1)
        self.blocks = nn.ModuleList(_Block(*block[1:]) for block in _BLOCKS)

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Taps of 24, 40 and 80 channels at strides 4, 8 and 16."""
        x, taps = functional.hardswish(self.stem(grey)), []
        for block in self.blocks:
            x = block(x)
            taps.append(x)
        return taps[2], taps[5], taps[6]

    def load_pretrained(self) -> None:
        """Fetch the ImageNet weights from Hugging Face. Only training from scratch needs them."""
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        source = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        source["conv_stem.weight"] = source["conv_stem.weight"].sum(1, keepdim=True)
        state = {}

        def fold(ours: str, conv: str, norm: str) -> None:
            gain = source[f"{norm}.weight"] / torch.sqrt(source[f"{norm}.running_var"] + 1e-5)
            state[f"{ours}.weight"] = source[f"{conv}.weight"] * gain[:, None, None, None]
            state[f"{ours}.bias"] = source[f"{norm}.bias"] - source[f"{norm}.running_mean"] * gain

        fold("stem", "conv_stem", "bn1")
        for index, (name, narrow, wide, *_, squeezed) in enumerate(_BLOCKS):
            ours, theirs = f"blocks.{index}", f"blocks.{name}"
            layers = {"depthwise": "conv_dw", "project": "conv_pw"}
            if wide > narrow:
                layers = {"expand": "conv_pw", "depthwise": "conv_dw", "project": "conv_pwl"}
            for number, (layer, conv) in enumerate(layers.items(), 1):
                fold(f"{ours}.{layer}", f"{theirs}.{conv}", f"{theirs}.bn{number}")
            for kind in ("weight", "bias") if squeezed else ():
                state[f"{ours}.gate.0.{kind}"] = source[f"{theirs}.se.conv_reduce.{kind}"]
                state[f"{ours}.gate.2.{kind}"] = source[f"{theirs}.se.conv_expand.{kind}"]
        self.load_state_dict(state)
