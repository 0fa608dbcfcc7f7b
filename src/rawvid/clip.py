"""A whole clip, as inference and scoring read it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rawvid.errors import RawvidError
from rawvid.sensor.diagnosis import SIDE, diagnose
from rawvid.sensor.noise_curve import NoiseCurve
from rawvid.sensor.noise_fit import fit_affine

Read = Callable[[Sequence[int]], Tensor]
"""From frame numbers to those frames (T, C, H, W), normalised and on the CPU."""


@dataclass(frozen=True)
class NoisyClip:
    read: Read
    shape: Sequence[int]
    """Frames, channels, rows, columns."""
    cfa: str | None = None
    noise: NoiseCurve | None = None
    """If it is not known, it is measured for a backbone that asks."""
    name: str = "The clip"
    read_clean: Read | None = None

    @classmethod
    def of(cls, frames: Tensor, cfa: str | None = None, noise: NoiseCurve | None = None) -> "NoisyClip":
        return cls(lambda indices: frames[list(indices)], frames.shape, cfa, noise)

    def to(self, device: torch.device) -> "NoisyClip":
        """Lightning moves each batch to the device. Inference moves a clip there itself, a tile at a time."""
        return self

    def noise_curve(self) -> NoiseCurve:
        if self.noise:
            return self.noise
        points = diagnose([(self.read([self.shape[0] // 2])[..., :SIDE, :SIDE], self.cfa)]).points
        if points is None:
            raise RawvidError(f"{self.name}: the frames are too small to measure noise in. Use 16x16 or more.")
        return NoiseCurve.of(*fit_affine(points))
