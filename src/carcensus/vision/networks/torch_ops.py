"""Networks in PyTorch, for CUDA and for training. Needs the `torch` extra."""

from collections.abc import Mapping, Sequence

import torch
from torch.nn import functional

from carcensus.vision.networks.hub import Weights
from carcensus.vision.networks.ops import Tensor


def as_tensors(
    weights: Weights, device: str = "cpu", dtype: torch.dtype = torch.float32
) -> dict[str, Tensor]:
    return {name: torch.tensor(values, dtype=dtype, device=device) for name, values in weights.items()}


class TorchOps:
    """`Ops` that compute at once, with gradients for any parameter that asks for them."""

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        self.parameters = parameters

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self.parameters[f"{name}.weight"], self.parameters[f"{name}.bias"]

    def parameter(self, name: str) -> Tensor:
        return self.parameters[name]

    def image(self, pixels: Tensor, mean: Sequence[float], spread: Sequence[float]) -> Tensor:
        like = next(iter(self.parameters.values()))
        x = (pixels.to(like.dtype) / 255 - like.new_tensor(mean)) / like.new_tensor(spread)
        return x.permute(0, 3, 1, 2)

    def conv(self, x: Tensor, name: str, *, stride: int = 1, pad: bool = True) -> Tensor:
        weight, bias = self._layer(name)
        return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2 if pad else 0)

    def rectify(self, x: Tensor, name: str) -> Tensor:
        return functional.relu(x)

    def max_pool(self, x: Tensor, *, stride: int = 2) -> Tensor:
        return functional.max_pool2d(x, 3, stride, 1)

    def average(self, x: Tensor) -> Tensor:
        return x.mean(dim=(2, 3))

    def concat(self, maps: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(maps), dim=1)

    def enlarge(self, x: Tensor, like: Tensor) -> Tensor:
        return functional.interpolate(x, scale_factor=2)[..., : like.shape[2], : like.shape[3]]

    def to_tokens(self, x: Tensor) -> Tensor:
        return x.flatten(2).transpose(1, 2)

    def to_map(self, tokens: Tensor, like: Tensor) -> Tensor:
        return tokens.transpose(1, 2).unflatten(2, like.shape[2:])

    def linear(self, x: Tensor, name: str) -> Tensor:
        return functional.linear(x, *self._layer(name))

    def layer_norm(self, x: Tensor, name: str, epsilon: float) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], *self._layer(name), epsilon)

    def split(self, x: Tensor, parts: int) -> Sequence[Tensor]:
        return list(x.chunk(parts, dim=2))

    def attend(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        batch = max(len(query), len(key))
        by_head = (
            x.expand(batch, -1, -1).unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value)
        )
        return functional.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)

    def relu(self, x: Tensor) -> Tensor:
        return functional.relu(x)

    def elu(self, x: Tensor) -> Tensor:
        return functional.elu(x)

    def gelu(self, x: Tensor) -> Tensor:
        return functional.gelu(x, approximate="tanh")
