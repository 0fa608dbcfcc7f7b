"""A whole clip, as inference and scoring read it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from rawvid.sensor.noise_curve import NoiseCurve
from rawvid.sensor.noise_track import track_noise

Read = Callable[[Sequence[int]], Tensor]
"""From frame numbers to those frames (T, C, H, W), normalised and on the CPU."""
VideoPlane = Literal["luma", "chroma"]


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
    plane: VideoPlane | None = None
    """If it is part of a colour video."""

    @classmethod
    def of(cls, frames: Tensor, cfa: str | None = None, noise: NoiseCurve | None = None) -> "NoisyClip":
        return cls(lambda indices: frames[list(indices)], frames.shape, cfa, noise)

    def to(self, device: torch.device) -> "NoisyClip":
        """Lightning moves each batch to the device. Inference moves a clip there itself, a tile at a time."""
        return self

    def noise_curve(self) -> NoiseCurve:
        """Measuring reads every frame, so keep the result in `noise`."""
        return self.noise or track_noise(self.read, self.shape[0], self.cfa)
