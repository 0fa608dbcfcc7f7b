"""Weighing each pixel's error by the noise there."""

import torch.nn.functional as F
from torch import Tensor

from rawvid.sensor.noise import NoiseModel

_LEAST_VARIANCE = 1e-10


def noise_variance(estimate: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
    """a * estimate + b, but positive: a fit's intercept can be zero or below, which no sensor's is."""
    return (a * estimate.detach().clamp(min=0) + b).clamp(min=a * a / 4 + _LEAST_VARIANCE)


def weighted_l2(output: Tensor, target: Tensor, noise: NoiseModel) -> Tensor:
    """The squared error over the noise's variance, so that the highlights' noise does not drown the gradient.

    The weight comes from the output's local mean. Weighing by the noisy target would favour its dark draws.
    """
    level = F.avg_pool2d(output.detach(), 5, 1, 2, count_include_pad=False)
    return ((output - target).square() / noise_variance(level, noise.a, noise.b)).mean()
