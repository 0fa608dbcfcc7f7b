"""Which common assumptions about noise some frames break."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from rawvid.sensor import correlation

Assumption = Literal["independent pixels", "independent frames", "unclipped noise"]
_FEWEST_ROWS = 24
PAIRS, SIDE = 4, 2048
"""This many pairs of frames, of this size at most, are evidence enough."""
_TESTS: dict[str, tuple[float, Assumption, str]] = {
    "spatial": (0.1, "independent pixels", "spatial correlation"),
    "row": (0.03, "independent pixels", "row noise"),
    "fixed_pattern": (0.15, "independent frames", "fixed-pattern noise"),
    "clipped": (0.25, "unclipped noise", "clipping at black"),
}
"""For each measure: its limit, what it breaks above that, and its name."""


@dataclass(frozen=True)
class Diagnosis:
    """What the frames are too few or too small for is None."""

    correlations: dict[str, float] | None
    at_black: float
    at_white: float

    def against(self, assumptions: Iterable[Assumption]) -> list[str]:
        """The findings that break any of these."""
        measures = (self.correlations or {}) | {"clipped": self.at_black}
        # Moving texture adds to both, but to the neighbours' correlation more.
        if measures.get("row", 0) <= measures.get("spatial", 0):
            measures["row"] = 0
        return [
            name
            for key, (limit, broken, name) in _TESTS.items()
            if broken in assumptions and measures.get(key, 0) > limit
        ]


def diagnose(pairs: Iterable[Tensor]) -> Diagnosis:
    """From normalised pairs of consecutive frames (2, C, H, W), or single ones."""
    blocks, clipped = [torch.empty(3, 0, correlation.BLOCK, correlation.BLOCK)], []
    for frames in pairs:
        clipped.append([x.float().mean().item() for x in (frames == frames.min().clamp(max=0), frames >= 1)])
        if min(frames.shape[-2:]) >= _FEWEST_ROWS and len(frames) == 2:
            blocks.append(correlation.flat_blocks(*frames))
    flat = torch.cat(blocks, 1)
    return Diagnosis(
        correlation.correlations(flat) if flat.shape[1] else None,
        *np.mean(clipped, 0).tolist(),
    )
