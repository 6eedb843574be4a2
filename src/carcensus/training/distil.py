"""Teaching the `fast` encoder to give the embeddings of `best` from few patches. Needs the `torch` extra."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.nn import functional

from carcensus.training.adapter import Adapter
from carcensus.training.augment import reframed, shrunk
from carcensus.training.descent import descend
from carcensus.vision.encoder import LARGE_GRID, SMALL_BELOW_PX, SMALL_GRID
from carcensus.vision.networks.hub import Weights
from carcensus.vision.networks.ops import Tensor

BATCH = 8
SOFT_SHARPNESS = 60.0
"""About half of SigLIP 2's scale, so that the runners-up teach too."""
CATALOG_LOSS_WEIGHT = 0.1
RETRAINING_PACE = 0.2


def distil(
    crops: Sequence[Image.Image],
    teacher: NDArray[np.float32],
    class_vectors: NDArray[np.float32],
    *,
    steps: int,
    start: Weights | None = None,
    device: str = "cpu",
    seed: int = 0,
    checkpoint: Path | None = None,
) -> Weights:
    """The `fast_adapter` part of a pack, trained afresh or from `start`. It uses no labels.

    The student sees a shrunk and reframed copy of a crop, and must match both the `teacher` embedding of the
    clean crop and its scores against `class_vectors`.
    """
    adapter = Adapter([SMALL_GRID, LARGE_GRID], start=start, device=device, seed=seed)
    targets, classes = torch.tensor(teacher, device=device), torch.tensor(class_vectors, device=device)
    sizes = np.array([np.sqrt(crop.width * crop.height) for crop in crops])
    large = np.flatnonzero(sizes >= SMALL_BELOW_PX)

    def seen(row: int, size_px: float, rng: np.random.Generator) -> Image.Image:
        crop = reframed(crops[row], rng, most=0.05)
        return shrunk(crop, size_px, rng) if size_px < 0.8 * sizes[row] else crop

    def loss_of(rng: np.random.Generator) -> Tensor:
        if rng.random() < 0.4:
            grid, rows, sizes_px = (
                SMALL_GRID,
                rng.choice(len(crops), BATCH),
                rng.uniform(50, SMALL_BELOW_PX, BATCH),
            )
        else:
            grid, rows, sizes_px = (
                LARGE_GRID,
                rng.choice(large, BATCH),
                SMALL_BELOW_PX * 4 ** rng.random(BATCH),
            )
        student = adapter.embed(
            [seen(row, size, rng) for row, size in zip(rows, sizes_px, strict=True)], grid
        )
        ours, theirs = ((SOFT_SHARPNESS * x @ classes.T).log_softmax(1) for x in (student, targets[rows]))
        catalog_loss = functional.kl_div(ours, theirs, reduction="batchmean", log_target=True)
        return 1 - (student * targets[rows]).sum(1).mean() + CATALOG_LOSS_WEIGHT * catalog_loss

    def rate(name: str) -> float:
        return (4e-3 if name.startswith("positions") else 5e-4) * (RETRAINING_PACE if start else 1)

    descend(adapter.parameters, loss_of, steps=steps, learning_rate=rate, seed=seed, checkpoint=checkpoint)
    return adapter.weights()
