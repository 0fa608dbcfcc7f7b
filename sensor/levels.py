"""Keeping a frame's brightness and colour through denoising."""

from functools import cache

import cv2
import numpy as np

_BLOCK = 16
_DITHER_SIDE = 256
_WORTH_DITHERING, _WORTH_KEEPING_COUNTS = (1.3, 2), (0.7, 0.92)
"""The power that denoising took away, over what dither would add: from none of it to all."""
_SHIFTS_THE_MEAN = 0.5
_RELUCTANCE = 0.15
"""Without dither, a pixel keeps its code until it is this much past half way to the next."""
_ROUNDING = 4 * np.finfo(np.float32).eps
_FEWEST_SATURATED = np.ones((3, 3), np.uint8)


def colour_planes(frame: np.ndarray, cfa: str | None) -> list[np.ndarray]:
    """Views of a frame (C, H, W)."""
    return [frame[0, row::2, column::2] for row in range(2) for column in range(2)] if cfa else list(frame)


def local_mean(plane: np.ndarray, block: int = 8) -> np.ndarray:
    """A smooth mean of (H, W) over about four blocks each way."""
    height, width = plane.shape
    coarse = cv2.resize(plane, (-(-width // block), -(-height // block)), interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(coarse, (5, 5), 1, borderType=cv2.BORDER_REFLECT), (width, height))


def keep_levels(output: np.ndarray, noisy: np.ndarray, cfa: str | None) -> None:
    """Give each plane of `output` the local means of `noisy`, and its blown highlights. Both are normalised (C, H, W).

    The means span some thousands of pixels, so they bring back next to no noise. A network cannot then tint the
    shadows, nor pull a highlight below white, where a raw developer would colour it.
    """
    for plane, source in zip(colour_planes(output, cfa), colour_planes(noisy, cfa), strict=True):
        np.maximum(plane, min(source.min(), 0), out=plane)
        height, width = plane.shape
        size = -(-width // _BLOCK), -(-height // _BLOCK)
        errors, light = (cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in (source - plane, np.abs(plane)))
        # A highlight's error is larger than all the light in the shadows beside it.
        weights = 1 / (light + np.median(light) + 1e-6) ** 2
        total, weight = (
            cv2.GaussianBlur(x, (0, 0), 1, borderType=cv2.BORDER_REFLECT) for x in (errors * weights, weights)
        )
        plane += cv2.resize(total / weight, (width, height), interpolation=cv2.INTER_LINEAR)
        np.minimum(plane, brightest := max(source.max(), 1), out=plane)
        if (saturated := (source == 1) | (source == brightest)).any():
            blown = cv2.morphologyEx(saturated.view(np.uint8), cv2.MORPH_OPEN, _FEWEST_SATURATED).view(bool)
            plane[blown] = source[blown]


@cache
def _thresholds() -> np.ndarray:
    """Evenly spread over (0, 1), with little at the low frequencies that the eye sees."""
    white = np.random.default_rng(0).random((_DITHER_SIDE, _DITHER_SIDE), np.float32)
    ranks = (white - cv2.GaussianBlur(white, (0, 0), 1)).argsort(None).argsort().reshape(white.shape)
    return ((ranks + 0.5) / ranks.size).astype(np.float32)


def _plan_dither(values: np.ndarray, noisy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For a plane: the values to write, and how strongly to dither each, from 0 to 1.

    Dither adds noise, so denoising must have taken more away. Failing that, a pixel is rounded; or where rounding would
    shift the local mean, as with sparse counts, it goes back to its noisy value.
    """
    rounding, removed = values.round() - values, noisy - values
    added = np.abs(rounding) * (1 - np.abs(rounding))
    shifts = np.abs(local_mean(rounding)) > _SHIFTS_THE_MEAN * local_mean(added)
    kept, strength = (
        float(np.interp(np.vdot(removed * where, removed) / (np.vdot(added, where) + 1e-12), worth, (0, 1)))
        for where, worth in ((shifts, _WORTH_KEEPING_COUNTS), (~shifts, _WORTH_DITHERING))
    )
    back = np.where(shifts, (1 - kept) * removed, (1 - strength) * removed.clip(-_RELUCTANCE, _RELUCTANCE))
    return values + back, np.where(shifts, 1, strength)


def quantise(
    values: np.ndarray, dtype: np.dtype, cfa: str | None, seed: int, noisy: np.ndarray | None = None
) -> np.ndarray:
    """Denoised DN (C, H, W) as `dtype`. Integers are dithered, as rounding bands shadows and loses sparse counts.

    Given the `noisy` frame, parts that hardly changed get no dither.
    """
    if dtype.kind == "f":
        return values.astype(dtype)
    values = values.astype(np.float64 if dtype.itemsize > 2 else np.float32)
    strengths = np.ones_like(values)
    # Dither adds a variance of a quarter at most, so ordinary noise needs no closer look.
    if noisy is not None and np.square(values - noisy).mean() < _WORTH_DITHERING[1] / 4:
        for plane, source, strength in zip(*(colour_planes(x, cfa) for x in (values, noisy, strengths)), strict=True):
            plane[:], strength[:] = _plan_dither(plane, source)
    nearest, shift = values.round(), np.random.default_rng(seed).integers(_DITHER_SIDE, size=2).tolist()
    tile = np.roll(_thresholds(), shift, (0, 1)) - 0.5
    # What was a whole number before it was normalised, such as a blown highlight, stays that.
    fractions = np.where(np.abs(values - nearest) > _ROUNDING * np.abs(nearest), values - nearest, 0)
    for plane, strength in zip(colour_planes(fractions, cfa), colour_planes(strengths, cfa), strict=True):
        height, width = plane.shape
        plane += (
            0.5 + strength * np.tile(tile, (-(-height // _DITHER_SIDE), -(-width // _DITHER_SIDE)))[:height, :width]
        )
    return (nearest + np.floor(fractions)).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
