"""Optical flow between consecutive frames, as a backbone is given it."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.sensor.flow import dis, full_resolution, stretch

_FEWEST_CELLS = 16
"""On a side. The solver needs more than its own patches."""


class Flow(NamedTuple):
    """Each (B, T, 2, H, W): on frame t's grid, x then y in pixels. Zero where there is no such frame."""

    to_previous: Tensor
    to_next: Tensor

    def each(self, change: Callable[[Tensor], Tensor]) -> "Flow":
        return Flow(change(self.to_previous), change(self.to_next))

    def of_window(self, start: int, stop: int) -> "Flow":
        """As if these frames were the whole clip."""
        part = self.each(lambda x: x[:, start:stop].clone())
        part.to_previous[:, 0], part.to_next[:, -1] = 0, 0
        return part


def neighbour_flow(frames: Tensor) -> Flow:
    """DIS on the 2x2 cell means of normalised frames (B, T, C, H, W). Each pair's flow depends on that pair alone."""
    batch, length, _, height, width = frames.shape
    cells = F.avg_pool2d(frames.detach().float().mean(2), 2, ceil_mode=True)
    flow = torch.zeros(2, batch, length, 2, *cells.shape[-2:])
    # The root evens out shot noise, and gives the shadows some of the solver's eight bits.
    for sample, grey in enumerate(cells.clamp(min=0).sqrt().cpu().numpy()):
        for earlier, later in pairwise(range(length) if min(grey.shape[1:]) >= _FEWEST_CELLS else ()):
            first, second = stretch(grey[[earlier, later]], grey[[earlier, later], ::2, ::2])
            flow[0, sample, later] = torch.from_numpy(dis(second, first)).permute(2, 0, 1)
            flow[1, sample, earlier] = torch.from_numpy(dis(first, second)).permute(2, 0, 1)
    return Flow(*full_resolution(2 * flow.to(frames))[..., :height, :width])
