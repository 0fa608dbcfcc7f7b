"""TIFF frames and stacks, and PNG frames."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from PIL import PngImagePlugin

from rawvid.datamodules.formats.source import Source
from rawvid.datamodules.frames import read_image
from rawvid.errors import RawvidError

_CLASSIC_TIFF_BYTES = 4_000_000_000


def _colours(picture: np.ndarray) -> np.ndarray:
    """Without alpha."""
    return picture if picture.ndim == 2 else picture[..., :3] if picture.shape[2] >= 3 else picture[..., 0]


def _with_alpha(frame: np.ndarray, original: np.ndarray) -> np.ndarray:
    return np.dstack([frame, original[..., -1].astype(frame.dtype)])


def _tiff_layout(frame: np.ndarray, alpha: bool) -> dict[str, Any]:
    return {"photometric": "rgb" if frame.ndim == 3 else "minisblack", "extrasamples": ["unassalpha"] * alpha or None}


def _require_plain(path: Path, file: tifffile.TiffFile, page: Any) -> None:
    kind = tifffile.PHOTOMETRIC(page.photometric).name
    # JPEG's YCbCr is decoded to RGB.
    known = kind in ("MINISBLACK", "RGB", "CFA") or (kind, page.compression) == ("YCBCR", tifffile.COMPRESSION.JPEG)
    if not known or page.samplesperpixel > 4:
        raise RawvidError(f"{path}: has {page.samplesperpixel} {kind} sample(s) a pixel. Save it as grey or RGB.")
    if len(file.pages) > 1 and sum(size > 1 for size in file.series[0].shape[: -len(page.shape)]) > 1:
        raise RawvidError(
            f"{path}: is a hyperstack of shape {file.series[0].shape}. Save a stack for each channel or slice."
        )


class Tiff(Source):
    suffixes = (".tif", ".tiff")

    def __init__(self, path: Path, dataset: str | None) -> None:
        super().__init__(path, dataset)
        with tifffile.TiffFile(path) as file:
            pages: list[Any] = [page for page in file.pages if not page.is_reduced]  # type: ignore[union-attr]
            first = pages[0]
            self.size, self.count = (first.imagelength, first.imagewidth), len(pages)
            self.require_sane()
            for number, page in enumerate(pages):
                if page.shape != first.shape:
                    raise ValueError(f"page {number} has shape {page.shape}, but the first has {first.shape}")
                if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file.filehandle.size:
                    raise ValueError("it is cut short")
            _require_plain(path, file, first)
            self.offsets, self.has_alpha = [page.offset for page in pages], first.samplesperpixel in (2, 4)
            # ImageJ lists only the first frame of a large stack, and a stack that is cut short lacks the rest.
            declared = (file.imagej_metadata or {}).get("images", 0)
            if file.shaped_metadata and len(shape := file.shaped_metadata[0]["shape"]) > len(first.shape):
                declared = int(np.prod(shape)) // first.size
            self.mapped = declared > self.count
            if self.mapped:
                self.count = len(self._map())

    def _map(self) -> np.ndarray:
        whole = tifffile.memmap(self.path, mode="r")
        return whole.reshape(-1, *self.size, *whole.shape[-1:] * (whole.shape[-2:] != self.size))

    def _page(self, index: int) -> np.ndarray:
        if self.mapped:
            return np.array(self._map()[index])
        with tifffile.TiffFile(self.path) as file:
            file.filehandle.seek(self.offsets[index])
            page = tifffile.TiffPage(file, index)
            return np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray()

    def read(self, index: int) -> np.ndarray:
        return _colours(self._page(index))

    def write(self, path: Path, frames: Iterator[np.ndarray]) -> None:
        large = 16 * self.count * self.size[0] * self.size[1] > _CLASSIC_TIFF_BYTES
        with tifffile.TiffWriter(path, bigtiff=large) as file:
            for index, frame in enumerate(frames):
                file.write(
                    _with_alpha(frame, self._page(index)) if self.has_alpha else frame,
                    **_tiff_layout(frame, self.has_alpha),
                    contiguous=True,
                )


class Png(Source):
    suffixes = (".png",)

    def __init__(self, path: Path, dataset: str | None) -> None:
        super().__init__(path, dataset)
        with PngImagePlugin.PngImageFile(path) as header:
            self.size, self.has_alpha = (header.height, header.width), header.has_transparency_data
            if header.is_animated:
                raise RawvidError(f"{path}: is an animated PNG. Save its frames as separate files.")

    def read(self, index: int) -> np.ndarray:
        return _colours(read_image(self.path))

    @staticmethod
    def output_suffix(path: Path, as_float: bool) -> str:
        return ".tiff" if as_float else path.suffix

    def write(self, path: Path, frames: Iterator[np.ndarray]) -> None:
        frame = next(frames)
        whole = np.ascontiguousarray(_with_alpha(frame, read_image(self.path)) if self.has_alpha else frame)
        if frame.dtype.kind == "f":
            tifffile.imwrite(path, whole, **_tiff_layout(frame, self.has_alpha))
        else:
            path.write_bytes(imagecodecs.png_encode(whole, level=3))
