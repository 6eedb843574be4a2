import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from carcensus import census, geo, scan
from carcensus.survey.grouping import group_sightings
from carcensus.survey.linking import narrowed
from carcensus.survey.vehicles import vehicle_ids, vehicles
from tests.analysis.toy_fleet import CATALOG, class_of
from tests.survey.simulated import add_rows, write_survey
from tests.survey.street import START, drive, looks, position


def walk(north_m, *, seconds=2, **columns):
    lat, lon = position(0, np.asarray(north_m, float))
    taken_at = START + pd.to_timedelta(np.arange(len(north_m)) * seconds, "s")
    return {"lat": lat, "lon": lon, "heading_deg": 0.0, "taken_at": taken_at} | columns


def survey_of(folder, images, cars, identities, **options):
    return write_survey(
        folder / "survey", images, cars, catalog=CATALOG, embeddings=looks(identities, **options)
    )


def test_a_parked_car_in_three_frames_is_one_vehicle_at_its_own_position(tmp_path):
    cars = {"image": [0, 1, 2], "distance_m": [36, 21, 6], "size_px": [60, 100, 300]}
    survey = survey_of(tmp_path, walk([0, 15, 30]), cars, [0, 0, 0])
    (car,) = vehicles(survey).itertuples()
    assert (car.n_sightings, car.parked, car.path) == (3, True, survey.read("images").path[2])
    assert car.last_seen - car.first_seen == pd.Timedelta(seconds=4)
    assert geo.distance_m(car.lat, car.lon, *position(0, 36)) < 0.1
    assert set(vehicle_ids(survey).vehicle_id) == {car.vehicle_id}


def test_the_car_ahead_is_one_vehicle_and_is_not_parked(tmp_path):
    survey = survey_of(tmp_path, walk(range(0, 250, 25)), {"image": range(10)}, [0] * 10, same=0.96)
    assert vehicles(survey)[["n_sightings", "parked"]].to_numpy().tolist() == [[10, False]]


def test_one_sighting_cannot_tell_parked_from_passing(tmp_path):
    assert vehicles(survey_of(tmp_path, walk([0]), {"image": [0]}, [0])).parked.isna().all()


def test_twins_in_one_frame_stay_two(tmp_path):
    cars = {"image": [0, 0, 1, 1, 2, 2], "azimuth_deg": [-5, 5] * 3, "distance_m": [20, 20, 15, 15, 10, 10]}
    survey = survey_of(tmp_path, walk([0, 5, 10]), cars, [0] * 6, same=0.99)
    assert vehicles(survey).n_sightings.tolist() == [3, 3]


@pytest.mark.parametrize(
    ("images", "identities"),
    [
        pytest.param(walk([0, 0]), [0, 1], id="unlike cars at one place"),
        pytest.param(walk([0, 60], seconds=60), [0, 0], id="like cars far apart"),
        pytest.param(walk([0, 0], seconds=86_400), [0, 0], id="another day"),
        pytest.param({"width": [640, 640]}, [0, 0], id="no position"),
    ],
)
def test_these_stay_apart(tmp_path, images, identities):
    assert len(vehicles(survey_of(tmp_path, images, {"image": [0, 1]}, identities, same=0.96))) == 2


def test_without_heading_or_time_a_close_likeness_merges_at_the_camera(tmp_path):
    images = walk([0, 6], heading_deg=np.nan, taken_at=pd.NaT)
    (car,) = vehicles(survey_of(tmp_path, images, {"image": [0, 1]}, [0, 0], same=0.96)).itertuples()
    assert geo.distance_m(car.lat, car.lon, *position(0, 3)) < 0.1


def test_without_headings_a_car_is_followed_from_a_speck_and_placed_at_the_nearest_cameras(tmp_path):
    north_m = np.arange(0, 100, 8)
    cars = {"image": range(13), "distance_m": 102.0 - north_m, "named": north_m > 70}
    embeddings = looks([0] * 13, same=0.91) * (north_m > 70)[:, None]
    images = walk(north_m, heading_deg=np.nan, taken_at=pd.NaT)
    survey = write_survey(tmp_path / "survey", images, cars, catalog=CATALOG, embeddings=embeddings)
    (car,) = vehicles(survey).itertuples()
    assert geo.distance_m(car.lat, car.lon, *position(0, 102)) < 10


def test_narrowed_embeddings_keep_their_cosines():
    vectors = looks(range(20))
    vectors[:, 0] = -0.6  # real embeddings have a few huge components
    both = [vectors, narrowed(vectors.astype(np.float16).view(np.uint16)).astype(float)]
    exact, rough = (unit @ unit.T for unit in (v / np.linalg.norm(v, axis=1, keepdims=True) for v in both))
    assert np.abs(exact - rough).max() < 0.006


def test_a_smudge_joins_a_car_but_does_not_bridge_two(tmp_path):
    cars = {"image": [0, 1, 2], "distance_m": [20, 15, 10], "named": [True, False, True]}
    embeddings = looks([0, 0, 1]) * [[1], [0], [1]]
    survey = write_survey(tmp_path / "survey", walk([0, 5, 10]), cars, catalog=CATALOG, embeddings=embeddings)
    assert sorted(vehicles(survey).n_sightings) == [1, 2]


