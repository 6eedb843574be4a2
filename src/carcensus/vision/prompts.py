"""The words that stand for each class, and their embeddings, which ship for the built-in catalog."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from carcensus.cache import cache_dir, replacing
from carcensus.catalogs.catalog import Catalog
from carcensus.vision.detections import EMBEDDING_SIZE
from carcensus.vision.encoder import unit_rows
from carcensus.vision.networks.hub import Weights, digest
from carcensus.vision.pack import DATA

SHIPPED = DATA / "prompt-vectors.safetensors"
SAVED_EVERY = 250
BODY_WORDS = {"pickup": "pickup truck"}


def class_prompts(catalog: Catalog) -> list[str]:
    """One prompt a class, which names the middle year of its generation."""
    table = catalog.table
    year = ((table.year_start + table.year_end + 1) // 2).astype("string") + " "
    body = " " + table.body.replace(BODY_WORDS)
    words = year.fillna("") + table.make + " " + table.model + body.fillna("")
    return ("a photo of a " + words + ".").str.lower().tolist()


def class_vectors(catalog: Catalog, encoder: str | None = None) -> NDArray[np.float32]:
    """(classes, EMBEDDING_SIZE) unit vectors."""
    return unit_rows(prompt_vectors(class_prompts(catalog), encoder))


def mean_prompt() -> NDArray[np.float32]:
    """The mean of the built-in catalog's vectors: a car of no class in particular."""
    return _shipped()["mean"]


def prompt_vectors(prompts: Sequence[str], encoder: str | None = None) -> NDArray[np.float32]:
    """Embeddings of prompts: shipped, or kept from an earlier run, or made now and kept."""
    keys = _keys(prompts, encoder)
    vectors = np.full((len(keys), EMBEDDING_SIZE), np.nan, np.float32)

    def fill(table: Weights) -> NDArray[np.intp]:
        rows = pd.Index(table["keys"]).get_indexer(keys)
        found = rows[rows >= 0]
        vectors[rows >= 0] = table["mean"] + table["levels"][found] * table["steps"][found]
        return np.flatnonzero(np.isnan(vectors[:, 0]))

    missing = fill(_shipped())
    for path in sorted(cache_dir("prompts").glob("[!.]*.safetensors")) if len(missing) else []:
        try:
            missing = fill(load_file(path))
        except SafetensorError:
            path.unlink(missing_ok=True)
    while len(missing):
        from carcensus.vision.text import embed_texts  # only now is the text tower needed

        new = list(dict.fromkeys(prompts[row] for row in missing))[:SAVED_EVERY]
        table = packed(new, embed_texts(new, encoder), encoder)
        save_vectors(table, cache_dir("prompts") / f"{digest(table)[:16]}.safetensors")
        missing = fill(table)
    return vectors


def packed(prompts: Sequence[str], vectors: NDArray, encoder: str | None = None) -> Weights:
    """Distinct prompts' vectors as a byte a number, measured from their mean."""
    mean = vectors.mean(axis=0)
    steps = np.maximum(np.abs(vectors - mean).max(axis=1, keepdims=True), 1e-9) / 127
    levels = np.rint((vectors - mean) / steps).astype(np.int8)
    return {"keys": _keys(prompts, encoder), "mean": mean, "steps": steps, "levels": levels}


def save_vectors(table: Weights, path: Path) -> None:
    with replacing(path) as scratch:
        save_file(table, scratch)


@cache
def _shipped() -> Weights:
    return load_file(SHIPPED)


def _keys(prompts: Sequence[str], encoder: str | None = None) -> NDArray[np.int64]:
    texts = (f"{encoder}\n{prompt}" if encoder else prompt for prompt in prompts)
    hashes = b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(hashes, "<i8")
