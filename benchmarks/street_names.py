"""Are the names plausible on real street crops? street-bdd has no model labels, but it dates from 2018.

python -m benchmarks.street_names [--quality fast best] [--every N]

The crops are the labelled boxes, and the fleet is the default for a photo with no position or date.
"""

import numpy as np
import pandas as pd

from benchmarks import datasets
from carcensus.catalogs.answers import answers
from carcensus.catalogs.fleets import posterior
from carcensus.imagery.photos import load_frame
from carcensus.parallel import map_in_order
from carcensus.training.boxed import BoxedPicture
from carcensus.vision.detections import MIN_NAMED_PX, box_sizes
from carcensus.vision.recogniser import QUALITIES, Recogniser

DAYLIGHT_SKY = 110
LARGE_PX = 120


def named(picture: BoxedPicture, recogniser: Recogniser) -> pd.DataFrame:
    frame, catalog = load_frame(picture.path.read_bytes()), recogniser.catalog
    boxes = picture.boxes[box_sizes(picture.boxes) >= MIN_NAMED_PX]
    seen = recogniser.describe([recogniser.crop(frame, box) for box in boxes], box_sizes(boxes))
    class_p, _ = recogniser.heads.class_p(seen.embedding, box_sizes(boxes))
    classes = np.broadcast_to(np.arange(len(catalog)), class_p.shape)
    said = answers(catalog, classes, posterior(catalog, classes, class_p))
    sky = np.quantile(np.asarray(frame.pixels.convert("L"))[: frame.pixels.height * 4 // 9], 0.75)
    return said.assign(named=seen.named, size_px=box_sizes(boxes), daylight=sky > DAYLIGHT_SKY)


def measure(frames: list[BoxedPicture], recogniser: Recogniser) -> dict[str, float]:
    cars = pd.concat(map_in_order(lambda frame: named(frame, recogniser), frames), ignore_index=True)
    sure, clear = cars[cars.model_sure & cars.named], cars[cars.daylight & (cars.size_px > LARGE_PX)]
    introduced = recogniser.catalog.table.groupby(["make", "model"]).year_start.transform("min")
    return {
        "crops": len(cars),
        "% readable": 100 * cars.named.mean(),
        "sure models": len(sure),
        "% new after 2019": 100 * (introduced[sure.class_index] > 2019).mean(),
        "% commonest class": 100 * sure.class_index.value_counts(normalize=True).max(),
        "large daylight crops": len(clear),
        "% with a sure make": 100 * (clear.make_sure & clear.named).mean(),
    }


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("--quality", nargs="+", default=QUALITIES, choices=QUALITIES)
    options.add_argument("--every", type=int, default=1, help="use only every Nth frame")
    given = options.parse_args()
    frames = datasets.dev_frames(given.data / "street-bdd")[:: given.every]
    frames = [frame for frame in frames if (box_sizes(frame.boxes) >= MIN_NAMED_PX).any()]
    table = {quality: measure(frames, Recogniser(quality=quality)) for quality in given.quality}
    print(pd.DataFrame(table).round(1).to_string())


if __name__ == "__main__":
    main()
