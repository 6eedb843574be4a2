import pytest

from carcensus.errors import InputError
from carcensus.survey.cluster import _pool
from carcensus.survey.index import CRASHED
from carcensus.survey.store import Survey
from tests.survey.standin import CRASHING, content, paint, paint_folder, quick_scan, start_scan, wait_for_rows
from tests.survey.two_nodes import two_nodes


@pytest.mark.usefixtures("only_ray")
def test_a_cluster_gives_the_local_rows_through_a_killed_driver_a_killed_node_and_a_crash(tmp_path):
    photos, out = paint_folder(tmp_path / "photos", range(160)), tmp_path / "ray"
    paint(photos / "00090-copy.png", 90)
    (photos / "empty.jpg").touch()
    expected_images, expected_cars = content(quick_scan(photos, tmp_path / "local").survey)

    with two_nodes() as (cluster, second_node):
        driver = start_scan(photos, out, delay_s=0.05, ray=cluster.address, commit_interval_s=0.1)
        wait_for_rows(out, 21)
        driver.kill()
        driver.join()

        paint(photos / "last.png", 1, blue=CRASHING)
        kept = Survey(out).count("images")
        driver = start_scan(photos, out, delay_s=0.05, ray=cluster.address, commit_interval_s=0.1)
        wait_for_rows(out, kept + 20)
        cluster.remove_node(second_node, allow_graceful=False)
        assert Survey(out).count("images") < 160
        driver.join(300)
        driver.kill()
        assert driver.exitcode == 0

    images, cars = content(Survey(out))
    crashed = images.pop()
    assert (crashed["status"], crashed["reason"]) == ("failed", CRASHED)
    assert (images, cars) == (expected_images, expected_cars)
    assert quick_scan(photos, out).examined == 0


def test_the_pool_has_an_actor_for_each_core_or_gpu():
    resources = {"CPU": 32.0, "GPU": 2.0}
    assert _pool(resources, "cpu", None) == (32, {"num_cpus": 1})
    assert _pool(resources, "cuda", None) == (2, {"num_gpus": 1, "num_cpus": 4})
    with pytest.raises(InputError, match="no GPU"):
        _pool({"CPU": 2.0}, "cuda", None)
