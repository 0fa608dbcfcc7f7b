"""Drawing noise with a measured structure."""

import kornia
import numpy as np
import torch
from torch import Tensor

_TAPS = 9
_WIDTHS = np.linspace(0.2, 2, 37)


def _kernel(neighbours: float) -> Tensor:
    """The Gaussian (1, taps) that gives white noise this correlation between neighbours, and keeps its variance."""
    kernels = np.exp(-0.5 * ((np.arange(_TAPS) - _TAPS // 2) / _WIDTHS[:, None]) ** 2)
    kernels /= np.linalg.norm(kernels, axis=1, keepdims=True)
    correlations = (kernels[:, 1:] * kernels[:, :-1]).sum(1)
    return torch.from_numpy(kernels[np.abs(correlations - neighbours).argmin(), None]).float()


def unit_noise(shape: torch.Size, correlation: Tensor, generator: torch.Generator) -> Tensor:
    """(T, C, H, W) with a variance of one, and the `correlation` of a `NoiseCurve`. White noise is 1 or -1."""
    neighbours, _, channels = correlation.flatten().tolist()

    def signs(*size: int) -> Tensor:
        return torch.randint(2, size, generator=generator) * 2.0 - 1

    shared = max(channels, 0)
    noise = (1 - shared) ** 0.5 * signs(*shape) + shared**0.5 * signs(shape[0], 1, *shape[2:])
    if neighbours <= 0:
        return noise
    return kornia.filters.filter2d_separable(noise, _kernel(neighbours), _kernel(neighbours), "circular")
