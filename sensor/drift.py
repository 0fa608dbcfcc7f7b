"""How far a still scene has moved."""

import cv2
import numpy as np

_SIDE = 1024
_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)


def _central_cells(mosaic: np.ndarray) -> np.ndarray:
    """The means of 2x2 cells, in which a Bayer pattern cancels."""
    top, left = (max(0, size - _SIDE) // 2 for size in mosaic.shape)
    centre = np.ascontiguousarray(mosaic[top : top + _SIDE, left : left + _SIDE], np.float32)
    return cv2.resize(centre, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def drift(reference: np.ndarray, frame: np.ndarray) -> float | None:
    """The shift in pixels between the centres of two mosaics (H, W); None if they have too little in common."""
    start = np.eye(2, 3, dtype=np.float32)
    try:
        _, found = cv2.findTransformECC(
            _central_cells(reference), _central_cells(frame), start, cv2.MOTION_TRANSLATION, _CRITERIA
        )
    except cv2.error:
        return None
    return 2 * float(np.hypot(*found[:, 2]))
