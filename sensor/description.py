"""How to read a frame's numbers."""

from dataclasses import dataclass

import numpy as np

_NO_DATA = np.float32(1e30)


def has_data(frame: np.ndarray) -> np.ndarray:
    """False at NaN and infinity, and at the huge numbers that some programs write in their place."""
    return np.abs(frame) < _NO_DATA


@dataclass(frozen=True)
class Sensor:
    cfa: str | None = None
    """The top-left 2x2 cell row by row, such as "GBRG"; None for grey or RGB."""
    black: float = 0.0
    white: float = 1.0
    channels: int = 1
    white_balance: tuple[float, float, float] | None = None
    """Red, green and blue gains, where known."""

    def normalise(self, values: np.ndarray) -> np.ndarray:
        """DN to float32 with black at 0 and white at 1, unclipped."""
        return (values.astype(np.float32) - np.float32(self.black)) / np.float32(self.white - self.black)

    def to_dn(self, values: np.ndarray) -> np.ndarray:
        return values * np.float32(self.white - self.black) + np.float32(self.black)
