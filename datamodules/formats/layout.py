"""What the axes of an array mean, and the clips and frames that follow from that.

T counts frames, Y rows and X columns. S holds grey or RGB, perhaps with alpha, and B the four planes of packed Bayer.
Any other letter, such as C or Z, counts separate clips.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from rawvid.datamodules.formats.source import Track
from rawvid.sensor.bayer import PATTERNS

Selection = tuple[Any, ...]
_WITHIN_FRAME = "YXSB"


def mosaic_pattern(order: str) -> str:
    """The mosaic that planes in this order are laid out as."""
    return order if order in PATTERNS else "RGGB"


def _sites(order: str) -> list[tuple[slice, slice]]:
    """Where each plane lies in the mosaic. The first green is the upper one."""
    free: list[str | None] = list(mosaic_pattern(order))
    sites = []
    for colour in order:
        place = free.index(colour)
        free[place] = None
        sites.append((slice(place // 2, None, 2), slice(place % 2, None, 2)))
    return sites


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    axes: str
    order: str = "RGGB"
    """The colours along B."""
    inferred: bool = False
    """Whether this is a guess that the user should know of."""

    def length(self, letter: str) -> int:
        return self.shape[self.axes.index(letter)] if letter in self.axes else 1

    @property
    def has_alpha(self) -> bool:
        return self.length("S") in (2, 4)

    @property
    def size(self) -> tuple[int, int]:
        scale = 2 if "B" in self.axes else 1
        return scale * self.length("Y"), scale * self.length("X")

    @cached_property
    def _clip_axes(self) -> list[int]:
        return [axis for axis, letter in enumerate(self.axes) if letter not in f"T{_WITHIN_FRAME}"]

    @cached_property
    def _clips(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self._clip_axes)

    @property
    def total_frames(self) -> int:
        return math.prod(self._clips) * self.length("T")

    def tracks(self, prefix: str = "") -> list[Track]:
        def name(clip: tuple[int, ...]) -> str:
            places = zip(self._clip_axes, clip, strict=True)
            return " ".join(f"{self.axes[axis]}{place + 1}" for axis, place in places if self.shape[axis] > 1)

        return [
            Track(self.length("T"), self.size, f"{prefix} {name(clip)}".strip()) for clip in np.ndindex(self._clips)
        ]

    def select(self, track: int, index: int) -> Selection:
        """The part of the array that holds one frame."""
        clip = iter(np.unravel_index(track, self._clips))
        return tuple(
            slice(None) if letter in _WITHIN_FRAME else index if letter == "T" else int(next(clip))
            for letter in self.axes
        )

    def _track_at(self, place: Selection) -> int:
        track = 0
        for axis in self._clip_axes:
            track = track * self.shape[axis] + place[axis]
        return track

    def planes(self, part: np.ndarray) -> np.ndarray:
        """A view (H, W, planes) of what `select` chose."""
        letters = [letter for letter in self.axes if letter in _WITHIN_FRAME]
        return np.atleast_3d(part.transpose([letters.index(letter) for letter in _WITHIN_FRAME if letter in letters]))

    def frame(self, part: np.ndarray) -> np.ndarray:
        """(H, W) or (H, W, 3), from what `select` chose."""
        planes = self.planes(part)
        if "B" not in self.axes:
            return np.array(planes[..., :3] if planes.shape[2] >= 3 else planes[..., 0])
        mosaic = np.empty(self.size, part.dtype)
        for plane, site in enumerate(_sites(self.order)):
            mosaic[site] = planes[..., plane]
        return mosaic

    def _put(self, part: np.ndarray, frame: np.ndarray) -> None:
        colours = np.dstack([frame[site] for site in _sites(self.order)]) if "B" in self.axes else np.atleast_3d(frame)
        self.planes(part)[..., : colours.shape[2]] = colours

    @property
    def depth(self) -> int:
        """How many axes come before those within a frame."""
        return min(self.axes.index(letter) for letter in _WITHIN_FRAME if letter in self.axes)

    def pages(
        self, depth: int, original: Callable[[Selection], np.ndarray], frames: Callable[[int, int], np.ndarray]
    ) -> Iterator[tuple[Selection, np.ndarray]]:
        """The array with new `frames`, in pieces: one for each index of its first `depth` axes, in order."""
        if depth > self.depth:  # each frame lies in several pieces
            for outer, block in self.pages(self.depth, original, frames):
                for inner in np.ndindex(self.shape[self.depth : depth]):
                    yield (*outer, *inner), block[inner]
            return
        rest = zip(self.axes[depth:], self.shape[depth:], strict=True)
        choices: list[Any] = [[slice(None)] if letter in _WITHIN_FRAME else range(length) for letter, length in rest]
        for outer in np.ndindex(self.shape[:depth]):
            page = None
            for inner in product(*choices):
                place = (*outer, *inner)
                frame = frames(self._track_at(place), place[self.axes.index("T")] if "T" in self.axes else 0)
                if page is None:
                    kept = original(outer) if self.has_alpha else np.zeros(self.shape[depth:], frame.dtype)
                    page = kept.astype(frame.dtype, order="C")
                self._put(page[inner], frame)
            assert page is not None
            yield outer, page
