"""Whether a picture contradicts the Bayer pattern that it is said to have."""

import cv2
import numpy as np

_BLUR = 4
_FEWEST_ROWS = 32
_CLEARLY = 3
_NO_COLOUR = 30


def _strength(values: np.ndarray) -> float:
    """Of the local mean. Noise and texture add the same to every one that is compared."""
    margin = 3 * _BLUR
    return float(np.abs(cv2.GaussianBlur(values, (0, 0), _BLUR)[margin:-margin, margin:-margin]).mean())


def contradiction(frame: np.ndarray, cfa: str | None) -> str | None:
    """What speaks against `cfa` in a frame (H, W), or None. Red and blue cannot be told apart.

    The two greens of a cell agree in their local means, and red and blue do not.
    """
    if min(frame.shape) < _FEWEST_ROWS:
        return None
    rows, columns = (1 - 2 * (np.arange(size, dtype=np.float32) % 2) for size in frame.shape)
    across, down = frame * columns, frame * rows[:, None]
    falling, rising = _strength(across + down), _strength(across - down)
    between = _strength(across * rows[:, None]) * 2**0.5
    patterns = "GRBG or GBRG" if rising > _CLEARLY * falling else "RGGB or BGGR" if falling > _CLEARLY * rising else ""
    if patterns:
        return None if cfa and cfa in patterns else f"the picture's greens lie as in {patterns}"
    if cfa is None:
        return "the picture looks like a Bayer mosaic" if between > 2 * _CLEARLY * max(falling, rising) else None
    colourless = _strength(frame - frame.mean()) > _NO_COLOUR * max(falling, rising, between)
    return "the picture shows no colour pattern, as if it were grey" if colourless else None
