"""The file formats of a user's own footage, one to a module. Each reads frames and writes their like."""

from functools import lru_cache
from pathlib import Path

from rawvid.datamodules.formats.arrays import Hdf5, Npy
from rawvid.datamodules.formats.camera_raw import CameraRaw
from rawvid.datamodules.formats.pictures import Png, Tiff
from rawvid.datamodules.formats.source import Source
from rawvid.datamodules.formats.video import Video
from rawvid.errors import reading

FORMATS: dict[str, type[Source]] = {
    suffix: kind for kind in (CameraRaw, Tiff, Png, Npy, Hdf5, Video) for suffix in kind.suffixes
}
REMEDY = "Copy or export it again, or move it away."


@lru_cache(maxsize=4)
def _open(path: Path, dataset: str | None, _modified: int) -> Source:
    with reading(path, REMEDY):
        source = FORMATS[path.suffix.lower()](path, dataset)
    source.require_sane()
    return source


def open_source(path: Path, dataset: str | None = None) -> Source:
    """Reads the header alone."""
    return _open(path, dataset, path.stat().st_mtime_ns)
