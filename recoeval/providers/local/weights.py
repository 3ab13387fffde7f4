"""Reading a safetensors file: a JSON header, then the tensors' bytes."""

import json
from pathlib import Path

import numpy as np

from recoeval.core.arrays import Vectors

_FLOATS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def read_weights(path: Path) -> dict[str, Vectors]:
    """The floating-point tensors, as float32. numpy has no bfloat16, so that is widened here.

    They may be views of the file, so copy those that are kept.
    """
    content = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    weights = {}
    for name, entry in json.loads(content[8:start].tobytes()).items():
        if entry.get("dtype") in _FLOATS:
            first, last = entry["data_offsets"]
            values = np.frombuffer(content[start + first : start + last], _FLOATS[entry["dtype"]])
            if entry["dtype"] == "BF16":
                values = (values.astype(np.uint32) << 16).view(np.float32)
            weights[name] = values.astype(np.float32, copy=False).reshape(entry["shape"])
    return weights
