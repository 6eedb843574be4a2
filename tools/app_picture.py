"""Take docs/images/app.png: the app's map of a simulated city with drawn cars.

python -m tools.app_picture
"""

import io
import tempfile
from pathlib import Path

import pandas as pd
from PIL import Image

import carcensus
from tests.web.browsing import chromium
from tests.web.city import write_city

PICTURE = Path(__file__).parents[1] / "docs" / "images" / "app.png"


def screenshot(folder: Path) -> bytes:
    survey, districts = write_city(folder / "simulated-city", 40_000, 300, drawn=True)
    truth = pd.DataFrame(districts[["area", "income"]])
    carcensus.predict(carcensus.census(survey, areas=districts), truth=truth, target="income", survey=survey)
    with carcensus.serve(survey, areas=districts, port=0) as app, chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 790}, device_scale_factor=1.25)
        page.set_default_timeout(300_000)
        page.goto(app.url)
        page.get_by_text("Estimate beside actual income").click()
        page.locator(".side th button").first.click()
        page.wait_for_selector(".side .cars")
        page.get_by_label("Show everything").click()
        page.mouse.move(0, 0)
        return page.screenshot()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        picture = Image.open(io.BytesIO(screenshot(Path(scratch)))).convert("RGB")
    picture.quantize(256, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE).save(PICTURE, optimize=True)
