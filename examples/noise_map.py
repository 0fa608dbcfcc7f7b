"""A backbone that is given a noise map, as FFDNet (Zhang et al., 2018) is, as a one-file rawvid plugin."""

import torch
from torch import Tensor, nn

from rawvid import Backbone, NoiseCurve


class NoiseMapNet(Backbone):
    """Three frames and the noise's strength at each pixel predict the centre frame's noise, in 4x4 cells."""

    window = 3
    takes_noise = True
    alignment = 4  # frames of other sizes arrive padded
    reach = 16  # three convolutions on cells, and the rest of a cell

    def __init__(self, channels: int = 1, width: int = 48) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.PixelUnshuffle(4),
            nn.Conv2d(16 * (self.window + 1) * channels, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, 16 * channels, 3, padding=1),
            nn.PixelShuffle(4),
        )

    def forward(self, frames: Tensor, noise: NoiseCurve) -> Tensor:
        deviation = (noise.variance(frames) + 1e-10).sqrt().mean(1)
        inputs = torch.cat([frames.flatten(1, 2), deviation], 1)
        return frames[:, self.window // 2] - deviation * self.layers(inputs)
