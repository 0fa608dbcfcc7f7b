"""How far noise is from independent, measured without ground truth."""

import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.sensor.flow import estimate_motion

BLOCK = 16
_FLATTEST = 0.1
_FEWEST_BLOCKS = 16
_FAR = range(4, 9)


def _blocks(frame: Tensor) -> Tensor:
    return frame.unfold(-2, BLOCK, BLOCK).unfold(-2, BLOCK, BLOCK).reshape(-1, BLOCK, BLOCK)


def _following(first: Tensor, second: Tensor) -> Tensor:
    """The blocks of `second` that show what those of `first` do. Whole, even shifts leave noise and pattern alone."""
    height, width = second.shape[-2:]
    flow = F.avg_pool2d(estimate_motion(first, second, "dis")[:2], BLOCK // 2)[:, : height // BLOCK, : width // BLOCK]
    right, down = (flow / 2).round().long() * 2
    tops = (BLOCK * torch.arange(down.shape[0])[:, None] + down).clamp(0, (height - BLOCK) // 2 * 2)
    lefts = (BLOCK * torch.arange(down.shape[1]) + right).clamp(0, (width - BLOCK) // 2 * 2)
    return second.unfold(1, BLOCK, 1).unfold(2, BLOCK, 1)[:, tops, lefts].reshape(-1, BLOCK, BLOCK)


def flat_blocks(first: Tensor, second: Tensor) -> Tensor:
    """(3, N, 16, 16) from two frames (C, H, W): flat blocks of the first, where they moved to, and where they were.

    They are chosen by the low frequencies of the frames' sum, which say nothing of the noise in their difference.
    """
    blocks = torch.stack([_blocks(first), _following(first, second), _blocks(second)])
    coarse = F.avg_pool2d(blocks[:2].mean(0, keepdim=True), 4)[0]
    noise = (blocks[0] - blocks[1]).var((1, 2))
    texture = coarse.var((1, 2)) / (coarse.mean((1, 2)).abs() + noise.sqrt())
    usable = (noise > 0).nonzero()[:, 0]
    count = min(len(usable), max(_FEWEST_BLOCKS, int(_FLATTEST * len(usable))))
    return blocks[:, usable[texture[usable].topk(count, largest=False).indices]]


def _lagged(x: Tensor, down: int, right: int) -> Tensor:
    return (x[:, down:, right:] * x[:, : BLOCK - down, : BLOCK - right]).mean()


def _fine_detail(x: Tensor) -> Tensor:
    """The mixed second difference within one colour plane, which a smooth scene lacks."""
    rows = x[..., 4:, :] - 2 * x[..., 2:-2, :] + x[..., :-4, :]
    return rows[..., 4:] - 2 * rows[..., 2:-2] + rows[..., :-4]


def correlations(blocks: Tensor) -> dict[str, float]:
    """From `flat_blocks`, each as a share of the noise's variance.

    `spatial` is between neighbours, `row` between distant pixels of a row, and `fixed_pattern` between frames.
    """
    change = blocks[0] - blocks[1]
    change = change - change.mean((1, 2), keepdim=True)
    scale = change.std((1, 2), keepdim=True)
    change = change / scale
    row = torch.stack([_lagged(change, 0, lag) - _lagged(change, 3, lag) for lag in _FAR]).mean()
    neighbours = [_lagged(change, *lag) - row * (lag[0] == 0) for lag in ((0, 1), (1, 0), (0, 2), (2, 0))]
    first, second = _fine_detail(blocks[::2] / scale)
    fixed = 2 * (first * second).mean() / (first.square() + second.square()).mean()
    return {"spatial": max(neighbours).item(), "row": row.item(), "fixed_pattern": fixed.item()}
