"""A camera's pattern and levels: from flags, then camera.yaml, then the file. Nothing is guessed."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from rawvid.errors import RawvidError
from rawvid.sensor.bayer import Pattern
from rawvid.sensor.description import Sensor
from rawvid.settings import Section, read_mapping

QUESTIONS = {
    "cfa": "Bayer pattern (RGGB, GRBG, GBRG, BGGR, or none for grey)",
    "black": "black level",
    "white": "white level",
}
_NO_PATTERN = ("NONE", "GREY", "GRAY", "MONO")


def _pattern(value: Any) -> Any:
    text = (value.decode() if isinstance(value, bytes) else str(value)).strip().upper()
    return "none" if text in _NO_PATTERN else text


Level = Annotated[float, Field(allow_inf_nan=False)]
Gain = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Camera(Section):
    cfa: Annotated[Literal[Pattern, "none"], BeforeValidator(_pattern)] | None = None
    black: Level | None = None
    white: Level | None = None
    white_balance: tuple[Gain, Gain, Gain] | None = None
    dataset: str | None = None
    """The array to read in an HDF5 file."""

    def over(self, other: "Camera") -> "Camera":
        return other.model_copy(update=self.model_dump(exclude_none=True))


class UnknownCameraError(RawvidError):
    def __init__(self, path: Path, keys: list[str]) -> None:
        super().__init__(
            f"{path}: does not record its {' or '.join(QUESTIONS[key] for key in keys)}. "
            f"Give {', '.join(f'--{key}' for key in keys)}, or the same keys in a camera.yaml beside it."
        )
        self.keys = keys


def read_sidecars(folder: Path, root: Path) -> Camera:
    """From `root` down to `folder`; the nearest file wins."""
    camera = Camera()
    for level in reversed([level for level in (folder, *folder.parents) if level.is_relative_to(root)]):
        for path in sorted(level.iterdir()):
            if path.name.lower() in ("camera.yaml", "camera.yml"):
                camera = Camera.checked(read_mapping(path, "cfa: RGGB"), path).over(camera)
    return camera


def describe(camera: Camera, path: Path, frame: np.ndarray) -> Sensor:
    """Grey and RGB pictures span their integer type, or 0 to 1 as floats. A mosaic's levels must be known."""
    channels = 1 if frame.ndim == 2 else 3
    if frame.dtype.kind not in "uif":
        raise RawvidError(f"{path}: holds {frame.dtype} values. Save frames as integers or floats.")
    if channels == 3 and camera.cfa not in (None, "none"):
        raise RawvidError(f"{path}: is an RGB picture, so it has no Bayer pattern. Leave out cfa, or give the mosaic.")
    if channels == 3 or camera.cfa == "none":
        whole = frame.dtype.kind in "ui" and frame.dtype.itemsize <= 2
        white = np.iinfo(frame.dtype).max if whole else 1 if np.median(frame) <= 1 and frame.dtype.kind == "f" else None
        camera = camera.over(Camera(cfa="none", black=0, white=white))
    if unknown := [key for key in QUESTIONS if getattr(camera, key) is None]:
        raise UnknownCameraError(path, unknown)
    assert camera.black is not None and camera.white is not None
    if camera.white <= camera.black:
        raise RawvidError(f"{path}: the white level {camera.white:g} must be above the black level {camera.black:g}.")
    # A sensor may read a little above its white level.
    if np.median(frame[::3, ::3]) > 1.5 * camera.white or frame.max() < camera.black:
        raise RawvidError(
            f"{path}: its values, from {frame.min():g} to {frame.max():g}, do not fit black {camera.black:g} and "
            f"white {camera.white:g}. Give the levels in the units of this file."
        )
    cfa = None if camera.cfa == "none" else camera.cfa
    return Sensor(cfa, camera.black, camera.white, channels, camera.white_balance)
