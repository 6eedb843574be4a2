"""The pretrained weights: pinned files on the model hub, of which only the needed bytes are fetched."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from carcensus.cache import cache_dir
from carcensus.download import download, file_sha256
from carcensus.progress import note

Weights = dict[str, NDArray]


@dataclass(frozen=True)
class HubFile:
    """A range of bytes in one revision of a hub file."""

    name: str
    repository: str
    revision: str
    byte_range: tuple[int, int]
    sha256: str
    remote_name: str = "model.safetensors"

    def path(self, *, verify: bool = True) -> Path:
        """The local copy, downloaded if it is missing or damaged."""
        path = cache_dir("models") / f"{self.name}-{self.sha256[:12]}"
        start, end = self.byte_range
        if path.exists() and (
            path.stat().st_size != end - start or (verify and file_sha256(path) != self.sha256)
        ):
            note(f"{path} is damaged, so it is fetched again.")
            path.unlink(missing_ok=True)
        if not path.exists():
            hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
            if end - start > 1e6:
                note(f"Downloading {self.name} from {self.repository} ({(end - start) / 1e6:,.0f} MB, once).")
            url = f"{hub}/{self.repository}/resolve/{self.revision}/{self.remote_name}"
            download(url, path, byte_range=self.byte_range, sha256=self.sha256, description=self.name)
        return path


_DETR = ("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b")
_SIGLIP = ("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2")

DETR = HubFile(
    "detector", *_DETR, (0, 166_587_896), "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81"
)
SIGLIP_INDEX = HubFile(
    "encoder-index", *_SIGLIP, (0, 49_024), "167617e55db5fb474d2078c2644c8cf53bc326a7a79b738054dd1f6acdd00777"
)
SIGLIP_TEXT = HubFile(
    "text-encoder",
    *_SIGLIP,
    (49_032, 1_129_264_008),
    "3603bc231e76de98d0788015815ef63dc1e893dea80c742c1b8e5e7565a5ff5a",
)
SIGLIP_IMAGE = HubFile(
    "image-encoder",
    *_SIGLIP,
    (1_129_264_008, 1_500_800_904),
    "18961e504f32bb65c0c1bb0ae3d0b23b7b2d587c733644d3df1be655b4a52fb5",
)
SIGLIP_TOKENIZER = HubFile(
    "tokenizer",
    *_SIGLIP,
    (0, 34_363_039),
    "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
    "tokenizer.json",
)


def load_weights(part: HubFile, *, index: HubFile, verify: bool = True) -> Weights:
    """Map the float tensors that lie in `part` of a safetensors file, whose header is in `index`."""
    data = np.memmap(part.path(verify=verify), np.uint8, mode="r")
    with index.path(verify=index != part).open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        shift = file.tell() - part.byte_range[0]
    weights = {}
    for name, entry in header.items():
        if entry.get("dtype") == "F32":
            start, end = (offset + shift for offset in entry["data_offsets"])
            if start >= 0 and end <= len(data):
                weights[name] = np.asarray(data[start:end]).view("<f4").reshape(entry["shape"])
    return weights


def renamed(weights: Weights, *prefixes: str) -> Weights:
    """Strip each of `prefixes`, in turn, from the names that have it."""
    for prefix in prefixes:
        weights = {name.removeprefix(prefix): tensor for name, tensor in weights.items()}
    return weights


def digest(weights: Weights) -> str:
    summary = hashlib.sha256()
    for name in sorted(weights):
        summary.update(name.encode())
        summary.update(np.ascontiguousarray(weights[name]).data)
    return summary.hexdigest()
