"""Pixels to detections: the detector, the encoder and the heads."""
