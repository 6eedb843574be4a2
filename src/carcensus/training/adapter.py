"""A trainable low-rank adapter (LoRA) on the image encoder. Needs the `torch` extra."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from carcensus.vision.encoder import Grid, as_pixels, positions_name
from carcensus.vision.networks import siglip
from carcensus.vision.networks.hub import Weights
from carcensus.vision.networks.ops import Tensor
from carcensus.vision.networks.torch_ops import TorchOps, as_tensors

RANK = 16


class _AdaptedOps(TorchOps):
    def linear(self, x: Tensor, name: str) -> Tensor:
        low_rank = functional.linear(x, self.parameters[f"{name}.down"])
        return super().linear(x, name) + functional.linear(low_rank, self.parameters[f"{name}.up"])


class Adapter:
    """`parameters` are what to train, afresh or from `start`. `weights()` is an adapter part of a pack."""

    def __init__(
        self, grids: Sequence[Grid], *, start: Weights | None = None, device: str = "cpu", seed: int = 0
    ) -> None:
        rng, weights = np.random.default_rng(seed), siglip.image_weights()
        table = weights.pop(siglip.POSITIONS)
        positions = {positions_name(grid): siglip.resampled_positions(table, grid) for grid in grids}
        initial = {name: np.zeros_like(values) for name, values in positions.items()}
        for name, values in weights.items():
            if values.ndim == 2:
                layer, (outputs, inputs) = name.removesuffix(".weight"), values.shape
                initial[f"{layer}.down"] = rng.normal(0, inputs**-0.5, (RANK, inputs))
                initial[f"{layer}.up"] = np.zeros((outputs, RANK))
            elif values.ndim == 1:
                initial[name] = np.zeros_like(values)
        self._frozen, self._device = as_tensors(weights | positions, device), device
        self.parameters = as_tensors(initial | (start or {}), device)

    def embed(self, crops: Sequence[Image.Image], grid: Grid) -> Tensor:
        """Unit embeddings, with gradients."""
        tensors = self._frozen | {
            name: self._frozen.get(name, 0) + own for name, own in self.parameters.items()
        }
        tensors[siglip.POSITIONS] = tensors[positions_name(grid)]
        pixels = torch.from_numpy(as_pixels(crops, grid)).to(self._device)
        return functional.normalize(siglip.image_tower(_AdaptedOps(tensors), pixels)[0][:, 0])

    def weights(self) -> Weights:
        return {
            name: tensor.detach().cpu().numpy().astype(np.float16) for name, tensor in self.parameters.items()
        }
