"""Label a blastocyst's tissues."""

from pathlib import Path

import cv2
import numpy as np
import torch

from stavos.arrays import Array
from stavos.blastocyst.btformer import load_btformer
from stavos.blastocyst.tissues import read_grey
from stavos.settings import File


class Labeller:
    def __init__(self, weights: Path, device: str) -> None:
        network, self.metadata = load_btformer(weights)
        self._network, self._device = network.to(device), device

    def __call__(self, image: File) -> Array:
        """uint8, at the image's size."""
        grey, size = read_grey(image), self._network.design.size_px
        small = cv2.resize(grey, (size, size), interpolation=cv2.INTER_AREA).astype(np.float32)
        with torch.inference_mode():
            logits = self._network(torch.from_numpy(small)[None, None].to(self._device))[0]
        planes = [cv2.resize(one, grey.shape[::-1]) for one in logits[0].cpu().numpy()]
        return np.asarray(np.argmax(planes, 0), np.uint8)
