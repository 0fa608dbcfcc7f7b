"""Camera makers' own raw files, read by LibRaw and written as DNG."""

import io
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rawpy
import tifffile
from PIL import ExifTags, Image, TiffImagePlugin

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats.dng import unsupported_sensor
from rawvid.datamodules.formats.source import NewFrames, Source, Track
from rawvid.datamodules.formats.tiff_editing import WITH_OFFSETS, TiffEditor
from rawvid.sensor.bayer import PATTERNS

_TAG, _EXIF = tifffile.TIFF.TAGS, ExifTags.Base
_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
"""From LibRaw's flip to TIFF's tag."""
_D65 = 21
_DENOMINATOR = 1_000_000
_XYZ_TO_SRGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])


def _fractions(values: Iterable[float], denominator: int = _DENOMINATOR) -> list[int]:
    return [part for value in values for part in (round(value * denominator), denominator)]


def _cell(raw: Any) -> np.ndarray:
    """LibRaw's colour number for each of the first 2x2 visible pixels."""
    top, left = raw.sizes.top_margin, raw.sizes.left_margin
    return np.array([raw.raw_color(top + row, left + column) for row in range(2) for column in range(2)])


def _blacks(raw: Any) -> np.ndarray:
    return np.array(raw.black_level_per_channel, float)[_cell(raw)]


def _white(raw: Any) -> int:
    """A DNG has one white level. Above the lowest channel's, highlights would take on a colour."""
    levels = [raw.white_level, *(raw.camera_white_level_per_channel or ())]
    return int(min((level for level in levels if level > _blacks(raw).max()), default=raw.white_level))


def _xyz_to_camera(raw: Any) -> np.ndarray:
    """From LibRaw's table, else from the file's own matrix. Without either, LibRaw takes balanced values for sRGB."""
    if raw.rgb_xyz_matrix[:3].any():
        return raw.rgb_xyz_matrix[:3]
    to_srgb = raw.color_matrix[:, :3] if np.linalg.matrix_rank(raw.color_matrix[:, :3]) == 3 else np.eye(3)
    gains = np.array(raw.daylight_whitebalance[:3])
    balanced = np.linalg.inv(to_srgb) @ _XYZ_TO_SRGB
    return balanced * (gains[1] / gains)[:, None] if gains.min() > 0 else balanced


def _exif(path: Path, raw: Any) -> tuple[dict[int, str], dict[int, dict[int, Any]]]:
    """The first directory's texts, and the EXIF and GPS directories: the file's own, or its preview's."""
    shot, lens, exif = raw.other, raw.lens, Image.Exif()
    # LibRaw gives 0 or 1 for what it does not know.
    from_libraw = {
        _EXIF.ISOSpeedRatings: min(round(shot.iso_speed), 65535),
        _EXIF.ExposureTime: shot.shutter_speed != 1 and shot.shutter_speed,
        _EXIF.FNumber: shot.aperture != 1 and shot.aperture,
        _EXIF.FocalLength: shot.focal_length,
        _EXIF.DateTimeOriginal: shot.timestamp.year > 1970 and f"{shot.timestamp:%Y:%m:%d %H:%M:%S}",
        _EXIF.LensMake: lens.make,
        _EXIF.LensModel: lens.model,
    }
    with path.open("rb") as file:
        if file.read(4) in (b"II*\0", b"MM\0*"):
            file.seek(0)
            exif.load_from_fp(file)
        else:
            with suppress(rawpy.LibRawError):
                if (preview := raw.extract_thumb()).format == rawpy.ThumbFormat.JPEG:
                    exif = Image.open(io.BytesIO(preview.data)).getexif()
        own = {code: value for code, value in exif.get_ifd(ExifTags.IFD.Exif).items() if code not in WITH_OFFSETS}
        directories = {
            _TAG["ExifTag"]: {code: value for code, value in from_libraw.items() if value} | own,
            _TAG["GPSTag"]: exif.get_ifd(ExifTags.IFD.GPSInfo),
        }
        return {code: value for code, value in exif.items() if isinstance(value, str)}, directories


def _attach(path: Path, directories: dict[int, dict[int, Any]]) -> None:
    """tifffile writes no EXIF, but Pillow does."""
    with tifffile.TiffFile(path) as file, path.open("rb+") as target:
        editor = TiffEditor(file, target)
        for code, values in directories.items():
            if values:
                directory = TiffImagePlugin.ImageFileDirectory_v2(group=code)
                directory.update(values)
                offset = editor.append(directory.tobytes(editor.end))
                editor.change_tags(file.pages.first, {_TAG[code]: (tifffile.DATATYPE.LONG, offset)})


