"""NumPy and HDF5 arrays: one frame, or a stack."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rawvid.datamodules.formats.source import Source
from rawvid.errors import RawvidError, suggest


def _frame(array: np.ndarray) -> np.ndarray:
    return array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array


class Npy(Source):
    suffixes = (".npy",)

    def __init__(self, path: Path, dataset: str | None) -> None:
        super().__init__(path, dataset)
        self.shape = self._map().shape
        self.stacked = self.take_shape(self.shape)

    def _map(self) -> np.ndarray:
        """Afresh for each frame, so that the frames before it leave memory."""
        return np.load(self.path, mmap_mode="r", allow_pickle=False)

    def read(self, index: int) -> np.ndarray:
        return _frame(np.array(self._map()[index if self.stacked else ...]))

    def write(self, path: Path, frames: Iterator[np.ndarray]) -> None:
        with path.open("wb") as file:
            for index, frame in enumerate(frames):
                if index == 0:
                    header = {"descr": frame.dtype.str, "fortran_order": False, "shape": self.shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(frame.tobytes())


class Hdf5(Source):
    suffixes = (".h5", ".hdf5")

    def __init__(self, path: Path, dataset: str | None) -> None:
        super().__init__(path, dataset)
        with h5py.File(path, "r", locking=False) as file:
            names: list[str] = []
            file.visit(names.append)
            arrays = [name for name in names if getattr(file[name], "ndim", 0) >= 2]
            self.name = dataset.strip("/") if dataset else arrays[0] if len(arrays) == 1 else ""
            if self.name not in arrays:
                raise RawvidError(
                    f"{path}: say which array holds the frames, with --dataset. {suggest(self.name, arrays)}"
                )
            self.stacked = self.take_shape(file[self.name].shape)
            notes = {**file.attrs, **file[self.name].attrs}
        self.notes = {
            key: np.asarray(notes[key]).tolist() for key in ("cfa", "black", "white", "white_balance") if key in notes
        }

    def known(self) -> dict[str, Any]:
        return self.notes

    def read(self, index: int) -> np.ndarray:
        with h5py.File(self.path, "r", locking=False) as file:
            return _frame(file[self.name][index if self.stacked else ()])

    def write(self, path: Path, frames: Iterator[np.ndarray]) -> None:
        """All else in the file is kept. The array is made anew, as the old one may point into the input's files."""
        shutil.copyfile(self.path, path)
        with path.open("rb+") as raw, h5py.File(raw, "r+") as file:
            shape, notes = file[self.name].shape, dict(file[self.name].attrs)
            packing = {"compression": "gzip", "compression_opts": 1} if file[self.name].compression else {}
            chunks = (1,) * self.stacked + shape[self.stacked :] if packing else None
            del file[self.name]
            for index, frame in enumerate(frames):
                if index == 0:
                    array = file.create_dataset(self.name, shape, frame.dtype, chunks=chunks, **packing)
                    array.attrs.update(notes)
                array[index if self.stacked else ...] = frame.reshape(shape[self.stacked :])
