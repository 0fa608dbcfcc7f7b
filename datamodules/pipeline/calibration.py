"""Stages that measure a camera: its noise and its range of values."""

import time
from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.datamodules.frames import spread
from rawvid.datamodules.pipeline.prepare import StoreStage
from rawvid.datamodules.pipeline.store import FrameStore
from rawvid.errors import RawvidError
from rawvid.files import read_json, write_json
from rawvid.sensor import noise_fit
from rawvid.sensor.bayer import pack, planes
from rawvid.sensor.noise import NoiseModel
from rawvid.sensor.noise_curve import NoiseCurve
from rawvid.source_hash import source_hash
from rawvid.stage import Cost, Stage

_HISTOGRAM_BINS = 81
_HISTOGRAM_SIGMAS = 8


class NoiseFit(Stage):
    """Fits variance = a * intensity + b on normalised values, and keeps the evidence for the report."""

    kind = "noise"
    temporal = False

    @abstractmethod
    def measure(self) -> np.ndarray:
        """Rows of intensity and variance."""

    @abstractmethod
    def noise_samples(self, a: float, b: float) -> tuple[str, Tensor]:
        """What the samples are, and noise divided by the fit's standard deviation."""

    def run(self, part: int) -> None:
        points = self.measure()
        a, b = noise_fit.fit_affine(points, relative=self.temporal)
        source, samples = self.noise_samples(a, b)
        counts, edges = np.histogram(samples.numpy(), _HISTOGRAM_BINS, (-_HISTOGRAM_SIGMAS, _HISTOGRAM_SIGMAS))
        histogram = {
            "of": source,
            "edges": edges.tolist(),
            "density": (counts / samples.numel() / np.diff(edges)).tolist(),
        }
        shown = points[spread(len(points), 2000)].tolist()
        write_json(self.folder / "fit.json", {"a": a, "b": b, "points": shown, "histogram": histogram})

    def result(self) -> dict[str, Any]:
        return read_json(self.folder / "fit.json")

    def curve(self) -> NoiseCurve:
        fit = self.result()
        return NoiseCurve.of(fit["a"], fit["b"])


class FlatFieldFit(NoiseFit):
    """For a simulated camera, which can photograph constant patches."""

    def __init__(self, cache: Path, name: str, noise: NoiseModel, identity: Any) -> None:
        super().__init__(cache, f"{name}: flat-field noise fit", identity)
        self.noise = noise

    def measure(self) -> np.ndarray:
        return noise_fit.flat_fields(self.noise)

    def noise_samples(self, a: float, b: float) -> tuple[str, Tensor]:
        level = 0.1
        patch = self.noise(torch.full((1024, 1024), level), torch.Generator().manual_seed(0))
        return f"a flat field at {level}", (patch - level) / (a * level + b) ** 0.5


class PonomarenkoFit(NoiseFit):
    """For a real camera, from its noisy frames alone.

    The paper measures single frames, where fine texture counts as noise. `temporal` measures their differences,
    and fits relative errors.
    """

    FRAMES_PER_CLIP = 8

    def __init__(self, noisy: StoreStage, name: str, temporal: bool = False) -> None:
        self.noisy, self.temporal = noisy, temporal and min(noisy.lengths) > 1
        settings = [self.FRAMES_PER_CLIP, "differences"] if self.temporal else self.FRAMES_PER_CLIP
        label = f"{name}: {'temporal' if self.temporal else 'Ponomarenko'} noise fit"
        super().__init__(noisy.cache, label, [settings, source_hash(type(self))], [noisy])

    def _images(self, store: FrameStore) -> Iterator[tuple[Tensor, ...]]:
        """Single planes (N, H, W), with the next frames' if temporal. Small frames are pooled to fill several bins."""
        for number, clip in enumerate(store.clips):
            self.report(0, number / len(store.clips))
            if min(clip.shape[2:]) < 2 * noise_fit.BLOCK:
                raise RawvidError(f"{clip.name}: the frames are too small to measure noise in. Use 16x16 or more.")
            frames = spread(clip.shape[0] - self.temporal, self.FRAMES_PER_CLIP)
            pooled = -(-32 * noise_fit.BLOCKS_PER_BIN // (clip.shape[2] * clip.shape[3]))
            for start in range(0, len(frames), pooled):
                firsts = frames[start : start + pooled]
                stacks = (store.read(number, [first + later for first in firsts]) for later in range(1 + self.temporal))
                yield from zip(*(planes(stack, clip.sensor.cfa).unbind(1) for stack in stacks), strict=True)

    def measure(self) -> np.ndarray:
        store = self.noisy.open()
        store.require_finite()
        return noise_fit.unclipped(np.concatenate([noise_fit.ponomarenko(*images) for images in self._images(store)]))

    def noise_samples(self, a: float, b: float) -> tuple[str, Tensor]:
        store = self.noisy.open()
        cells = pack(planes(store.read(0, [0])[0], store.clips[0].sensor.cfa)[:, None])
        detail = (cells[:, 0] - cells[:, 1] - cells[:, 2] + cells[:, 3]) / 2
        return "a noisy frame's finest diagonal detail", detail / (a * cells.mean(1) + b).clamp(min=1e-12).sqrt()

    def estimate(self) -> Cost:
        start = time.perf_counter()
        noise_fit.ponomarenko(probe := torch.rand(1, 512, 512))
        frames = sum(min(length, self.FRAMES_PER_CLIP) for length in self.noisy.lengths)
        return Cost((time.perf_counter() - start) * frames * float(np.prod(self.noisy.frame_shape)) / probe.numel())


class Range(Stage):
    """The 1st and 99th percentiles of a store. Noise would widen them, so noisy planes go through 4x4 means."""

    kind = "range"
    FRAMES_PER_CLIP = 3

    def __init__(self, frames: StoreStage, name: str, noisy: bool) -> None:
        super().__init__(frames.cache, f"{name}: range", [self.FRAMES_PER_CLIP, noisy], [frames])
        self.frames, self.noisy, self.patch = frames, noisy, 4 if noisy else 1

    def run(self, part: int) -> None:
        store = self.frames.open()
        store.require_finite()
        values = [
            F.avg_pool2d(planes(store.read(number, [frame]), clip.sensor.cfa), self.patch, 4).flatten().numpy()
            for number, clip in enumerate(store.clips)
            for frame in spread(clip.shape[0], self.FRAMES_PER_CLIP)
        ]
        write_json(self.folder / "range.json", np.quantile(np.concatenate(values), (0.01, 0.99)).tolist())

    def result(self) -> tuple[float, float]:
        low, high = read_json(self.folder / "range.json")
        return low, high
