"""The plain U-Net on motion-compensated frames: the starter weights' backbone."""

from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor

from rawvid.models.backbone import Region
from rawvid.models.plain_unet import PlainUNet
from rawvid.sensor.align import align, in_colour


class AlignedUNet(PlainUNet):
    """The flow is computed on the CPU, for each tile apart, and is left out of an ONNX export."""

    aligns = True

    def __init__(self, channels: int = 1, cfa: str | None = None, width: int = 32) -> None:
        super().__init__(channels, width)
        self.cfa = cfa

    def forward(self, frames: Tensor) -> Tensor:
        if self.aligns:
            frames = torch.stack([align(window, self.cfa) for window in frames])
        return super().forward(frames)

    def stream(self, frames: Tensor, region: Region) -> Iterator[Tensor]:
        """Each frame is demosaiced once."""
        pictures: deque[Tensor] = deque(maxlen=self.window)
        for last in range(len(frames)):
            pictures.append(in_colour(frames[last, None], self.cfa))
            if len(pictures) == self.window:
                window = align(frames[last + 1 - self.window : last + 1], self.cfa, torch.cat([*pictures]))
                with self.autocast():
                    output = super().forward(window[None])
                yield output[0, :, region[0], region[1]]
