"""What labelled vehicles can teach a pack, and each way of teaching it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from carcensus.parallel import map_in_order
from carcensus.progress import track
from carcensus.training import scoring
from carcensus.training.augment import shrunk
from carcensus.training.classes import candidates, likeliest_candidate
from carcensus.training.examples import Looked, look_at
from carcensus.training.fit_heads import fit_calibration, fit_classes, refit_among
from carcensus.training.imprint import imprint_classes
from carcensus.training.remembered import RememberedEncoder
from carcensus.training.techniques import Crops, Techniques
from carcensus.vision.detections import COLOURS, KINDS
from carcensus.vision.pack import Pack
from carcensus.vision.recogniser import QUALITIES, Recogniser

HELD_OUT_SHARE, MAX_HELD_OUT, MIN_PICTURES_TO_HOLD_OUT = 0.2, 400, 50
CALIBRATION_SIZES_PX = (32, 128)
HALF_TRUSTED_AT = 200
"""With this many held-out photos, their calibration counts as much as the pack's own."""


class Lessons:
    """Labelled vehicles as one recogniser sees them, with some held out to calibrate and measure on."""

    def __init__(self, looked: Looked, recogniser: Recogniser, techniques: Techniques, seed: int) -> None:
        self.looked, self.recogniser, self._techniques, self._seed = looked, recogniser, techniques, seed
        examples, self.embeddings = looked.examples, looked.appearance.embedding
        self.crops = Crops(examples, techniques)
        self.held_out = _held_out(examples, seed)
        fits = candidates(recogniser.catalog, examples)
        self.labels = {
            "model": likeliest_candidate(fits, self.embeddings, recogniser.heads.vectors),
            "colour": pd.Index(COLOURS).get_indexer(examples.colour),
            "kind": pd.Index(KINDS).get_indexer(examples.kind),
        }
        """For each task, each example's row of the catalog, COLOURS or KINDS; -1 where it has none."""

    def distinct(self, task: str) -> NDArray[np.int64]:
        return np.unique(self.labels[task][self.labels[task] >= 0])

    def teaches(self, task: str) -> bool:
        """One class is set against the rest of the catalog, but a colour or kind needs another."""
        return len(self.distinct(task)) >= (1 if task == "model" else 2)

    def seen_by(self, pack: Pack) -> "Lessons":
        """The same vehicles through a pack's fine-tuned encoder."""
        recogniser = self.recogniser.with_pack(pack)
        looked = look_at(self.looked.examples, recogniser, cropped=True)
        return Lessons(looked, recogniser, self._techniques, self._seed)

    def accuracy(self, pack: Pack) -> pd.Series:
        """For each task that is taught, the share of held-out vehicles that the pack gets right."""
        if not self.held_out.any():
            return pd.Series(dtype=float)
        recogniser, looked = self.recogniser.with_pack(pack), self.looked[self.held_out]
        crops, sizes_px = [self.crops[row] for row in np.flatnonzero(self.held_out)], looked.examples.size_px
        appearance = recogniser.appraise(crops, looked.appearance.embedding, sizes_px)
        guessed = scoring.guesses(appearance, sizes_px.to_numpy(), recogniser, "flat")
        marked = scoring.marks(looked.examples, guessed, recogniser.catalog)
        return marked[list(filter(self.teaches, self.labels))].mean().dropna()

    def with_heads(self, pack: Pack) -> tuple[Pack, Pack]:
        """The pack fitted to every example, and the trial one, which never saw the held-out ones."""
        labelled = np.any([self.labels[task] >= 0 for task in filter(self.teaches, self.labels)], axis=0)
        copied = np.flatnonzero(self.crops.alterable & labelled)
        rows = np.r_[np.arange(len(self.crops)), copied]
        embeddings = np.vstack([self.embeddings, *self._embedded(copied, self.crops.altered)])
        # A photo and its copy share one photo's weight, so the techniques do not change how far heads move.
        weights = self.crops.weights[rows] / np.bincount(rows)[rows]

        def fitted(pack: Pack, usable: NDArray[np.bool_]) -> Pack:
            for task in filter(self.teaches, self.labels):
                labels = self.labels[task][rows]
                use = usable & (labels >= 0)
                if task == "model":
                    catalog, originals = self.recogniser.catalog, use & (np.arange(len(rows)) == rows)
                    pack = imprint_classes(pack, catalog, embeddings[originals], labels[originals])
                    pack = fit_classes(pack, catalog, embeddings[use], labels[use], weights=weights[use])
                else:
                    part = "subject" if task == "kind" else task
                    head = refit_among(pack.part(part), embeddings[use], labels[use], weights=weights[use])
                    pack = pack.with_part(part, head)
            return pack

        trial = fitted(pack, ~self.held_out[rows])
        if not self.held_out.any():
            return trial, trial
        return fitted(self._calibrated(pack, trial), np.ones(len(rows), bool)), trial

    def with_network(
        self, pack: Pack, architecture: str, task: str, steps: int, checkpoint: Path, *, fuse_encoder: bool
    ) -> Pack:
        from carcensus.training.convnet_fit import fit_convnet

        distinct = self.distinct(task)
        weights = fit_convnet(
            architecture,
            task,
            self.crops,
            pd.Index(distinct).get_indexer(self.labels[task]),
            self.held_out,
            steps=steps,
            device=self.recogniser.torch_device,
            seed=self._seed,
            checkpoint=checkpoint,
        )
        names = self.recogniser.catalog.table.class_id.to_numpy() if task == "model" else np.array(COLOURS)
        settings = {f"{task}_networks": {"labels": names[distinct].tolist(), "fuse_encoder": fuse_encoder}}
        return replace(pack.with_part(f"{architecture}_{task}", weights), card=pack.card | settings)

    def with_tuned_encoder(self, pack: Pack, steps: int, checkpoint: Path) -> Pack:
        """The fast encoder imitates the old one, so it goes."""
        from carcensus.training.fine_tune import fine_tune

        adapter = fine_tune(
            self.crops,
            np.where(self.held_out, -1, self.labels["model"]),
            self.embeddings,
            self.recogniser.heads,
            steps=steps,
            start=pack.part("best_adapter"),
            device=self.recogniser.torch_device,
            seed=self._seed,
            checkpoint=checkpoint,
        )
        return (
            pack.with_part("best_adapter", adapter).with_part("fast_adapter", {}).with_part("fast_ranges", {})
        )

    def with_fast_encoder(self, pack: Pack, steps: int, checkpoint: Path) -> Pack:
        from carcensus.training.distil import distil

        adapter = distil(
            self.crops,
            self.embeddings,
            self.recogniser.with_pack(pack).heads.vectors,
            steps=steps,
            start=pack.part("fast_adapter"),
            device=self.recogniser.torch_device,
            seed=self._seed,
            checkpoint=checkpoint,
        )
        return pack.with_part("fast_adapter", adapter)

    def _calibrated(self, pack: Pack, trial: Pack) -> Pack:
        """`pack`, with the change of calibration that `trial` needs on held-out photos and small copies."""
        rows = np.flatnonzero(self.held_out & (self.labels["model"] >= 0))
        if not len(rows):
            return pack
        sizes_px, quality = self.looked.examples.size_px.to_numpy(), self.recogniser.quality
        small = dict(zip(rows[::2], np.geomspace(*CALIBRATION_SIZES_PX, len(rows[::2])), strict=True))
        small = {row: size_px for row, size_px in small.items() if size_px < sizes_px[row]}
        copies = self._embedded(list(small), lambda row, rng: shrunk(self.crops[row], small[row], rng))
        fitted = fit_calibration(
            trial,
            self.recogniser.catalog,
            np.vstack([self.embeddings[rows], *copies]),
            np.r_[sizes_px[rows], list(small.values())],
            self.labels["model"][[*rows, *small]],
            quality=quality,
        )
        before, after = (one.part(f"{quality}_calibration") for one in (trial, fitted))
        trust = np.float32(len(rows) / (len(rows) + HALF_TRUSTED_AT))
        # Both encoders share one space, so what the classes' change does to one it does to the other.
        for part in (f"{name}_calibration" for name in QUALITIES):
            head = pack.part(part)
            pack = pack.with_part(
                part, {name: head[name] + trust * (after[name] - before[name]) for name in head}
            )
        return pack

    def _embedded(
        self, rows: NDArray | list[int], copy: Callable[[int, np.random.Generator], Image.Image]
    ) -> list[NDArray[np.float32]]:
        encoder, embeddings = RememberedEncoder(self.recogniser), []
        fingerprints = self.looked.examples.fingerprint.to_numpy().view(np.uint64)

        def embed(row: int) -> NDArray[np.float32]:
            # Seeded by the picture and not its place, so that a run on more photos finds these remembered.
            return encoder.embed(copy(row, np.random.default_rng([self._seed, fingerprints[row]])))

        with track("Looking at altered copies", len(rows)) as advance:
            for embedding in map_in_order(embed, rows, workers=self.recogniser.workers):
                embeddings.append(embedding)
                advance(1)
        return embeddings


def _held_out(examples: pd.DataFrame, seed: int) -> NDArray[np.bool_]:
    """Whole pictures, so that no copy of one is trained on; and never the first of a label."""
    pictures = examples.fingerprint
    firsts = pd.concat(
        examples.drop_duplicates(names).fingerprint
        for names in (["make", "model", "year", "body"], ["colour"], ["kind"])
    )
    free, total = np.setdiff1d(pictures, firsts), pictures.nunique()
    count = min(int(HELD_OUT_SHARE * total), MAX_HELD_OUT) if total >= MIN_PICTURES_TO_HOLD_OUT else 0
    return pictures.isin(np.random.default_rng(seed).permutation(free)[:count]).to_numpy()
