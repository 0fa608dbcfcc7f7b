"""A frame as overlapping blocks that are denoised apart.

UDVD looks 150 pixels far. Trained on crops of 32, it has never seen that far, and within a larger frame it drifts by
another amount for each seed. In blocks of the crops' size it meets only what it was trained on.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

MARGIN = 4
"""Pixels that a block gives up at each side where it has a neighbour."""


class _Span(NamedTuple):
    start: int
    stop: int
    first_kept: int


def _spans(size: int, side: int) -> list[_Span]:
    starts = range(0, max(1, size - 2 * MARGIN), side - 2 * MARGIN)
    return [_Span(start, min(start + side, size), MARGIN if start else 0) for start in starts]


class Blocks:
    """Of frames as large as `like`. Those at the far edges can be smaller, so blocks are batched by size."""

    def __init__(self, like: Tensor, side: int) -> None:
        height, width = self.size = like.shape[-2], like.shape[-1]
        by_size = defaultdict(list)
        for rows, columns in product(_spans(height, side), _spans(width, side)):
            by_size[rows.stop - rows.start, columns.stop - columns.start].append((rows, columns))
        self.groups = list(by_size.values())

    def cut(self, frames: Tensor) -> list[Tensor]:
        """(B, ..., H, W) to batches (N * B, ..., h, w)."""
        return [
            torch.cat([frames[..., rows.start : rows.stop, columns.start : columns.stop] for rows, columns in group])
            for group in self.groups
        ]

    def join(self, batches: Sequence[Tensor]) -> Tensor:
        """The outputs (N * B, C, h, w) for `cut`'s batches, as (B, C, H, W)."""
        blocks = {
            place: block
            for group, batch in zip(self.groups, batches, strict=True)
            for place, block in zip(group, batch.chunk(len(group)), strict=True)
        }
        first = next(iter(blocks.values()))
        whole = first.new_empty(*first.shape[:2], *self.size)
        for rows, columns in sorted(blocks):  # each block covers the far margin of the one before
            kept = blocks[rows, columns][..., rows.first_kept :, columns.first_kept :]
            whole[..., rows.start + rows.first_kept : rows.stop, columns.start + columns.first_kept : columns.stop] = (
                kept
            )
        return whole
