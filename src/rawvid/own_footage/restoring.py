"""One of a user's clips through a denoiser, from its own values back to its own values."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rawvid import runtime
from rawvid.clip import NoisyClip
from rawvid.datamodules.recordings import Recording
from rawvid.errors import RawvidError
from rawvid.models.checkpoints import load
from rawvid.models.inference import Inference, denoise_clip
from rawvid.sensor.levels import quantise


def as_clip(recording: Recording) -> NoisyClip:
    """Decoded frames are kept until a read needs others, as chunks overlap."""
    sensor, decoded = recording.frames.sensor, dict[int, np.ndarray]()

    def read(indices: Sequence[int]) -> Tensor:
        if missing := sorted(set(indices) - decoded.keys()):
            for index in decoded.keys() - indices:
                del decoded[index]
            decoded.update((index, recording.frames.decode(index)) for index in missing)
        stack = np.empty((len(indices), *recording.shape[1:]), np.float32)
        for frame, index in zip(stack, indices, strict=True):
            frame[:] = sensor.normalise(decoded[index])
        return torch.from_numpy(stack)

    return NoisyClip(read, recording.shape, sensor.cfa, name=recording.name)


class ClipDenoiser:
    def __init__(self, path: Path, plugins: Sequence[Any], half: torch.dtype | None = None) -> None:
        self.path, self.model = path, load(path, plugins).to(runtime.device())
        self.settings = Inference(half=half, keep_levels=True)

    def require_fit(self, recording: Recording) -> None:
        if self.model.channels not in (None, 1, recording.shape[1]):
            raise RawvidError(
                f"{self.path}: denoises RGB, but {recording.frames.files[0]} has one channel. Use another checkpoint."
            )

    def frames(
        self, recording: Recording, first: int, dtype: np.dtype, on_progress: Callable[[float], None]
    ) -> Iterator[np.ndarray]:
        """Denoised frames (H, W) or (H, W, 3) in DN, from `first` on."""
        sensor, wanted = recording.frames.sensor, range(first, recording.shape[0])
        outputs = denoise_clip(self.model, as_clip(recording), self.settings, wanted, on_progress=on_progress)
        for index, output in zip(wanted, outputs, strict=True):
            values = quantise(sensor.to_dn(output.numpy()), dtype, sensor.cfa, index)
            yield values[0] if sensor.channels == 1 else values.transpose(1, 2, 0)
