"""SigLIP 2's image and text towers (Tschannen et al., 2025)."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from carcensus.vision.networks import hub
from carcensus.vision.networks.hub import Weights
from carcensus.vision.networks.ops import Ops, Tensor

PATCH_PX = 16
FULL_GRID = (14, 14)
TEXT_TOKENS = 64
LAYERS = 12
HEADS = 12
EPSILON = 1e-6
POSITIONS = "embeddings.position_embedding.weight"
TOKEN_TABLE = "embeddings.token_embedding.weight"


def image_weights() -> Weights:
    weights = hub.renamed(hub.load_weights(hub.SIGLIP_IMAGE, index=hub.SIGLIP_INDEX), "vision_model.")
    weight, bias = weights.pop("head.attention.in_proj_weight"), weights.pop("head.attention.in_proj_bias")
    width = weight.shape[1]
    weights["head.query"] = weights.pop("head.probe") @ weight[:width].T + bias[:width]
    weights["head.key_value.weight"], weights["head.key_value.bias"] = weight[width:], bias[width:]
    return _with_joint_projections(weights)


def text_weights() -> Weights:
    return _with_joint_projections(
        hub.renamed(hub.load_weights(hub.SIGLIP_TEXT, index=hub.SIGLIP_INDEX), "text_model.")
    )


def _with_joint_projections(weights: Weights) -> Weights:
    """Query, key and value read the same input, so one layer quantises it once."""
    for layer in range(LAYERS):
        prefix = f"encoder.layers.{layer}.self_attn"
        for part in ("weight", "bias"):
            pieces = [weights.pop(f"{prefix}.{role}_proj.{part}") for role in "qkv"]
            weights[f"{prefix}.qkv.{part}"] = np.concatenate(pieces)
    return weights


def resampled_positions(table: NDArray, grid: tuple[int, int]) -> NDArray:
    """The full grid's position table, interpolated to `grid` (rows, columns)."""
    along_y, along_x = (
        np.asarray(
            Image.fromarray(np.eye(full, dtype=np.float32)).resize((full, side), Image.Resampling.BICUBIC)
        )
        for full, side in zip(FULL_GRID, grid, strict=True)
    )
    return np.kron(along_y, along_x) @ table


def image_tower(ops: Ops, pixels: Tensor) -> list[Tensor]:
    patches = ops.conv(
        ops.image(pixels, [0.5] * 3, [0.5] * 3), "embeddings.patch_embedding", stride=PATCH_PX, pad=False
    )
    x = ops.layer_norm(
        _transformer(ops, ops.to_tokens(patches) + ops.parameter(POSITIONS)), "post_layernorm", EPSILON
    )
    key, value = ops.split(ops.linear(x, "head.key_value"), 2)
    pooled = ops.linear(ops.attend(ops.parameter("head.query"), key, value, HEADS), "head.attention.out_proj")
    return [pooled + _mlp(ops, ops.layer_norm(pooled, "head.layernorm", EPSILON), "head.mlp")]


def text_tower(ops: Ops, token_vectors: Tensor) -> list[Tensor]:
    """A vector for every position, of which the last is the text's."""
    x = _transformer(ops, token_vectors + ops.parameter(POSITIONS))
    return [ops.linear(ops.layer_norm(x, "final_layer_norm", EPSILON), "head")]


def _transformer(ops: Ops, x: Tensor) -> Tensor:
    for layer in range(LAYERS):
        name = f"encoder.layers.{layer}"
        joint = ops.linear(ops.layer_norm(x, f"{name}.layer_norm1", EPSILON), f"{name}.self_attn.qkv")
        query, key, value = ops.split(joint, 3)
        x = x + ops.linear(ops.attend(query, key, value, HEADS), f"{name}.self_attn.out_proj")
        x = x + _mlp(ops, ops.layer_norm(x, f"{name}.layer_norm2", EPSILON), f"{name}.mlp")
    return x


def _mlp(ops: Ops, x: Tensor, name: str) -> Tensor:
    return ops.linear(ops.gelu(ops.linear(x, f"{name}.fc1")), f"{name}.fc2")
