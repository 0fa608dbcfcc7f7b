"""What a network must offer to be trained and scored."""

from collections.abc import Iterator

from torch import Tensor, nn

Region = tuple[slice, slice]
"""Rows and columns of a frame, with explicit starts and stops."""


class Backbone(nn.Module):
    """Maps `window` frames (B, window, C, H, W) to the denoised centre frame (B, C, H, W), normalised.

    A subclass takes `channels` (1 for a mosaic or grey, 3 for RGB) as a constructor argument, and
    `blind` too if it can hide each pixel from its own output.
    """

    window: int = 1
    """Frames in; odd."""
    blind: bool = False
    reach: int | None = None
    """No output depends on a pixel further away than this. `None` turns tiling off."""
    alignment: int = 2
    """Shifting the input by a multiple of this shifts the output alike."""

    def stream(self, frames: Tensor, region: Region) -> Iterator[Tensor]:
        """Yield `region` of the output (C, h, w) for each whole window of `frames` (T, C, H, W).

        Override this to share work between windows.
        """
        for start in range(len(frames) - self.window + 1):
            yield self(frames[None, start : start + self.window])[0, :, region[0], region[1]]
