"""How far the fp32 detector is from transformers' own DETR, on the same pixels.

python -m benchmarks.fidelity /tmp/baselines/bin/python

transformers needs timm and torchvision for DETR, so it runs in the baselines' environment. The encoder is
compared in tests/vision/test_networks.py.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.special import expit, softmax

from benchmarks import datasets
from carcensus.vision.detector import detector_network
from carcensus.vision.networks import detr, runtime

SIZE = (800, 448)
FRAMES = 3


def main() -> None:
    options = datasets.parser(__doc__)
    options.add_argument("baseline_python")
    given = options.parse_args()
    frames = datasets.dev_frames(given.data / "street-bdd")[:FRAMES]
    pixels = np.stack([np.asarray(frame.open().resize(SIZE)) for frame in frames])
    runner = runtime.Runner(detector_network({}, int8=False), device="cpu", workers=1)
    logits, boxes = runner(pixels, detr.positions(*SIZE[::-1]))
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "pixels.npy"), pixels)
        script = Path(__file__).parent / "baselines" / "reference.py"
        subprocess.run([given.baseline_python, script], cwd=folder, check=True)
        theirs = np.load(Path(folder, "outputs.npz"))
        print(f"Largest gap in a class probability: {np.abs(softmax(logits, -1) - theirs['p']).max():.1e}")
        print(
            f"Largest gap in a box side, in px: {np.abs(expit(boxes) - theirs['boxes']).max() * SIZE[0]:.1e}"
        )


if __name__ == "__main__":
    main()
