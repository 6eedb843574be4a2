"""The `street` pack: `base`, with every part trained on real cars and real streets."""

from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from carcensus.catalogs.catalog import load_catalog
from carcensus.training.dense_fit import fit_dense_head, mapped_views
from carcensus.training.detector_fit import fit_detector_calibration
from carcensus.training.distil import distil
from carcensus.vision.detector import Detector
from carcensus.vision.encoder import LARGE_GRID, Encoder, encoder_ranges
from carcensus.vision.networks.hub import Weights
from carcensus.vision.pack import Pack, load_pack
from carcensus.vision.prompts import class_vectors
from carcensus.vision.recogniser import QUALITIES
from tools.models.sets import Sets
from tools.models.work import Work

DETECTOR_VIEWS = 4000
DETECTOR_STEPS = 4000
CALIBRATION_FRAMES = 150
DISTIL_STEPS = 1500


class StreetPack:
    def __init__(self, sets: Sets, work: Work, *, device: str = "cpu") -> None:
        self.sets, self.work, self.device = sets, work, device
        self.base, self.catalog = load_pack("base"), load_catalog()

    @cached_property
    def crops(self) -> dict[str, list[Image.Image]]:
        return {
            "cars-stanford": self.sets.crops("cars-stanford"),
            "cars-colour": self.sets.crops("cars-colour"),
            "street-large": self.sets.street_crops(750, smallest_px=130, seed=0),
            "street-any": self.sets.street_crops(750, smallest_px=50, seed=1),
            "background": self.sets.backgrounds(250, seed=0),
        }

    def teacher(self, name: str) -> NDArray[np.float32]:
        return self.work.embedded(f"best/{name}", self.crops[name], Encoder(self.base, quality="best"))

    def detector(self) -> Weights:
        views = mapped_views(self.sets.frames(), DETECTOR_VIEWS)
        return fit_dense_head(views, steps=DETECTOR_STEPS, checkpoint=self.work.folder / "detector.pt")

    def detector_calibration(self, pack: Pack, quality: str) -> Weights:
        """With no location prior: that belongs to one camera, and users bring others."""
        frames, detector = self.sets.frames(held_out=True)[:CALIBRATION_FRAMES], Detector(pack, quality=quality)
        proposals = [detector.propose(frame.open()) for frame in frames]
        return fit_detector_calibration(proposals, frames, location_prior=False)

    def with_detector(self, pack: Pack) -> Pack:
        pack = pack.with_part("detector", self.work.kept("detector", self.detector))
        for quality in QUALITIES:
            part = f"{quality}_detector_calibration"
            pack = pack.with_part(part, self.work.kept(part, partial(self.detector_calibration, pack, quality)))
        return pack

    def fast_adapter(self) -> Weights:
        # The colour photos count twice: they are the only recent cars from outside the US.
        names = [*self.crops, "cars-colour"]
        return distil(
            [crop for name in names for crop in self.crops[name]],
            np.concatenate([self.teacher(name) for name in names]),
            class_vectors(self.catalog),
            steps=DISTIL_STEPS,
            device=self.device,
            checkpoint=self.work.folder / "fast_adapter.pt",
        )

    def fast_ranges(self, adapter: Weights) -> Weights:
        return encoder_ranges(
            [crop for crops in self.crops.values() for crop in crops[:8]], LARGE_GRID, adapter
        )
