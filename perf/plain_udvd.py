"""UDVD as its description reads: the baseline of every speed ratio, and the tests' oracle.

It shares no code with `rawvid.models.udvd`, only the names of its weights.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rawvid.models.backbone import Backbone


def _down(x: Tensor) -> Tensor:
    return F.pad(x, (0, 0, 1, 0))[:, :, :-1]


class _Block(nn.ModuleList):
    def __init__(self, *channels: int) -> None:
        super().__init__(nn.Conv2d(a, b, 3, bias=False) for a, b in pairwise(channels))

    def forward(self, x: Tensor) -> Tensor:
        for convolution in self:
            padded = F.pad(F.pad(x, (0, 0, 1, 0)), (1, 1, 1, 1), mode="replicate")
            x = F.leaky_relu(convolution(padded), 0.1, inplace=True)[:, :, :-1]
        return x


class _UNet(nn.Module):
    def __init__(self, inputs: int, outputs: int, narrow: int) -> None:
        super().__init__()
        wide = 2 * narrow
        self.enc1 = _Block(inputs, narrow, narrow, narrow)
        self.enc2 = _Block(narrow, narrow, narrow, narrow)
        self.enc3 = _Block(narrow, wide, wide, narrow)
        self.dec2 = _Block(wide, wide, wide, wide, wide)
        self.dec1 = _Block(wide + inputs, wide, wide, wide, outputs)

    def forward(self, x: Tensor) -> Tensor:
        half = F.max_pool2d(_down(self.enc1(x)), 2)
        quarter = self.enc3(F.max_pool2d(_down(self.enc2(half)), 2))
        up = self.dec2(torch.cat([F.interpolate(quarter, scale_factor=2), half], 1))
        return self.dec1(torch.cat([F.interpolate(up, scale_factor=2), x], 1))


class PlainUDVD(Backbone):
    """Sides must be multiples of 4, or of 8 if `packed`. A frame that is not square is reflected into a square."""

    window = 5
    any_size = True  # the baseline's time must hold nothing of ours

    def __init__(self, channels: int = 1, blind: bool = False, width: float = 0.25, packed: bool = False) -> None:
        super().__init__()
        self.blind, self.cell = blind, 2 if packed else 1
        planes, narrow, between = channels * self.cell**2, round(48 * width), round(32 * width)
        self.first, self.second = _UNet(3 * planes, between, narrow), _UNet(3 * between, 2 * narrow, narrow)
        self.head = nn.Sequential(
            nn.Conv2d(8 * narrow, 8 * narrow, 1, bias=False),
            nn.LeakyReLU(0.1, inplace=True),
            nn.Conv2d(8 * narrow, 2 * narrow, 1, bias=False),
            nn.LeakyReLU(0.1, inplace=True),
            nn.Conv2d(2 * narrow, planes, 1, bias=False),
        )

    def forward(self, frames: Tensor) -> Tensor:
        planes = F.pixel_unshuffle(frames, self.cell)
        height, width = planes.shape[-2:]
        side = max(height, width)
        square = F.pad(planes.flatten(1, 2), (0, side - width, 0, side - height), mode="reflect")
        turned = torch.cat([square.rot90(-turns, (2, 3)) for turns in range(4)]).chunk(self.window, 1)
        triples = [self.first(torch.cat(turned[start : start + 3], 1)) for start in range(3)]
        fused = self.second(torch.cat(triples, 1))
        views = (_down(fused) if self.blind else fused).chunk(4)
        merged = self.head(torch.cat([view.rot90(turns, (2, 3)) for turns, view in enumerate(views)], 1))
        return F.pixel_shuffle(merged[..., :height, :width], self.cell)
