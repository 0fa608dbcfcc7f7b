"""What a reader finds: frames on disk, and how to decode them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import imagecodecs
import numpy as np
import tifffile

from rawvid.datamodules.identity import decoder_identity, files_identity
from rawvid.errors import RawvidError, reading
from rawvid.sensor.description import Sensor

Split = Literal["train", "val", "test"]
Stream = Literal["noisy", "clean"]
Decoder = Callable[[Path, int], np.ndarray]
"""From a file and the frame's place in its clip to (H, W) or (H, W, C) in DN.

Its source and its settings, such as a dataclass's fields, are part of the cache key.
"""


@dataclass(frozen=True)
class Frames:
    """One stream of one clip. A file that holds several frames is listed once for each."""

    files: Sequence[Path]
    sensor: Sensor
    decoder: Decoder

    def decode(self, index: int) -> np.ndarray:
        """(C, H, W) in DN."""
        path = self.files[index]
        with reading(path):
            frame = np.atleast_3d(self.decoder(path, index))
        if frame.ndim != 3 or frame.shape[2] != self.sensor.channels or not frame.size:
            raise RawvidError(
                f"{path}: has shape {frame.shape}, but a frame with {self.sensor.channels} channel(s) "
                "was expected. Check that it is the original file."
            )
        return frame.transpose(2, 0, 1)

    @property
    def identity(self) -> object:
        return [files_identity(self.files), self.sensor, decoder_identity(self.decoder)]


@dataclass(frozen=True)
class Clip:
    """A `clean` stream of one frame stands for every frame of a static scene."""

    name: str
    noisy: Frames | None = None
    clean: Frames | None = None
    scene: str | None = None
    """Shared by clips that show the same thing, so that a verdict counts them once."""

    @property
    def frames(self) -> Frames:
        """The noisy stream, or else the clean one."""
        if not (frames := self.noisy or self.clean):
            raise RawvidError(f"The clip {self.name} has no frames. Give it `noisy` or `clean` ones.")
        return frames


def spread(length: int, most: int) -> list[int]:
    """At most `most` of `length` places, evenly from the first to the last."""
    return np.linspace(0, length - 1, min(length, most)).round().astype(int).tolist()


def read_image(path: Path, _index: int = 0) -> np.ndarray:
    """A TIFF, PNG, JPEG or .npy file's values as stored."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return np.load(path, allow_pickle=False)
    if suffix in (".tif", ".tiff"):
        return tifffile.imread(path)
    return (imagecodecs.png_decode if suffix == ".png" else imagecodecs.jpeg8_decode)(path.read_bytes())


def read_float(path: Path, _index: int = 0) -> np.ndarray:
    return read_image(path).astype(np.float32)


def read_rgb(path: Path, _index: int = 0) -> np.ndarray:
    return as_rgb(read_image(path), path)


def as_rgb(picture: np.ndarray, path: Path) -> np.ndarray:
    """An 8- or 16-bit picture as 16-bit RGB (H, W, 3). Grey is repeated and alpha dropped."""
    image = np.atleast_3d(picture)
    if image.dtype not in (np.uint8, np.uint16):
        raise RawvidError(f"{path}: holds {image.dtype} values. Save it as an 8- or 16-bit picture.")
    colours = image[..., :3] if image.shape[2] >= 3 else image[..., [0, 0, 0]]
    return colours.astype(np.uint16) * (257 if image.dtype == np.uint8 else 1)


RGB_16 = Sensor(white=65535, channels=3)
