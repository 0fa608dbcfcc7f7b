"""Motion compensation of a window's input frames, fast enough to run before every network pass."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.sensor.bayer import mosaic
from rawvid.sensor.demosaic import malvar
from rawvid.sensor.flow import dis, stretch

_SMALLEST = 32


def in_colour(frame: Tensor, cfa: str | None) -> Tensor:
    """(C, H, W) as (H, W, C) on the CPU, demosaiced: a mosaic's own planes are too aliased to resample."""
    return (malvar(frame[None], cfa)[0] if cfa else frame).detach().permute(1, 2, 0).contiguous().cpu()


def align(frames: Tensor, cfa: str | None, pictures: list[Tensor] | None = None) -> Tensor:
    """Normalised frames (T, C, H, W), each warped onto the centre one. `pictures` may hold their `in_colour`.

    Where the flow leaves a frame, that frame stays as it is.
    """
    (height, width), centre = frames.shape[-2:], len(frames) // 2
    if min(height, width) < _SMALLEST:
        return frames
    # The root evens out shot noise, and gives the shadows some of the solver's eight bits.
    grey = F.avg_pool2d(frames.detach(), 2).mean(1).clamp(min=0).sqrt().cpu().numpy()
    grey = stretch(grey, grey[centre, ::2, ::2])
    aligned, grid = frames.clone(), np.dstack(np.meshgrid(*(np.arange(n, dtype=np.float32) for n in (width, height))))
    for place in (place for place in range(len(frames)) if place != centre):
        source = (pictures[place] if pictures else in_colour(frames[place], cfa)).numpy()
        flow = cv2.resize(2 * dis(grey[centre], grey[place], cv2.DISOPTICAL_FLOW_PRESET_FAST), (width, height))
        cv2.remap(source, flow + grid, None, cv2.INTER_CUBIC, warped := source.copy(), cv2.BORDER_TRANSPARENT)
        picture = torch.from_numpy(warped).permute(2, 0, 1)
        aligned[place] = mosaic(picture, cfa) if cfa else picture
    return aligned
