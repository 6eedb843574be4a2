"""Compiling a network once, keeping the result, and calling it from many threads."""

import hashlib
import json
import platform
import threading
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from carcensus.cache import cache_dir, replacing
from carcensus.errors import InputError, require_choice, require_extra
from carcensus.vision.networks.graph import GraphOps
from carcensus.vision.networks.hub import Weights, digest
from carcensus.vision.networks.int8 import Int8Ops, MeasuringOps, ranges_from
from carcensus.vision.networks.ops import Forward, Tensor
from carcensus.vision.networks.quiet_openvino import opset, ov

DEVICES = ("cpu", "cuda", "torch-cpu")
"""`cpu` is OpenVINO. `torch-cpu` runs the code of `cuda` on the processor, to check it."""

_Call = Callable[..., list[NDArray]]


@dataclass(frozen=True)
class Network:
    """All that it takes to run a network."""

    name: str
    forward: Forward
    load_weights: Callable[[], Weights]
    identity: str
    """Differs whenever the weights do, so that a kept build is found without loading them."""
    inputs: Sequence[tuple[type, Sequence[int]]]
    """Each input's type and shape for one sample; -1 where the size varies."""
    ranges: Weights | None = None
    """With these it runs in int8, on processors where that pays."""


def check_device(device: str) -> None:
    require_choice("device", device, DEVICES)
    if device != "cpu":
        require_extra("torch", "torch", f"--device {device}")
    if device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise InputError(
                "--device cuda needs an NVIDIA GPU and a CUDA build of PyTorch; PyTorch finds none"
            )


def uses_int8(device: str) -> bool:
    """OpenVINO's int8 kernels that these graphs are shaped for are x86's."""
    return device == "cpu" and platform.machine().lower() in {"x86_64", "amd64"}


class Runner:
    """Runs a network for `workers` threads, each of which gets one core. It loads on first use."""

    def __init__(self, network: Network, *, device: str, workers: int) -> None:
        self._network, self._device, self._workers = network, device, workers
        self._call: _Call | None = None
        self._loading = threading.Lock()

    def load(self) -> _Call:
        with self._loading:
            if self._call is None and self._device == "cpu":
                self._call = _openvino_call(self._network, self._workers)
            elif self._call is None:
                self._call = _torch_call(self._network, self._device)
            return self._call

    def __call__(self, batch: NDArray, *shared: NDArray) -> list[NDArray]:
        """The outputs for a batch of samples, and any further inputs that they all share."""
        return self.load()(batch, *shared)


def _openvino_call(network: Network, workers: int) -> _Call:
    compiled = _compiled(network, workers)
    local = threading.local()

    def run(*inputs: NDArray) -> list[NDArray]:
        if not hasattr(local, "request"):
            local.request = compiled.create_infer_request()
        # On a processor, batches are no faster than single samples.
        samples = [local.request.infer([sample[None], *inputs[1:]]).to_tuple() for sample in inputs[0]]
        return [np.concatenate(parts) for parts in zip(*samples, strict=True)]

    return run


def measure_ranges(network: Network, samples: Iterable[Sequence[NDArray]]) -> Weights:
    """The int8 ranges of `network` on typical inputs."""
    ops = MeasuringOps(network.load_weights())
    parameters = _parameters(network)
    network.forward(ops, *parameters)
    compiled = ov.Core().compile_model(ov.Model(list(ops.probes.values()), parameters), "CPU", _settings(1))
    return ranges_from(
        [dict(zip(ops.probes, compiled(list(sample)).to_tuple(), strict=True)) for sample in samples]
    )


def _parameters(network: Network) -> list[Tensor]:
    return [opset.parameter([1, *shape], dtype) for dtype, shape in network.inputs]


def _settings(workers: int) -> dict[str, Any]:
    return {
        "NUM_STREAMS": workers,
        "INFERENCE_NUM_THREADS": workers,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }


def _compiled(network: Network, workers: int) -> Any:
    core = ov.Core()
    ranges = network.ranges if uses_int8("cpu") else None
    recipe = [
        network.identity,
        str(network.inputs),
        ranges and digest(ranges),
        ov.__version__,
        core.get_property("CPU", "FULL_DEVICE_NAME"),
        core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"),
        [zlib.crc32(source.read_bytes()) for source in sorted(Path(__file__).parent.glob("*.py"))],
    ]
    folder = cache_dir("compiled")
    stem = f"{network.name}-{hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]}"
    with FileLock(folder / f"{stem}.lock"):
        for path in folder.glob(f"{stem}-*.blob"):
            blob = path.read_bytes()
            if path.stem == f"{stem}-{zlib.crc32(blob):08x}":
                return core.import_model(blob, "CPU", _settings(workers))
            path.unlink()
        weights = network.load_weights()
        parameters = _parameters(network)
        outputs = network.forward(Int8Ops(weights, ranges) if ranges else GraphOps(weights), *parameters)
        compiled = core.compile_model(ov.Model(list(outputs), parameters), "CPU", _settings(workers))
        exported = compiled.export_model().getbuffer()
        with replacing(folder / f"{stem}-{zlib.crc32(exported):08x}.blob") as scratch:
            scratch.write_bytes(exported)
        return compiled


def _torch_call(network: Network, device: str) -> _Call:
    import torch

    from carcensus.vision.networks.torch_ops import TorchOps, as_tensors

    on_gpu = device == "cuda"
    place = "cuda" if on_gpu else "cpu"
    ops = TorchOps(as_tensors(network.load_weights(), place))

    def run(*inputs: NDArray) -> list[NDArray]:
        with torch.inference_mode(), torch.autocast(place, torch.float16, enabled=on_gpu):
            outputs = network.forward(ops, *(torch.tensor(values, device=place) for values in inputs))
        return [output.float().cpu().numpy() for output in outputs]

    return run
