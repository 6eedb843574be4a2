"""Pictures to an H.264 file that browsers play."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
from PIL import Image

from carcensus.cache import replacing
from carcensus.errors import InputError

_MILLISECOND = Fraction(1, 1000)


def write_video(pictures: Iterable[tuple[float, Image.Image]], path: Path) -> None:
    """Write (seconds, picture) pairs at their own times, as MP4. All take the size of the first."""
    if path.suffix.lower() != ".mp4":
        raise InputError(f"{path}: the name of a video must end in .mp4")
    remaining = iter(pictures)
    if (first := next(remaining, None)) is None:
        raise InputError("there is no footage at that time")
    with replacing(path) as scratch, av.open(scratch, "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", options={"preset": "superfast"}, time_base=_MILLISECOND)
        codec = stream.codec_context
        codec.width, codec.height = (side // 2 * 2 for side in first[1].size)
        codec.time_base = _MILLISECOND
        last_ms = -1
        for time_s, picture in chain([first], remaining):
            frame = av.VideoFrame.from_image(picture)
            last_ms = max(round(1000 * (time_s - first[0])), last_ms + 1)
            frame.pts, frame.time_base = last_ms, _MILLISECOND
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
