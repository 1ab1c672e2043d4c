"""Run `cl-lib classes` with resnet18.a1_in1k on digits that are laid out as ImageNet is."""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.special import ndtri

from cl_lib.checks import LEVEL
from cl_lib.networks import load_mnist

N_TRAIN, N_TEST, CHANCE = 20, 10, 0.1


def write(folder: Path, images: np.ndarray, labels: np.ndarray, count: int) -> None:
    """Save the first few images of each digit as JPEG files."""
    for digit in range(10):
        (folder / str(digit)).mkdir(parents=True)
        for number, pixels in enumerate(images[labels == digit][:count]):
            image = Image.fromarray((255 * pixels).round().astype(np.uint8).reshape(28, 28))
            image.save(folder / str(digit) / f"{number}.JPEG")


def run() -> dict:
    """Return the command's report."""
    arguments = ["classes", "digits", "--backbone", "resnet18.a1_in1k", "--json"]
    return json.loads(subprocess.check_output([sys.executable, "-m", "cl_lib", *arguments]))


if __name__ == "__main__":
    digits = load_mnist(full=False)
    write(Path("digits/train"), digits.train_images, digits.train_labels, N_TRAIN)
    write(Path("digits/val"), digits.test_images, digits.test_labels, N_TEST)
    report = run()
    accuracy = {row["learner"]: row["accuracy"] for row in report["results"]}
    print(json.dumps(accuracy, indent=2))

    assert report["settings"]["n_features"] == 512
    noise = math.sqrt(CHANCE * (1 - CHANCE) / (10 * N_TEST))
    assert accuracy["OWM, batch 50"] > CHANCE - ndtri(LEVEL / 2) * noise
    assert run() == report, "the cached features give another result"
