"""PNG frames. The output is the input's chunks around new pixels."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import PngImagePlugin

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats.array_source import ArraySource
from rawvid.datamodules.formats.layout import Selection
from rawvid.datamodules.formats.palette import Ramp
from rawvid.datamodules.formats.source import NewFrames
from rawvid.datamodules.frames import read_image
from rawvid.errors import RawvidError

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PALETTE = 3
_PLANES = {0: 1, 2: 3, _PALETTE: 3, 4: 2, 6: 4}
"""For each colour type."""
_DEPTH_AND_TYPE = slice(8, 10)
_OF_ONE_COLOUR_TYPE = (b"PLTE", b"tRNS", b"bKGD", b"hIST", b"sBIT")


def _chunks(content: bytes) -> list[tuple[bytes, bytes]]:
    chunks: list[tuple[bytes, bytes]] = []
    start = len(_SIGNATURE)
    while start + 12 <= len(content) and (not chunks or chunks[-1][0] != b"IEND"):
        length, kind = struct.unpack_from(">I4s", content, start)
        chunks.append((kind, content[start + 8 : start + 8 + length]))
        start += length + 12
    return chunks


def _joined(chunks: list[tuple[bytes, bytes]]) -> bytes:
    return _SIGNATURE + b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data)) for kind, data in chunks
    )


class Png(ArraySource):
    suffixes = (".png",)

    def __init__(self, path: Path, camera: Camera) -> None:
        super().__init__(path, camera)
        with PngImagePlugin.PngImageFile(path) as header, path.open("rb") as file:
            if header.is_animated:
                raise RawvidError(f"{path}: is an animated PNG. Save its frames as separate files.")
            colour_type, keyed = file.read(26)[25], "transparency" in header.info
            indexed = colour_type == _PALETTE and header.palette and not keyed
            self._ramp = Ramp.of(np.frombuffer(header.palette.tobytes(), np.uint8).reshape(-1, 3)) if indexed else None  # type: ignore[union-attr]
            planes = 1 if self._ramp else _PLANES[colour_type] + keyed  # libpng makes a transparent colour alpha
            self.take_arrays([((header.height, header.width, planes), "YXS")])

    def fetch(self, array: int, selection: Selection) -> np.ndarray:
        if self._ramp:
            with PngImagePlugin.PngImageFile(self.path) as picture:
                return self._ramp.values(np.asarray(picture))[..., None][selection]
        return np.atleast_3d(read_image(self.path))[selection]

    def output_suffix(self, as_float: bool) -> str:
        return ".tiff" if as_float else self.path.suffix

    def write(self, path: Path, frames: NewFrames) -> None:
        ((_, picture),) = self.pages(frames, depth=0)
        planes = picture.shape[2]
        picture = picture[..., 0] if planes == 1 else picture
        if picture.dtype.kind == "f":
            extra = ["unassalpha" if self.layouts[0].has_alpha else "unspecified"] * (planes in (2, 4))
            tifffile.imwrite(
                path, picture, photometric="rgb" if planes > 2 else "minisblack", extrasamples=extra or None
            )
            return
        (_, header), *new = _chunks(
            bytes(imagecodecs.png_encode(self._ramp.indices(picture) if self._ramp else picture, level=3))
        )
        # Apple's iDOT holds offsets into the old pixels.
        (_, old_header), *old = (chunk for chunk in _chunks(self.path.read_bytes()) if chunk[0] != b"iDOT")
        if self._ramp:
            header = header[:9] + bytes([_PALETTE]) + header[10:]
        elif header[_DEPTH_AND_TYPE] != old_header[_DEPTH_AND_TYPE]:
            old = [chunk for chunk in old if chunk[0] not in _OF_ONE_COLOUR_TYPE]
        start = [kind for kind, _ in old].index(b"IDAT")
        pixels = [chunk for chunk in new if chunk[0] == b"IDAT"]
        after = [chunk for chunk in old[start:] if chunk[0] not in (b"IDAT", b"IEND")]
        path.write_bytes(_joined([(b"IHDR", header), *old[:start], *pixels, *after, (b"IEND", b"")]))
