"""What runs the models for the segmenter: this process, or Ray Serve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from stavos.arrays import Array
from stavos.errors import NotConfiguredError
from stavos.heart.observation import Crop, Description, Tracking
from stavos.heart.tracking import propagate
from stavos.networks.loading import load_model
from stavos.runtime.extras import require_extra
from stavos.settings import File

#: Clips in one batch. A GPU wants many frames; a CPU gains from few, and its replicas share work.
BATCH_CLIPS = {"cuda": 64, "cpu": 4}


@dataclass(frozen=True)
class Models:
    heart: str = "compact"
    device: str = "cpu"
    blastocyst: Path | None = None


class Backend(Protocol):
    def describe(self) -> Description: ...
    def segment(self, crop: Crop, check: Callable[[], None]) -> Tracking: ...
    def label_blastocyst(self, image: File) -> Array: ...
    def gpu_bytes(self) -> int: ...


class LocalBackend:
    def __init__(self, models: Models) -> None:
        self.model = load_model(models.heart, models.device)
        self._on_gpu, self._labeller = models.device == "cuda", None
        if models.blastocyst:
            require_extra("torch", "the blastocyst assay")
            from stavos.blastocyst.labelling import Labeller

            self._labeller = Labeller(models.blastocyst, models.device)

    def describe(self) -> Description:
        model = self.model
        return Description(model.crop_px, model.in_colour, model.sha256, self._labeller is not None)

    def segment(self, crop: Crop, check: Callable[[], None]) -> Tracking:
        return propagate(self.model, [crop], check)[0]

    def segment_many(self, crops: Sequence[Crop], check: Callable[[], None]) -> list[Tracking]:
        """As one batch; or in halves, and so on, where the batch does not fit in memory."""
        try:
            return propagate(self.model, crops, check)
        except MemoryError:
            if len(crops) == 1:
                raise
        half = len(crops) // 2
        return self.segment_many(crops[:half], check) + self.segment_many(crops[half:], check)

    def label_blastocyst(self, image: File) -> Array:
        if self._labeller is None:
            raise NotConfiguredError("the operator has configured no blastocyst weights")
        return self._labeller(image)

    def gpu_bytes(self) -> int:
        if not self._on_gpu:
            return 0
        import torch

        return torch.cuda.memory_reserved()
