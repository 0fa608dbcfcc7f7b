"""One of a user's clips through a denoiser, from its own values back to its own values."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from rawvid import runtime
from rawvid.datamodules.recordings import Recording
from rawvid.errors import RawvidError
from rawvid.models.aligned_unet import AlignedUNet
from rawvid.models.inference import Edges, denoise_clip
from rawvid.models.module import Denoiser
from rawvid.models.recipe import load, read_recipe
from rawvid.sensor.bayer import phase
from rawvid.sensor.levels import keep_levels, quantise


class ClipDenoiser:
    def __init__(self, path: Path, plugins: Sequence[str], half: torch.dtype | None = None) -> None:
        self.path, self.recipe = path, read_recipe(path, plugins)
        self._models = {self.recipe.cfa: load(path, plugins)}
        self._plugins, self._half = plugins, half

    def pattern_for(self, recording: Recording) -> str | None:
        """Mosaics are shifted to the pattern that the network was trained on, if that is known."""
        cfa = recording.frames.sensor.cfa
        return cfa and (self.recipe.cfa or cfa)

    def model(self, cfa: str | None) -> Denoiser:
        if cfa not in self._models:
            self._models[cfa] = load(self.path, self._plugins, cfa=cfa)
        return self._models[cfa].to(runtime.device())

    def require_fit(self, recording: Recording) -> None:
        if self.recipe.channels not in (1, recording.shape[1]):
            raise RawvidError(
                f"{self.path}: denoises RGB, but {recording.frames.files[0]} has one channel. Use another checkpoint."
            )

    def frames(
        self, recording: Recording, first: int, dtype: np.dtype, on_progress: Callable[[float], None]
    ) -> Iterator[np.ndarray]:
        """Denoised frames (H, W) or (H, W, 3) in DN, from `first` on."""
        sensor, (length, channels, height, width) = recording.frames.sensor, recording.shape
        cfa = self.pattern_for(recording)
        top, left = phase(sensor.cfa, cfa) if sensor.cfa and cfa else (0, 0)
        shape, decoded = (channels, top + height, left + width), dict[int, np.ndarray]()

        def read(indices: Sequence[int]) -> Tensor:
            for index in decoded.keys() - indices:
                del decoded[index]
            decoded.update((index, recording.frames.decode(index)) for index in sorted(set(indices) - decoded.keys()))
            stack = np.empty((len(indices), *shape), np.float32)
            for frame, index in zip(stack, indices, strict=True):
                frame[:] = sensor.normalise(np.pad(decoded[index], ((0, 0), (top, 0), (left, 0)), "reflect"))
            return torch.from_numpy(stack)

        model, by_channel = self.model(cfa), self.recipe.channels != channels
        edges: Edges = "borrow" if isinstance(model.net, AlignedUNet) else "mirror"
        outputs = denoise_clip(
            model,
            read,
            (length, *shape),
            edges,
            on_progress=on_progress,
            by_channel=by_channel,
            first=first,
            half=self._half,
        )
        for index, output in enumerate(outputs, first):
            frame = output.numpy()[:, top:, left:]
            keep_levels(frame, sensor.normalise(decoded[index]), sensor.cfa)
            values = quantise(sensor.to_dn(frame), dtype, sensor.cfa, index)
            yield values[0] if channels == 1 else values.transpose(1, 2, 0)
