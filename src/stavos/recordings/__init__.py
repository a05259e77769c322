"""Open the files that labs have, each through its field's usual library."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from stavos.errors import InputError
from stavos.recordings.names import readable
from stavos.recordings.parts import parts_of
from stavos.recordings.recording import Recording
from stavos.settings import Selection

_READERS = {
    **dict.fromkeys((".avi", ".mp4", ".m4v", ".mov", ".mkv", ".webm"), "video"),
    **dict.fromkeys((".wmv", ".asf", ".mpg", ".mpeg", ".gif"), "video"),
    **dict.fromkeys((".tif", ".tiff", ".btf"), "tiff"),
    ".nd2": "nikon",
    ".czi": "zeiss",
    ".lif": "leica",
}
SUFFIXES = tuple(_READERS)


def open_recording(
    source: Path | list[Path], selection: Selection | None = None, name: str = ""
) -> Recording:
    """Read the header of a video, a stack, a folder of frames or a list of frames."""
    paths = source if isinstance(source, list) else parts_of(source)
    name = readable(name or (paths[0] if len(paths) == 1 else paths[0].absolute().parent).name)
    suffix = paths[0].suffix.lower()
    try:
        if len(paths) == 1 and suffix not in _READERS:
            raise InputError(
                f"is not a recording; give a folder of frames or {', '.join(SUFFIXES)}"
            )
        module = import_module(f"{__name__}.{_READERS[suffix] if len(paths) == 1 else 'folder'}")
        recording: Recording = module.read(
            paths[0] if len(paths) == 1 else paths, selection or Selection()
        )
    except InputError as error:
        raise InputError(readable(f"{name}: {error}")) from error
    except ModuleNotFoundError as error:
        raise InputError(f"{name}: this format needs the [formats] extra") from error
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"{name}: cannot be read; it is damaged, or is no {suffix} file"
        ) from error
    return replace(recording, name=name, files=paths)
