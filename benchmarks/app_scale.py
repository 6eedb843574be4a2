"""The app and the report on simulated cities of 10,000 cars in 50 areas, and a million in 5,000.

The real command serves each, with nothing derived yet. Twenty clients browse at once, and then Chromium with
no GPU works each view. Every car has a thumbnail but no embedding, so search is by words.
The larger city takes 2 GB of disk.

    python -m benchmarks.app_scale [CARS...]
"""

import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx
import pandas as pd
import psutil
from playwright.sync_api import Page

import carcensus
from tests.web.browsing import DESKTOP, chromium
from tests.web.city import write_city

CARS_AN_AREA, CLIENTS, REPEATS = 200, 20, 3
API = "/api/surveys/0"
TAP = """(area) => ["pointerdown", "pointerup"]
    .forEach((type) => area.dispatchEvent(new PointerEvent(type, {bubbles: true})))"""
PAINTED = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def city(n_cars: int) -> tuple[Path, Path]:
    """The survey and its areas. They are kept between runs."""
    folder = Path(tempfile.gettempdir(), "carcensus-benchmarks", f"city-{n_cars}")
    survey, areas = folder / "survey", folder / "areas.parquet"
    if not areas.exists():
        shutil.rmtree(folder, ignore_errors=True)
        _, districts = write_city(survey, n_cars, n_cars // CARS_AN_AREA)
        table, truth = carcensus.census(survey, areas=districts), pd.DataFrame(districts[["area", "income"]])
        carcensus.predict(table, truth=truth, target="income", recipe="paper", train_share=0.2, survey=survey)
        districts.to_parquet(areas)
    return survey, areas


@contextmanager
def serving(survey: Path, areas: Path) -> Iterator[tuple[str, psutil.Process]]:
    command = [sys.executable, "-m", "carcensus", "serve", survey, "--areas", areas, "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.send_signal(signal.SIGTERM)


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def first_visits(client: httpx.Client) -> dict[str, float]:
    paths = {
        "census": "/views/map",
        "area": f"{API}/vehicles?area=00007",
        "search": "/api/search?q=blue+honda",
        "review": f"{API}/queue",
    }
    return {
        f"first {name}, s": seconds(lambda path=path: client.get(path).raise_for_status())
        for name, path in paths.items()
    }


def views(page: Page, url: str) -> dict[str, float]:
    """From the user's action until its result is painted: the median of a few turns."""
    words = ["red ford pickup", "silver toyota", "2015-2018 civic"]
    layers = ["mean_age_years", "share_make_ford", "share_body_pickup"]
    # Each action, and what appears once it is done.
    steps: dict[str, tuple[Callable[[int], object], str]] = {
        "open the map": (lambda _: page.goto(url + "map"), ".map-view[data-layer]"),
        "change layer": (
            lambda turn: page.select_option("[name=layer]", layers[turn]),
            ".map-view[data-layer]",
        ),
        "zoom": (lambda _: page.get_by_label("Zoom in").dispatch_event("click"), ".zoomed"),
        "open an area": (
            lambda turn: page.locator(f"path[data-area='{turn}']").evaluate(TAP),
            ".side .cars",
        ),
        "open the overview": (lambda _: page.goto(url + "overview"), "body[data-charts]"),
        "search": (lambda turn: page.goto(f"{url}search?q={words[turn]}"), "#hits .cars"),
        "open a hit": (
            lambda turn: page.locator("#hits .cars > *").nth(turn).dispatch_event("click"),
            "dialog .answers",
        ),
        "open the review": (lambda _: page.goto(url + "review"), "form[data-car]"),
        "label": (lambda _: page.evaluate("() => ACTIONS.u()"), "form[data-car]"),
    }

    def step(name: str, turn: int) -> None:
        action, outcome = steps[name]
        action(turn)
        page.wait_for_function("outcome => document.querySelector(outcome)", arg=outcome)
        page.evaluate(PAINTED)

    def median(name: str) -> float:
        return statistics.median(seconds(partial(step, name, turn)) for turn in range(REPEATS))

    # Labelling comes last, because an audit label makes the census start again.
    return {f"{name}, s": median(name) for name in steps}


def crowd(client: httpx.Client) -> dict[str, float]:
    def browse(number: int) -> list[httpx.Response]:
        paths = [
            "/views/map", "/views/overview", f"{API}/layer?key=mean_mpg",
            f"{API}/vehicles?area={number:05d}&limit=9",
            f"/api/search?q={2000 + number}+ford", f"{API}/queue?offset={number}",
        ]  # fmt: skip
        return [client.get(path) for path in paths]

    with ThreadPoolExecutor(CLIENTS) as clients:
        replies = [reply for visit in clients.map(browse, range(CLIENTS)) for reply in visit]
    waits = [reply.elapsed.total_seconds() for reply in replies]
    return {
        f"{CLIENTS} clients: requests": len(replies),
        f"{CLIENTS} clients: errors": sum(not reply.is_success for reply in replies),
        f"{CLIENTS} clients: median, s": statistics.median(waits),
        f"{CLIENTS} clients: slowest, s": max(waits),
    }


def measure(n_cars: int, page: Page) -> dict[str, float]:
    survey, areas = city(n_cars)
    for name in ("derived", "labels"):
        shutil.rmtree(survey / name, ignore_errors=True)
    with (
        serving(survey, areas) as (url, server),
        httpx.Client(base_url=url, timeout=900, trust_env=False) as client,
    ):
        results = first_visits(client) | crowd(client) | views(page, url)
        results["server memory, GB"] = server.memory_info().rss / 1e9
    report = survey / "report.html"
    results["write the report, s"] = seconds(lambda: carcensus.report(survey, areas=areas))
    results["open the report, s"] = seconds(
        lambda: (page.goto(report.as_uri()), page.wait_for_selector("body[data-charts]"))
    )
    return results | {"report, MB": report.stat().st_size / 1e6}


if __name__ == "__main__":
    sizes = [int(cars) for cars in sys.argv[1:]] or [10_000, 1_000_000]
    with chromium() as browser:
        page = browser.new_page(viewport=DESKTOP)
        page.set_default_timeout(900_000)
        table = pd.DataFrame({f"{size:,} cars": measure(size, page) for size in sizes})
    table["ratio"] = table.iloc[:, -1] / table.iloc[:, 0]
    print(table.to_string(float_format="{:,.2f}".format, na_rep=""))
