"""Extending a clip beyond its ends, and a frame beyond its borders."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

Edges = Literal["mirror", "repeat", "borrow"]


def padded_indices(start: int, stop: int, length: int, edges: Edges = "mirror", window: int = 1) -> list[int]:
    """Frame numbers from `start` to `stop`, with those outside the clip brought into it.

    `borrow` takes them from further in, so that no window holds a frame twice. That breaks the order of motion.
    """
    if edges == "borrow" and length >= window:
        return [index + window * ((index < 0) - (index >= length)) for index in range(start, stop)]
    if edges == "repeat" or length == 1:
        return [min(max(index, 0), length - 1) for index in range(start, stop)]
    period = 2 * (length - 1)
    return [min(index % period, -index % period) for index in range(start, stop)]


def padded_frames(frames: Tensor, sides: tuple[int, int, int, int], blind: bool) -> Tensor:
    """Frames (B, ..., H, W) with more at the left, right, top and bottom.

    Reflection keeps the Bayer phase. A `blind` network gets zeros, as reflection would show a pixel to itself.
    """
    if not (torch.jit.is_tracing() or any(sides)):
        return frames
    too_small = max(sides[:2]) >= frames.shape[-1] or max(sides[2:]) >= frames.shape[-2]
    padded = F.pad(frames.flatten(1, -3), sides, "constant" if blind or too_small else "reflect")
    return padded.reshape(*frames.shape[:-2], *padded.shape[-2:])
