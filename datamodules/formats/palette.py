"""Palettes that only shade one colour, so that a picture's indices stand for grey values."""

from dataclasses import dataclass

import numpy as np

_ROUNDING = 2.0
"""How far from one line the colours may lie, in steps of 1/255."""


@dataclass(frozen=True)
class Ramp:
    levels: np.ndarray
    """Each index's grey value."""

    @classmethod
    def of(cls, colours: np.ndarray) -> "Ramp | None":
        """From RGB (N, 3) in 0 to 255. None for a palette of several colours."""
        colours = colours.astype(float)
        spread = colours - colours.mean(0)
        direction = np.linalg.svd(spread, full_matrices=False)[2][0]
        if np.abs(spread - np.outer(spread @ direction, direction)).max() > _ROUNDING:
            return None
        brightness = colours[:, np.abs(direction).argmax()]
        steps = np.diff(brightness)
        # A look-up table in order only displays the measured values; an optimised palette holds them, and may
        # be sorted too, then padded with black.
        in_order = len(colours) == 256 and ((steps >= 0).all() or (steps <= 0).all())
        padded = not brightness[-2:].any()
        return cls((np.arange(256) if in_order and not padded else brightness.round()).astype(np.uint8))

    def values(self, indices: np.ndarray) -> np.ndarray:
        return self.levels[indices]

    def indices(self, values: np.ndarray) -> np.ndarray:
        nearest = np.abs(np.arange(256)[:, None] - self.levels.astype(int)).argmin(1)
        return nearest.astype(np.uint8)[values]
