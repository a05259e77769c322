"""The library's stages as calls on the four services, in this process or across the network."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from stavos.arrays import Array
from stavos.blastocyst.results import Morphology
from stavos.experiments.plate import Plate, Statistics
from stavos.heart.analysis import Findings
from stavos.heart.observation import (
    Crop,
    Description,
    Measurements,
    Observation,
    Prepared,
    Tracking,
)
from stavos.serving.wire import from_message, to_array, to_message
from stavos.settings import File, Settings
from stavos.v1 import analytics_pb2, renderer_pb2, segmenter_pb2, sta_pb2
from stavos.v1.recording_pb2 import Chunk, Source

#: Calls a service's method with a request, or with an iterator of them.
Stage = Callable[[str, Any], Any]
STAGES = ("sta", "segmenter", "analytics", "renderer")


def in_process(servicer: object) -> Stage:
    return lambda method, request: getattr(servicer, method)(request)


@dataclass(frozen=True)
class Upload:
    """A recording on its way to sta: by its source's URIs, or as chunks."""

    source: Source
    chunks: Iterable[Chunk] = ()


class ServiceStages:
    def __init__(self, stages: Mapping[str, Stage]) -> None:
        self._sta, self._segmenter, self._analytics, self._renderer = (
            stages[name] for name in STAGES
        )

    def describe(self) -> Description:
        answer = self._segmenter("DescribeModel", segmenter_pb2.DescribeModelRequest())
        return from_message(Description, answer)

    def prepare(self, source: Upload, settings: Settings, model: Description) -> Prepared:
        header = to_message(
            sta_pb2.PrepareHeader,
            source=source.source,
            settings=settings,
            crop_px=model.crop_px,
            crop_in_colour=model.crop_in_colour,
        )
        chunks = (sta_pb2.PrepareRequest(chunk=chunk) for chunk in source.chunks)
        requests = chain([sta_pb2.PrepareRequest(header=header)], chunks)
        return from_message(Prepared, self._sta("Prepare", requests))

    def segment(self, crop: Crop) -> tuple[Tracking, str]:
        answer = self._segmenter("Segment", to_message(segmenter_pb2.SegmentRequest, crop=crop))
        return from_message(Tracking, answer.tracking), answer.model_sha256

    def measure(
        self, observation: Observation, tracking: Tracking | None, atrium: Tracking | None
    ) -> Measurements:
        request = to_message(
            analytics_pb2.MeasureRequest,
            observation=observation,
            tracking=tracking,
            atrium_tracking=atrium,
        )
        return from_message(Measurements, self._analytics("Measure", request).measurements)

    def render(self, findings: Findings, settings: Settings) -> list[File]:
        request = to_message(
            renderer_pb2.RenderRequest,
            hearts=findings.hearts,
            settings=settings,
            provenance=findings.hashes,
        )
        return self._files("Render", request)

    def compare_wells(self, plate: Plate) -> Statistics:
        request = to_message(analytics_pb2.CompareWellsRequest, plate=plate)
        return from_message(Statistics, self._analytics("CompareWells", request).statistics)

    def render_screen(self, plate: Plate, statistics: Statistics) -> list[File]:
        request = to_message(renderer_pb2.RenderScreenRequest, plate=plate, statistics=statistics)
        return self._files("RenderScreen", request)

    def label_blastocyst(self, image: File) -> Array:
        request = to_message(segmenter_pb2.SegmentBlastocystRequest, image=image)
        labels: Array = to_array(self._segmenter("SegmentBlastocyst", request).labels)
        return labels

    def measure_blastocyst(self, labels: Array, um_per_px: float | None) -> Morphology:
        request = to_message(
            analytics_pb2.MeasureBlastocystRequest, labels=labels, um_per_px=um_per_px
        )
        return from_message(Morphology, self._analytics("MeasureBlastocyst", request).morphology)

    def render_blastocyst(self, image: File, labels: Array, found: Morphology) -> list[File]:
        request = to_message(
            renderer_pb2.RenderBlastocystRequest, image=image, labels=labels, morphology=found
        )
        return self._files("RenderBlastocyst", request)

    def _files(self, method: str, request: Any) -> list[File]:
        return [from_message(File, one) for one in self._renderer(method, request).files]
