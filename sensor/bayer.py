"""Bayer mosaics (..., 1, H, W). A pattern names the top-left 2x2 cell row by row."""

from itertools import product
from typing import Literal, get_args

import torch
import torch.nn.functional as F
from kornia.color import CFA, rgb_to_raw
from torch import Tensor

Pattern = Literal["RGGB", "GRBG", "GBRG", "BGGR"]
PATTERNS: tuple[str, ...] = get_args(Pattern)
_KORNIA_NAMES = {"RGGB": CFA.BG, "GRBG": CFA.GB, "GBRG": CFA.GR, "BGGR": CFA.RG}
"""kornia names a pattern by the second row's second and third pixels."""


def colour_masks(cfa: str, like: Tensor) -> Tensor:
    """(3, H, W), true where each of red, green and blue is sampled."""
    height, width = like.shape[-2:]
    # As the bits of one number: a table from the host would wait for the device.
    bits = sum(1 << place for place, (colour, site) in enumerate(product("RGB", cfa)) if site == colour)
    cell = (bits >> torch.arange(12, device=like.device) & 1).bool()
    # Whole rows are repeated many times faster than cells.
    return cell.view(3, 2, 2).repeat(1, 1, (width + 1) // 2).repeat(1, (height + 1) // 2, 1)[:, :height, :width]


def mosaic(rgb: Tensor, cfa: str) -> Tensor:
    """(..., 3, H, W) to (..., 1, H, W)."""
    return rgb_to_raw(rgb, _KORNIA_NAMES[cfa])


def pack(raw: Tensor) -> Tensor:
    """(..., 1, H, W) to (..., 4, H // 2, W // 2), planes in the pattern's order. An odd last row or column is lost."""
    return F.pixel_unshuffle(raw[..., : raw.shape[-2] // 2 * 2, : raw.shape[-1] // 2 * 2], 2)


def planes(frames: Tensor, cfa: str | None) -> Tensor:
    """One colour to a channel: a mosaic is packed, grey and RGB stay as they are."""
    return pack(frames) if cfa else frames


def phase(source: str, target: str) -> tuple[int, int]:
    """The rows and columns (0 or 1) to drop from a `source` mosaic to leave a `target` one."""
    (row, column), (to_row, to_column) = divmod(source.index("R"), 2), divmod(target.index("R"), 2)
    return row ^ to_row, column ^ to_column
