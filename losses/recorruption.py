"""Recorrupted-to-recorrupted training (Pang et al., CVPR 2021), for Poisson-Gaussian noise."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from rawvid.batch import Batch, Needs
from rawvid.losses.objective import Network, Objective

_MOST_COUNTS = 1000
"""Above this the binomial is as good as Gaussian, and slower to draw."""


def split(noisy: Tensor, a: float, b: float, alpha: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Two uncorrelated views with the mean of `noisy`, whose variance is a * mean + b.

    The second gets a share `alpha` of the photons. That is exact for pure Poisson and for pure Gaussian noise.
    """
    counts = torch.zeros_like(noisy)
    if a > 1 / _MOST_COUNTS**2:
        jitter = torch.empty_like(noisy).uniform_(generator=generator)
        counts = (noisy / a + jitter).floor().clamp(0, _MOST_COUNTS)
    thinned = torch.binomial(counts, torch.full_like(counts, alpha), generator)
    rest = (a * noisy.clamp(max=0) + a * (noisy - a * _MOST_COUNTS).clamp(min=0) + b).clamp(min=0)
    gaussian = (alpha * (1 - alpha) * rest).sqrt() * torch.empty_like(noisy).normal_(generator=generator)
    moved = a * (thinned - alpha * counts) + gaussian
    return noisy - moved / (1 - alpha), noisy + moved / alpha


class Recorruption(Objective):
    """|| net(window with the centre frame's first view) - its second view ||^2.

    The other frames stay as they are, and inference is one plain pass. Any backbone will do.

    Args:
        alpha: the share of the centre frame that is the target. Less is closer to inference, but a noisier target.
    """

    needs = Needs(noise_model=True)
    assumes = ("independent pixels", "unclipped noise")

    def __init__(self, alpha: Annotated[float, Field(gt=0, lt=1)] = 0.5) -> None:
        super().__init__()
        self.alpha = alpha

    def forward(self, net: Network, batch: Batch) -> dict[str, Tensor]:
        noise, frames = batch.noise_model, batch.noisy.clone()
        views = batch.random(batch.frame(0), lambda x, rng: torch.stack(split(x, noise.a, noise.b, self.alpha, rng)))
        frames[:, net.window // 2] = views[:, 0]
        return {"l2": F.mse_loss(net(frames), views[:, 1])}
