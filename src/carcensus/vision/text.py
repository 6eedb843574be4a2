"""Words to embeddings, with SigLIP 2's text tower. Only new classes and free-text search need it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from carcensus.parallel import map_in_order, usable_cores
from carcensus.progress import track
from carcensus.vision.detections import EMBEDDING_SIZE
from carcensus.vision.encoder import unit_rows
from carcensus.vision.hub_models import hub_encoder
from carcensus.vision.networks import hub, runtime, siglip
from carcensus.vision.networks.hub import Weights
from carcensus.vision.pack import shipped_ranges


def text_network(ranges: Weights | None = None) -> runtime.Network:
    shape = (siglip.TEXT_TOKENS, EMBEDDING_SIZE)
    return runtime.Network(
        "text", siglip.text_tower, siglip.text_weights, hub.SIGLIP_TEXT.sha256, [(np.float32, shape)], ranges
    )


class TextEncoder:
    def __init__(self, *, int8: bool = True) -> None:
        self._tokenizer = Tokenizer.from_file(str(hub.SIGLIP_TOKENIZER.path()))
        # The tower was trained on lower-case text padded to this length, and fails silently on anything else.
        self._tokenizer.enable_truncation(siglip.TEXT_TOKENS)
        self._tokenizer.enable_padding(length=siglip.TEXT_TOKENS, pad_id=0, pad_token="<pad>")
        weights = hub.load_weights(hub.SIGLIP_TEXT, index=hub.SIGLIP_INDEX, verify=False)
        self._token_table = weights[f"text_model.{siglip.TOKEN_TABLE}"]
        ranges = shipped_ranges("text") if int8 else None
        self._runner = runtime.Runner(text_network(ranges), device="cpu", workers=usable_cores())

    def token_vectors(self, text: str) -> NDArray[np.float32]:
        return self._token_table[self._tokenizer.encode(text.lower()).ids][None]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = np.zeros((len(texts), EMBEDDING_SIZE), np.float32)
        with track("Reading words", len(texts)) as advance:
            for row, (output,) in enumerate(map_in_order(self._runner, map(self.token_vectors, texts))):
                vectors[row] = output[0, -1]
                advance(1)
        return unit_rows(vectors)


@cache
def _shared_encoder() -> TextEncoder:
    return TextEncoder()


def embed_texts(texts: Sequence[str], encoder: str | None = None) -> NDArray[np.float32]:
    """(n, EMBEDDING_SIZE) unit vectors, by SigLIP 2 (its first use downloads 1.2 GB) or a hub `encoder`."""
    return unit_rows(hub_encoder(encoder, "cpu").texts(texts)) if encoder else _shared_encoder().embed(texts)
