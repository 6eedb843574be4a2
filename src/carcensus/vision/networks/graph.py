"""Networks as OpenVINO graphs, in floating point."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from carcensus.vision.networks.hub import Weights
from carcensus.vision.networks.ops import Tensor
from carcensus.vision.networks.quiet_openvino import opset


def floats(values: ArrayLike) -> Tensor:
    return opset.constant(np.array(values, np.float32))


def integers(*values: int) -> Tensor:
    return opset.constant(np.array(values, np.int64))


def convolve(x: Tensor, kernel: Tensor, *, stride: int = 1, padding: int = 0) -> Tensor:
    return opset.convolution(x, kernel, [stride] * 2, [padding] * 2, [padding] * 2, [1, 1])


class GraphOps:
    """`Ops` that add nodes to a graph."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights

    def parameter(self, name: str) -> Tensor:
        return floats(self.weights[name])

    def image(self, pixels: Tensor, mean: Sequence[float], spread: Sequence[float]) -> Tensor:
        x = opset.transpose(opset.convert(pixels, "f32"), integers(0, 3, 1, 2))
        mean_map, spread_map = (np.reshape(values, (1, 3, 1, 1)) for values in (mean, spread))
        return x * floats(1 / (255 * spread_map)) + floats(-mean_map / spread_map)

    def conv(self, x: Tensor, name: str, *, stride: int = 1, pad: bool = True) -> Tensor:
        padding = self.weights[f"{name}.weight"].shape[-1] // 2 if pad else 0
        y = convolve(x, self._kernel(name), stride=stride, padding=padding)
        return y + floats(self.weights[f"{name}.bias"].reshape(1, -1, 1, 1))

    def _kernel(self, name: str) -> Tensor:
        return self.parameter(f"{name}.weight")

    def rectify(self, x: Tensor, name: str) -> Tensor:
        return opset.relu(x)

    def max_pool(self, x: Tensor, *, stride: int = 2) -> Tensor:
        pooled = opset.max_pool(x, [stride] * 2, [1, 1], [1, 1], [1, 1], [3, 3])
        return pooled.output(0)

    def average(self, x: Tensor) -> Tensor:
        return opset.reduce_mean(x, integers(2, 3), False)

    def concat(self, maps: Sequence[Tensor]) -> Tensor:
        return opset.concat(list(maps), 1)

    def enlarge(self, x: Tensor, like: Tensor) -> Tensor:
        doubled = opset.interpolate(x, floats([2, 2]), "nearest", "scales", axes=integers(2, 3))
        return opset.slice(doubled, integers(0, 0), _map_size(like), integers(1, 1), integers(2, 3))

    def to_tokens(self, x: Tensor) -> Tensor:
        return opset.transpose(opset.reshape(x, integers(0, 0, -1), True), integers(0, 2, 1))

    def to_map(self, tokens: Tensor, like: Tensor) -> Tensor:
        shape = opset.concat([integers(0, 0), _map_size(like)], 0)
        return opset.reshape(opset.transpose(tokens, integers(0, 2, 1)), shape, True)

    def linear(self, x: Tensor, name: str) -> Tensor:
        return opset.matmul(x, self.parameter(f"{name}.weight"), False, True) + self.parameter(f"{name}.bias")

    def layer_norm(self, x: Tensor, name: str, epsilon: float) -> Tensor:
        normal = opset.mvn(x, integers(-1), True, epsilon, "inside_sqrt")
        return normal * self.parameter(f"{name}.weight") + self.parameter(f"{name}.bias")

    def split(self, x: Tensor, parts: int) -> Sequence[Tensor]:
        return opset.split(x, opset.constant(np.int64(2)), parts).outputs()

    def attend(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
        width = self._width(key)
        query, key, value = (
            opset.transpose(
                opset.reshape(x, integers(0, 0, heads, width // heads), True), integers(0, 2, 1, 3)
            )
            for x in (query, key, value)
        )
        scores = opset.matmul(query, key, False, True) * floats((width // heads) ** -0.5)
        mixed = opset.matmul(opset.softmax(scores, 3), value, False, False)
        return opset.reshape(opset.transpose(mixed, integers(0, 2, 1, 3)), integers(0, 0, width), True)

    def relu(self, x: Tensor) -> Tensor:
        return opset.relu(x)

    def elu(self, x: Tensor) -> Tensor:
        return opset.elu(x, 1.0)

    def gelu(self, x: Tensor) -> Tensor:
        return opset.gelu(x, "tanh")

    @staticmethod
    def _width(tokens: Tensor) -> int:
        return int(opset.result(tokens).get_output_partial_shape(0)[2].get_length())


def _map_size(x: Tensor) -> Tensor:
    return opset.gather(opset.shape_of(x), integers(2, 3), opset.constant(np.int64(0)))
