"""Made-up boundary files under the Census Bureau's names."""

import io
import tempfile
import zipfile
from pathlib import Path

import geopandas as gpd
import shapely

from tests.sources.fixtures import along

BORDER = along(250)[1]
WEST, EAST = shapely.box(-84, 39, BORDER, 41), shapely.box(BORDER, 39, -82, 41)
FAR = shapely.box(-72, 42, -71, 43)


def zipped(shapes, id_column="GEOID"):
    table = gpd.GeoDataFrame({id_column: list(shapes)}, geometry=list(shapes.values()), crs=4269)
    content = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(content, "w") as archive:
        table.to_file(Path(folder, "cb.shp"))
        for path in Path(folder).iterdir():
            archive.write(path, path.name)
    return content.getvalue()


def boundary_files():
    """Two states that meet halfway along Main Street, and a third far away."""
    files = {
        (2024, "us_state"): zipped({"01": WEST, "39": EAST, "25": FAR}),
        (2024, "01_tract"): zipped({"01001000100": WEST}),
        (2024, "39_tract"): zipped({"39049000100": EAST, "39049000200": FAR}),
        (2020, "us_zcta520"): zipped({"02134": WEST, "43210": EAST, "99999": FAR}, "GEOID20"),
    }
    return {f"/geo/tiger/GENZ{y}/shp/cb_{y}_{name}_500k.zip": content for (y, name), content in files.items()}
