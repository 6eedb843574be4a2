import shutil

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import carcensus
from tests.survey.simulated import write_survey
from tests.video.simulated import drawn_background, write_frames
from tests.web.browsing import DESKTOP, chromium, chromium_path
from tests.web.city import HOSTILE, drawn_thumbnail, write_city

PATIENCE_MS = 90_000


@pytest.fixture(scope="session")
def browser():
    if not chromium_path():
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    """A page that fails its test by logging an error, or by asking for anything beyond this machine."""
    context = browser.new_context(viewport=DESKTOP, accept_downloads=True)
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.errors, page.requested = [], []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("request", lambda request: page.requested.append(request.url))
    yield page
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth", timeout=30_000)
    context.close()
    assert page.errors == []
    assert [
        url for url in page.requested if not url.startswith(("http://127.0.0.1:", "file:", "blob:", "data:"))
    ] == []


@pytest.fixture(scope="session")
def city(tmp_path_factory):
    """A simulated survey with every kind of result kept, and its districts. One has markup for a name."""
    survey, districts = write_city(tmp_path_factory.mktemp("private") / "city", 3000, 60, embeddings="random")
    districts.loc[30, "name"] = HOSTILE
    table = carcensus.census(survey, areas=districts)
    carcensus.segregation(survey, permutations=99)
    truth = pd.DataFrame(districts[["area", "income"]])
    carcensus.predict(table, truth=truth, target="income", survey=survey)
    makes = {"Ford": 170, "Toyota": 120, "Chevrolet": 110, "Honda": 80, "BMW": 20}
    carcensus.validate(survey, pd.DataFrame({"area": "city", "make": makes.keys(), "count": makes.values()}))
    return survey, districts


@pytest.fixture(scope="session")
def footage(tmp_path_factory):
    """Minutes 08:00 and 08:02 of a road. In each, three cars go right and one truck goes left."""
    folder, background = tmp_path_factory.mktemp("footage"), drawn_background()
    tracks = pd.DataFrame(
        {
            "track_id": f"{minute}-{number}",
            "image_id": str(minute),
            "time_s": 10.0 * number + step,
            "x1": 20.0 + 120 * (4 - step if number == 3 else step),
            "kind": "truck" if number == 3 else "car",
        }
        for minute in (0, 2)
        for number in range(4)
        for step in range(5)
    )
    tracks = tracks.assign(y1=150.0, x2=tracks["x1"] + 100, y2=210.0)
    video = write_frames(folder / "a.mp4", ((second, background) for second in np.arange(60)))
    images = {
        "image_id": ["0", "2"], "path": [str(video), str(shutil.copy(video, folder / "b.mp4"))],
        "taken_at": ["2024-05-01 08:00", "2024-05-01 08:02"], "media": "footage", "camera": HOSTILE,
        "start_s": 0.0, "end_s": 60.0, "width": 640, "height": 360,
    }  # fmt: skip
    cars = tracks.groupby("track_id").nth(2).assign(thumbnail=drawn_thumbnail("sedan", "red"), colour="red")
    return write_survey(folder / "gate", images, cars, tracks)


@pytest.fixture(scope="session")
def server(city, footage):
    """Survey 0 is the city and survey 1 the footage. Tests that add labels start their own."""
    with carcensus.serve([city[0], footage], areas=city[1], port=0) as running:
        yield running


@pytest.fixture(scope="session")
def api(server):
    with httpx.Client(base_url=server.url, timeout=180, trust_env=False) as client:
        yield client
