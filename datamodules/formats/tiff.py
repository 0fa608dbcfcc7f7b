"""TIFF frames, stacks and hyperstacks."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import DATATYPE, PHOTOMETRIC

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats.array_source import ArraySource
from rawvid.datamodules.formats.layout import Selection
from rawvid.datamodules.formats.palette import Ramp
from rawvid.datamodules.formats.source import NewFrames, require_sane
from rawvid.datamodules.formats.tiff_editing import Change, copy_exif, editing_copy, page_at, storage_like
from rawvid.datamodules.formats.tiff_stacks import find_stacks
from rawvid.errors import RawvidError

_CLASSIC_TIFF_BYTES = 4_000_000_000
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB, PHOTOMETRIC.CFA)
_DECODED_AS = {PHOTOMETRIC.PALETTE: PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.YCBCR: PHOTOMETRIC.RGB}
_ARGUMENTS = ("ImageDescription", "XResolution", "YResolution", "ResolutionUnit")
_OF_INTEGERS = ("MinSampleValue", "MaxSampleValue", "ColorMap", "JPEGTables", "YCbCrSubSampling", "ReferenceBlackWhite")


def require_whole(file: tifffile.TiffFile, page: Any) -> None:
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file.filehandle.size:
        raise ValueError("it is cut short")


def _for_floats(description: str) -> str:
    """OME's description names the type, and tifffile's says if pages lack directories, which they will not."""
    description = description.replace(', "truncated": true', "")
    return re.sub(r"<(\w+:)?Pixels\b[^>]*>", lambda pixels: _float_pixels(pixels[0]), description)


def _float_pixels(element: str) -> str:
    return re.sub(r'\sSignificantBits="\d+"', "", re.sub(r'(\s(?:Pixel)?Type=)"\w+"', r'\1"float"', element))


def _copied(tag: Any) -> Any:
    # Given a fraction as bytes, tifffile counts it twice.
    return (tag.code, tag.dtype, tag.count, tag.value, True) if "RATIONAL" in tag.dtype.name else tag.astuple()


def _description_of_floats(page: Any) -> dict[str, Any]:
    """tifffile's arguments to write a page of floats with the tags of `page`."""
    skipped = {*tifffile.TIFF.TAG_FILTERED, *(tifffile.TIFF.TAGS[name] for name in (*_ARGUMENTS, *_OF_INTEGERS))}
    return {
        "photometric": _DECODED_AS.get(page.photometric, page.photometric),
        "extrasamples": page.extrasamples or None,
        "description": _for_floats(page.description).encode() or None,
        "resolution": page.resolution,
        "resolutionunit": page.resolutionunit,
        "software": False,
        "metadata": None,
        "extratags": [_copied(tag) for tag in page.tags if tag.code not in skipped],
    }