def test_answers_pool_the_sightings_by_clarity(tmp_path):
    classes = [class_of("Ford"), class_of("Toyota"), class_of("Toyota")]
    cars = {
        "image": [0, 1, 2],
        "class_index": classes,
        "colour": ["blue", "red", "red"],
        "size_px": [200, 200, 100],
    }
    (car,) = vehicles(survey_of(tmp_path, walk([0, 1, 2]), cars, [0, 0, 0]), fleet="flat").itertuples()
    assert (car.make, car.colour) == ("Toyota", "red")
    assert car.runners_up == "Ford Alpha 0.44"
    assert (car.make_p, car.colour_p) == pytest.approx((5 / 9, 5 / 9), abs=1e-3)


def test_weak_boxes_are_listed_only_on_request(tmp_path):
    survey = survey_of(tmp_path, walk([0]), {"image": [0, 0], "p_car": [0.2, 0.9]}, [0, 1])
    assert (len(vehicles(survey)), len(vehicles(survey, min_p=0))) == (1, 2)


@pytest.mark.parametrize("status", ["failed", "ok"])
def test_a_survey_without_cars_has_the_usual_columns(tmp_path, status):
    table = vehicles(write_survey(tmp_path / "survey", walk(range(3), status=status), {}, catalog=CATALOG))
    assert table.empty
    assert {"vehicle_id", "lat", "make_p", "colour", "parked"} <= set(table.columns)


def test_a_track_is_one_vehicle_with_the_tracks_id_and_direction(tmp_path):
    images = {"media": ["footage"], "camera": "gate", "start_s": 0.0, "end_s": 60.0, "taken_at": START}
    cars = {"image": [0, 0], "track_id": "t1", "time_s": [1.0, 2.0]}
    tracks = {"track_id": "t1", "image_id": f"{0:016x}", "time_s": [1.0, 3.0], "kind": "truck"}
    tracks |= {"x1": [0.0, 500.0], "x2": [100.0, 600.0], "y1": 0.0, "y2": 60.0}
    (car,) = vehicles(write_survey(tmp_path / "survey", images, cars, tracks, catalog=CATALOG)).itertuples()
    assert (car.vehicle_id, car.camera, car.direction, car.kind, car.parked) == (
        "t1",
        "gate",
        "right",
        "truck",
        False,
    )
    assert car.first_s == 1


def test_added_photos_replace_the_cache(tmp_path):
    survey = survey_of(tmp_path, walk([0, 2]), {"image": [0, 1]}, [0, 0])
    assert len(vehicles(survey)) == 1
    add_rows(survey, walk([500]), {"image": [0]})
    assert len(vehicles(survey)) == 2
    assert len(list(survey.derived_path("").iterdir())) == 2


def test_the_red_car_on_a_real_walk_is_one_vehicle(real_data, tmp_path):
    """These photos have no heading or time. The car grows from a speck to fill a third of photo 20."""
    photos = [
        real_data / "geo-lund" / "images" / f"{number}.jpg" for number in (*range(11, 21), *range(24, 30))
    ]
    survey = scan(photos, tmp_path / "survey").survey
    cars = survey.read("cars").merge(survey.read("images")[["image_id", "path"]]).merge(vehicle_ids(survey))
    largest = cars[cars.p_car > 0.5].sort_values("size_px").groupby("path").vehicle_id.last()
    largest.index = largest.index.str[-6:-4].astype(int)
    red, other_red, grey = largest.loc[:20], largest.loc[25:26], largest.loc[29]
    assert len(red) >= 8
    assert (red.nunique(), other_red.nunique(), len({*red, *other_red, grey})) == (1, 1, 3)
    assert vehicles(survey).set_index("vehicle_id").colour[red.iloc[0]] == "red"
    assert census(survey).n_vehicles.sum() < 0.5 * cars.p_car.sum()


@settings(max_examples=8)
@given(seed=st.integers(0, 999), spacing_m=st.floats(1, 25), same=st.floats(0.8, 0.99))
def test_no_vehicle_is_twice_in_a_frame_and_scan_order_does_not_matter(
    tmp_path_factory, seed, spacing_m, same
):
    images, cars = drive(12, spacing_m=spacing_m, seed=seed)
    cars["car_id"] = cars.index.astype(str)
    embeddings, partitions = looks(cars.vehicle // 2, same=same, seed=seed), []
    for order in (cars.index, np.random.default_rng(seed).permutation(len(cars))):
        folder = tmp_path_factory.mktemp("order") / "survey"
        survey = write_survey(folder, images, cars.take(order), catalog=CATALOG, embeddings=embeddings[order])
        sightings = group_sightings(survey).sightings
        assert not sightings.duplicated(["frame", "vehicle"]).any()
        partitions.append(set(pd.Series(order).groupby(sightings.vehicle).agg(frozenset)))
    assert partitions[0] == partitions[1]
