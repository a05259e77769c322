"""The network of the STAVOS paper (section 3.3), which takes its authors' checkpoints."""

import re

from torch import Tensor

from stavos.networks.decoder import Stage
from stavos.networks.densenet import DenseNet
from stavos.networks.matching import Matcher
from stavos.networks.stavos import Prediction, Stavos, Tensors

_AUTHORS_NAMES = (
    (r"^(module\.)?(vos\.)?", ""),
    (r"^dsf\.", "matcher.nearness."),
    (r"^matcher\.conv\.conv\.", "matcher.project."),
    (r"^decoder\.conv(\d)\.conv\.", r"stage\1.reduce."),
    (r"^decoder\.blend(\d)\.conv\.", r"stage\1.blend."),
    (r"^decoder\.deconv(\d)\.deconv\.", r"stage\1.enlarge."),
    (r"^decoder\.cbam(\d)\.conv1\.conv\.", r"stage\1.cbam.mix."),
    (r"^decoder\.cbam(\d)\.conv2\.0\.conv\.", r"stage\1.cbam.channel.0."),
    (r"^decoder\.cbam(\d)\.conv2\.1\.conv\.", r"stage\1.cbam.channel.2."),
    (r"^decoder\.cbam(\d)\.conv3\.0\.conv\.", r"stage\1.cbam.spatial.0."),
    (r"^decoder\.cbam(\d)\.conv3\.1\.conv\.", r"stage\1.cbam.spatial.2."),
)


def our_name(authors_name: str) -> str:
    for pattern, replacement in _AUTHORS_NAMES:
        authors_name = re.sub(pattern, replacement, authors_name)
    return authors_name


class Paper(Stavos):
    kind = "paper"
    #: This shows the ventricle at about the size that it has in the authors' 640 x 480 videos.
    crop_px = 320
    in_colour = True
    takes_any_size = True
    sharpening = 2.0

    def __init__(self) -> None:
        super().__init__()
        self.encoder = DenseNet().requires_grad_(False)
        self.matcher = Matcher(1792, 512)
        self.stage1 = Stage(1792, 10 + 2, 256, 2)
        self.stage2 = Stage(512, 2, 256, 2)
        self.stage3 = Stage(256, 2, 256, 2, stride=4)

    def encode(self, frames: Tensor) -> Tensors:
        tap4, tap8, tap16 = self.encoder(frames.permute(0, 3, 1, 2) / 255)
        return self.matcher.key(tap16), tap16, tap8, tap4

    def class_logits(self, features: Tensors, scores: Tensor, previous: Tensor) -> Tensor:
        """B x 2 x H x W, background first."""
        _, tap16, tap8, tap4 = features
        logits: Tensor = self.stage3(tap4, self.stage2(tap8, self.stage1(tap16, scores, previous)))
        return logits

    def decode(
        self, features: Tensors, guide: Tensors, distance: Tensor, scores: Tensor, previous: Tensor
    ) -> Prediction:
        both = self.class_logits(features, scores, previous).float()
        logits = both[:, 1:] - both[:, :1]
        # This network does not judge itself: take the IoU that its own probabilities expect.
        belief, drawn = logits.detach().sigmoid(), (logits > 0).float()
        overlap = (belief * drawn).sum((1, 2, 3))
        return Prediction(logits, overlap / ((belief + drawn).sum((1, 2, 3)) - overlap + 1))
