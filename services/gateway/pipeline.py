"""The one way through the stages, whether they are in this process or across the network."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

from stavos.plates.plate import Plate
from stavos.serving.wire import to_message
from stavos.v1 import analytics_pb2, renderer_pb2, segmenter_pb2, sta_pb2
from stavos.v1.blastocyst_pb2 import Morphology
from stavos.v1.recording_pb2 import Chunk, File, Settings, Source
from stavos.v1.results_pb2 import Summary

#: Calls a service's method with a request, or with an iterator of them.
Stage = Callable[[str, Any], Any]
STAGES = ("sta", "segmenter", "analytics", "renderer")


def in_process(servicer: object) -> Stage:
    return lambda method, request: getattr(servicer, method)(request)


class Pipeline:
    """It passes messages on unopened, so that the gateway needs none of the stages' libraries."""

    def __init__(self, stages: Mapping[str, Stage]) -> None:
        self._sta, self._segmenter, self._analytics, self._renderer = (
            stages[name] for name in STAGES
        )

    def describe(self) -> segmenter_pb2.DescribeModelResponse:
        request = segmenter_pb2.DescribeModelRequest()
        model: segmenter_pb2.DescribeModelResponse = self._segmenter("DescribeModel", request)
        return model

    def analyze(
        self, source: Source, settings: Settings, chunks: Iterable[Chunk] = ()
    ) -> tuple[Summary, list[File]]:
        model = self.describe()
        header = sta_pb2.PrepareHeader(
            source=source,
            settings=settings,
            crop_px=model.crop_px,
            crop_in_colour=model.crop_in_colour,
        )
        requests = (sta_pb2.PrepareRequest(chunk=chunk) for chunk in chunks)
        found = self._sta("Prepare", chain([sta_pb2.PrepareRequest(header=header)], requests))
        tracking, model_sha256 = None, model.model_sha256
        if found.HasField("crop"):
            segmented = self._segmenter("Segment", segmenter_pb2.SegmentRequest(crop=found.crop))
            tracking, model_sha256 = segmented.tracking, segmented.model_sha256
        request = analytics_pb2.MeasureRequest(clip=found.clip, tracking=tracking)
        measurements = self._analytics("Measure", request).measurements
        rendering = renderer_pb2.RenderRequest(
            clip=found.clip,
            tracking=tracking,
            preview=found.preview,
            measurements=measurements,
            settings=settings,
            provenance=renderer_pb2.Provenance(
                input_sha256=found.input_sha256,
                model_sha256=model_sha256,
                finder_sha256=found.finder_sha256,
            ),
        )
        return measurements.summary, list(self._renderer("Render", rendering).files)

    def analyze_blastocyst(
        self, image: File, um_per_px: float | None
    ) -> tuple[Morphology, list[File]]:
        request = segmenter_pb2.SegmentBlastocystRequest(image=image)
        labels = self._segmenter("SegmentBlastocyst", request).labels
        measuring = analytics_pb2.MeasureBlastocystRequest(labels=labels, um_per_px=um_per_px)
        morphology = self._analytics("MeasureBlastocyst", measuring).morphology
        rendering = renderer_pb2.RenderBlastocystRequest(
            image=image, labels=labels, morphology=morphology
        )
        return morphology, list(self._renderer("RenderBlastocyst", rendering).files)

    def report(self, plate: Plate) -> list[File]:
        request = to_message(analytics_pb2.CompareWellsRequest, plate=plate)
        statistics = self._analytics("CompareWells", request).statistics
        rendering = renderer_pb2.RenderScreenRequest(plate=request.plate, statistics=statistics)
        return list(self._renderer("RenderScreen", rendering).files)
