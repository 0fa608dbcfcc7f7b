"""The one rendering that every picture goes through."""

import numpy as np
import torch
from torch import Tensor

from rawvid.sensor.bayer import colour_masks, mosaic
from rawvid.sensor.demosaic import malvar
from rawvid.sensor.description import Sensor


def white_balance(sensor: Sensor, raw: Tensor) -> tuple[float, float, float]:
    """The camera's gains, or else those that give the colours of a normalised mosaic (1, H, W) equal means."""
    if sensor.white_balance or not sensor.cfa:
        return sensor.white_balance or (1, 1, 1)
    red, green, blue = (max(raw[0][sites].mean().item(), 1e-6) for sites in colour_masks(sensor.cfa, raw))
    return green / red, 1.0, green / blue


def brightening(raw: Tensor) -> int:
    """The whole gain, up to 256, that brings a dark frame's highlights to about half of white."""
    return int(min(max(0.6 / max(float(np.quantile(raw.numpy(), 0.99)), 1e-6), 1), 256))


def render(frame: Tensor, cfa: str | None, gains: tuple[float, float, float] = (1, 1, 1)) -> np.ndarray:
    """A normalised frame (C, H, W) as 8-bit RGB (H, W, 3). A mosaic gets white balance, Malvar and gamma 2.2."""
    if cfa:
        balanced = mosaic(frame * torch.tensor(gains).view(3, 1, 1), cfa)
        frame = malvar(balanced[None], cfa)[0].clamp(0, 1) ** (1 / 2.2)
    return (frame.clamp(0, 1) * 255).round().byte().expand(3, -1, -1).permute(1, 2, 0).numpy()
