"""OpenVINO, imported so that it sends nothing. No other module imports it."""

import sys

# Importing OpenVINO reports usage to Google Analytics unless its telemetry package cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov
import openvino.opset14 as opset

__all__ = ["opset", "ov"]
