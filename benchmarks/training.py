"""What `train` reaches on Stanford Cars, and what each of the papers' techniques adds.

python -m benchmarks.training [stanford] [heads] [networks] [prior]

Every run starts from the `base` pack, which has seen none of these pictures, and is measured on dev splits.
Trained packs are kept under --work; delete its `training` folder to train them again.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import carcensus
from benchmarks import datasets
from carcensus.training import boxes
from carcensus.training.augment import at_street_size
from carcensus.training.coco import read_coco
from carcensus.training.labelled import BOX
from carcensus.training.techniques import TECHNIQUES, Techniques, blurred, jittered
from carcensus.vision.convnets import Convnets
from carcensus.vision.detections import COLOURS
from carcensus.vision.pack import Pack, load_pack
from carcensus.vision.recogniser import CROP_MARGIN, Recogniser

BEST = {"cropped": True, "quality": "best"}
EVERY_CLASS, PRODUCT_PHOTOS, STREET_EXAMPLES = 5, 6, 2
NETWORK_STEPS = 200
PRIOR_FRAMES = 150


def labels_of(folder: Path) -> pd.DataFrame:
    labels = pd.read_csv(folder / "labels.csv", dtype={"model": str})
    return labels.assign(path=[str(folder.absolute() / path) for path in labels.path])


def saved(labels: pd.DataFrame, path: Path) -> Path:
    labels.to_csv(path, index=False)
    return path


def trained(labelled: Path, pack: Path, **options: object) -> Path:
    if not (pack / "pack.json").exists():
        carcensus.train(labelled, output=pack, model="base", **BEST, **options)
    return pack


def measured(labelled: Path, model: str | Path, attribute: str, **options: object) -> pd.Series:
    rows = carcensus.evaluate(labelled, model=model, **BEST, **options).accuracy
    return rows.set_index(["attribute", "size_px"]).loc[attribute, "all"]


def stanford(data: Path, work: Path) -> dict:
    """Heads on all 4,000 training photos, choosing among the 196 classes."""
    folder = data / "cars-stanford"
    pack = trained(folder, work / "stanford", only_labelled=True, without=TECHNIQUES)
    catalog = load_pack(pack).catalog_path
    return {
        name: measured(folder, model, "class", catalog=catalog)[["accuracy"]]
        for name, model in (("untrained", "base"), ("trained", pack))
    }


def in_streets(labels: pd.DataFrame, data: Path, folder: Path, *, exact: bool) -> pd.DataFrame:
    """Simulated street examples: each photo shrunk and pasted into a dashcam frame, with a box."""
    rng, frames, rows = np.random.default_rng(0), sorted((data / "street-bdd" / "train").iterdir()), []
    folder.mkdir(exist_ok=True)
    for number, path in enumerate(labels.path):
        frame = Image.open(frames[number]).convert("RGB")
        car = at_street_size(Image.open(path).convert("RGB"), Techniques().street_size_px(rng))
        frame.paste(car, (250, 180))
        frame.save(folder / f"{number}.png", compress_level=1)
        margin = np.multiply(car.size, CROP_MARGIN / (1 + 2 * CROP_MARGIN))
        box = np.r_[margin, car.size - margin] + (250, 180) * 2
        box = box if exact else jittered(box, Techniques().overlap(rng), rng)
        rows.append({"path": folder / f"{number}.png", **dict(zip(BOX, box, strict=True))})
    return labels.reset_index(drop=True).assign(**pd.DataFrame(rows))


def heads(data: Path, work: Path) -> dict:
    """Model accuracy against the whole catalog, after training on a few photos of every fifth class."""
    labels = labels_of(data / "cars-stanford")
    chosen = labels.class_name.isin(sorted(set(labels.class_name))[::EVERY_CLASS])
    train, dev = (labels[chosen & (labels.split == split)] for split in ("train", "dev"))
    rank = train.groupby("class_name").cumcount()
    street = in_streets(train[rank < STREET_EXAMPLES], data, work / "street", exact=True)
    photos = train[(rank >= STREET_EXAMPLES) & (rank < STREET_EXAMPLES + PRODUCT_PHOTOS)]
    train_table, dev_table = (
        saved(pd.concat([photos, street]), work / "train.csv"),
        saved(dev, work / "dev.csv"),
    )
    loose = saved(in_streets(dev, data, work / "loose", exact=False), work / "loose.csv")
    others = labels[~labels.model.isin(dev.model) & (labels.split == "dev")]
    others_table = saved(others, work / "others.csv")
    print(f"{len(photos)} photos, {len(street)} street examples, {len(dev)} dev crops, {len(others)} others")

    # Blur is Nafzi et al.'s, so it is measured on their networks.
    choices = {"none": (), **{name: (name,) for name in TECHNIQUES if name != "blur"}}
    packs = {
        name: trained(train_table, work / name, without=set(TECHNIQUES) - set(used))
        for name, used in choices.items()
    }
    table = {}
    for name, pack in ({"untrained": "base"} | packs).items():
        table[name] = {
            "clean": measured(dev_table, pack, "model").accuracy,
            "in streets": measured(loose, pack, "model").accuracy,
        }
        if name in ("untrained", "none"):
            row = measured(others_table, pack, "model")
            table[name] |= {"other models": row.accuracy, "their ECE": row.calibration_error}
    return table


def networks(data: Path, work: Path) -> dict:
    """Nafzi et al.'s networks on colour, alone and fused, with and without blurred copies."""
    folder, rng = data / "cars-colour", np.random.default_rng(0)
    dev = labels_of(folder).query("split == 'dev'")
    clean = [Image.open(path).convert("RGB") for path in dev.path]
    crops = {"clean": clean, "degraded": [blurred(at_street_size(crop, 56), rng) for crop in clean]}

    def accuracy(pack: Pack) -> dict:
        fused = Convnets(pack, "colour", COLOURS, device="cpu", workers=1)
        even = np.ones((len(dev), len(COLOURS)), np.float32)
        said = {
            name: fused.revised(even, seen) * np.isin(COLOURS, dev.colour) for name, seen in crops.items()
        }
        return {name: np.mean(np.array(COLOURS)[p.argmax(axis=1)] == dev.colour) for name, p in said.items()}

    table = {}
    for name, used in (("no blur", ()), ("blur", ("blur",))):
        options = {
            "method": ["resnet", "inception"],
            "steps": NETWORK_STEPS,
            "without": set(TECHNIQUES) - set(used),
        }
        pack = load_pack(trained(folder, work / name, **options))
        table[f"ResNet, {name}"] = accuracy(pack.with_part("inception_colour", {}))
        table[f"Inception, {name}"] = accuracy(pack.with_part("resnet_colour", {}))
        table[f"fused, {name}"] = accuracy(pack)
    return table


