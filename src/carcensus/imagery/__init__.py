"""Files, manifests, EXIF and panoramas, as a stream of frames."""
