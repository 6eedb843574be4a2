"""How fast `scan` indexes busy 720p footage, beside the Tuned baseline on the same frames.

python -m benchmarks.video_speed BASELINE_PYTHON [--quality fast best] [--duration-s 60]

The footage is the motorway clip, looped: 30 frames a second, sampled at 5, with 3,500 vehicles an hour.
Both sides are timed warm. carcensus's time includes decoding and writing, and the baseline's does not. The
baseline detects on each frame and encodes each vehicle of 50 px or more; it is timed on a sample of them.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import carcensus
from benchmarks import datasets
from benchmarks.speed import baseline, typical
from benchmarks.video_scenes import MOTORWAY, looped
from carcensus.retrieval.playback import play
from carcensus.survey.tracks import cameras, connect_footage
from carcensus.training.boxed import BoxedPicture
from carcensus.video.options import VideoOptions
from carcensus.vision.recogniser import QUALITIES, Recogniser

FRAMES_PER_S = 5


def indexed(video: Path, survey: Path, quality: str) -> dict:
    recogniser = Recogniser(quality=quality)
    options = {"quality": quality, "make_recogniser": lambda **_: recogniser}
    recogniser.load()
    carcensus.scan(video, f"{survey}-warm", video=VideoOptions(first_s=2), **options)
    started, cpu_started = time.perf_counter(), time.process_time()
    carcensus.scan(video, survey, video=VideoOptions(frames_per_s=FRAMES_PER_S), **options)
    seconds, cpu_s = time.perf_counter() - started, time.process_time() - cpu_started
    return {"video_s": cameras(survey)["footage_s"].item(), "seconds": seconds, "cores busy": cpu_s / seconds}


def tracked_frames(survey: Path, folder: Path) -> list[BoxedPicture]:
    """The sampled frames of one loop of the clip, with the boxes that the scan found in them."""
    frames = []
    with connect_footage(carcensus.Survey(survey)) as connection:
        for number, moment in enumerate(play(connection, "motorway", 0, 11)):
            if number % 3 == 0:  # playback is at 15 frames a second
                moment.frame.pixels.save(path := folder / f"{number}.bmp")
                frames.append(
                    BoxedPicture(path, moment.frame.size, moment.boxes, np.zeros(len(moment.boxes)))
                )
    return frames


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("baseline_python")
    options.add_argument("--quality", nargs="+", default=QUALITIES, choices=QUALITIES)
    options.add_argument("--duration-s", type=float, default=60)
    options.add_argument("--slow-frames", type=int, default=20, help="frames for the baseline")
    given = options.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        video = looped(given.data / "video" / MOTORWAY, folder / "motorway.mp4", given.duration_s)
        timings = {quality: indexed(video, folder / quality, quality) for quality in given.quality}
        frames = typical(tracked_frames(folder / given.quality[0], folder), given.slow_frames)
        tuned = baseline(given.baseline_python, "tuned", frames)
    timings["tuned"] = {"video_s": len(frames) / FRAMES_PER_S, "seconds": tuned["seconds"]}
    table = pd.DataFrame(timings).T
    rate = table["video_s"] / table["seconds"]
    print(
        table.assign(**{"x real time": rate, "x tuned": rate / rate["tuned"]}).round(2).to_string(na_rep="")
    )
    print(f"Tuned: {tuned['cars'] / len(frames):.2f} vehicles a frame, in {tuned['precision']}")


if __name__ == "__main__":
    main()
