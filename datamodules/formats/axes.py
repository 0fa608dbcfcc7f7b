"""Choosing a `Layout`: by the `axes` setting, else by what the file declares, else by its pixels."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats.layout import Layout, Selection
from rawvid.datamodules.formats.source import require_sane
from rawvid.errors import RawvidError
from rawvid.sensor.bayer import PATTERNS

Fetch = Callable[[Selection], np.ndarray]
UNKNOWN = "Q"
CHANNELS = "c"
"""Channels that have names or colours, and so are no mislabelled frames."""
_LETTERS = "T frames, C separate channels, Y rows, X columns, S RGB and alpha, B packed Bayer planes"
_GRID = 8


def array_axes(shape: tuple[int, ...]) -> str:
    """All that a bare array's shape says."""
    picture = "YX" if len(shape) < 3 or shape[-1] > 4 else "YXC" if shape[-1] == 2 else "YXS"
    return UNKNOWN * (len(shape) - len(picture)) + picture


def _detail(plane: np.ndarray) -> np.ndarray:
    """The finest diagonal detail, which is mostly noise, at that noise's scale."""
    return (plane[:-1, :-1] - plane[1:, :-1] - plane[:-1, 1:] + plane[1:, 1:]) / 2


def is_alpha(planes: np.ndarray) -> bool:
    """Whether the last of (H, W, planes) is a matte. A sensor's plane has noise of its own."""
    planes = np.nan_to_num(planes.astype(np.float32))
    *colours, last = (_detail(plane).ravel() for plane in planes.transpose(2, 0, 1))
    two_levels = np.isin(planes[..., -1], (planes[..., -1].min(), planes[..., -1].max())).all()
    if two_levels or np.mean(last != 0) < 0.1 or np.abs(last).mean() < 0.25 * np.abs(colours).mean(1).min():
        return True
    unexplained = last - np.linalg.lstsq(np.transpose(colours), last)[0] @ colours  # a key holds the colours' noise
    return bool(unexplained.var() < 0.05 * last.var())


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two pictures could follow each other in a clip."""
    before, after = (cv2.resize(x, (_GRID, _GRID), interpolation=cv2.INTER_AREA) for x in (first, second))
    noise = np.mean(_detail(first) ** 2) * _GRID**2 / first.size
    return bool(np.mean((before - after) ** 2) <= 0.5 * min(before.var(), after.var()) + 4 * noise)


def _colour_spreads(pictures: list[np.ndarray]) -> tuple[float, float]:
    """How much the means differ within the 2x2 cell, and between the pictures, relative to their contrast."""
    cells = np.array([[x[row::2, column::2].mean() for row in (0, 1) for column in (0, 1)] for x in pictures])
    contrast = np.mean([picture.std() for picture in pictures]) or 1.0
    return float(np.ptp(cells, axis=1).mean() / contrast), float(np.ptp(cells.mean(1)) / contrast)


class _Guess:
    """The axes, as they are settled one by one."""

    def __init__(self, shape: tuple[int, ...], declared: str, cfa: str | None, fetch: Fetch) -> None:
        self.shape, self.cfa, self.fetch, self.inferred = shape, cfa, fetch, False
        self.mosaic = cfa not in (None, "none")
        self.axes = [
            letter if size > 1 or letter in "YX" else "C" for letter, size in zip(declared, shape, strict=True)
        ]

    def find(self, letters: str) -> list[int]:
        return [axis for axis, letter in enumerate(self.axes) if letter in letters and self.shape[axis] > 1]

    def pictures(self, along: int, count: int) -> list[np.ndarray]:
        first: list[slice | int] = [slice(None) if letter in "YX" else 0 for letter in self.axes]
        parts = (self.fetch((*first[:along], place, *first[along + 1 :])) for place in range(count))
        return [np.nan_to_num(part.astype(np.float32), posinf=0, neginf=0) for part in parts]

    def settle_samples(self) -> None:
        for axis in self.find("S"):
            # tifffile saves a stack of three or four frames as the planes of one RGB picture.
            count, planar = self.shape[axis], axis < self.axes.index("Y")
            if self.mosaic and count in (3, 4) and planar:
                self.axes[axis] = UNKNOWN
            elif self.mosaic and count == 4:
                self.axes[axis] = "B"
            elif count > 4:
                self.axes[axis] = "C"
            elif self.cfa == "none" and count != 3 and not is_alpha(np.dstack(self.pictures(axis, count))):
                self.axes[axis], self.inferred = "C", True

    def settle_bayer_planes(self) -> None:
        axis = self.axes.index("Y") - 1
        if (
            not self.mosaic
            or self.find("SB")
            or axis not in self.find(f"CZ{CHANNELS}{UNKNOWN}")
            or self.shape[axis] != 4
        ):
            return
        if self.cfa not in PATTERNS:
            self.axes[axis] = "B"
            return
        within, between = _colour_spreads(self.pictures(axis, 4))
        if len(self.find(f"TCZ{CHANNELS}{UNKNOWN}")) > 1:
            packed = within < max(3 * between, 0.1)
        else:  # four mosaic frames are as common
            packed = self.inferred = between > max(3 * within, 0.05)
        if packed:
            self.axes[axis] = "B"

    def settle_time(self) -> bool:
        """False if several axes could count the frames."""
        if self.find("T"):
            return True
        # ImageJ calls the frames of a plain stack slices.
        if candidates := self.find(UNKNOWN) or self.find("Z"):
            self.axes[candidates[0]] = "T"
        elif len(channels := self.find("C")) == 1:  # and tifffile, unless told, calls them channels
            self.inferred = True
            if channels[0] < self.axes.index("Y") and _alike(*self.pictures(channels[0], 2)):
                self.axes[channels[0]] = "T"
        return len(candidates) <= 1


def _given_axes(path: Path, shape: tuple[int, ...], axes: str) -> str:
    """Axes of length 1 need no letter."""
    if len(axes) != len(shape) and len(axes) == sum(size > 1 for size in shape):
        letters = iter(axes)
        axes = "".join(next(letters) if size > 1 else "C" for size in shape)
    sizes = dict(zip(axes, shape, strict=False))
    if len(axes) != len(shape) or sizes.get("B", 4) != 4 or sizes.get("S", 1) > 4:
        raise RawvidError(f"{path}: has shape {shape}, which axes {axes} does not fit. Give each a letter: {_LETTERS}.")
    return axes


def choose_layout(path: Path, shape: tuple[int, ...], declared: str, camera: Camera, fetch: Fetch) -> Layout:
    if len(shape) < 2:
        raise RawvidError(f"{path}: has shape {shape}. Save (rows, columns) or (frames, rows, columns).")
    order = camera.cfa if camera.cfa and camera.cfa != "none" else "RGGB"
    if camera.axes:
        layout = Layout(shape, _given_axes(path, shape, camera.axes), order)
    else:
        require_sane(path, min(1, *shape), Layout(shape, declared).size)
        guess = _Guess(shape, declared, camera.cfa, fetch)
        guess.settle_samples()
        guess.settle_bayer_planes()
        if not guess.settle_time():
            raise RawvidError(
                f"{path}: has shape {shape}, and does not say which axis counts the frames. "
                f"Name the axes, as in --axes TCYX: {_LETTERS}."
            )
        # MATLAB and NumPy's dstack put the frames last.
        doubtful = declared == f"{UNKNOWN}YX" and 2 * shape[2] < min(shape[:2])
        layout = Layout(shape, "".join(guess.axes).upper(), order, guess.inferred or doubtful)
    require_sane(path, layout.total_frames, layout.size)
    return layout
