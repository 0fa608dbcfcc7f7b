"""Measuring the noise of footage from its frames alone.

Texture and motion only ever add to what looks like noise. So the flattest blocks are measured, within frames and
between them, and the lower figure counts. Where their spectrum shows that even they hold mostly texture, the figure
is cut down: told too little noise a denoiser gains less, but told too much it does harm.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import scipy.optimize

from rawvid.sensor.noise_bins import HIGH, LOW, LOWEST, MIDDLE, Bin, binned, coherence, typical_bin
from rawvid.sensor.noise_blocks import BLOCK, between, is_blank, joined, sampled_planes, within
from rawvid.sensor.noise_spectrum import as_smeared, correlated_spectrum, correlations_of, trusted_share

RUN = 3
"""Consecutive frames that are of use together."""
_ALL_TEXTURE = 4.0
"""With this excess of low frequencies, the high ones may be texture too."""
_LEAK_LEFT = 2.0
"""The scene's power in a difference, over the part of it that shifts explain."""
_SHARED_AT_LOW, _SHARED_AT_HIGH = 0.68, 0.3
"""Of a scene's power in these bands, the other colours of a mosaic explain at least about this much."""
_ONLY_SCENE = 0.42
"""From about this coherence, a difference of mosaics is as likely to hold next to no noise as to be half noise."""
_ONLY_SHIFTS = 0.2, 0.27
"""From this leak, a difference may hold next to no noise: of grey or RGB frames, and of mosaics."""
_CAUTION = (2.5, 8), (0.8, 2.2)
"""By the scene's contrast over the noise. Where noise is faint there is little to gain, so doubt weighs more."""
_SIGNIFICANT = 2.5
_MOST_ABOVE = 1.7
"""Told twice the true variance, a Wiener filter gains nothing on strong texture."""
_PEAK = 4.0
"""Times a band's median power. Within a frame, stripes, a weave or a halftone fill just a few coefficients."""
_MOSTLY_HIDDEN = 3.0
_LEAST_SHARE = 5e-4


@dataclass(frozen=True)
class NoiseEstimate:
    """Variance = max(a * (x - offset), 0) + b, in the frames' units, with one value for each channel."""

    a: np.ndarray
    b: np.ndarray
    offset: np.ndarray
    correlation: np.ndarray
    """Between pixels one apart, two apart, and between channels."""
    points: np.ndarray
    """Rows of level and variance that it was fitted to."""
    hidden: float | None = None
    """If it was cut down far, for want of a way to tell noise from texture: the variance before that."""
    smeared: tuple[float, float] | None = None
    """With `hidden`: the variance, and the neighbours' correlation, if the flattest blocks hold smeared noise alone."""


def _aliased_share(one: Bin) -> float:
    """Of a difference of mosaics."""
    return (max(coherence(one, HIGH), 0) / _ONLY_SCENE) ** 6


def _shifted_share(one: Bin, least_leak: float, cfa: str | None) -> float:
    """Of a difference: how much is the scene, moved by a pixel or less. Fine texture then looks just like noise."""
    return float(max(one.leak / one.power.mean(), least_leak) / _ONLY_SHIFTS[bool(cfa)]) ** 4


def _bounds(
    one: Bin, leak: float, aliasing: float, contrast: float, spectrum: np.ndarray | None, cfa: str | None
) -> tuple[float, float]:
    """The least and the most that the noise's variance can be."""
    measured, lower = (HIGH, LOW) if spectrum is None else (MIDDLE, LOWEST)
    power = one.power if spectrum is None else one.power / spectrum
    band = power[measured]
    most = (band if one.temporal else band[band <= _PEAK * np.median(band)]).mean()
    coloured = max(power[lower].mean() / most - 1, 0)
    # Rougher blocks close behind mean nothing if these ones are white.
    uneven = np.clip(one.rougher[measured].mean() / one.power[measured].mean() - 1, 0, coloured / 2)
    texture = coloured / _ALL_TEXTURE + uneven + _LEAK_LEFT * leak / one.power.mean()
    caution = np.interp(contrast / most**0.5, *_CAUTION)
    least = most * (1 - caution * texture**2)
    # Aliasing makes fine texture look nearly white in a mosaic's planes, but it is the same in all of them.
    if cfa:
        at_low = power[LOW].mean() * (1 - coherence(one, LOW) ** 2 / _SHARED_AT_LOW)
        least = min(least, at_low, most * (1 - caution * coherence(one, HIGH) ** 2 / _SHARED_AT_HIGH))
        if one.temporal:
            least = min(least, most * (1 - max(_aliased_share(one), aliasing)))
    return max(least, most * _LEAST_SHARE), most


