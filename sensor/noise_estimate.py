"""Measuring the noise of footage from its frames alone.

Texture and motion only ever add to what looks like noise. So the flattest blocks are measured, within frames and
between them, and the lower figure counts. Where their spectrum shows that even they hold mostly texture, the figure
is cut down: told too little noise a denoiser gains less, but told too much it does harm.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.fft
import scipy.optimize

from rawvid.sensor.noise_blocks import (
    BLOCK,
    Blocks,
    between,
    is_blank,
    joined,
    kurtosis,
    sampled_planes,
    streakiness,
    within,
)

RUN = 3
"""Consecutive frames that are of use together."""
_ROWS, _COLUMNS = np.divmod(np.arange(BLOCK**2), BLOCK)
_FREQUENCY = np.hypot(_ROWS, _COLUMNS)
_HALVES = [(parity == (_ROWS + _COLUMNS) % 2) & (_FREQUENCY > 0) for parity in (0, 1)]
_LOWEST, _LOW, _MIDDLE, _HIGH = (
    (low <= _FREQUENCY) & (high > _FREQUENCY) for low, high in ((1, 1.5), (1.5, 3.2), (1.5, 5), (6, 10))
)
_FLATTEST, _FEWEST_KEPT = 0.15, 16
_MOST_BINS, _BLOCKS_A_BIN = 12, 40
_COLOURED = 2.2
"""Noise with this much more power at low frequencies than at high ones is correlated."""
_STEEPEST_NOISE = 2.7
"""Correlated noise levels off at the lowest frequencies. A scene's power keeps rising, fourfold an octave or more."""
_STEEPEST_ALONE, _UNEVEN, _COLOURLESS = 2.15, 1.35, 0.96
"""Within a frame, gravel can pass for smeared noise. But it is steeper, uneven, and the same in every colour."""
_ONE_WAY = 3.0
"""Grass or wood has this much more power one way than the other."""
_STREAKED = 1.9
"""Tangled grass has no one way, but each of its blocks has. Demosaicing and JPEG give noise up to 1.8, rarely more."""
_STEEP, _HEAVY_TAILS = 1.9, 3.0
"""Edges and specks make texture both steep and heavy-tailed. Developed noise can be either."""
_STRIPED = 0.8
"""A block with little of its stripes in one half of the coefficients has much in the other: the next seem flatter."""
_STEEPEST_IN_COLOUR, _COLOURFUL = 3.3, 0.5
"""What the colours share this little is noise, even if demosaicing made it steeper."""
_ALL_TEXTURE = 4.0
"""With this excess of low frequencies, the high ones may be texture too."""
_LEAK_LEFT = 2.0
"""The scene's power in a difference, over the part of it that shifts explain."""
_MOST_LEAK = 0.1
"""With more, a difference whose power falls with the frequency shows motion, not correlated noise."""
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


@dataclass(frozen=True)
class _Bin:
    """The flattest of the blocks of about one level."""

    power: np.ndarray
    shared: np.ndarray
    """The product of the coefficients and their partner's, and the partner's power: (2, 64)."""
    rougher: np.ndarray
    """The power of the next flattest blocks. Where both hold only noise, it is the same."""
    level: float
    leak: float
    count: int
    temporal: bool
    samples: list[tuple[np.ndarray, np.ndarray]]
    """For each range of levels that it stands for: the coefficients of the flattest blocks, and those with the next."""


def _flattest(blocks: Blocks, members: np.ndarray) -> _Bin:
    """Half of the coefficients choose the blocks in which the other half is measured, so choosing adds no bias."""
    planes, places = members.nonzero()
    coefficients = blocks.coefficients[planes, places]
    count = min(len(places), max(_FEWEST_KEPT, int(_FLATTEST * len(places))))
    sums, chosen, squares = np.zeros((4, BLOCK**2)), [], np.square(coefficients)
    for choosing, measured in (_HALVES, _HALVES[::-1]):
        weights = choosing / np.maximum(_FREQUENCY, 1)
        order = np.argsort(squares @ (weights / weights.sum()).astype(np.float32) + blocks.texture[planes, places])
        kept, following = order[:count], order[: 3 * count][-2 * count :]
        partner = blocks.partner[planes[kept], places[kept]]
        terms = squares[kept], squares[following], coefficients[kept] * partner, np.square(partner)
        sums += measured * np.stack([term.mean(0) for term in terms])
        chosen.append(kept)
    where = planes[np.concatenate(chosen)], places[np.concatenate(chosen)]
    level, leak = float(blocks.level[where].mean()), max(float(blocks.leak[where].mean()), 0)
    samples = [(coefficients[kept], coefficients[order[: 3 * count]])]
    return _Bin(sums[0] + 1e-30, sums[2:], sums[1], level, leak, count, blocks.temporal, samples)


