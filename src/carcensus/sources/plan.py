"""The images chosen for a study: what they cover, what they will cost, and a stream of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from rich.filesize import decimal

from carcensus.errors import InputError
from carcensus.imagery.inputs import Input
from carcensus.sources.stream import SOURCES

DETAILS_A_CALL = 50
THIN_COVERAGE = 0.2
ALTERNATIVES = {
    "panoramax": "--source mapillary, which needs a free token",
    "mapillary": "--source panoramax",
    "streetview": "--source panoramax or --source mapillary",
}


@dataclass(frozen=True, slots=True)
class Plan:
    """What `fetch` found. Pass it to `scan` or `run` as the inputs, to stream its images."""

    region: str
    source: str
    spacing_m: float
    points: pd.DataFrame = field(repr=False)
    """Each street point's `lat` and `lon`, whether it is `covered`, and whether it is `chosen`."""
    pictures: pd.DataFrame = field(repr=False)
    """A row for each chosen point: `id`, `lat`, `lon`, `taken_at` (UTC), `panorama`, `dark`, `point`."""
    manifest: Path | None = None
    """Set once the images, or their links, are in a folder."""
    n_unavailable: int = 0
    """Images that were listed, but had been deleted or were withheld when it came to downloading."""

    def __len__(self) -> int:
        return len(self.pictures) * SOURCES[self.source].images_per_point

    def __iter__(self) -> Iterator[Input]:
        for start in range(0, len(self.pictures), DETAILS_A_CALL):
            for name, capture in SOURCES[self.source].describe(self.pictures[start : start + DETAILS_A_CALL]):
                yield Input(f"{self.source}://{quote(name, safe='')}", "photo", capture)

    @property
    def coverage(self) -> float:
        """The share of street points that have a picture."""
        return float(self.points["covered"].mean())

    @property
    def advice(self) -> str | None:
        """What to try where the source has little here."""
        if self.coverage >= THIN_COVERAGE:
            return None
        amount = f"only {self.points['covered'].sum():,}" if self.coverage else "none"
        return (
            f"{SOURCES[self.source].title} has a suitable picture at {amount} of the {len(self.points):,} "
            f"street points in {self.region}. Try {ALTERNATIVES[self.source]}."
        )

    def require_images(self) -> None:
        """Refuse to go on with a plan that holds nothing."""
        if not len(self):
            raise InputError(str(self.advice))

    def to_dict(self) -> dict[str, Any]:
        """The plan's figures. Size is a rough estimate, and time is what the service's pace allows."""
        source = SOURCES[self.source]
        n_panoramas = int(self.pictures["panorama"].sum())
        years = self.pictures["taken_at"].dt.year.astype("Int64").astype("str").fillna("undated")
        return {
            **{item.name: getattr(self, item.name) for item in fields(self) if item.repr},
            "manifest": self.manifest and str(self.manifest),
            "n_points": len(self.points),
            "n_covered": int(self.points["covered"].sum()),
            "coverage": self.coverage,
            "n_images": len(self),
            "n_panoramas": n_panoramas,
            "n_after_dark": int(self.pictures["dark"].sum()),
            "images_by_year": (years.value_counts().sort_index() * source.images_per_point).to_dict(),
            "download_bytes": n_panoramas * source.panorama_bytes
            + (len(self) - n_panoramas) * source.flat_bytes,
            "download_s": math.ceil(60 * len(self) / source.images.per_minute),
            "cost_usd": round(source.cost_usd(len(self)), 2),
        }

    def __str__(self) -> str:
        figures, n_points = self.to_dict(), len(self.points)
        hours, minutes = divmod(math.ceil(figures["download_s"] / 60), 60)
        duration = f"{hours:,} h {minutes} min" if hours else f"{minutes} min"
        lines = {
            "Area": self.region,
            "Streets": f"{n_points * self.spacing_m / 1000:,.1f} km, {n_points:,} points",
            "Coverage": "{n_covered:,} points ({coverage:.0%}) on {source}".format(**figures),
        }
        if len(self):
            lines |= {
                "Images": "{n_images:,}: {n_panoramas:,} panoramas, {n_after_dark:,} after dark".format(
                    **figures
                ),
                "Years": ", ".join(
                    f"{year} ({count:,})" for year, count in figures["images_by_year"].items()
                ),
                "Download": f"roughly {decimal(figures['download_bytes'])}, in {duration} or more",
            }
        if figures["cost_usd"]:
            lines["Cost"] = f"${figures['cost_usd']:,.2f} at list price"
        if self.n_unavailable:
            lines["Missing"] = f"{self.n_unavailable:,} deleted or withheld by the service"
        if self.manifest:
            lines["Manifest"] = str(self.manifest)
        return "\n".join(f"{label:<9} {text}" for label, text in lines.items())
