"""AnalyticsService."""

from stavos.blastocyst.morphology import measure_blastocyst
from stavos.experiments.plate import Plate
from stavos.heart.observation import Observation, Tracking
from stavos.heart.verdict import measure
from stavos.serving.wire import from_message, optional, to_array, to_message
from stavos.v1 import analytics_pb2 as pb


class AnalyticsServicer:
    def Measure(self, request: pb.MeasureRequest, context: object = None) -> pb.MeasureResponse:
        found = measure(
            from_message(Observation, request.observation),
            optional(Tracking, request, "tracking"),
            optional(Tracking, request, "atrium_tracking"),
        )
        return to_message(pb.MeasureResponse, measurements=found)

    def CompareWells(
        self, request: pb.CompareWellsRequest, context: object = None
    ) -> pb.CompareWellsResponse:
        # SciPy takes as long to import as a well takes to analyse.
        from stavos.experiments.comparison import compare_wells

        statistics = compare_wells(from_message(Plate, request.plate))
        return to_message(pb.CompareWellsResponse, statistics=statistics)

    def MeasureBlastocyst(
        self, request: pb.MeasureBlastocystRequest, context: object = None
    ) -> pb.MeasureBlastocystResponse:
        morphology = measure_blastocyst(to_array(request.labels), request.um_per_px or None)
        return to_message(pb.MeasureBlastocystResponse, morphology=morphology)
