"""Whether a spectrum that falls with the frequency is correlated noise or the scene, and how to describe that noise."""

import numpy as np
import scipy.fft

from rawvid.sensor.noise_bins import COLUMNS, HIGH, LOW, LOWEST, MIDDLE, ROWS, Bin, coherence, roughness
from rawvid.sensor.noise_blocks import BLOCK, kurtosis, streakiness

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
_CHANCE = 1.1
"""Mere noise is up to this rough, or this one-sided."""
_HALF_ONE_WAY, _HALF_SHARED = 0.2, 0.35
"""With this much more one-sidedness, or this coherence of the colours, half of the power counts as the scene's."""
_MOST_LEAK = 0.1
"""With more, a difference whose power falls with the frequency shows motion, not correlated noise."""


def _steepness(power: np.ndarray) -> float:
    lowest, low, high = (power[band].mean() for band in (LOWEST, LOW, HIGH))
    return float((lowest - high) / max(low - high, 1e-30))


def _one_sidedness(one: Bin) -> float:
    """The power along the stronger of the two axes, over that along the other."""
    weaker, stronger = sorted(one.power[LOW & side].mean() for side in (ROWS > COLUMNS, ROWS < COLUMNS))
    return float(stronger / weaker)


def _passes_for_noise(one: Bin, spatial: Bin, channels: int, same_scene: bool) -> bool:
    """Of a bin whose power falls with the frequency."""
    steepness = _steepness(one.power)
    if channels == 3 and coherence(one, LOW) < _COLOURFUL:
        return steepness < _STEEPEST_IN_COLOUR
    if roughness(spatial) < _STRIPED:
        return False
    if one.temporal and same_scene:
        return steepness < _STEEPEST_NOISE
    # Across a cut, a difference mixes two scenes, and can look more like noise than either.
    if _steepness(spatial.power) > _STEEPEST_NOISE:
        return False
    colourless = channels == 3 and coherence(one, MIDDLE) > _COLOURLESS
    if colourless or steepness >= _STEEPEST_ALONE or _one_sidedness(one) > _ONE_WAY or roughness(one) > _UNEVEN:
        return False
    shapes = [(streakiness(flattest), kurtosis(more)) for flattest, more in spatial.samples]
    streaks, tails = np.average(shapes, 0, [len(flattest) for flattest, _ in spatial.samples])
    return not (streaks > _STREAKED or (steepness > _STEEP and tails > _HEAVY_TAILS))


def _is_white(one: Bin) -> bool:
    return bool(one.power[LOW].mean() < _COLOURED * one.power[HIGH].mean())


def _whole_spectrum(one: Bin) -> np.ndarray:
    """With a mean of one. The power of the blocks' own means, which the scene hides, is extrapolated."""
    power = one.power.copy()
    power[0] = power[LOWEST].mean() * max(_steepness(power), 1) ** 0.5
    return power / power.mean()


def correlated_spectrum(typical: list[Bin], channels: int, same_scene: bool) -> np.ndarray | None:
    """The noise's power (64,) with a mean of one, unless it is white. Differences are asked first."""
    for one in reversed(typical):
        if _is_white(one):
            return None
        if _passes_for_noise(one, typical[0], channels, same_scene) and typical[-1].leak < _MOST_LEAK:
            return _whole_spectrum(one)
    return None


def trusted_share(one: Bin, channels: int, same_scene: bool) -> float:
    """Of the power of a bin that passed for correlated noise.

    Such noise has no whiteness to vouch for it, so each lesser sign of the scene counts against it. In demosaiced
    footage false colours grow with the detail, so rougher blocks have more, even in a difference of frames.
    """
    scene = max(roughness(one) - _CHANCE, 0)
    if not same_scene:
        scene += (max(_one_sidedness(one) - _CHANCE, 0) / _HALF_ONE_WAY) ** 2
        # What the colours share of the scene fades towards the high frequencies. Of compressed noise, it grows.
        if channels == 3 and (shared := coherence(one, LOW)) > max(coherence(one, MIDDLE), 0):
            scene += (shared / _HALF_SHARED) ** 4
    return 1 / (1 + scene)


def correlations_of(spectrum: np.ndarray | None, typical: Bin, channels: int) -> np.ndarray:
    between_channels = coherence(typical, HIGH if spectrum is None else MIDDLE) if channels == 3 else 0
    if spectrum is None:
        return np.array([0.0, 0.0, between_channels])
    basis = scipy.fft.dct(np.eye(BLOCK), norm="ortho", axis=0)
    along = (spectrum.reshape(BLOCK, BLOCK).mean(0) + spectrum.reshape(BLOCK, BLOCK).mean(1)) / 2
    return np.array([*(np.diagonal(basis.T * along @ basis, lag).mean() for lag in (1, 2)), between_channels])


def as_smeared(typical: Bin) -> tuple[float, float] | None:
    if _is_white(typical):
        return None
    spectrum = _whole_spectrum(typical)
    variance = np.median([np.square(more).sum(1).mean() for _, more in typical.samples]) / spectrum[1:].sum()
    return float(variance), float(correlations_of(spectrum, typical, 1)[0])
