"""The STA frame with our outline, for a person to correct."""

from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from stavos.heart.chambers.finder import finder_for
from stavos.heart.observation import Description
from stavos.heart.preparation import prepare
from stavos.imaging.geometry import paste
from stavos.outlines.reading import labelme_document
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.settings import File, Settings

_CROP_PX = 96


def guide_files(source: Path, settings: Settings) -> list[File]:
    """NAME_FRAME.png and NAME_FRAME.json. Where no ventricle is found: frame 0, with no outline."""
    selection = settings.selection
    footage = Footage(open_recording(source, selection))
    found = prepare(
        footage, settings, lambda: finder_for("compact"), Description(_CROP_PX, False, "")
    ).hearts[0]
    frame, mask = 0, np.zeros(footage.shape, np.uint8)
    if found.crop:
        frame = found.crop.guide_frame
        mask = paste(
            found.crop.guide_mask, found.observation.placements(_CROP_PX)[frame], footage.shape
        )
    pixels = footage.frame(frame)
    Image.fromarray(footage.exposure(pixels[None])(pixels)).save(png := BytesIO(), "PNG")
    stem = f"{source.stem if source.is_file() else source.resolve().name}_{frame}"
    document = labelme_document(mask, f"{stem}.png", png.getvalue())
    return [File(f"{stem}.png", png.getvalue()), File(f"{stem}.json", document)]
