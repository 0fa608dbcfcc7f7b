"""Quality of normalised frames (..., C, H, W), one value for each frame. Always fp32, peak 1."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

SsimName = Literal["gaussian", "uniform", "matlab"]
_LEAST_ERROR = 1e-12
"""Caps PSNR at 120 dB, so that a perfect frame leaves the mean finite."""


def decibels(squared_error: Tensor) -> Tensor:
    return -10 * squared_error.clamp(min=_LEAST_ERROR).log10()


def psnr(output: Tensor, truth: Tensor) -> Tensor:
    return decibels((output.float() - truth.float()).square().mean((-3, -2, -1)))


def gaussian_taps(sigma: float, reach: int) -> list[float]:
    return torch.softmax(-torch.arange(-reach, reach + 1, dtype=torch.float64).square() / (2 * sigma**2), 0).tolist()


def smooth(x: Tensor, taps: list[float], axes: tuple[int, ...], replicate: bool) -> Tensor:
    """Separable, and by shifted sums, which neither autocast nor TF32 touches."""
    for axis in axes:
        if replicate:
            reach, size = len(taps) // 2, x.shape[axis]
            x = x.index_select(axis, torch.arange(-reach, size + reach, device=x.device).clamp(0, size - 1))
        length = x.shape[axis] - len(taps) + 1
        total = x.narrow(axis, 0, length) * taps[0]
        for start, tap in enumerate(taps[1:], 1):
            total.add_(x.narrow(axis, start, length), alpha=tap)
        x = total
    return x


def _ssim_map(x: Tensor, y: Tensor, mean: Callable[[Tensor], Tensor], correction: float) -> Tensor:
    mean_x, mean_y = mean(x), mean(y)
    product, squares = mean_x * mean_y, mean_x.square() + mean_y.square()
    covariance = correction * (mean(x * y) - product)
    variances = correction * (mean(x.square() + y.square()) - squares)
    return (2 * product + 0.01**2) * (2 * covariance + 0.03**2) / ((squares + 0.01**2) * (variances + 0.03**2))


def ssim(output: Tensor, truth: Tensor, name: SsimName = "gaussian") -> Tensor:
    """
    `gaussian`: 11x11, sigma 1.5, on each channel, without borders (Wang et al., 2004).
    `uniform`: 7x7 with sample covariance, on each channel (scikit-image's default).
    `matlab`: the Gaussian across channels too, with replicated borders (MATLAB's default on RGB).
    """
    taps, correction = ([1 / 7] * 7, 49 / 48) if name == "uniform" else (gaussian_taps(1.5, 5), 1.0)
    x, y = output.float(), truth.float()
    if name == "matlab":
        return _ssim_map(x, y, lambda z: smooth(z, taps, (-3, -2, -1), True), correction).mean((-3, -2, -1))
    channels = [
        _ssim_map(a, b, lambda z: smooth(z, taps, (-2, -1), False), correction).mean((-2, -1))
        for a, b in zip(x.unbind(-3), y.unbind(-3), strict=True)
    ]
    return torch.stack(channels).mean(0)
