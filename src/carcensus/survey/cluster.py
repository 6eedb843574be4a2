"""The scan's photos, examined by a Ray Data actor pool.

Workers only turn photos into rows. The driver alone writes the survey, so a task that Ray runs twice
cannot double a row, and a killed driver resumes as any scan does.
"""

import logging
import os
import pickle
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from carcensus.errors import CarcensusError, InputError, ServiceError
from carcensus.imagery.inputs import Input
from carcensus.imagery.stores import is_url
from carcensus.parallel import usable_cores
from carcensus.sources import service
from carcensus.survey import examine
from carcensus.survey.backlog import chunks
from carcensus.survey.examine import Examiner, Outcome
from carcensus.survey.index import CRASHED
from carcensus.survey.rows import Source

PHOTOS_PER_TASK = 32
TASKS_PER_DATASET = 20_000
CRASHES_TO_BLAME = 2
CORES_PER_GPU = 4
NODE_OPTIONS = {"include_dashboard": False, "resources": {"TPU": 0}}
"""For nodes that carcensus starts. One that found a TPU would ask Google's metadata server about it."""


def examine_on_ray(
    photos: Iterable[Input], examiner: Examiner, *, address: str, total: int
) -> Generator[Outcome, None, None]:
    """The outcome of each photo, in order. `address` is "local" for a cluster of this machine alone."""
    options = examiner.models.options
    with connected(address, cores=options["workers"]) as ray:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        actors, each = _pool(ray.cluster_resources(), options["device"], options["workers"])
        actors = min(actors, total)
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
        # Losing this actor must not stop the scan: its counts only hasten the blame for a crash.
        lasting = {"max_restarts": -1, "max_task_retries": -1, "scheduling_strategy": here}
        attempts = ray.remote(_Attempts).options(num_cpus=0, **lasting).remote()
        examiner.models.options = options | {"workers": each["num_cpus"]}
        shared = [ray.put(examiner)]  # in a list, so that Ray Data passes the reference and not a copy
        size = max(1, min(PHOTOS_PER_TASK, total // (4 * actors)))
        for tasks in chunks(map(pickle.dumps, chunks(photos, size)), TASKS_PER_DATASET):
            with _quiet_context(ray):
                dataset = ray.data.from_items(
                    [{"task": task} for task in tasks], override_num_blocks=len(tasks)
                )
            results = dataset.map(
                _Worker,
                fn_constructor_args=(shared, attempts, actors),
                # A pool that may shrink goes on when a node is lost for good.
                compute=ray.data.ActorPoolStrategy(
                    min_size=1, max_size=actors, initial_size=actors, max_tasks_in_flight_per_actor=2
                ),
                **each,
            )
            for block in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                for result in map(pickle.loads, block["result"].to_pylist()):
                    if isinstance(result, BaseException):
                        raise result
                    yield from result


@contextmanager
def connected(address: str, *, cores: int | None = None) -> Iterator[Any]:
    """The ray module, connected. A connection that the caller has already made is used and left open."""
    if address.startswith("ray://"):
        raise InputError(
            "Ray Data cannot run through ray://. Run the scan on a node, with --ray auto or HOST:PORT"
        )
    with private_ray(loopback=address == "local") as ray:
        if ray.is_initialized():
            yield ray
            return
        own = NODE_OPTIONS | {"num_cpus": cores or usable_cores()} if address == "local" else {}
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **own)
        except (ConnectionError, ValueError) as error:
            raise ServiceError(f"cannot reach a Ray cluster at {address}: {error}") from error
        try:
            yield ray
        finally:
            ray.shutdown()


@contextmanager
def private_ray(*, loopback: bool) -> Iterator[Any]:
    """The ray module, set so that nodes started inside the block send nothing off this machine."""
    switches = {"RAY_USAGE_STATS_ENABLED": "0"}
    if loopback:  # else Ray listens on the network, and finds its address by routing towards 8.8.8.8
        switches["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    with mock.patch.dict(os.environ, switches):
        import ray
        from ray._private import node, ray_constants

        # Ray's API server asks three clouds' metadata addresses which one it is on, even with usage
        # statistics and the dashboard off. No setting stops that, and a scan has no use for the server.
        with (
            mock.patch.object(node.Node, "start_api_server"),
            mock.patch.object(
                ray_constants, "ENABLE_RAY_CLUSTER", not loopback and ray_constants.ENABLE_RAY_CLUSTER
            ),
        ):
            yield ray


@contextmanager
def _quiet_context(ray: Any) -> Iterator[None]:
    """Datasets made in the block keep their order and leave the progress bar to the scan."""
    usual = ray.data.DataContext.get_current()
    context = usual.copy()
    context.execution_options.preserve_order = True  # so that the same copy of a duplicate is the scanned one
    context.enable_progress_bars = context.print_on_execution_start = False
    context.issue_detectors_config.detectors = []  # they call the API server
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    with ray.data.DataContext.current(context):
        yield


def _pool(resources: dict[str, float], device: str, workers: int | None) -> tuple[int, dict[str, int]]:
    """How many actors, and what each takes: a core, or a GPU with a few cores to decode for it."""
    cores, gpus = int(resources.get("CPU", 0)), int(resources.get("GPU", 0))
    if device == "cpu":
        return workers or max(cores, 1), {"num_cpus": 1}
    if not gpus:
        raise InputError(f"device {device} was asked for, and the Ray cluster has no GPU")
    return gpus, {"num_gpus": 1, "num_cpus": max(1, min(workers or CORES_PER_GPU, cores // gpus))}


class _Attempts:
    """Work that was begun and not finished. It outlives the workers, which Ray restarts without limit."""

    def __init__(self) -> None:
        self._open: Counter[object] = Counter()

    def begin(self, work: object) -> int:
        """Say how many earlier attempts never finished."""
        self._open[work] += 1
        return self._open[work] - 1

    def finish(self, work: object) -> None:
        self._open.pop(work, None)


class _Worker:
    def __init__(self, shared: list[Any], attempts: Any, actors: int) -> None:
        import ray

        service.share_pace(actors)
        self._get = ray.get
        self._examiner: Examiner = ray.get(shared[0])
        self._attempts = attempts

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        photos = pickle.loads(row["task"])
        task = ("task", photos[0].path)
        result: list[Outcome] | BaseException
        try:
            if self._get(self._attempts.begin.remote(task)):
                self._examiner.prove_models()  # dying as the models load is no photo's fault
                result = [self._examine_alone(photo) for photo in photos]
            else:
                result = list(examine.on_threads(photos, self._examiner, read_ahead=is_url(photos[0].path)))
        except (CarcensusError, OSError) as error:
            result = error  # raised by the driver as it is, where Ray would wrap it in a traceback
        self._attempts.finish.remote(task)
        return {"result": pickle.dumps(result)}

    def _examine_alone(self, photo: Input) -> Outcome:
        """A task that comes back has lost its worker. One photo at a time shows whether a photo did it."""
        if self._get(self._attempts.begin.remote(photo.path)) >= CRASHES_TO_BLAME:
            return examine.failed(Source(photo, stamp=examine.file_stamp(photo.path)), CRASHED)
        outcome = self._examiner(examine.fetch(photo))
        self._get(self._attempts.finish.remote(photo.path))
        return outcome
