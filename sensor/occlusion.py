"""Where optical flow cannot be trusted, after Dewil et al. (WACV 2021)."""

import cv2
import kornia
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.sensor.warp import targets, warp

_MOST_DENSITY = 1.6
_MOST_DIVERGENCE = 0.75
_SPREADS = 5
_LEVEL_BINS = 8
_LEAST_VARIANCE = 1e-12


def collisions(flow: Tensor) -> Tensor:
    """(H, W), true where flow (2, H, W) lands among too many other pixels."""
    height, width = flow.shape[-2:]
    x, y = targets(flow[None])
    grid = torch.stack([2 * x / (width - 1) - 1, 2 * y / (height - 1) - 1], -1)
    ones = torch.ones(1, 1, height, width)
    # Bilinear splatting is the adjoint of bilinear sampling.
    density = torch.ops.aten.grid_sampler_2d_backward(ones, ones, grid, 0, 0, True, (True, False))[0]
    return F.grid_sample(density, grid, align_corners=True)[0, 0] > _MOST_DENSITY


def divergent(flow: Tensor) -> Tensor:
    """(H, W), true at and beside pixels where the flow stretches or squeezes."""
    (along_x, _), (_, along_y) = kornia.filters.spatial_gradient(flow[None], "diff")[0]
    strained = ((along_x + along_y).abs() > _MOST_DIVERGENCE).float()
    return kornia.morphology.dilation(strained[None, None], torch.ones(3, 3))[0, 0] > 0


def _blur(image: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), 2)


def _noise_spread(difference: np.ndarray, level: np.ndarray) -> np.ndarray:
    """(H, W), proportional to the standard deviation of the noise in `difference`, whose variance is affine in `level`.

    It is fitted to the finest detail, by medians, so that occlusions hardly count.
    """
    detail, levels = np.square(difference - _blur(difference)).ravel(), level.ravel()
    bins = np.array_split(levels.argsort(), min(_LEVEL_BINS, levels.size))
    centres, variances = (np.array([np.median(x[members]) for members in bins]) for x in (levels, detail))
    slope, offset = np.linalg.lstsq(np.vander(centres, 2), variances)[0]
    return np.sqrt(np.maximum(slope * level + offset, variances.min()) + _LEAST_VARIANCE)


def mismatched(reference: Tensor, warped: Tensor) -> Tensor:
    """(H, W), true where two grey images differ by far more than their noise explains.

    The difference is in units of the local noise. MF2F's single threshold would take shot noise in the highlights for
    a mismatch.
    """
    difference, level = (reference - warped).numpy(), _blur((reference + warped).numpy() / 2)
    error = _blur(np.abs(_blur(difference / _noise_spread(difference, level))))
    counts, edges = np.histogram(error, 64, (0, float(np.quantile(error, 0.9)) + 1e-12))
    peak = int(_blur(counts.astype(np.float32)[None]).argmax())
    mode = (edges[peak] + edges[peak + 1]) / 2
    return torch.from_numpy(error > mode + _SPREADS * max(mode - np.quantile(error, 0.1), edges[1]))


def occlusion_mask(reference: Tensor, moving: Tensor, flow: Tensor) -> Tensor:
    """(H, W), true where `moving` warps reliably onto `reference`. Both are grey (H, W), at half resolution."""
    warped = warp(moving[None, None], flow[None])[0][0, 0]
    return ~(collisions(flow) | divergent(flow) | mismatched(reference, warped))
