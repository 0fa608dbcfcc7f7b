"""DNG: Bayer or monochrome. The output is the same file with new pixels."""

import hashlib
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, DATATYPE, PHOTOMETRIC

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats.source import NewFrames, Source, Track, require_sane
from rawvid.datamodules.formats.tiff import require_whole
from rawvid.datamodules.formats.tiff_editing import Change, TiffEditor, editing_copy, page_at
from rawvid.errors import RawvidError
from rawvid.files import seed_from
from rawvid.sensor.bayer import PATTERNS
from rawvid.sensor.levels import quantise

_FLOATS_SINCE = bytes([1, 4, 0, 0])


def unsupported_sensor(path: Path, x_trans: bool) -> RawvidError:
    return RawvidError(
        f"{path}: is {'X-Trans' if x_trans else 'demosaiced or of other colours'}, and only Bayer raw and monochrome "
        "DNG are supported. Develop it to 16-bit TIFF and denoise that."
    )


def _numbers(page: Any, name: str, default: Any) -> np.ndarray:
    if name not in page.tags:
        return np.atleast_1d(default)
    # tifffile's own values are cut in half for long lists of fractions.
    tag, order = page.tags[name], page.parent.byteorder
    form = tifffile.TIFF.DATA_FORMATS[tag.dtype]
    page.parent.filehandle.seek(tag.valueoffset)
    values = page.parent.filehandle.read_array(order + form[1], tag.count * int(form[0]))
    return values if form[0] == "1" else values[::2] / np.where(values[1::2], values[1::2], 1)


def _lossless_jpeg(values: np.ndarray, page: Any) -> list[bytes]:
    """The page's tiles or strips. As two components, each pixel is predicted from one of its own colour."""
    rows, columns = page.chunks
    if page.is_tiled:
        values = np.pad(values, ((0, -len(values) % rows), (0, -values.shape[1] % columns)), "edge")
    bits, components = max(page.bitspersample, 8), 2 - columns % 2
    values = np.minimum(values, 2**bits - 1)
    corners = ((top, left) for top in range(0, len(values), rows) for left in range(0, values.shape[1], columns))
    parts = (np.ascontiguousarray(values[top : top + rows, left : left + columns]) for top, left in corners)
    return [
        bytes(
            imagecodecs.jpeg8_encode(
                part.reshape(len(part), -1, components), lossless=True, predictor=1, bitspersample=bits
            )
        )
        for part in parts
    ]


