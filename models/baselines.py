"""Denoisers with nothing to learn, which every trained one should beat."""

from torch import Tensor

from rawvid.models.backbone import Backbone
from rawvid.sensor.metrics import gaussian_taps, smooth


class Identity(Backbone):
    def forward(self, frames: Tensor) -> Tensor:
        return frames[:, 0]


class TemporalMean(Backbone):
    window = 5

    def forward(self, frames: Tensor) -> Tensor:
        return frames.mean(1)


class GaussianBlur(Backbone):
    """Sigma 2. For pictures: it would mix a mosaic's colours."""

    reach = 8

    def forward(self, frames: Tensor) -> Tensor:
        return smooth(frames[:, 0], gaussian_taps(2, 8), (-2, -1), replicate=True)
