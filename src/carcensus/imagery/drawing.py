"""Boxes and their labels, drawn on a frame."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import cycle

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from carcensus.imagery.frame import Frame

PALETTE = ("#ffd23f", "#5ce1e6", "#ff9fb2", "#9bf06b", "#ffab5e", "#c9b6ff")
"""Light, so that black text reads on each. Neighbours differ, which ties a label to its box."""

Rectangle = tuple[float, float, float, float]


def draw_boxes(
    frame: Frame, boxes: NDArray, labels: Sequence[str], *, colours: Sequence[str] = PALETTE
) -> Image.Image:
    """A copy of the frame's pixels with each box and its label, in `colours` by turn.

    Labels stay inside the picture and move aside for each other. A box across a panorama's seam is drawn
    at both ends.
    """
    picture = frame.pixels.copy()
    pen = ImageDraw.Draw(picture)
    text_px = max(12, picture.width // (130 if frame.sphere else 70))
    scaled = (np.reshape(boxes, (-1, 4)) * frame.scale).tolist()
    for (x1, y1, x2, y2), colour in zip(scaled, cycle(colours)):
        for shift in (0, picture.width) if frame.sphere else (0,):
            pen.rectangle((x1 - shift, y1, x2 - shift, y2), outline=colour, width=max(2, text_px // 7))
    taken: list[Rectangle] = []
    for box, label, colour in zip(scaled, map(printable, labels), cycle(colours)):
        if label:
            *_, right, bottom = pen.textbbox((0, 0), label, font(text_px))
            tag = _free_place(box, (right + 6, max(bottom, text_px) + 4), picture.size, taken)
            taken.append(tag)
            pen.line((tag[0], tag[1], box[0], box[1]), colour)
            pen.rectangle(tag, colour)
            pen.text((tag[0] + 3, tag[1] + 1), label, "black", font(text_px))
    return picture


@lru_cache
def font(size_px: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Pillow's own font, so that pictures look the same on every machine."""
    return ImageFont.load_default(size_px)


def printable(text: str) -> str:
    """Text without the accents that the font lacks: Skoda and Citroen rather than empty squares."""
    letters = unicodedata.normalize("NFKD", text.replace("–", "-"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _free_place(
    box: Sequence[float], size: tuple[float, float], limits: tuple[int, int], taken: list[Rectangle]
) -> Rectangle:
    width, height = size
    left = max(min(box[0], limits[0] - width), 0)
    tops = [box[1] - height, box[3], *(box[1] - row * (height + 1) for row in range(2, 7))]
    places = [(left, top, left + width, top + height) for top in tops if 0 <= top <= limits[1] - height]
    free = (
        p
        for p in places
        if not any(p[0] < t[2] and t[0] < p[2] and p[1] < t[3] and t[1] < p[3] for t in taken)
    )
    return next(free, (left, box[1], left + width, box[1] + height))
