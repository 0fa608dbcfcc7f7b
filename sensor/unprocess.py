"""sRGB back to linear camera colour: Brooks et al. (2019), as the main paper's supplement adapts it."""

import numpy as np
import torch
from torch import Tensor

XYZ_TO_CAMERA = (
    ((1.0234, -0.2969, -0.2266), (-0.5625, 1.6328, -0.0469), (-0.0703, 0.2188, 0.6406)),
    ((0.4913, -0.0541, -0.0202), (-0.613, 1.3513, 0.2906), (-0.1564, 0.2151, 0.7183)),
    ((0.838, -0.263, -0.0639), (-0.2887, 1.0725, 0.2496), (-0.0627, 0.1427, 0.5438)),
    ((0.6596, -0.2079, -0.0562), (-0.4782, 1.3016, 0.1933), (-0.097, 0.1581, 0.5181)),
)
"""The four cameras of the Darmstadt Noise Dataset."""
_RGB_TO_XYZ = ((0.4124564, 0.3575761, 0.1804375), (0.2126729, 0.7151522, 0.0721750), (0.0193339, 0.1191920, 0.9503041))


def to_camera_colour(linear: Tensor, camera: int) -> Tensor:
    """Linear sRGB (3, H, W) in one of the four cameras' primaries; white stays white."""
    matrix = torch.tensor(XYZ_TO_CAMERA[camera]) @ torch.tensor(_RGB_TO_XYZ)
    return torch.einsum("ij,jhw->ihw", matrix / matrix.sum(1, keepdim=True), linear)


def draw_gains(seed: int) -> tuple[float, float, float]:
    """One sequence's inverse gains for red, green and blue. The global gain is cut at 1, so nothing saturates."""
    random = np.random.default_rng(seed)
    overall = min(float(random.normal(0.8, 0.1)), 1.0)
    return overall / float(random.uniform(1.9, 2.4)), overall, overall / float(random.uniform(1.5, 1.9))


def unprocess(srgb: Tensor, gains: tuple[float, float, float], camera: int, generator: torch.Generator) -> Tensor:
    """Values from 0 to 255 (3, H, W) to linear camera RGB in [0, 1]. Dither hides the 8-bit steps.

    The gains multiply plainly, as in the supplement: Brooks's ramp that keeps highlights white is left out.
    """
    x = ((srgb + torch.rand(srgb.shape, generator=generator) - 0.5) / 255).clamp(0, 1)
    x = 0.5 - torch.sin(torch.asin(1 - 2 * x) / 3)
    x = to_camera_colour(x.clamp(min=1e-8) ** 2.2, camera)
    return (x * torch.tensor(gains).view(3, 1, 1)).clamp(0, 1)


def match_range(source: tuple[float, float], target: tuple[float, float]) -> tuple[float, float]:
    """The slope and offset that map one pair of percentiles onto another."""
    slope = (target[1] - target[0]) / max(source[1] - source[0], 1e-6)
    return slope, target[0] - slope * source[0]
