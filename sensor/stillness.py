"""Finding where a long run of frames shows one unchanging scene, whose mean is then cleaner than any recurrence."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rawvid.sensor.safeguards import local_mean, patches, significance

_SLOW_CHANGE = (0.04, 0.08)
"""As shares of the noise's variance: up to the first a place is still, and from the second it is not."""
_ALL_CHANGE = (1.5, 2.0)
_EVENT_SIDES, _SIGNIFICANT = (1, 3, 7, 21), 5.0
_BLOCK = 4


@dataclass(frozen=True)
class Stack:
    """What a run of frames has in common. Each is (C, H, W)."""

    mean: np.ndarray
    variance: np.ndarray
    step_variance: np.ndarray
    """Half the mean square of the change from one frame to the next. Unlike `variance`, it ignores drift."""

    @classmethod
    def of(cls, frames: Iterable[np.ndarray]) -> "Stack":
        """From two frames or more, one at a time."""
        stream = iter(frames)
        first = previous = next(stream)
        total, squares, steps, count = np.zeros_like(first), np.zeros_like(first), np.zeros_like(first), 1
        for frame in stream:
            change = frame - first
            total += change
            squares += np.square(change)
            steps += np.square(frame - previous)
            previous, count = frame, count + 1
        return cls(first + total / count, (squares - total**2 / count) / (count - 1), steps / (2 * (count - 1)))

    def stillness(self, expected: np.ndarray) -> np.ndarray:
        """(H, W), from 0 to 1, if the noise alone has the variance `expected` (C, H, W)."""
        variance, steps = (local_mean((x / expected).mean(0), _BLOCK) for x in (self.variance, self.step_variance))
        steady = np.interp((variance - steps) / (steps + 1e-6), _SLOW_CHANGE, (1, 0))
        return (steady * np.interp(variance, _ALL_CHANGE, (1, 0))).astype(np.float32)


def uneventful(deviation: np.ndarray) -> np.ndarray:
    """(H, W), from 0 to 1: where a frame's `deviation` (C, H, W) from the mean, in units of noise, is just noise."""
    return 1 - np.max([patches(np.abs(significance(deviation, side)) > _SIGNIFICANT, side) for side in _EVENT_SIDES], 0)
