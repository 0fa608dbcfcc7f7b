"""What a network must offer to be trained and scored."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

Region = tuple[slice, slice]
"""Rows and columns of a frame, with explicit starts and stops."""


class Backbone(nn.Module):
    """Maps `window` frames (B, window, C, H, W) to the denoised centre frame (B, C, H, W), normalised.

    A subclass takes `channels` (1 for a mosaic or grey, 3 for RGB) as a constructor argument, and
    `blind` too if it can hide each pixel from its own output. If it takes `cfa`, it gets the Bayer pattern.
    """

    window: int = 1
    """Frames in; odd."""
    blind: bool = False
    reach: int | None = None
    """No output depends on a pixel further away than this. `None` turns tiling off."""
    alignment: int = 2
    """Shifting the input by a multiple of this shifts the output alike."""

    _precision: tuple[str, torch.dtype] | None = None

    @contextmanager
    def computing_in(self, device: str, dtype: torch.dtype | None) -> Iterator[None]:
        """Within this block the network alone runs under autocast, so that warps and losses stay in fp32."""
        outer, self._precision = self._precision, (device, dtype) if dtype else None
        try:
            with torch.autocast(device, enabled=False):
                yield
        finally:
            self._precision = outer

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(*self._precision) if self._precision else nullcontext()

    def __call__(self, frames: Tensor) -> Tensor:
        with self.autocast():
            return super().__call__(frames).to(frames.dtype)

    def still(self, frame: Tensor) -> Tensor:
        """The output for a window that repeats one frame (B, C, H, W). Override this to share work."""
        return self(frame[:, None].expand(-1, self.window, -1, -1, -1))

    def stream(self, frames: Tensor, region: Region) -> Iterator[Tensor]:
        """Yield `region` of the output (C, h, w) for each whole window of `frames` (T, C, H, W).

        Override this to share work between windows, with the layers in `self.autocast()`.
        """
        for start in range(len(frames) - self.window + 1):
            yield self(frames[None, start : start + self.window])[0, :, region[0], region[1]]
