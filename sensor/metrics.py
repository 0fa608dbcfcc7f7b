"""Quality of normalised frames (B, C, H, W), with peak 1. Each metric is a mean over frames, computed in fp32."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import kornia
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.image import peak_signal_noise_ratio
from torchmetrics.image import PeakSignalNoiseRatio

SsimName = Literal["gaussian", "uniform", "uniform_range2", "matlab"]
SSIM_WINDOW = 11
_SIGMA, _UNIFORM_WINDOW = 1.5, 7
_MOST_DECIBELS = 120
"""So that a perfect frame leaves the mean finite."""


def decibels(squared_error: Tensor) -> Tensor:
    return (-10 * squared_error.clamp(min=0).log10()).clamp(max=_MOST_DECIBELS)


def psnr(output: Tensor, truth: Tensor) -> Tensor:
    """One value for each frame."""
    each = peak_signal_noise_ratio(output.float(), truth.float(), data_range=1.0, reduction="none", dim=(1, 2, 3))
    return each.clamp(max=_MOST_DECIBELS)


def _ssim_map(x: Tensor, y: Tensor, mean: Callable[[Tensor], Tensor], correction: float = 1) -> Tensor:
    mean_x, mean_y = mean(x), mean(y)
    product, squares = mean_x * mean_y, mean_x.square() + mean_y.square()
    covariance = correction * (mean(x * y) - product)
    variances = correction * (mean(x.square() + y.square()) - squares)
    return (2 * product + 0.01**2) * (2 * covariance + 0.03**2) / ((squares + 0.01**2) * (variances + 0.03**2))


def _box_mean(x: Tensor) -> Tensor:
    taps = x.new_full((1, _UNIFORM_WINDOW), 1 / _UNIFORM_WINDOW)
    return kornia.filters.filter2d_separable(x, taps, taps, padding="valid")


def _volume_mean(x: Tensor) -> Tensor:
    blur = partial(kornia.filters.gaussian_blur2d, sigma=(_SIGMA, _SIGMA), border_type="replicate")
    across_channels = blur(torch.eye(x.shape[1]).to(x)[None, None], (SSIM_WINDOW, 1))[0, 0]
    return torch.einsum("ij,bjhw->bihw", across_channels, blur(x, SSIM_WINDOW))


def ssim(output: Tensor, truth: Tensor, name: SsimName = "gaussian") -> Tensor:
    """One value for each frame.

    `gaussian`: 11x11, sigma 1.5, on each channel, without borders (Wang et al., 2004).
    `uniform`: 7x7 with sample covariance, on each channel (scikit-image's default).
    `uniform_range2`: the same with a data range of 2, as CVF-SID's validation code has it. It scores far higher.
    `matlab`: the Gaussian across channels too, with replicated borders (MATLAB's default on RGB).
    """
    x, y = output.float(), truth.float()
    with torch.autocast(x.device.type, enabled=False):
        if name == "gaussian":
            # kornia's default eps would take 1e-5 off in the shadows.
            similarity = kornia.metrics.ssim(x, y, SSIM_WINDOW, eps=0.0, padding="valid")
        elif name in ("uniform", "uniform_range2"):
            data_range = 1 if name == "uniform" else 2
            similarity = _ssim_map(
                x / data_range, y / data_range, _box_mean, _UNIFORM_WINDOW**2 / (_UNIFORM_WINDOW**2 - 1)
            )
        else:
            similarity = _ssim_map(x, y, _volume_mean)
    return similarity.mean((1, 2, 3))


class PSNR(PeakSignalNoiseRatio):
    """Of each frame apart: torchmetrics pools the error by default."""

    takes_mosaic = True
    """Other metrics get a mosaic's four planes, which lack an odd last row or column."""

    def __init__(self) -> None:
        super().__init__(data_range=1.0, dim=(1, 2, 3), reduction="none")

    def compute(self) -> Tensor:
        return super().compute().clamp(max=_MOST_DECIBELS).mean()


class SSIM(Metric):
    higher_is_better, full_state_update = True, False
    total: Tensor
    frames: Tensor

    def __init__(self, variant: SsimName = "gaussian") -> None:
        super().__init__()
        self.variant = variant
        self.add_state("total", torch.tensor(0.0), "sum")
        self.add_state("frames", torch.tensor(0), "sum")

    def update(self, output: Tensor, truth: Tensor) -> None:
        self.total += ssim(output, truth, self.variant).sum()
        self.frames += len(output)

    def compute(self) -> Tensor:
        return self.total / self.frames
