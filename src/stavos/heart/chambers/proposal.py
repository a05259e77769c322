"""The STA frame with our outline, for a person to correct."""

from io import BytesIO
from pathlib import Path

from PIL import Image

from stavos.heart.analysis import Stages, examine
from stavos.outlines.writing import labelme_document
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.settings import File, Settings


def guide_files(stages: Stages[Footage], source: Path, settings: Settings) -> list[File]:
    """NAME_FRAME.png and NAME_FRAME.json. Where no ventricle is found: frame 0, with no outline."""
    footage = Footage(open_recording(source, settings.selection))
    found = examine(stages, footage, settings).hearts[0]
    frame, polygon = found.observation.guide_frame or 0, found.observation.guide_polygon
    pixels = footage.frame(frame)
    Image.fromarray(footage.exposure(pixels[None])(pixels)).save(png := BytesIO(), "PNG")
    stem = f"{source.stem if source.is_file() else source.resolve().name}_{frame}"
    polygons = {"ventricle": polygon.reshape(-1, 2)} if len(polygon) else {}
    document = labelme_document(polygons, footage.shape, f"{stem}.png", png.getvalue())
    return [File(f"{stem}.png", png.getvalue()), File(f"{stem}.json", document)]
