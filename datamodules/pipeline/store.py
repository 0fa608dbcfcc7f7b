"""The frame store: one HDF5 file to a clip, in small chunks, so that a crop never reads a whole frame."""

import hashlib
import json
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from weakref import WeakSet

import h5py
import numpy as np
import torch
from torch import Tensor

from rawvid.errors import RawvidError, reading
from rawvid.files import digest, replacing
from rawvid.sensor.description import Sensor, has_data

_CHUNK = 64
_CACHE_BYTES = 2**17
"""For each open clip's chunks, and for its index, whose cache would otherwise grow to megabytes in every loader."""
_MOST_OPEN_FILES = min(512, os.sysconf("SC_OPEN_MAX") // 2) if hasattr(os, "sysconf") else 256
"""Over all of a process's stores. 512 are enough for the noisy and the clean clips of REDS."""
_READING: "WeakSet[FrameStore]" = WeakSet()
_OPENING = threading.Lock()
_EVERYTHING = slice(None)


@dataclass(frozen=True)
class ClipInfo:
    name: str
    sensor: Sensor
    shape: tuple[int, int, int, int]
    """Frames, channels, rows, columns."""
    digest: str
    not_finite: str | None
    """The first source file that held NaN or infinity."""


def _path(folder: Path, number: int) -> Path:
    return folder / f"{number}.h5"


def write_clip(
    folder: Path, number: int, name: str, sensor: Sensor, frames: Iterable[tuple[object, np.ndarray]]
) -> None:
    """Store frames (C, H, W) in DN, one at a time. Each comes with its source, for messages."""
    content, not_finite = hashlib.sha256(), None
    # Through a Python file, so that a full disk is an ordinary OSError.
    with replacing(_path(folder, number)) as scratch, scratch.open("wb+") as raw, h5py.File(raw, "w") as file:
        for index, (source, frame) in enumerate(frames):
            if index == 0:
                channels, height, width = frame.shape
                chunks = (1, channels, min(height, _CHUNK), min(width, _CHUNK))
                data = file.create_dataset(
                    "frames", (0, *frame.shape), frame.dtype, chunks=chunks, maxshape=(None, *frame.shape)
                )
            if frame.dtype != data.dtype:
                raise RawvidError(
                    f"{source} holds {frame.dtype} values, but the frames before it hold {data.dtype}. "
                    "Save a sequence's frames in one format."
                )
            if not_finite is None and frame.dtype.kind == "f" and not has_data(frame).all():
                not_finite = str(source)
            frame = np.ascontiguousarray(frame)
            data.resize(index + 1, axis=0)
            data[index] = frame
            content.update(frame.data)
        file.attrs["info"] = json.dumps(asdict(ClipInfo(name, sensor, data.shape, content.hexdigest(), not_finite)))


class FrameStore:
    """Reads one stream of a split. Files open on first use, so it can be sent to loader workers."""

    def __init__(self, folder: Path, clips: int) -> None:
        self.folder = folder
        self._open: OrderedDict[int, h5py.Dataset] = OrderedDict()
        self.clips = [self._info(number) for number in range(clips)]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_open": OrderedDict()}

    def _file(self, number: int) -> h5py.File:
        with reading(_path(self.folder, number), f"Delete {self.folder} and run again."):
            file = h5py.File(_path(self.folder, number), "r", locking=False, rdcc_nbytes=_CACHE_BYTES)
        limits = file.id.get_mdc_config()
        limits.set_initial_size, limits.initial_size, limits.min_size, limits.max_size = 1, *[_CACHE_BYTES] * 3
        file.id.set_mdc_config(limits)
        return file

    def _frames(self, clip: int) -> h5py.Dataset:
        with _OPENING:
            if clip not in self._open:
                _READING.add(self)
                if sum(len(store._open) for store in _READING) >= _MOST_OPEN_FILES:
                    # The file closes with its last reference, so a thread that is reading it can finish.
                    max(_READING, key=lambda store: len(store._open))._open.popitem(last=False)
                self._open[clip] = self._file(clip)["frames"]
            return self._open[clip]

    def _info(self, number: int) -> ClipInfo:
        with self._file(number) as file:
            info = json.loads(file.attrs["info"])
        return ClipInfo(**info | {"sensor": Sensor(**info["sensor"]), "shape": tuple(info["shape"])})

    @property
    def fingerprint(self) -> str:
        return digest([(clip.name, clip.digest) for clip in self.clips])

    def require_finite(self) -> None:
        for clip in self.clips:
            if clip.not_finite:
                raise RawvidError(
                    f"{clip.not_finite}: holds NaN or infinite values, or some of 1e30 or more. "
                    "Download or export it again."
                )

    def read(self, clip: int, frames: Sequence[int], rows: slice = _EVERYTHING, columns: slice = _EVERYTHING) -> Tensor:
        """Normalised frames (T, C, H, W). A clip of one frame is a static scene: it answers for every index."""
        data, info = self._frames(clip), self.clips[clip]
        height, width = (len(range(size)[span]) for size, span in zip(info.shape[2:], (rows, columns), strict=True))
        values = np.empty((len(frames), info.shape[1], height, width), np.float32)
        for place, frame in enumerate(frames):
            values[place] = info.sensor.normalise(data[frame if info.shape[0] > 1 else 0, :, rows, columns])
        return torch.from_numpy(values)
