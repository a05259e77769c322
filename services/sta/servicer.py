"""StaService."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from stavos.errors import InputError
from stavos.heart.chambers.finder import Finder
from stavos.heart.observation import Description
from stavos.heart.preparation import prepare
from stavos.recordings import open_recording
from stavos.recordings.footage import Footage
from stavos.serving.calls import current_call
from stavos.serving.limits import Gate
from stavos.serving.uploads import received_files, resolve_source
from stavos.serving.wire import from_message, to_message
from stavos.settings import Settings
from stavos.v1.sta_pb2 import PrepareHeader, PrepareRequest, PrepareResponse


class StaServicer:
    def __init__(self, finder: Finder, roots: Sequence[Path] | None, workers: int = 1) -> None:
        self._finder, self._roots, self._gate = finder, roots, Gate(workers)

    def Prepare(
        self, requests: Iterator[PrepareRequest], context: object = None
    ) -> PrepareResponse:
        header = next(requests, PrepareRequest()).header
        if not (header.settings.rhythm_only or 16 <= header.crop_px <= 1024):
            raise InputError("the first message must be a header with a crop of 16 to 1024 px")
        if header.source.uris:
            return self._prepare(header, resolve_source(header.source.uris, self._roots))
        with TemporaryDirectory(prefix="stavos-") as folder:
            paths = []
            for name, pieces in received_files(request.chunk for request in requests):
                paths.append(Path(folder, name))
                with paths[-1].open("wb") as file:
                    file.writelines(pieces)
            return self._prepare(header, paths)

    def _prepare(self, header: PrepareHeader, paths: list[Path]) -> PrepareResponse:
        settings = from_message(Settings, header.settings)
        selection = settings.selection
        with self._gate.entered():
            recording = open_recording(paths, selection, header.source.name)
            footage = Footage(recording, current_call().check)
            model = Description(header.crop_px, header.crop_in_colour, "")
            found = prepare(footage, settings, lambda: self._finder, model)
        return to_message(PrepareResponse, **vars(found))
