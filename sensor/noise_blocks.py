"""Evidence of noise: the spectra of small blocks, within a frame or in the difference of two."""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from rawvid.sensor.flow import SMALLEST, dis, stretch

BLOCK = 8
_BASIS = scipy.fft.dct(np.eye(BLOCK, dtype=np.float32), norm="ortho", axis=0)
_DCT = np.kron(_BASIS, _BASIS).T
_RAMP_POWER = BLOCK * float(np.var(np.arange(BLOCK))) * BLOCK
"""What a slope of one a pixel puts into a block's coefficients."""
_RAMP = np.arange(BLOCK) - (BLOCK - 1) / 2
_SHIFT_SHAPES = np.stack([np.ones(BLOCK**2), np.tile(_RAMP, BLOCK), np.repeat(_RAMP, BLOCK)], 1).astype(np.float32)
"""A shift is even over a block, or grows across it or down it."""
_ENOUGH_BLOCKS = 1500
_CLEARLY_BETTER = 0.5
"""Flow finds a match in mere noise too, and that would hide some of it."""
_LEFT_OF_PIXELS, _LEFT_OF_MEANS = 0.3, 0.5
"""Of a scene's variance, in the difference of two of its frames. Under strong noise only the blocks' means tell."""
_MOST_CLIPPED = 0.03
_SIDE, _SPANS = 768, 3
_MOSAIC_PLANES = 4
_SHUFFLES = 4
_ADJACENT = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32) / 4


@dataclass(frozen=True)
class Blocks:
    """N blocks in each of P colour planes. Each array is (P, N), and the coefficients (P, N, 64)."""

    coefficients: np.ndarray
    """Of the orthonormal DCT, so that white noise has its variance in each."""
    partner: np.ndarray
    """The same of the other colours at that place, which share the scene but not the sensor's noise."""
    level: np.ndarray
    texture: np.ndarray
    """A sign of the scene's own detail, as a power, in which the coefficients' noise has no part."""
    leak: np.ndarray
    """The power that shifts by a pixel or less explained, beyond chance. Some more will have stayed."""
    at_black: np.ndarray
    usable: np.ndarray
    temporal: bool = False
    """They are of differences between frames."""
    same_scene: bool = False
    """Most of the picture cancelled in those. Across a cut, a difference tells no more than one frame does."""


def kurtosis(coefficients: np.ndarray) -> float:
    """Of the pixels of blocks (N, 64), each about its own mean and deviation. Gaussian noise gives a little under 3."""
    squares = np.square(coefficients @ _DCT.T, dtype=float)
    return float(np.square(squares / squares.mean(1, keepdims=True)).mean())


def streakiness(coefficients: np.ndarray) -> float:
    """How much each of the blocks (N, 64) runs one way, over what noise of their spectrum would: about 1 for noise."""

    def direction(blocks: np.ndarray) -> float:
        pixels = (blocks @ _DCT.T).reshape(-1, BLOCK, BLOCK).astype(float)
        slopes = pixels[:, 1:, 1:] - pixels[:, :-1, :-1] + 1j * (pixels[:, 1:, :-1] - pixels[:, :-1, 1:])
        # Squaring doubles the angle, so that opposite slopes add up.
        return float(
            np.square(np.abs(np.square(slopes).sum((1, 2)) / (np.abs(slopes) ** 2 + 1e-30).sum((1, 2)))).mean()
        )

    alike = coefficients / np.linalg.norm(coefficients, axis=1, keepdims=True)
    shuffled = np.random.default_rng(0).permuted(np.tile(alike, (_SHUFFLES, 1)), axis=0)
    return direction(alike) / (direction(shuffled) + 1e-30)


def joined(parts: list[Blocks]) -> Blocks:
    arrays = (name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray))
    whole: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts], 1) for name in arrays}
    return replace(parts[0], **whole, same_scene=any(part.same_scene for part in parts))


