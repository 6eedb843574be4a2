"""Footage for the video benchmarks: simulated traffic made of real pictures, and real clips made longer."""

from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image

from carcensus.cache import replacing
from carcensus.video.reader import Video
from tests.video.simulated import Scene, write_frames

MOTORWAY, OVERHEAD = "traffic-example.mp4", "intel-car-detection.mp4"


def empty_road(data: Path, work: Path) -> np.ndarray:
    """The median of the motorway clip's frames, which holds no vehicle."""
    path = work / "empty-road.npy"
    if not path.exists():
        with Video(str(data / "video" / MOTORWAY)) as video, replacing(path) as scratch:
            frames = [np.asarray(sample.frame().pixels) for sample in video.samples(per_s=1)]
            np.save(scratch, np.sort(frames, axis=0)[len(frames) // 2])
    return np.load(path)


def real_sprites(folder: Path, view: str, split: str, seed: int, count: int = 80) -> list[np.ndarray]:
    """Crops that face about the right way, with their corners cut off."""
    labels = pd.read_csv(folder / "labels.csv")
    lowest, highest = (1.8, 2.6) if view == "roadside" else (1.1, 1.6)
    across, down = np.abs(np.meshgrid(np.linspace(-1, 1, 200), np.linspace(-1, 1, 120)))
    alpha = 255 * (across**3 + down**3 <= 1).astype(np.uint8)
    sprites = []
    for path in labels["path"][labels["split"] == split].sample(frac=1, random_state=seed):
        with Image.open(folder / path) as crop:
            if lowest < crop.width / crop.height < highest:
                sprites.append(np.dstack([crop.convert("RGB").resize((200, 120)), alpha]))
        if len(sprites) == count:
            break
    return sprites


def filmed_scene(
    data: Path, work: Path, view: str, *, duration_s: float, frames_per_s: float, split: str
) -> tuple[Scene, Path]:
    """Stanford crops driven over the empty road at 720p. Each split has its own cars and its own traffic."""
    seed = ["train", "dev"].index(split)
    sprites = real_sprites(data / "cars-stanford", view, split, seed)
    scene = Scene(view, duration_s, seed, background=empty_road(data, work), sprites=sprites)
    path = work / f"{view}-{split}-{duration_s:g}s-{frames_per_s:g}fps.mp4"
    if not path.exists():
        with replacing(path) as scratch:
            write_frames(scratch, scene.frames(frames_per_s))
    return scene, path


def looped(clip: Path, output: Path, duration_s: float) -> Path:
    """The clip's own packets, repeated whole until they last at least this long."""
    with av.open(output, "w") as target:
        with av.open(clip) as source:
            original = source.streams.video[0]
            stream, ticks = target.add_stream_from_template(original), original.duration
            repeats = int(np.ceil(duration_s / float(ticks * original.time_base)))
        for repeat in range(repeats):
            with av.open(clip) as source:
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + repeat * ticks, packet.dts + repeat * ticks
                        packet.stream = stream
                        target.mux(packet)
    return output
