"""A camera's pattern, levels and layout: from flags, then camera.yaml, then the file."""

import re
from collections.abc import Iterable
from itertools import permutations
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, ConfigDict, Field

from rawvid.errors import RawvidError
from rawvid.sensor.bayer import PATTERNS
from rawvid.sensor.description import Sensor, has_data
from rawvid.settings import Section, read_mapping

QUESTIONS = {
    "cfa": "Bayer pattern (RGGB, GRBG, GBRG, BGGR, or none for grey)",
    "black": "black level",
    "white": "white level",
    "size": "frame size (such as 1920x1080)",
    "dtype": "type of values (uint8, uint16, or >u2 for big-endian)",
}
_NO_PATTERN = ("NONE", "GREY", "GRAY", "MONO")
_PLANE_ORDERS = {"".join(order) for order in permutations("RGGB")}
_DUMP_TYPES = {
    "uint8": "u1",
    "u1": "u1",
    "8": "u1",
    "uint16": "<u2",
    "u2": "<u2",
    "<u2": "<u2",
    "16": "<u2",
    ">u2": ">u2",
}


def _pattern(value: Any) -> str:
    text = (value.decode() if isinstance(value, bytes) else str(value)).strip().upper()
    if text not in (*_NO_PATTERN, *_PLANE_ORDERS):
        raise ValueError(f"must be {', '.join(PATTERNS)} or none; for packed planes, any order of R, G, G and B")
    return "none" if text in _NO_PATTERN else text


def _axes(value: Any) -> str:
    text = str(value).strip().upper()
    counts = {letter: text.count(letter) for letter in "TYXSB"}
    if not text.isalpha() or max(counts.values()) > 1 or not counts["Y"] * counts["X"] or counts["S"] * counts["B"]:
        raise ValueError("must be a letter for each axis, such as TCYX: Y and X once, and at most one T and one S or B")
    return text


def _size(value: Any) -> str:
    if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*[xX\u00d7*]\s*([1-9]\d*)\s*", str(value))):
        raise ValueError("must be the width and height, such as 1920x1080")
    return f"{match[1]}x{match[2]}"


def _dtype(value: Any) -> str:
    if (text := str(value).strip().lower()) not in _DUMP_TYPES:
        raise ValueError("must be uint8, uint16, or '>u2' for big-endian")
    return _DUMP_TYPES[text]


Level = Annotated[float, Field(allow_inf_nan=False)]
Gain = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Camera(Section):
    model_config = ConfigDict(frozen=True)

    cfa: Annotated[str, BeforeValidator(_pattern)] | None = None
    black: Level | None = None
    white: Level | None = None
    white_balance: tuple[Gain, Gain, Gain] | None = None
    dataset: str | None = None
    """The array to read in an HDF5 file."""
    axes: Annotated[str, BeforeValidator(_axes)] | None = None
    """What each axis of an array means: see `formats.layout`."""
    sequence: Annotated[int, Field(ge=1)] | Literal["all"] | None = None
    """Which number in the names of a folder's files counts the frames."""
    size: Annotated[str, BeforeValidator(_size)] | None = None
    dtype: Annotated[str, BeforeValidator(_dtype)] | None = None
    """These two describe headerless dumps."""
    rgb: bool | None = None
    """Read colour video as RGB and not in its own planes, for a network that takes nothing else."""

    def over(self, other: "Camera") -> "Camera":
        return other.model_copy(update=self.model_dump(exclude_none=True))


class UnknownCameraError(RawvidError):
    def __init__(self, path: Path, keys: list[str]) -> None:
        super().__init__(
            f"{path}: does not record its {' or '.join(QUESTIONS[key] for key in keys)}. "
            f"Give {', '.join(f'--{key}' for key in keys)}, or the same keys in a camera.yaml beside it."
        )
        self.keys = keys


class Sidecars:
    """The settings for each folder within `root`: those given, then the nearest camera.yaml's."""

    def __init__(self, root: Path, given: Camera) -> None:
        self._root, self._given = root, given
        self._by_folder: dict[Path, Camera] = {}

    def of(self, folder: Path) -> Camera:
        if folder not in self._by_folder:
            camera = self._given if folder == self._root else self.of(folder.parent)
            for path in sorted(folder.iterdir()):
                if path.name.lower() in ("camera.yaml", "camera.yml"):
                    camera = self._given.over(Camera.checked(read_mapping(path, "cfa: RGGB"), path).over(camera))
            self._by_folder[folder] = camera
        return self._by_folder[folder]


def _measured_levels(sample: Iterable[np.ndarray], black: float | None, floats: bool) -> Camera:
    """For types that have no range of their own. Floats that look normalised span 0 to 1."""
    lows, middles, highs = np.transpose([np.quantile(x[has_data(x)].astype(float), (0, 0.5, 1)) for x in sample])
    low, high = lows.min(), highs.max()
    if floats and middles.min() >= 0 and middles.max() <= 1 and low > -1 and 1 / 256 < high < 4:
        return Camera(black=0, white=1)
    black = min(low, 0) if black is None else black
    # With room above, so that the brightest pixels are not taken for blown ones.
    return Camera(black=black, white=black + 1.25 * (high - black) if high > black else black + 1)


def describe(camera: Camera, path: Path, frame: np.ndarray, sample: Iterable[np.ndarray]) -> Sensor:
    """Grey and RGB pictures of 8 or 16 bits span them, and such a mosaic's levels must be known.

    Other types' levels are measured on `sample`, frames from all over the clip, unless they are known.
    """
    channels = 1 if frame.ndim == 2 else 3
    if frame.dtype.kind not in "uif":
        raise RawvidError(f"{path}: holds {frame.dtype} values. Save frames as integers or floats.")
    if channels == 3 and camera.cfa not in (None, "none"):
        raise RawvidError(f"{path}: is an RGB picture, so it has no Bayer pattern. Leave out cfa, or give the mosaic.")
    if camera.cfa not in (None, "none", *PATTERNS):
        raise RawvidError(
            f"{path}: is one plane, and {camera.cfa} is no Bayer cell. Give {', '.join(PATTERNS)} or none."
        )
    if channels == 3:
        camera = camera.over(Camera(cfa="none"))
    if frame.dtype.kind == "u" and frame.dtype.itemsize <= 2:
        if camera.cfa == "none":
            camera = camera.over(Camera(black=0, white=np.iinfo(frame.dtype).max))
    elif camera.white is None:
        camera = camera.over(_measured_levels(sample, camera.black, floats=frame.dtype.kind == "f"))
    elif camera.cfa == "none":
        camera = camera.over(Camera(black=0))
    if unknown := [key for key in ("cfa", "black", "white") if getattr(camera, key) is None]:
        raise UnknownCameraError(path, unknown)
    assert camera.black is not None and camera.white is not None
    if camera.white <= camera.black:
        raise RawvidError(f"{path}: the white level {camera.white:g} must be above the black level {camera.black:g}.")
    # A sensor may read a little above its white level.
    values = frame[has_data(frame)] if frame.dtype.kind == "f" else frame.ravel()
    if np.median(values[::7]) > camera.white + 0.5 * abs(camera.white) or values.max() < camera.black:
        raise RawvidError(
            f"{path}: its values, from {values.min():g} to {values.max():g}, do not fit black {camera.black:g} and "
            f"white {camera.white:g}. Give the levels in the units of this file."
        )
    cfa = None if camera.cfa == "none" else camera.cfa
    return Sensor(cfa, camera.black, camera.white, channels, camera.white_balance)