def excerpt(frame: np.ndarray) -> np.ndarray:
    """Of a large frame (C, H, W), a few stretches of rows and columns side by side, in its Bayer phase."""
    for axis in (1, 2):
        if (size := frame.shape[axis]) > _SIDE:
            starts = np.linspace(0, size - _SIDE // _SPANS, _SPANS).astype(int) // 2 * 2
            frame = frame.take((starts[:, None] + np.arange(_SIDE // _SPANS)).ravel(), axis)
    return frame


def is_blank(frame: np.ndarray) -> bool:
    """Whether a frame (C, H, W) is all of one colour."""
    return not np.ptp(frame, (1, 2)).any()


def fine_power(frame: np.ndarray, cfa: str | None) -> float:
    """Of the finest detail in a frame's flatter blocks. It follows the noise's variance, and is quick to compute."""
    step = 2 if cfa else 1
    rows = frame[:, step:] - frame[:, :-step]
    squares = np.square(rows[:, :, step:] - rows[:, :, :-step]).mean(0)
    if min(squares.shape) < 2 * BLOCK:
        return 0.0
    blocks = cv2.resize(
        squares, (squares.shape[1] // 2 // BLOCK, len(squares) // 2 // BLOCK), interpolation=cv2.INTER_AREA
    )
    return float(np.quantile(blocks[blocks > 0], 0.3)) if (blocks > 0).any() else 0.0


def sampled_planes(frame: np.ndarray, cfa: str | None) -> np.ndarray:
    """An `excerpt` of a frame (C, H, W) as P colour planes, then their partners: (2 P, h, w)."""
    frame = excerpt(frame)
    if not cfa:
        return np.concatenate([frame, np.roll(frame, 1, 0)])
    height, width = (size // 2 * 2 for size in frame.shape[1:])
    both = np.stack([frame[0], cv2.filter2D(frame[0], -1, _ADJACENT)])
    return (
        both[:, :height, :width]
        .reshape(2, height // 2, 2, width // 2, 2)
        .transpose(0, 2, 4, 1, 3)
        .reshape(8, height // 2, width // 2)
    )


def _corners(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tops and lefts (rows, columns). In a small frame the blocks overlap."""
    stride = BLOCK if planes.size / 2 >= _ENOUGH_BLOCKS * BLOCK**2 else BLOCK // 2
    tops, lefts = np.meshgrid(*(np.arange(0, size - BLOCK + 1, stride) for size in planes.shape[1:]), indexing="ij")
    return tops, lefts


def _cut(planes: np.ndarray, tops: np.ndarray, lefts: np.ndarray) -> np.ndarray:
    """(P, N, 64). A block that would leave the frame is moved into it."""
    windows = sliding_window_view(planes, (BLOCK, BLOCK), (1, 2))
    picked = windows[:, tops.clip(0, windows.shape[1] - 1), lefts.clip(0, windows.shape[2] - 1)]
    return picked.reshape(len(planes), -1, BLOCK**2)


def _described(blocks: np.ndarray, signal: np.ndarray, texture: np.ndarray, leak: np.ndarray) -> Blocks:
    at_black, at_white = ((blocks == end).mean(-1) > _MOST_CLIPPED for end in (blocks.min(), blocks.max()))
    both = (signal - signal[..., :1]) @ _DCT
    both[..., 0] = 0
    coefficients, partner = np.split(both, 2)
    # Frames of zeros and ones have no other blocks to offer.
    usable = coefficients.any(-1) & ~(at_white & (blocks > blocks.min()).all(-1))
    return Blocks(coefficients, partner, blocks.mean(-1), texture, leak, at_black, usable)


def within(planes: np.ndarray) -> Blocks:
    """Of one frame's `sampled_planes`."""
    tops, lefts = _corners(planes)
    signal = _cut(planes, tops, lefts)
    blocks = signal[: len(planes) // 2]
    means = blocks.mean(-1).reshape(len(blocks), *tops.shape)
    apart = BLOCK // int(np.diff(tops[:2, 0]).max(initial=BLOCK // 2))
    around = np.pad(means, ((0, 0), (apart, apart), (apart, apart)), "edge")
    down = around[:, 2 * apart :, apart:-apart] - around[:, : -2 * apart, apart:-apart]
    across = around[:, apart:-apart, 2 * apart :] - around[:, apart:-apart, : -2 * apart]
    texture = (_RAMP_POWER * (down**2 + across**2) / (2 * BLOCK) ** 2).reshape(len(blocks), -1) / BLOCK
    return _described(blocks, signal, texture, np.zeros_like(texture))


def _matching(first: np.ndarray, second: np.ndarray, tops: np.ndarray, lefts: np.ndarray) -> np.ndarray:
    """The blocks of `second` that show what those of `first` do. Whole shifts leave the noise as it is."""
    unmoved = _cut(second, tops, lefts)
    if min(first.shape[1:]) < SMALLEST:
        return unmoved
    grey = np.stack([first.mean(0), second.mean(0)])
    grey = stretch(grey, grey[:, ::4, ::4])
    flow = cv2.blur(dis(grey[0], grey[1], cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST), (BLOCK, BLOCK))
    right, down = flow[tops + BLOCK // 2, lefts + BLOCK // 2].round().astype(int).transpose(2, 0, 1)
    moved, blocks = _cut(second, tops + down, lefts + right), _cut(first, tops, lefts)
    better = (blocks - moved).var(-1).sum(0) < _CLEARLY_BETTER * (blocks - unmoved).var(-1).sum(0)
    return np.where(better[:, None], moved, unmoved)


def _slopes(scene: np.ndarray) -> list[np.ndarray]:
    """Down and across, for blocks (P, N, 64). A mosaic's come from the adjacent pixels, as its planes alias."""
    squares = scene.reshape(len(scene), -1, BLOCK, BLOCK)
    if len(scene) == _MOSAIC_PLANES:
        cells = squares.reshape(2, 2, -1, BLOCK, BLOCK)
        slopes = np.zeros((2, *cells.shape), np.float32)
        slopes[0, 0, ..., 1:, :], slopes[0, 1, ..., :-1, :] = np.diff(cells[::-1], axis=3)
        slopes[1, :, 0, ..., 1:], slopes[1, :, 1, ..., :-1] = np.diff(cells[:, ::-1], axis=4).swapaxes(0, 1)
        return list(slopes.reshape(2, *scene.shape))
    return [slope.reshape(scene.shape) for slope in np.gradient(squares, axis=(2, 3))]


def _leak(change: np.ndarray, scene: np.ndarray) -> np.ndarray:
    """(P, N): the power in the blocks' `change` that small shifts of their `scene` explain, beyond chance."""
    change, explained = change - change.mean(-1, keepdims=True), np.zeros(change.shape[:2], np.float32)
    for slope in _slopes(scene):
        slope = slope - slope.mean(-1, keepdims=True)
        # What chance alone explains is found from another block's slope, and averages out.
        for sign, tried in ((1, slope), (-1, np.roll(slope, slope.shape[1] // 2 + 1, 1))):
            products, weights = change * tried, np.square(_SHIFT_SHAPES)
            # Without each pixel's product with itself, noise that is stronger beside an edge explains nothing.
            fits = np.square(products @ _SHIFT_SHAPES) - np.square(products) @ weights
            explained += sign * (fits / (np.square(tried) @ weights + 1e-30)).sum(-1)
    return explained / BLOCK**2


def between(first: np.ndarray, second: np.ndarray) -> Blocks:
    """Of the difference of two frames' `sampled_planes`, in which the scene cancels as far as it can be followed."""
    tops, lefts = _corners(first)
    blocks, matches = _cut(first, tops, lefts), _matching(first, second, tops, lefts)
    own, signal = slice(len(first) // 2), (blocks - matches) * np.float32(0.5**0.5)
    scene, left, whole = (blocks[own] + matches[own]) / 2, signal[own], blocks[own]
    same_scene = bool(
        left.var((1, 2)).sum() < _LEFT_OF_PIXELS * whole.var((1, 2)).sum()
        or left.mean(-1).var(1).sum() < _LEFT_OF_MEANS * whole.mean(-1).var(1).sum()
    )
    described = _described(scene, signal, scene.var(-1) / 8, _leak(left, scene))
    return replace(described, temporal=True, same_scene=same_scene)
