"""The first seven blocks of MobileNetV3-Large, on grey input, with batch norms folded in."""

import re

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.mobilenetv3 import InvertedResidual, InvertedResidualConfig

PRETRAINED = "timm/mobilenetv3_large_100.ra_in1k"
#: By timm's names: channels in, kernel, channels expanded and out, a gate, activation and stride.
_BLOCKS = {
    "0.0": (16, 3, 16, 16, False, "RE", 1),
    "1.0": (16, 3, 64, 24, False, "RE", 2),
    "1.1": (24, 3, 72, 24, False, "RE", 1),
    "2.0": (24, 5, 72, 40, True, "RE", 2),
    "2.1": (40, 5, 120, 40, True, "RE", 1),
    "2.2": (40, 5, 120, 40, True, "RE", 1),
    "3.0": (40, 3, 240, 80, False, "HS", 2),
}


def torchvision_name(key: str) -> str:
    """Model folders of format 1 name a block's layers by what they do, and not by their places."""

    def renamed(found: re.Match[str]) -> str:
        narrow, _, wide, _, gated, *_ = list(_BLOCKS.values())[int(found[1])]
        layers = ["expand"] * (wide > narrow) + ["depthwise", *["gate"] * gated, "project"]
        part = {"": "0", ".0": "fc1", ".2": "fc2"}[found[3]]
        return f"blocks.{found[1]}.block.{layers.index(found[2])}.{part}"

    return re.sub(r"blocks\.(\d)\.(expand|depthwise|gate|project)(\.[02]|)", renamed, key)


class MobileNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 16, 3, 2, 1)
        self.blocks = nn.ModuleList(
            InvertedResidual(InvertedResidualConfig(*block, 1, 1.0), None)
            for block in _BLOCKS.values()
        )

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
        for index, (name, (narrow, _, wide, _, gated, *_)) in enumerate(_BLOCKS.items()):
            ours, theirs = f"blocks.{index}", f"blocks.{name}"
            layers = {"depthwise": "conv_dw", "project": "conv_pw"}
            if wide > narrow:
                layers = {"expand": "conv_pw", "depthwise": "conv_dw", "project": "conv_pwl"}
            for number, (layer, conv) in enumerate(layers.items(), 1):
                fold(f"{ours}.{layer}", f"{theirs}.{conv}", f"{theirs}.bn{number}")
            for kind in ("weight", "bias") if gated else ():
                state[f"{ours}.gate.0.{kind}"] = source[f"{theirs}.se.conv_reduce.{kind}"]
                state[f"{ours}.gate.2.{kind}"] = source[f"{theirs}.se.conv_expand.{kind}"]
        self.load_state_dict({torchvision_name(key): value for key, value in state.items()})