def _line(points: np.ndarray, darkest: float) -> tuple[float, float, float]:
    """`a`, `b` and `offset` from rows of level, variance, its upper bound and the count of blocks behind it."""
    level, variance, most, count = points.T
    sure = variance > most / 2
    # A few bins that pass for noise, yet are no flatter than those of texture, passed by luck.
    if sure.mean() < 1 / 3 and most[sure].min(initial=np.inf) > np.median(most[~sure]) / 2:
        variance = most * np.median(variance / most)
    error = np.hypot(0.03, (8 * count) ** -0.5) * most * (most / variance)
    design, weights = np.stack([level - level.min(), np.ones_like(level)], 1), 1 / error
    for _ in range(8):
        (a, least), _ = scipy.optimize.nnls(design * weights[:, None] * error.mean(), variance * weights * error.mean())
        misfit = (variance - design @ (a, least)) / error
        weights = 1 / error / np.sqrt(1 + np.square(misfit / np.where(misfit > 0, 2, 4)))
    spread = level - np.average(level, weights=weights**2)
    # The further a slope must reach beyond the sure bins, the more evidence it needs.
    reach = np.ptp(level) / max(np.ptp(level[sure]), 1e-30) if sure.any() else 1
    if a * np.linalg.norm(spread * weights) <= _SIGNIFICANT * min(reach, 16) ** 0.5:
        a, least = 0.0, np.average(variance, weights=weights**2)
    least = max(least, 0.3 * variance[level.argmin()])
    scale = min(1, (_MOST_ABOVE * most * (1 + (2 * count) ** -0.5) / (design @ (a, least))).min())
    # The line goes on below the darkest bin, but not to zero.
    below = min(level.min() - darkest + 2 * least**0.5, 0.9 * least / a) if a else level.min() - darkest
    return scale * a, scale * (least - a * below), level.min() - below


def _rising_or_falling_line(points: np.ndarray, darkest: float) -> tuple[float, float, float]:
    """For grey and RGB footage, where a tone curve or an inversion can make the shadows the noisiest."""
    rising, mirrored = _line(points, darkest), points * (-1, 1, 1, 1)
    a, b, offset = _line(mirrored, brightest := mirrored[:, 0].min())
    # Towards the highlights such noise levels off, so the line does not go on beyond the brightest bin.
    return rising if rising[0] or not a else (-a, b + a * (brightest - offset), -brightest)


def estimate_noise(runs: Iterable[np.ndarray], cfa: str | None) -> NoiseEstimate | None:
    """From runs of one to three consecutive frames (T, C, H, W). None if they are too small, or constant."""
    spatial, temporal = [], []
    for run in runs:
        # Against a blank frame, as before a fade, the difference would show half of the noise.
        if not (shown := [sampled_planes(frame, cfa) for frame in run if not is_blank(frame)]):
            continue
        first, *later = shown
        if min(first.shape[1:]) >= BLOCK:
            spatial.append(within(first))
            # Two frames on, a mosaic that moves by one pixel is back on its own colours.
            temporal += [between(first, other) for other in later]
    if not spatial:
        return None
    sources = [joined(parts) for parts in (spatial, temporal) if parts]
    channels = 1 if cfa else len(sources[0].level)
    groups = [binned(sources, slice(None) if cfa else slice(channel, channel + 1)) for channel in range(channels)]
    rows = [row for group in groups for row in group]
    typical = [typical_bin(bins) for source in zip(*rows, strict=True) if (bins := [one for one in source if one])]
    if not typical:
        return None
    same_scene = sources[-1].same_scene
    spectrum = None if cfa else correlated_spectrum(typical, channels, same_scene)
    trusted = 1 if spectrum is None else trusted_share(typical[-1], channels, same_scene)
    lines, points, contrast = [], [], float(sources[0].level.std())
    aliasing = _aliased_share(typical[-1])
    # In one frame, what looks like white noise in the shadows is more likely the scene.
    fit = _rising_or_falling_line if spectrum is not None or (temporal and not cfa) else _line
    for group in groups:
        found = []
        for bins in ([one for one in row if one] for row in group if any(row)):
            # What moves with the scene is no noise, however white it looks in one frame.
            least, most = np.transpose([_bounds(one, bins[-1].leak, aliasing, contrast, spectrum, cfa) for one in bins])
            best = bins[most.argmin()]
            unmoved = most[-1] * max(1 - _shifted_share(bins[-1], typical[-1].leak, cfa), _LEAST_SHARE)
            found.append((best.level, min(most.min(), least.max(), unmoved), most.min(), best.count))
        slope, least, start = fit(np.array(found), float(sources[0].level.min())) if found else (0, 0, 0)
        slope, least = trusted * slope, trusted * least
        lines.append((slope, least, start))
        points += [
            (level, trusted * variance, most, max(slope * (level - start), 0) + least)
            for level, variance, most, _ in found
        ]
    a, b, offset = np.array(lines, float).T
    most, fitted = np.median(points, 0)[2:]
    hidden = float(most) if most > _MOSTLY_HIDDEN * fitted else None
    smeared = as_smeared(typical[-1]) if hidden and not cfa else None
    correlations = correlations_of(spectrum, typical[-1], channels)
    return NoiseEstimate(a, b, offset, correlations, np.array(points)[:, :2], hidden, smeared)
