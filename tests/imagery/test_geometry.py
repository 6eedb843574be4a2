from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from carcensus.imagery.drawing import draw_boxes
from carcensus.imagery.frame import Capture, Frame
from carcensus.imagery.geometry import crop, is_camera_car, locate
from tests.imagery.pictures import RED, panorama_of, redness

FLAT = Frame(Image.new("RGB", (500, 300)), (1000, 600), Capture(fov_deg=90))
ROUND = panorama_of((170, 190, 0, -10))


def test_a_box_is_in_the_originals_pixels():
    frame = replace(FLAT, pixels=FLAT.pixels.copy())
    frame.pixels.paste(RED, (100, 50, 200, 100))
    assert redness(crop(frame, (200, 100, 400, 200))).all()
    assert crop(frame, (200, 100, 400, 200), margin=0.1).size == (120, 60)


@pytest.mark.parametrize("scale", [1, 2])
def test_a_crop_across_the_seam_is_whole(scale):
    frame = replace(ROUND, size=(1440 * scale, 720 * scale))
    picture = crop(frame, np.array([1400, 360, 1480, 400]) * scale)
    assert picture.size == pytest.approx((80, 40), abs=2)
    assert redness(picture).mean() > 0.88


@given(
    st.sampled_from([FLAT, ROUND]),
    st.integers(0, 1440),
    st.integers(0, 720),
    st.integers(0, 1400),
    st.integers(0, 700),
)
def test_any_box_gives_some_pixels(frame, x, y, width, height):
    assert min(crop(frame, (x, y, x + width, y + height), margin=0.1).size) >= 1


def test_distance_follows_from_height():
    azimuth, distance = locate(FLAT, np.array([[450, 300, 550, 375], [950, 300, 1050, 375]]), 1.5)
    assert azimuth == pytest.approx([0, 45])
    assert distance == pytest.approx([10, 10 * 2**0.5])
    azimuth, distance = locate(ROUND, np.array([[1420, 360, 1500, 540]]), 1.5)
    assert (azimuth[0], distance[0]) == pytest.approx((-175, 1.5))


@pytest.mark.parametrize(
    ("frame", "box", "expected"),
    [
        (FLAT, (0, 480, 1000, 600), True),
        (FLAT, (150, 420, 850, 598), True),
        (FLAT, (5, 20, 995, 595), False),  # a close-up
        (FLAT, (0, 250, 700, 600), False),  # a car alongside
        (FLAT, (700, 480, 1000, 600), False),  # a car entering the picture
        (ROUND, (600, 500, 840, 548), True),
        (ROUND, (900, 390, 1250, 548), False),
    ],
)
def test_only_the_roof_or_bonnet_is_the_camera_car(frame, box, expected):
    assert is_camera_car(frame, np.array([box])).tolist() == [expected]


def test_labels_stay_in_the_picture_and_off_each_other():
    def painted(count):
        boxes = np.array([[900, 0, 1000, 100]] * count)
        return redness(draw_boxes(FLAT, boxes, ["Škoda Octavia"] * count, colours=["red"]))[:, :445].sum()

    assert painted(2) > 1.8 * painted(1) > 0
    assert not redness(FLAT.pixels).any()


def test_a_box_across_the_seam_is_drawn_at_both_ends():
    drawn = redness(draw_boxes(panorama_of(), np.array([[1400, 360, 1480, 400]]), [""], colours=["red"]))
    assert drawn[360, 0] and drawn[360, -1] and not drawn[:, 100:1300].any()
