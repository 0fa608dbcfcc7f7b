"""A score that needs no ground truth: the PSNR of the output against a noisy frame that the denoiser never saw.

Such a frame's noise is independent of the output, so it adds one constant to every method's squared error.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import kornia
import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid.clip import NoisyClip
from rawvid.datamodules.folder import without_band
from rawvid.datamodules.pipeline.store import ClipInfo, FrameStore
from rawvid.models.guarded import denoise_guarded
from rawvid.models.inference import Inference, denoise_clip
from rawvid.models.predictor import Predictor
from rawvid.sensor.diagnosis import diagnose
from rawvid.sensor.metrics import decibels
from rawvid.sensor.neighbour_flow import neighbour_flow
from rawvid.sensor.noise_curve import NoiseCurve
from rawvid.sensor.noise_draw import unit_noise
from rawvid.sensor.stillness import Stack

TARGETS = 3
_CONTEXT = 3
"""Frames on either side of the targets."""
_NUDGE = 0.2
"""Of the noise's standard deviation: small enough for the network to be linear, large enough for its rounding."""
_BLOCK = 32
_DOUBT_OF_WHITE, _DOUBT_OF_STRUCTURED = 0.03, 0.2
"""How far off the measured variance may be, as a share."""
_FEW_PHOTONS = 4
"""In a pixel. Below that, Stein's first-order estimate is rough."""
_STILL_DRIFT, _STILL_CHANGE = 1.03, 1.3
_MOVING_PIXELS = 1.0


@dataclass(frozen=True)
class Errors:
    """Sums over the blocks of a clip's target frames, each (N,)."""

    pixels: Tensor
    variance: Tensor
    residual: Tensor
    passed: Tensor
    """The part of the squared error that rests on the measured noise."""

    @property
    def total(self) -> Tensor:
        return self.residual + self.passed

    @property
    def psnr(self) -> float:
        return decibels(self.total.sum() / self.pixels.sum()).item()


def _other_bands(store: FrameStore, of: ClipInfo, frames: range) -> Iterator[Tensor]:
    for number, clip in enumerate(store.clips):
        if clip.name != of.name and without_band(clip.name) == without_band(of.name):
            yield store.read(number, frames)


