"""A score that needs no ground truth: the PSNR of the output against a noisy frame that the denoiser never saw.

Such a frame's noise is independent of the output, so it adds one constant to every method's squared error.
"""

from itertools import cycle
from statistics import fmean

import torch
from torch import Tensor

from rawvid.clip import NoisyClip
from rawvid.datamodules.frames import spread
from rawvid.datamodules.pipeline.prepare import centre as middle
from rawvid.datamodules.pipeline.store import FrameStore
from rawvid.errors import RawvidError
from rawvid.models.inference import denoise_clip
from rawvid.models.padding import padded_indices
from rawvid.models.predictor import Predictor
from rawvid.sensor.diagnosis import PAIRS, SIDE, diagnose
from rawvid.sensor.flow import estimate_motion, full_resolution
from rawvid.sensor.metrics import decibels
from rawvid.sensor.noise_curve import NoiseCurve
from rawvid.sensor.noise_fit import fit_affine
from rawvid.sensor.warp import warp

TARGETS = 3
_NUDGE = 0.1
"""Of the noise's standard deviation: small enough for the network to be linear, large enough for fp32."""


def window_without(target: int, centre: int, length: int, reach: int) -> list[int]:
    """The frames nearest to `centre`, but never `target`. Where one side runs out, the other lends its own."""
    nearby = range(max(0, centre - 2 * reach - 1), min(length, centre + 2 * reach + 2))
    nearest = sorted((index for index in nearby if index not in (target, centre)), key=lambda i: abs(i - centre))
    before, after = ([index for index in nearest if (index - centre) * side > 0][:reach] for side in (-1, 1))
    spare = cycle([index for index in nearest if index not in before + after] or nearest or [centre])
    before, after = (side + [next(spare) for _ in range(reach - len(side))] for side in (before, after))
    return [*reversed(before), centre, *after]


def _centre_output(model: Predictor, window: Tensor, cfa: str | None, noise: NoiseCurve | None) -> Tensor:
    centre = len(window) // 2
    return next(denoise_clip(model, NoisyClip.of(window, cfa, noise), frames=range(centre, centre + 1)))


def _against_neighbour(model: Predictor, store: FrameStore, clip: int, centre: int) -> Tensor:
    """The frame before is left out of the input, and the output is warped onto it. Poor flow favours smoothing."""
    info, reach = store.clips[clip], model.net.window // 2
    length, _, height, width = info.shape
    if length < 2:
        raise RawvidError(f"{info.name}: has one frame, and with such noise a score needs two. Remove it.")
    frames = store.read(clip, window_without(centre - 1, centre, length, reach))
    (target,) = store.read(clip, [centre - 1])
    # Without the root, the mask would take the highlights' stronger noise for misalignment.
    roots = (frame.clamp(min=0).sqrt() for frame in (target, frames[reach]))
    motion = full_resolution(estimate_motion(next(roots), next(roots), "dis"))[None, :, :height, :width]
    warped, inside = warp(_centre_output(model, frames, info.sensor.cfa, None)[None], motion[:, :2], info.sensor.cfa)
    trusted = (inside & (motion[:, 2:] > 0))[0, 0]
    return (warped[0] - target)[:, trusted | ~trusted.any()].square().mean()


def _against_retake(model: Predictor, store: FrameStore, clip: int, centre: int, a: float, b: float) -> Tensor:
    """Stein's estimate for a second exposure of the same frame: the error on this one, plus the noise let through."""
    reach = model.net.window // 2
    indices = padded_indices(centre - reach, centre + reach + 1, store.clips[clip].shape[0])
    frames = store.read(clip, indices)
    cfa, noise = store.clips[clip].sensor.cfa, NoiseCurve.of(a, b)
    noisy, output = frames[reach].clone(), _centre_output(model, frames, cfa, noise)
    variance = (a * noisy + b) * (noisy != 0)  # a pixel clipped at black would not follow a nudge
    signs = torch.randint(2, noisy.shape, generator=torch.Generator().manual_seed(centre)) * 2 - 1
    step = _NUDGE * variance.mean().clamp(min=1e-12).sqrt()
    frames[[place for place, index in enumerate(indices) if index == centre]] += step * signs
    slope = (_centre_output(model, frames, cfa, noise) - output) * signs / step
    return ((output - noisy).square() + 2 * variance * slope).mean()


class HeldOutScore:
    """Stein's estimate is the sharper, but needs independent pixels and the noise curve. Else a neighbour serves."""

    def __init__(self, store: FrameStore) -> None:
        store.require_finite()
        self.store = store
        diagnosis = diagnose(self._pair(clip) for clip in spread(len(store.clips), PAIRS))
        trusted = not diagnosis.against(("independent pixels",))
        self.curve = fit_affine(diagnosis.points) if trusted and diagnosis.points is not None else None

    def _pair(self, clip: int) -> tuple[Tensor, str | None]:
        info = self.store.clips[clip]
        return self.store.read(
            clip, range(info.shape[0])[:2], *(middle(size, SIDE) for size in info.shape[2:])
        ), info.sensor.cfa

    @torch.no_grad()
    def __call__(self, model: Predictor, clip: int) -> float:
        """The mean over a few frames: the same for every method, and away from the clip's ends if it allows."""
        length = self.store.clips[clip].shape[0]
        inner = range(3, length - 2) or range(length // 2, length // 2 + 1)
        errors = (
            _against_retake(model, self.store, clip, centre, *self.curve)
            if self.curve
            else _against_neighbour(model, self.store, clip, centre)
            for centre in (inner[place] for place in spread(len(inner), TARGETS))
        )
        return fmean(decibels(error).item() for error in errors)
