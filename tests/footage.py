"""Noisy clips with a known truth."""

from pathlib import Path

import numpy as np
import skimage.data
import tifffile

CAMERA = {"cfa": "GRBG", "black": 64, "white": 1023}
FLAGS = ["--cfa", "grbg", "--black", "64", "--white", "1023"]


def scene(frames=3, size=(48, 64)):
    """RGB (T, H, W, 3) in [0, 1], panning; of a cat."""
    photo = skimage.data.chelsea() / 255
    return np.stack([photo[60 + t : 60 + t + size[0], 90 + 3 * t : 90 + 3 * t + size[1]] for t in range(frames)])


def record(frames=3, size=(48, 64), cfa="GRBG"):
    """Noisy and clean mosaics in DN, with a = 4 and b = 25."""
    light, clean = scene(frames, size) ** 2.2 * (0.5, 1, 0.6) * 700, np.empty((frames, *size))
    for place, colour in enumerate(cfa):
        clean[:, place // 2 :: 2, place % 2 :: 2] = light[:, place // 2 :: 2, place % 2 :: 2, "RGB".index(colour)]
    random = np.random.default_rng(0)
    return (4 * random.poisson(clean / 4) + random.normal(64, 5, clean.shape)).round().astype(np.uint16), clean + 64


def save(frames, folder="in", name="{}.tif"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames):
        tifffile.imwrite(Path(folder, name.format(number)), frame)
    return folder


def read(paths):
    return np.stack([tifffile.imread(path) for path in paths])


def gain(output, noisy, clean):
    return 10 * np.log10(np.mean((noisy - clean) ** 2) / np.mean((output - clean) ** 2))
