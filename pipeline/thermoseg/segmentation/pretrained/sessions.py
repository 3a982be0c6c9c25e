"""ONNX networks, loaded once for each process."""

from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import numpy as np

from thermoseg.array_types import Bytes
from thermoseg.errors import UsageError
from thermoseg.segmentation.method import Arrays
from thermoseg.segmentation.pretrained.views import Picture

MOST_SESSIONS = 16

_recent: dict[int, tuple[Bytes, Any]] = {}  # holding each array keeps its id from being reused


@cache
def shipped(package: str = __package__) -> Arrays:
    """Return the ONNX files "finder" and "outliner" from the folder of `package`, as arrays of bytes."""
    folder = files(package)
    return {
        name: np.frombuffer((folder / f"{name}.onnx").read_bytes(), np.uint8)
        for name in ("finder", "outliner")
    }


def predict(onnx: Bytes, view: Picture) -> list[Picture]:
    """Run the network whose ONNX file's bytes are in `onnx` on one picture, and return its outputs."""
    return [output[0] for output in _session(onnx).run(None, {"picture": view[None, None]})]


def _session(onnx: Bytes) -> Any:
    """Return the onnxruntime session of the network whose file's bytes are in `onnx`.

    It is found by the array's identity where possible: reading the bytes would cost as much as running it.
    """
    known = _recent.get(id(onnx))
    if known is None:
        if len(_recent) >= MOST_SESSIONS:
            _recent.clear()
        known = _recent[id(onnx)] = onnx, _load(onnx.tobytes())
    return known[1]


@lru_cache(maxsize=MOST_SESSIONS)
def _load(onnx: bytes) -> Any:
    import onnxruntime

    # For older Windows builds, which ignore ORT_DISABLE_TELEMETRY, and programs that imported it before us.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no other base
        raise UsageError("the model is damaged: onnxruntime cannot load it") from error
