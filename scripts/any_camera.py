"""The starter weights' training data: the sample's scenes, as a new random camera records each one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import Dataset

from rawvid.batch import Batch
from rawvid.datamodules.sample.scenes import moving
from rawvid.datamodules.sample.writers import CAMERA_PHOTOS, SYNTHETIC_PHOTOS
from rawvid.sensor.align import align
from rawvid.sensor.bayer import mosaic

CFA = "RGGB"
_OFFSETS = (-2, -1, 0, 1, 2)
_SCENE_SIDE = 96
_ALIGNED = 0.9
"""The rest teach the network to do without, as it must in an ONNX export."""
_REPEATS = ((2, 2, 2, 2, 2), (4, 3, 2, 3, 4), (2, 1, 2, 3, 4), (2, 3, 2, 3, 2))
"""The windows that the ends of clips, and clips of one or two frames, give."""


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _scene(photo: str, random: np.random.Generator) -> Tensor:
    """sRGB bytes (5, 3, H, W). Half the scenes are drawn large and shrunk, which gives a small frame's fine detail."""
    shrink = int(random.integers(1, 3))
    speed = shrink * _log_uniform(random, 0.2, 6) * (random.random() > 0.12)
    zoom = _log_uniform(random, 0.8, 2) if shrink > 1 else _log_uniform(random, 0.9, 3)
    frames = np.stack(list(moving(photo, (shrink * _SCENE_SIDE,) * 2, len(_OFFSETS), speed, zoom, random, roam=0.35)))
    return (F.avg_pool2d(torch.from_numpy(frames).permute(0, 3, 1, 2), shrink) * 255).round().byte()


class AnyCamera(Dataset[tuple[Tensor, Tensor]]):
    """An aligned noisy window (5, 1, crop, crop) and its clean centre: mosaic or grey, from 12 to 55 dB or so."""

    def __init__(self, samples: int, crop: int, scenes: int) -> None:
        photos, random = (*SYNTHETIC_PHOTOS, *CAMERA_PHOTOS), np.random.default_rng(0)
        self.samples, self.crop = samples, crop
        self.scenes = [_scene(photos[number % len(photos)], random) for number in range(scenes)]

    def __len__(self) -> int:
        return self.samples

    def _view(self, random: np.random.Generator) -> Tensor:
        top, left = random.integers(_SCENE_SIDE - self.crop + 1, size=2)
        view = self.scenes[random.integers(len(self.scenes))][..., top : top + self.crop, left : left + self.crop]
        view = view.flip([axis for axis in (0, 2, 3) if random.integers(2)])
        return (view.mT if random.integers(2) else view).float() / 255

    def _clean(self, random: np.random.Generator, cfa: str | None) -> Tensor:
        srgb = self._view(random)
        if random.random() < 0.06:  # a cut, or unrelated photographs
            others = [[0, 1], [3, 4], [0, 1, 3, 4]][random.integers(3)]
            srgb[others] = self._view(random)[others]
        light = srgb.clamp(min=0.02) ** random.uniform(1, 2.6)
        mixing = np.eye(3)[random.permutation(3)] + random.uniform(0, 0.5, (3, 3))
        mixing /= mixing.sum(1, keepdims=True)
        if not cfa:
            return torch.einsum("j,tjhw->thw", torch.from_numpy(mixing[0]).float(), light)[:, None]
        mixing *= np.array([[random.uniform(0.35, 0.9)], [1], [random.uniform(0.3, 0.9)]])
        return mosaic(torch.einsum("ij,tjhw->tihw", torch.from_numpy(mixing).float(), light), cfa)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        random = np.random.default_rng([1, index])
        cfa = CFA if random.random() < 0.8 else None
        clean = self._clean(random, cfa) * _log_uniform(random, 0.3, 1)
        level = max(clean.mean().item(), 0.03)
        variance, share = (level / _log_uniform(random, 0.8, 80)) ** 2, random.beta(1.2, 0.6)
        a, b = share * variance / level, (1 - share) * variance
        values = clean.numpy()
        read = (
            random.standard_t(5, values.shape) * 0.775
            if random.random() < 0.1
            else random.standard_normal(values.shape, np.float32)
        )
        if a * 30 > level:
            noisy = a * random.poisson(values / a) + b**0.5 * read
        else:
            noisy = values + np.sqrt(a * values + b) * read
        if random.random() < 0.15:
            noisy += random.normal(0, random.uniform(0, 0.3) * b**0.5, (*values.shape[:-1], 1))
        frames, truth = torch.from_numpy(noisy).float(), clean[2]
        if random.random() < 0.3:
            frames, truth = frames.clamp(min=0), _clipped_mean(truth, a, b)
        if random.random() < 0.15:
            window = _REPEATS[random.integers(len(_REPEATS))]
            frames = frames[list(window if random.integers(2) else window[::-1])]
        return (align(frames, cfa) if random.random() < _ALIGNED else frames), truth


def _clipped_mean(clean: Tensor, a: float, b: float) -> Tensor:
    """The mean of a pixel whose Gaussian noise is clipped at black. Restoring that keeps the footage's own levels."""
    spread = (a * clean + b).sqrt()
    ratio = clean / spread
    return clean * torch.special.ndtr(ratio) + spread * torch.exp(-ratio.square() / 2) / (2 * torch.pi) ** 0.5


def collate(samples: Sequence[Any]) -> Batch:
    noisy, clean = (torch.stack(part) for part in zip(*samples, strict=True))
    return Batch(noisy, _OFFSETS, CFA, [], [], {"clean": clean})
