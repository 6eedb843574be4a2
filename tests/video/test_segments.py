import cv2
import numpy as np

from carcensus.video.reader import Video
from carcensus.video.segments import segments
from tests.video.simulated import drawn_background, write_frames


def key_times(tmp_path, draw, times_s):
    path = write_frames(tmp_path / "a.mp4", ((t, draw(drawn_background(), t)) for t in times_s))
    with Video(str(path)) as video:
        return [round(each.times_s[-1], 1) for each in segments(video.samples()) if each.changed]


def test_noise_exposure_and_a_burnt_in_clock_are_not_changes(tmp_path):
    def draw(picture, time_s):
        picture = cv2.add(picture, np.roll(noise, int(100 * time_s), axis=0))
        picture = cv2.convertScaleAbs(picture, alpha=1 - time_s / 30)
        return cv2.putText(
            picture, f"14:00:{time_s:02.0f}", (10, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255,) * 3
        )

    noise = np.random.default_rng(0).integers(0, 20, (360, 640, 3), np.uint8)
    assert key_times(tmp_path, draw, np.arange(0, 12, 0.5)) == [0]


def test_a_small_vehicle_brings_a_key_frame_each_second_while_it_moves(tmp_path):
    def draw(picture, time_s):
        if 2 <= time_s < 4:
            picture[100:114, int(100 * time_s) :][:, :24] = 230
        return picture

    assert key_times(tmp_path, draw, np.arange(0, 8, 0.2)) == [0, 2.8, 3.8, 4.8]
