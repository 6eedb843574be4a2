"""The Tuned baseline: YOLO26n at 384x640 and the full SigLIP 2 encoder on OpenVINO, on every core.

OpenVINO picks the precision: bf16 where the processor has it, else fp32. The detector has random weights, so
it is timed but the labelled boxes are cropped. Reads a JSON list of {"path", "boxes"} on stdin.
"""

import os
import sys
import tempfile

# Ultralytics and OpenVINO both report usage unless stopped before they are imported.
os.environ |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": tempfile.mkdtemp()}
sys.modules["openvino_telemetry"] = None

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openvino as ov
import torch
from PIL import Image
from transformers import SiglipVisionModel
from ultralytics.nn.tasks import DetectionModel

CORES = len(os.sched_getaffinity(0))


class Pooled(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tower = SiglipVisionModel.from_pretrained("google/siglip2-base-patch16-224")

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.tower(pixels).pooler_output


def compiled(module: torch.nn.Module, shape: tuple[int, ...]) -> ov.CompiledModel:
    module.eval()(torch.rand(shape))
    model = ov.convert_model(module, example_input=torch.rand(shape), input=shape)
    return ov.Core().compile_model(model, "CPU", {"NUM_STREAMS": CORES, "INFERENCE_NUM_THREADS": CORES})


yolo = DetectionModel("yolo26n.yaml", verbose=False).eval().fuse(verbose=False)
yolo.model[-1].export, yolo.model[-1].format = True, "openvino"
with torch.no_grad():
    detector, encoder = compiled(yolo, (1, 3, 384, 640)), compiled(Pooled(), (1, 3, 224, 224))
classes = np.random.default_rng(0).normal(size=(5000, 768)).astype(np.float32)
local = threading.local()


def as_input(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    return (
        np.asarray(image.resize(size, Image.Resampling.BILINEAR), np.float32).transpose(2, 0, 1)[None] / 255
    )


def count_cars(frame: dict) -> int:
    if not hasattr(local, "detector"):
        local.detector, local.encoder = detector.create_infer_request(), encoder.create_infer_request()
    image = Image.open(frame["path"]).convert("RGB")
    local.detector.infer([as_input(image, (640, 384))])
    for box in frame["boxes"]:
        (classes @ local.encoder.infer([2 * as_input(image.crop(box), (224, 224)) - 1])[0][0]).argmax()
    return len(frame["boxes"])


frames = json.load(sys.stdin)
with ThreadPoolExecutor(CORES) as pool:
    list(pool.map(count_cars, frames[:CORES]))
    started = time.perf_counter()
    cars = sum(pool.map(count_cars, frames))
    seconds = time.perf_counter() - started
crop = np.zeros((1, 3, 224, 224), np.float32)
started = time.process_time()
for _ in range(5):
    encoder([crop])
crop_core_ms = 1000 * (time.process_time() - started) / 5
precision = encoder.get_property("INFERENCE_PRECISION_HINT").get_type_name()
print(json.dumps({"seconds": seconds, "cars": cars, "precision": precision, "core-ms a crop": crop_core_ms}))
