"""What every format offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rawvid.datamodules.camera import Camera
from rawvid.errors import RawvidError
from rawvid.memory import require_memory

MOST_PIXELS = 250_000_000
MOST_FRAMES = 1_000_000
_FEWEST_ROWS = 4
_BYTES_A_PIXEL = 300
"""A little less than the peak memory of `denoise` grows by, for a mosaic."""

NewFrames = Callable[[int, int], np.ndarray]
"""From a track and a frame's number to the frame that takes its place."""


@dataclass(frozen=True)
class Track:
    """A file's frames that belong to one clip: all of them, or one channel, position or plane."""

    count: int
    size: tuple[int, int]
    """Rows and columns."""
    name: str = ""
    chroma: bool = False
    """A video's colour differences, which the camera's settings do not describe."""


def require_sane(path: Path, count: int, size: tuple[int, int]) -> None:
    height, width = size
    if height * width > MOST_PIXELS or count > MOST_FRAMES:
        raise RawvidError(
            f"{path}: declares {count:,} frame(s) of {width}x{height}, and the limits are "
            f"{MOST_PIXELS // 10**6} megapixels and {MOST_FRAMES:,} frames. It is probably damaged: copy it again."
        )
    if min(height, width) < _FEWEST_ROWS or not count:
        raise RawvidError(
            f"{path}: holds {count} frame(s) of {width}x{height}. Give at least one of 4x4, or move it away."
        )
    require_memory(height * width * _BYTES_A_PIXEL, f"{path}: a frame of {width}x{height}")


class Source(ABC):
    """One file, of one frame or of many. The constructor reads pixels only where they decide the layout."""

    suffixes: ClassVar[tuple[str, ...]]
    tracks: Sequence[Track]
    resumable: ClassVar[bool] = True
    """Whether finished frames are worth keeping on disk, uncompressed, until a file of many is whole.

    If not, `write` asks for each track's frames in order.
    """

    def __init__(self, path: Path, camera: Camera) -> None:
        self.path, self.camera = path, camera

    @property
    def count(self) -> int:
        return self.tracks[0].count

    @property
    def size(self) -> tuple[int, int]:
        return self.tracks[0].size

    @property
    def stacked(self) -> bool:
        """Whether the file holds whole clips, not one frame of each."""
        return any(track.count > 1 for track in self.tracks)

    @abstractmethod
    def read(self, index: int, track: int = 0) -> np.ndarray:
        """(H, W) or (H, W, 3), in the file's units. Packed Bayer comes as a mosaic."""

    @abstractmethod
    def write(self, path: Path, frames: NewFrames) -> None:
        """This file again, with `frames` in place of its own."""

    def require_unambiguous(self) -> None:  # noqa: B027
        """Refuse a layout that the pixels cast doubt on. Called for each clip's first file."""

    def require_writable(self) -> None:  # noqa: B027
        """Refuse, before any work, a file whose like cannot be written."""

    def known(self) -> dict[str, Any]:
        """Whichever of cfa, black, white and white_balance the file records."""
        return {}

    def pattern(self, cfa: str | None) -> str | None:
        """The pattern of what `read` gives, if the setting is `cfa`."""
        return cfa

    def black_offsets(self) -> np.ndarray | None:
        """How far each pixel's black level lies above the known `black`, (H, W); None if none does."""
        return None

    def notes(self) -> list[str]:
        """What the user should be told about how this file is read or written."""
        return []

    def output_camera(self) -> Camera:
        """The settings with which the output is read as this file was."""
        return self.camera

    def output_suffix(self, as_float: bool) -> str:
        return self.path.suffix
