"""One of a user's clips through a denoiser, from its own values back to its own values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field, FiniteFloat
from torch import Tensor

from rawvid import runtime
from rawvid.clip import NoisyClip
from rawvid.datamodules.recordings import Recording
from rawvid.errors import RawvidError
from rawvid.models.checkpoints import load
from rawvid.models.guarded import denoise_guarded, without_hot_pixels
from rawvid.models.inference import Inference
from rawvid.models.views import MOST_VIEWS
from rawvid.runtime import Precision
from rawvid.sensor.description import Sensor
from rawvid.sensor.levels import quantise
from rawvid.sensor.noise_curve import NoiseCurve
from rawvid.sensor.noise_estimate import NoiseEstimate
from rawvid.sensor.noise_track import as_curve, measure_frames
from rawvid.settings import Section

_MOST_VARIANCE = 100
"""Of normalised values."""
_MOST_SMEARED = 0.9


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

    return NoisyClip(read, recording.shape, sensor.cfa, name=recording.name, plane=recording.plane)


def hidden_noise_advice(found: NoiseEstimate, sensor: Sensor) -> str | None:
    if not found.hidden:
        return None
    scale = (sensor.white - sensor.black) ** 2
    advice = (
        "the noise cannot be told from fine detail or compression, so denoising changes little. "
        f"If it looks noisy, start from --noise 0,{found.hidden * scale:.4g}"
    )
    if not found.smeared:
        return advice
    variance, neighbours = found.smeared
    return f"{advice}; if it looks blotchy, from --noise 0,{variance * scale:.4g},{min(neighbours, _MOST_SMEARED):.2f}"


class Treatment(Section):
    """The user's choices of how to denoise."""

    precision: Precision | None = None
    noise: Annotated[list[FiniteFloat], Field(min_length=2, max_length=3)] | None = None
    """`a` and `b` as `inspect` gives them, and perhaps the correlation of neighbours."""
    strength: Annotated[float, Field(ge=0, le=1)] = 1
    remove_hot_pixels: bool = False
    views: Annotated[int, Field(ge=1, le=MOST_VIEWS)] = 1

    def noise_curve(self, sensor: Sensor) -> NoiseCurve | None:
        if not self.noise:
            return None
        (a, b, *rest), span = self.noise, sensor.white - sensor.black
        if (a < 0 and sensor.cfa and not sum(rest)) or (a <= 0 and b <= 0) or not 0 <= sum(rest) <= _MOST_SMEARED:
            raise RawvidError(
                f"--noise {','.join(f'{x:g}' for x in self.noise)} describes no noise. "
                f"Give A or B above 0, and R from 0 to {_MOST_SMEARED}. In a raw mosaic, A is not negative."
            )
        if max(a / span, b / span**2) > _MOST_VARIANCE:
            raise RawvidError(
                f"--noise {a:g},{b:g} is far more than values from {sensor.black:g} to {sensor.white:g} can hold. "
                "Give it in the file's own units, as `inspect` prints it."
            )
        # The shape that a Gaussian blur gives.
        correlation = torch.tensor([sum(rest), sum(rest) ** 4, 0.0]).view(3, 1, 1)
        return replace(NoiseCurve.of(a / span, b / span**2), correlation=correlation)


class ClipDenoiser:
    def __init__(self, path: Path, plugins: Sequence[Any], treatment: Treatment, backbone: Any = None) -> None:
        self.path, self.model, self.treatment = path, load(path, plugins, backbone).to(runtime.device()), treatment
        usual: Precision = "auto" if self.model.net.safe_in_half else "32"
        self.settings = Inference(half=runtime.half_type(treatment.precision or usual), keep_levels=True)
        self.notes: dict[str, str | None] = {}
        """By clip: why it was left much as it was."""

    def require_fit(self, recording: Recording) -> None:
        if self.model.channels not in (None, 1, recording.shape[1]):
            raise RawvidError(
                f"{self.path}: denoises RGB, but {recording.frames.files[0]} has one channel. Use another checkpoint."
            )

    def _with_noise(self, recording: Recording) -> NoisyClip:
        clip, sensor = as_clip(recording), recording.frames.sensor
        if given := self.treatment.noise_curve(sensor):
            return replace(clip, noise=given)
        estimates = measure_frames(clip.read, clip.shape[0], clip.cfa)
        if not any(found.points.size for found in estimates):
            self.notes[recording.name] = (
                "the frames are too small or too even to measure noise in, so they stay the same"
            )
        elif 2 * len(hidden := [found for found in estimates if found.hidden]) >= len(estimates):
            middle = sorted(hidden, key=attrgetter("hidden"))[len(hidden) // 2]
            self.notes[recording.name] = hidden_noise_advice(middle, sensor)
        return replace(clip, noise=as_curve(estimates))

    def frames(
        self, recording: Recording, first: int, dtype: np.dtype, on_progress: Callable[[float], None]
    ) -> Iterator[np.ndarray]:
        """Denoised frames (H, W) or (H, W, 3) in DN, from `first` on."""
        sensor, treatment = recording.frames.sensor, self.treatment
        clip = self._with_noise(recording)
        clip = without_hot_pixels(clip) if treatment.remove_hot_pixels else clip
        outputs = denoise_guarded(self.model, clip, self.settings, first, on_progress, treatment.views)
        for index, output in enumerate(outputs, first):
            noisy = clip.read([index])[0]
            output = torch.lerp(noisy, output, treatment.strength)
            values = quantise(sensor.to_dn(output.numpy()), dtype, sensor.cfa, index, sensor.to_dn(noisy.numpy()))
            yield values[0] if sensor.channels == 1 else values.transpose(1, 2, 0)
