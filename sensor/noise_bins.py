"""Blocks sorted by their level, and the spectrum of the flattest ones at each."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rawvid.sensor.noise_blocks import BLOCK, Blocks

ROWS, COLUMNS = np.divmod(np.arange(BLOCK**2), BLOCK)
_FREQUENCY = np.hypot(ROWS, COLUMNS)
_HALVES = [(parity == (ROWS + COLUMNS) % 2) & (_FREQUENCY > 0) for parity in (0, 1)]
LOWEST, LOW, MIDDLE, HIGH = (
    (low <= _FREQUENCY) & (high > _FREQUENCY) for low, high in ((1, 1.5), (1.5, 3.2), (1.5, 5), (6, 10))
)
_FLATTEST, _FEWEST_KEPT = 0.15, 16
_MOST_BINS, _BLOCKS_A_BIN = 12, 40


@dataclass(frozen=True)
class Bin:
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


def _flattest(blocks: Blocks, members: np.ndarray) -> Bin:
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
    return Bin(sums[0] + 1e-30, sums[2:], sums[1], level, leak, count, blocks.temporal, samples)


def binned(sources: list[Blocks], planes: slice) -> list[list[Bin | None]]:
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


def typical_bin(bins: list[Bin]) -> Bin:
    """The mean of the half of the bins that look least like a scene, each scaled to a power of one.

    Its leak is one that three quarters of all the bins reach: a clean quarter is enough to measure noise in.
    """
    samples = [sample for one in bins for sample in one.samples]
    leak = float(np.quantile([one.leak / one.power.mean() for one in bins], 0.25))
    bins = sorted(
        bins,
        key=lambda one: one.power[LOWEST | LOW].mean() / one.power[HIGH | MIDDLE].mean() + one.leak / one.power.mean(),
    )
    bins = bins[: len(bins) // 2 + 1]
    weights = np.array([one.count / one.power.mean() for one in bins]) / sum(one.count for one in bins)
    fields = zip(*((one.power, one.shared, one.rougher) for one in bins), strict=True)
    power, shared, rougher = (np.tensordot(weights, field, 1) for field in fields)
    return Bin(power, shared, rougher, 0, leak, sum(one.count for one in bins), bins[0].temporal, samples)


def roughness(one: Bin) -> float:
    return float(one.rougher[MIDDLE].mean() / one.power[MIDDLE].mean())


def coherence(one: Bin, band: np.ndarray) -> float:
    product, partner = one.shared[:, band].sum(1)
    return float(product / np.sqrt(partner * one.power[band].sum() + 1e-60))
