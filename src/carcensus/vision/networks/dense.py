"""A small head on DETR's maps that finds the vehicles too small for DETR's own 32-pixel cells."""

import numpy as np
from numpy.typing import NDArray

from carcensus.vision.networks.ops import Ops, Tensor

STRIDE_PX = 8
TYPICAL_SIDE_PX = 16
KERNELS = {
    "dense.coarse": (96, 256, 1, 1),
    "dense.middle": (96, 1024, 1, 1),
    "dense.middle_mix1": (96, 96, 3, 3),
    "dense.middle_mix2": (96, 96, 3, 3),
    "dense.narrow": (48, 96, 1, 1),
    "dense.fine": (48, 512, 1, 1),
    "dense.fine_mix1": (48, 48, 3, 3),
    "dense.fine_mix2": (48, 48, 3, 3),
    "dense.output": (9, 48, 3, 3),
}
"""Output channels: a score logit, the centre's offset (2), the log sides (2) and the kind logits (4)."""


def forward(ops: Ops, fine: Tensor, middle: Tensor, coarse: Tensor) -> Tensor:
    x = ops.conv(middle, "dense.middle") + ops.enlarge(ops.conv(coarse, "dense.coarse"), middle)
    x = ops.conv(_mix(ops, x, "dense.middle_mix"), "dense.narrow")
    x = _mix(ops, ops.conv(fine, "dense.fine") + ops.enlarge(x, fine), "dense.fine_mix")
    return ops.to_tokens(ops.conv(x, "dense.output"))


def _mix(ops: Ops, x: Tensor, name: str) -> Tensor:
    return ops.relu(x + ops.conv(ops.relu(ops.conv(ops.relu(x), f"{name}1")), f"{name}2"))


def cell_centres(height_px: int, width_px: int) -> NDArray[np.float32]:
    """(cells, 2) x and y of each output cell, in the order of `forward`'s rows."""
    y, x = np.mgrid[0:height_px:STRIDE_PX, 0:width_px:STRIDE_PX]
    return (np.stack([x, y], -1).reshape(-1, 2) + STRIDE_PX / 2).astype(np.float32)