class Dng(Source):
    """Only the ActiveArea is read. The pattern and the black levels start at its corner."""

    suffixes = (".dng",)

    def __init__(self, path: Path, camera: Camera) -> None:
        super().__init__(path, camera)
        with tifffile.TiffFile(path) as file:
            first = file.pages.first
            pages: list[Any] = [*file.pages, *(first.pages or ())]
            if (raw := next((page for page in pages if page.subfiletype == 0), None)) is None:
                raise ValueError("it holds only previews")
            require_sane(path, 1, (raw.imagelength, raw.imagewidth))
            require_whole(file, raw)
            top, left, bottom, right = map(int, _numbers(raw, "ActiveArea", (0, 0, raw.imagelength, raw.imagewidth)))
            bottom, right = min(bottom, raw.imagelength), min(right, raw.imagewidth)
            self._offset, self._active = raw.offset, np.s_[top:bottom, left:right]
            self.tracks = [Track(1, (bottom - top, right - left))]
            cfa = self._pattern(raw)
            self._table = _numbers(raw, "LinearizationTable", ()).astype(np.uint16)
            self._cell = _numbers(raw, "BlackLevel", 0).astype(float)
            if self._cell.size > 1:
                self._cell = self._cell.reshape(_numbers(raw, "BlackLevelRepeatDim", (1, 1)))
            self._rows, self._columns = (_numbers(raw, f"BlackLevelDelta{axis}", 0.0) for axis in "VH")
            white = _numbers(raw, "WhiteLevel", 1 if raw.dtype.kind == "f" else 2**raw.bitspersample - 1)[0]
            neutral = _numbers(first, "AsShotNeutral", 0)
        black = self._cell.mean() + self._rows.mean() + self._columns.mean()
        self._known: dict[str, Any] = {"cfa": cfa, "black": float(black), "white": float(white)}
        if len(neutral) == 3 and neutral.min() > 0:
            self._known["white_balance"] = tuple(map(float, neutral[1] / neutral))

    def _pattern(self, raw: Any) -> str:
        if raw.samplesperpixel == 1 and raw.photometric != PHOTOMETRIC.CFA:
            return "none"
        if raw.photometric != PHOTOMETRIC.CFA or raw.tags.valueof("CFALayout", 1) != 1:
            raise unsupported_sensor(self.path, x_trans=False)
        planes = _numbers(raw, "CFAPattern", ()).reshape(_numbers(raw, "CFARepeatPatternDim", (2, 2)))
        colours = _numbers(raw, "CFAPlaneColor", (0, 1, 2))[planes]
        cfa = "".join("RGBCMYW"[colour] for colour in colours[:2, :2].ravel())
        if (
            cfa not in PATTERNS
            or (colours != np.roll(colours, (2, 2), (0, 1))).any()
            or (colours != np.roll(colours, 2, 0)).any()
        ):
            raise unsupported_sensor(self.path, x_trans=colours.shape == (6, 6))
        return cfa

    def _stored(self) -> np.ndarray:
        with tifffile.TiffFile(self.path) as file:
            return page_at(file, self._offset).asarray()

    def _linear(self, stored: np.ndarray) -> np.ndarray:
        return self._table.take(stored, mode="clip") if self._table.size else stored

    def read(self, index: int, track: int = 0) -> np.ndarray:
        return self._linear(self._stored()[self._active])

    def known(self) -> dict[str, Any]:
        return self._known

    def black_offsets(self) -> np.ndarray | None:
        if not any(np.ptp(levels) for levels in (self._cell, self._rows, self._columns)):
            return None
        cell = np.atleast_2d(self._cell)
        rows, columns = (np.arange(length) % period for length, period in zip(self.size, cell.shape, strict=True))
        offsets = (cell - self._known["black"]).astype(np.float32)[np.ix_(rows, columns)]
        return offsets + self._rows[:, None].astype(np.float32) + self._columns.astype(np.float32)

    def output_suffix(self, as_float: bool) -> str:
        return self.path.suffix if self.path.suffix.lower() in (".dng", ".tif", ".tiff") else ".dng"

    def _with_frame(self, frame: np.ndarray) -> np.ndarray:
        """The whole sensor's values, to be stored. Its masked border stays as it is."""
        whole = self._stored()
        if frame.dtype.kind == "f":
            whole = self._linear(whole).astype(frame.dtype)
        elif self._table.size:
            levels, first_codes = np.unique(self._table, return_index=True)
            steps = np.interp(frame, levels, np.arange(len(levels)))
            codes = first_codes[quantise(steps[None], np.dtype("u4"), None, seed_from(self.path.name))[0]]
            frame = np.where(frame == self._linear(whole[self._active]), whole[self._active], codes)
        whole[self._active] = frame
        return whole

    def _store(self, editor: TiffEditor, whole: np.ndarray) -> dict[str, Change]:
        """Returns the changes that this needs in the first directory."""
        raw, first = page_at(editor.original, self._offset), editor.original.pages.first
        if whole.dtype.kind == "u" and whole.itemsize <= 2 and raw.compression != COMPRESSION.NONE:
            coding: dict[str, Change] = {"Compression": (DATATYPE.SHORT, COMPRESSION.JPEG), "Predictor": None}
            editor.change_segments(raw, _lossless_jpeg(whole, raw), raw.is_tiled, coding)
            return {}
        if raw.compression == COMPRESSION.ADOBE_DEFLATE:
            editor.change_pixels(raw, whole, predictor=True)
        else:
            editor.change_pixels(raw, whole, compression=None, predictor=None)
        if whole.dtype.kind == raw.dtype.kind:
            return {}
        editor.change_tags(raw, {"LinearizationTable": None, "WhiteLevel": (DATATYPE.LONG, int(self._known["white"]))})
        return {
            name: (DATATYPE.BYTE, max(bytes(first.tags.valueof(name, b"")), _FLOATS_SINCE))
            for name in ("DNGVersion", "DNGBackwardVersion")
        }

    def write(self, path: Path, frames: NewFrames) -> None:
        whole = self._with_frame(frames(0, 0))
        with editing_copy(self.path, path) as editor:
            first, changes = editor.original.pages.first, self._store(editor, whole)
            # By the old checksums Adobe's software would call the file damaged, and by the old ID show cached pixels.
            changes |= {"RawImageDigest": None, "NewRawImageDigest": None}
            if "RawDataUniqueID" in first.tags:
                changes["RawDataUniqueID"] = (DATATYPE.BYTE, hashlib.blake2b(whole.tobytes(), digest_size=16).digest())
            editor.change_tags(first, changes)
