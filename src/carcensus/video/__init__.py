"""Footage: decoding, GPS tracks and tracking."""
