"""Model packs: everything fitted on top of the hub's weights, as `pack.json` and `weights.safetensors`."""

import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from carcensus.cache import replacing
from carcensus.errors import InputError, StorageError
from carcensus.vision.networks.hub import Weights, digest

FORMAT_VERSION = 1
DATA: Path = Path(__file__).parent / "data"
BUILT_IN = ("street", "base")
"""`street` is the default. `base` holds nothing fitted on research-only data."""
CARD, TENSORS, CATALOG = "pack.json", "weights.safetensors", "catalog.csv"


@dataclass(frozen=True)
class Pack:
    """Tensors are named `part.name`, and each part may be absent. docs/models.md lists the parts."""

    card: dict[str, Any]
    """What it was trained on, and any settings that are not tensors."""
    tensors: Weights
    folder: Path | None = None

    def part(self, name: str) -> Weights:
        prefix = f"{name}."
        return {
            key.removeprefix(prefix): value for key, value in self.tensors.items() if key.startswith(prefix)
        }

    def with_part(self, name: str, tensors: Weights) -> Self:
        """A copy in which `tensors` take the place of the whole part."""
        others = {key: value for key, value in self.tensors.items() if not key.startswith(f"{name}.")}
        return replace(self, tensors=others | {f"{name}.{key}": value for key, value in tensors.items()})

    @cached_property
    def sha256(self) -> str:
        return digest(self.tensors)

    @property
    def hub_detector(self) -> str | None:
        """The name of the hub model that takes DETR's place, if any."""
        return self.card.get("hub", {}).get("detector")

    @property
    def hub_encoder(self) -> str | None:
        """The name of the hub model that takes SigLIP 2's place, if any."""
        return self.card.get("hub", {}).get("encoder")

    @property
    def catalog_path(self) -> Path | None:
        """The pack's own classes, if training added any."""
        return self.folder / CATALOG if self.folder and (self.folder / CATALOG).exists() else None

    def save(self, folder: Path) -> None:
        with replacing(folder / TENSORS) as scratch:
            save_file({name: np.ascontiguousarray(value) for name, value in self.tensors.items()}, scratch)
            scratch.chmod(0o644)
        with replacing(folder / CARD) as scratch:
            card = self.card | {"format_version": FORMAT_VERSION, "sha256": self.sha256}
            scratch.write_text(json.dumps(card, indent=2) + "\n", encoding="utf-8")


def load_pack(model: str | Path | Pack | None = None) -> Pack:
    """Open a built-in pack by name, a folder written by `train`, or "detector=NAME,encoder=NAME"."""
    if isinstance(model, Pack):
        return model
    if str(model).startswith(("detector=", "encoder=")):
        from carcensus.vision.hub_pack import hub_pack  # it builds on this module

        return hub_pack(str(model))
    folder = DATA / str(model or BUILT_IN[0]) if model is None or model in BUILT_IN else Path(model)
    if not (folder / CARD).is_file():
        raise InputError(
            f"The model must be {', '.join(BUILT_IN)} or a folder that holds {CARD}; got {str(model)!r}"
        )
    try:
        card = json.loads((folder / CARD).read_bytes())
        if card["format_version"] > FORMAT_VERSION:
            raise InputError(f"The model pack {folder} was written by a newer carcensus; upgrade to open it")
        pack = Pack(card, load_file(folder / TENSORS), folder)
    except (
        json.JSONDecodeError,
        UnicodeError,
        KeyError,
        TypeError,
        SafetensorError,
        FileNotFoundError,
    ) as error:
        raise StorageError(f"The model pack {folder} is damaged ({error}); copy or train it again") from None
    if pack.sha256 != card.get("sha256"):
        raise StorageError(
            f"The model pack {folder} is damaged (its weights do not match {CARD}); copy or train it again"
        )
    return pack


def shipped_ranges(network: str) -> Weights:
    """The int8 ranges of the hub's `detector`, `encoder` or `text` network."""
    return load_file(DATA / f"{network}-ranges.safetensors")
