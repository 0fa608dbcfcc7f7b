"""Limits on what a denoiser may change. Frames are (C, H, W) in units of the noise's deviation."""

import cv2
import numpy as np

from rawvid.sensor.levels import colour_planes, local_mean

_RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
_ISOLATED = 6.0
_LARGEST_CHANGE, _NO_NOISE = 4.5, 6.5
"""A pixel's change is undone in part above the first, and wholly above the second."""
_MOST_POWER = 1.5
"""Taking away all of the noise has a power of one. The rest allows for chance, and for an estimate that is low."""
_MOST_DETAIL = 60.0
"""Under detail of this power the noise cannot be seen, and the least slip of a network is larger than it."""
_MOST_DEVELOPED_DETAIL = 0.7
"""The same for the output's detail in demosaiced footage."""
_EVENT_SIDE = 7
_CLEAR_LOSS, _CLEAR_FLASH, _SOME_LOSS = 4.5, 4.0, 2.0


def lone_points(frame: np.ndarray, cfa: str | None) -> np.ndarray:
    """True for each pixel that stands far above all its neighbours of the same colour."""
    found = np.zeros(frame.shape, bool)
    for plane, points in zip(colour_planes(frame, cfa), colour_planes(found, cfa), strict=True):
        values = np.ascontiguousarray(plane)
        highest = cv2.dilate(values, _RING, borderType=cv2.BORDER_REFLECT_101)
        if (values > highest + _ISOLATED).any():
            spread = highest - cv2.erode(values, _RING, borderType=cv2.BORDER_REFLECT_101)
            points[:] = values > highest + _ISOLATED + spread / 2
    return found


def without_points(frame: np.ndarray, points: np.ndarray, cfa: str | None) -> np.ndarray:
    """With the median of their neighbours in `points`. The frame may be in any units."""
    frame = frame.copy()
    for plane, chosen in zip(colour_planes(frame, cfa), colour_planes(points, cfa), strict=True):
        if chosen.any():
            # Repeating the border would give a point in a corner four of the nine votes.
            padded = cv2.copyMakeBorder(plane, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
            plane[chosen] = cv2.medianBlur(padded, 3)[1:-1, 1:-1][chosen]
    return frame


def significance(deviation: np.ndarray, side: int) -> np.ndarray:
    """(H, W): the mean of each square of (C, H, W), over the spread that noise gives such means."""
    means = cv2.blur(deviation.mean(0), (side, side), borderType=cv2.BORDER_CONSTANT)
    # Correlated noise averages out more slowly than white noise does.
    return means / max(1 / side / len(deviation) ** 0.5, 1.48 * float(np.median(np.abs(means[::4, ::4]))))


def patches(centres: np.ndarray, side: int) -> np.ndarray:
    """(H, W), from 0 to 1: the squares about the true `centres`, with a soft margin."""
    covered = cv2.dilate(centres.view(np.uint8), np.ones((side + 2, side + 2), np.uint8))
    return cv2.blur(covered.astype(np.float32), (3, 3))


def lost_light(noisy: np.ndarray, output: np.ndarray, beside: list[np.ndarray]) -> np.ndarray:
    """What `output` lacks where a patch lost more than noise could hold, or stands out from the frames `beside` it."""
    residue = (noisy - output).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
    lost = significance(residue, _EVENT_SIDE)
    centres = np.abs(lost) > _CLEAR_LOSS
    if beside:
        steps = [significance((noisy - other) / 2**0.5, _EVENT_SIDE) * np.sign(lost) for other in beside]
        centres |= (np.min(steps, 0) > _CLEAR_FLASH) & (np.abs(lost) > _SOME_LOSS)
    return np.stack([patches(centres, _EVENT_SIDE) * cv2.GaussianBlur(plane, (5, 5), 0.8) for plane in residue])


def _detail(frame: np.ndarray, cfa: str | None) -> np.ndarray:
    """The local power (H, W) of the finest diagonal detail. A lone point counts for little."""
    step = 2 if cfa else 1
    rows = frame - np.roll(frame, step, 1)
    return local_mean(np.minimum(np.square(rows - np.roll(rows, step, 2)).mean(0) / 4, 4 * _MOST_DETAIL))


def allowed_share(noisy: np.ndarray, output: np.ndarray, cfa: str | None) -> np.ndarray:
    """How much of the change to `output`, from 0 to 1 at each pixel, can be the removal of noise.

    If a change of power p takes away all the noise, the rest is damage, and the share 1 / p leaves the least error.
    """
    change = np.minimum(np.abs(output - noisy), _NO_NOISE)
    share = np.minimum((_NO_NOISE - change) / (_NO_NOISE - _LARGEST_CHANGE), 1)
    power = local_mean(np.square(change).mean(0))
    return share * (_MOST_POWER / np.maximum(power, _MOST_POWER) / (1 + np.square(_detail(noisy, cfa) / _MOST_DETAIL)))


def developed_share(noisy: np.ndarray, output: np.ndarray, beside: list[np.ndarray]) -> np.ndarray:
    """As `allowed_share`, for demosaiced frames: at their edges, a network takes the demosaicing's errors for noise.

    Where a frame `beside` this one shows the same, it can tell them apart.
    """
    detail = _detail(output, None) / _MOST_DEVELOPED_DETAIL
    if beside:
        step = np.min([local_mean(np.square(noisy - other).mean(0)) for other in beside], 0) / 2
        detail *= (step / _MOST_POWER - 1).clip(0, 1)
    return 1 / (1 + np.square(detail))
