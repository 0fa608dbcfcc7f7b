"""Resampling a frame along optical flow."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.sensor.bayer import mosaic
from rawvid.sensor.demosaic import hamilton_adams


def targets(flow: Tensor) -> tuple[Tensor, Tensor]:
    """Where each pixel's flow (B, 2, H, W) points: columns and rows, each (B, H, W)."""
    rows, columns = (torch.arange(size, device=flow.device) for size in flow.shape[-2:])
    return columns + flow[:, 0], rows[:, None] + flow[:, 1]


def warp(frames: Tensor, flow: Tensor, cfa: str | None = None) -> tuple[Tensor, Tensor]:
    """Sample frames (B, C, H, W) bicubically at each pixel plus its flow (B, 2, H, W; x then y, in pixels).

    A mosaic is demosaiced first and remosaiced after, since its planes alone are aliased.
    Also returns (B, 1, H, W), true where the 4x4 support stays inside the frame.
    """
    height, width = frames.shape[-2:]
    x, y = targets(flow)
    grid = torch.stack([2 * x / (width - 1) - 1, 2 * y / (height - 1) - 1], -1)
    source = hamilton_adams(frames, cfa) if cfa else frames
    warped = F.grid_sample(source, grid, "bicubic", "border", align_corners=True)
    inside = (x >= 1) & (x < width - 2) & (y >= 1) & (y < height - 2)
    return mosaic(warped, cfa) if cfa else warped, inside[:, None]
