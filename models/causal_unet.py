"""UDVD's U-Net, in which no output row depends on a row below it.

By definition each convolution sees two rows of zeros above and one replicated column at each side.
Padding before every convolution costs as much as the convolution, so activations carry their two
replicated columns with them, and each block gets all its zero rows at once: without biases, they stay zero.
"""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SLOPE = 0.1


def _refresh_sides(x: Tensor) -> Tensor:
    x[..., 0] = x[..., 1]
    x[..., -1] = x[..., -2]
    return x


def _fold_sides(gradient: Tensor) -> Tensor:
    """The adjoint of `_refresh_sides`, but for the outer columns, which it leaves to the caller."""
    gradient[..., 1] += gradient[..., 0]
    gradient[..., -2] += gradient[..., -1]
    return gradient


class _Activate(torch.autograd.Function):
    """LeakyReLU and fresh side columns, in place. Autograd would copy the whole gradient for each column."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        _refresh_sides(F.leaky_relu_(x, SLOPE))
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return x

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # The gradient comes fresh from the one layer that follows, so it can be overwritten.
        torch.ops.aten.leaky_relu_backward(gradient, ctx.saved_tensors[0], SLOPE, True, grad_input=gradient)
        _fold_sides(gradient)[..., :: gradient.shape[-1] - 1] = 0
        return gradient


class _Frame(torch.autograd.Function):
    """Concatenate channels below `rows` rows of zeros and between replicated columns, in one copy."""

    @staticmethod
    def forward(ctx: Any, rows: int, *parts: Tensor) -> Tensor:
        batch, _, height, width = parts[0].shape
        ctx.rows, ctx.channels = rows, [part.shape[1] for part in parts]
        framed = parts[0].new_empty(batch, rows + height, width + 2, sum(ctx.channels)).permute(0, 3, 1, 2)
        framed[:, :, :rows] = 0
        for target, part in zip(framed[:, :, rows:, 1:-1].split(ctx.channels, 1), parts, strict=True):
            target.copy_(part)
        return _refresh_sides(framed)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_fold_sides(gradient[:, :, ctx.rows :])[..., 1:-1].split(ctx.channels, 1)


class _Unframe(torch.autograd.Function):
    """Drop the side columns. A slice's own gradient would not be channels-last."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x[..., 1:-1]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return F.pad(gradient.permute(0, 2, 3, 1), (0, 0, 1, 1)).contiguous().permute(0, 3, 1, 2)


def _convolve_upsampled(framed: Tensor, weight: Tensor) -> Tensor:
    """Nearest upsampling, then a 3x3 convolution, as one transposed 4x4 convolution with 4/9 of the products."""
    kernel = F.avg_pool2d(weight.flip(2, 3).transpose(0, 1), 2, 1, 1, divisor_override=1)
    return F.conv_transpose2d(framed, kernel, stride=2, padding=2)


class CausalBlock(nn.ModuleList):
    """Causal 3x3 convolutions with LeakyReLU, on the concatenation of `coarse`, upsampled, and the other inputs."""

    def __init__(self, *channels: int) -> None:
        super().__init__(nn.Conv2d(a, b, 3, padding=(0, 1), bias=False) for a, b in pairwise(channels))

    def forward(self, *parts: Tensor, coarse: Tensor | None = None) -> Tensor:
        if torch.jit.is_tracing():  # ONNX cannot write in place
            x = torch.cat(parts if coarse is None else (F.interpolate(coarse, scale_factor=2.0), *parts), 1)
            for weight in self.parameters():
                x = F.conv2d(F.pad(x, (1, 1, 0, 0), mode="replicate"), weight, padding=(2, 0))[:, :, :-2]
                x = F.leaky_relu(x, SLOPE)
            return x
        x, convolutions = _Frame.apply(2 * len(self), *parts), iter(self)
        if coarse is not None:
            of_coarse, of_parts = next(convolutions).get_parameter("weight").split([coarse.shape[1], x.shape[1]], 1)
            upsampled = _convolve_upsampled(_Frame.apply(len(self), coarse), of_coarse)
            x = _Activate.apply(F.conv2d(x, of_parts, padding=(0, 1)).add_(upsampled))
        for convolution in convolutions:
            x = _Activate.apply(convolution(x))
        return _Unframe.apply(x)


def shift_down(x: Tensor) -> Tensor:
    return F.pad(x, (0, 0, 1, -1))


def _pool(x: Tensor) -> Tensor:
    return F.max_pool2d(shift_down(x), 2)


class CausalUNet(nn.Module):
    """(B, inputs, H, W) to (B, outputs, H, W); H and W are multiples of 4."""

    ROWS_SEEN = 76
    """An upper bound on how far up an output looks."""
    COLUMNS_SEEN = 36
    """The same, to each side."""

    def __init__(self, inputs: int, outputs: int, narrow: int) -> None:
        super().__init__()
        wide = 2 * narrow
        self.enc1 = CausalBlock(inputs, narrow, narrow, narrow)
        self.enc2 = CausalBlock(narrow, narrow, narrow, narrow)
        self.enc3 = CausalBlock(narrow, wide, wide, narrow)
        self.dec2 = CausalBlock(wide, wide, wide, wide, wide)
        self.dec1 = CausalBlock(wide + inputs, wide, wide, wide, outputs)

    def forward(self, *parts: Tensor) -> Tensor:
        half = _pool(self.enc1(*parts))
        quarter = self.enc3(_pool(self.enc2(half)))
        return self.dec1(*parts, coarse=self.dec2(half, coarse=quarter))
