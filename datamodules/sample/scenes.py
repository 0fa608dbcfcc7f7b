"""Moving and static pictures for the sample, from scikit-image's photographs and dead leaves."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np

from rawvid.datamodules.frames import read_rgb

LEAVES = "dead leaves"
Size = tuple[int, int]
"""Rows and columns."""


def dead_leaves(random: np.random.Generator, side: int = 512) -> np.ndarray:
    """Overlapping discs whose sizes follow a power law, as real objects' do. (side, side, 3) in [0, 1]."""
    canvas = np.full((2 * side, 2 * side, 3), 128, np.uint8)
    for share in random.random(4000):
        radius = int((8.0**-2 - share * (8.0**-2 - 300.0**-2)) ** -0.5 * 2)
        colour = np.clip(random.uniform(15, 240) + random.normal(0, 30, 3), 0, 255)
        cv2.circle(canvas, random.integers(2 * side, size=2).tolist(), radius, colour.tolist(), -1, cv2.LINE_AA)
    return cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32) / 255


def picture(name: str, random: np.random.Generator) -> np.ndarray:
    """sRGB (H, W, 3) in [0, 1]. A grey photograph gets a smooth tint."""
    if name == LEAVES:
        return dead_leaves(random)
    image = read_rgb(Path(str(files("skimage.data") / name))).astype(np.float32) / 65535
    if np.array_equal(image[..., 0], image[..., 1]):
        tint = random.uniform(0.65, 1, (4, 4, 3)).astype(np.float32)
        image *= cv2.resize(tint, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return image.clip(0, 1)


def _view(image: np.ndarray, size: Size, centre: np.ndarray, zoom: float) -> np.ndarray:
    shift = centre - np.array(size[::-1]) / 2 / zoom
    transform = np.array([[1 / zoom, 0, shift[0]], [0, 1 / zoom, shift[1]]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, transform, size[::-1], flags=flags, borderMode=cv2.BORDER_REFLECT).clip(0, 1)


def moving(
    name: str, size: Size, frames: int, speed: float, zoom: float, random: np.random.Generator, roam: float = 0.12
) -> Iterator[np.ndarray]:
    """sRGB frames (H, W, 3): a sub-pixel pan of about `speed` pixels a frame, a slow zoom and a passing disc.

    The view's centre is within `roam` of the picture's, as a share of its size.
    """
    image, disc = picture(name, random), dead_leaves(random, 128)
    centre = np.array(image.shape[1::-1]) * random.uniform(0.5 - roam, 0.5 + roam, 2)
    pan, drift = random.normal(0, 0.7 * speed, (2, 2))
    growth, start = random.uniform(-0.002, 0.002) * speed, np.array(size[::-1]) * random.uniform(0.2, 0.8, 2)
    rows, columns = np.indices(size)
    for time in np.arange(frames) - frames / 2:
        frame = _view(image, size, centre + pan * time / zoom, zoom * (1 + growth * time))
        if speed:
            x, y = position = start + 1.5 * drift * time
            cover = np.clip(min(size) / 7 - np.hypot(columns - x, rows - y), 0, 1)[..., None]
            frame += cover * (_view(disc, size, 64 + (np.array(size[::-1]) / 2 - position) / 2, 2) - frame)
        yield frame


def still(name: str, size: Size, random: np.random.Generator) -> np.ndarray:
    """Enlarged three times, as a 12 MP sensor oversamples its lens."""
    return next(moving(name, size, 1, 0, 3, random))
