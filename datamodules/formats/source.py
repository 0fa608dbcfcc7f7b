"""What every format offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from rawvid.errors import RawvidError

MOST_PIXELS = 250_000_000
MOST_FRAMES = 1_000_000
_FEWEST_ROWS = 4


class Source(ABC):
    """One file, of one frame or of many. The constructor reads no pixels."""

    suffixes: ClassVar[tuple[str, ...]]
    count: int = 1
    size: tuple[int, int]
    """Rows and columns."""
    resumable: ClassVar[bool] = True
    """Whether finished frames are worth keeping on disk, uncompressed, until a file of many is whole."""

    def __init__(self, path: Path, dataset: str | None) -> None:
        self.path = path

    @abstractmethod
    def read(self, index: int) -> np.ndarray:
        """(H, W) or (H, W, 3), as stored."""

    @abstractmethod
    def write(self, path: Path, frames: Iterator[np.ndarray]) -> None:
        """A file like this one, with these `count` frames in place of its own."""

    def require_writable(self) -> None:  # noqa: B027
        """Refuse, before any work, a file whose like cannot be written."""

    def known(self) -> dict[str, Any]:
        """Whichever of cfa, black, white and white_balance the file records."""
        return {}

    @staticmethod
    def output_suffix(path: Path, as_float: bool) -> str:
        return path.suffix

    def take_shape(self, shape: Sequence[int]) -> bool:
        """Set `count` and `size` from an array's shape. Returns whether its first axis counts frames."""
        axes = list(shape[:-1] if len(shape) > 2 and shape[-1] in (1, 3) else shape)
        if len(axes) not in (2, 3) or (len(shape) > 2 and shape[-1] == 4):
            raise RawvidError(
                f"{self.path}: has shape {tuple(shape)}. Save (rows, columns) or (frames, rows, columns), with a last "
                "axis of 3 for RGB; a Bayer frame must be one mosaic, not four planes."
            )
        self.count, self.size = axes[0] if len(axes) == 3 else 1, (axes[-2], axes[-1])
        return len(axes) == 3

    def require_sane(self) -> None:
        (height, width), count = self.size, self.count
        if height * width > MOST_PIXELS or count > MOST_FRAMES:
            raise RawvidError(
                f"{self.path}: declares {count:,} frame(s) of {width}x{height}, and the limits are "
                f"{MOST_PIXELS // 10**6} megapixels and {MOST_FRAMES:,} frames. It is probably damaged: copy it again."
            )
        if min(height, width) < _FEWEST_ROWS or not count:
            raise RawvidError(
                f"{self.path}: holds {count} frame(s) of {width}x{height}. Give at least one of 4x4, or move it away."
            )
