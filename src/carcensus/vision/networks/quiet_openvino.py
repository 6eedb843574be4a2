"""OpenVINO, imported so that it sends nothing. No other module imports it."""

import sys

# Importing OpenVINO reports usage to Google Analytics unless its telemetry package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov
import openvino.opset14 as opset

# Its NumPy bridge is set up on first use, and two threads that get there together deadlock.
_ = ov.Tensor(ov.Type.f32, [1]).data

__all__ = ["opset", "ov"]
