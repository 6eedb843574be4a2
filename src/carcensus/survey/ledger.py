"""What became of every file given to a survey, as counts."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from carcensus.survey.store import Survey, open_survey
from carcensus.vision.detections import DEFAULT_MIN_P

_FILES = """
    WITH files AS (
        SELECT status, reason, media, lat FROM images WHERE start_s IS NULL
        UNION ALL
        SELECT max(status), max(reason), 'footage', max(lat)
        FROM images WHERE start_s IS NOT NULL GROUP BY path
    )
    SELECT status, split_part(reason, ':', 1), media, lat IS NULL, count(*)
    FROM files GROUP BY ALL ORDER BY ALL
"""


@dataclass(frozen=True)
class Ledger:
    """`ok`, `failed`, `duplicate` and `skipped` add up to `inputs`. A video counts once."""

    inputs: int
    ok: int
    failed: int
    duplicate: int
    skipped: int
    panoramas: int
    videos: int
    unplaced: int
    """Photos that were scanned and have no position."""
    sightings: int
    """Boxes likelier than not to be a vehicle. One vehicle may be seen many times."""
    failures: dict[str, int]
    """Failed files by reason, commonest first, without the details that could name a file."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        kinds = [f"{count:,} {name}" for name in ("panoramas", "videos") if (count := getattr(self, name))]
        lines = [
            f"{self.inputs:>9,} files",
            f"{self.ok:>9,} ok" + (f" ({', '.join(kinds)})" if kinds else ""),
            f"{self.failed:>9,} failed",
            *(f"{count:>13,} {reason}" for reason, count in list(self.failures.items())[:5]),
            f"{self.duplicate:>9,} duplicate",
            f"{self.skipped:>9,} skipped (not a photo or video)",
            f"{self.sightings:>9,} sightings of vehicles",
        ]
        if self.unplaced:
            lines.append(
                f"{self.unplaced:>9,} photos unplaced: counted, but with no position they are in no area"
            )
        return "\n".join(lines)


def ledger(survey: Survey | str | Path) -> Ledger:
    """Count a survey's files by what became of them."""
    with open_survey(survey).connect() as connection:
        groups = connection.execute(_FILES).fetchall()
        [(sightings,)] = connection.execute(
            "SELECT count(*) FROM cars WHERE p_car >= ?", [DEFAULT_MIN_P]
        ).fetchall()
    counts: Counter[str] = Counter()
    failures: Counter[str] = Counter()
    for status, reason, media, unplaced, count in groups:
        counts[status] += count
        if status == "ok":
            counts[media] += count
            counts["unplaced"] += count * (unplaced and media != "footage")
        elif status == "failed":
            failures[reason or "no reason given"] += count
    return Ledger(
        inputs=sum(group[-1] for group in groups),
        ok=counts["ok"],
        failed=counts["failed"],
        duplicate=counts["duplicate"],
        skipped=counts["skipped"],
        panoramas=counts["panorama"],
        videos=counts["footage"],
        unplaced=counts["unplaced"],
        sightings=sightings,
        failures=dict(failures.most_common()),
    )
