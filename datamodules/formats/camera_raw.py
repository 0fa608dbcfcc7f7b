"""Camera raw files, read by LibRaw and written as DNG."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rawpy
import tifffile

from rawvid.datamodules.formats.source import Source
from rawvid.errors import RawvidError
from rawvid.sensor.bayer import PATTERNS

_TAG = tifffile.TIFF.TAGS
_KEPT_TAGS = (
    *("Make", "Model", "UniqueCameraModel", "Orientation", "Artist", "Copyright", "FrameRate", "TimeCodes"),
    *(
        f"{name}{n}"
        for name in ("ColorMatrix", "ForwardMatrix", "CameraCalibration", "CalibrationIlluminant")
        for n in "12"
    ),
    *("AnalogBalance", "AsShotNeutral", "AsShotWhiteXY", "BaselineExposure", "DefaultScale"),
    *("DefaultCropOrigin", "DefaultCropSize", "OpcodeList2", "OpcodeList3"),
    *("ProfileName", "ProfileHueSatMapDims", "ProfileHueSatMapData1", "ProfileHueSatMapData2", "ProfileToneCurve"),
    *("ProfileLookTableDims", "ProfileLookTableData"),
)
"""What a raw developer needs from a DNG for colour, lens shading and framing."""
_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}
"""From LibRaw's flip to TIFF's tag."""
_D65 = 21
_DENOMINATOR = 1_000_000


def _fractions(values: Iterable[float], denominator: int = _DENOMINATOR) -> list[int]:
    return [part for value in values for part in (round(value * denominator), denominator)]


def _copy(tag: Any) -> Any:
    # Given a fraction as bytes, tifffile counts it twice.
    return (tag.code, tag.dtype, tag.count, tag.value, True) if "RATIONAL" in tag.dtype.name else tag.astuple()


def _cell(raw: Any) -> np.ndarray:
    """LibRaw's colour number for each of the first 2x2 visible pixels."""
    top, left = raw.sizes.top_margin, raw.sizes.left_margin
    return np.array([raw.raw_color(top + row, left + column) for row in range(2) for column in range(2)])


class CameraRaw(Source):
    """Only the sensor's visible area is read. Each output gets its own input's levels and colour."""

    suffixes = tuple(
        f".{name}"
        for name in ["dng", "arw", "cr2", "cr3", "nef", "nrw", "orf", "pef", "raf", "rw2", "srw", "3fr", "iiq", "rwl"]
    )

    def __init__(self, path: Path, dataset: str | None) -> None:
        super().__init__(path, dataset)
        with self._open() as raw:
            self.size = raw.sizes.height, raw.sizes.width
        self._known: dict[str, Any] = {}

    def _open(self) -> Any:
        return rawpy.imread(str(self.path))

    def _pattern(self, raw: Any) -> str:
        bayer = raw.raw_type == rawpy.RawType.Flat and raw.raw_pattern.shape == (2, 2)
        cfa = "".join(chr(raw.color_desc[colour]) for colour in _cell(raw)) if bayer else ""
        if cfa not in PATTERNS:
            x_trans = raw.raw_type == rawpy.RawType.Flat and raw.raw_pattern.shape == (6, 6)
            raise RawvidError(
                f"{self.path}: is {'X-Trans' if x_trans else 'demosaiced, monochrome or of other colours'}, and only "
                "Bayer raw is supported. Develop it to 16-bit TIFF and denoise that."
            )
        return cfa

    def _facts(self, raw: Any) -> dict[str, Any]:
        cfa, (red, green, blue, _) = self._pattern(raw), raw.camera_whitebalance
        levels = {"cfa": cfa, "black": float(np.mean(raw.black_level_per_channel)), "white": raw.white_level}
        return levels | ({"white_balance": (red / green, 1.0, blue / green)} if min(red, green, blue) > 0 else {})

    def read(self, index: int) -> np.ndarray:
        with self._open() as raw:
            self._known = self._facts(raw)
            return raw.raw_image_visible.copy()

    def known(self) -> dict[str, Any]:
        if not self._known:  # LibRaw tells only after it has unpacked the pixels
            self.read(0)
        return self._known

    @staticmethod
    def output_suffix(path: Path, as_float: bool) -> str:
        return path.suffix if path.suffix.lower() == ".dng" else ".dng"

    def _own_tags(self) -> tuple[Any, dict[int, Any]]:
        """A DNG's byte order and `_KEPT_TAGS`, from its first directory and its mosaic's."""
        if self.path.suffix.lower() != ".dng":
            return "<", {}
        with tifffile.TiffFile(self.path) as file:
            first = file.pages.first
            pages: list[Any] = [first, *(page for page in first.pages or () if page.subfiletype == 0)]  # type: ignore[union-attr]
            return file.byteorder, {
                tag.code: _copy(tag) for page in pages for tag in page.tags if tag.name in _KEPT_TAGS
            }

    def _libraw_tags(self, dng: bool) -> dict[str, tuple[str, Any]]:
        with self._open() as raw:
            facts, blacks = self._facts(raw), np.array(raw.black_level_per_channel, float)[_cell(raw)]
            colour = {
                "UniqueCameraModel": ("s", "Denoised raw"),
                "Orientation": ("H", [_ORIENTATIONS[raw.sizes.flip]]),
                "ColorMatrix1": ("2i", _fractions(raw.rgb_xyz_matrix[:3].flatten())),
                "CalibrationIlluminant1": ("H", [_D65]),
                "AsShotNeutral": ("2I", _fractions(1 / gain for gain in facts.get("white_balance", (1, 1, 1)))),
            }
        return ({} if dng else colour) | {
            "DNGVersion": ("B", [1, 4, 0, 0]),
            "CFARepeatPatternDim": ("H", [2, 2]),
            "CFAPattern": ("B", ["RGB".index(colour) for colour in facts["cfa"]]),
            "BlackLevelRepeatDim": ("H", [2, 2]),
            "BlackLevel": ("2I", _fractions(blacks, 1000)),
            "WhiteLevel": ("I", [facts["white"]]),
        }

    def write(self, path: Path, frames: Iterator[np.ndarray]) -> None:
        order, tags = self._own_tags()
        for name, (kind, values) in self._libraw_tags(dng=bool(tags)).items():
            tags[_TAG[name]] = (_TAG[name], kind, 0 if kind == "s" else len(values) // len(kind), values, True)
        extra = list(tags.values())
        tifffile.imwrite(
            path,
            next(frames),
            byteorder=order,
            photometric="cfa",
            metadata=None,
            software="rawvid",
            extratags=[*extra, (254, "I", 1, 0, True)],
        )
