"""ONNX Runtime, silent and on one thread."""

import os
from pathlib import Path

from stavos.arrays import Array
from stavos.errors import InputError


class Graph:
    """Called with its inputs in order, as the PyTorch module that it was exported from."""

    def __init__(self, path: Path) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # These graphs are too small to share among threads; recordings run side by side instead.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # its errors have no common base
            raise InputError(f"{path}: cannot be read as an ONNX graph") from error
        # Export drops inputs that a graph does not use, so each is named for its place.
        self._inputs = {one.name: int(one.name[2:]) for one in self._session.get_inputs()}
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, *inputs: Array) -> list[Array]:
        feed = {name: inputs[place] for name, place in self._inputs.items()}
        outputs: list[Array] = self._session.run(None, feed)
        return outputs
