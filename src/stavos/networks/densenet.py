"""DenseNet-201 up to its third dense block, under torchvision's names."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

PRETRAINED = "timm/densenet201.tv_in1k"
_GROWTH = 32


def _layers(**named: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(named))


class _DenseBlock(nn.ModuleDict):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        for index in range(depth):
            self[f"denselayer{index + 1}"] = _layers(
                norm1=nn.BatchNorm2d(channels + index * _GROWTH),
                relu1=nn.ReLU(),
                conv1=nn.Conv2d(channels + index * _GROWTH, 4 * _GROWTH, 1, bias=False),
                norm2=nn.BatchNorm2d(4 * _GROWTH),
                relu2=nn.ReLU(),
                conv2=nn.Conv2d(4 * _GROWTH, _GROWTH, 3, padding=1, bias=False),
            )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.values():
            x = torch.cat([x, layer(x)], 1)
        return x


def _transition(channels: int) -> nn.Sequential:
    return _layers(
        norm=nn.BatchNorm2d(channels),
        relu=nn.ReLU(),
        conv=nn.Conv2d(channels, channels // 2, 1, bias=False),
        pool=nn.AvgPool2d(2),
    )


class DenseNet(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).reshape(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).reshape(1, 3, 1, 1))
        self.conv0, self.norm0 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.denseblock1, self.transition1 = _DenseBlock(64, 6), _transition(256)
        self.denseblock2, self.transition2 = _DenseBlock(128, 12), _transition(512)
        self.denseblock3 = _DenseBlock(256, 48)

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From RGB of 0 to 1, taps of 256, 512 and 1792 channels at strides 4, 8 and 16."""
        x = torch.relu(self.norm0(self.conv0((rgb - self.mean) / self.std)))
        tap4 = self.denseblock1(nn.functional.max_pool2d(x, 3, 2, 1))
        tap8 = self.denseblock2(self.transition1(tap4))
        return tap4, tap8, self.denseblock3(self.transition2(tap8))

    def load_pretrained(self) -> None:
        """Fetch the ImageNet weights from Hugging Face. Only training from scratch needs them."""
        from huggingface_hub import hf_hub_download
        from safetensors.torch import load_file

        source = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
        own = {"mean": self.mean, "std": self.std}
        keys = self.state_dict()
        self.load_state_dict(
            {key: own[key] if key in own else source[f"features.{key}"] for key in keys}
        )
