"""DETR with a ResNet-50 backbone (Carion et al., 2020)."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from carcensus.vision.networks import hub
from carcensus.vision.networks.hub import Weights
from carcensus.vision.networks.ops import Ops, Tensor

STRIDE_PX = 32
WIDTH = 256
LAYERS = 6
HEADS = 8
EPSILON = 1e-5
BLOCKS_BY_STAGE = (3, 4, 6, 3)
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_SPREAD = (0.229, 0.224, 0.225)


def weights() -> Weights:
    """The hub's weights, with each batch norm folded into the convolution before it."""
    tensors = hub.renamed(
        hub.load_weights(hub.DETR, index=hub.DETR), "model.", "backbone.conv_encoder.model."
    )
    for norm in [name.removesuffix(".running_var") for name in tensors if name.endswith(".running_var")]:
        conv = norm.replace("bn", "conv").replace("downsample.1", "downsample.0")
        gain = tensors.pop(f"{norm}.weight") / np.sqrt(tensors.pop(f"{norm}.running_var") + EPSILON)
        tensors[f"{conv}.weight"] = tensors[f"{conv}.weight"] * gain[:, None, None, None]
        tensors[f"{conv}.bias"] = tensors.pop(f"{norm}.bias") - tensors.pop(f"{norm}.running_mean") * gain
    queries = tensors.pop("query_position_embeddings.weight")[None]
    return tensors | {"query_positions": queries, "query_start": np.zeros_like(queries)}


@lru_cache(maxsize=32)
def positions(height_px: int, width_px: int) -> NDArray[np.float32]:
    """Sine position codes of the last map of a picture this size, shape (1, cells, WIDTH)."""
    rows, columns = -(-height_px // STRIDE_PX), -(-width_px // STRIDE_PX)
    periods = 10_000 ** np.linspace(0, 1, WIDTH // 4, endpoint=False)
    fractions = np.moveaxis(np.mgrid[1 : rows + 1, 1 : columns + 1], 0, -1) / (rows, columns)
    angles = 2 * np.pi * fractions[..., None] / periods
    return np.stack([np.sin(angles), np.cos(angles)], -1).reshape(1, -1, WIDTH).astype(np.float32)


def forward(ops: Ops, pixels: Tensor, cell_positions: Tensor) -> list[Tensor]:
    """Class logits and box logits of the 100 queries, then the maps at strides 8, 16 and 32."""
    *_, fine, middle, coarse = _backbone(ops, ops.image(pixels, IMAGENET_MEAN, IMAGENET_SPREAD))
    memory = _encode(ops, ops.to_tokens(ops.conv(coarse, "input_projection")), cell_positions)
    objects = _decode(ops, memory, cell_positions)
    hidden = ops.relu(
        ops.linear(ops.relu(ops.linear(objects, "bbox_predictor.layers.0")), "bbox_predictor.layers.1")
    )
    logits, boxes = (
        ops.linear(objects, "class_labels_classifier"),
        ops.linear(hidden, "bbox_predictor.layers.2"),
    )
    return [logits, boxes, fine, middle, ops.to_map(memory, coarse)]


def _backbone(ops: Ops, x: Tensor) -> list[Tensor]:
    x = ops.max_pool(ops.rectify(ops.conv(x, "conv1", stride=2), "stem"))
    maps = []
    for stage, blocks in enumerate(BLOCKS_BY_STAGE, 1):
        for block in range(blocks):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = ops.rectify(ops.conv(x, f"{name}.conv1"), f"{name}.act1")
            y = ops.rectify(ops.conv(y, f"{name}.conv2", stride=stride), f"{name}.act2")
            shortcut = x if block else ops.conv(x, f"{name}.downsample.0", stride=stride)
            x = ops.rectify(ops.conv(y, f"{name}.conv3") + shortcut, f"{name}.act3")
        maps.append(x)
    return maps


def _encode(ops: Ops, x: Tensor, cell_positions: Tensor) -> Tensor:
    for layer in range(LAYERS):
        name, placed = f"encoder.layers.{layer}", x + cell_positions
        x = _feed_forward(ops, _attention(ops, x, (placed, placed, x), f"{name}.self_attn"), name)
    return x


def _decode(ops: Ops, memory: Tensor, cell_positions: Tensor) -> Tensor:
    x, queries, keys = ops.parameter("query_start"), ops.parameter("query_positions"), memory + cell_positions
    for layer in range(LAYERS):
        name, placed = f"decoder.layers.{layer}", x + queries
        x = _attention(ops, x, (placed, placed, x), f"{name}.self_attn")
        x = _feed_forward(ops, _attention(ops, x, (x + queries, keys, memory), f"{name}.encoder_attn"), name)
    return ops.layer_norm(x, "decoder.layernorm", EPSILON)


def _attention(ops: Ops, x: Tensor, sources: tuple[Tensor, Tensor, Tensor], name: str) -> Tensor:
    query, key, value = (
        ops.linear(source, f"{name}.{role}_proj") for role, source in zip("qkv", sources, strict=True)
    )
    update = ops.linear(ops.attend(query, key, value, HEADS), f"{name}.out_proj")
    return ops.layer_norm(x + update, f"{name}_layer_norm", EPSILON)


def _feed_forward(ops: Ops, x: Tensor, name: str) -> Tensor:
    update = ops.linear(ops.relu(ops.linear(x, f"{name}.fc1")), f"{name}.fc2")
    return ops.layer_norm(x + update, f"{name}.final_layer_norm", EPSILON)
