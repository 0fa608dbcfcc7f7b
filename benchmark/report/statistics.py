"""Whether one method is better than another, given that both seeds and sequences are samples."""

from typing import Any

import numpy as np
import scipy.special

FEWEST_TO_JUDGE = 3


def paired_interval(differences: np.ndarray) -> tuple[float, float] | None:
    """A 95 % t interval for the mean of (seeds, sequences) differences; None with only one of either.

    The variances of the seed means and of the sequence means add, with Satterthwaite's degrees of freedom.
    That counts their interaction twice, so the interval errs on the wide side.
    """
    counts = np.array(differences.shape)
    if counts.min() < 2:
        return None
    variances = np.array([differences.mean(1).var(ddof=1), differences.mean(0).var(ddof=1)]) / counts
    mean, variance = float(differences.mean()), variances.sum()
    if variance == 0:
        return mean, mean
    freedom = 1 / ((variances / variance) ** 2 / (counts - 1)).sum()
    half = float(scipy.special.stdtrit(freedom, 0.975) * np.sqrt(variance))
    return mean - half, mean + half


def compare(differences: np.ndarray) -> dict[str, Any]:
    seeds, sequences = differences.shape
    interval = paired_interval(differences)
    few = [
        f"{name} ({count})" for name, count in (("seeds", seeds), ("sequences", sequences)) if count < FEWEST_TO_JUDGE
    ]
    if few or not interval:
        verdict = f"too few {' and '.join(few)} to say"
    else:
        verdict = "better" if interval[0] > 0 else "worse" if interval[1] < 0 else "no clear difference"
    return {"psnr_difference": float(differences.mean()), "interval": interval and list(interval), "verdict": verdict}
