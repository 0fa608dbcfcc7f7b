"""Finding a user's own clips."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rawvid.datamodules.camera import Camera, describe, read_sidecars
from rawvid.datamodules.discovery import find, natural_order
from rawvid.datamodules.formats import FORMATS, REMEDY, open_source
from rawvid.datamodules.frames import Frames
from rawvid.errors import RawvidError, reading
from rawvid.files import read_json

STATE, OUTPUTS = ".rawvid", "outputs.json"
"""How the hidden folders beside denoised output begin, and the list of that output in each."""


@dataclass(frozen=True)
class _Read:
    stacked: bool
    dataset: str | None
    like: tuple[tuple[int, ...], str, Any] | None = field(default=None, repr=False)
    """The first frame's shape, type and recorded pattern."""

    def __call__(self, path: Path, index: int) -> np.ndarray:
        with reading(path, REMEDY):
            source = open_source(path, self.dataset)
            frame, cfa = source.read(index if self.stacked else 0), source.known().get("cfa")
        frame = frame.astype(frame.dtype.newbyteorder("="), copy=False)
        if frame.dtype.kind == "f" and not np.isfinite(frame).all():
            where = f" in frame {index}" if self.stacked else ""
            raise RawvidError(f"{path}: holds NaN or infinite values{where}. Replace them, or export it again.")
        if self.like and (frame.shape, frame.dtype.name) != self.like[:2]:
            raise RawvidError(
                f"{path}: holds {frame.dtype} of shape {frame.shape}, but its clip begins with {self.like[1]} of shape "
                f"{self.like[0]}. Put each kind of frame in a folder of its own."
            )
        if self.like and cfa != self.like[2]:
            raise RawvidError(
                f"{path}: is {cfa}, but its clip begins as {self.like[2]}. Give each camera its own folder."
            )
        return frame


@dataclass(frozen=True)
class Recording:
    """One clip: a file of many frames, or a folder's single frames of one format."""

    name: str
    frames: Frames
    size: tuple[int, int]
    dtype: np.dtype
    dataset: str | None

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return len(self.frames.files), self.frames.sensor.channels, *self.size


def _originals(files: list[Path], root: Path) -> list[Path]:
    """Without what rawvid itself wrote below `root`: denoised frames, and a report's figures."""
    ours: set[Path] = set()
    for folder in {folder for place in {file.parent for file in files} for folder in (place, *place.parents)}:
        if folder.is_relative_to(root):
            ours.update(folder / name for notes in folder.glob(f"{STATE}*/{OUTPUTS}") for name in read_json(notes))
            if (folder / "results.json").exists() and (folder / "report.html").exists():
                ours.update(folder.glob("figures/*"))
    return [file for file in files if file not in ours]


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise RawvidError(f"{path}: no such file or folder. Check the path.")
    found = [path] if path.is_file() else [file for file, _ in find(path, r"[^/]+")]
    if files := sorted((file for file in found if file.suffix.lower() in FORMATS), key=natural_order):
        return _originals(files, path) or files
    raise RawvidError(
        f"{path}: holds no frames. Give camera raw, TIFF, PNG, .npy, HDF5 or video ({' '.join(FORMATS)})."
    )


def _recording(name: str, files: list[Path], camera: Camera) -> Recording:
    first = open_source(files[0], camera.dataset)
    stacked = first.count > 1
    frame = _Read(stacked, camera.dataset)(files[0], 0)
    with reading(files[0], REMEDY):
        known = first.known()
    unset = {key: value for key, value in known.items() if getattr(camera, key) is None}
    sensor = describe(camera.over(Camera.checked(unset, files[0])), files[0], frame)
    read = _Read(stacked, camera.dataset, (frame.shape, frame.dtype.name, known.get("cfa")))
    return Recording(name, Frames(tuple(files) * first.count, sensor, read), first.size, frame.dtype, camera.dataset)


def base_folder(path: Path) -> Path:
    return path.parent if path.is_file() else path


def find_recordings(path: Path, given: Camera) -> list[Recording]:
    """Every file's header is checked here, so most faults show before any work."""
    path = path.absolute()
    root, cameras = base_folder(path), dict[Path, Camera]()
    clips: dict[tuple[Path, type], list[Path]] = defaultdict(list)
    sizes: dict[tuple[Path, type], tuple[int, int]] = {}
    for file in _files(path):
        if file.parent not in cameras:
            cameras[file.parent] = given.over(read_sidecars(file.parent, root))
        source = open_source(file, cameras[file.parent].dataset)
        key = (file if source.count > 1 else file.parent, type(source))
        if (size := sizes.setdefault(key, source.size)) != source.size:
            raise RawvidError(
                f"{file} is {source.size[1]}x{source.size[0]}, but {clips[key][0]} is {size[1]}x{size[0]}. "
                "A folder's frames are one clip: put each size in a folder of its own."
            )
        clips[key].append(file)
    places = Counter(place for place, _ in clips)
    return [
        _recording(
            (place.relative_to(root).as_posix() if place != root else root.resolve().name)
            + (f" ({kind.__name__})" if places[place] > 1 else ""),
            files,
            cameras[files[0].parent],
        )
        for (place, kind), files in clips.items()
    ]