class Tiff(ArraySource):
    suffixes = (".tif", ".tiff")

    def __init__(self, path: Path, camera: Camera) -> None:
        super().__init__(path, camera)
        with tifffile.TiffFile(path) as file:
            pages: list[Any] = [page.aspage() for page in file.pages]
            pages = [page for page in pages if not page.is_reduced]
            first = pages[0]
            require_sane(path, len(pages), (first.imagelength, first.imagewidth))
            for page in pages:
                require_whole(file, page)
            self._ramps = [self._palette(file, page) for page in pages]
            """Each page may have a palette of its own."""
            self._stacks, self._offsets = find_stacks(file, pages), [page.offset for page in pages]
            count = 1 + max(int(stack.pages.max()) for stack in self._stacks)
            self._run: tuple[int, np.dtype, tuple[int, ...]] | None = None
            """Offset, type and page shape, if pages lack directories, as in ImageJ's large stacks."""
            if count > len(pages):
                if (
                    file.is_ome
                    or not first.is_final
                    or first.dataoffsets[0] + count * first.nbytes > file.filehandle.size
                ):
                    raise ValueError("it is cut short")
                self._run = first.dataoffsets[0], first.dtype.newbyteorder(file.byteorder), first.shape
            arrays = [self._describe(stack, pages) for stack in self._stacks]
        self.take_arrays(arrays)

    def _palette(self, file: tifffile.TiffFile, page: Any) -> Ramp | None:
        """Refuses pixels that are neither grey nor RGB."""
        # JPEG's YCbCr is decoded to RGB.
        if page.photometric in _PLAIN or (page.photometric, page.compression) == (
            PHOTOMETRIC.YCBCR,
            tifffile.COMPRESSION.JPEG,
        ):
            return None
        if page.photometric == PHOTOMETRIC.PALETTE and page.dtype == np.uint16:  # too many to be chosen colours
            return None
        if page.photometric == PHOTOMETRIC.PALETTE and page.dtype == np.uint8:
            if file.is_imagej:  # its look-up tables, of any colours, only display the values
                return Ramp(np.arange(256, dtype=np.uint8))
            colours = page.colormap.T
            if ramp := Ramp.of(colours >> 8 if colours.max() > 255 else colours):
                return ramp
        kind = PHOTOMETRIC(page.photometric).name
        raise RawvidError(f"{self.path}: has {page.samplesperpixel} {kind} sample(s) a pixel. Save it as grey or RGB.")

    def _describe(self, stack: Any, pages: list[Any]) -> tuple[tuple[int, ...], str]:
        numbers = [0] if self._run else stack.pages.ravel()
        first = pages[numbers[0]]
        for number in numbers:
            if pages[number].shape != first.shape:
                raise ValueError(f"page {number} has shape {pages[number].shape}, but the first has {first.shape}")
        # Further samples of a grey picture that are not called alpha are channels, or Bayer planes.
        channels = first.photometric == PHOTOMETRIC.MINISBLACK and not any(first.extrasamples)
        if channels and (first.samplesperpixel != 4 or self.camera.cfa == "none"):
            return stack.pages.shape + first.shape, stack.axes + first.axes.replace("S", "C")
        return stack.pages.shape + first.shape, stack.axes + first.axes

    def _ramp(self, number: int) -> Ramp | None:
        return self._ramps[0 if self._run else number]

    def _page(self, number: int) -> np.ndarray:
        if self._run:
            start, dtype, shape = self._run
            size = math.prod(shape)
            values = np.fromfile(self.path, dtype, size, offset=start + number * size * dtype.itemsize).reshape(shape)
        else:
            with tifffile.TiffFile(self.path) as file:
                values = page_at(file, self._offsets[number]).asarray()
        return ramp.values(values) if (ramp := self._ramp(number)) else values

    def fetch(self, array: int, selection: Selection) -> np.ndarray:
        pages = self._stacks[array].pages
        numbers, within = np.asarray(pages[selection[: pages.ndim]]), selection[pages.ndim :]
        parts = np.stack([self._page(int(number))[within] for number in numbers.ravel()])
        return parts.reshape(numbers.shape + parts.shape[1:])

    def _new_pages(self, frames: NewFrames) -> Iterator[tuple[int, np.ndarray]]:
        for array, stack in enumerate(self._stacks):
            for place, page in self.pages(frames, array, stack.pages.ndim):
                ramp = self._ramp(number := int(stack.pages[place]))
                yield number, ramp.indices(page) if ramp and page.dtype == np.uint8 else page

    def write(self, path: Path, frames: NewFrames) -> None:
        several = sum(stack.pages.size for stack in self._stacks) > 1
        if several and frames(0, 0).dtype.name != self.read(0).dtype.name:
            self._write_float_stack(path, frames)
            return
        with editing_copy(self.path, path) as editor:
            for number, values in self._new_pages(frames):
                if self._run:
                    start, dtype, _ = self._run
                    editor.write_at(start + number * values.nbytes, values.astype(dtype).tobytes())
                    continue
                page = page_at(editor.original, self._offsets[number])
                editor.change_pixels(page, values)
                if values.dtype.name != page.dtype.name:
                    editor.change_tags(page, self._float_tags(page))

    def _float_tags(self, page: Any) -> dict[str, Change]:
        tags: dict[str, Change] = dict.fromkeys(_OF_INTEGERS)
        if page.is_ome:
            tags["ImageDescription"] = (DATATYPE.ASCII, _for_floats(page.description).encode() + b"\0")
        if page.photometric == PHOTOMETRIC.PALETTE:
            tags["PhotometricInterpretation"] = (DATATYPE.SHORT, PHOTOMETRIC.MINISBLACK)
        return tags

    def _write_float_stack(self, path: Path, frames: NewFrames) -> None:
        """A new file, as the floats would not fit in the old one's place and may need BigTIFF."""
        numbers = np.concatenate([stack.pages.ravel() for stack in self._stacks])
        if (numbers != np.arange(len(numbers))).any():
            raise RawvidError(f"{self.path}: has its pages out of order, so cannot become floats. Leave out --float.")
        large = 4 * sum(math.prod(layout.shape) for layout in self.layouts) > _CLASSIC_TIFF_BYTES
        with (
            tifffile.TiffFile(self.path) as old,
            tifffile.TiffWriter(path, bigtiff=large or old.is_bigtiff, byteorder=old.byteorder, ome=False) as new,
        ):
            in_one_run = bool(self._run) or old.is_imagej  # ImageJ reads on from the first page's pixels
            for number, values in self._new_pages(frames):
                page = page_at(old, self._offsets[0 if in_one_run else number])
                options = _description_of_floats(page) | storage_like(page, values.dtype)
                if in_one_run:
                    options |= {"contiguous": True, "compression": None, "predictor": None, "tile": None}
                new.write(values, **options)
        copy_exif(self.path, path)
