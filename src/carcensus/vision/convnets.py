"""Nafzi et al.'s ResNet and Inception networks, which `train` fits to a user's models or colours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from scipy.special import softmax

from carcensus.vision.networks import hub, runtime
from carcensus.vision.networks.hub import Weights
from carcensus.vision.networks.ops import Forward, Ops, Tensor
from carcensus.vision.pack import Pack

SIDE_PX = {"model": 128, "colour": 64}
WIDTH = {"model": 48, "colour": 16}
"""Channels of the first layer, by task. Paint takes a far smaller network than shape does."""
RESNET_BLOCKS = ((1, 1), (1, 1), (2, 2), (2, 1), (4, 2), (4, 1), (8, 2), (8, 1))
"""Each block's channels, in widths, and its stride."""
INCEPTION_MODULES = ((2, 1), (2, 1), (4, 2), (4, 1), (4, 1), (8, 2), (8, 1), (8, 2))

Kernels = dict[str, tuple[int, int, int]]
"""Each convolution's outputs, inputs and side."""


@dataclass(frozen=True)
class Architecture:
    forward: Forward
    kernels: Callable[[int], Kernels]
    """Given the width."""


def _stem(ops: Ops, pixels: Tensor) -> Tensor:
    return ops.max_pool(ops.conv(ops.image(pixels, [0.5] * 3, [0.25] * 3), "stem", stride=2))


def _resnet(ops: Ops, pixels: Tensor) -> list[Tensor]:
    x = ops.relu(_stem(ops, pixels))
    for block, (_, stride) in enumerate(RESNET_BLOCKS):
        y = ops.conv(ops.relu(ops.conv(x, f"{block}.first", stride=stride)), f"{block}.second")
        x = ops.relu(y + (x if stride == 1 else ops.conv(x, f"{block}.shortcut", stride=stride)))
    return [ops.linear(ops.average(x), "output")]


def _resnet_kernels(width: int) -> Kernels:
    kernels, inputs = {"stem": (width, 3, 5)}, width
    for block, (widths, stride) in enumerate(RESNET_BLOCKS):
        outputs = widths * width
        kernels |= {f"{block}.first": (outputs, inputs, 3), f"{block}.second": (outputs, outputs, 3)}
        kernels |= {f"{block}.shortcut": (outputs, inputs, 1)} if stride > 1 else {}
        inputs = outputs
    return kernels


def _inception(ops: Ops, pixels: Tensor) -> list[Tensor]:
    def branch(x: Tensor, name: str, layers: int) -> Tensor:
        for layer in range(layers):
            x = ops.elu(ops.conv(x, f"{name}{layer}"))
        return x

    x = ops.elu(_stem(ops, pixels))
    for module, (_, stride) in enumerate(INCEPTION_MODULES):
        x = x if stride == 1 else ops.max_pool(x)
        x = ops.concat(
            [
                branch(x, f"{module}.point", 1),
                branch(x, f"{module}.near", 2),
                branch(x, f"{module}.far", 3),
                branch(ops.max_pool(x, stride=1), f"{module}.pooled", 1),
            ]
        )
    return [ops.linear(ops.average(x), "output")]


def _inception_kernels(width: int) -> Kernels:
    kernels, inputs = {"stem": (width, 3, 5)}, width
    for module, (widths, _) in enumerate(INCEPTION_MODULES):
        quarter = widths * width // 4
        for first in ("point0", "near0", "far0", "pooled0"):
            kernels[f"{module}.{first}"] = (quarter, inputs, 1)
        for later in ("near1", "far1", "far2"):
            kernels[f"{module}.{later}"] = (quarter, quarter, 3)
        inputs = 4 * quarter
    return kernels


ARCHITECTURES = {
    "resnet": Architecture(_resnet, _resnet_kernels),
    "inception": Architecture(_inception, _inception_kernels),
}
"""Each ends in 8 widths of channels. Training's normalisation is folded into each convolution's weights."""


def as_squares(crops: Sequence[Image.Image], task: str) -> NDArray[np.uint8]:
    return np.stack(
        [np.asarray(crop.resize((SIDE_PX[task],) * 2, Image.Resampling.BILINEAR)) for crop in crops]
    )


def convnet(architecture: str, task: str, weights: Weights) -> runtime.Network:
    return runtime.Network(
        name=f"{architecture}-{task}",
        forward=ARCHITECTURES[architecture].forward,
        load_weights=lambda: weights,
        identity=hub.digest(weights),
        inputs=[(np.uint8, (SIDE_PX[task], SIDE_PX[task], 3))],
    )


class Convnets:
    """A pack's networks for one task, "model" or "colour", fused by the mean of their probabilities.

    `labels` names the columns that `revised` will be given: class ids, or colours.
    """

    def __init__(self, pack: Pack, task: str, labels: Sequence[str], *, device: str, workers: int) -> None:
        settings = pack.card.get(f"{task}_networks", {})
        columns = pd.Index(labels).get_indexer(settings.get("labels", []))
        self._task, self._known, self._columns = task, columns >= 0, columns[columns >= 0]
        self._fuse_encoder = settings.get("fuse_encoder", False)
        self._runners = [
            runtime.Runner(convnet(architecture, task, weights), device=device, workers=workers)
            for architecture in ARCHITECTURES
            if len(self._columns) and (weights := pack.part(f"{architecture}_{task}"))
        ]

    def __bool__(self) -> bool:
        return bool(self._runners)

    def load(self) -> None:
        for runner in self._runners:
            runner.load()

    def revised(self, p: NDArray[np.float32], crops: Sequence[Image.Image | None]) -> NDArray[np.float32]:
        """The encoder's probabilities, with the total of the networks' own labels shared out afresh.

        The networks know no other label, so every other keeps its probability.
        """
        rows = [row for row, crop in enumerate(crops) if crop]
        if not rows or not self:
            return p
        pixels, own = as_squares([crop for crop in crops if crop], self._task), np.ix_(rows, self._columns)
        total = p[own].sum(axis=1, keepdims=True)
        opinions = [total * softmax(runner(pixels)[0][:, self._known], axis=1) for runner in self._runners]
        revised = p.copy()
        revised[own] = np.mean([*opinions, *[p[own]] * self._fuse_encoder], axis=0)
        return revised
