"""Slow steps of a build, kept in a folder so that a stopped build goes on where it was."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors.numpy import load_file, save_file

from carcensus.cache import replacing
from carcensus.vision.encoder import Encoder
from carcensus.vision.networks.hub import Weights

CHUNK = 250


@dataclass(frozen=True)
class Work:
    folder: Path

    def kept(self, name: str, make: Callable[[], Weights]) -> Weights:
        path = self.folder / f"{name}.safetensors"
        if not path.exists():
            made = {key: np.ascontiguousarray(values) for key, values in make().items()}
            with replacing(path) as scratch:
                save_file(made, scratch)
        return load_file(path)

    def embedded(self, name: str, crops: Sequence[Image.Image], encoder: Encoder) -> NDArray[np.float32]:
        def chunk(start: int) -> NDArray[np.float32]:
            part = crops[start : start + CHUNK]
            return self.kept(f"{name}/{start}", lambda: {"rows": encoder.embed(part)})["rows"]

        return np.concatenate([chunk(start) for start in range(0, len(crops), CHUNK)])