def prior(data: Path, work: Path) -> dict:
    """The detector's isotonic calibration and location prior, on dashcam frames."""
    base = Recogniser(model="base")
    train, dev = (
        boxes.propose_boxes(read_coco(data / "street-bdd" / name, base.catalog)[1][:PRIOR_FRAMES], base)
        for name in ("train.json", "dev.json")
    )
    packs = {"raw scores": base.pack} | {
        name: boxes.calibrate_detector(base.pack, train, quality=base.quality, location_prior=used)
        for name, used in (("isotonic", False), ("isotonic and prior", True))
    }
    scores = {name: boxes.score_detector(dev, base.with_pack(pack)) for name, pack in packs.items()}
    return {
        name: {"AP": row["average_precision"], "ECE": row["calibration_error"]}
        for name, row in scores.items()
    }


PARTS: dict[str, Callable[[Path, Path], dict]] = {
    part.__name__: part for part in (stanford, heads, networks, prior)
}


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
    given = options.parse_args()
    work = given.work / "training"
    work.mkdir(parents=True, exist_ok=True)
    for name in given.parts:
        table = 100 * pd.DataFrame(PARTS[name](given.data, work)).T
        print(
            f"\n{PARTS[name].__doc__}\n{table.to_string(float_format='{:.1f}'.format, na_rep='')}", flush=True
        )


if __name__ == "__main__":
    main()
