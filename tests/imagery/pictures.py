"""Small pictures with known content."""

import io

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD

from carcensus.imagery.frame import Frame, Sphere

RED = (255, 0, 0)


def encoded(image, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tagged(gps=None, exif=None, size=(60, 40), **options):
    tags = Image.Exif()
    tags[IFD.GPSInfo], tags[IFD.Exif] = gps or {}, exif or {}
    return encoded(Image.new("RGB", size), exif=tags, **options)


def gpano(**tags):
    tags = {"ProjectionType": "equirectangular"} | tags
    attributes = " ".join(f'GPano:{name}="{value}"' for name, value in tags.items())
    return f"<rdf:Description {attributes}/>".encode()


def scenery(width=1200, height=600, turns=1.0):
    """Smooth blotches, whose left and right edges meet after a whole number of turns."""
    x, y = np.meshgrid(np.linspace(0, 2 * np.pi * turns, width, endpoint=False), np.linspace(0, 9, height))
    return Image.fromarray((128 + 100 * np.sin(5 * x + y)).astype(np.uint8)).convert("RGB")


def panorama_of(*blocks, width=1440):
    """A grey panorama with a red block at each (left, right, top, bottom), in degrees."""
    azimuth, elevation = np.meshgrid(np.linspace(-180, 180, width), np.linspace(90, -90, width // 2))
    pixels = np.full((*azimuth.shape, 3), 90, np.uint8)
    for left, right, top, bottom in blocks:
        pixels[((azimuth - left) % 360 < right - left) & (elevation < top) & (elevation > bottom)] = RED
    return Frame(Image.fromarray(pixels), (width, width // 2), sphere=Sphere())


def redness(image):
    pixels = np.asarray(image)
    return (pixels[..., 0] > 200) & (pixels[..., 1] < 60)
