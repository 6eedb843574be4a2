"""transformers' DETR on ./pixels.npy, written to ./outputs.npz."""

import numpy as np
import torch
from transformers import AutoImageProcessor, DetrForObjectDetection

NAME = "facebook/detr-resnet-50"

inputs = AutoImageProcessor.from_pretrained(NAME)(
    list(np.load("pixels.npy")), do_resize=False, return_tensors="pt"
)
with torch.inference_mode():
    outputs = DetrForObjectDetection.from_pretrained(NAME)(**inputs)
np.savez("outputs.npz", p=outputs.logits.softmax(-1).numpy(), boxes=outputs.pred_boxes.numpy())
