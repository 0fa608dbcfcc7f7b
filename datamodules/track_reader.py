"""One track's frames as a denoiser needs them, and back: no gaps, and one black level for all pixels."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats import REMEDY, open_source
from rawvid.errors import RawvidError, reading
from rawvid.memory import holding_frames_of
from rawvid.sensor.description import Sensor, has_data
from rawvid.sensor.levels import quantise


def _fill_plane(plane: np.ndarray) -> None:
    gaps = ~has_data(plane)
    if gaps.all():
        plane[:] = 0
    elif gaps.any():
        nearest = scipy.ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)[:, gaps]
        mirrored = (2 * nearest - np.nonzero(gaps)).clip(0, np.array(plane.shape)[:, None] - 1)
        plane[gaps] = plane[tuple(np.where(gaps[tuple(mirrored)], nearest, mirrored))]


def filled(frame: np.ndarray, mosaic: bool) -> np.ndarray:
    """Pixels without data give way to the picture beside them, mirrored, so that its noise goes on unchanged."""
    if frame.dtype.kind != "f" or has_data(frame).all():
        return frame
    frame = frame.copy()
    sites = [frame[row::2, column::2] for row in range(2) for column in range(2)]
    for plane in sites if mosaic else np.atleast_3d(frame).transpose(2, 0, 1):
        _fill_plane(plane)
    return frame


def with_gaps_of(original: np.ndarray, frame: np.ndarray) -> np.ndarray:
    return np.where(has_data(original), frame, original.astype(frame.dtype))


def stored_frame(path: Path, camera: Camera, index: int, track: int) -> np.ndarray:
    with holding_frames_of(path), reading(path, REMEDY):
        source = open_source(path, camera)
        frame = source.read(index if source.stacked else 0, track)
    if frame.dtype.kind == "f" and not has_data(frame).any():
        where = f" in frame {index}" if source.stacked else ""
        raise RawvidError(
            f"{path}: holds NaN or infinity alone{where}, or values of 1e30 or more. "
            "Remove that frame, or export it again."
        )
    return frame.astype(frame.dtype.newbyteorder("="), copy=False)


@dataclass(frozen=True)
class TrackReader:
    """A `Decoder`."""

    camera: Camera
    track: int
    sensor: Sensor
    uneven_black: bool
    """If so, frames come as floats, less each pixel's own offset."""
    like: tuple[tuple[int, ...], str, Any] = field(repr=False)
    """The first frame's shape, type and recorded pattern."""

    def _stored(self, path: Path, index: int) -> np.ndarray:
        frame = stored_frame(path, self.camera, index, self.track)
        source = open_source(path, self.camera)
        if (frame.shape, frame.dtype.name) != self.like[:2]:
            remedy = f"Split it at frame {index}" if source.stacked else "Put each kind of frame in a folder of its own"
            raise RawvidError(
                f"{path}: holds {frame.dtype} of shape {frame.shape}, but its clip begins with {self.like[1]} of shape "
                f"{self.like[0]}. {remedy}."
            )
        if (cfa := source.known().get("cfa")) != self.like[2]:
            raise RawvidError(
                f"{path}: is {cfa}, but its clip begins as {self.like[2]}. Give each camera its own folder."
            )
        return frame

    def _black_offsets(self, path: Path, stored: np.ndarray) -> np.ndarray:
        """None at blown pixels, which must stay at white to be known for that."""
        with reading(path, REMEDY):
            offsets = open_source(path, self.camera).black_offsets()
        return np.where(stored >= self.sensor.white, np.float32(0), np.float32(0) if offsets is None else offsets)

    def __call__(self, path: Path, index: int) -> np.ndarray:
        stored = self._stored(path, index)
        frame = filled(stored, mosaic=bool(self.sensor.cfa))
        return frame - self._black_offsets(path, stored) if self.uneven_black else frame

    def denoised_type(self, dtype: np.dtype) -> np.dtype:
        """What `restore` needs from the denoiser, for an output of `dtype`."""
        return np.dtype("float32") if self.uneven_black else dtype

    def restore(self, path: Path, index: int, frame: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """A denoised frame in its file's own terms."""
        if self.uneven_black:
            frame = frame + self._black_offsets(path, self._stored(path, index))
            frame = quantise(frame[None], dtype, self.sensor.cfa, index)[0]
        return with_gaps_of(self._stored(path, index), frame) if self.like[1].startswith("float") else frame