class _Excerpt:
    """Some frames from the middle of a clip, and the estimator that suits their noise and motion."""

    def __init__(
        self,
        store: FrameStore,
        clip: int,
        targets: int,
        noise: NoiseCurve | None,
        guarded: bool,
        rest: FrameStore | None,
    ) -> None:
        length, self.cfa, self.guarded = store.clips[clip].shape[0], store.clips[clip].sensor.cfa, guarded
        count = min(length, targets + 2 * _CONTEXT)
        self.frames = store.read(clip, shown := range((length - count) // 2, (length + count) // 2))
        self.targets = range(max(count - targets, 0) // 2, min((count + targets) // 2, count))
        # A narrow band may have no flat part. Its noise would be measured too high, and a horizon taken for row noise.
        bands = torch.cat([self.frames, *(_other_bands(rest, store.clips[clip], shown) if rest else ())], 2)
        self.noise = NoisyClip.of(bands, self.cfa, noise).noise_curve()
        self.variance = self.noise.variance(self.frames[None])[0]
        diagnosis = diagnose(bands[start : start + 2] for start in range(0, max(count - 1, 1), 2))
        found = diagnosis.against(("independent pixels", "independent frames"))
        shares = diagnosis.correlations or {}
        self.rows = shares["row"] if "row noise" in found else 0.0
        # In a still scene, a fixed pattern cannot be told from the scene's own texture.
        self.fixed = shares["fixed_pattern"] if "fixed-pattern noise" in found and self._moves() else 0.0
        structure = {"correlated noise": self.noise.correlation[..., 0, :, :].max() > 0, "row noise": self.rows}
        named = [name for name, present in (structure | {"a fixed pattern": self.fixed}).items() if present]
        self.uses_neighbour = bool(named) and self._is_still()
        few_photons = (self.variance < _FEW_PHOTONS * self.noise.a.square()).float().mean() > 0.5
        self.doubt = _DOUBT_OF_STRUCTURED if named or few_photons else _DOUBT_OF_WHITE
        stein = f"Stein's estimate for {' and '.join(named) or 'white noise'}"
        self.estimator = "other frames of the still scene" if self.uses_neighbour else stein

    def _moves(self) -> bool:
        return bool(
            neighbour_flow(self.frames[None, :2], self.noise.at([0, 1])).to_next[0, 0].norm(dim=0).median()
            > _MOVING_PIXELS
        )

    def _is_still(self) -> bool:
        if len(self.frames) < 3:
            return False
        stack = Stack.of(self.frames.numpy())
        steps, expected = stack.step_variance.mean(), self.variance.mean().item() / (1 - self.rows)
        return bool(stack.variance.mean() < _STILL_DRIFT * steps and steps < _STILL_CHANGE * expected)

    def _outputs(self, model: Predictor, frames: Tensor, noise: NoiseCurve, wanted: range) -> Tensor:
        clip, settings = NoisyClip.of(frames, self.cfa, noise), Inference(keep_levels=self.guarded)
        if self.guarded:
            return torch.stack(list(islice(denoise_guarded(model, clip, settings, wanted.start), len(wanted))))
        return torch.stack(list(denoise_clip(model, clip, settings, wanted)))

    def _nudge(self) -> Tensor:
        """A draw of noise like the frames' own. A clipped pixel would not follow it."""
        generator, (length, channels, height, _) = torch.Generator().manual_seed(0), self.frames.shape
        white, typical = torch.zeros(3), self.noise.of_frame(self.targets[0]).correlation
        noise = unit_noise(self.frames.shape, typical, generator)
        for share, shape in ((self.rows, (length, 1, height, 1)), (self.fixed, (1, channels, *self.frames.shape[2:]))):
            noise += (share / max(1 - share, 0.2)) ** 0.5 * unit_noise(torch.Size(shape), white, generator)
        return noise * self.variance.sqrt() * (self.frames > self.frames.min()) * (self.frames < self.frames.max())

    def _against_retake(self, model: Predictor) -> tuple[Tensor, Tensor]:
        """Stein's estimate for a second exposure: the error on this one, plus twice the noise let through."""
        nudge = self._nudge()
        output, nudged = (
            self._outputs(model, x, self.noise, self.targets) for x in (self.frames, self.frames + _NUDGE * nudge)
        )
        return (output - self.frames[self.targets]).square(), 2 * nudge[self.targets] * (nudged - output) / _NUDGE

    def _against_neighbour(self, model: Predictor) -> tuple[Tensor, Tensor]:
        """Every other frame is left out of the input, and a neighbour's output stands for it."""
        kept = range(0, len(self.frames), 2)
        outputs = self._outputs(model, self.frames[kept], self.noise.at(kept), range(len(self.frames) // 2))
        return (outputs - self.frames[1::2]).square(), torch.zeros_like(outputs)

    def errors(self, model: Predictor) -> Errors:
        residual, passed = self._against_neighbour(model) if self.uses_neighbour else self._against_retake(model)
        # Blown highlights have no noise, and `denoise` leaves them as they are.
        blown = (self.frames == self.frames.max()).any(0, keepdim=True).any(1, keepdim=True).float()
        scored = 1 - kornia.morphology.dilation(kornia.morphology.erosion(blown, torch.ones(2, 2)), torch.ones(5, 5))
        scored = scored if scored.any() else torch.ones_like(scored)
        terms = torch.ones_like(residual), self.variance.mean(0).expand_as(residual), residual, passed
        sums = torch.stack([(term * scored).sum((0, 1)) for term in terms])
        return Errors(*F.avg_pool2d(sums.double(), _BLOCK, ceil_mode=True, divisor_override=1).flatten(1))


@dataclass(frozen=True)
class Comparison:
    """In dB of held-out PSNR."""

    before: float
    after: float
    uncertainty: float
    """Of the difference: its standard error over blocks, with the doubt about the noise."""
    spares_shadows: bool
    """The error also fell where each block counts by its own noise, so that highlights do not decide alone."""
    estimator: str

    @property
    def is_clear_gain(self) -> bool:
        return self.after - self.before > 2 * self.uncertainty and self.spares_shadows


class HeldOutScore:
    """Scores `targets` frames of each clip: the same for every method, and away from the clip's ends if it allows.

    Other bands of the same frames in `rest` help to measure the noise.
    """

    def __init__(
        self,
        store: FrameStore,
        targets: int = TARGETS,
        noise: NoiseCurve | None = None,
        guarded: bool = False,
        rest: FrameStore | None = None,
    ) -> None:
        store.require_finite()
        self.store = store
        self._excerpt = lru_cache(1)(lambda clip: _Excerpt(store, clip, targets, noise, guarded, rest))

    def estimator(self, clip: int) -> str:
        return self._excerpt(clip).estimator

    def __call__(self, model: Predictor, clip: int) -> float:
        return self._excerpt(clip).errors(model).psnr

    def with_uncertainty(self, model: Predictor, clip: int) -> tuple[float, float]:
        """The score and its uncertainty in dB: its standard error over blocks, with the doubt about the noise."""
        excerpt = self._excerpt(clip)
        errors = excerpt.errors(model)
        total = errors.total.sum()
        # That a block with more noise has more error is no matter of chance.
        chance = (errors.total - errors.variance * total / errors.variance.sum().clamp(min=1e-30)).norm()
        share = torch.hypot(chance, excerpt.doubt * errors.passed.sum()) / total.abs().clamp(min=1e-30)
        return errors.psnr, 10 * torch.log10(1 + share).item()

    def compare(self, start: Predictor, candidate: Predictor) -> Comparison:
        """Over all the clips."""
        pairs, doubts, estimators = [], [], set()
        for excerpt in map(self._excerpt, range(len(self.store.clips))):
            pairs.append((excerpt.errors(start), excerpt.errors(candidate)))
            doubts.append(excerpt.doubt)
            estimators.add(excerpt.estimator)
        before, after = (_joined(side) for side in zip(*pairs, strict=True))
        gains = before.total - after.total
        chance = (gains - before.pixels * gains.sum() / before.pixels.sum()).norm()
        uncertainty = torch.hypot(chance, max(doubts) * (before.passed - after.passed).sum()) / before.total.sum()
        relative = (gains * before.pixels / before.variance.clamp(min=1e-30)).sum()
        in_db = 10 * torch.log10(1 + uncertainty.abs()).item()
        return Comparison(before.psnr, after.psnr, in_db, bool(relative > 0), "; ".join(sorted(estimators)))


def _joined(parts: Sequence[Errors]) -> Errors:
    return Errors(*(torch.cat(field) for field in zip(*(vars(part).values() for part in parts), strict=True)))
