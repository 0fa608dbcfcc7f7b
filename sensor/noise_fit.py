"""Measuring noise: (intensity, variance) points, and the line through them."""

import numpy as np
import scipy.fft
import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.sensor.noise import NoiseModel

BLOCK = 8
BLOCKS_PER_BIN = 42_000
_FLATTEST = 0.005
_FEWEST_KEPT = 64
"""The median of so few squares would fall short of their mean."""
_LEAST_SHARE = 0.05
"""Of the median variance: no point weighs more than one there, lest a noiseless border decide the line."""
_MOST_CLIPPED = 0.01
_STRIP = 128


def _dct_filters() -> tuple[Tensor, Tensor]:
    """The 42 low and 21 high frequencies of the orthonormal 8x8 DCT, each (N, 1, 8, 8)."""
    basis = torch.from_numpy(scipy.fft.dct(np.eye(BLOCK), norm="ortho", axis=0)).float()
    filters = torch.einsum("iy,jx->ijyx", basis, basis)
    order = torch.arange(BLOCK)[:, None] + torch.arange(BLOCK)
    return filters[(order > 0) & (order < 9)][:, None], filters[order >= 9][:, None]


def _block_means(x: Tensor) -> Tensor:
    return F.avg_pool2d(F.avg_pool2d(x, (1, BLOCK), 1), (BLOCK, 1), 1).flatten()


def ponomarenko(images: Tensor, following: Tensor | None = None) -> np.ndarray:
    """Noise points from images (N, H, W) of one colour plane: rows of intensity, variance and share clipped.

    Blocks are binned by mean. In each bin, those with the least low-frequency energy give the variance of
    their high frequencies (Colom and Buades, IPOL 2013). A pixel at the data's minimum or maximum counts as
    clipped, and blocks with one come last: clipping makes them look flat.

    Given each image's `following` frame, it measures their difference, in which still texture cancels.
    """
    low, high = _dct_filters()
    both = torch.stack([images] if following is None else [images, following], 1).float()
    x = both if following is None else both.diff(dim=1) / 2**0.5
    means = _block_means(both.mean(1, keepdim=True))
    clipped = _block_means(((both <= both.min()) | (both >= both.max())).float().mean(1, keepdim=True))
    strips = (x[:, :, top : top + _STRIP + BLOCK - 1] for top in range(0, x.shape[2] - BLOCK + 1, _STRIP))
    energy = torch.cat([F.conv2d(strip, low).square_().sum(1) for strip in strips], 1)
    texture = energy.flatten() + clipped * (energy.max() + 1) * BLOCK**2
    blocks = x[:, 0].unfold(1, BLOCK, 1).unfold(2, BLOCK, 1)
    points = []
    for members in means.argsort(stable=True).tensor_split(min(max(len(means) // BLOCKS_PER_BIN, 3), len(means))):
        kept = members[
            texture[members]
            .topk(max(1, min(_FEWEST_KEPT, len(members) // 4), int(_FLATTEST * len(members))), largest=False)
            .indices
        ]
        coefficients = blocks[torch.unravel_index(kept, energy.shape)].flatten(1) @ high.flatten(1).T
        variance = coefficients.square().mean(0).median()
        points.append((means[kept].median().item(), variance.item(), clipped[members].mean().item()))
    return np.array(points)


def unclipped(points: np.ndarray) -> np.ndarray:
    """Intensity and variance of the points that clipping has not shrunk; in very dark footage, the best quarter."""
    return points[points[:, 2] <= max(_MOST_CLIPPED, np.quantile(points[:, 2], 0.25)), :2]


def flat_fields(noise: NoiseModel, levels: int = 64, size: int = 512) -> np.ndarray:
    """Rows of intensity and variance from simulated constant patches, closer together near black."""
    generator = torch.Generator().manual_seed(0)
    points = []
    for level in np.linspace(0, 1, levels) ** 2:
        patch = noise(torch.full((size, size), level), generator)
        points.append((level, F.pixel_unshuffle(patch[None], 2).var((1, 2)).mean().item()))
    return np.array(points)


def fit_affine(points: np.ndarray, relative: bool = True) -> tuple[float, float]:
    """The least-squares `a` and `b` of variance = a * intensity + b, with `a` not negative.

    Unless the errors count `relative` to the variance, texture in the highlights tilts the line through the shadows.
    """
    intensity, variance = points.T
    least = max(_LEAST_SHARE * float(np.median(variance)), 1e-30)
    weights = 1 / np.maximum(variance, least) if relative else np.ones_like(variance)
    a = max(float(np.polyfit(intensity, variance, 1, w=weights)[0]), 0.0) if np.ptp(intensity) > 0 else 0.0
    b = float(np.average(variance - a * intensity, weights=weights**2))
    # In dark footage the unclipped points can bunch together, and say too little of the slope to go below zero by it.
    if relative and b < 0 and np.ptp(intensity) < intensity.min():
        return float(np.average(variance / intensity, weights=weights**2)), 0.0
    return a, b
