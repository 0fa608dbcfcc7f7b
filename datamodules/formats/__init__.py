"""The file formats of a user's own footage. Each reads frames, and writes its file again with new ones."""

from functools import lru_cache
from pathlib import Path

import tifffile

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats.arrays import Dump, Hdf5, Npy
from rawvid.datamodules.formats.camera_raw import CameraRaw, known_by_length, libraw_size
from rawvid.datamodules.formats.dng import Dng
from rawvid.datamodules.formats.png import Png
from rawvid.datamodules.formats.source import Source, require_sane
from rawvid.datamodules.formats.tiff import Tiff
from rawvid.datamodules.formats.video import Video
from rawvid.errors import reading

FORMATS: dict[str, type[Source]] = {
    suffix: kind for kind in (Dng, CameraRaw, Tiff, Png, Npy, Hdf5, Video, Dump) for suffix in kind.suffixes
}
REMEDY = "Copy or export it again, or move it away."
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _kind_of_tiff(path: Path, named: type[Source]) -> type[Source]:
    """Raw files are often TIFF inside, and some cameras call them so."""
    with path.open("rb") as file:
        if file.read(4) not in _TIFF_STARTS:
            return named
    with tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        if first.is_dng:
            return Dng
        # LibRaw would also take a camera's ordinary picture. A raw file begins with a smaller preview.
        if named is Tiff and "Make" in first.tags and (size := libraw_size(path)) and size[1] > first.imagewidth:
            return CameraRaw
    return named


def format_of(path: Path, camera: Camera) -> type[Source] | None:
    """None for a file that is no footage."""
    named = FORMATS.get(path.suffix.lower())
    if named is Dump and camera.size:
        return Dump
    if named in (None, Dump):
        may_be_dump = named is Dump or camera.size
        if not (path.is_file() and libraw_size(path)) or (may_be_dump and known_by_length(path)):
            # Without a size, .bin and .dat files beside footage are taken for other data.
            return Dump if path.suffix.lower() == ".raw" else None
        named = CameraRaw
    with reading(path, REMEDY):
        return _kind_of_tiff(path, named) if named in (Tiff, CameraRaw) else named


@lru_cache(maxsize=4)
def _open(path: Path, camera: Camera, _modified: int) -> Source:
    with reading(path, REMEDY):
        source = (format_of(path, camera) or Dump)(path, camera)
    require_sane(path, source.count, source.size)
    return source


def open_source(path: Path, camera: Camera | None = None) -> Source:
    """A file of no known kind is taken for a headerless dump."""
    return _open(path, camera or Camera(), path.stat().st_mtime_ns)
