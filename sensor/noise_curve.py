"""How strong a clip's noise is at each brightness, as a backbone is told it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class NoiseCurve:
    """variance = a * max(x, 0) + b, for normalised values x.

    Each field is a scalar, or broadcasts against frames (B, T, C, H, W) with 1 for its last three axes.
    """

    a: Tensor
    b: Tensor

    @classmethod
    def of(cls, a: float, b: float) -> Self:
        return cls(torch.tensor(float(a)), torch.tensor(float(b)))

    def variance(self, frames: Tensor) -> Tensor:
        return (self.a * frames.clamp(min=0) + self.b).clamp(min=0)

    def _each(self, change: Callable[[Tensor], Tensor]) -> Self:
        changed: dict[str, Any] = {field.name: change(getattr(self, field.name)) for field in fields(self)}
        return replace(self, **changed)

    def to(self, device: torch.device) -> Self:
        return self._each(lambda x: x.to(device))

    def at(self, frames: Sequence[int]) -> Self:
        """The curve of these frames of the clip."""
        return self._each(lambda x: x[..., list(frames), :, :, :] if x.ndim >= 4 and x.shape[-4] > 1 else x)
