"""The Plain baseline: transformers' DETR and SigLIP 2 as their model cards show them, in fp32.

Reads a JSON list of {"path"} on stdin and prints its timings as JSON.
"""

import time

started = time.perf_counter()

import json
import sys

import torch
from PIL import Image
from transformers import AutoImageProcessor, DetrForObjectDetection, SiglipVisionModel

imports_s = time.perf_counter() - started

DETECTOR, ENCODER = "facebook/detr-resnet-50", "google/siglip2-base-patch16-224"
VEHICLES = {"car", "truck", "bus"}
MIN_SCORE = 0.9
MIN_SIZE_PX = 50

detector_input, detector = (
    AutoImageProcessor.from_pretrained(DETECTOR),
    DetrForObjectDetection.from_pretrained(DETECTOR),
)
encoder_input, encoder = (
    AutoImageProcessor.from_pretrained(ENCODER),
    SiglipVisionModel.from_pretrained(ENCODER),
)
classes = torch.randn(5000, 768)


@torch.inference_mode()
def count_cars(frame: dict) -> int:
    image = Image.open(frame["path"]).convert("RGB")
    outputs = detector(**detector_input(images=image, return_tensors="pt"))
    (found,) = detector_input.post_process_object_detection(outputs, MIN_SCORE, [image.size[::-1]])
    crops = [
        image.crop((x1, y1, x2, y2))
        for (x1, y1, x2, y2), label in zip(found["boxes"].tolist(), found["labels"].tolist(), strict=True)
        if detector.config.id2label[label] in VEHICLES and (x2 - x1) * (y2 - y1) >= MIN_SIZE_PX**2
    ]
    if crops:
        (encoder(**encoder_input(images=crops, return_tensors="pt")).pooler_output @ classes.T).softmax(1)
    return len(crops)


frames = json.load(sys.stdin)
count_cars(frames[0])
started = time.perf_counter()
cars = sum(map(count_cars, frames))
print(json.dumps({"seconds": time.perf_counter() - started, "cars": cars, "imports_s": imports_s}))
