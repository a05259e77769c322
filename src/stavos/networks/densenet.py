"""torchvision's DenseNet-201, up to its third dense block."""

import torch
from torch import Tensor, nn
from torchvision.models import densenet201

PRETRAINED = "timm/densenet201.tv_in1k"


class DenseNet(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).reshape(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).reshape(1, 3, 1, 1))
        whole = densenet201().features
        self.conv0, self.norm0 = whole.conv0, whole.norm0
        self.denseblock1, self.transition1 = whole.denseblock1, whole.transition1
        self.denseblock2, self.transition2 = whole.denseblock2, whole.transition2
        self.denseblock3 = whole.denseblock3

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
