"""SegmenterService."""

from collections.abc import Callable

from stavos.heart.observation import Crop
from stavos.heart.tracking import check_crop
from stavos.networks.backend import Backend
from stavos.serving.calls import current_call
from stavos.serving.wire import from_message, to_message
from stavos.settings import File
from stavos.v1 import segmenter_pb2 as pb


class SegmenterServicer:
    def __init__(
        self, backend: Backend, count_frames: Callable[[int], None] = lambda _: None
    ) -> None:
        self._backend, self._description = backend, backend.describe()
        self._count_frames = count_frames

    def DescribeModel(
        self, request: pb.DescribeModelRequest, context: object = None
    ) -> pb.DescribeModelResponse:
        return to_message(pb.DescribeModelResponse, **vars(self._description))

    def Segment(self, request: pb.SegmentRequest, context: object = None) -> pb.SegmentResponse:
        crop, model = from_message(Crop, request.crop), self._description
        check_crop(crop, model.crop_px, model.crop_in_colour)
        tracking = self._backend.segment(crop, current_call().check)
        self._count_frames(tracking.key_frame_count)
        return to_message(pb.SegmentResponse, tracking=tracking, model_sha256=model.model_sha256)

    def SegmentBlastocyst(
        self, request: pb.SegmentBlastocystRequest, context: object = None
    ) -> pb.SegmentBlastocystResponse:
        labels = self._backend.label_blastocyst(from_message(File, request.image))
        return to_message(pb.SegmentBlastocystResponse, labels=labels)