def libraw_size(file: Path | io.BytesIO) -> tuple[int, int] | None:
    """None unless LibRaw knows the file's kind."""
    try:
        with rawpy.imread(str(file) if isinstance(file, Path) else file) as raw:
            return raw.sizes.height, raw.sizes.width
    except (rawpy.LibRawError, OSError, UnicodeError):
        return None


def known_by_length(path: Path) -> bool:
    """LibRaw takes any file of some lengths, such as 1920x1080 at 16 bits, for a certain old camera's."""
    return libraw_size(io.BytesIO(bytes(path.stat().st_size))) is not None


class CameraRaw(Source):
    """Only the sensor's visible area is read. Each output gets its own input's levels and colour."""

    suffixes = tuple(
        f".{name}"
        for name in ["arw", "cr2", "cr3", "nef", "nrw", "orf", "pef", "raf", "rw2", "srw", "3fr", "iiq", "rwl"]
    )
    """A file of these names must be readable. With any other, it counts if LibRaw knows it."""

    def __init__(self, path: Path, camera: Camera) -> None:
        super().__init__(path, camera)
        with self._open() as raw:
            self.tracks = [Track(1, (raw.sizes.height, raw.sizes.width))]
        self._known: dict[str, Any] = {}

    def _open(self) -> Any:
        return rawpy.imread(str(self.path))

    def _pattern(self, raw: Any) -> str:
        flat = raw.raw_type == rawpy.RawType.Flat
        bayer = flat and raw.raw_pattern.shape == (2, 2)
        cfa = "".join(chr(raw.color_desc[colour]) for colour in _cell(raw)) if bayer else ""
        if cfa not in PATTERNS:
            raise unsupported_sensor(self.path, x_trans=flat and raw.raw_pattern.shape == (6, 6))
        return cfa

    def _facts(self, raw: Any) -> dict[str, Any]:
        cfa, (red, green, blue, _) = self._pattern(raw), raw.camera_whitebalance
        levels = {"cfa": cfa, "black": float(_blacks(raw).mean()), "white": _white(raw)}
        return levels | ({"white_balance": (red / green, 1.0, blue / green)} if min(red, green, blue) > 0 else {})

    def read(self, index: int, track: int = 0) -> np.ndarray:
        with self._open() as raw:
            self._known = self._facts(raw)
            return raw.raw_image_visible.copy()

    def known(self) -> dict[str, Any]:
        if not self._known:  # LibRaw tells only after it has unpacked the pixels
            self.read(0)
        return self._known

    def output_suffix(self, as_float: bool) -> str:
        return ".dng"

    def write(self, path: Path, frames: NewFrames) -> None:
        with self._open() as raw:
            facts, (texts, directories) = self._facts(raw), _exif(self.path, raw)
            daylight = raw.daylight_whitebalance[:3] if min(raw.daylight_whitebalance[:3]) > 0 else (1, 1, 1)
            gains = facts.get("white_balance", daylight)
            named: dict[str, tuple[str, Any]] = {
                "DNGVersion": ("B", [1, 4, 0, 0]),
                "Orientation": ("H", [_ORIENTATIONS[raw.sizes.flip]]),
                "ColorMatrix1": ("2i", _fractions(_xyz_to_camera(raw).flatten())),
                "CalibrationIlluminant1": ("H", [_D65]),
                "AsShotNeutral": ("2I", _fractions(gains[1] / gain for gain in gains)),
                "CFARepeatPatternDim": ("H", [2, 2]),
                "CFAPattern": ("B", ["RGB".index(colour) for colour in facts["cfa"]]),
                "BlackLevelRepeatDim": ("H", [2, 2]),
                "BlackLevel": ("2I", _fractions(_blacks(raw), 1000)),
                "WhiteLevel": ("I", [facts["white"]]),
                "NewSubfileType": ("I", [0]),
            }
        model = " ".join(texts[code].strip("\0 ") for code in (_TAG["Make"], _TAG["Model"]) if code in texts)
        texts[_TAG["UniqueCameraModel"]] = model or "Denoised raw"
        tags = [(_TAG[name], kind, len(values) // len(kind), values, True) for name, (kind, values) in named.items()]
        tags += [(code, "s", 0, text.encode("latin-1"), True) for code, text in texts.items()]
        tifffile.imwrite(
            path, frames(0, 0), byteorder="<", photometric="cfa", metadata=None, software=False, extratags=tags
        )
        _attach(path, directories)
