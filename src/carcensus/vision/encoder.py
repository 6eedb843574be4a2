"""Crops to embeddings, with SigLIP 2's image tower."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from carcensus.vision.detections import EMBEDDING_SIZE
from carcensus.vision.hub_models import hub_encoder
from carcensus.vision.networks import hub, runtime, siglip
from carcensus.vision.networks.hub import Weights
from carcensus.vision.pack import Pack, shipped_ranges

Grid = tuple[int, int]
"""Rows and columns of patches."""

SMALL_GRID, LARGE_GRID = (5, 7), (7, 9)
SMALL_BELOW_PX = 90
"""A crop under this size holds no more detail than the small grid does."""
UNADAPTED_FAST_GRID = (10, 10)
FUSED_BELOW_PX = 130
"""The distilled encoder has learnt to see past low resolution, so `best` asks it too about smaller crops."""


def unit_rows(vectors: NDArray) -> NDArray[np.float32]:
    return (vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)).astype(np.float32)


def as_pixels(crops: Sequence[Image.Image], grid: Grid) -> NDArray[np.uint8]:
    """Stretch each crop over the grid, as SigLIP 2 was trained."""
    size = (grid[1] * siglip.PATCH_PX, grid[0] * siglip.PATCH_PX)
    return np.stack([np.asarray(crop.resize(size, Image.Resampling.BILINEAR)) for crop in crops])


def positions_name(grid: Grid) -> str:
    return f"positions.{grid[0]}x{grid[1]}"


def adapted_weights(grid: Grid, adapter: Weights) -> Weights:
    """The hub's weights plus an adapter: `X.up @ X.down` adds to `X.weight`, the rest to its namesake."""
    weights = siglip.image_weights()
    own_positions = adapter.get(positions_name(grid), 0)
    weights[siglip.POSITIONS] = siglip.resampled_positions(weights[siglip.POSITIONS], grid) + own_positions
    for name, change in adapter.items():
        if name.endswith(".up"):
            layer = name.removesuffix(".up")
            low_rank = change.astype(np.float32) @ adapter[f"{layer}.down"].astype(np.float32)
            weights[f"{layer}.weight"] = weights[f"{layer}.weight"] + low_rank
        elif name in weights:
            weights[name] = weights[name] + change.astype(np.float32)
    return weights


def image_network(grid: Grid, adapter: Weights, ranges: Weights | None) -> runtime.Network:
    return runtime.Network(
        name=f"encoder-{grid[0]}x{grid[1]}",
        forward=siglip.image_tower,
        load_weights=partial(adapted_weights, grid, adapter),
        identity=hub.SIGLIP_IMAGE.sha256 + hub.digest(adapter),
        inputs=[(np.uint8, (grid[0] * siglip.PATCH_PX, grid[1] * siglip.PATCH_PX, 3))],
        ranges=ranges,
    )


def encoder_ranges(crops: Sequence[Image.Image], grid: Grid, adapter: Weights) -> Weights:
    """The int8 ranges of an adapted encoder. The pooling layers read one token, and stay fp32."""
    samples = [[as_pixels([crop], grid)] for crop in crops]
    ranges = runtime.measure_ranges(image_network(grid, adapter, None), samples)
    return {name: values for name, values in ranges.items() if name.startswith(("encoder", "head.key_value"))}


def is_fused(crop: Image.Image) -> bool:
    return crop.width * crop.height < FUSED_BELOW_PX**2


class Encoder:
    """`best` reads 196 patches of a crop. `fast` reads 35 or 63, through the pack's distilled adapter."""

    def __init__(
        self, pack: Pack, *, quality: str, device: str = "cpu", workers: int = 1, int8: bool = True
    ) -> None:
        self._hub_name, self._device = pack.hub_encoder, device
        adapter = pack.part(f"{quality}_adapter")
        if quality == "best":
            self._small = self._large = siglip.FULL_GRID
        elif adapter:
            self._small, self._large = SMALL_GRID, LARGE_GRID
        else:
            self._small = self._large = UNADAPTED_FAST_GRID
        self._distilled = None
        if quality == "best" and pack.part("fast_adapter"):
            self._distilled = Encoder(pack, quality="fast", device=device, workers=workers, int8=int8)
        ranges = (pack.part(f"{quality}_ranges") or shipped_ranges("encoder")) if int8 else None
        self._runners = {
            grid: runtime.Runner(image_network(grid, adapter, ranges), device=device, workers=workers)
            for grid in (self._small, self._large)
        }

    def load(self) -> None:
        if self._hub_name:
            hub_encoder(self._hub_name, self._device)
        else:
            for runner in self._runners.values():
                runner.load()
        if self._distilled:
            self._distilled.load()

    def embed(self, crops: Sequence[Image.Image]) -> NDArray[np.float32]:
        """(n, EMBEDDING_SIZE) unit vectors of RGB crops."""
        if self._hub_name and crops:
            return unit_rows(hub_encoder(self._hub_name, self._device).images(crops))
        grids = [
            self._small if crop.width * crop.height < SMALL_BELOW_PX**2 else self._large for crop in crops
        ]
        embeddings = np.zeros((len(crops), EMBEDDING_SIZE), np.float32)
        for grid in set(grids):
            rows = [row for row, own in enumerate(grids) if own == grid]
            embeddings[rows] = self._runners[grid](as_pixels([crops[row] for row in rows], grid))[0][:, 0]
        if self._distilled and (small := [row for row, crop in enumerate(crops) if is_fused(crop)]):
            embeddings[small] = unit_rows(embeddings[small]) + self._distilled.embed(
                [crops[r] for r in small]
            )
        return unit_rows(embeddings)
