"""int8 graphs, and the measurement of the ranges that they need.

Maps are quantised with one measured range each. Tokens vary too much for that: each channel is centred and
scaled as in SmoothQuant (Xiao et al., 2023), and then each token is quantised with a range of its own.
"""

import numpy as np
from numpy.typing import NDArray

from carcensus.vision.networks.graph import GraphOps, convolve, floats, integers
from carcensus.vision.networks.hub import Weights
from carcensus.vision.networks.ops import Tensor
from carcensus.vision.networks.quiet_openvino import opset

# Without VNNI, x86 adds pairs of byte products in 16 bits. Seven-bit weights cannot overflow that.
WEIGHT_LEVELS = 63
SMOOTHING = 0.5
ZERO = 128


def _rounded(weight: NDArray) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    step = np.maximum(np.abs(weight).max(axis=(1, 2, 3), keepdims=True), 1e-12) / WEIGHT_LEVELS
    return np.rint(weight / step).astype(np.int8), step


def _kernel(levels: NDArray[np.int8], step: NDArray) -> Tensor:
    return opset.convert(opset.constant(levels), "f32") * floats(step)


def _to_bytes(x: Tensor, top: float) -> Tensor:
    return opset.fake_quantize(x, floats(0), floats(top), floats(0), floats(top), 256)


class Int8Ops(GraphOps):
    """Runs in int8 each layer that `ranges` covers."""

    def __init__(self, weights: Weights, ranges: Weights) -> None:
        super().__init__(weights)
        self.ranges = ranges

    def _kernel(self, name: str) -> Tensor:
        weight = self.weights[f"{name}.weight"]
        reads_pixels = weight.shape[1] == 3
        return floats(weight) if reads_pixels or name.startswith("dense.") else _kernel(*_rounded(weight))

    def rectify(self, x: Tensor, name: str) -> Tensor:
        y = opset.relu(x)
        return _to_bytes(y, float(self.ranges[name][0])) if name in self.ranges else y

    def linear(self, x: Tensor, name: str) -> Tensor:
        if name not in self.ranges:
            return super().linear(x, name)
        weight, (mean, spread) = self.weights[f"{name}.weight"], self.ranges[name].astype(np.float32)
        # Mostly silent channels are not centred: zero must stay exact, or their rounding errors add up.
        mean = np.where(np.abs(mean) > spread, mean, 0)
        # Scaling up a channel that is silent on the measured samples would swamp the rest once it fires.
        spread = np.maximum(spread, 0.5 * np.sqrt(np.mean(spread**2)) + 1e-6)
        scale = spread**SMOOTHING / np.maximum(np.linalg.norm(weight, axis=0), 1e-6) ** (1 - SMOOTHING)
        levels, step = _rounded((weight * scale)[:, :, None, None])

        x = x * floats(1 / scale) + floats(-mean / scale)
        reach = opset.maximum(opset.reduce_max(opset.abs(x), integers(-1), True), floats(1e-6)) / floats(127)
        # A 1x1 convolution of unsigned bytes is 1.6 times as fast on AVX2 as OpenVINO's int8 matrix product.
        as_map = opset.transpose(opset.unsqueeze(x / reach + floats(ZERO), integers(1)), integers(0, 3, 1, 2))
        unsigned, offset = _to_bytes(as_map, 255), ZERO * (levels * step).sum(axis=1)[None]
        y = convolve(unsigned, _kernel(levels, step)) + floats(-offset)
        y = opset.squeeze(opset.transpose(y, integers(0, 2, 3, 1)), integers(1))
        return y * reach + floats(self.weights[f"{name}.bias"] + weight @ mean)


class MeasuringOps(GraphOps):
    """A floating-point graph that also reports what each quantisable layer reads."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.probes: dict[str, Tensor] = {}

    def rectify(self, x: Tensor, name: str) -> Tensor:
        y = opset.relu(x)
        self.probes[name] = opset.reduce_max(y, integers(0, 1, 2, 3), False)
        return y

    def linear(self, x: Tensor, name: str) -> Tensor:
        moments = [opset.reduce_mean(power, integers(1), False) for power in (x, x * x)]
        self.probes[name] = opset.concat(moments, 0)
        return super().linear(x, name)


def ranges_from(readings: list[Weights]) -> Weights:
    """Turn each sample's probe readings into the ranges of `Int8Ops`."""
    ranges = {}
    for name in readings[0]:
        values = np.stack([reading[name] for reading in readings])
        if values.ndim == 1:
            ranges[name] = np.median(values, keepdims=True)
        else:
            mean, mean_square = values.mean(axis=0)
            ranges[name] = np.stack([mean, np.sqrt(np.maximum(mean_square - mean**2, 0))])
    return {name: values.astype(np.float16) for name, values in ranges.items()}
