"""Denoisers with nothing to learn, which every trained one should beat."""

import kornia
from torch import Tensor

from rawvid.models.backbone import Backbone


class Identity(Backbone):
    any_size = True

    def forward(self, frames: Tensor) -> Tensor:
        return frames[:, 0]


class TemporalMean(Backbone):
    window = 5
    any_size = True

    def forward(self, frames: Tensor) -> Tensor:
        return frames.mean(1)


class GaussianBlur(Backbone):
    """Sigma 2. For pictures: it would mix a mosaic's colours."""

    reach = 8
    any_size = True

    def forward(self, frames: Tensor) -> Tensor:
        return kornia.filters.gaussian_blur2d(frames[:, 0], 2 * self.reach + 1, (2.0, 2.0), "replicate")


BASELINES: dict[str, type[Backbone]] = {"noisy": Identity, "temporal_mean": TemporalMean, "gaussian_blur": GaussianBlur}
