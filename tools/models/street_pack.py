"""The `street` pack: `base`, with every part trained on real cars and real streets."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from carcensus.catalogs.catalog import load_catalog
from carcensus.training.dense_fit import fit_dense_head, mapped_views
from carcensus.training.detector_fit import fit_detector_calibration
from carcensus.training.distil import distil
from carcensus.vision.detector import Detector
from carcensus.vision.encoder import FUSED_BELOW_PX, LARGE_GRID, Encoder, encoder_ranges, unit_rows
from carcensus.vision.networks.hub import Weights
from carcensus.vision.pack import Pack, load_pack
from carcensus.vision.prompts import class_vectors
from carcensus.vision.recogniser import QUALITIES
from tools.models import street_heads
from tools.models.sets import Sets
from tools.models.street_heads import Embedded
from tools.models.work import Work

DETECTOR_VIEWS = 4000
DETECTOR_STEPS = 4000
CALIBRATION_FRAMES = 150
DISTIL_STEPS = 1500
TAUGHT_ON = ("cars-stanford", "cars-colour", "street-large", "street-any", "background", "cars-colour")
"""The colour photos count twice: they are the only recent cars from outside the US."""
CARD = {
    "name": "street",
    "trained_on": ["Stanford Cars", "BDD100K", "DananauRazvan/Vehicle-Color-Recognition"],
    "terms": "Research only: the training photos are for research or state no licence",
}


class StreetPack:
    def __init__(self, sets: Sets, work: Work, *, device: str = "cpu") -> None:
        self.sets, self.work, self.device = sets, work, device
        self.base, self.catalog = load_pack("base"), load_catalog()

    def build(self) -> Pack:
        return self.with_heads(self.with_fast_encoder(self.with_detector(replace(self.base, card=CARD))))

    def with_detector(self, pack: Pack) -> Pack:
        pack = pack.with_part("detector", self.work.kept("detector", self._dense_head))
        for quality in QUALITIES:
            part = f"{quality}_detector_calibration"
            pack = pack.with_part(part, self.work.kept(part, partial(self._calibration, pack, quality)))
        return pack

    def with_fast_encoder(self, pack: Pack) -> Pack:
        adapter = self.work.kept("fast_adapter", self._fast_adapter)
        samples = [crop for name in dict.fromkeys(TAUGHT_ON) for crop in self.crops[name].crop[:6]]
        ranges = self.work.kept("fast_ranges", partial(encoder_ranges, samples, LARGE_GRID, adapter))
        return pack.with_part("fast_adapter", adapter).with_part("fast_ranges", ranges)

    def with_heads(self, pack: Pack) -> Pack:
        def both(name: str, fast_count: int) -> Embedded:
            return self._embedded(name) + self._embedded(name, pack, "fast", fast_count)

        clean, coloured = self._embedded("cars-stanford"), both("cars-colour", 1000)
        street, degraded = both("street-large", 250) + both("street-any", 250), both("degraded", 2500)
        # `best` as it will run: the teacher's embeddings are reused rather than made again.
        full, distilled = (np.flatnonzero(degraded.labels.quality == quality) for quality in ("best", "fast"))
        small = np.flatnonzero(degraded.labels.size_px[full] < FUSED_BELOW_PX)
        degraded.vectors[small] = unit_rows(
            degraded.vectors[full[small]] + degraded.vectors[distilled[small]]
        )
        posed = clean[clean.labels.index % 4 == 0]
        pack = street_heads.with_classes(pack, self.catalog, clean, degraded, street, coloured)
        pack = street_heads.with_colours(
            pack, coloured, posed + street[street.labels.sky > street_heads.DAY_SKY]
        )
        pack = street_heads.with_night(pack, street, posed + coloured)
        return street_heads.with_subjects(pack, street, posed, both("background", 250))

    @cached_property
    def crops(self) -> dict[str, pd.DataFrame]:
        """Each set's labels, with the picture in `crop`."""
        return {
            "cars-stanford": self.sets.crops("cars-stanford"),
            "cars-colour": self.sets.crops("cars-colour"),
            "street-large": self.sets.street_crops(750, smallest_px=130, seed=0),
            "street-any": self.sets.street_crops(750, smallest_px=50, seed=1),
            "background": self.sets.backgrounds(250, seed=0),
            "degraded": self.sets.degraded_cars(2500),
        }

    def _embedded(
        self, name: str, pack: Pack | None = None, quality: str = "best", count: int | None = None
    ) -> Embedded:
        labels = self.crops[name][: count or (1500 if name == "degraded" else None)]
        encoder = Encoder(pack or self.base, quality=quality)
        vectors = self.work.embedded(f"{quality}/{name}", list(labels.crop), encoder)
        return Embedded(labels.assign(quality=quality), vectors)

    def _dense_head(self) -> Weights:
        views = mapped_views(self.sets.frames(), DETECTOR_VIEWS)
        return fit_dense_head(views, steps=DETECTOR_STEPS, checkpoint=self.work.folder / "detector.pt")

    def _calibration(self, pack: Pack, quality: str) -> Weights:
        """With no location prior: that belongs to one camera, and users bring others."""
        frames = self.sets.frames(held_out=True)[:CALIBRATION_FRAMES]
        detector = Detector(pack, quality=quality)
        proposals = [detector.propose(frame.open()) for frame in frames]
        return fit_detector_calibration(proposals, frames, location_prior=False)

    def _fast_adapter(self) -> Weights:
        taught = [self._embedded(name) for name in TAUGHT_ON]
        return distil(
            [crop for part in taught for crop in part.labels.crop],
            np.vstack([part.vectors for part in taught]),
            class_vectors(self.catalog),
            steps=DISTIL_STEPS,
            device=self.device,
            checkpoint=self.work.folder / "fast_adapter.pt",
        )
