"""What `denoise` does around a network: it holds any weights to the measured noise, and uses long stillness."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from rawvid.clip import NoisyClip
from rawvid.datamodules.frames import spread
from rawvid.models.inference import Inference
from rawvid.models.predictor import Predictor
from rawvid.models.views import denoise_views
from rawvid.sensor.noise_curve import NoiseCurve
from rawvid.sensor.safeguards import allowed_share, developed_share, lone_points, lost_light, without_points
from rawvid.sensor.stillness import Stack, uneventful

_STILL_FRAMES, _FEWEST_STILL_FRAMES = 64, 16
_LEAST_STILL_SHARE = 0.5
"""In a moving scene, what passes for still is flat, and there the network does better than a mean."""
_COPIES = 0.05
"""Frames that differ by less than this share of their noise repeat one picture, so their mean is no cleaner."""
_HOT_PIXEL_FRAMES = 9


def _stable(frame: Tensor, noise: NoiseCurve) -> np.ndarray:
    """A frame (C, H, W) in units of its noise."""
    return noise.stabilise(frame[None])[0].numpy()


def _hiding(clip: NoisyClip, points: Callable[[Tensor, int], np.ndarray]) -> NoisyClip:
    """`clip`, with their neighbours' value in the pixels that `points` finds in a frame of some number."""

    def read(indices: Sequence[int]) -> Tensor:
        frames = zip(clip.read(indices), indices, strict=True)
        return torch.from_numpy(
            np.stack([without_points(x.numpy(), points(x, index), clip.cfa) for x, index in frames])
        )

    return replace(clip, read=read)


def without_hot_pixels(clip: NoisyClip) -> NoisyClip:
    """A hot pixel is a lone bright point that stays in its place. So is a star as small as a pixel, if it is still."""
    noise, indices = clip.noise_curve(), spread(clip.shape[0], _HOT_PIXEL_FRAMES)
    seen = sum(lone_points(_stable(clip.read([index])[0], noise.of_frame(index)), clip.cfa) for index in indices)
    hot = np.asarray(seen > len(indices) / 2)
    return _hiding(replace(clip, noise=noise), lambda frame, index: hot)


@dataclass(frozen=True)
class _Still:
    """The scene of a run of frames, where it does not change."""

    mean: Tensor
    denoised: Tensor
    share: np.ndarray

    def blend(self, output: Tensor, noisy: Tensor, noise: NoiseCurve) -> Tensor:
        share = self.share * uneventful(_stable(noisy, noise) - _stable(self.mean, noise))
        return torch.lerp(output, self.denoised, torch.from_numpy(share))


def _still(model: Predictor, clip: NoisyClip, settings: Inference, run: range) -> _Still | None:
    if len(run) < _FEWEST_STILL_FRAMES or not model.net.takes_noise:
        return None
    stack, noise = Stack.of(clip.read([index])[0].numpy() for index in run), clip.noise_curve().at([run[len(run) // 2]])
    mean = torch.from_numpy(stack.mean)
    expected = noise.of_frame(0).variance(mean[None])[0].clamp(min=1e-20).numpy()
    if (share := stack.stillness(expected)).mean() < _LEAST_STILL_SHARE:
        return None
    measured = float(np.average((stack.step_variance / expected).mean(0), weights=share))
    if measured < _COPIES:
        return None
    single = replace(NoisyClip.of(mean[None], clip.cfa, noise.times(measured / len(run))), plane=clip.plane)
    return _Still(mean, next(denoise_guarded(model, single, settings)), share)


def _is_developed(clip: NoisyClip, noise: NoiseCurve) -> bool:
    """Whether the frames are likely to be demosaiced. A grey stack with correlated noise is more likely registered."""
    in_colour = clip.shape[1] == 3 or clip.plane == "luma"
    return clip.plane == "chroma" or (in_colour and bool(noise.correlation.flatten()[0] > 0))


def _limited(output: Tensor, noisy: Tensor, beside: Sequence[Tensor], noise: NoiseCurve, clip: NoisyClip) -> Tensor:
    before, after, *others = (_stable(frame, noise) for frame in (noisy, output, *beside))
    lost = lost_light(before, after, others)
    output = output + torch.from_numpy(lost) * noise.variance(output[None])[0].sqrt()
    # What the network left as it was, such as a blown highlight, stays so.
    share = allowed_share(before, after, clip.cfa) * ~lone_points(before, clip.cfa) * (before != after)
    if _is_developed(clip, noise):
        share *= developed_share(before, after, others)
    return torch.lerp(noisy, output, torch.from_numpy(share))


def _run_of(index: int, length: int) -> range:
    """The clip is cut into equal runs, as many as leave each long enough."""
    count = max(length // _STILL_FRAMES, 1)
    number = ((index + 1) * count - 1) // length
    return range(number * length // count, (number + 1) * length // count)


def denoise_guarded(
    model: Predictor,
    clip: NoisyClip,
    settings: Inference,
    first: int = 0,
    on_progress: Callable[[float], None] = lambda fraction: None,
    views: int = 1,
) -> Iterator[Tensor]:
    """As `denoise_views`. Lone bright points are kept, and hidden from the network."""
    noise, length = clip.noise_curve(), clip.shape[0]
    clip = replace(clip, noise=noise)
    still = lru_cache(1)(lambda run: _still(model, clip, settings, run))
    pointless = _hiding(clip, lambda frame, index: lone_points(_stable(frame, noise.of_frame(index)), clip.cfa))
    for index, output in enumerate(denoise_views(model, pointless, settings, views, first, on_progress), first):
        noisy, *beside = clip.read([near for near in (index, index - 1, index + 1) if 0 <= near < length])
        own = noise.of_frame(index)
        output = _limited(output, noisy, beside, own, clip)
        scene = still(_run_of(index, length))
        yield scene.blend(output, noisy, own) if scene else output
