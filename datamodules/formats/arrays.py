"""NumPy and HDF5 arrays, and headerless sensor dumps."""

import shutil
from pathlib import Path
from typing import Any, ClassVar

import h5py
import numpy as np

from rawvid.datamodules.camera import Camera, UnknownCameraError
from rawvid.datamodules.formats.array_source import ArraySource, keeping_byte_order
from rawvid.datamodules.formats.layout import Selection
from rawvid.datamodules.formats.source import NewFrames
from rawvid.errors import RawvidError, suggest

_CHUNK_CACHE_BYTES = 2**28


class Npy(ArraySource):
    suffixes: ClassVar[tuple[str, ...]] = (".npy",)

    def __init__(self, path: Path, camera: Camera) -> None:
        super().__init__(path, camera)
        whole = self._map()
        self._dtype = whole.dtype
        self.take_shape(whole.shape)

    def _map(self) -> np.ndarray:
        """Afresh for each frame, so that the frames before it leave memory."""
        return np.load(self.path, mmap_mode="r", allow_pickle=False)

    def fetch(self, array: int, selection: Selection) -> np.ndarray:
        return self._map()[selection]

    def write(self, path: Path, frames: NewFrames) -> None:
        with path.open("wb") as file:
            for place, page in self.pages(frames):
                page = keeping_byte_order(page, self._dtype)
                if path.suffix.lower() == ".npy" and not any(place):
                    header = {"descr": page.dtype.str, "fortran_order": False, "shape": self.layouts[0].shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(page.tobytes())


class Dump(Npy):
    """Frames of 8- or 16-bit values, row after row, and nothing else."""

    suffixes = (".raw", ".bin", ".dat", ".bayer", ".gray", ".raw8", ".raw16", ".y8", ".y16")

    def _stored_type(self, pixels: int, length: int) -> np.dtype:
        if self.camera.dtype:
            return np.dtype(self.camera.dtype)
        if self.camera.white is not None:
            return np.dtype("<u2" if self.camera.white > 255 else "u1")
        if length % (2 * pixels):
            return np.dtype("u1")
        raise UnknownCameraError(self.path, ["dtype"])

    def _map(self) -> np.ndarray:
        if not self.camera.size:
            raise UnknownCameraError(self.path, ["size"])
        (width, height), length = map(int, self.camera.size.split("x")), self.path.stat().st_size
        dtype = self._stored_type(width * height, length)
        count, rest = divmod(length, width * height * dtype.itemsize)
        if rest or not count:
            raise RawvidError(
                f"{self.path}: its {length:,} bytes are no whole number of {self.camera.size} frames of {dtype.name}. "
                "Check --size and --dtype, and that the file is whole and has no header."
            )
        return np.memmap(self.path, dtype, "r", shape=(count, height, width))

    def take_shape(self, shape: tuple[int, ...]) -> None:
        self.take_arrays([(shape, "TYX")])

    def output_suffix(self, as_float: bool) -> str:
        return ".npy" if as_float else self.path.suffix


class Hdf5(ArraySource):
    suffixes = (".h5", ".hdf5")

    def __init__(self, path: Path, camera: Camera) -> None:
        super().__init__(path, camera)
        with h5py.File(path, "r", locking=False) as file:
            names: list[str] = []
            file.visit(names.append)
            arrays = [name for name in names if getattr(file[name], "ndim", 0) >= 2]
            self.name = camera.dataset.strip("/") if camera.dataset else arrays[0] if len(arrays) == 1 else ""
            if self.name not in arrays:
                raise RawvidError(
                    f"{path}: say which array holds the frames, with --dataset. {suggest(self.name, arrays)}"
                )
            shape, attributes = file[self.name].shape, {**file.attrs, **file[self.name].attrs}
        keys = ("cfa", "black", "white", "white_balance")
        self._known = {key: np.asarray(attributes[key]).tolist() for key in keys if key in attributes}
        if camera.cfa is None and "cfa" in self._known:
            self.camera = camera.over(Camera.checked({"cfa": self._known["cfa"]}, path))
        self.take_shape(shape)

    def known(self) -> dict[str, Any]:
        return self._known

    def fetch(self, array: int, selection: Selection) -> np.ndarray:
        with h5py.File(self.path, "r", locking=False) as file:
            return file[self.name][selection]

    def _array_for(self, file: h5py.File, dtype: np.dtype) -> h5py.Dataset:
        """The old array, unless it is of another type or points into the input's files."""
        old = file[self.name]
        if old.dtype.name == dtype.name and not (old.is_virtual or old.external):
            return old
        storage = {"chunks": old.chunks, "maxshape": old.maxshape, "shuffle": old.shuffle} if old.chunks else {}
        if old.compression:
            storage |= {"compression": old.compression, "compression_opts": old.compression_opts}
        new = file.create_dataset(None, old.shape, dtype, **storage)
        new.attrs.update({key: value for key, value in old.attrs.items() if key != "DIMENSION_LIST"})
        for old_axis, new_axis in zip(old.dims, new.dims, strict=True):
            for scale in old_axis.values():
                old_axis.detach_scale(scale)
                new_axis.attach_scale(scale)
        del file[self.name]
        file[self.name] = new
        return new

    def write(self, path: Path, frames: NewFrames) -> None:
        shutil.copyfile(self.path, path)
        with path.open("rb+") as raw, h5py.File(raw, "r+", rdcc_nbytes=_CHUNK_CACHE_BYTES) as file:
            for place, page in self.pages(frames):
                if not any(place):
                    array = self._array_for(file, page.dtype)
                array[place] = page
