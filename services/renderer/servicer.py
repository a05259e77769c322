"""RendererService."""

from stavos.blastocyst.report import render_blastocyst
from stavos.blastocyst.results import Morphology
from stavos.experiments.plate import Plate, Statistics
from stavos.heart.observation import Examined
from stavos.reports.recording import render_recording
from stavos.serving.limits import Gate
from stavos.serving.wire import from_message, to_array, to_message
from stavos.settings import File, Settings
from stavos.v1 import renderer_pb2 as pb


class RendererServicer:
    def __init__(self, workers: int = 1) -> None:
        self._gate = Gate(workers)

    def Render(self, request: pb.RenderRequest, context: object = None) -> pb.RenderResponse:
        hashes = {field.name: value for field, value in request.provenance.ListFields()}
        with self._gate.entered():
            hearts = [from_message(Examined, one) for one in request.hearts]
            files = render_recording(hearts, from_message(Settings, request.settings), hashes)
        return to_message(pb.RenderResponse, files=files)

    def RenderScreen(
        self, request: pb.RenderScreenRequest, context: object = None
    ) -> pb.RenderScreenResponse:
        from stavos.reports.screen import render_screen  # pandas is slow to import

        plate = from_message(Plate, request.plate)
        files = render_screen(plate, from_message(Statistics, request.statistics))
        return to_message(pb.RenderScreenResponse, files=files)

    def RenderBlastocyst(
        self, request: pb.RenderBlastocystRequest, context: object = None
    ) -> pb.RenderBlastocystResponse:
        image, morphology = (
            from_message(File, request.image),
            from_message(Morphology, request.morphology),
        )
        files = render_blastocyst(image, to_array(request.labels), morphology)
        return to_message(pb.RenderBlastocystResponse, files=files)
