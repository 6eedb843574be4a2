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
FULL_FROM_PX = 260
"""A crop this large is rare in a street, and holds the detail that tells unfamiliar models apart."""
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


class Encoder:
    """The full encoder, the pack's distilled one, or the mean of both, by quality and the crop's size."""

    def __init__(
        self, pack: Pack, *, quality: str, device: str = "cpu", workers: int = 1, int8: bool = True
    ) -> None:
        self._hub_name, self._device, self._quality = pack.hub_encoder, device, quality
        self._distilled = bool(pack.part("fast_adapter"))
        self._runners = {}
        for grid in (SMALL_GRID, LARGE_GRID, UNADAPTED_FAST_GRID, siglip.FULL_GRID):
            part = "best" if grid == siglip.FULL_GRID else "fast"
            ranges = (pack.part(f"{part}_ranges") or shipped_ranges("encoder")) if int8 else None
            network = image_network(grid, pack.part(f"{part}_adapter"), ranges)
            self._runners[grid] = runtime.Runner(network, device=device, workers=workers)

    def load(self) -> None:
        if self._hub_name:
            hub_encoder(self._hub_name, self._device)
        else:
            for grid in {grid for size_px in (0, SMALL_BELOW_PX) for grid in self._grids(size_px)}:
                self._runners[grid].load()

    def embed(self, crops: Sequence[Image.Image]) -> NDArray[np.float32]:
        """(n, EMBEDDING_SIZE) unit vectors of RGB crops."""
        if self._hub_name and crops:
            return unit_rows(hub_encoder(self._hub_name, self._device).images(crops))
        wanted = [self._grids(np.sqrt(crop.width * crop.height)) for crop in crops]
        embeddings = np.zeros((len(crops), EMBEDDING_SIZE), np.float32)
        for grid, runner in self._runners.items():
            if rows := [row for row, grids in enumerate(wanted) if grid in grids]:
                embeddings[rows] += unit_rows(runner(as_pixels([crops[row] for row in rows], grid))[0][:, 0])
        return unit_rows(embeddings)

    def _grids(self, size_px: float) -> list[Grid]:
        """The grids whose embeddings are averaged for a crop of this size."""
        if not self._distilled:
            return [siglip.FULL_GRID if self._quality == "best" else UNADAPTED_FAST_GRID]
        distilled = SMALL_GRID if size_px < SMALL_BELOW_PX else LARGE_GRID
        if self._quality == "best":
            return [siglip.FULL_GRID, distilled] if size_px < FUSED_BELOW_PX else [siglip.FULL_GRID]
        # The distilled share keeps a car like itself as it grows from one frame to the next.
        return [distilled] if size_px < FULL_FROM_PX else [siglip.FULL_GRID, distilled]
