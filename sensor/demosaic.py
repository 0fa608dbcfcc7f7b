"""Demosaicing: (B, 1, H, W) mosaics to (B, 3, H, W), differentiable, in the mosaic's own units."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.sensor.bayer import colour_masks


def _neighbours(x: Tensor) -> Callable[[int, int], Tensor]:
    """Shifted views of `x`. Reflection keeps the Bayer phase at the borders."""
    padded, (height, width) = F.pad(x, (2, 2, 2, 2), mode="reflect"), x.shape[-2:]
    return lambda down, right: padded[..., 2 + down : 2 + down + height, 2 + right : 2 + right + width]


def _along(
    values: Callable[[int, int], Tensor], guide: Callable[[int, int], Tensor], down: int, right: int, reach: int
) -> tuple[Tensor, Tensor]:
    """The mean of two opposite neighbours, corrected by the guide's curvature, and the roughness that way."""
    before, after = values(-down, -right), values(down, right)
    curvature = 2 * guide(0, 0) - guide(-down * reach, -right * reach) - guide(down * reach, right * reach)
    return (before + after) / 2 + curvature / (2 * reach), (before - after).abs() + curvature.abs()


def _smoother(first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor]) -> Tensor:
    return torch.lerp(first[0], second[0], (torch.sign(first[1] - second[1]).detach() + 1) / 2)


def _assemble(raw: Tensor, cfa: str, green: Tensor, across: Tensor, down: Tensor, diagonal: Tensor) -> Tensor:
    """Red and blue from the estimate that suits each site: their samples lie across, down or diagonally."""
    red, _, blue = colour_masks(cfa, raw)
    channels = []
    for sites in (red, blue):
        in_row, in_column = sites.any(1, keepdim=True), sites.any(0, keepdim=True)
        channels.append(
            torch.where(in_row, torch.where(in_column, raw, across), torch.where(in_column, down, diagonal))
        )
    return torch.cat([channels[0], green, channels[1]], 1)


def hamilton_adams(raw: Tensor, cfa: str) -> Tensor:
    """Hamilton and Adams (1997): interpolate along the smoother direction, with a second-order correction."""
    at = _neighbours(raw)
    green = torch.where(colour_masks(cfa, raw)[1], raw, _smoother(_along(at, at, 0, 1, 2), _along(at, at, 1, 0, 2)))
    guide = _neighbours(green)
    diagonal = _smoother(_along(at, guide, 1, 1, 1), _along(at, guide, 1, -1, 1))
    return _assemble(raw, cfa, green, _along(at, guide, 0, 1, 1)[0], _along(at, guide, 1, 0, 1)[0], diagonal)


def malvar(raw: Tensor, cfa: str) -> Tensor:
    """Malvar, He and Cutler (2004): bilinear interpolation corrected by the sampled colour's gradient."""
    at = _neighbours(raw)
    near_x, near_y = at(0, -1) + at(0, 1), at(-1, 0) + at(1, 0)
    far_x, far_y = at(0, -2) + at(0, 2), at(-2, 0) + at(2, 0)
    corners = at(-1, -1) + at(-1, 1) + at(1, -1) + at(1, 1)
    green = torch.where(colour_masks(cfa, raw)[1], raw, (4 * raw + 2 * (near_x + near_y) - far_x - far_y) / 8)
    across = (5 * raw + 4 * near_x - corners - far_x + far_y / 2) / 8
    down = (5 * raw + 4 * near_y - corners - far_y + far_x / 2) / 8
    return _assemble(raw, cfa, green, across, down, (6 * raw + 2 * corners - 1.5 * (far_x + far_y)) / 8)
