"""A start for classes whose names mean nothing to the text model, such as a local brand's."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from carcensus.catalogs.catalog import Catalog
from carcensus.training.fit_heads import SHARPNESS, with_offsets
from carcensus.vision.encoder import unit_rows
from carcensus.vision.heads import Heads
from carcensus.vision.pack import Pack

LOST_BY = 0.05
"""A class that trails the best by this much on its own photos is beyond the small steps of `fit_classes`."""
BLEND_SHARPNESS, PHOTO_SHARE, WON_SHARE = 50.0, 0.2, 0.85


def imprint_classes(pack: Pack, catalog: Catalog, embeddings: NDArray, class_rows: NDArray) -> Pack:
    """Remake each lost class that has two photos or more, from them and the classes that they resemble.

    Its bias lets it just win most of them, each judged by a vector made from the others, so that it claims
    few other cars.
    """
    heads = Heads(pack, catalog, quality="best")

    def remade(mean_photos: NDArray) -> NDArray:
        blend = softmax(BLEND_SHARPNESS * heads.similarities(mean_photos), axis=1) @ heads.vectors
        return unit_rows(blend) + PHOTO_SHARE * mean_photos

    changes = {}
    for row in np.flatnonzero(np.bincount(class_rows) > 1):
        photos = embeddings[class_rows == row]
        similarities = heads.similarities(photos)
        best = similarities.max(axis=1)
        if np.median(best - similarities[:, row]) > LOST_BY:
            from_others = remade((photos.sum(axis=0) - photos) / (len(photos) - 1))
            scores = (photos * from_others).sum(axis=1)
            vector, bias = (
                remade(photos.mean(axis=0, keepdims=True))[0],
                np.quantile(best - scores, WON_SHARE),
            )
            changes[catalog.table.class_id[row]] = vector - heads.vectors[row], bias - heads.bias[row]
    if not changes:
        return pack
    weight, bias = (SHARPNESS * np.array(part, np.float32) for part in zip(*changes.values(), strict=True))
    return with_offsets(pack, list(changes), {"weight": weight, "bias": bias})
