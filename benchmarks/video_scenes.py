"""Simulated traffic made of real pictures: Stanford crops, driven over the empty road of a real clip."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from carcensus.video.reader import Video
from tests.video.simulated import Scene

DATA = Path(__file__).parents[2] / "shared" / "data"


def empty_road() -> np.ndarray:
    with Video(str(DATA / "video" / "traffic-example.mp4")) as video:
        frames = [np.asarray(sample.frame().pixels) for sample in video.samples(per_s=1)]
    return np.sort(frames, axis=0)[len(frames) // 2]


def real_sprites(view: str, split: str, seed: int, count: int = 80) -> list[np.ndarray]:
    """Crops that face about the right way, with their corners cut off."""
    labels = pd.read_csv(DATA / "cars-stanford" / "labels.csv")
    lowest, highest = (1.8, 2.6) if view == "roadside" else (1.1, 1.6)
    across, down = np.abs(np.meshgrid(np.linspace(-1, 1, 200), np.linspace(-1, 1, 120)))
    alpha = 255 * (across**3 + down**3 <= 1).astype(np.uint8)
    sprites = []
    for path in labels["path"][labels["split"] == split].sample(frac=1, random_state=seed):
        with Image.open(DATA / "cars-stanford" / path) as crop:
            if lowest < crop.width / crop.height < highest:
                sprites.append(np.dstack([crop.convert("RGB").resize((200, 120)), alpha]))
        if len(sprites) == count:
            break
    return sprites


def real_scene(view: str, duration_s: float, seed: int, *, split: str = "dev") -> Scene:
    return Scene(view, duration_s, seed, background=empty_road(), sprites=real_sprites(view, split, seed))