def _binned(sources: list[Blocks], planes: slice) -> list[list[_Bin | None]]:
    """For each range of levels, each source's bin."""
    members = []
    for blocks in sources:
        usable = np.zeros_like(blocks.usable)
        usable[planes] = blocks.usable[planes]
        # Clipping shrinks the noise, but in very dark footage the zeros are the signal.
        members.append(usable & ~blocks.at_black if blocks.at_black[usable].sum() < 0.6 * usable.sum() else usable)
    if not (levels := sources[0].level[members[0]]).size:
        return []
    count = int(np.clip(levels.size // _BLOCKS_A_BIN, 1, _MOST_BINS))
    # Half way between equal counts and equal widths, so that rare highlights get bins too.
    edges = np.quantile(levels, 1 - np.linspace(1, 0, count + 1) ** 1.5)
    edges[-1] = np.inf
    rows = []
    for low, high in pairwise(edges):
        inside = [
            usable & (blocks.level >= low) & (blocks.level < high)
            for blocks, usable in zip(sources, members, strict=True)
        ]
        fewest = min(_FEWEST_KEPT // 2, levels.size)
        rows.append(
            [
                _flattest(blocks, some) if some.sum() >= fewest else None
                for blocks, some in zip(sources, inside, strict=True)
            ]
        )
    return rows


def _steepness(power: np.ndarray) -> float:
    lowest, low, high = (power[band].mean() for band in (_LOWEST, _LOW, _HIGH))
    return float((lowest - high) / max(low - high, 1e-30))


def _typical(bins: list[_Bin]) -> _Bin:
    """The mean of the half of the bins that look least like a scene, each scaled to a power of one.

    Its leak is one that three quarters of all the bins reach: a clean quarter is enough to measure noise in.
    """
    samples = [sample for one in bins for sample in one.samples]
    leak = float(np.quantile([one.leak / one.power.mean() for one in bins], 0.25))
    bins = sorted(
        bins,
        key=lambda one: (
            one.power[_LOWEST | _LOW].mean() / one.power[_HIGH | _MIDDLE].mean() + one.leak / one.power.mean()
        ),
    )
    bins = bins[: len(bins) // 2 + 1]
    weights = np.array([one.count / one.power.mean() for one in bins]) / sum(one.count for one in bins)
    fields = zip(*((one.power, one.shared, one.rougher) for one in bins), strict=True)
    power, shared, rougher = (np.tensordot(weights, field, 1) for field in fields)
    return _Bin(power, shared, rougher, 0, leak, sum(one.count for one in bins), bins[0].temporal, samples)


def _roughness(one: _Bin) -> float:
    return float(one.rougher[_MIDDLE].mean() / one.power[_MIDDLE].mean())


def _passes_for_noise(one: _Bin, spatial: _Bin, channels: int, same_scene: bool) -> bool:
    """Of a bin whose power falls with the frequency."""
    steepness = _steepness(one.power)
    if channels == 3 and _coherence(one, _LOW) < _COLOURFUL:
        return steepness < _STEEPEST_IN_COLOUR
    if _roughness(spatial) < _STRIPED:
        return False
    if one.temporal and same_scene:
        return steepness < _STEEPEST_NOISE
    colourless = channels == 3 and _coherence(one, _MIDDLE) > _COLOURLESS
    weaker, stronger = sorted(one.power[_LOW & side].mean() for side in (_ROWS > _COLUMNS, _ROWS < _COLUMNS))
    textured = stronger > _ONE_WAY * weaker or _roughness(one) > _UNEVEN
    # Across a cut, a difference mixes two scenes, and can look more like noise than either.
    if _steepness(spatial.power) > _STEEPEST_NOISE:
        return False
    shapes = [(streakiness(flattest), kurtosis(more)) for flattest, more in spatial.samples]
    streaks, tails = np.average(shapes, 0, [len(flattest) for flattest, _ in spatial.samples])
    textured |= streaks > _STREAKED or (steepness > _STEEP and tails > _HEAVY_TAILS)
    return steepness < _STEEPEST_ALONE and not (colourless or textured)


def _is_white(one: _Bin) -> bool:
    return bool(one.power[_LOW].mean() < _COLOURED * one.power[_HIGH].mean())


def _whole_spectrum(one: _Bin) -> np.ndarray:
    """With a mean of one. The power of the blocks' own means, which the scene hides, is extrapolated."""
    power = one.power.copy()
    power[0] = power[_LOWEST].mean() * max(_steepness(power), 1) ** 0.5
    return power / power.mean()


def _correlated_spectrum(typical: list[_Bin], channels: int, same_scene: bool) -> np.ndarray | None:
    """The noise's power (64,) with a mean of one, unless it is white. Differences are asked first."""
    for one in reversed(typical):
        if _is_white(one):
            return None
        if _passes_for_noise(one, typical[0], channels, same_scene) and typical[-1].leak < _MOST_LEAK:
            return _whole_spectrum(one)
    return None


def _coherence(one: _Bin, band: np.ndarray) -> float:
    product, partner = one.shared[:, band].sum(1)
    return float(product / np.sqrt(partner * one.power[band].sum() + 1e-60))


def _aliased_share(one: _Bin) -> float:
    """Of a difference of mosaics."""
    return (max(_coherence(one, _HIGH), 0) / _ONLY_SCENE) ** 6


def _shifted_share(one: _Bin, least_leak: float, cfa: str | None) -> float:
    """Of a difference: how much is the scene, moved by a pixel or less. Fine texture then looks just like noise."""
    return float(max(one.leak / one.power.mean(), least_leak) / _ONLY_SHIFTS[bool(cfa)]) ** 4


def _bounds(
    one: _Bin, leak: float, aliasing: float, contrast: float, spectrum: np.ndarray | None, cfa: str | None
) -> tuple[float, float]:
    """The least and the most that the noise's variance can be."""
    measured, lower = (_HIGH, _LOW) if spectrum is None else (_MIDDLE, _LOWEST)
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
        at_low = power[_LOW].mean() * (1 - _coherence(one, _LOW) ** 2 / _SHARED_AT_LOW)
        least = min(least, at_low, most * (1 - caution * _coherence(one, _HIGH) ** 2 / _SHARED_AT_HIGH))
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


def _correlations(spectrum: np.ndarray | None, typical: _Bin, channels: int) -> np.ndarray:
    between_channels = _coherence(typical, _HIGH if spectrum is None else _MIDDLE) if channels == 3 else 0
    if spectrum is None:
        return np.array([0.0, 0.0, between_channels])
    basis = scipy.fft.dct(np.eye(BLOCK), norm="ortho", axis=0)
    along = (spectrum.reshape(BLOCK, BLOCK).mean(0) + spectrum.reshape(BLOCK, BLOCK).mean(1)) / 2
    return np.array([*(np.diagonal(basis.T * along @ basis, lag).mean() for lag in (1, 2)), between_channels])


def _as_smeared(typical: _Bin) -> tuple[float, float] | None:
    if _is_white(typical):
        return None
    spectrum = _whole_spectrum(typical)
    variance = np.median([np.square(more).sum(1).mean() for _, more in typical.samples]) / spectrum[1:].sum()
    return float(variance), float(_correlations(spectrum, typical, 1)[0])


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
    groups = [_binned(sources, slice(None) if cfa else slice(channel, channel + 1)) for channel in range(channels)]
    rows = [row for group in groups for row in group]
    typical = [_typical(bins) for source in zip(*rows, strict=True) if (bins := [one for one in source if one])]
    if not typical:
        return None
    spectrum = None if cfa else _correlated_spectrum(typical, channels, sources[-1].same_scene)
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
        lines.append(fit(np.array(found), float(sources[0].level.min())) if found else (0, 0, 0))
        slope, least, start = lines[-1]
        points += [
            (level, variance, most, max(slope * (level - start), 0) + least) for level, variance, most, _ in found
        ]
    a, b, offset = np.array(lines, float).T
    most, fitted = np.median(points, 0)[2:]
    hidden = float(most) if most > _MOSTLY_HIDDEN * fitted else None
    smeared = _as_smeared(typical[-1]) if hidden and spectrum is None and not cfa else None
    correlations = _correlations(spectrum, typical[-1], channels)
    return NoiseEstimate(a, b, offset, correlations, np.array(points)[:, :2], hidden, smeared)
