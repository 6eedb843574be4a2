"""The layers that networks are written in. OpenVINO and PyTorch each implement them."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

Tensor = Any
"""A graph node or a PyTorch tensor. Maps are (batch, channel, y, x); tokens are (batch, token, channel)."""


class Ops(Protocol):
    """A layer's `name` finds its parameters, `name.weight` and `name.bias`, and its int8 statistics."""

    def parameter(self, name: str) -> Tensor: ...

    def image(self, pixels: Tensor, mean: Sequence[float], spread: Sequence[float]) -> Tensor:
        """Bytes of shape (batch, y, x, 3) as a normalised map."""

    def conv(self, x: Tensor, name: str, *, stride: int = 1, pad: bool = True) -> Tensor: ...

    def rectify(self, x: Tensor, name: str) -> Tensor:
        """ReLU of a map. In int8, this is where maps are quantised."""

    def max_pool(self, x: Tensor, *, stride: int = 2) -> Tensor:
        """Three by three."""

    def average(self, x: Tensor) -> Tensor:
        """A map's mean over its cells, as (batch, channel)."""

    def concat(self, maps: Sequence[Tensor]) -> Tensor:
        """The channels of several maps, as one map."""

    def enlarge(self, x: Tensor, like: Tensor) -> Tensor:
        """Repeat each cell twice each way, cut to the size of `like`."""

    def to_tokens(self, x: Tensor) -> Tensor: ...

    def to_map(self, tokens: Tensor, like: Tensor) -> Tensor: ...

    def linear(self, x: Tensor, name: str) -> Tensor: ...

    def layer_norm(self, x: Tensor, name: str, epsilon: float) -> Tensor: ...

    def split(self, x: Tensor, parts: int) -> Sequence[Tensor]:
        """Equal parts of the channels of tokens."""

    def attend(self, query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor: ...

    def relu(self, x: Tensor) -> Tensor: ...

    def elu(self, x: Tensor) -> Tensor: ...

    def gelu(self, x: Tensor) -> Tensor: ...


Forward = Callable[..., Sequence[Tensor]]
"""A network: called with an `Ops` and its inputs."""
