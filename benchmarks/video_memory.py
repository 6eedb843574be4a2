"""Peak memory of one `scan` of an hour of footage, at five minutes and at the end.

python -m benchmarks.video_memory [--minutes 60] [--clip intel-car-detection.mp4]

The clip is thinned to 5 frames a second and looped. The real networks are loaded and run, but their answer
to a picture that they have seen in an earlier loop is reused, which saves most of the time.
"""

import resource
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import carcensus
from benchmarks import datasets
from benchmarks.replay import replaying
from benchmarks.video_scenes import OVERHEAD, looped
from carcensus.video.reader import Video
from tests.video.simulated import write_frames

FRAMES_PER_S = 5


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("--minutes", type=float, default=60)
    options.add_argument("--clip", default=OVERHEAD)
    given = options.parse_args()
    peaks_mb, commit = [], carcensus.Survey.commit

    def commit_a_minute(*arguments: Any) -> None:
        commit(*arguments)
        peaks_mb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)

    with tempfile.TemporaryDirectory() as folder, Video(str(given.data / "video" / given.clip)) as clip:
        frames = ((n / FRAMES_PER_S, each.small) for n, each in enumerate(clip.samples(per_s=FRAMES_PER_S)))
        thinned = write_frames(Path(folder, "thinned.mp4"), frames, rate=FRAMES_PER_S, options={"crf": "28"})
        video = looped(thinned, Path(folder, "long.mp4"), 60 * given.minutes)
        with mock.patch.object(carcensus.Survey, "commit", commit_a_minute):
            survey = carcensus.scan(
                video, Path(folder, "survey"), make_recogniser=lambda **_: replaying()
            ).survey
        print(f"{len(carcensus.count(survey).crossings):,} vehicles counted in {given.minutes:g} minutes")
    print(f"peak: {peaks_mb[4]:,.0f} MB after 5 minutes, {peaks_mb[-1]:,.0f} MB at the end")


if __name__ == "__main__":
    main()
