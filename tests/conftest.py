import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

# Two test processes share the cores, and idle BLAS and OpenMP threads spin.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's photos and tables, which is not part of the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets (../shared/data) are not beside the checkout")
    return folder


@pytest.fixture
def only_ray(tmp_path_factory):
    """Keep the test processes from running two Ray clusters on this machine at once."""
    with FileLock(tmp_path_factory.getbasetemp().parent / "ray.lock"):
        yield


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a new process."""

    def run(*arguments, expect=0, **options):
        command = [sys.executable, "-m", "carcensus", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert result.returncode == expect, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def street(tmp_path_factory):
    """The demo's drawn street, with its ground truth."""
    from carcensus.workflows.drawn.street import draw_street

    return draw_street(tmp_path_factory.mktemp("street"), seed=0)


@pytest.fixture(scope="session")
def street_survey(street, tmp_path_factory):
    """The drawn street, scanned with the real models. Copy it before changing it."""
    import carcensus

    return carcensus.scan([street.folder], tmp_path_factory.mktemp("scanned") / "survey").survey


@pytest.fixture(scope="session")
def recogniser():
    from carcensus.vision.recogniser import Recogniser

    return Recogniser()
