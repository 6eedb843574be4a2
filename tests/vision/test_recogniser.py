from PIL import Image

from carcensus.imagery.frame import Frame


def test_a_crop_is_judged_by_the_pixels_decoded_and_not_the_files(street, recogniser):
    pixels = Image.open(street.photos.path[0]).resize((240, 135))
    sightings = recogniser.look(Frame(pixels, (960, 540)), min_size_px=70)
    assert (sightings.detections.size_px > 70).any()
    assert not any(sightings.crops)
    assert not sightings.appearance.named.any()
